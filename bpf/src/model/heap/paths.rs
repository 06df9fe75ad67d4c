//! The shortest path to each object.
//!
//! A running call often has a short path to something that a global really holds, and has another
//! a moment later. So a path through an [active](Label::Active) call or a temporary is taken only for
//! what no other path reaches, and the outermost such call goes first.

use std::collections::VecDeque;

use super::{Graph, Id, Label, ROOT};

/// The last step of one object's path.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// The index of the edge.
    pub edge: u32,
    /// The index of the arrival that comes before this one.
    pub before: u32,
}

/// The tree of shortest paths. The root is first, and each object follows its parent.
pub struct Paths<'a> {
    graph: &'a Graph,
    pub arrivals: Vec<Arrival>,
}

impl<'a> Paths<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let mut paths = Self { graph, arrivals: vec![Arrival { edge: 0, before: 0 }] };
        let mut is_reached = vec![false; graph.nodes.len()];
        is_reached[ROOT as usize] = true;
        let (mut next, mut deferred) = (0, VecDeque::new());
        loop {
            let mut arrive = |arrivals: &mut Vec<Arrival>, arrival: Arrival| {
                let to = graph.edges[arrival.edge as usize].to;
                if !std::mem::replace(&mut is_reached[to as usize], true) {
                    arrivals.push(arrival);
                }
            };
            if next == paths.arrivals.len() {
                let Some(arrival) = deferred.pop_front() else { return paths };
                arrive(&mut paths.arrivals, arrival);
                continue;
            }
            for edge in graph.node(paths.node(next)).edge_range() {
                let arrival = Arrival { edge: edge as u32, before: next as u32 };
                match graph.edges[edge].label {
                    Label::Active | Label::Temporary => deferred.push_back(arrival),
                    _ => arrive(&mut paths.arrivals, arrival),
                }
            }
            next += 1;
        }
    }

    /// The object that the arrival with this index reaches.
    pub fn node(&self, index: usize) -> Id {
        if index == 0 { ROOT } else { self.graph.edges[self.arrivals[index].edge as usize].to }
    }

    /// For each arrival, the bytes of all the objects whose paths include it.
    pub fn subtree_bytes(&self) -> Vec<u64> {
        let own = |index| self.graph.node(self.node(index)).bytes;
        let mut bytes: Vec<u64> = (0..self.arrivals.len()).map(own).collect();
        for (index, arrival) in self.arrivals.iter().enumerate().skip(1).rev() {
            bytes[arrival.before as usize] += bytes[index];
        }
        bytes
    }
}
