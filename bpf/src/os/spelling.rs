//! The names of files that the user gives, which may lead through symbolic links.
//!
//! A VM knows a file by its real path and by the names that the program used. The user may use yet
//! another, so a name that leads somewhere from here also stands for the real path of that.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use clap::builder::{NonEmptyStringValueParser, TypedValueParser};

use crate::model::Identity;

/// The real path that `name` leads to.
pub fn real_path(name: &[u8]) -> Option<Vec<u8>> {
    let real = Path::new(OsStr::from_bytes(name)).canonicalize().ok()?;
    Some(real.into_os_string().into_vec())
}

/// A glob of `-f`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glob {
    pub text: String,
    /// The glob with the real path of the file or folder that it starts with.
    resolved: Option<Vec<u8>>,
}

impl Glob {
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        NonEmptyStringValueParser::new().map(Self::new)
    }

    pub fn new(text: String) -> Self {
        let is_line = |(_, line): &(&str, &str)| line.parse::<u32>().is_ok();
        let path = match text.split_once(['*', '?']) {
            Some((start, _)) => start.rsplit_once('/').map_or("", |(folder, _)| folder),
            None => text.rsplit_once(':').filter(is_line).map_or(&*text, |(file, _)| file),
        };
        let rest = &text.as_bytes()[path.len()..];
        Self { resolved: real_path(path.as_bytes()).map(|real| [&real, rest].concat()), text }
    }

    /// The glob as it was given, and resolved.
    pub fn spellings(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(self.text.as_bytes()).chain(self.resolved.as_deref())
    }

    pub fn selects(&self, identity: &Identity) -> bool {
        self.spellings().any(|glob| identity.matches(glob))
    }
}
