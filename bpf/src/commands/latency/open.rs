//! Reads what has made no record yet: calls that have not ended, and messages that have not been received.

use std::collections::HashMap;

use vmtrace_provider::layout::OpenCall;

use super::Of;
use super::report::Open;
use crate::model::Identity;
use crate::os::{ReadError, ReadResult};
use crate::runtime::Runtime;
use crate::runtime::provider::{Lease, Vm};

/// No chain of tail calls in a sound VM has more open calls than this.
const MOST_TURNS_SEARCHED: usize = 128;

pub fn find(lease: &Lease, of: Of) -> ReadResult<Vec<Open>> {
    match of {
        Of::Calls => calls(lease),
        Of::Messages => messages(&lease.vm),
        Of::Gc | Of::Coroutines | Of::Sched => Ok(Vec::new()),
    }
}

fn calls(lease: &Lease) -> ReadResult<Vec<Open>> {
    let Some(since) = lease.accepted_at()? else { return Ok(Vec::new()) };
    let mut reader = lease.vm.reader()?;
    let (timelines, now) = (reader.open_calls()?, lease.vm.now(&reader.root));
    let chains = timelines.iter().flat_map(|open| open.calls.chunk_by(|a, b| a.depth == b.depth));
    let is_ours = |call: &&OpenCall| call.audience & 1 << lease.slot != 0 && call.started >= since;
    let open = chains.flat_map(without_past_turns).filter(is_ours).map(|call| {
        let age = now.saturating_sub(call.started);
        Open {
            wall_ns: Some(age),
            outermost_ns: if call.outermost & 1 << lease.slot != 0 { age } else { 0 },
            ..Open::new(lease.vm.pid(), reader.identity(call.function), 1)
        }
    });
    Ok(Open::grouped(open))
}

/// The calls of a chain of tail calls that are still at work. One whose function has been called
/// again is a past turn of a loop: it waits for the loop to end, and is no hang.
fn without_past_turns(chain: &[OpenCall]) -> impl Iterator<Item = &OpenCall> {
    // The first release's provider does not flag such a call, so later ones are searched too.
    let recurs = |(index, call): &(usize, &OpenCall)| {
        let mut later = chain[index + 1..].iter().take(MOST_TURNS_SEARCHED);
        call.audience & OpenCall::RECURS != 0 || later.any(|later| later.function == call.function)
    };
    chain.iter().enumerate().filter(move |entry| !recurs(entry)).map(|(_, call)| call)
}

fn messages(vm: &Vm) -> ReadResult<Vec<Open>> {
    let (mut reader, mut open) = (vm.reader()?, Vec::new());
    for (address, process) in reader.processes()? {
        let count = reader.word_at(process.mailbox_at).unwrap_or(0) as u64;
        // The word belongs to something else once the process has gone.
        if count > 0 && reader.read::<u64>(address)? == process.id {
            let identity = reader.process_identity(&process);
            open.push(Open::new(vm.pid(), identity, count));
        }
    }
    Ok(open)
}

/// Counts the frames that each function has now. Stacks that change too fast to read are left out.
pub fn running_functions(vm: &Vm) -> ReadResult<HashMap<Identity, u64>> {
    let (mut reader, mut running) = (vm.reader()?, HashMap::new());
    for (_, process) in reader.processes()? {
        let coroutines = match reader.coroutines(&process) {
            Err(ReadError::OverBudget) => break,
            coroutines => coroutines.unwrap_or_default(),
        };
        for (address, _) in coroutines {
            for frame in reader.frames(address).unwrap_or_default() {
                *running.entry(reader.frame_identity(&frame)).or_default() += 1;
            }
        }
    }
    Ok(running)
}
