//! The reader on a small made-up VM, whole and corrupted.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::specimen::{read_everything, sample};
use super::*;
use crate::layout::{Coroutine, CoroutineStatus};

fn snapshot(memory: &Vec<u8>) -> Snapshot {
    Reader::new(memory, 0).unwrap().snapshot().unwrap()
}

#[test]
fn a_snapshot_shows_the_stack() {
    let text = snapshot(&sample()).to_string();
    assert!(text.contains("coroutine 1: running\n    serve  app.lua:12\n"), "{text}");
}

#[test]
fn a_state_that_is_not_stored_is_worked_out() {
    let mut memory = sample();
    let mut reader = Reader::new(&memory, 0).unwrap();
    let ((address, process), (worker, _)) =
        (reader.processes().unwrap()[0], reader.workers().unwrap()[0]);
    let mut state_after = |place: usize, word: usize| {
        memory[place..][..8].copy_from_slice(&word.to_ne_bytes());
        snapshot(&memory).processes[0].state.clone()
    };
    assert_eq!(state_after(worker + offset_of!(Worker, process), address), "sleep");
    assert_eq!(state_after(process.parked_at, 0), "runnable");
    assert_eq!(state_after(worker + offset_of!(Worker, id), 1), "running");
    assert_eq!(state_after(process.parked_at, 1), "sleep");
}

#[test]
fn a_cycle_of_coroutines_leaves_a_reason_and_what_was_read() {
    let mut memory = sample();
    let (_, process) = Reader::new(&memory, 0).unwrap().processes().unwrap()[0];
    let coroutine: usize = memory.read(process.coroutines_at).unwrap();
    memory[coroutine + offset_of!(Coroutine, next)..][..8]
        .copy_from_slice(&coroutine.to_ne_bytes());
    let process = &snapshot(&memory).processes[0];
    assert_eq!(process.coroutines.len(), 1);
    assert!(process.incomplete.as_ref().unwrap().contains("list of coroutines"));
}

#[test]
fn a_cycle_of_resumers_is_found_at_once() {
    let mut memory = sample();
    let (_, process) = Reader::new(&memory, 0).unwrap().processes().unwrap()[0];
    let coroutine: usize = memory.read(process.current_at).unwrap();
    memory[coroutine + offset_of!(Coroutine, resumer)..][..8]
        .copy_from_slice(&coroutine.to_ne_bytes());
    let mut reader = Reader::new(&memory, 0).unwrap();
    assert_eq!(reader.chain(&process).err(), Some(Error::Corrupt("chain of resumers")));
    assert!(BUDGET - reader.budget < 1000 * READ_COST);
}

/// Memory in which the current coroutine has just yielded, for the first `reads` of that word.
struct Yielding {
    memory: Vec<u8>,
    current_at: usize,
    yielded: usize,
    reads: Cell<usize>,
}

impl Memory for Yielding {
    fn read_into(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        if address == self.current_at && self.reads.get() > 0 {
            self.reads.update(|reads| reads - 1);
            bytes.copy_from_slice(&self.yielded.to_ne_bytes());
            return Ok(());
        }
        self.memory.read_into(address, bytes)
    }
}

#[test]
fn a_coroutine_that_is_suspended_is_current_only_if_every_read_says_so() {
    for (reads, id) in [(0, 1), (20, 1), (usize::MAX, 2)] {
        let mut memory = sample();
        let (_, process) = Reader::new(&memory, 0).unwrap().processes().unwrap()[0];
        let main: Coroutine = memory.read(memory.read(process.current_at).unwrap()).unwrap();
        let (yielded, status) = (memory.len(), CoroutineStatus::Suspended as u32);
        memory.extend(bytemuck::bytes_of(&Coroutine { id: 2, status, ..main }));
        let (current_at, reads) = (process.current_at, Cell::new(reads));
        let memory = Yielding { memory, current_at, yielded, reads };
        let chain = Reader::new(&memory, 0).unwrap().chain(&process).unwrap();
        assert_eq!(Vec::from_iter(chain.coroutines.iter().map(|(it, _)| it.id)), [id]);
    }
}

#[test]
fn every_path_leads_to_the_function() {
    let found: Vec<_> =
        read_everything(&sample()).unwrap().iter().map(Identity::to_string).collect();
    assert_eq!(found, ["serve app.lua:12"; 5]);
}

#[test]
fn a_cycle_is_an_error() {
    let mut memory = sample();
    let chunk = memory.read::<Root>(0).unwrap().processes;
    memory[chunk..][..8].copy_from_slice(&chunk.to_ne_bytes());
    assert_eq!(read_everything(&memory), Err(Error::Corrupt("table of processes")));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..Default::default() })]
    #[test]
    fn corruption_gives_a_bounded_answer_or_an_error(
        damage in prop::collection::vec(
            (any::<prop::sample::Index>(), prop_oneof![(0..128u64).prop_map(|word| word * 8), any::<u64>(), Just(u64::MAX)]),
            1..12,
        ),
    ) {
        let mut memory = sample();
        for (place, value) in damage {
            let address = place.index(memory.len() / 8) * 8;
            memory[address..][..8].copy_from_slice(&value.to_ne_bytes());
        }
        for identity in read_everything(&memory).unwrap_or_default() {
            prop_assert!(identity.name.as_bytes().len() < TEXT_LIMIT);
        }
    }
}
