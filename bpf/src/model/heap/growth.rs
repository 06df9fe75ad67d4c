//! How much each group of an outline has grown since an earlier look.
//!
//! Groups are compared by path. Three things would then pass for growth, and are taken out: an entry
//! that has only come under a new key, objects whose shortest path has changed, and objects that the
//! earlier look missed in a busy heap.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::outline::{Detail, Group, NO_GROUP, OUTWEIGHING_SHARE};
use super::{Graph, Id, Label, Outline, Step};

/// A word of [`FirstLook::objects`] has the index of a group in so many low bits.
const GROUP_BITS: u32 = 20;
const GROUP_MASK: u64 = (1 << GROUP_BITS) - 1;
/// Growth is followed through so many collections that each hand their objects to the next.
const MOST_HANDOVERS: usize = 8;

/// The counts of a group that can grow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub own_bytes: i64,
    pub total_bytes: i64,
    pub members: i64,
    pub repeats: i64,
    pub entries: i64,
}

impl Counts {
    pub(super) fn of(group: &Group) -> Self {
        Self {
            own_bytes: group.own_bytes as i64,
            total_bytes: group.total_bytes as i64,
            members: group.members as i64,
            repeats: group.repeats as i64,
            entries: group.entries as i64,
        }
    }

    /// Its members, and the objects that repeat its step.
    pub(super) fn objects(&self) -> i64 {
        self.members + self.repeats
    }

    fn add(&mut self, other: Self, factor: f64) {
        let times = |count: i64| (count as f64 * factor).round() as i64;
        self.own_bytes += times(other.own_bytes);
        self.members += times(other.members);
        self.repeats += times(other.repeats);
        self.entries += times(other.entries);
    }
}

/// What is kept of a heap for comparing with a later look.
pub struct FirstLook {
    outline: Outline,
    /// The high bits of each object's [`fingerprint`], with its group below them. They are sorted.
    objects: Vec<u64>,
}

/// Objects that were in one group, and are now in another. Both are indices of accounts.
struct Move {
    from: usize,
    to: usize,
    counts: Counts,
}

/// A hash that an object keeps while it is unchanged, and that another at its address seldom has.
fn fingerprint(graph: &Graph, id: Id) -> u64 {
    let node = graph.node(id);
    // A graph has only some of the references to keys.
    let mut held = graph.edges_of(id).iter().filter(|edge| edge.label != Label::Key);
    let ends = [held.next(), held.next_back()].map(|it| it.map(|edge| graph.node(edge.to).address));
    FixedState::default().hash_one((node.address, node.bytes, ends, graph.text(id))) & !GROUP_MASK
}

/// The objects of a graph that are in a group, each with that group.
fn grouped<'a>(graph: &'a Graph, group_of: &'a [u32]) -> impl Iterator<Item = (Id, usize)> + 'a {
    let is_object =
        |(id, group): &(Id, usize)| *group != NO_GROUP as usize && graph.node(*id).address != 0;
    (0..).zip(group_of.iter().map(|group| *group as usize)).filter(is_object)
}

impl FirstLook {
    pub fn of(graph: &Graph) -> Self {
        let (outline, group_of) = Outline::with_groups(graph, Detail::Fine);
        let word = |(id, group)| fingerprint(graph, id) | group as u64 & GROUP_MASK;
        let mut objects = Vec::from_iter(grouped(graph, &group_of).map(word));
        objects.sort_unstable();
        Self { outline, objects }
    }

    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// The outline of the same heap at a later look, and the growth of each of its groups.
    pub fn compare(&self, graph: &Graph) -> (Outline, Vec<Counts>) {
        let (outline, group_of) = Outline::with_groups(graph, Detail::Usual);
        // There is an account for each later group, and then for each earlier one that has vanished.
        let mut accounts = Vec::from_iter(outline.groups.iter().map(Counts::of));
        let mut parents = Vec::from_iter(outline.groups.iter().map(|group| group.parent));
        let (mut account_of, mut missed) = (Vec::<usize>::new(), HashMap::default());
        for (group, successor) in self.outline.groups.iter().zip(self.successors(&outline)) {
            let account = successor.unwrap_or_else(|| {
                accounts.push(Counts::default());
                parents.push(account_of[group.parent]);
                accounts.len() - 1
            });
            account_of.push(account);
            accounts[account].add(Counts::of(group), -1.0);
            missed
                .entry(account)
                .or_insert_with(Counts::default)
                .add(Counts::of(group), group.missed);
        }
        settle(&mut accounts, self.moves(graph, &group_of, &account_of));
        for (group, (index, grown)) in outline.groups.iter().zip(accounts.iter_mut().enumerate()) {
            let mut missed = missed.remove(&index).unwrap_or_default();
            missed.add(Counts::of(group), -group.missed);
            // What was missed is an estimate, so it may only take growth away.
            if missed.own_bytes > 0 && grown.own_bytes > 0 {
                grown.add(missed, -(grown.own_bytes as f64 / missed.own_bytes as f64).min(1.0));
            }
        }
        accounts.iter_mut().for_each(|account| account.total_bytes = account.own_bytes);
        for index in (1..accounts.len()).rev() {
            accounts[parents[index]].total_bytes += accounts[index].total_bytes;
        }
        accounts.truncate(outline.groups.len());
        (outline, accounts)
    }

