//! What `vmtrace heap` reports, over all the processes that it has read.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::growth::Counts;
use super::{Graph, Holder, Kind, Node, Outline};
use crate::model::Identity;
use crate::model::units::{count, size};

/// The number of objects of each type, and their bytes.
#[derive(Clone, Default)]
pub struct Census([(u64, u64); Kind::Frame as usize]);

impl Census {
    const KINDS: [Kind; Kind::Frame as usize] = [
        Kind::Table,
        Kind::String,
        Kind::Function,
        Kind::Userdata,
        Kind::Thread,
        Kind::Code,
        Kind::Mailbox,
    ];

    pub(super) fn add(&mut self, node: &Node) {
        if let Some((count, bytes)) = self.0.get_mut(node.kind as usize) {
            *count += if node.kind == Kind::Mailbox { node.entries() } else { 1 };
            *bytes += node.bytes;
        }
    }
}

/// What could not be read of a VM's heaps.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    /// Objects that changed as fast as they were read.
    pub unsteady: u64,
    /// Whether a limit ended the reading.
    pub is_cut: bool,
}

impl Losses {
    pub fn notes(self, pid: i32) -> impl Iterator<Item = String> {
        let (unsteady, most) = (count(self.unsteady), count(Graph::MOST_OBJECTS as u64));
        let changing = format!(
            "Pid {pid} kept resizing {unsteady} of its tables or stacks while they were read, so \
             they may be too small here; look again."
        );
        let cut = format!("A heap of pid {pid} was read only up to the limit of {most} objects.");
        [(self.unsteady > 0).then_some(changing), self.is_cut.then_some(cut)].into_iter().flatten()
    }
}

/// The objects that the program dropped, and freed, between the reading of a reference and their own.
/// What only a running call held is not among them.
#[derive(Clone, Copy, Default)]
pub struct Missed {
    /// How many had siblings that were found, and what they held if they were like those.
    pub among_siblings: u64,
    pub bytes: u64,
    /// How many had none, or were links of a list, so that nothing tells what they held.
    pub alone: u64,
}

impl Missed {
    /// A loss of less than one part in this many of the heap is not worth a note. One of unknown size is.
    const NEGLIGIBLE: u64 = 100;

    /// The note for the `look` that has found these outlines, if it has missed enough.
    pub fn note<'a>(
        pid: i32,
        look: &str,
        outlines: impl Iterator<Item = &'a Outline>,
    ) -> Option<String> {
        let (mut all, mut found_bytes) = (Self::default(), 0u64);
        for outline in outlines {
            all.among_siblings += outline.missed.among_siblings;
            all.bytes = all.bytes.saturating_add(outline.missed.bytes);
            all.alone += outline.missed.alone;
            found_bytes += outline.total_bytes();
        }
        let held = match all {
            _ if all.bytes > found_bytes / Self::NEGLIGIBLE => format!("about {}", size(all.bytes)),
            Self { alone: 1.., .. } => "what only they led to".into(),
            _ => return None,
        };
        Some(format!(
            "Pid {pid} freed {} of its objects while they were being read, so {held} is missing from \
             {look}. `kill -STOP` makes a look exact, and `kill -CONT` lets the program go on.",
            count(all.among_siblings + all.alone)
        ))
    }
}

pub struct ProcessReport {
    pub os_pid: i32,
    pub process: u64,
    pub identity: Option<Identity>,
    /// The size of its heap by the VM's own count.
    pub counted_bytes: u64,
    pub outline: Outline,
    /// The growth of each group of the outline, if there were two looks.
    pub growth: Option<Vec<Counts>>,
}

/// One type's row in the census.
#[derive(Default, serde::Serialize)]
pub struct TypeRow {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub count: u64,
    pub bytes: u64,
    pub grown_bytes: i64,
}

#[derive(Default)]
pub struct Report {
    pub processes: Vec<ProcessReport>,
    /// The time between the two looks, if there were two.
    pub interval_ns: Option<u64>,
    /// The census of every process at the first look, those that have since ended included.
    pub earlier: Vec<Census>,
    pub notes: Vec<String>,
}

impl Report {
    /// The types that occur, largest first.
    pub fn types(&self) -> Vec<TypeRow> {
        let mut rows = BTreeMap::<Kind, TypeRow>::new();
        for (index, kind) in Census::KINDS.into_iter().enumerate() {
            let row =
                rows.entry(kind).or_insert(TypeRow { kind: kind.name(), ..TypeRow::default() });
            for (count, bytes) in self.processes.iter().map(|it| it.outline.census.0[index]) {
                row.count += count;
                row.bytes += bytes;
            }
            if self.interval_ns.is_some() {
                let before: u64 = self.earlier.iter().map(|census| census.0[index].1).sum();
                row.grown_bytes = row.bytes as i64 - before as i64;
            }
        }
        let mut rows: Vec<_> =
            rows.into_values().filter(|row| row.count > 0 || row.grown_bytes != 0).collect();
        rows.sort_by_key(|row| Reverse(row.bytes));
        rows
    }

    /// The holders of every process, by growth and then by size.
    pub fn holders(&self) -> Vec<(&ProcessReport, Holder)> {
        let mut holders = Vec::new();
        for process in &self.processes {
            let found = process.outline.holders(process.growth.as_deref());
            holders.extend(found.into_iter().map(|holder| (process, holder)));
        }
        holders.sort_by_key(|(_, holder)| Reverse((holder.grown_bytes, holder.retained_bytes)));
        holders
    }

    /// As [`holders`](Self::holders), with one row for a path that several processes of one function
    /// have. Each row has the first of its processes, and their number.
    pub fn merged_holders(&self) -> Vec<(&ProcessReport, u64, Holder)> {
        let (mut rows, mut places) = (Vec::<(_, u64, Holder)>::new(), HashMap::new());
        for (process, holder) in self.holders() {
            let key = (process.os_pid, &process.identity, holder.path.clone());
            let place = *places.entry(key).or_insert(rows.len());
            let Some((_, processes, sum)) = rows.get_mut(place) else {
                rows.push((process, 1, holder));
                continue;
            };
            *processes += 1;
            sum.retained_bytes += holder.retained_bytes;
            sum.entries += holder.entries;
            sum.grown_bytes += holder.grown_bytes;
            sum.grown_entries += holder.grown_entries;
        }
        rows.sort_by_key(|(.., holder)| Reverse((holder.grown_bytes, holder.retained_bytes)));
        rows
    }

    /// The bytes that the roots reach.
    pub fn total_bytes(&self) -> u64 {
        self.processes.iter().map(|process| process.outline.total_bytes()).sum()
    }

    /// The size of the heaps by the VM's own count.
    pub fn counted_bytes(&self) -> u64 {
        self.processes.iter().fold(0, |sum, process| sum.saturating_add(process.counted_bytes))
    }
}
