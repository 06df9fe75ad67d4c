//! The last look at a heap: a VM that is ending, or closing a state, waits until a tracer has read it.

use std::mem::offset_of;
use std::time::{Duration, Instant};

use vmtrace_provider::layout::{Heaps, Slot};

use super::Lease;
use crate::os::{Memory, ReadResult};
use crate::runtime::Runtime;

/// States that a host closes with no longer pause between them are part of one shutdown.
const SHUTDOWN_PAUSE: Duration = Duration::from_secs(1);

/// What a look covers.
#[derive(Clone, Copy)]
pub struct Scope {
    /// The state that is being closed, or `None` for all that are left.
    pub only: Option<u64>,
    /// Whether the earlier looks are part of the same ending. If not, the host went on after them,
    /// and what they saw is out of date.
    pub continues: bool,
}

/// Follows one VM to its end.
pub struct LastLook {
    pub lease: Lease,
    /// When the last look ended, and the newest process at that time.
    previous: Option<(Instant, u64)>,
    is_over: bool,
}

impl LastLook {
    /// The flags of the lease's request. A look at each state that is closed delays the host, so it
    /// is only for a command that the tracer has started.
    pub fn flags(is_launched: bool) -> u32 {
        Slot::LOOK_AT_END | if is_launched { Slot::LOOK_AT_CLOSE } else { 0 }
    }

    /// The note for a VM that ended without a look.
    pub fn missed(pid: i32) -> String {
        format!(
            "Pid {pid} was killed, or ended, before its heap could be read: look while it runs, \
             with -p or a shorter -d."
        )
    }

    pub fn new(lease: Lease) -> Self {
        Self { lease, previous: None, is_over: false }
    }

    /// Calls `look` if the VM waits for it, and then lets the VM go on.
    pub fn answer<T>(&mut self, look: impl FnOnce(Scope) -> T) -> Option<T> {
        let (address, awaited) = self.awaited().ok().filter(|(_, awaited)| *awaited != 0)?;
        let seen = self.look((awaited != Heaps::ALL).then_some(awaited), look);
        // A VM that has been killed needs no answer.
        let _ = self.lease.vm.process.memory.write(address, &0u64.to_ne_bytes());
        seen
    }

    /// Calls `look` as the trace ends, unless the program has ended first.
    pub fn finish<T>(&mut self, look: impl FnOnce(Scope) -> T) -> Option<T> {
        self.lease.vm.is_running().then(|| self.look(None, look))?
    }

    /// Whether any look has been taken.
    pub fn has_looked(&self) -> bool {
        self.previous.is_some()
    }

    fn awaited(&self) -> ReadResult<(usize, u64)> {
        let offset = offset_of!(Heaps, awaited) + self.lease.slot * size_of::<u64>();
        let address = self.lease.vm.reader()?.root.heaps.wrapping_add(offset);
        Ok((address, self.lease.vm.process.memory.read(address)?))
    }

    fn look<T>(&mut self, only: Option<u64>, look: impl FnOnce(Scope) -> T) -> Option<T> {
        // A program announces its end at each of several steps, and has the most to show at the first.
        if std::mem::replace(&mut self.is_over, only.is_none()) {
            self.is_over = true;
            return None;
        }
        let processes = self.lease.vm.reader().and_then(|mut reader| reader.processes());
        let newest = processes.unwrap_or_default().last().map_or(0, |(_, process)| process.id);
        let (when, known) = self.previous.unwrap_or((Instant::now(), 0));
        let continues = newest == 0 || newest <= known && when.elapsed() < SHUTDOWN_PAUSE;
        let seen = look(Scope { only, continues });
        self.previous = Some((Instant::now(), newest.max(known)));
        Some(seen)
    }
}
