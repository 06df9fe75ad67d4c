//! The few groups of an outline that explain its size, or its growth.
//!
//! Every step on the way to a leak retains all of it, and so does every entry a little. The holder
//! is the place where the memory fans out. So the search goes down from the root for as long as a
//! few children explain most of a group, and stops at the widest collection on the way.

use serde::Serialize;

use super::growth::Counts;
use super::outline::{Group, LARGEST_RECORD};
use super::{Kind, Outline, Step};

/// A child is worth a look of its own if it has one part in this many of its parent.
const NOTABLE: u64 = 8;
/// A holder is left out if it has less than one part in this many of the heap, or of its growth.
const NEGLIGIBLE: u64 = 2000;

#[derive(Clone, Debug, Serialize)]
pub struct Holder {
    pub path: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub retained_bytes: u64,
    /// The entries of a table, the links of a list, or the siblings of a path with `[*]`.
    pub entries: u64,
    /// The changes since the first look, or 0 without one.
    pub grown_bytes: i64,
    pub grown_entries: i64,
    /// The way on from the holder to the objects that have most of its bytes, and their type.
    pub mostly: Option<String>,
}

/// A search of an outline, by the size of its groups or by their growth.
struct Search<'a> {
    groups: &'a [Group],
    counts: Vec<Counts>,
}

impl Search<'_> {
    fn weight(&self, group: usize) -> u64 {
        self.counts[group].total_bytes.max(0) as u64
    }

    fn children(&self, group: usize) -> impl Iterator<Item = usize> {
        self.groups[group].children.iter().copied()
    }

    /// The child that has more than half of a group's weight.
    fn heavy_child(&self, group: usize) -> Option<usize> {
        self.children(group).find(|child| self.weight(*child) > self.weight(group) / 2)
    }

    /// The groups below this one, for as long as one has most of the weight of the one above.
    fn heavy_chain(&self, group: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.heavy_child(group), |group| self.heavy_child(*group))
    }

    /// Whether a group retains most of what is below it, and does not share that with others.
    fn holds(&self, group: usize) -> bool {
        self.groups[group].retained_bytes >= self.groups[group].total_bytes / 2
    }

    /// Whether a group is the elements of a collection: a table's entries, or the links of a list.
    fn is_elements(&self, group: usize) -> bool {
        let Group { step, members, repeats, parent, .. } = &self.groups[group];
        *step == Step::Any || members + repeats > self.groups[*parent].members
    }

    /// How many objects a group has, or has gained, for each member of its parent.
    fn breadth(&self, group: usize) -> u64 {
        let parents = self.groups[self.groups[group].parent].members;
        self.counts[group].objects().max(0) as u64 / parents.max(1)
    }

    fn has_wider_collection_below(&self, group: usize) -> bool {
        let breadth = self.breadth(group).max(1);
        self.heavy_chain(group).any(|below| self.breadth(below) > breadth)
    }

    /// Whether a group only leads to what the program keeps, as the globals and the stack do.
    fn is_scaffolding(&self, group: usize) -> bool {
        let Group { parent, kind, .. } = self.groups[group];
        kind == Kind::Frame && self.groups[group].members == 1 || parent == 0
    }

    /// Whether the groups below this one explain it better than it does.
    fn passes_on(&self, group: usize) -> bool {
        let is_single = self.groups[group].members + self.groups[group].repeats == 1;
        if group != 0 && is_single && self.counts[group].own_bytes > self.weight(group) as i64 / 2 {
            return false;
        }
        if group == 0 || !self.holds(group) {
            return true;
        }
        if !is_single {
            return self.has_wider_collection_below(group);
        }
        if let Some(elements) = self.heavy_child(group).filter(|child| self.is_elements(*child)) {
            return self.has_wider_collection_below(elements);
        }
        let explains = |child: &usize| {
            self.is_notable(*child) && self.holds(*child) && !self.is_elements(*child)
        };
        let explained: u64 = self.children(group).filter(explains).map(|it| self.weight(it)).sum();
        explained > self.weight(group) / 2 || self.is_scaffolding(group)
    }

    fn is_notable(&self, group: usize) -> bool {
        self.weight(group) >= self.weight(self.groups[group].parent) / NOTABLE
    }

    fn holders(&self) -> Vec<usize> {
        let gained = self.counts.iter().map(|counts| counts.own_bytes.max(0) as u64).sum::<u64>();
        let (mut found, mut pending) = (Vec::new(), vec![0]);
        while let Some(group) = pending.pop() {
            // A group that has shrunk in all may still have a part that grew.
            if self.weight(group) <= gained / NEGLIGIBLE || self.passes_on(group) {
                pending.extend(self.children(group));
                continue;
            }
            found.push(group);
            if self.groups[group].members + self.groups[group].repeats == 1 {
                let is_part = |child: &usize| {
                    self.is_notable(*child)
                        && !self.is_elements(*child)
                        && self.weight(*child) <= self.weight(group) / 2
                };
                pending.extend(self.children(group).filter(is_part));
            }
        }
        found
    }
}

