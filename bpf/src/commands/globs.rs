//! The globs of `-f`, and what to say of those that match nothing.

use anyhow::{Result, bail};

use crate::model::{Identity, Text};
use crate::os::Glob;
use crate::runtime::provider::Vm;

pub struct Globs {
    count: usize,
    /// Those that are not yet known to match any function.
    unmatched: Vec<Glob>,
    /// The shortest known name that contains an unmatched glob.
    near_miss: Option<Text>,
}

impl Globs {
    pub fn new(globs: &[Glob]) -> Self {
        Self { count: globs.len(), unmatched: globs.to_vec(), near_miss: None }
    }

    pub fn note_match(&mut self, identity: &Identity) {
        self.unmatched.retain(|glob| !glob.selects(identity));
    }

    /// Tries the unmatched globs on every function that has run, even before the trace.
    pub fn match_known_functions(&mut self, vm: &Vm) {
        if self.unmatched.is_empty() {
            return;
        }
        let known = vm.reader().and_then(|mut reader| reader.identities()).unwrap_or_default();
        known.iter().for_each(|identity| self.note_match(identity));
        let is_near = |identity: &&Identity| {
            let name = identity.name.to_string().to_lowercase();
            self.unmatched
                .iter()
                .any(|glob| name.contains(&glob.text.trim_matches('*').to_lowercase()))
        };
        let names = known.iter().filter(is_near).map(|identity| &identity.name);
        self.near_miss = names.min_by_key(|name| (name.as_bytes().len(), *name)).cloned();
    }

    /// Adds a note on the globs that have not matched. If none has and it `may_fail`, it says the
    /// notes and fails instead.
    pub fn check(&self, notes: &mut Vec<String>, may_fail: bool) -> Result<()> {
        if self.unmatched.is_empty() {
            return Ok(());
        }
        let globs: Vec<_> =
            self.unmatched.iter().map(|glob| format!("-f '{}'", Text::from(&glob.text))).collect();
        let cure = match &self.near_miss {
            Some(name) => format!("a glob must match a whole name, so try -f '{name}'"),
            None => {
                "give a name, a file or FILE:LINE; `vmtrace latency` without -f shows the names"
                    .into()
            }
        };
        let problem = format!("{} matched no function that has run: {cure}", globs.join(" and "));
        if may_fail && self.unmatched.len() == self.count {
            notes.iter().for_each(|note| say!("{note}"));
            bail!(problem);
        }
        notes.push(problem + ".");
        Ok(())
    }
}
