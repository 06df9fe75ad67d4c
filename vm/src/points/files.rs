//! The files that a tracer is interested in, and whether its points have code in them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use vmtrace_provider::points::{self, Finding, Order, Point};

use super::coverage::Covered;
use super::{expression, lines};
use crate::core::lock;
use crate::front::bytecode::{Prototype, Text};

/// A program may give a new name to every chunk that it loads.
const MOST_FILES: usize = 1 << 16;

/// No file can be opened by a longer name, and two such fit in a message.
const LONGEST_PATH: usize = 4096;

pub struct File {
    pub number: u32,
    pub names: points::File,
    /// Whether the name only looks like that of a file.
    pub is_guess: bool,
    /// The points that name it, each with what the tracer was last told.
    pub points: Vec<(usize, Mutex<Option<Finding>>)>,
    /// Whether the tracer has yet to hear that a point names it but for the folder.
    pub is_unreported_namesake: AtomicBool,
    /// If the tracer wants its coverage.
    pub covered: Option<Mutex<Covered>>,
}

/// The files by their paths, or by their names for chunks that come from no file. A file that has
/// gained an alias is looked at again, so the number of those is part of the key.
#[derive(Default)]
pub struct Files(Mutex<HashMap<(Text, usize), Arc<File>>>);

/// There is no room for a file whose coverage is wanted.
pub struct Full;

impl Files {
    /// The file of a function, unless the order has no use for it.
    pub fn find(&self, order: &Order, prototype: &Prototype) -> Result<Option<Arc<File>>, Full> {
        let (Some(source), origin) = (&prototype.source, prototype.file()) else { return Ok(None) };
        let (name, path, aliases) = match (origin, &**source) {
            (Some(file), _) => (&*file.name, &*file.path, &*file.aliases),
            (None, expression::CHUNK_NAME) => return Ok(None),
            (None, [b'@' | b'=', name @ ..] | name) => (name, name, &[][..]),
        };
        let is_covered = order.coverage && (origin.is_some() || source.starts_with(b"@"));
        if name.len().max(path.len()) > LONGEST_PATH {
            return if is_covered { Err(Full) } else { Ok(None) };
        }
        let paths =
            || std::iter::once(path).chain(aliases.iter().map(|alias| &**alias)).map(as_path);
        let is_named = |point: &Point| {
            point.real_path.as_deref() == Some(path)
                || paths().any(|path| path.ends_with(as_path(&point.file)))
        };
        let is_alike = |point: &&Point| {
            is_named(point)
                || paths().any(|path| path.file_name() == as_path(&point.file).file_name())
        };
        let alike = order.points.iter().filter(is_alike).count();
        if !is_covered && alike == 0 {
            return Ok(None);
        }

        let key = (origin.map_or(source, |file| &file.path).clone(), aliases.len());
        let mut files = lock(&self.0);
        if let Some(file) = files.get(&key) {
            return Ok(Some(file.clone()));
        }
        let named = order.points.iter().enumerate().filter(|(_, point)| is_named(point));
        let points: Vec<_> = named.map(|(index, _)| (index, Mutex::default())).collect();
        let file = Arc::new(File {
            number: files.len() as u32,
            is_unreported_namesake: (points.len() < alike && files.len() < MOST_FILES).into(),
            points,
            names: points::File { name: name.into(), path: path.into() },
            is_guess: origin.is_some_and(|file| file.is_guess),
            covered: is_covered.then(Mutex::default),
        });
        if files.len() < MOST_FILES {
            files.insert(key, file.clone());
        } else if is_covered {
            return Err(Full);
        }
        Ok(Some(file))
    }

    pub fn clear(&self) {
        *lock(&self.0) = HashMap::default();
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The lines that can run in some functions of one file, and in those inside them.
pub struct Outline {
    lines: Vec<u32>,
    /// The first and last lines of each of those functions.
    spans: Vec<(u32, u32)>,
}

impl Outline {
    pub fn of(roots: &[&Prototype]) -> Self {
        let functions = roots.iter().flat_map(|root| root.with_descendants());
        let mut lines: Vec<u32> = functions.flat_map(lines::with_code).collect();
        lines.sort_unstable();
        let span = |root: &&Prototype| match root.first_line {
            0 => (0, u32::MAX),
            first => (first, root.last_line),
        };
        Self { lines, spans: roots.iter().map(span).collect() }
    }

    pub fn find(&self, line: u32) -> Finding {
        let Err(index) = self.lines.binary_search(&line) else { return Finding::Code };
        Finding::NoCode {
            before: self.lines[..index].last().copied(),
            after: self.lines.get(index).copied(),
            // The first and last lines of a function may hold code of the one around it.
            is_certain: self.spans.iter().any(|&(first, last)| first < line && line < last),
        }
    }
}
