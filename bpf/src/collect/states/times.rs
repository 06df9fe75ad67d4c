//! How long each process and worker of one VM spends in each state, and where processes wait.
//!
//! The VM keeps the totals, so they are exact however seldom they are polled. A VM that is blocked
//! has not yet seen the request to keep them. But nothing in it changes state meanwhile, so the time
//! until it wakes belongs to the states that were first seen.
//!
//! A waiting process is on no thread, so its stack is read from outside at each poll. The exact
//! total of a state is then shared among the stacks in proportion to how long each was seen.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use vmtrace_provider::layout::{Process, ProcessState, Worker, WorkerState};

use crate::model::{
    Identity, Observations, ProcessTimes, Stack, StackFrame, Wait, WorkerTimes, pseudo_frame, share,
};
use crate::os::{ReadError as Error, ReadResult as Result};
use crate::runtime::Runtime;
use crate::runtime::provider::{Reader, Vm, WAITING, is_waiting, read_stack};

const MOST_STACKS_OF_A_PROCESS: usize = 4096;
const TRIES: usize = 8;

/// When a poll was made.
#[derive(Clone, Copy, Default)]
struct Moment {
    /// The time since the attach, by our clock.
    elapsed: u64,
    /// The time by the VM's clock.
    now: u64,
    /// When the VM began to time states, by its own clock, or 0.
    states_since: u64,
    /// How long after the attach the VM began to time states; `elapsed` while it has not.
    untimed: u64,
}

impl Moment {
    /// Converts a time on the VM's clock to a time since the attach.
    fn since_attach(&self, time: u64) -> u64 {
        let then = i128::from(self.elapsed) + i128::from(time) - i128::from(self.now);
        then.clamp(0, u64::MAX.into()) as u64
    }
}

/// Turns the VM's running totals into totals since the attach.
#[derive(Clone, Copy)]
struct Totals<const N: usize> {
    baseline: [u64; N],
    /// The state at the attach, if it existed then.
    first_state: Option<u32>,
    ns: [u64; N],
}

impl<const N: usize> Totals<N> {
    const NEW: Self = Self { baseline: [0; N], first_state: None, ns: [0; N] };

    fn add(totals: &mut [u64; N], state: u32, ns: u64) {
        if let Some(total) = totals.get_mut(state as usize) {
            *total = total.saturating_add(ns);
        }
    }

    fn read(&mut self, mut spent: [u64; N], state: u32, since: u64, at: &Moment) {
        if at.states_since != 0 {
            Self::add(&mut spent, state, at.now.saturating_sub(since.max(at.states_since)));
        }
        if at.elapsed == 0 {
            (self.baseline, self.first_state) = (spent, Some(state));
        }
        self.ns = std::array::from_fn(|index| spent[index].saturating_sub(self.baseline[index]));
        if let Some(state) = self.first_state {
            Self::add(&mut self.ns, state, at.untimed);
        }
    }
}

struct Tracked {
    identity: Identity,
    /// The record as last read. The process's stack cannot change unless this does.
    record: Option<Process>,
    /// The state that the reader worked out from that record.
    state: u32,
    totals: Totals<7>,
    is_hosted: bool,
    alive_ns: u64,
    /// Where it waits now, and for how long it has been seen there.
    waiting: Option<((u32, Stack), u64)>,
    seen_waits: HashMap<(u32, Stack), u64>,
    last_poll: u64,
}

impl Tracked {
    fn new() -> Self {
        Self {
            identity: Identity::unknown(),
            record: None,
            state: 0,
            totals: Totals::NEW,
            is_hosted: false,
            alive_ns: 0,
            waiting: None,
            seen_waits: HashMap::new(),
            last_poll: 0,
        }
    }

    fn read(&mut self, process: &Process, at: &Moment) {
        self.totals.read(process.spent, process.state, process.since, at);
        self.is_hosted = process.is_hosted != 0;
        let born = match (self.totals.first_state, process.born) {
            (Some(_), _) => 0,
            (None, 0) => at.untimed,
            (None, born) => at.since_attach(born),
        };
        let has_ended = process.state == ProcessState::Exited as u32;
        let end = if has_ended { at.since_attach(process.since) } else { at.elapsed };
        self.alive_ns = end.saturating_sub(born);
    }

