//! The profile of allocations that a server keeps for its whole life, as a Go program does.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use super::fleet::Fleet;
use super::profiles::MOST_STACKS;
use crate::collect::sampler::allocations::{Allocations, Settings};
use crate::model::Summary;
use crate::model::allocations::{AllocationProfile, Kind};
use crate::os::is_gone;
use crate::render::profile::pprof;
use crate::runtime::Runtime;
use crate::runtime::provider::Vm;

/// The pause between two walks of the heaps is at least this many times as long as a walk.
const PAUSE_PER_WALK: u32 = 4;

pub struct HeapProfile {
    allocations: Allocations,
    /// Each VM of the fleet by its number, with the reason if it is not sampled.
    vms: HashMap<u32, (Rc<dyn Runtime>, Option<String>)>,
    began: Instant,
    next_walk: Instant,
}

impl HeapProfile {
    pub fn new() -> Result<Self> {
        let settings = Settings {
            most_stacks: MOST_STACKS,
            follows: true,
            is_launched: false,
            looks_at_end: false,
        };
        let (allocations, now) = (Allocations::new(settings)?, Instant::now());
        Ok(Self { allocations, vms: HashMap::new(), began: now, next_walk: now })
    }

    /// Follows the fleet. Call it every few milliseconds.
    pub fn tick(&mut self, fleet: &Fleet) -> Result<()> {
        for (number, _) in self.vms.extract_if(|_, (vm, _)| !fleet.has(&**vm)) {
            self.allocations.forget(number)?;
        }
        for vm in fleet.vms() {
            self.vms.entry(vm.number()).or_insert_with(|| {
                // The VM need not have accepted the request by the time that this returns.
                let attach = |vm: Rc<Vm>| self.allocations.attach(&vm, true);
                let error = vm.clone().with_probes().and_then(attach).err();
                let reason = |error| format!("Pid {} is missing: {error:#}.", vm.pid());
                (vm.clone(), error.filter(|error| !is_gone(error)).map(reason))
            });
        }
        self.allocations.tick()
    }

    /// Writes the profile for pprof. `kind` chooses only the column that a viewer shows first.
    pub fn write(&mut self, kind: Kind) -> Result<Vec<u8>> {
        let started = Instant::now();
        if started >= self.next_walk {
            self.allocations.look()?;
            self.next_walk = Instant::now() + started.elapsed() * PAUSE_PER_WALK;
        }
        let (sites, mut notes) = self.allocations.sites()?;
        notes.extend(self.vms.values().filter_map(|(_, reason)| reason.clone()));
        let duration_ns = self.began.elapsed().as_nanos() as u64;
        if self.allocations.is_full() {
            notes.push("There was no room for every stack, so the counts now start again.".into());
            self.allocations.clear()?;
            self.began = Instant::now();
        }
        let summary = Summary { duration_ns, notes, ..Summary::default() };
        let mut bytes = Vec::new();
        pprof::write(&mut bytes, &AllocationProfile::new(sites, kind, summary).chart())?;
        Ok(bytes)
    }
}
