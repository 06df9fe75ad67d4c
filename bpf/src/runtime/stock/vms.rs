//! The VMs of one OS process, which reports call its processes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;
use std::rc::Rc;

use super::reader::{Pages, Progress, Reader, Release, Vm, coroutines_in};
use crate::model::Text;
use crate::os::{self, OsProcess, Places, ReadError, ReadResult};

/// The most memory that is searched for VMs and coroutines.
pub const SEARCH_LIMIT: usize = 4 << 30;
/// The same, where only the number of VMs is asked for.
const QUICK_SEARCH_LIMIT: usize = 128 << 20;
pub const MAX_COROUTINES: usize = 1 << 20;

pub struct Vms {
    pub process: OsProcess,
    pub release: Release,
    pub places: Places,
    /// The global state that confirmed the layout.
    first: usize,
    pub ids: Rc<VmIds>,
    has_searched: Cell<bool>,
}

/// The ids of the VMs, which samples still need when their process has been closed.
#[derive(Default)]
pub struct VmIds {
    /// The id of each global state that has been met. Ids count from 1, and are never given again.
    by_global: RefCell<HashMap<usize, u64>>,
    /// The global states that samples have met since [`Vms::summaries`] was last called.
    sampled: RefCell<HashSet<usize>>,
}

impl VmIds {
    pub fn of(&self, global: usize) -> u64 {
        let mut ids = self.by_global.borrow_mut();
        let next = ids.len() as u64 + 1;
        *ids.entry(global).or_insert(next)
    }

    /// Returns the id of a VM in which a sample has fallen.
    pub fn of_sampled(&self, global: usize) -> u64 {
        self.sampled.borrow_mut().insert(global);
        self.of(global)
    }
}

/// What a search of the process's memory has found.
pub struct Census {
    /// Each VM with the addresses of its unfinished coroutines, by its global state.
    pub vms: BTreeMap<usize, (Vm, Vec<usize>)>,
    pub is_whole: bool,
}

impl Vms {
    pub fn new(process: OsProcess, release: Release, first: usize) -> Self {
        let (places, ids, has_searched) = Default::default();
        Self { process, release, places, first, ids, has_searched }
    }

    /// The name of a C function that has no other.
    pub fn place_of(&self, address: usize) -> Text {
        self.places.name(&self.process, address)
    }

    /// Each VM that is known and still open, with whether it is in a call or has just been in one.
    /// Only the first call searches: later VMs become known when a sample meets them.
    pub fn summaries(&self) -> ReadResult<Vec<(Vm, bool)>> {
        if !self.has_searched.get() {
            self.census(QUICK_SEARCH_LIMIT)?;
        }
        let (pages, sampled) = (Pages::new(&self.process.memory), self.ids.sampled.take());
        let mut reader = Reader::new(&pages, &self.release);
        let mut known: Vec<_> =
            self.ids.by_global.borrow().iter().map(|(global, id)| (*id, *global)).collect();
        known.sort_unstable();
        let open = known.into_iter().filter_map(|(_, global)| reader.vm(global).ok());
        let summary = |vm: Vm| {
            let is_busy = vm.main.progress == Progress::Active || sampled.contains(&vm.global);
            (vm, is_busy)
        };
        let summaries = open.map(summary).collect();
        if self.process.is_alive() { Ok(summaries) } else { Err(ReadError::Gone) }
    }

    /// Searches at most `limit` bytes of memory.
    pub fn census(&self, limit: usize) -> ReadResult<Census> {
        self.places.forget();
        let mut found = BTreeMap::new();
        let search = os::visit_private_memory(&self.process, limit, |address, bytes| {
            let coroutines = coroutines_in(&self.release, address, bytes);
            found.extend(coroutines.map(|coroutine| (coroutine.address, coroutine)));
            if found.len() < MAX_COROUTINES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        // The detector has opened the same files, so a failure now means that the process has ended.
        let is_whole = search.map_err(|_| ReadError::Gone)?;
        let mut by_global = BTreeMap::from([(self.first, Vec::new())]);
        for coroutine in found.into_values() {
            let unfinished = by_global.entry(coroutine.global).or_default();
            unfinished.extend((coroutine.progress != Progress::Empty).then_some(coroutine.address));
        }
        let pages = Pages::new(&self.process.memory);
        let mut reader = Reader::new(&pages, &self.release);
        let confirm =
            |(global, coroutines)| Some((global, (reader.confirmed_vm(global)?, coroutines)));
        let vms: BTreeMap<_, _> = by_global.into_iter().filter_map(confirm).collect();
        vms.keys().for_each(|global| _ = self.ids.of(*global));
        self.has_searched.set(true);
        Ok(Census { vms, is_whole })
    }
}
