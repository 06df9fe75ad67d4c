//! Every coroutine of every VM, for `stacks`.
//!
//! Most coroutines are suspended and stay so. They are read twice while the process runs, and kept
//! if both readings agree. The few others are read while the thread that might run them stands
//! still, together with the coroutines that it is in. Last, the remains of freed ones are dropped.

use std::collections::{BTreeMap, HashSet};

use vmtrace_provider::layout::CoroutineStatus;

use super::reader::{Pages, Progress, Reader, Stack, Vm};
use super::threads::{Outcome, Reading, ThreadReader};
use super::vms::{SEARCH_LIMIT, Vms};
use crate::model::CoroutineView;
use crate::os::{OsThread, ReadError, ReadResult};

/// The most memory that is read to follow the collectors' lists of objects.
const OBJECT_LIST_LIMIT: usize = 64 << 20;

/// What has been read of one VM.
pub struct VmStacks {
    pub vm: Vm,
    /// The running one, those that resumed it, and then the others.
    pub coroutines: Vec<CoroutineView>,
    pub incomplete: Option<String>,
}

/// Reads every VM. Unless it `may_pause` a running thread, that thread's innermost call may be old.
pub fn read_all(vms: &Vms, may_pause: bool) -> ReadResult<Vec<VmStacks>> {
    let census = vms.census(SEARCH_LIMIT)?;
    let mut look = Look { vms, found: BTreeMap::new(), unsettled: BTreeMap::new() };
    for (global, (vm, coroutines)) in census.vms {
        let addresses = coroutines.into_iter().chain([vm.main.address]);
        look.unsettled.extend(addresses.map(|address| (address, global)));
        look.found.insert(global, Found::new(vm));
    }
    look.read_suspended();
    let problem = look.read_threads(may_pause)?;
    look.read_unsettled(problem.as_deref());

    let (memory, release) = (&vms.process.memory, &vms.release);
    let (pages, list_pages) = (Pages::new(memory), Pages::with_limit(memory, OBJECT_LIST_LIMIT));
    let (mut reader, mut lists) = (Reader::new(&pages, release), Reader::new(&list_pages, release));
    let finish = |mut found: Found| {
        found.drop_freed(&mut reader, &mut lists, problem.as_deref());
        if !census.is_whole {
            let limit = SEARCH_LIMIT >> 30;
            found.incomplete =
                Some(format!("the search ended at {limit} GB or a million coroutines"));
        }
        found.name(&mut reader, vms)
    };
    let all = look.found.into_values().map(finish).collect();
    if vms.process.is_alive() { Ok(all) } else { Err(ReadError::Gone) }
}

/// Names those of one VM's coroutines that have not been freed. `stacks` has them by address.
pub fn name_live(vms: &Vms, vm: Vm, stacks: BTreeMap<usize, Stack>) -> Vec<CoroutineView> {
    let (memory, release) = (&vms.process.memory, &vms.release);
    let (pages, list_pages) = (Pages::new(memory), Pages::with_limit(memory, OBJECT_LIST_LIMIT));
    let mut reader = Reader::new(&pages, release);
    let mut found = Found { others: stacks, ..Found::new(vm) };
    found.drop_freed(&mut reader, &mut Reader::new(&list_pages, release), None);
    found.name(&mut reader, vms).coroutines
}

struct Look<'a> {
    vms: &'a Vms,
    /// Each VM by its global state.
    found: BTreeMap<usize, Found>,
    /// The address and the global state of each coroutine that has not been read yet.
    unsettled: BTreeMap<usize, usize>,
}

