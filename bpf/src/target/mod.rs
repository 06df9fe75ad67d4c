//! Finds VMs, and keeps hold of them.
//!
//! Everything goes through `/proc/PID`, so the target may be in other namespaces and its binary may
//! be stripped, deleted or replaced. A [`Vm`] holds descriptors, not names, so it never comes to
//! mean another process that is given the same pid.

mod find;
mod image;
mod launch;

use std::mem::offset_of;

use vmtrace_provider::layout::{Phase, Root};

pub use find::{Finder, Unreachable, all_pids, allow_many_files, descendants};
pub use image::{Image, Probe};
pub use launch::{Arrival, Launch, Miss};

use crate::reader::{self, Memory, ProcessMemory, Reader};
use crate::render::Text;

/// An OS process that runs the provider.
pub struct Vm {
    /// Unique among the VMs that one [`Finder`] opens, unlike a pid.
    pub number: u32,
    pub pid: i32,
    /// Such as `vmlua 0.1.0`.
    pub runtime: Text,
    pub image: Image,
    pub memory: ProcessMemory,
    pub is_writable: bool,
    pub root_address: usize,
}

impl Vm {
    /// Starts a look at the VM.
    pub fn reader(&self) -> reader::Result<Reader<'_, ProcessMemory>> {
        Reader::new(&self.memory, self.root_address)
    }

    /// False once the VM has begun to exit, has been killed, or has run another program.
    pub fn is_running(&self) -> bool {
        self.memory.read(self.root_address + offset_of!(Root, phase)) == Ok(Phase::Running as u32)
    }

    /// The note for a report that lacks the VM's last events, because of `error`.
    pub fn missing_tail(&self, error: reader::Error) -> String {
        let cause = match error {
            reader::Error::Gone => "it was killed, or ran another program".into(),
            error => error.to_string(),
        };
        format!("The tail of pid {} is missing: {cause}.", self.pid)
    }

    /// Whether any tracer is attached to a probe.
    pub fn is_attached(&self, probe: &Probe) -> reader::Result<bool> {
        Ok(self.memory.read::<u16>(self.root_address.wrapping_add(probe.semaphore_distance))? != 0)
    }
}
