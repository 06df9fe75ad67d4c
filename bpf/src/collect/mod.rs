//! The collectors. Each runs a BPF program on any number of VMs, and turns what the kernel counts
//! into the [model](crate::model).

mod aggregator;
mod messages;
mod observer;
mod recorder;
pub mod sampler;
mod states;
mod suspended;
mod untimed;

pub use aggregator::Aggregator;
pub use messages::check_answer;
pub use observer::Observer;
pub use recorder::{Recorder, Recording, Trigger};

use crate::model::{Identity, Text};

/// The function that a BPF program has named with `read_names`, unless that failed.
fn identity(is_named: u32, name: &[u8], file: &[u8], path: &[u8], line: u32) -> Option<Identity> {
    let text = Text::until_nul;
    (is_named != 0).then(|| Identity { name: text(name), file: text(file), path: text(path), line })
}
