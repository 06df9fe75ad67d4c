//! Where a report goes. A file is replaced only by a whole report, so a failed run leaves it alone.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::{PathPersistError, TempPath};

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
    /// Creates a file beside the destination, with the mode and, if that is allowed, the owner of the one to replace.
    fn new_draft(&self) -> io::Result<(File, TempPath)> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        // An error of the library's own opening names the draft, of which the user has never heard.
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let (file, draft) =
            tempfile::Builder::new().prefix(".vmtrace-").make_in(folder, create)?.into_parts();
        if let Some(existing) = &self.existing {
            file.set_permissions(existing.permissions())?;
            let _ = fchown(&file, Some(existing.uid()), Some(existing.gid()));
        }
        Ok((file, draft))
    }

    fn replace_with(&self, draft: TempPath) -> Result<()> {
        let Err(PathPersistError { path: draft, .. }) = draft.persist(&self.path) else {
            return Ok(());
        };
        // A mount point, or another's file in a sticky folder, can be written but not replaced.
        let overwrite = || {
            io::copy(
                &mut File::open(&draft)?,
                &mut File::options().write(true).truncate(true).open(&self.path)?,
            )
        };
        let Err(error) = overwrite() else { return Ok(()) };
        bail!(
            "cannot replace {}: {error}; the report is in {}",
            self.path.display(),
            draft.keep()?.display()
        )
    }
}

impl Output {
    /// Opens standard output or a file. Do so before tracing, so that a bad path wastes no trace.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.filter(|path| *path != "-") else {
            return Ok(Self::direct(io::stdout()));
        };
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
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            found => found.ok(),
        };
        if let Some(existing) = &existing {
            let file = File::options().append(true).open(path)?;
            // A device, a pipe or an inherited descriptor is written in place.
            let is_descriptor = ["/dev/fd", "/proc"].iter().any(|folder| path.starts_with(folder));
            if !existing.is_file() || is_descriptor || is_standard_stream(existing) {
                return Ok(Self::direct(file));
            }
        }
        let path = through_links(path);
        let name = path.as_os_str().as_encoded_bytes().rsplit(|byte| *byte == b'/').next();
        if matches!(name, Some(b"" | b"." | b"..")) {
            return Err(ErrorKind::IsADirectory.into());
        }
        let destination = Destination { path, existing };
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
        match self.draft.take().zip(self.destination.take()) {
            Some((draft, destination)) => destination.replace_with(draft),
            None => Ok(()),
        }
    }
}

/// Where a chain of symbolic links ends, even if no file is there yet.
fn through_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow)
        .take(MOST_LINKS + 1)
        .last()
        .unwrap_or_default()
}

fn is_standard_stream(file: &Metadata) -> bool {
    let streams = [rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())];
    streams
        .iter()
        .flatten()
        .any(|stream| (stream.st_dev, stream.st_ino) == (file.dev(), file.ino()))
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer()?.flush()
    }
}
