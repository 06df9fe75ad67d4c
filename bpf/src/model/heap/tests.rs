//! The analysis on random graphs, against its definitions.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::dominators::Dominators;
use super::paths::Paths;
use super::*;

/// A graph of tables in which node n refers to `targets[n]`, with keys from 1 up.
fn graph_of(targets: &[Vec<usize>]) -> Graph {
    let mut graph = Graph::new();
    graph.nodes.clear();
    for (id, ends) in targets.iter().enumerate() {
        let edge = |(key, end): (u32, &usize)| Edge {
            label: Label::Index(key),
            to: (end % targets.len()) as Id,
        };
        graph.nodes.push(Node {
            bytes: if id == 0 { 0 } else { 100 * (id as u64 % 13 + 1) },
            first_edge: graph.edges.len() as u32,
            edge_count: ends.len() as u32,
            ..Node::new(Kind::Table, id as u64)
        });
        graph.edges.extend((1..).zip(ends).map(edge));
    }
    graph
}

/// The distance of each node from the root, by paths that avoid one node.
fn distances(graph: &Graph, avoided: Option<Id>) -> Vec<Option<usize>> {
    let mut found = vec![None; graph.nodes.len()];
    let mut pending = std::collections::VecDeque::from([(ROOT, 0)]);
    while let Some((id, distance)) = pending.pop_front() {
        if Some(id) != avoided && found[id as usize].is_none() {
            found[id as usize] = Some(distance);
            pending.extend(graph.edges_of(id).iter().map(|edge| (edge.to, distance + 1)));
        }
    }
    found
}

fn reachable_bytes(graph: &Graph, avoided: Option<Id>) -> u64 {
    let nodes = graph.nodes.iter().zip(distances(graph, avoided));
    nodes.filter_map(|(node, distance)| distance.map(|_| node.bytes)).sum()
}

fn graphs() -> impl Strategy<Value = Vec<Vec<usize>>> {
    prop::collection::vec(prop::collection::vec(0..1000usize, 0..4), 1..60)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_object_retains_what_would_be_freed_with_it(targets in graphs()) {
        let graph = graph_of(&targets);
        let (retained, all) = (Dominators::of(&graph).retained, reachable_bytes(&graph, None));
        for (id, distance) in (0..).zip(distances(&graph, None)).skip(1) {
            if distance.is_some() {
                prop_assert_eq!(retained[id as usize], all - reachable_bytes(&graph, Some(id)));
            }
        }
    }

    #[test]
    fn every_path_is_a_shortest_one(targets in graphs()) {
        let graph = graph_of(&targets);
        let (paths, mut lengths) = (Paths::of(&graph), vec![None; graph.nodes.len()]);
        lengths[0] = Some(0);
        for (index, arrival) in paths.arrivals.iter().enumerate().skip(1) {
            let before = lengths[paths.node(arrival.before as usize) as usize];
            lengths[paths.node(index) as usize] = before.map(|length| length + 1);
        }
        prop_assert_eq!(lengths, distances(&graph, None));
    }

    #[test]
    fn an_outline_has_each_byte_once_and_has_not_grown_since_itself(targets in graphs()) {
        let graph = graph_of(&targets);
        let (outline, all) = (Outline::of(&graph), reachable_bytes(&graph, None));
        prop_assert_eq!(outline.total_bytes(), all);
        prop_assert_eq!(outline.groups.iter().map(|group| group.own_bytes).sum::<u64>(), all);
        let (outline, growth) = FirstLook::of(&graph).compare(&graph);
        for holder in outline.holders(Some(&growth)) {
            prop_assert!(holder.retained_bytes <= all && holder.grown_bytes == 0, "{holder:?}");
        }
    }
}

#[test]
fn objects_that_the_first_look_missed_are_no_growth() {
    let siblings = Vec::from_iter((2..1002).map(|id| id * 13));
    let mut targets = vec![Vec::new(); 1002 * 13];
    (targets[0], targets[1]) = (vec![1], siblings.clone());
    let (whole, mut partial) = (graph_of(&targets), graph_of(&targets));
    siblings.iter().step_by(4).for_each(|id| partial.nodes[*id].kind = Kind::Gone);

    let first = FirstLook::of(&partial);
    let note = Missed::note(7, "it", [first.outline()].into_iter()).expect("a note");
    assert!(note.contains("freed 250 of its objects") && note.contains("about 25.0kB"), "{note}");
    let (outline, growth) = first.compare(&whole);
    assert_eq!(Missed::note(7, "it", [&outline].into_iter()), None);
    assert!(growth.iter().all(|grown| grown.total_bytes == 0), "{growth:?}");
}

#[test]
fn a_list_of_a_million_links_is_one_row() {
    const LINKS: usize = 1_000_000;
    let targets =
        Vec::from_iter((0..=LINKS).map(|id| Vec::from_iter((id < LINKS).then_some(id + 1))));
    let graph = graph_of(&targets);
    let [holder] = &Outline::of(&graph).holders(None)[..] else { panic!("one row") };
    assert!(holder.retained_bytes > reachable_bytes(&graph, None) * 99 / 100, "{holder:?}");
    assert!(holder.entries.abs_diff(LINKS as u64) < 5 && holder.path.len() < 10, "{holder:?}");
}
