//! The timing rules, on a clock that the test moves.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tail_calls::LONGEST_WAIT;
use super::*;
use crate::layout::Record;
use crate::writer::records::take_records;

/// A slot that nobody leases still collects its records in this thread's batch.
const SLOT: u32 = 1;

/// A timeline with its clocks, and the records that it has made.
struct Bench {
    timeline: Timeline,
    clocks: Clocks,
    records: Vec<Record>,
}

impl Bench {
    fn new() -> Self {
        Self { timeline: Timeline::new(1, 1), clocks: Clocks::default(), records: Vec::new() }
    }

    fn at(&mut self, time: u64) -> Moment {
        self.records.extend(take_records());
        self.clocks.fixed = Some(time);
        self.clocks.read()
    }

    fn enter(&mut self, function: &Function, depth: u32, time: u64) {
        self.at(time);
        self.timeline.enter(function, SLOT, depth, &mut self.clocks);
    }

    fn tail_call(&mut self, depth: u32, time: u64) -> bool {
        self.at(time);
        self.timeline.tail_call(depth, &mut self.clocks)
    }

    fn leave(&mut self, depth: u32, time: u64) {
        self.at(time);
        self.timeline.leave(depth, Ending::Return, &mut self.clocks);
        self.records.extend(take_records());
    }

    fn calls(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(|record| record.flags & Record::TOTAL_ONLY == 0)
    }

    fn total(&self, function: &Function) -> u64 {
        let records = self.records.iter().filter(|record| record.function == function.address());
        records.filter(|it| it.flags & Record::OUTERMOST != 0).map(|it| it.values[0]).sum()
    }
}

fn function(name: &str) -> Function {
    Function::native(name.as_bytes())
}

#[test]
fn yields_leave_run_time_and_pauses_leave_self_time() {
    let (outer, inner, mut bench) = (function("outer"), function("inner"), Bench::new());
    bench.enter(&outer, 1, 100);
    bench.enter(&inner, 2, 110);
    let yielded = bench.at(115);
    bench.timeline.pause(yielded);
    bench.timeline.has_yielded = true;
    let resumed = bench.at(200);
    bench.timeline.resume(resumed);
    bench.leave(2, 203);
    (bench.clocks.unscheduled_ns, bench.clocks.gc_ns) = (20, 30);
    bench.leave(1, 300);
    let values: Vec<_> = bench.calls().map(|record| record.values).collect();
    assert_eq!(values, [[93, 8, 8], [200, 95, 57]]);
}

#[test]
fn a_loop_of_tail_calls_is_timed_turn_by_turn_in_bounded_memory() {
    let (start, server, mut bench) = (function("start"), function("server"), Bench::new());
    bench.enter(&start, 1, 0);
    for time in 0..1000 {
        assert!(bench.tail_call(1, time));
        bench.enter(&server, 1, time);
        assert!(bench.timeline.calls.len() <= 2 * LONGEST_WAIT as usize + 1);
    }
    bench.leave(1, 1000);
    let walls: Vec<_> = bench.calls().map(|record| record.values[0]).collect();
    assert_eq!(walls, [vec![1; 968], (1..=32).collect(), vec![1000]].concat());
    assert_eq!((bench.total(&start), bench.total(&server)), (1000, 1000));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn self_times_sum_to_the_whole_and_totals_count_each_moment_once(
        steps in prop::collection::vec((0..4, 0..80usize), 0..60),
    ) {
        let functions: Vec<_> = (0..80).map(|number| function(&format!("p{}", number % 50))).collect();
        let (mut bench, mut model, mut totals) = (Bench::new(), vec![(0, 1)], [0; 50]);
        bench.enter(&functions[0], 1, 0);
        let end = steps.len() as u64 + 1;
        for (time, step) in (1..).zip(steps.into_iter().map(Some).chain([None])) {
            (0..50).for_each(|which| totals[which] += u64::from(model.iter().any(|call| call.0 == which)));
            let (Some((action, which)), depth) = (step, model.last().unwrap().1) else { break };
            if action == 0 && depth > 1 {
                bench.leave(depth, time);
                model.retain(|call| call.1 < depth);
                continue;
            }
            let depth = if action == 1 && bench.tail_call(depth, time) { depth } else { depth + 1 };
            bench.enter(&functions[which], depth, time);
            model.push((which % 50, depth));
        }
        bench.leave(1, end);
        prop_assert_eq!(bench.calls().map(|record| record.values[2]).sum::<u64>(), end);
        prop_assert_eq!(Vec::from_iter(functions[..50].iter().map(|it| bench.total(it))), totals);
    }
}
