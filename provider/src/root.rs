//! The root that tracers find, and the start and end of the VM as they see it.

use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::Once;
use std::time::{Duration, Instant};

use crate::layout::{Frame, GATE_VARIABLE, MAGIC, PacketKind, Phase, Root, Slot, VERSION};
use crate::shared::Shared;
use crate::{control, probes, worker};

/// How long a tracer that has stopped can delay the start of a VM that it launched.
const GATE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a tracer that has stopped can delay the exit.
const LINGER_PATIENCE: Duration = Duration::from_millis(500);

#[unsafe(link_section = ".vmtrace")]
pub static ROOT: Shared<Root> =
    Shared::new(Root { magic: MAGIC, version: VERSION, ..bytemuck::zeroed() });

/// What a tracer must know of an interpreter.
#[derive(Clone, Copy, Debug)]
pub struct Runtime<'a> {
    name: &'a str,
    frame_size: usize,
    instruction_size: usize,
}

impl<'a> Runtime<'a> {
    /// An interpreter that uses [`Stack`](crate::Stack). `vmtrace list` shows the name.
    pub const fn new(name: &'a str) -> Self {
        Self { name, frame_size: size_of::<Frame>(), instruction_size: 1 }
    }

    /// An interpreter that keeps its own frames, with these sizes in bytes.
    pub const fn with_sizes(self, frame_size: usize, instruction_size: usize) -> Self {
        Self { frame_size, instruction_size, ..self }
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
        field!(ROOT, Root.slots).set(control::REQUESTS.address());
        field!(ROOT, Root.phase).set(Phase::Running as u32);
        // SAFETY: the handler is an ordinary function. Without it, tracers report a missing tail.
        unsafe { libc::atexit(at_exit) };
        for gate in std::env::var(GATE_VARIABLE).unwrap_or_default().split_terminator(':') {
            // A gate that cannot be reached belongs to a tracer that has finished.
            let _ = wait_at(gate);
        }
        control::poll();
    });
}

fn wait_at(gate: &str) -> std::io::Result<usize> {
    let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(gate)?)?;
    stream.set_read_timeout(Some(GATE_PATIENCE))?;
    stream.read(&mut [0])
}

/// Hands over what is buffered, and lets tracers see what is still open.
extern "C" fn at_exit() {
    control::poll();
    let requests = control::requests();
    for request in &requests {
        worker::flush_all(request.slot, request.token);
        probes::send(request.slot, request.token, PacketKind::Exit, 0, 0);
    }
    field!(ROOT, Root.phase).set(Phase::Exiting as u32);
    let deadline = Instant::now() + LINGER_PATIENCE;
    for request in requests.iter().filter(|request| request.flags & Slot::LINGER != 0) {
        while control::leased_token(request.slot) == request.token && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
