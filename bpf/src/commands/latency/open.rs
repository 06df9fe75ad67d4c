//! Reads what has made no record yet: calls that have not ended, and messages that have not been received.

use std::collections::HashMap;

use super::Of;
use super::report::Open;
use crate::model::Identity;
use crate::os::{ReadError, ReadResult};
use crate::runtime::Runtime;
use crate::runtime::provider::{Lease, Vm};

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
    let calls = reader.open_calls()?;
    let now = reader.root.clock.now();
    let ours =
        calls.iter().filter(|call| call.audience & 1 << lease.slot != 0 && call.started >= since);
    let open = ours.map(|call| {
        let age = now.saturating_sub(call.started);
        Open {
            wall_ns: Some(age),
            outermost_ns: if call.outermost & 1 << lease.slot != 0 { age } else { 0 },
            ..Open::new(lease.vm.pid(), reader.identity(call.function), 1)
        }
    });
    Ok(Open::grouped(open))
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
