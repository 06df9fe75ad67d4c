//! A small made-up VM, for the reader's tests and its fuzzer to damage.

use bytemuck::{Pod, Zeroable};

use super::{Identity, Reader, Result, Untimed};
use crate::layout::{
    self, Chunk, Code, Coroutine, CoroutineStatus, Counter, Frame, OpenCall, Process, ProcessState,
    Root, Timeline, Worker,
};

fn put<T: Pod>(memory: &mut Vec<u8>, value: T) -> usize {
    let address = memory.len();
    memory.extend(bytemuck::bytes_of(&value));
    address
}

fn table<T: Pod>(memory: &mut Vec<u8>, entry: T) -> usize {
    let entries = put(memory, entry);
    put(memory, Chunk { next: 0, entries, count: 1, stride: size_of::<T>() as u32 })
}

/// One sleeping process whose one coroutine is in `serve`. The root is at address 0.
pub fn sample() -> Vec<u8> {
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
    let status = CoroutineStatus::Running as u32;
    let coroutine = put(memory, Coroutine { id: 1, frames, top, status, ..Coroutine::default() });
    let (current_at, coroutines_at) = (put(memory, coroutine), put(memory, coroutine));
    let (parked_at, wait_at) = (put(memory, 1usize), put(memory, [ProcessState::Sleep as u32; 2]));
    let (entry, process) = (function, Process { id: 1, ..Zeroable::zeroed() });
    let processes =
        table(memory, Process { current_at, coroutines_at, parked_at, wait_at, entry, ..process });
    let calls = put(memory, OpenCall { function, ..Zeroable::zeroed() });
    let timelines = table(
        memory,
        Timeline { id: 1, process: 1, calls, length: 1, counted_from: 1, checked_at: 0 },
    );
    let counter =
        Counter { id: 1, function, process: 1, subscribers: 1, granted: 5, ..Zeroable::zeroed() };
    let counters = table(memory, counter);
    let workers = table(memory, Worker::zeroed());
    let root = Root {
        frame_size: 16,
        functions,
        processes,
        timelines,
        workers,
        counters,
        ..Zeroable::zeroed()
    };
    memory[..size_of::<Root>()].copy_from_slice(bytemuck::bytes_of(&root));
    std::mem::take(memory)
}

/// Takes every path that the reader has, and returns the functions at their ends.
pub fn read_everything(memory: &Vec<u8>) -> Result<Vec<Identity>> {
    let mut reader = Reader::new(memory, 0)?;
    reader.workers()?;
    let mut found = reader.identities()?;
    let counters = reader.counters(0, 0)?;
    let mut untimed = Untimed::of(&counters);
    reader.find_open(&counters, &mut untimed)?;
    for untimed in untimed.values() {
        found.push(reader.identity(untimed.function));
    }
    for call in reader.open_calls()?.iter().flat_map(|open| &open.calls) {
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