    fn stop_waiting(&mut self) {
        let Some(((state, mut stack), ns)) = self.waiting.take() else { return };
        if self.seen_waits.len() >= MOST_STACKS_OF_A_PROCESS
            && !self.seen_waits.contains_key(&(state, stack.clone()))
        {
            stack = Rc::new([pseudo_frame("too many stacks")]);
        }
        *self.seen_waits.entry((state, stack)).or_default() += ns;
    }

    fn into_times(mut self, vm: u32, process: u64) -> ProcessTimes {
        self.stop_waiting();
        let mut waits = Vec::new();
        for state in WAITING {
            let seen = self.seen_waits.iter().filter(|((seen, _), _)| *seen == state as u32);
            let mut seen: Vec<_> = seen.map(|((_, stack), ns)| (stack.clone(), *ns)).collect();
            let total = self.totals.ns[state as usize];
            if seen.is_empty() && total > 0 {
                seen.push((
                    Rc::new([
                        StackFrame::of(self.identity.clone()),
                        pseudo_frame("too brief to see"),
                    ]),
                    1,
                ));
            }
            let shares = share(total, seen.iter().map(|(_, weight)| *weight));
            let parts = seen.iter().zip(shares).filter(|(_, ns)| *ns > 0);
            waits.extend(parts.map(|((stack, _), ns)| Wait { state, stack: stack.clone(), ns }));
        }
        let Self { identity, alive_ns, totals, is_hosted, .. } = self;
        ProcessTimes { vm, process, identity, alive_ns, states: totals.ns, is_hosted, waits }
    }
}

pub struct StateTimes {
    vm: u32,
    depth: u32,
    began: Option<Instant>,
    latest: Moment,
    polls: u64,
    processes: HashMap<u64, Tracked>,
    /// The processes that have reported their end, until a poll finds them gone.
    reported_ends: HashSet<u64>,
    workers: HashMap<u64, (u32, Totals<3>)>,
    /// The processes that have ended, for the owner to take.
    pub finished: Vec<ProcessTimes>,
}

impl StateTimes {
    /// Starts the clock with a first poll.
    pub fn open(vm: &Vm, depth: u32) -> Result<Self> {
        let mut times = Self {
            vm: vm.number(),
            depth,
            began: None,
            latest: Moment::default(),
            polls: 0,
            processes: HashMap::new(),
            reported_ends: HashSet::new(),
            workers: HashMap::new(),
            finished: Vec::new(),
        };
        times.poll(vm)?;
        Ok(times)
    }

    pub fn poll(&mut self, vm: &Vm) -> Result<()> {
        let mut reader = vm.reader()?;
        let (mut processes, mut workers) = (reader.processes()?, reader.workers()?);
        for (address, process) in &mut processes {
            let known = self.processes.get(&process.id).and_then(|tracked| tracked.record);
            if !known.is_some_and(|known| is_same(&known, process)) {
                read_stable(&mut reader, *address, process, |process| {
                    process.changes.is_multiple_of(2)
                })?;
            }
        }
        for (address, worker) in workers.iter_mut().filter(|(_, worker)| worker.id != 0) {
            read_stable(&mut reader, *address, worker, |_| true)?;
        }
        let before = self.latest;
        self.advance(vm)?;
        let at = self.latest;

        for (_, Worker { id, thread, is_idle, process, since, spent, .. }) in workers {
            let state = WorkerState::of(is_idle, process) as u32;
            if id != 0 {
                self.workers
                    .entry(id)
                    .or_insert((thread, Totals::NEW))
                    .1
                    .read(spent, state, since, &at);
            }
        }
        let reported = std::mem::take(&mut self.reported_ends);
        for (address, process) in processes {
            if reported.contains(&process.id) {
                self.reported_ends.insert(process.id);
                continue;
            }
            // A process that has ended may stay in the table, as the main process does until the exit.
            let ended_before =
                process.state == ProcessState::Exited as u32 && at.since_attach(process.since) == 0;
            if (process.id == 0 || ended_before) && !self.processes.contains_key(&process.id) {
                continue;
            }
            let tracked = self.processes.entry(process.id).or_insert_with(Tracked::new);
            tracked.last_poll = self.polls;
            if !tracked.record.is_some_and(|known| is_same(&known, &process)) {
                let resolved = reader.with_state(address, &process);
                tracked.stop_waiting();
                tracked.identity = reader.process_identity(&process);
                (tracked.record, tracked.state) = (Some(process), resolved.state);
                if is_waiting(&resolved) {
                    let stack = read_stack(&mut reader, &resolved, self.depth);
                    // If the process has run meanwhile, the stack may be that of anything.
                    let is_still = is_same(&reader.read(address)?, &process);
                    tracked.waiting = is_still.then_some(((resolved.state, stack), 0));
                }
            }
            tracked.read(&Process { state: tracked.state, ..process }, &at);
            if let Some((_, ns)) = &mut tracked.waiting {
                *ns += (at.elapsed - before.elapsed).max(1);
            }
        }
        // A process reports its end before it goes, so the report of one that has long gone was lost.
        let gone = self.processes.extract_if(|_, tracked| tracked.last_poll + 2 < self.polls);
        self.finished.extend(gone.map(|(id, tracked)| tracked.into_times(self.vm, id)));
        Ok(())
    }

