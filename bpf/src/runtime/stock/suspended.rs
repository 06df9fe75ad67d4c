//! The suspended coroutines of every VM, for `profile --coroutines`.
//!
//! Nothing lists them, so each look searches the memory. A stack is read as soon as the search finds
//! it, or a coroutine that lives for less time than a search would never be seen.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use vmtrace_provider::layout::CoroutineStatus;

use super::reader::{self, Pages, Progress, Reader, coroutines_in};
use super::snapshot;
use super::vms::{MAX_COROUTINES, SEARCH_LIMIT, Vms};
use crate::model::{MAX_DEPTH, Stack, frames_of, stack_of};
use crate::os::{self, ReadError, ReadResult};

/// Returns each different stack, with the number of coroutines that have it. `mains` keeps
/// the last stack that could be read of each main coroutine.
pub fn look(vms: &Vms, mains: &mut HashMap<usize, reader::Stack>) -> ReadResult<Vec<(Stack, f64)>> {
    let (memory, release) = (&vms.process.memory, &vms.release);
    let (mut by_global, mut count) = (BTreeMap::<_, BTreeMap<_, _>>::new(), 0);
    let search = os::visit_private_memory(&vms.process, SEARCH_LIMIT, |address, bytes| {
        let mut pages = None;
        for found in coroutines_in(release, address, bytes) {
            if found.progress != Progress::Yielded {
                continue;
            }
            let pages = pages.get_or_insert_with(|| Pages::new(memory));
            if let Ok(stack) = Reader::new(pages, release).stack_at(found.address)
                && stack.coroutine == found
            {
                by_global.entry(found.global).or_default().insert(found.address, stack);
                count += 1;
            }
        }
        if count < MAX_COROUTINES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    if !search.map_err(|_| ReadError::Gone)? {
        return Err(ReadError::OverBudget);
    }
    let mut counts = HashMap::<_, f64>::new();
    mains.retain(|global, _| by_global.contains_key(global));
    for (global, mut stacks) in by_global {
        let mut reader = Reader::new(memory, release);
        let Some(vm) = reader.confirmed_vm(global) else { continue };
        // A local function is named by the function that defines it, which is often on this stack.
        mains.extend(reader.stack_at(vm.main.address).map(|main| (global, main)));
        stacks.extend(mains.get(&global).map(|main| (vm.main.address, main.clone())));
        let coroutines = snapshot::name_live(vms, vm, stacks).into_iter();
        for coroutine in coroutines.filter(|it| it.status == CoroutineStatus::Suspended) {
            *counts.entry(coroutine.calls).or_default() += 1.0;
        }
    }
    let stack = |calls: Vec<_>| stack_of(frames_of(calls.iter().rev()).collect(), MAX_DEPTH);
    Ok(counts.into_iter().map(|(calls, count)| (stack(calls), count)).collect())
}
