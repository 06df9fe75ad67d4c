//! The provider in a shared library, which any host program can load.
//!
//! Nothing differs from an executable: `vmtrace` finds the library among the host's mappings.

use std::ffi::c_int;

use vmtrace_provider::{Ending, Function, Runtime, Stack};

/// Evaluates a rule 1,009 times, and returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_run() -> c_int {
    vmtrace_provider::init(Runtime::new("plugin"));
    let rule = Function::new(b"rule", b"rules.txt", 3, [].into());
    let mut stack = Stack::new(1);
    for _ in 0..1009 {
        stack.call(&rule);
        stack.leave(Ending::Return);
    }
    0
}
