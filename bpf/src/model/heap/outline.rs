//! The outline of a heap: the tree of shortest paths, with the objects that are alike in one group.
//!
//! Objects are alike if their paths differ only in keys that are data, which become `[*]`, or in how
//! often they repeat a step, as the links of a list do. A key is no data if the program's source
//! spells it out, or if it is a name in a small table. An entry that outweighs its siblings keeps
//! its key too.

use foldhash::HashMap;

use super::dominators::Dominators;
use super::paths::Paths;
use super::report::{Census, Missed};
use super::step::is_name;
use super::{Edge, Graph, Kind, Label, ROOT, Step};

/// The most entries in a table whose keys are taken for the names of fields.
pub(super) const LARGEST_RECORD: u64 = 16;
/// Beyond this many groups, a small object that would start one is counted with its parent.
const MOST_GROUPS: usize = 200_000;
/// A smaller group is counted with its parent, which keeps the outlines of many processes small.
const LEAST_BYTES: u64 = 512;
/// The most steps in a group's path.
const DEEPEST: u32 = 100;
/// In a report, an entry keeps its key if it has more than one part in this many of its table.
pub(super) const OUTWEIGHING_SHARE: u64 = 4;

/// A group is taken to have missed at most so many objects for each that was found.
const MOST_MISSED: f64 = 1000.0;
/// The group of a node that no path reaches, or that was freed.
pub(super) const NO_GROUP: u32 = u32::MAX;

/// How readily an entry is told from its siblings.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    /// For a report.
    Usual,
    /// For comparing with a later outline, in which an entry may have come to outweigh the others.
    Fine,
}

/// The objects that have one path.
pub struct Group {
    pub step: Step,
    /// The index of the group above. That of the root is its own, 0.
    pub parent: usize,
    pub children: Vec<usize>,
    depth: u32,
    /// The kind of the first member.
    pub kind: Kind,
    pub members: u64,
    /// How many objects further down repeat this step: the length of a list that starts here.
    pub repeats: u64,
    /// The entries of the members.
    pub entries: u64,
    pub own_bytes: u64,
    /// The bytes of this group and of all those below it.
    pub total_bytes: u64,
    /// The bytes that would be freed with the members.
    pub retained_bytes: u64,
    /// How many objects the walk has missed here for each that it found, as they were freed first.
    pub missed: f64,
    /// Whether its step is a key that is data, and is shown only because the entry is large.
    pub is_data: bool,
    /// Whether a running call leads to it, so that it may be gone at any moment.
    is_passing: bool,
    /// Whether it stands for one object in every heap of the program.
    is_single: bool,
    /// The label that leads from one member to the next, if they form a list.
    link: Option<Label>,
}

/// The root is first, and each group follows its parent.
pub struct Outline {
    pub groups: Vec<Group>,
    pub census: Census,
    pub missed: Missed,
}

/// What tells the groups under one parent apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Way {
    Any,
    By(Label),
    /// A frame of the function with this name.
    Call(u32),
}

/// Where the objects go that are reached from one group in one way.
#[derive(Clone, Copy)]
struct Destination {
    group: usize,
    /// If they repeat an earlier step, the first group that took it.
    first: Option<usize>,
}

fn is_passing(edge: &Edge) -> bool {
    matches!(edge.label, Label::Active | Label::Temporary)
}

impl Group {
    fn new(step: Step, kind: Kind) -> Self {
        Self {
            step,
            parent: 0,
            children: Vec::new(),
            depth: 0,
            kind,
            members: 0,
            repeats: 0,
            entries: 0,
            own_bytes: 0,
            total_bytes: 0,
            retained_bytes: 0,
            missed: 0.0,
            is_data: false,
            is_passing: false,
            is_single: true,
            link: None,
        }
    }
}

impl Outline {
    pub fn of(graph: &Graph) -> Self {
        Self::with_groups(graph, Detail::Usual).0
    }

    /// The outline, and the group of each node, or [`NO_GROUP`].
    pub(super) fn with_groups(graph: &Graph, detail: Detail) -> (Self, Vec<u32>) {
        let dominators = Dominators::of(graph);
        let (paths, words) = (Paths::of(graph), graph.source_words());
        let bytes = paths.subtree_bytes();
        let outweighing_share = match detail {
            Detail::Usual => OUTWEIGHING_SHARE,
            Detail::Fine => 256,
        };
        let root = Group { members: 1, ..Group::new(Step::Words(String::new()), Kind::Frame) };
        let mut outline =
            Self { groups: vec![root], census: Census::default(), missed: Missed::default() };
        let mut destinations = HashMap::<(usize, Way), Destination>::default();
        let mut freed = HashMap::<(usize, Way), u64>::default();
        let mut group_of = vec![NO_GROUP; graph.nodes.len()];
        group_of[ROOT as usize] = 0;

        for (index, arrival) in paths.arrivals.iter().enumerate().skip(1) {
            let (edge, from) =
                (&graph.edges[arrival.edge as usize], paths.node(arrival.before as usize));
            let (node, parent) = (graph.node(edge.to), group_of[from as usize] as usize);
            let outweighs = outline.groups[parent].is_single
                && bytes[index] > bytes[arrival.before as usize] / outweighing_share;
            let is_field = |key| {
                words[key as usize]
                    || graph.node(from).entries() <= LARGEST_RECORD
                        && graph.text(key).is_some_and(is_name)
            };
            let is_data = match edge.label {
                label if outline.groups[parent].link == Some(label) => false,
                Label::Field(key) => !is_field(key),
                label => matches!(label, Label::Index(_) | Label::AtScalar(_) | Label::AtObject(_)),
            };
            let way = match edge.label {
                Label::Frame | Label::Active => Way::Call(node.detail),
                _ if is_data && !outweighs => Way::Any,
                label => Way::By(label),
            };
            if node.kind == Kind::Gone {
                *freed.entry((parent, way)).or_default() += u64::from(!is_passing(edge));
                continue;
            }
            let has_room = outline.groups.len() < MOST_GROUPS || bytes[index] > bytes[0] / 1000;
            let destination = match destinations.get(&(parent, way)) {
                Some(destination) => *destination,
                None if has_room && outline.groups[parent].depth < DEEPEST => *destinations
                    .entry((parent, way))
                    .or_insert(outline.add_way(graph, parent, way, edge, is_data)),
                None => Destination { group: parent, first: None },
            };
            group_of[edge.to as usize] = destination.group as u32;
            if let Some(first) = destination.first {
                outline.groups[first].repeats += 1;
            }
            let dominator = group_of[dominators.immediate[edge.to as usize] as usize] as usize;
            let dominator_depth = outline.groups[dominator].depth;
            let group = &mut outline.groups[destination.group];
            group.members += 1;
            group.entries += node.entries();
            group.own_bytes += node.bytes;
            // Otherwise a member that was counted before retains this one.
            if dominator_depth < group.depth {
                group.retained_bytes += dominators.retained[edge.to as usize];
            }
            outline.census.add(node);
        }
        outline.add_up();
        for ((parent, way), count) in freed {
            outline.note_freed(parent, destinations.get(&(parent, way)), count);
        }
        outline.estimate_missed();
        let places = outline.prune();
        let grouped = group_of.iter_mut().filter(|group| **group != NO_GROUP);
        grouped.for_each(|group| *group = places[*group as usize]);
        (outline, group_of)
    }

