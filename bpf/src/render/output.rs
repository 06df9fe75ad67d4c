//! Where a report goes. A file is replaced only by a whole report, so a failed run leaves it alone.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

pub struct Output {
    /// `None` until there is something to write, so that a tracer that is killed leaves no draft.
    writer: Option<BufWriter<Box<dyn Write>>>,
    /// The file to make or replace, until that is done.
    destination: Option<Destination>,
    draft: Option<TempPath>,
}

struct Destination {
    path: PathBuf,
    existing: Option<Metadata>,
}

impl Destination {
    /// A file beside it, with the mode and, if that is allowed, the owner of the one to replace.
    fn new_draft(&self) -> io::Result<(File, TempPath)> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        // This error names no temporary file.
        fs::metadata(folder)?;
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix(".vmtrace-").permissions(Permissions::from_mode(0o666));
        let (file, draft) = draft.tempfile_in(folder)?.into_parts();
        if let Some(existing) = &self.existing {
            file.set_permissions(existing.permissions())?;
            let _ = fchown(&file, Some(existing.uid()), Some(existing.gid()));
        }
        Ok((file, draft))
    }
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
        Self { writer: Some(BufWriter::new(Box::new(writer))), destination: None, draft: None }
    }

    fn open_file(path: &Path) -> io::Result<Self> {
        let mut destination = Destination { path: path.into(), existing: fs::metadata(path).ok() };
        if let Some(existing) = &destination.existing {
            let file = File::options().append(true).open(path)?;
            // A device, a pipe or an inherited descriptor is written in place.
            if !existing.is_file() || path.starts_with("/dev/fd") || is_standard_stream(path) {
                return Ok(Self::direct(file));
            }
            destination.path = fs::canonicalize(path)?;
        } else if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        destination.new_draft()?;
        Ok(Self { writer: None, destination: Some(destination), draft: None })
    }

    fn writer(&mut self) -> io::Result<&mut BufWriter<Box<dyn Write>>> {
        if let (None, Some(destination)) = (&self.writer, &self.destination) {
            let (file, draft) = destination.new_draft()?;
            self.writer = Some(BufWriter::new(Box::new(file)));
            self.draft = Some(draft);
        }
        Ok(self.writer.as_mut().expect("without a destination there is a writer"))
    }

    /// Makes what has been written visible. Later writes add to it.
    pub fn commit(&mut self) -> Result<()> {
        self.flush().context("cannot write the report")?;
        if let Some((draft, Destination { path, .. })) =
            self.draft.take().zip(self.destination.take())
        {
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
        self.writer()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer()?.flush()
    }
}
