//! Which file a chunk comes from. That is settled when the chunk is loaded, as the program may
//! later change folder, lose the right to look, or see the file replaced.
//!
//! A file is known by its real path, and keeps the name by which it was first loaded. So all its
//! spellings are one file to every tracer.
//!
//! A program in a sandbox may load strings, but not touch the file system. So a name is resolved
//! only if the program has opened a file of that name. Any other path is worked out as text.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use foldhash::quality::FixedState;
use smallvec::SmallVec;

use crate::core::lock;
use crate::front::bytecode::{Prototype, Provenance, SourceFile, Text};

/// The most files that keep their first name. A program may load new ones for ever.
const MOST_FILES: usize = 8192;
const MOST_RESOLVED: usize = 16;
const MOST_ALIASES: usize = 8;
/// No file can be opened by a longer name.
const LONGEST_PATH: usize = libc::PATH_MAX as usize;

/// The hashes of the names of recently opened files, without their folders.
static OPENED: [AtomicU32; 256] = [const { AtomicU32::new(0) }; _];
/// How many files the program has opened. It wraps around.
static OPENINGS: AtomicU32 = AtomicU32::new(0);
static FILES: Mutex<Files> = Mutex::new(Files {
    folder: None,
    by_path: BTreeMap::new(),
    names: BTreeSet::new(),
    last_resolved: Vec::new(),
});

struct Files {
    /// The working folder, as it was when it was last asked for.
    folder: Option<PathBuf>,
    by_path: BTreeMap<Text, Arc<SourceFile>>,
    names: BTreeSet<Text>,
    /// The last names that were resolved, each with the count of [`OPENINGS`] then. Until the program
    /// opens a file, a chunk of such a name cannot have come from another.
    last_resolved: Vec<(Text, u32, Arc<SourceFile>)>,
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn as_text(path: &Path) -> Text {
    path.as_os_str().as_bytes().into()
}

/// The entry of [`OPENED`] for a path, and what it holds if such a file has been opened.
fn opened_entry(path: &[u8]) -> (&'static AtomicU32, u32) {
    let name = &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..];
    let hash = FixedState::default().hash_one(name);
    (&OPENED[hash as usize % OPENED.len()], (hash >> 32) as u32 | 1)
}

/// Notes that the program has opened a file, from which it may load a chunk.
pub fn file_opened(path: &[u8]) {
    let (entry, hash) = opened_entry(path);
    entry.store(hash, Relaxed);
    OPENINGS.fetch_add(1, Relaxed);
}

/// Notes the working folder, unless it is known. The first process does this before it runs.
pub(super) fn note_folder() {
    lock(&FILES).folder.get_or_insert_with(|| std::env::current_dir().unwrap_or_default());
}

/// Gives each function of a new chunk its [`Provenance`].
pub(super) fn settle(chunk: &Prototype, code: &[u8]) {
    // A chunk without a name of its own is named after its code.
    let file = chunk.source.as_deref().filter(|name| *name != code).and_then(file_named);
    let mut functions: SmallVec<[_; 4]> = chunk.with_descendants().collect();
    functions.sort_by_key(|function| (function.first_line, &function.name));
    for namesakes in functions.chunk_by(|a, b| (a.first_line, &a.name) == (b.first_line, &b.name)) {
        for (number, function) in (1..).zip(namesakes) {
            let ordinal = number % namesakes.len() as u32;
            function.provenance.get_or_init(|| Provenance { file: file.clone(), ordinal });
        }
    }
}

/// The file that a chunk's name stands for, if it stands for one.
fn file_named(chunk_name: &[u8]) -> Option<Arc<SourceFile>> {
    let (name, is_marked) = match chunk_name {
        [b'@', name @ ..] => (name, true),
        [b'=', name @ ..] | name => (name, false),
    };
    if name.len() > LONGEST_PATH {
        return None;
    }
    let openings = OPENINGS.load(Relaxed);
    let is_it = |(other, then, _): &&(Text, u32, _)| *then == openings && **other == *name;
    if let Some((.., file)) = lock(&FILES).last_resolved.iter().rfind(is_it) {
        return Some(Arc::clone(file));
    }
    let (entry, hash) = opened_entry(name);
    if entry.load(Relaxed) == hash
        && let Ok(path) = as_path(name).canonicalize()
    {
        let folder = as_path(name).is_relative().then(std::env::current_dir).and_then(Result::ok);
        let mut files = lock(&FILES);
        let file = files.add(name, as_text(&path), folder);
        if files.last_resolved.len() == MOST_RESOLVED {
            files.last_resolved.remove(0);
        }
        files.last_resolved.push((name.into(), openings, Arc::clone(&file)));
        return Some(file);
    }
    if !is_marked && !looks_like_a_file(name) {
        return None;
    }
    let files = lock(&FILES);
    let path = files.absolute(name);
    let unopened =
        |path| SourceFile { name: name.into(), path, aliases: Vec::new(), is_guess: !is_marked };
    Some(files.by_path.get(&path).cloned().unwrap_or_else(|| Arc::new(unopened(path))))
}

/// Whether a name has an extension, and none of the characters that most code has.
fn looks_like_a_file(name: &[u8]) -> bool {
    let is_extension =
        |end: &OsStr| !end.is_empty() && end.as_bytes().iter().all(u8::is_ascii_alphanumeric);
    !name.iter().any(|byte| byte.is_ascii_whitespace() || b"=()\0".contains(byte))
        && as_path(name).extension().is_some_and(is_extension)
}

impl Files {
    /// The file at the real `path`, which the program has loaded as `name` from `folder`.
    fn add(&mut self, name: &[u8], path: Text, folder: Option<PathBuf>) -> Arc<SourceFile> {
        self.folder = folder.or(self.folder.take());
        let (known, spelling) = (self.by_path.get(&path).cloned(), self.absolute(name));
        let mut aliases = known.as_ref().map_or_else(Vec::new, |known| known.aliases.clone());
        if spelling != path && !aliases.contains(&spelling) && aliases.len() < MOST_ALIASES {
            aliases.push(spelling);
        }
        let name = match &known {
            Some(known) if known.aliases == aliases => return Arc::clone(known),
            Some(known) => known.name.clone(),
            None if self.names.contains(name) => path.clone(),
            None => name.into(),
        };
        let file = Arc::new(SourceFile { name, path, aliases, is_guess: false });
        if known.is_some() || self.by_path.len() < MOST_FILES {
            self.names.insert(file.name.clone());
            self.by_path.insert(file.path.clone(), Arc::clone(&file));
        }
        file
    }

    /// A name as an absolute path. `..` is resolved only against the working folder, which has no
    /// symbolic links.
    fn absolute(&self, name: &[u8]) -> Text {
        let (mut path, mut is_real) = (self.folder.clone().unwrap_or_default(), true);
        for component in as_path(name).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if is_real && path.pop() => {}
                _ => {
                    is_real = false;
                    path.push(component);
                }
            }
        }
        as_text(&path)
    }
}
