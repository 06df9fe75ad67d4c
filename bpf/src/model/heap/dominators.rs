//! Dominators, by the Semi-NCA algorithm of Georgiadis, and the sizes that they retain.
//!
//! One node dominates another if every path from the root to the other goes through it. A node
//! retains the nodes that it dominates. Nothing here recurses, as a list may have millions of links.

use super::{Graph, Id, ROOT};

const NONE: u32 = u32::MAX;

pub struct Dominators {
    /// For each node that the root reaches, its nearest dominator.
    pub immediate: Vec<Id>,
    /// For each such node, its own bytes and those of all that it dominates.
    pub retained: Vec<u64>,
}

impl Dominators {
    pub fn of(graph: &Graph) -> Self {
        let search = Search::of(graph);
        let semi = search.semidominators(graph);
        let Search { nodes, parents: mut nearest, .. } = search;
        for number in 1..nodes.len() {
            while nearest[number] > semi[number] {
                nearest[number] = nearest[nearest[number] as usize];
            }
        }
        drop(semi);

        let mut immediate = vec![ROOT; graph.nodes.len()];
        let mut retained: Vec<u64> = graph.nodes.iter().map(|node| node.bytes).collect();
        for (&node, &dominator) in nodes.iter().zip(&nearest).skip(1).rev() {
            let dominator = nodes[dominator as usize];
            immediate[node as usize] = dominator;
            retained[dominator as usize] += retained[node as usize];
        }
        Self { immediate, retained }
    }
}

/// A depth-first search, which numbers the nodes in the order that it finds them.
struct Search {
    /// The node that has each number, and the number of its parent.
    nodes: Vec<Id>,
    parents: Vec<u32>,
    /// The number of each node.
    numbers: Vec<u32>,
}

impl Search {
    fn of(graph: &Graph) -> Self {
        let mut search =
            Self { nodes: vec![ROOT], parents: vec![0], numbers: vec![NONE; graph.nodes.len()] };
        search.numbers[ROOT as usize] = 0;
        // Each entry is a number, and how many edges of its node have been followed.
        let mut stack = vec![(0u32, 0u32)];
        while let Some((number, followed)) = stack.last_mut() {
            let edges = graph.edges_of(search.nodes[*number as usize]);
            let Some(edge) = edges.get(*followed as usize) else {
                stack.pop();
                continue;
            };
            *followed += 1;
            if search.numbers[edge.to as usize] == NONE {
                let found = search.nodes.len() as u32;
                search.numbers[edge.to as usize] = found;
                search.nodes.push(edge.to);
                search.parents.push(*number);
                stack.push((found, 0));
            }
        }
        search
    }

    /// The edges that the search did not follow, as the numbers of their end and of their start.
    fn other_edges(&self, graph: &Graph) -> Vec<(u32, u32)> {
        let mut pairs = Vec::new();
        for (from, &node) in (0..).zip(&self.nodes) {
            let ends = graph.edges_of(node).iter().map(|edge| self.numbers[edge.to as usize]);
            pairs.extend(ends.filter(|to| self.parents[*to as usize] != from).map(|to| (to, from)));
        }
        pairs
    }

    /// For each number, the lowest from which a path reaches it through higher numbers only.
    fn semidominators(&self, graph: &Graph) -> Vec<u32> {
        let mut edges = self.other_edges(graph);
        edges.sort_unstable();
        let mut semi = self.parents.clone();
        // A forest of the numbers that are done, with the lowest semidominator on the way up to
        // each one's ancestor.
        let (mut ancestors, mut lowest) = (self.parents.clone(), self.parents.clone());
        let mut path = Vec::new();
        for number in (1..self.nodes.len() as u32).rev() {
            while let Some((_, from)) = edges.pop_if(|(to, _)| *to == number) {
                let mut top = from as usize;
                while top > number as usize && ancestors[top] > number {
                    path.push(top as u32);
                    top = ancestors[top] as usize;
                }
                while let Some(below) = path.pop().map(|below| below as usize) {
                    lowest[below] = lowest[below].min(lowest[top]);
                    ancestors[below] = ancestors[top];
                    top = below;
                }
                let candidate = if from > number { lowest[from as usize] } else { from };
                semi[number as usize] = semi[number as usize].min(candidate);
            }
            lowest[number as usize] = semi[number as usize];
        }
        semi
    }
}
