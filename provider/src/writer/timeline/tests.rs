//! The timing rules, on a clock that the test moves.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::writer::records::take_records;

/// A slot that nobody leases still collects its records in this thread's batch.
const SLOT: u32 = 1;

fn at(time: u64) -> impl Fn() -> Moment {
    move || Moment { wall: time, run: time, own: time }
}

fn function(name: &str) -> Function {
    Function::native(name.as_bytes())
}

#[test]
fn yields_leave_run_time_and_pauses_leave_self_time() {
    let (outer, inner, mut timeline) = (function("outer"), function("inner"), Timeline::new(1, 1));
    timeline.enter(&outer, SLOT, 1, at(100));
    timeline.enter(&inner, SLOT, 2, at(110));
    timeline.pause(at(115)());
    timeline.yielded_at = Some(at(115)());
    timeline.resume(at(200)());
    timeline.leave(2, Ending::Return, at(203));
    timeline.leave(1, Ending::Return, || Moment { wall: 300, run: 280, own: 250 });
    let values: Vec<_> = take_records().iter().map(|record| record.values).collect();
    assert_eq!(values, [[93, 8, 8], [200, 95, 57]]);
}

#[test]
fn a_chain_of_tail_calls_holds_bounded_memory() {
    let (server, mut timeline) = (function("server"), Timeline::new(1, 1));
    for time in 0..100 {
        timeline.enter(&server, SLOT, 1, at(time));
        assert!(timeline.tail_call(1, at(time + 1)));
    }
    assert_eq!(timeline.calls.len(), LONGEST_CHAIN);
    timeline.leave(1, Ending::Return, at(1000));
    let walls: Vec<_> = take_records().iter().map(|record| record.values[0]).collect();
    assert_eq!(walls, [vec![1; 68], (969..=1000).collect()].concat());
    assert!(timeline.tail_callers.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn self_times_sum_to_the_whole_and_outermost_calls_are_marked(
        steps in prop::collection::vec((0..4, 0..80usize), 0..100),
    ) {
        let functions: Vec<_> = (0..80).map(|number| function(&format!("p{}", number % 50))).collect();
        let mut timeline = Timeline::new(1, 1);
        let (mut model, mut expected) = (vec![(0, 1)], Vec::new());
        timeline.enter(&functions[0], SLOT, 1, at(0));
        let mut unwind = |model: &mut Vec<(usize, u32)>, depth| {
            while let Some((which, _)) = model.pop_if(|call| call.1 >= depth) {
                expected.push(model.iter().all(|outer| outer.0 % 50 != which % 50));
            }
        };
        for (time, (action, which)) in (1..).zip(steps) {
            let depth = model.last().unwrap().1;
            if action == 0 && depth > 1 {
                timeline.leave(depth, Ending::Return, at(time));
                unwind(&mut model, depth);
                continue;
            }
            let is_tail = action == 1 && timeline.tail_call(depth, at(time));
            let depth = if is_tail { depth } else { depth + 1 };
            timeline.enter(&functions[which], SLOT, depth, at(time));
            model.push((which, depth));
        }
        timeline.leave(1, Ending::Error, at(500));
        unwind(&mut model, 1);
        let records = take_records();
        prop_assert_eq!(records.iter().map(|record| record.values[2]).sum::<u64>(), 500);
        let marked: Vec<_> = records.iter().map(|record| record.flags == Record::OUTERMOST).collect();
        prop_assert_eq!(marked, expected);
    }
}
