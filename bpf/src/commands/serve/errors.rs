//! The counts of errors, by the line that raised them and by whether they were caught.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::labels;
use super::metrics::{Of, write_header};
use crate::model::{Group, Key};

pub struct Errors {
    /// By the labels of a line: how many were not caught, and how many were.
    named: BTreeMap<String, [u64; 2]>,
    most_named: usize,
    other: [u64; 2],
}

impl Errors {
    pub fn new(most_named: usize) -> Self {
        Self { named: BTreeMap::new(), most_named, other: [0; 2] }
    }

    pub fn add(&mut self, key: &Key, count: u64) {
        let labels = match &key.group {
            Group::Site(at) => {
                Some(format!("file={},line=\"{}\"", labels::quoted(&at.file), at.line))
            }
            _ => None,
        };
        let has_room =
            |labels: &String| self.named.len() < self.most_named || self.named.contains_key(labels);
        let counts = match labels.filter(has_room) {
            Some(labels) => self.named.entry(labels).or_default(),
            None => &mut self.other,
        };
        let total = &mut counts[usize::from(key.tally().is_some_and(|tally| tally.point != 0))];
        *total = total.saturating_add(count);
    }

    /// Writes both series of each line, so that a query sees the first error that is not caught.
    pub fn write(&self, page: &mut String) -> fmt::Result {
        let (name, help) = Of::Errors.name_and_help();
        write_header(page, name, "counter", help)?;
        let named = self.named.iter().map(|(labels, counts)| (labels.as_str(), counts));
        for (labels, counts) in named.chain([(r#"file="other""#, &self.other)]) {
            for (is_caught, count) in [false, true].iter().zip(counts) {
                writeln!(page, "{name}{{{labels},caught=\"{is_caught}\"}} {count}")?;
            }
        }
        Ok(())
    }
}
