//! The bytes that each stack has allocated, and those of them that are still alive.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::chart::{Chart, Column};
use super::profile::{Frame, Tally};
use super::units::{count, duration};
use super::{Stack, StackFrame, Summary, View, pseudo_frame};
use crate::wire::allocations::PARTS_IN_OBJECT;
pub use crate::wire::allocations::Sums;

/// An allocation is always placed at its line.
pub const VIEW: View = View { lines: true, ..View::FUNCTIONS };

impl Sums {
    pub fn add(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.object_parts = self.object_parts.saturating_add(other.object_parts);
    }

    pub fn objects(&self) -> u64 {
        self.object_parts.saturating_add(PARTS_IN_OBJECT / 2) / PARTS_IN_OBJECT
    }
}

#[derive(Clone, Copy, Default)]
pub struct Amounts {
    pub allocated: Sums,
    pub live: Sums,
}

/// A stack, and the type that it allocates.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// It is never empty.
    pub stack: Stack,
    pub object_type: String,
}

impl Site {
    pub fn new(stack: Stack, object_type: String) -> Self {
        let outside = || Rc::from([pseudo_frame("outside any call")]);
        Self { stack: if stack.is_empty() { outside() } else { stack }, object_type }
    }
}

/// A site may come more than once, as from several VMs.
pub type Sites = Vec<(Site, Amounts)>;

/// Which of the amounts a profile is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Alloc,
    Live,
}

pub struct Entry {
    pub site: Site,
    /// Indices of frames, outermost first. The last stands for the type.
    pub frames: Vec<usize>,
    amounts: Amounts,
}

pub struct AllocationProfile {
    pub kind: Kind,
    pub summary: Summary,
    pub frames: Vec<Frame>,
    entries: Vec<Entry>,
}

impl AllocationProfile {
    pub fn new(sites: Sites, kind: Kind, summary: Summary) -> Self {
        let mut merged = BTreeMap::<Site, Amounts>::new();
        for (site, amounts) in sites {
            let sum = merged.entry(site).or_default();
            sum.allocated.add(amounts.allocated);
            sum.live.add(amounts.live);
        }
        let types = BTreeSet::from_iter(merged.keys().map(|site| &site.object_type));
        let types: HashMap<String, _> =
            types.into_iter().map(|name| (name.clone(), pseudo_frame(name))).collect();
        let stacks = Vec::from_iter(merged.keys().map(|site| {
            site.stack.iter().chain([&types[&site.object_type]]).map(Rc::as_ref).collect()
        }));
        let is_type = |frame: &StackFrame| types.values().any(|it| **it == *frame);
        let (frames, indices) = Frame::number(&stacks, VIEW, is_type);
        let entry = |((site, amounts), frames)| Entry { site, frames, amounts };
        let entries = merged.into_iter().zip(indices).map(entry).collect();
        let mut profile = Self { kind, summary, frames, entries };
        if profile.total().samples == 0 {
            profile.summary.notes.push(profile.why_empty().into());
        }
        profile
    }

    fn why_empty(&self) -> &'static str {
        if self.entries.is_empty() {
            "No samples: the VM allocated next to nothing. Trace for longer, or while it has work."
        } else {
            "No sample survived. Only what was allocated during the trace is seen here; `vmtrace \
             heap` shows all that is alive."
        }
    }

    /// The entries that have samples of the profile's kind, each with those.
    pub fn entries(&self) -> impl Iterator<Item = (&Entry, Sums)> {
        let sums = |it: &Entry| {
            if self.kind == Kind::Live { it.amounts.live } else { it.amounts.allocated }
        };
        self.entries
            .iter()
            .map(move |entry| (entry, sums(entry)))
            .filter(|(_, sums)| sums.samples > 0)
    }

    /// The sums of the entries by a key of their sites, largest first.
    pub fn sums_by<'a, K: Ord>(&'a self, key: impl Fn(&'a Site) -> K) -> Vec<(K, Sums)> {
        let mut groups = BTreeMap::<K, Sums>::new();
        self.entries()
            .for_each(|(entry, sums)| groups.entry(key(&entry.site)).or_default().add(sums));
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, sums)| std::cmp::Reverse(sums.bytes));
        groups
    }

    pub fn total(&self) -> Sums {
        self.sums_by(|_| ()).first().map(|(_, sums)| *sums).unwrap_or_default()
    }

    /// The bytes of each stack, in the place of its time.
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::new(usize::MAX, VIEW);
        for (Entry { site, .. }, sums) in self.entries() {
            tally.add(site.stack.clone(), &site.object_type, sums.bytes);
        }
        tally
    }

    pub fn title(&self) -> &'static str {
        if self.kind == Kind::Live { "Still alive" } else { "Allocated" }
    }

    /// Describes the profile's size, as in `297 samples in 3.00s`.
    pub fn extent(&self) -> String {
        format!("{} samples in {}", count(self.total().samples), duration(self.summary.duration_ns))
    }

    /// It has the four columns of Go's heap profiles.
    pub fn chart(&self) -> Chart<'_> {
        let columns = [
            Column { name: "alloc_objects", unit: "count" },
            Column { name: "alloc_space", unit: "bytes" },
            Column { name: "inuse_objects", unit: "count" },
            Column { name: "inuse_space", unit: "bytes" },
        ];
        let (shown, total) = (if self.kind == Kind::Live { 3 } else { 1 }, self.total());
        let stacks = self.entries.iter().map(
            |Entry { frames, amounts: Amounts { allocated, live }, .. }| {
                (
                    &frames[..],
                    vec![allocated.objects(), allocated.bytes, live.objects(), live.bytes],
                )
            },
        );
        Chart {
            title: self.title(),
            extent: self.extent(),
            endings: Some("types"),
            summary: &self.summary,
            frames: &self.frames,
            columns: columns.into(),
            shown,
            counted: (shown, "bytes"),
            period: total.bytes / total.samples.max(1),
            stacks: stacks.collect(),
        }
    }
}