impl Outline {
    /// The holders of this heap, in no order. With the `growth` of each group they are those that
    /// grew, and the others that are large.
    pub fn holders(&self, growth: Option<&[Counts]>) -> Vec<Holder> {
        let groups = &self.groups[..];
        let by_size = Search { groups, counts: groups.iter().map(Counts::of).collect() };
        let Some(growth) = growth else {
            let holder = |group| self.holder(group, &by_size, Counts::default());
            return by_size.holders().into_iter().map(holder).collect();
        };
        let by_growth = Search { groups, counts: growth.into() };
        let grown = by_growth.holders().into_iter().map(|group| (group, &by_growth));
        let steady = by_size.holders().into_iter().filter(|group| by_growth.weight(*group) == 0);
        let holder = |(group, search): (usize, &Search<'_>)| {
            let mut grown = by_growth.counts[group];
            grown.entries = entries(&by_growth, search, group);
            Holder {
                entries: entries(&by_size, search, group) as u64,
                ..self.holder(group, search, grown)
            }
        };
        grown.chain(steady.map(|group| (group, &by_size))).map(holder).collect()
    }

    fn holder(&self, group: usize, search: &Search<'_>, grown: Counts) -> Holder {
        // The way stops where a list begins to repeat itself.
        let mut way: Vec<usize> = search.heavy_chain(group).collect();
        if let Some(list) = way.iter().position(|below| self.groups[*below].repeats > 0) {
            let link = &self.groups[way[list]].step;
            let again: Vec<usize> =
                (list + 1..way.len()).filter(|at| self.groups[way[*at]].step == *link).collect();
            if let Some(last) = again.last() {
                way.drain(list..*last);
            }
        }
        let mostly = way.last().map(|last| {
            let steps = Step::join(way.iter().map(|below| &self.groups[*below].step));
            format!("{steps} ({})", self.groups[*last].kind.name())
        });
        Holder {
            path: self.path(group),
            kind: self.groups[group].kind.name(),
            retained_bytes: self.groups[group].retained_bytes,
            entries: entries(search, search, group).max(0) as u64,
            grown_bytes: grown.total_bytes,
            grown_entries: grown.entries,
            mostly,
        }
    }
}

/// The number of things in a holder, by the counts of `counter`. `search` is what found it.
fn entries(counter: &Search<'_>, search: &Search<'_>, group: usize) -> i64 {
    let (groups, counts) = (search.groups, &counter.counts);
    let is_list = |child: &usize| groups[*child].repeats > 0;
    if search.is_elements(group) {
        return counts[group].objects();
    }
    if search.heavy_child(group).is_some_and(|child| is_list(&child))
        || search.children(group).filter(is_list).count() > 1
    {
        // The holder is the first link of a list, or the root of a tree.
        let links =
            Vec::from_iter(search.children(group).filter(is_list).map(|it| &groups[it].step));
        let (mut pending, mut found) = (vec![group], 0);
        while let Some(above) = pending.pop() {
            for child in search.children(above).filter(|it| links.contains(&&groups[*it].step)) {
                found += counts[child].members;
                pending.push(child);
            }
        }
        return found;
    }
    // A record stands for the collection in it, whose entries its other fields may share.
    let is_record = groups[group].entries <= LARGEST_RECORD;
    let inner = search.heavy_chain(group).find(|below| is_record && search.is_elements(*below));
    let is_wider = |inner: &usize| groups[*inner].members > groups[group].entries;
    inner.filter(is_wider).map_or(counts[group].entries, |inner| counts[inner].objects())
}
