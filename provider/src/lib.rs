//! Probes, and the memory layout that tracers read, for any interpreter.

pub mod layout;
