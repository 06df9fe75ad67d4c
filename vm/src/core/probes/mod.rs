//! Where the VM tells tracers what it does, through `vmtrace-provider`.
//!
//! Untraced code passes no test for tracers in a call, a return or a coroutine switch. When a poll
//! finds one, each function that it wants has its entry moved to a prologue, and each coroutine is
//! put on the handlers that watch natives and switches. A frame that a tracer saw start is flagged,
//! which sends its return down the slow path.
//!
//! Without the `probes` feature, [`absent`] has an empty form of every hook.

#[cfg(not(feature = "probes"))]
mod absent;
#[cfg(feature = "probes")]
mod allocations;
#[cfg(feature = "probes")]
mod calls;
#[cfg(feature = "probes")]
mod debugger;
#[cfg(feature = "probes")]
mod errors;
#[cfg(feature = "probes")]
mod events;
#[cfg(feature = "probes")]
mod files;
#[cfg(feature = "probes")]
mod functions;
#[cfg(feature = "probes")]
mod hosting;
#[cfg(feature = "probes")]
mod objects;
#[cfg(feature = "probes")]
mod places;
#[cfg(feature = "probes")]
mod process;
#[cfg(feature = "probes")]
mod sampling;
#[cfg(feature = "probes")]
mod watch;

#[cfg(not(feature = "probes"))]
pub use absent::*;
#[cfg(feature = "probes")]
pub(super) use {
    calls::*,
    sampling::{
        after_wait, before_long_work, before_native, is_check_due, pass_code, pass_native,
        pass_native_at, time_inline, unpass_native,
    },
};
#[cfg(feature = "probes")]
pub use {
    debugger::*,
    errors::{Catcher, StoppedError, error_stopped, process_started, throwing},
    events::*,
    files::file_opened,
    functions::*,
    hosting::*,
    objects::*,
    places::{Backtrace, Place},
    process::*,
    vmtrace_provider::{now, overhead},
    watch::{Argument, CoroutineTrace, Entered, SlowCall, Watching, parameter_name, watch_layout},
};

/// Whether this build has probes.
pub const ARE_BUILT: bool = cfg!(feature = "probes");

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Returned,
    Error,
    Closed,
}

/// How far an error has got.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "probes"), allow(dead_code))]
pub enum Stop {
    /// To the frame at this depth, which protects its callee.
    Frame(usize),
    /// Out of its coroutine, to the resumer. The flag says that C code has resumed it.
    Resumer { is_native: bool },
    /// Out of its process.
    Nowhere,
}
