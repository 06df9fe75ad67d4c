//! What `vmtrace heap` reports, over all the processes that it has read.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Graph, Holder, Kind, Node, Outline};
use crate::model::Identity;
use crate::model::units::count;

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
    /// The notes for a report. Garbage that dies under the reader is no loss, and has none.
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

pub struct ProcessReport {
    pub os_pid: i32,
    pub process: u64,
    pub identity: Option<Identity>,
    /// The size of its heap by the VM's own count.
    pub counted_bytes: u64,
    pub outline: Outline,
    /// Its outline at the first look, if there were two. It is empty if the process began later.
    pub earlier: Option<Outline>,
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
            let found = process.outline.holders(process.earlier.as_ref());
            holders.extend(found.into_iter().map(|holder| (process, holder)));
        }
        holders.sort_by_key(|(_, holder)| Reverse((holder.grown_bytes, holder.retained_bytes)));
        holders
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