    fn advance(&mut self, vm: &Vm) -> Result<()> {
        let root = vm.reader()?.root;
        let (now, instant) = (vm.now(&root), Instant::now());
        let elapsed = (instant - *self.began.get_or_insert(instant)).as_nanos() as u64;
        let mut at = Moment { elapsed, now, states_since: root.states_since, ..self.latest };
        match (self.latest.states_since, root.states_since) {
            (0, 0) => at.untimed = elapsed,
            (0, since) => at.untimed = at.since_attach(since).min(elapsed),
            (_, 0) => return Err(Error::Changing("clock of states")),
            _ => {}
        }
        (self.latest, self.polls) = (at, self.polls + 1);
        Ok(())
    }

    /// The time from the first poll to the latest.
    pub fn span(&self) -> Range<Instant> {
        let began = self.began.unwrap_or_else(Instant::now);
        began..began + Duration::from_nanos(self.latest.elapsed)
    }

    /// Takes the final record of a process that has ended.
    pub fn end(&mut self, process: Process, identity: Identity) {
        let known = self.processes.remove(&process.id);
        self.reported_ends.insert(process.id);
        if known.is_none() && self.latest.since_attach(process.since) == 0 {
            return;
        }
        let mut tracked = known.unwrap_or_else(Tracked::new);
        // A moment of 0 would be taken for the attach.
        tracked.read(&process, &Moment { elapsed: self.latest.elapsed.max(1), ..self.latest });
        tracked.identity = identity;
        self.finished.push(tracked.into_times(self.vm, process.id));
    }

    /// Adds the times of every process and worker to `observations`.
    pub fn close(self, observations: &mut Observations) {
        let Self { vm, processes, workers, finished, .. } = self;
        let living = processes.into_iter().map(|(id, tracked)| tracked.into_times(vm, id));
        observations.processes.extend(finished.into_iter().chain(living));
        let workers = workers.into_iter().map(|(worker, (thread, totals))| WorkerTimes {
            vm,
            worker,
            thread,
            states: totals.ns,
        });
        observations.workers.extend(workers);
    }
}

fn is_same<T: Pod>(left: &T, right: &T) -> bool {
    bytemuck::bytes_of(left) == bytemuck::bytes_of(right)
}

/// Reads a record again until two reads agree, so that it is not torn.
fn read_stable<T: Pod>(
    reader: &mut Reader<'_>,
    address: usize,
    record: &mut T,
    is_whole: impl Fn(&T) -> bool,
) -> Result<()> {
    for _ in 0..TRIES {
        let earlier = std::mem::replace(record, reader.read(address)?);
        if is_same(&earlier, record) && is_whole(record) {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_before_a_vm_wakes_belongs_to_the_first_state() {
        let mut totals = Totals::<3>::NEW;
        totals.read([5, 5, 5], 2, 0, &Moment { now: 1000, ..Moment::default() });
        totals.read(
            [5, 5, 5],
            2,
            0,
            &Moment { elapsed: 70, now: 1070, states_since: 0, untimed: 70 },
        );
        assert_eq!(totals.ns, [0, 0, 70]);
        totals.read(
            [5, 5, 6],
            1,
            1081,
            &Moment { elapsed: 100, now: 1100, states_since: 1080, untimed: 80 },
        );
        assert_eq!(totals.ns, [0, 19, 81]);
    }
}