    /// For each earlier group, the later one that has its path, or has taken its place.
    fn successors(&self, later: &Outline) -> Vec<Option<usize>> {
        let mut successors = vec![None; self.outline.groups.len()];
        successors[0] = Some(0);
        for (index, group) in self.outline.groups.iter().enumerate() {
            let Some(parent) = successors[index] else { continue };
            let children = later.groups[parent].children.iter();
            let mut by_step: HashMap<&Step, usize> =
                children.map(|child| (&later.groups[*child].step, *child)).collect();
            let any = by_step.get(&Step::Any).copied();
            let mut vanished = Vec::new();
            for &child in &group.children {
                let step = &self.outline.groups[child].step;
                let same = by_step.remove(step);
                successors[child] = same.or(any.filter(|_| step.is_entry()));
                vanished.extend((same.is_none()).then_some(child));
            }
            // A large entry under a new key has replaced one of a like size, if that has not just
            // joined the entries of `[*]`.
            let joined = group.children.iter().filter(|child| successors[**child] == any);
            let joined: u64 = joined.map(|child| self.outline.groups[*child].total_bytes).sum();
            let mut lost =
                joined.saturating_sub(any.map_or(0, |any| later.groups[any].total_bytes));
            let replaced = largest_entries(&self.outline, vanished);
            for (old, new) in replaced.zip(largest_entries(later, by_step.into_values())) {
                let old_bytes = self.outline.groups[old].total_bytes;
                let least = later.groups[new].total_bytes / OUTWEIGHING_SHARE;
                if old_bytes >= least && lost >= old_bytes / 2 {
                    (successors[old], lost) = (Some(new), lost.saturating_sub(old_bytes));
                }
            }
        }
        successors
    }

    fn moves(&self, graph: &Graph, group_of: &[u32], account_of: &[usize]) -> Vec<Move> {
        let mut moves = HashMap::<(usize, usize), Counts>::default();
        for (id, to) in grouped(graph, group_of) {
            let wanted = fingerprint(graph, id);
            let found = self.objects.binary_search_by_key(&wanted, |word| word & !GROUP_MASK);
            let Ok(found) = found else { continue };
            let from = account_of[(self.objects[found] & GROUP_MASK) as usize];
            if from != to {
                let (counts, node) = (moves.entry((from, to)).or_default(), graph.node(id));
                counts.own_bytes += node.bytes as i64;
                counts.members += 1;
                counts.entries += node.entries() as i64;
            }
        }
        let mut moves =
            Vec::from_iter(moves.into_iter().map(|((from, to), counts)| Move { from, to, counts }));
        moves.sort_by_key(|it| (Reverse(it.counts.own_bytes), it.from, it.to));
        moves
    }
}

/// Those of these groups that have a key of data as their step, largest first.
fn largest_entries(
    outline: &Outline,
    groups: impl IntoIterator<Item = usize>,
) -> std::vec::IntoIter<usize> {
    let mut groups = Vec::from_iter(groups.into_iter().filter(|it| outline.groups[*it].is_data));
    groups.sort_by_key(|group| (Reverse(outline.groups[*group].total_bytes), *group));
    groups.into_iter()
}

/// Takes moves out of the accounts. A move counts as growth after all as far as the group that it
/// left has been filled again, as a queue is that hands its items to a list that leaks.
fn settle(accounts: &mut [Counts], mut moves: Vec<Move>) {
    for Move { from, to, counts } in &moves {
        accounts[*from].add(*counts, 1.0);
        accounts[*to].add(*counts, -1.0);
    }
    for _ in 0..MOST_HANDOVERS {
        for Move { from, to, counts } in &mut moves {
            let refilled = accounts[*from].own_bytes.min(counts.own_bytes);
            if refilled > 0 {
                let (share, whole) = (refilled as f64 / counts.own_bytes as f64, *counts);
                accounts[*from].add(whole, -share);
                accounts[*to].add(whole, share);
                counts.add(whole, -share);
            }
        }
    }
}