impl Look<'_> {
    fn read_suspended(&mut self) {
        let [first, second] = [(); 2].map(|()| {
            let pages = Pages::new(&self.vms.process.memory);
            let mut reader = Reader::new(&pages, &self.vms.release);
            self.unsettled.keys().map(|address| reader.stack_at(*address)).collect::<Vec<_>>()
        });
        let agreed = first.into_iter().zip(second).filter(|(first, second)| first == second);
        let stacks = agreed.filter_map(|(stack, _)| stack.ok());
        stacks
            .filter(|stack| stack.coroutine.progress != Progress::Active)
            .for_each(|stack| self.keep(stack));
    }

    fn keep(&mut self, stack: Stack) {
        self.unsettled.remove(&stack.coroutine.address);
        if let Some(found) = self.found.get_mut(&stack.coroutine.global) {
            found.others.insert(stack.coroutine.address, stack);
        }
    }

    /// Returns what went wrong with a thread that may be in Lua, if anything did.
    fn read_threads(&mut self, may_pause: bool) -> ReadResult<Option<String>> {
        let (reader, mut problem) = (ThreadReader::new(self.vms)?, None);
        let mut threads = OsThread::all(self.vms.process.pid);
        // A thread that waits for a VM's lock may point to it too, so those that run come first.
        threads.sort_by_key(|thread| thread.is_in_system_call);
        for thread in threads {
            let unsettled: Vec<usize> = self.unsettled.keys().copied().collect();
            match reader.read(thread.id, &unsettled, may_pause) {
                Outcome::Read(reading) => self.add_reading(reading),
                Outcome::NotPaused(reason) => {
                    problem = Some(format!("the running call may be out of date, as {reason}"))
                }
                Outcome::Failed(error) => problem = Some(error.to_string()),
            }
        }
        Ok(problem)
    }

    fn add_reading(&mut self, Reading { chain, others }: Reading) {
        others.into_iter().for_each(|stack| self.keep(stack));
        let Some(global) = chain.first().map(|stack| stack.coroutine.global) else { return };
        if !self.found.contains_key(&global) {
            // The VM is newer than the census, or beyond its limit.
            let vm = Reader::new(&self.vms.process.memory, &self.vms.release).confirmed_vm(global);
            self.found.extend(vm.map(|vm| (global, Found::new(vm))));
        }
        if let Some(found) = self.found.get_mut(&global).filter(|found| found.chain.is_empty()) {
            for stack in &chain {
                self.unsettled.remove(&stack.coroutine.address);
                found.others.remove(&stack.coroutine.address);
            }
            found.chain = chain;
        }
    }

    /// Reads the coroutines that no thread was found in. An active one is on the C stack of one of
    /// the host's own fibers, unless there was a `problem` with the thread that runs it.
    fn read_unsettled(&mut self, problem: Option<&str>) {
        let pages = Pages::new(&self.vms.process.memory);
        let mut reader = Reader::new(&pages, &self.vms.release);
        for (address, global) in std::mem::take(&mut self.unsettled) {
            let Some(found) = self.found.get_mut(&global) else { continue };
            match reader.stack_at(address) {
                Ok(stack) if problem.is_some() && stack.coroutine.progress == Progress::Active => {
                    found.incomplete = problem.map(String::from);
                    found.chain.push(stack);
                    found.chain.sort_by_key(|stack| stack.coroutine.place_on_c_stack());
                }
                Ok(stack) => _ = found.others.insert(address, stack),
                Err(error) => _ = found.unreadable.insert(address, error),
            }
        }
    }
}

struct Found {
    vm: Vm,
    chain: Vec<Stack>,
    /// The coroutines that are not in the chain, by address.
    others: BTreeMap<usize, Stack>,
    unreadable: BTreeMap<usize, ReadError>,
    incomplete: Option<String>,
}

impl Found {
    fn new(vm: Vm) -> Self {
        let (chain, others, unreadable, incomplete) = Default::default();
        Self { vm, chain, others, unreadable, incomplete }
    }

    /// Drops the coroutines that have been freed, and says so if a live one could not be read.
    fn drop_freed(&mut self, reader: &mut Reader, lists: &mut Reader, problem: Option<&str>) {
        let coroutines = self.others.values().map(|stack| &stack.coroutine);
        let doubtful = coroutines.filter(|each| reader.may_be_freed(each)).map(|each| each.address);
        let mut doubtful: HashSet<usize> =
            doubtful.chain(self.unreadable.keys().copied()).collect();
        doubtful.remove(&self.vm.main.address);
        // If the collector's list cannot tell, most allocators have left their mark on a freed one.
        let is_short = self.vm.heap_bytes <= OBJECT_LIST_LIMIT;
        let freed = is_short.then(|| lists.freed_among(&self.vm, doubtful.clone())).flatten();
        let freed = freed.unwrap_or_else(|| {
            let mut is_intact =
                |address| reader.coroutine(address).is_ok_and(|each| reader.is_intact(&each));
            doubtful.into_iter().filter(|address| !is_intact(*address)).collect()
        });
        self.others.retain(|address, _| !freed.contains(address));
        if let Some((_, error)) =
            self.unreadable.iter().find(|(address, _)| !freed.contains(address))
        {
            self.incomplete = Some(problem.map_or_else(|| error.to_string(), String::from));
        }
    }

    /// Names the frames. The main coroutine's id is 1, and the others follow in order of address.
    fn name(self, reader: &mut Reader, vms: &Vms) -> VmStacks {
        let Self { vm, chain: mut stacks, others, mut incomplete, .. } = self;
        let has_chain = !stacks.is_empty();
        // A host leaves values on its main coroutine that are no function to start.
        stacks.extend(others.into_values().filter(
            |Stack { coroutine, .. }| match coroutine.progress {
                Progress::Active | Progress::Yielded => true,
                Progress::Unstarted => coroutine.address != vm.main.address,
                Progress::Empty => false,
            },
        ));
        let mut addresses: Vec<usize> =
            stacks.iter().map(|stack| stack.coroutine.address).collect();
        addresses.retain(|address| *address != vm.main.address);
        addresses.sort_unstable();
        let calls = reader.calls(&vm, &stacks, &|address| vms.place_of(address));
        let calls =
            calls.inspect_err(|error| incomplete = Some(error.to_string())).unwrap_or_default();
        let view = |(index, (Stack { coroutine, .. }, calls))| CoroutineView {
            id: addresses.binary_search(&coroutine.address).map_or(1, |place| place as u64 + 2),
            status: match coroutine.progress {
                _ if index == 0 && has_chain => CoroutineStatus::Running,
                Progress::Active => CoroutineStatus::Normal,
                _ => CoroutineStatus::Suspended,
            },
            calls,
        };
        let coroutines = stacks.into_iter().zip(calls).enumerate().map(view).collect();
        VmStacks { vm, coroutines, incomplete }
    }
}
