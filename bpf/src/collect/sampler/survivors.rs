//! Which of a VM's samples of allocations are still alive.
//!
//! A sample lives if two things hold. The VM's collector has not found it dead, so its address is not
//! yet another object's. And a walk of the heap reaches it, so it is no garbage that awaits the
//! collector.

use std::collections::HashMap;

use anyhow::Result;

use crate::model::allocations::Sums;
use crate::model::units::count;
use crate::os::Memory;
use crate::runtime::Runtime;
use crate::runtime::provider::{Scope, Vm};
use crate::wire::allocations::{SampleMessage, Site};

/// Dead samples are sought when there are this many more than twice as many as last time.
const SLACK: usize = 1024;
/// No note tells of samples that die during a look, if they are only one in this many.
const NEGLIGIBLE: usize = 20;

#[derive(Default)]
pub struct Survivors {
    /// The samples that may live, by the address of the word that tells.
    candidates: HashMap<usize, SampleMessage>,
    tidied_count: usize,
    /// What the last look found.
    found: HashMap<Site, Sums>,
}

impl Survivors {
    pub fn add(&mut self, sample: SampleMessage) {
        if sample.allocation.serial_at != 0 {
            self.candidates.insert(sample.allocation.serial_at, sample);
        }
    }

    /// Keeps the number of candidates in proportion to the heap.
    pub fn tidy(&mut self, vm: &Vm) {
        if self.candidates.len() > 2 * self.tidied_count + SLACK {
            self.drop_dead(vm);
        }
    }

    fn drop_dead(&mut self, vm: &Vm) {
        let memory = &vm.process.memory;
        self.candidates.retain(|word, sample| memory.read(*word) == Ok(sample.allocation.serial));
        self.tidied_count = self.candidates.len();
    }

    /// Finds the samples that live now. Returns the notes on what could not be read.
    pub fn look(&mut self, vm: &Vm, scope: Scope) -> Result<Vec<String>> {
        if !scope.continues {
            self.found.clear();
        }
        let is_covered =
            |sample: &&SampleMessage| scope.only.is_none_or(|id| id == sample.allocation.process);
        self.drop_dead(vm);
        let objects =
            self.candidates.values().filter(is_covered).map(|sample| sample.allocation.object);
        let mut unreached = foldhash::HashSet::from_iter(objects);
        if unreached.is_empty() {
            return Ok(Vec::new());
        }
        let losses = vm.walk_heaps(scope.only, &mut unreached, &mut drop)?;
        let is_reached = |sample: &&SampleMessage| {
            is_covered(sample) && !unreached.contains(&sample.allocation.object)
        };
        let reached = self.candidates.values().filter(is_reached).count();
        // The walk may have reached a new object at the address of a sample that has died meanwhile.
        self.drop_dead(vm);
        let mut died = reached;
        for sample in self.candidates.values().filter(is_reached) {
            self.found.entry(sample.site).or_default().add(sample.sums);
            died -= 1;
        }
        let note = (died > reached / NEGLIGIBLE).then(|| {
            format!(
                "{} samples died in pid {} while its heap was being read, and do not count as alive.",
                count(died as u64),
                vm.pid()
            )
        });
        Ok(losses.notes(vm.pid()).chain(note).collect())
    }

    /// There will be no more looks.
    pub fn stop(&mut self) {
        self.candidates = HashMap::new();
    }

    pub fn found(&self) -> impl Iterator<Item = (Site, Sums)> {
        self.found.iter().map(|(site, sums)| (*site, *sums))
    }
}
