//! The outline of a heap: the tree of shortest paths, with the objects that are alike in one group.
//!
//! Objects are alike if their paths differ only in keys that are data, which become `[*]`, or in how
//! often they repeat a step, as the links of a list do. A key is no data if the program's source
//! spells it out, or if it is a name in a small table. An entry that outweighs its siblings keeps
//! its key too.

use foldhash::HashMap;

use super::dominators::Dominators;
use super::paths::Paths;
use super::report::Census;
use super::step::is_name;
use super::{Edge, Graph, Kind, Label, Step};

/// The most entries in a table whose keys are taken for the names of fields.
const LARGEST_RECORD: u64 = 16;
/// Beyond this many groups, a small object that would start one is counted with its parent.
const MOST_GROUPS: usize = 200_000;
/// A smaller group is counted with its parent, which keeps the outlines of many processes small.
const LEAST_BYTES: u64 = 512;
/// The most steps in a group's path.
const DEEPEST: u32 = 100;

/// How readily an entry is told from its siblings.
#[derive(Clone, Copy)]
pub enum Detail {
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
    /// Whether it stands for one object in every heap of the program.
    is_single: bool,
    /// The label that leads from one member to the next, if they form a list.
    link: Option<Label>,
}

/// The root is first, and each group follows its parent.
pub struct Outline {
    pub groups: Vec<Group>,
    pub census: Census,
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
            is_single: true,
            link: None,
        }
    }
}

impl Outline {
    pub fn of(graph: &Graph, detail: Detail) -> Self {
        let dominators = Dominators::of(graph);
        let (paths, words) = (Paths::of(graph), graph.source_words());
        let bytes = paths.subtree_bytes();
        let outweighing_share = match detail {
            Detail::Usual => 4,
            Detail::Fine => 256,
        };
        let root = Group { members: 1, ..Group::new(Step::Words(String::new()), Kind::Frame) };
        let mut outline = Self { groups: vec![root], census: Census::default() };
        let mut destinations = HashMap::<(usize, Way), Destination>::default();
        let mut group_of = vec![0u32; graph.nodes.len()];

        for (index, arrival) in paths.arrivals.iter().enumerate().skip(1) {
            let (edge, from) =
                (&graph.edges[arrival.edge as usize], paths.node(arrival.before as usize));
            let (node, parent) = (graph.node(edge.to), group_of[from as usize] as usize);
            if node.kind == Kind::Gone {
                continue;
            }
            let outweighs = outline.groups[parent].is_single
                && bytes[index] > bytes[arrival.before as usize] / outweighing_share;
            let is_field = |key| {
                words[key as usize]
                    || graph.node(from).entries() <= LARGEST_RECORD
                        && graph.text(key).is_some_and(is_name)
            };
            let way = match edge.label {
                Label::Frame | Label::Active => Way::Call(node.detail),
                label if outline.groups[parent].link == Some(label) => Way::By(label),
                Label::Field(key) if is_field(key) => Way::By(edge.label),
                Label::Field(_) | Label::Index(_) | Label::AtScalar(_) | Label::AtObject(_)
                    if !outweighs =>
                {
                    Way::Any
                }
                label => Way::By(label),
            };
            let has_room = outline.groups.len() < MOST_GROUPS || bytes[index] > bytes[0] / 1000;
            let destination = match destinations.get(&(parent, way)) {
                Some(destination) => *destination,
                None if has_room && outline.groups[parent].depth < DEEPEST => *destinations
                    .entry((parent, way))
                    .or_insert(outline.add_way(graph, parent, way, edge)),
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
        outline.prune();
        outline
    }

    /// Finds or makes the group for a way out of `parent` that no object has taken before.
    fn add_way(&mut self, graph: &Graph, parent: usize, way: Way, edge: &Edge) -> Destination {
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
        self.groups.push(Group { parent, depth, is_single, ..Group::new(step, kind) });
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

    fn prune(&mut self) {
        // The new index of each group that is kept.
        let mut places = Vec::<Option<usize>>::new();
        for mut group in std::mem::take(&mut self.groups) {
            let (parent, place) = (places.get(group.parent).copied().flatten(), self.groups.len());
            let is_kept = place == 0 || group.total_bytes >= LEAST_BYTES;
            places.push(is_kept.then_some(place));
            match parent {
                Some(parent) if is_kept => self.groups[parent].children.push(place),
                Some(parent) => self.groups[parent].own_bytes += group.total_bytes,
                None => {}
            }
            if is_kept {
                (group.parent, group.children) = (parent.unwrap_or(0), Vec::new());
                self.groups.push(group);
            }
        }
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
