//! Call stacks, as a tracer reads them.
//!
//! Each type here is the *prefix* of a larger structure of the VM's, and holds only what a VM stores
//! for its own needs anyway. Being readable therefore adds no instruction to a call.
//!
//! Addresses are `usize`: to a reader they are numbers in another process.

/// One activation. A coroutine's frames are one array, outermost first.
///
/// The VM writes a frame, passes a compiler fence, and only then moves [`Coroutine::top`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    /// The address of the [`Code`] that runs here; 0 in a frame that stands for no function.
    pub code: usize,
    /// The address of the instruction after the last one known to have started. In the innermost
    /// frame it may be stale, so a reader that finds it outside the code uses the defining line.
    pub pc: usize,
}

/// One runnable copy of a function. It lives at least as long as any frame that points at it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Code {
    /// For the VM's own use.
    pub private: u64,
    /// The address of the function's descriptor; 0 until the function first runs.
    pub function: usize,
    /// The address of the first instruction; 0 for a native function.
    pub start: usize,
}

/// What a coroutine is doing.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoroutineStatus {
    /// Not started, or yielded.
    Suspended = 0,
    /// The current coroutine of its process.
    Running = 1,
    /// It resumed another coroutine and waits for it.
    Normal = 2,
    /// It returned, failed or was closed.
    Dead = 3,
}

/// One call stack. The coroutines of a process form a doubly linked list.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Coroutine {
    /// For the VM's own use.
    pub private: u64,
    /// The address of the innermost [`Frame`].
    pub top: usize,
    /// The address of the outermost [`Frame`]. It changes when the array grows.
    pub frames: usize,
    /// Unique in the VM, and never reused.
    pub id: u64,
    /// The address of the coroutine that resumed this one and waits for it, or 0.
    pub resumer: usize,
    /// The address of the next coroutine of the process, or 0.
    pub next: usize,
    /// The address of the previous coroutine of the process, or 0.
    pub previous: usize,
    /// A [`CoroutineStatus`].
    pub status: u32,
    /// A sequence counter, which is odd while the frame array moves. A reader that finds it odd or
    /// changed tries again.
    pub moves: u32,
}

plain!(Frame { code, pc });
plain!(Code { private, function, start });
plain!(Coroutine { private, top, frames, id, resumer, next, previous, status, moves });
codes!(CoroutineStatus { Suspended, Running, Normal, Dead });
