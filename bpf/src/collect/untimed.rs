//! The calls that VMs have counted, and that no record stands for yet.
//!
//! They wait in the VMs' counters until the next sample of their function. A report must not wait for
//! that, so it takes them early, and the next report leaves out as many.

use std::collections::HashMap;

use vmtrace_provider::layout::RecordKind;
use vmtrace_provider::reader::Untimed;

use crate::model::{Identity, Key, OpenUntimed, Statistics};
use crate::os::ReadResult;
use crate::runtime::Runtime;
use crate::runtime::provider::Lease;

/// What the counters of some VMs hold at one moment.
#[derive(Default)]
pub struct Counted {
    /// How many untimed calls have ended, for each function that is being sampled.
    pub ended: HashMap<Key, i64>,
    pub open: Vec<OpenUntimed>,
}

impl Counted {
    /// Adds the counters of one VM. Read its records first, so that no call is in both.
    pub fn read(&mut self, lease: &Lease) -> ReadResult<()> {
        let Some(since) = lease.accepted_at()? else { return Ok(()) };
        let mut reader = lease.vm.reader()?;
        let mut counters = reader.counters(lease.slot, since)?;
        counters.retain(|(_, counter)| counter.has_sampled != 0);
        if counters.is_empty() {
            return Ok(());
        }
        let mut functions = Untimed::of(&counters);
        // If the stacks cannot be read, the few open calls count as ended.
        let _ = lease.vm.reader()?.find_open(&counters, &mut functions);
        let now = lease.vm.now(&reader.root);
        for (id, Untimed { function, ended, open, running_at }) in functions {
            let function = reader.function(function).ok().filter(|it| it.descriptor.id == id);
            let identity = function.map_or_else(Identity::unknown, |function| function.identity);
            let key = Key::new(lease.vm.pid(), RecordKind::Call as u32, identity);
            if let Some(running_at) = running_at {
                let age_ns = now.saturating_sub(running_at);
                self.open.push(OpenUntimed { key: key.clone(), count: open, age_ns });
            }
            let sum = self.ended.entry(key).or_default();
            *sum = sum.saturating_add(ended);
        }
        Ok(())
    }
}

/// What earlier reports have taken from the counters.
#[derive(Default)]
pub struct Ledger(HashMap<Key, Entry>);

#[derive(Default)]
struct Entry {
    /// The calls that have been reported ahead of their records.
    taken: i64,
    /// The function's short calls in the last period that had any.
    typical: Statistics,
}

impl Ledger {
    /// Returns, for each function, how many calls the counters hold that no report has taken.
    pub fn take(&mut self, ended: &HashMap<Key, i64>) -> Vec<(Key, i64)> {
        ended.keys().for_each(|key| _ = self.0.entry(key.clone()).or_default());
        let changes = self.0.iter_mut().filter_map(|(key, entry)| {
            let held = ended.get(key).copied().unwrap_or(0);
            let change = held.saturating_sub(std::mem::replace(&mut entry.taken, held));
            (change != 0).then(|| (key.clone(), change))
        });
        changes.collect()
    }

    /// Gives the rows' untimed calls their times, and forgets the functions that are not in `ended`.
    pub fn fill_in(&mut self, rows: &mut HashMap<Key, Statistics>, ended: &HashMap<Key, i64>) {
        for (key, row) in rows {
            match self.0.get_mut(key) {
                Some(entry) => {
                    let short = row.short_calls();
                    if short.histogram.count() > 0 {
                        entry.typical = short;
                    }
                    entry.taken = entry.taken.saturating_add_unsigned(row.fill_in(&entry.typical));
                }
                None if row.sampling.untimed != 0 => _ = row.fill_in(&row.short_calls()),
                None => {}
            }
        }
        self.0.retain(|key, _| ended.contains_key(key));
    }
}
