//! The reader on a small hand-made VM, whole and corrupted.

use bytemuck::Zeroable;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::layout::{Code, Coroutine, Frame};

fn put<T: Pod>(memory: &mut Vec<u8>, value: T) -> usize {
    let address = memory.len();
    memory.extend(bytemuck::bytes_of(&value));
    address
}

fn table<T: Pod>(memory: &mut Vec<u8>, entry: T) -> usize {
    let entries = put(memory, entry);
    put(memory, Chunk { next: 0, entries, count: 1, stride: size_of::<T>() as u32 })
}

/// One process whose one coroutine is in `serve`. The root is at address 0.
fn sample() -> Vec<u8> {
    let memory = &mut vec![0; size_of::<Root>()];
    let (name, file) = (put(memory, *b"serve\0\0\0"), put(memory, *b"app.lua\0"));
    let function = memory.len();
    let code = Code { function, ..Code::default() };
    let (name_length, file_length, line) = (5, 7, 12);
    let descriptor = layout::Function {
        code,
        id: 1,
        name,
        file,
        name_length,
        file_length,
        line,
        ..Zeroable::zeroed()
    };
    let functions = table(memory, descriptor);
    let frames = put(memory, Frame::default());
    let top = put(memory, Frame { code: function, pc: 0 });
    let coroutine = put(memory, Coroutine { id: 1, frames, top, ..Coroutine::default() });
    let coroutines_at = put(memory, coroutine);
    let processes =
        table(memory, Process { id: 1, coroutines_at, entry: function, ..Zeroable::zeroed() });
    let calls = put(memory, OpenCall { function, ..Zeroable::zeroed() });
    let timelines = table(memory, Timeline { id: 1, process: 1, calls, length: 1 });
    let workers = table(memory, Worker::zeroed());
    let root =
        Root { frame_size: 16, functions, processes, timelines, workers, ..Zeroable::zeroed() };
    memory[..size_of::<Root>()].copy_from_slice(bytemuck::bytes_of(&root));
    std::mem::take(memory)
}

fn read_everything(memory: &Vec<u8>) -> Result<Vec<Identity>> {
    let mut reader = Reader::new(memory, 0)?;
    reader.workers()?;
    let mut found = reader.identities()?;
    for call in reader.open_calls()? {
        found.push(reader.identity(call.function));
    }
    for (_, process) in reader.processes()? {
        found.push(reader.process_identity(&process));
        for (address, _) in reader.coroutines(&process)? {
            for frame in reader.frames(address)? {
                found.push(reader.frame_identity(&frame));
            }
        }
    }
    for line in reader.snapshot()?.to_string().lines() {
        assert!(!line.contains(char::is_control), "{line:?}");
    }
    Ok(found)
}

fn snapshot(memory: &Vec<u8>) -> Snapshot {
    Reader::new(memory, 0).unwrap().snapshot().unwrap()
}

#[test]
fn a_snapshot_shows_the_stack() {
    let text = snapshot(&sample()).to_string();
    assert!(text.contains("coroutine 1: suspended\n    serve  app.lua:12\n"), "{text}");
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
fn every_path_leads_to_the_function() {
    let found: Vec<_> =
        read_everything(&sample()).unwrap().iter().map(Identity::to_string).collect();
    assert_eq!(found, ["serve app.lua:12"; 4]);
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
