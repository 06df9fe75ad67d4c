//! The harness shared by the end-to-end tests and the benchmarks.
//!
//! Every wait has a timeout, every child is ended by its pid when its handle drops, and every
//! failure panics with the child's command line and output. A typical tracing test:
//!
//! ```ignore
//! require!(Need::Bpf);
//! let mut target = Target::start("local function f() end  gate()  f() f() f()");
//! let tracer = Vmtrace::attach(&["latency", "--format", "json"], target.pid());
//! target.finish();
//! assert_eq!(row(&tracer.finish().json(), "f")["count"], 3);
//! ```

mod callgrind;
mod child;
mod hosts;
mod lua;
mod need;
mod output;
pub mod paths;
mod ptrace;
mod scratch;
mod server;
mod stock;
mod target;
mod tracers;
mod vmtrace;

pub use callgrind::instructions;
pub use child::{Child, Run, TIMEOUT};
pub use hosts::{Host, Library};
pub use lua::{confined, lua_command, run_lua, run_reference, under, vmlua};
pub use need::{Need, skip};
pub use output::Output;
pub use ptrace::{finish_with_a_thread_held, instructions_to_next_gate};
pub use scratch::Scratch;
pub use server::Server;
pub use stock::Stock;
pub use target::Target;
pub use tracers::{Program, Tracer, Tracing, with_tracefs};
pub use vmtrace::{Vmtrace, commands, items, row, vmtrace};
