//! The memory that this process shares with tracers, and the means to write it safely.

#[macro_use]
mod shared;
mod table;

pub use crate::lock::lock;
pub use shared::Shared;
pub use table::Table;

use crate::layout::{MAGIC, Root, VERSION};

/// The root. Tracers find it by the name of its section.
#[unsafe(link_section = ".vmtrace")]
pub static ROOT: Shared<Root> =
    Shared::new(Root { magic: MAGIC, version: VERSION, ..bytemuck::zeroed() });
