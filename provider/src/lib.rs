//! Probes, and the memory layout that tracers read, for any interpreter on Linux.
//!
//! An interpreter that uses this crate gets the USDT probes of `probes.d`, for bpftrace and DTrace,
//! and works with `vmtrace`. It calls [`init`] once, describes each of its functions with a
//! [`Function`], and reports calls to a [`Stack`]:
//!
//! ```
//! # #[cfg(feature = "probes")] {
//! use vmtrace_provider::{Ending, Function, Runtime, Stack};
//!
//! vmtrace_provider::init(Runtime::new("demo 1.0"));
//! let main = Function::new(b"<main>", b"hello.demo", 0, [1, 1, 2].into());
//! let mut stack = Stack::new(1);
//! stack.call(&main);
//! stack.at(2); // The third instruction, which is on line 2.
//! stack.leave(Ending::Return);
//! # }
//! ```
//!
//! `examples/tiny.rs` is a whole interpreter written that way.
//!
//! [`Stack`] keeps a second copy of the call stack, at a few nanoseconds a call. An interpreter that
//! wants to pay nothing, or has coroutines, starts its own frames with the types in [`layout`] and
//! reports to a [`Process`]. It calls [`poll`] now and then, and reports only what is [`enabled`].
//!
//! Without the `probes` feature, only [`layout`] is left.

#![warn(missing_docs)]

pub mod layout;
#[doc(hidden)]
pub mod lock;
#[doc(hidden)]
pub mod objects;
#[cfg(feature = "points")]
#[doc(hidden)]
pub mod points;
#[doc(hidden)]
pub mod reader;
#[cfg(feature = "probes")]
mod writer;

#[cfg(feature = "probes")]
pub use writer::api::*;
