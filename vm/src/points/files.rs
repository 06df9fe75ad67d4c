//! The files that a tracer is interested in, and whether its points have code in them.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use vmtrace_provider::points::{self, Finding, Order};

use super::coverage::Covered;
use super::tracer::lock;
use super::{expression, lines};
use crate::front::bytecode::Prototype;

/// A program may give a new name to every chunk that it loads.
const MOST_FILES: usize = 1 << 16;

/// No file can be opened by a longer name, and two such fit in a message.
const LONGEST_PATH: usize = 4096;

pub struct File {
    pub number: u32,
    pub names: points::File,
    /// The points that name it, each with what the tracer was last told.
    pub points: Vec<(usize, Mutex<Option<Finding>>)>,
    /// Whether the tracer has yet to hear that a point names it but for the folder.
    pub is_unreported_namesake: AtomicBool,
    /// If the tracer wants its coverage.
    pub covered: Option<Mutex<Covered>>,
}

/// By the name of the chunk. A relative one keeps its first meaning if the program changes folder.
#[derive(Default)]
pub struct Files(Mutex<HashMap<Arc<[u8]>, Arc<File>>>);

/// There is no room for a file whose coverage is wanted.
pub struct Full;

impl Files {
    /// The file of a function, unless the order has no use for it.
    pub fn find(&self, order: &Order, prototype: &Prototype) -> Result<Option<Arc<File>>, Full> {
        let Some(source) = &prototype.source else { return Ok(None) };
        let (name, is_file) = match &**source {
            expression::CHUNK_NAME => return Ok(None),
            [b'@', name @ ..] => (name, true),
            [b'=', name @ ..] | name => (name, false),
        };
        let is_covered = order.coverage && is_file;
        if name.len() > LONGEST_PATH {
            return if is_covered { Err(Full) } else { Ok(None) };
        }
        let last = as_path(name).file_name();
        let alike = order.points.iter().filter(|point| as_path(&point.file).file_name() == last);
        let alike = alike.count();
        if !is_covered && alike == 0 {
            return Ok(None);
        }

        let mut files = lock(&self.0);
        if let Some(file) = files.get(source) {
            return Ok(Some(file.clone()));
        }
        let path = if is_file { absolute(as_path(name)) } else { as_path(name).to_owned() };
        let named = order.points.iter().enumerate();
        let named = named.filter(|(_, point)| path.ends_with(as_path(&point.file)));
        let points: Vec<_> = named.map(|(index, _)| (index, Mutex::default())).collect();
        let file = Arc::new(File {
            number: files.len() as u32,
            is_unreported_namesake: (points.len() < alike && files.len() < MOST_FILES).into(),
            points,
            names: points::File { name: name.into(), path: path.as_os_str().as_bytes().into() },
            covered: is_covered.then(Mutex::default),
        });
        if files.len() < MOST_FILES {
            files.insert(source.clone(), file.clone());
        } else if is_covered {
            return Err(Full);
        }
        Ok(Some(file))
    }

    pub fn clear(&self) {
        *lock(&self.0) = HashMap::new();
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// It is worked out from the text alone, as asking the file system could block.
fn absolute(name: &Path) -> PathBuf {
    let folder = std::env::current_dir().ok();
    let folder = folder.filter(|folder| folder.as_os_str().len() < LONGEST_PATH / 2);
    let mut path = PathBuf::new();
    for component in folder.unwrap_or_default().join(name).components() {
        match component {
            Component::ParentDir if path.pop() => {}
            _ => path.push(component),
        }
    }
    path
}

/// The lines that can run in some functions of one file, and in those inside them.
pub struct Outline {
    lines: Vec<u32>,
    /// The first and last lines of each of those functions.
    spans: Vec<(u32, u32)>,
}

impl Outline {
    pub fn of(roots: &[&Prototype]) -> Self {
        let functions = roots.iter().flat_map(|root| lines::family(root));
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