    /// So many objects were freed before they could be read, on their way to this destination.
    fn note_freed(&mut self, parent: usize, destination: Option<&Destination>, count: u64) {
        if self.groups[parent].is_passing {
            return;
        }
        match destination {
            Some(Destination { group, first: None }) => {
                let group = &mut self.groups[*group];
                group.missed += count as f64 / group.members as f64;
                self.missed.among_siblings += count;
            }
            _ => self.missed.alone += count,
        }
    }

    /// Takes each missed object to have held as much as those that were found in its group.
    fn estimate_missed(&mut self) {
        for index in 1..self.groups.len() {
            let above = self.groups[self.groups[index].parent].missed;
            let group = &mut self.groups[index];
            group.missed = ((1.0 + above) * (1.0 + group.missed) - 1.0).min(MOST_MISSED);
            let bytes = (group.own_bytes as f64 * group.missed) as u64;
            self.missed.bytes = self.missed.bytes.saturating_add(bytes);
        }
    }

    /// Finds or makes the group for a way out of `parent` that no object has taken before.
    fn add_way(
        &mut self,
        graph: &Graph,
        parent: usize,
        way: Way,
        edge: &Edge,
        is_data: bool,
    ) -> Destination {
        let step = if way == Way::Any { Step::Any } else { Step::of(graph, edge) };
        // A path may well have a name twice, or a few collections, without being a list or a tree.
        let most_uses = if way == Way::Any { 4 } else { 2 };
        let uses: Vec<usize> =
            self.ancestry(parent).filter(|group| self.groups[*group].step == step).collect();
        if uses.len() >= most_uses {
            self.groups[uses[0]].is_single = false;
            self.groups[parent].link = (way != Way::Any).then_some(edge.label);
            return Destination { group: uses[0], first: uses.last().copied() };
        }
        let (group, above) = (self.groups.len(), &self.groups[parent]);
        let is_single = above.is_single && !matches!(way, Way::Any | Way::By(Label::Key));
        let (depth, kind) = (above.depth + 1, graph.node(edge.to).kind);
        let (is_data, is_passing) =
            (is_data && way != Way::Any, above.is_passing || is_passing(edge));
        self.groups.push(Group {
            parent,
            depth,
            is_data,
            is_passing,
            is_single,
            ..Group::new(step, kind)
        });
        Destination { group, first: None }
    }

    fn add_up(&mut self) {
        for index in (0..self.groups.len()).rev() {
            let group = &mut self.groups[index];
            group.total_bytes += group.own_bytes;
            group.retained_bytes = group.retained_bytes.min(group.total_bytes);
            let (parent, bytes) = (group.parent, group.total_bytes);
            if index != 0 {
                self.groups[parent].total_bytes += bytes;
            }
        }
    }

    /// Counts small groups with their parents. Returns the new index for each old one.
    fn prune(&mut self) -> Vec<u32> {
        let mut places = Vec::<u32>::new();
        for mut group in std::mem::take(&mut self.groups) {
            let (parent, place) = (places.get(group.parent).copied(), self.groups.len());
            if let Some(parent) = parent.filter(|_| group.total_bytes < LEAST_BYTES) {
                self.groups[parent as usize].own_bytes += group.own_bytes;
                places.push(parent);
                continue;
            }
            parent.inspect(|parent| self.groups[*parent as usize].children.push(place));
            group.parent = parent.unwrap_or(0) as usize;
            self.groups.push(group);
            places.push(place as u32);
        }
        places
    }

    /// A group and those above it, up to the root and without it.
    pub fn ancestry(&self, group: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(group), |group| Some(self.groups[*group].parent))
            .take_while(|group| *group != 0)
    }

    pub fn path(&self, group: usize) -> String {
        let steps: Vec<&Step> =
            self.ancestry(group).map(|group| &self.groups[group].step).collect();
        Step::join(steps.into_iter().rev())
    }

    pub fn total_bytes(&self) -> u64 {
        self.groups[0].total_bytes
    }
}
