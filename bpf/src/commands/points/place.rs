//! `FILE:LINE`, and the search for it among the files that the VMs load.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use vmtrace_provider::points::{Action, File, Finding, Point};

use super::ERROR_RATE;
use crate::model::{Identity, Text};

/// More files than this with one name are not listed.
const MOST_CANDIDATES: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Text,
    /// The file that the name leads to from here, unless `file` is the end of its path.
    real_path: Option<Vec<u8>>,
    pub line: u32,
}

impl Place {
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().try_map(|text| Self::parse(text.as_bytes()))
    }

    fn parse(text: &[u8]) -> Result<Self, &'static str> {
        const FORM: &str = "give FILE:LINE, such as app.lua:12";
        let colon = text.iter().rposition(|byte| *byte == b':').ok_or(FORM)?;
        let line = str::from_utf8(&text[colon + 1..]).ok().and_then(|line| line.parse().ok());
        let line = line.filter(|line| *line > 0).ok_or(FORM)?;
        // What comes before a `..` says nothing about the end of the path.
        let mut file = PathBuf::new();
        for component in Path::new(OsStr::from_bytes(&text[..colon])).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = file.pop(),
                _ => file.push(component),
            }
        }
        file.file_name().ok_or(FORM)?;
        let is_other = |real: &Vec<u8>| !Path::new(OsStr::from_bytes(real)).ends_with(&file);
        Ok(Self {
            file: file.as_os_str().as_bytes().into(),
            real_path: crate::os::real_path(&text[..colon]).filter(is_other),
            line,
        })
    }

    pub fn point(
        &self,
        action: Action,
        expression: Option<&str>,
        condition: Option<&str>,
    ) -> Point {
        Point {
            file: self.file.as_bytes().into(),
            real_path: self.real_path.clone(),
            line: self.line,
            action,
            expression: expression.map(String::from),
            condition: condition.map(String::from),
            rate: ERROR_RATE,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// What the VMs have said about one point.
pub struct Search {
    pub place: Place,
    /// The file as the program names it, once it has been found.
    pub file: Text,
    /// The VMs in which the point is set.
    pub pids: BTreeSet<i32>,
    /// What was found at the line, by the path of each file that matches.
    findings: BTreeMap<Text, Finding>,
    /// The paths that end in the same name, in another folder.
    namesakes: BTreeSet<Text>,
    /// Whether the file has run in a VM, although none of its processes has reported it.
    is_dormant: bool,
}

fn as_path(text: &Text) -> &Path {
    Path::new(OsStr::from_bytes(text.as_bytes()))
}

impl Search {
    pub fn new(point: &Point) -> Self {
        let place = Place {
            file: (&point.file).into(),
            real_path: point.real_path.clone(),
            line: point.line,
        };
        Self {
            file: place.file.clone(),
            place,
            pids: BTreeSet::new(),
            findings: BTreeMap::new(),
            namesakes: BTreeSet::new(),
            is_dormant: false,
        }
    }

    pub fn note_namesake(&mut self, path: &Text) {
        let is_alike = as_path(path).file_name() == as_path(&self.place.file).file_name();
        if is_alike && self.namesakes.len() < MOST_CANDIDATES {
            self.namesakes.insert(path.clone());
        }
    }

    /// Takes the files of the functions that have run in a VM.
    pub fn note_known(&mut self, files: &BTreeSet<Identity>) {
        let wanted = as_path(&self.place.file);
        self.is_dormant |= files.iter().any(|Identity { file, path, .. }| {
            [file, path].into_iter().any(|name| as_path(name).ends_with(wanted))
                || self.place.real_path.as_deref() == Some(path.as_bytes())
        });
    }

    pub fn note(&mut self, pid: i32, file: &File, finding: Finding) {
        if finding == Finding::Code {
            self.pids.insert(pid);
            self.file = (&file.name).into();
        }
        if self.findings.len() < MOST_CANDIDATES {
            let known = self.findings.entry((&file.path).into()).or_insert(finding);
            if *known != Finding::Code {
                *known = finding;
            }
        }
    }

    pub fn is_set(&self) -> bool {
        !self.pids.is_empty()
    }

    /// Fails if the point is wrong in a way that no file loaded later can mend.
    pub fn check(&self) -> Result<()> {
        if self.findings.len() > 1 {
            let candidate = |path| format!("\n  {path}:{}", self.place.line);
            let candidates: String = self.findings.keys().map(candidate).collect();
            bail!("{} matches several files; give more of the path:{candidates}", self.place.file);
        }
        match self.findings.values().next().zip(self.problem()) {
            Some((Finding::NoCode { is_certain: true, .. }, problem)) => bail!(problem),
            _ => Ok(()),
        }
    }

    /// The note for a report that has hits from several files at this point.
    pub fn mixture(&self) -> Option<String> {
        (self.findings.len() > 1 && self.is_set()).then(|| {
            let place = &self.place;
            format!("The trace ended as {place} matched a second file, whose first hits may count.")
        })
    }

    /// Says what the point waits for, unless it is set.
    pub fn pending(&self) -> Option<String> {
        let problem = self.problem()?;
        Some(match self.findings.is_empty() && self.namesakes.is_empty() && !self.is_dormant {
            true => format!("Pending: {} is not loaded yet.", self.place.file),
            false => format!("Pending: {problem}."),
        })
    }

    /// Says why the point is not set, or returns `None` if it is.
    pub fn problem(&self) -> Option<String> {
        let Some(&finding) = self.findings.values().next() else { return Some(self.why_no_file()) };
        let Finding::NoCode { before, after, is_certain } = finding else { return None };
        let nearest = match (before, after) {
            (Some(before), Some(after)) => {
                format!("the nearest lines with code are {before} and {after}")
            }
            (Some(line), None) | (None, Some(line)) => {
                format!("the nearest line with code is {line}")
            }
            (None, None) => "the file has no line numbers, so load it without stripping it".into(),
        };
        let extent = if is_certain { "" } else { " that is still loaded" };
        Some(format!("{} has no code{extent}; {nearest}", self.place))
    }

    fn why_no_file(&self) -> String {
        let cure = if !self.namesakes.is_empty() {
            let paths: Vec<_> = self.namesakes.iter().map(Text::to_string).collect();
            format!("the program has {}", paths.join(" and "))
        } else if self.is_dormant {
            "it has run before, in a process that stayed blocked or no longer holds it, so trace \
             while that has work; `vmtrace stacks` shows where each one waits"
                .into()
        } else {
            "give the end of the path that the program loads, such as app.lua or lib/app.lua. \
             Stripped code has no path"
                .into()
        };
        let file = &self.place.file;
        format!("{file} matched no file in any process that ran during the trace; {cure}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_the_end_of_a_path_and_a_line() {
        let parse = |text: &str| Place::parse(text.as_bytes()).map(|place| place.to_string()).ok();
        let good =
            [("a:b.lua:3", "a:b.lua:3"), ("./x//y.lua:1", "x/y.lua:1"), ("../x/../y:2", "y:2")];
        good.iter().for_each(|(text, shown)| assert_eq!(parse(text).as_deref(), Some(*shown)));
        for bad in ["a.lua", "a.lua:", "a.lua:0", "a.lua:-1", ":3", "/:3", "a.lua:99999999999"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
