//! The start and the exit of the OS process, as tracers see them.

use std::sync::Once;

use super::memory::ROOT;
use super::{fork, gate, heaps, probes, records, sampling, timeline, tracers};
use crate::layout::{Frame, PacketKind, Phase, Slot};

/// What a tracer must know of an interpreter.
#[derive(Clone, Copy, Debug)]
pub struct Runtime<'a> {
    name: &'a str,
    frame_size: usize,
    instruction_size: usize,
    native_entry_offset: usize,
    is_hosted: bool,
}

impl<'a> Runtime<'a> {
    /// An interpreter that uses [`Stack`](crate::Stack). `vmtrace list` shows the name.
    pub const fn new(name: &'a str) -> Self {
        Self {
            name,
            frame_size: size_of::<Frame>(),
            instruction_size: 1,
            native_entry_offset: 0,
            is_hosted: false,
        }
    }

    /// An interpreter that is a library in a host. Reports charge the time outside it to that host.
    pub const fn in_host(self) -> Self {
        Self { is_hosted: true, ..self }
    }

    /// An interpreter that keeps its own frames, with these sizes in bytes.
    pub const fn with_sizes(self, frame_size: usize, instruction_size: usize) -> Self {
        Self { frame_size, instruction_size, ..self }
    }

    /// An interpreter that keeps the address of a native's C function this many bytes into its
    /// [`Code`](crate::layout::Code), or 0 there if it has none. `profile --native` needs that.
    pub const fn with_native_entries(self, offset: usize) -> Self {
        Self { native_entry_offset: offset, ..self }
    }
}

/// Makes the VM visible to tracers. Only the first call has any effect.
///
/// Under `vmtrace ... -- COMMAND`, it returns once the tracer has attached.
pub fn init(runtime: Runtime<'_>) {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        probes::keep_sites();
        probes::find_semaphores();
        for (place, byte) in field!(ROOT, Root.runtime).items().iter().zip(runtime.name.bytes()) {
            place.set(byte);
        }
        field!(ROOT, Root.frame_size).set(runtime.frame_size as u32);
        field!(ROOT, Root.instruction_size).set(runtime.instruction_size as u32);
        field!(ROOT, Root.is_hosted).set(runtime.is_hosted.into());
        field!(ROOT, Root.call_size).set(timeline::CALL_SIZE);
        field!(ROOT, Root.native_entry_offset).set(runtime.native_entry_offset as u64);
        field!(ROOT, Root.slots).set(tracers::SHARED_SLOTS.address());
        field!(ROOT, Root.phase).set(Phase::Running as u32);
        // SAFETY: the handler is an ordinary function. Without it, tracers report a missing tail.
        unsafe { libc::atexit(at_exit) };
        fork::follow_forks();
        gate::wait_for_tracers();
        tracers::poll();
    });
}

/// Sends the buffered records, and gives tracers time to read the calls that are still open.
extern "C" fn at_exit() {
    fork::withdraw_inherited_requests();
    heaps::before_end();
    tracers::poll();
    sampling::flush_counters();
    let (requests, overhead_ns) = (tracers::requests(), field!(ROOT, Root.overhead_ns).get());
    for request in &requests {
        records::flush_all(request.slot, request.token);
        probes::send(request.slot, request.token, PacketKind::Exit, overhead_ns as usize, 0);
    }
    field!(ROOT, Root.phase).set(Phase::Exiting as u32);
    fork::announce_exit();
    let lingering = requests.iter().filter(|request| request.flags & Slot::LINGER != 0);
    fork::wait_while(|| {
        lingering.clone().any(|request| tracers::leased_token(request.slot) == request.token)
    });
}
