//! Where a report goes. A file is replaced only by a whole report, so a failed run leaves it alone.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

pub struct Output {
    writer: BufWriter<Box<dyn Write>>,
    /// The file being written and the one that it will replace, until it does.
    draft: Option<(TempPath, PathBuf)>,
}

impl Output {
    /// Standard output, or a file. Open it before tracing, so that a bad path wastes no trace.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::direct(io::stdout())) };
        Self::open_file(path).with_context(|| {
            format!(
                "cannot write {}; give -o a file in a folder that you may write",
                path.display()
            )
        })
    }

    fn direct(writer: impl Write + 'static) -> Self {
        Self { writer: BufWriter::new(Box::new(writer)), draft: None }
    }

    fn open_file(path: &Path) -> io::Result<Self> {
        let mut permissions = None;
        let mut path = path.to_owned();
        if let Ok(existing) = fs::metadata(&path) {
            let file = File::options().append(true).open(&path)?;
            // A device, a pipe or an inherited descriptor is written in place.
            if !existing.is_file() || path.starts_with("/dev/fd") || is_standard_stream(&path) {
                return Ok(Self::direct(file));
            }
            permissions = Some(existing.permissions());
            path = fs::canonicalize(path)?;
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        fs::metadata(folder)?;
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix(".vmtrace-").permissions(Permissions::from_mode(0o666));
        let (file, draft) = draft.tempfile_in(folder)?.into_parts();
        if let Some(permissions) = permissions {
            file.set_permissions(permissions)?;
        }
        Ok(Self { draft: Some((draft, path)), ..Self::direct(file) })
    }

    /// Makes what has been written visible. Later writes add to it.
    pub fn commit(&mut self) -> Result<()> {
        self.flush().context("cannot write the report")?;
        if let Some((draft, path)) = self.draft.take() {
            draft.persist(&path).with_context(|| format!("cannot replace {}", path.display()))?;
        }
        Ok(())
    }
}

fn is_standard_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr"].iter().any(|stream| path == Path::new(stream))
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
