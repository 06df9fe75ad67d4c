//! The states of processes and workers, which VMs with probes time themselves.

mod times;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;
use vmtrace_provider::layout::{Process, Slot};

use crate::kernel::{Loaded, Ring, decode};
use crate::model::{Identity, Observations};
use crate::runtime::Runtime;
use crate::runtime::provider::{Lease, Request};
use crate::wire::provider::ProcessEnd;
use times::StateTimes;

/// The pause between two polls of a VM is at least this many times as long as a poll.
const PAUSE_PER_POLL: u32 = 9;

struct Timed {
    lease: Lease,
    times: StateTimes,
    next_poll: Instant,
    has_first_layout: bool,
}

pub struct States {
    /// Each VM by its number. It comes first so that it is dropped before `loaded`.
    vms: HashMap<u32, Timed>,
    ends: Ring,
    loaded: Loaded,
    /// How many frames of a waiting process to read.
    depth: u32,
}

impl States {
    pub fn new(depth: u32) -> Result<Self> {
        let loaded = Loaded::new(object_code!("process_ends"), &[])?;
        Ok(Self { vms: HashMap::new(), ends: Ring::new(&loaded, "ends")?, loaded, depth })
    }

    /// Asks a VM to time its states, if it has probes. Pass the lease to [`start`](Self::start).
    pub fn request(&self, runtime: &Rc<dyn Runtime>) -> Result<Option<Lease>> {
        let Ok(vm) = runtime.clone().with_probes() else { return Ok(None) };
        let request = Request { flags: Slot::TIME_STATES | Slot::LINGER, ..Request::default() };
        Lease::take(&vm, &self.loaded.program("on_packet")?, &request).map(Some)
    }

    /// Starts the clock of a VM, and returns that moment.
    pub fn start(&mut self, lease: Lease) -> Result<Instant> {
        let times = StateTimes::open(&lease.vm, self.depth)?;
        let began = times.span().start;
        let has_first_layout = lease.vm.reader()?.root.version == 1;
        let timed = Timed { lease, times, next_poll: Instant::now(), has_first_layout };
        self.vms.insert(timed.lease.vm.number(), timed);
        Ok(began)
    }

    /// Polls the VMs, and adds the processes that have ended. Call it every few milliseconds.
    pub fn tick(&mut self, observations: &mut Observations) {
        for Timed { lease, times, next_poll, .. } in self.vms.values_mut() {
            let started = Instant::now();
            if started >= *next_poll {
                // The next poll makes up for a failure, and `detach` reports one that lasts.
                let _ = times.poll(&lease.vm);
                *next_poll = Instant::now() + started.elapsed() * PAUSE_PER_POLL;
            }
        }
        self.receive_ends();
        for timed in self.vms.values_mut() {
            observations.processes.append(&mut timed.times.finished);
        }
    }

    fn receive_ends(&mut self) {
        for end in self.ends.take().iter().filter_map(|end| decode::<ProcessEnd>(end)) {
            if let Some(timed) = self.vms.get_mut(&(end.vm as u32)) {
                let identity =
                    super::identity(end.is_named, &end.name, &end.file, &end.path, end.line);
                // The kernel copies a record at today's size, and the first layout's ends sooner.
                let is_hosted = if timed.has_first_layout { 0 } else { end.process.is_hosted };
                timed.times.end(
                    Process { is_hosted, ..end.process },
                    identity.unwrap_or_else(Identity::unknown),
                );
            }
        }
    }

    /// Adds a VM's final times and ends its lease. Returns the span that those times cover.
    pub fn detach(
        &mut self,
        number: u32,
        observations: &mut Observations,
        notes: &mut Vec<String>,
    ) -> Option<Range<Instant>> {
        let Timed { lease, times, .. } = self.vms.get_mut(&number)?;
        notes.extend(times.poll(&lease.vm).err().map(|error| lease.vm.missing_tail(error)));
        self.receive_ends();
        let times = self.vms.remove(&number)?.times;
        let span = times.span();
        times.close(observations);
        Some(span)
    }

    /// How many processes ended while the ring had no room.
    pub fn lost_ends(&self) -> Result<u64> {
        self.loaded.read("lost_ends")
    }
}
