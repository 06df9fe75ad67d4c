//! The memory that this process shares with tracers, and the means to write it safely.

#[macro_use]
mod shared;
mod table;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use shared::Shared;
pub use table::Table;

use crate::layout::{MAGIC, Root, VERSION};

/// The root. Tracers find it by the name of its section.
#[unsafe(link_section = ".vmtrace")]
pub static ROOT: Shared<Root> =
    Shared::new(Root { magic: MAGIC, version: VERSION, ..bytemuck::zeroed() });

/// Takes a lock even if another thread has poisoned it, as tracing must not bring the VM down.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
