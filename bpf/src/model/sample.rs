//! Sampled stacks.
//!
//! A fault in a stack is shown by a frame in brackets at its root, such as `[truncated]`, so that it
//! is a row in a table and a tower of its own in a flame graph.

use std::rc::Rc;

use super::{Call, Identity};
pub use crate::wire::sampler::{Activity, Location, MAX_DEPTH};

/// Frames, outermost first.
pub type Stack = Rc<[Rc<StackFrame>]>;

/// A function in a stack. The other fields may be left at their defaults unless a [`View`] asks.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackFrame {
    pub function: Identity,
    /// The line that a Lua function has reached, or 0 if that is not known.
    pub line: u32,
    /// Whether it is the outermost frame of its coroutine.
    pub starts_coroutine: bool,
    /// Whether it is a frame of the C stack, whose file is an object file.
    pub is_c: bool,
}

impl StackFrame {
    pub fn of(function: Identity) -> Rc<Self> {
        Rc::new(Self { function, ..Self::default() })
    }

    pub fn is_lua(&self) -> bool {
        !self.is_c && !self.function.is_native() && !self.function.is_pseudo()
    }
}

/// What a profile shows beyond the functions of the stacks that run.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct View {
    /// A function has a frame for each of its lines.
    pub lines: bool,
    /// Each coroutine has a stack of its own, even while it is suspended.
    pub coroutines: bool,
    /// The frames of the C stack are among those of Lua.
    pub native: bool,
}

impl View {
    pub const FUNCTIONS: Self = Self { lines: false, coroutines: false, native: false };
}

/// The frames of one coroutine's calls, which come outermost first.
pub fn frames_of<'a>(
    calls: impl IntoIterator<Item = &'a Rc<Call>>,
) -> impl Iterator<Item = Rc<StackFrame>> {
    calls.into_iter().enumerate().map(|(index, call)| {
        let (function, line) = (call.function.clone(), call.line);
        Rc::new(StackFrame { function, line, starts_coroutine: index == 0, is_c: false })
    })
}

/// A frame that stands for no function, such as `[gc]`.
pub fn pseudo_frame(name: &str) -> Rc<StackFrame> {
    StackFrame::of(Identity::named(&format!("[{name}]")))
}

/// A stack of the innermost `depth` of these functions, as the kernel's walk would make it.
pub fn stack_of(mut frames: Vec<Rc<StackFrame>>, depth: u32) -> Stack {
    let excess = frames.len().saturating_sub(depth.min(MAX_DEPTH) as usize);
    if excess > 0 {
        frames.splice(..excess, [pseudo_frame("truncated")]);
    }
    frames.into()
}

/// Time that the threads of one VM spent in one stack.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The VM's number.
    pub vm: u32,
    /// The id of the process, or 0 unless the sampler counts by process.
    pub process: u64,
    pub location: Location,
    /// Whether the runtime has a compiler, so that the location is one of its [modes](Location::mode).
    pub has_compiler: bool,
    pub activity: Activity,
    pub stack: Stack,
    /// On a CPU, this is a whole number of sampling periods.
    pub ns: u64,
}

impl Location {
    /// The frame that stands for it, unless it is the innermost function's own code.
    pub fn frame(self) -> Option<Rc<StackFrame>> {
        Some(pseudo_frame(match self {
            Self::Lua | Self::Native | Self::Compiled => return None,
            Self::Gc => "gc",
            Self::Compiler => "compiler",
            Self::Scheduler => "scheduler",
            Self::OtherThread => "other thread",
            Self::Host => "outside Lua",
            Self::Lost => "lost",
        }))
    }

    /// Its part in the split of the CPU time of a runtime that has a compiler.
    pub fn mode(self) -> &'static str {
        match self {
            Self::Compiled => "compiled",
            Self::Lua => "interpreted",
            Self::Native => "c",
            Self::Gc => "collector",
            Self::Compiler => "compiler",
            Self::Scheduler | Self::OtherThread | Self::Host | Self::Lost => "outside",
        }
    }
}

impl Sample {
    /// The stack, with a last frame for a location that is not a function, unless it has that.
    pub fn frames(&self) -> Stack {
        let outside = || self.stack.is_empty().then(|| pseudo_frame("outside any call"));
        match self.location.frame().or_else(outside).filter(|last| !self.stack.contains(last)) {
            Some(last) => self.stack.iter().cloned().chain([last]).collect(),
            None => self.stack.clone(),
        }
    }
}

/// Where a thread is in Lua code, as read from outside.
pub struct ThreadStack {
    /// The thread's id in its own pid namespace.
    pub thread: u32,
    pub process: u64,
    pub stack: Stack,
}
