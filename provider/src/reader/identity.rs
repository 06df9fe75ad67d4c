//! What identifies a function in reports, across all the VMs that are traced.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use super::Text;
use crate::layout;

/// What identifies a function, or anything else that a report has a row for.
///
/// Where a file's path is known, that is what is compared: two VMs may have different names for one
/// file, or one name for different files.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Identity {
    pub name: Text,
    /// The file as the program names it.
    pub file: Text,
    /// The real path of the file; empty if there is none, or the VM does not say.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Text::is_empty"))]
    pub path: Text,
    pub line: u32,
}

impl Identity {
    /// Something that has no place in a file.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A function whose descriptor could not be read.
    pub fn unknown() -> Self {
        Self::named("<unknown>")
    }

    pub fn is_native(&self) -> bool {
        self.file.as_bytes() == b"[C]"
    }

    /// Whether it stands for no function, as `[gc]` does.
    pub fn is_pseudo(&self) -> bool {
        self.file.as_bytes().is_empty() && self.name.as_bytes().starts_with(b"[")
    }

    /// Whether a glob of `-f` selects it.
    pub fn matches(&self, glob: &[u8]) -> bool {
        let [name, file, path] = [&self.name, &self.file, &self.path].map(Text::as_bytes);
        layout::glob_selects_with_path(glob, name, file, path, self.line)
    }

    /// The real path of its file if that is known, and else the file's name.
    pub fn path_or_file(&self) -> &Text {
        if self.path.is_empty() { &self.file } else { &self.path }
    }

    fn key(&self) -> (&Text, &Text, u32) {
        (&self.name, self.path_or_file(), self.line)
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Identity {}

impl PartialOrd for Identity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Identity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key().hash(hasher);
    }
}

/// The name, then the place without its folders: `M.encode json.lua:12`.
impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        match (file, self.line) {
            ([], 0) => write!(formatter, "{}", self.name),
            (_, 0) => write!(formatter, "{} {}", self.name, Text::from(file)),
            (_, line) => write!(formatter, "{} {}:{line}", self.name, Text::from(file)),
        }
    }
}
