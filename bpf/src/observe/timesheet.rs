//! How long each process and worker of one VM spends in each state, and where processes wait.
//!
//! The VM keeps the totals, so they are exact however seldom they are read. A VM that is blocked has
//! not heard the request to keep them; but then nothing in it changes state, and the time until it
//! does belongs to the states that were first seen.
//!
//! A waiting process is on no thread, so its stack is read from outside at each look. The exact
//! total of a state is then shared among the stacks in proportion to how long each was seen.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use vmtrace_provider::layout::{Process, ProcessState, Worker, WorkerState};

use super::Findings;
use crate::kernel::sampler::{Ended, Sleeper, Stack, pseudo_frame, stack_of};
use crate::reader::{Error, Identity, ProcessMemory, Reader, Result};
use crate::target::Vm;

const WAITING: [ProcessState; 4] =
    [ProcessState::Runnable, ProcessState::Receive, ProcessState::Join, ProcessState::Sleep];
const MOST_STACKS_OF_A_PROCESS: usize = 4096;
const TRIES: usize = 8;

type Look<'a> = Reader<'a, ProcessMemory>;

/// The part of a process's life that the trace saw.
#[derive(Clone, Debug)]
pub struct Life {
    pub vm: u32,
    pub process: u64,
    pub identity: Identity,
    /// From its birth or the attach, to its end or the detach. The states do not enter into it.
    pub alive_ns: u64,
    /// By [`ProcessState`].
    pub states: [u64; 7],
    /// They add up to the states in which it was on no worker.
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug)]
pub struct Wait {
    pub state: ProcessState,
    pub stack: Stack,
    pub ns: u64,
}

/// The part of a worker's life that the trace saw.
#[derive(Clone, Debug)]
pub struct Shift {
    pub vm: u32,
    pub worker: u64,
    pub thread: u32,
    /// By [`WorkerState`].
    pub states: [u64; 3],
}

/// When a look was taken.
#[derive(Clone, Copy, Default)]
struct Moment {
    /// The time since the attach, by our clock.
    elapsed: u64,
    /// These two are by the VM's clock.
    now: u64,
    states_since: u64,
    /// How long after the attach the VM began to time states; `elapsed` while it has not.
    untimed: u64,
}

impl Moment {
    /// A time of the VM's as a time since the attach.
    fn since_attach(&self, time: u64) -> u64 {
        let then = i128::from(self.elapsed) + i128::from(time) - i128::from(self.now);
        then.clamp(0, u64::MAX.into()) as u64
    }
}

/// Turns the VM's running totals into totals since the attach.
#[derive(Clone, Copy)]
struct Meter<const N: usize> {
    baseline: [u64; N],
    /// The state at the attach, if it existed then.
    first_state: Option<u32>,
    totals: [u64; N],
}

impl<const N: usize> Meter<N> {
    const NEW: Self = Self { baseline: [0; N], first_state: None, totals: [0; N] };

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
        self.totals =
            std::array::from_fn(|index| spent[index].saturating_sub(self.baseline[index]));
        if let Some(state) = self.first_state {
            Self::add(&mut self.totals, state, at.untimed);
        }
    }
}

struct Tracked {
    identity: Identity,
    /// As last read. Its stack is the same for as long as this is.
    record: Option<Process>,
    /// What the reader made of that record's state.
    state: u32,
    meter: Meter<7>,
    alive_ns: u64,
    /// Where it waits now, and for how long it has been seen there.
    waiting: Option<((u32, Stack), u64)>,
    sightings: HashMap<(u32, Stack), u64>,
    last_look: u64,
}

impl Tracked {
    fn new() -> Self {
        Self {
            identity: Identity::unknown(),
            record: None,
            state: 0,
            meter: Meter::NEW,
            alive_ns: 0,
            waiting: None,
            sightings: HashMap::new(),
            last_look: 0,
        }
    }

    fn read(&mut self, process: &Process, at: &Moment) {
        self.meter.read(process.spent, process.state, process.since, at);
        let born = match (self.meter.first_state, process.born) {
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
        if self.sightings.len() >= MOST_STACKS_OF_A_PROCESS
            && !self.sightings.contains_key(&(state, stack.clone()))
        {
            stack = Rc::new([pseudo_frame("too many stacks")]);
        }
        *self.sightings.entry((state, stack)).or_default() += ns;
    }

    fn into_life(mut self, vm: u32, process: u64) -> Life {
        self.stop_waiting();
        let mut waits = Vec::new();
        for state in WAITING {
            let seen = self.sightings.iter().filter(|((seen, _), _)| *seen == state as u32);
            let mut seen: Vec<_> = seen.map(|((_, stack), ns)| (stack.clone(), *ns)).collect();
            let total = self.meter.totals[state as usize];
            if seen.is_empty() && total > 0 {
                seen.push((
                    Rc::new([Rc::new(self.identity.clone()), pseudo_frame("too brief to see")]),
                    1,
                ));
            }
            let shares = share(total, seen.iter().map(|(_, weight)| *weight));
            let parts = seen.iter().zip(shares).filter(|(_, ns)| *ns > 0);
            waits.extend(parts.map(|((stack, _), ns)| Wait { state, stack: stack.clone(), ns }));
        }
        let Self { identity, alive_ns, meter, .. } = self;
        Life { vm, process, identity, alive_ns, states: meter.totals, waits }
    }
}

/// Parts in proportion to `weights` that add up to `total`, unless every weight is 0.
pub fn share(total: u64, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = u64> {
    let (mut left, mut weight_left) =
        (u128::from(total), weights.clone().map(u128::from).sum::<u128>());
    weights.map(u128::from).map(move |weight| {
        let part = (left * weight).checked_div(weight_left).unwrap_or(0);
        (left, weight_left) = (left - part, weight_left - weight);
        part as u64
    })
}

pub struct Timesheet {
    vm: u32,
    depth: u32,
    began: Option<Instant>,
    latest: Moment,
    looks: u64,
    processes: HashMap<u64, Tracked>,
    /// Those that have told of their end, until a look finds them gone.
    heard_end: HashSet<u64>,
    workers: HashMap<u64, (u32, Meter<3>)>,
    /// The processes that have ended, for the owner to take.
    pub finished: Vec<Life>,
}

impl Timesheet {
    /// Starts the clock. Also returns the threads that are inside a process at this moment.
    pub fn open(vm: &Vm, depth: u32) -> Result<(Self, Vec<Sleeper>)> {
        let mut sheet = Self {
            vm: vm.number,
            depth,
            began: None,
            latest: Moment::default(),
            looks: 0,
            processes: HashMap::new(),
            heard_end: HashSet::new(),
            workers: HashMap::new(),
            finished: Vec::new(),
        };
        sheet.look(vm)?;
        let (mut reader, mut sleepers) = (vm.reader()?, Vec::new());
        for (_, worker) in reader.workers()? {
            if worker.id != 0 && worker.process != 0 {
                let stored: Process = reader.read(worker.process)?;
                let process = reader.with_state(worker.process, &stored);
                if WAITING.iter().any(|state| *state as u32 == process.state) {
                    continue;
                }
                let stack = stack(&mut reader, &process, depth);
                sleepers.push(Sleeper { thread: worker.thread, process: process.id, stack });
            }
        }
        Ok((sheet, sleepers))
    }

    pub fn look(&mut self, vm: &Vm) -> Result<()> {
        let mut reader = vm.reader()?;
        let (mut processes, mut workers) = (reader.processes()?, reader.workers()?);
        for (address, process) in &mut processes {
            let known = self.processes.get(&process.id).and_then(|tracked| tracked.record);
            if !known.is_some_and(|known| is_same(&known, process)) {
                settle(&mut reader, *address, process, |process| {
                    process.changes.is_multiple_of(2)
                })?;
            }
        }
        for (address, worker) in workers.iter_mut().filter(|(_, worker)| worker.id != 0) {
            settle(&mut reader, *address, worker, |_| true)?;
        }
        let before = self.latest;
        self.advance(vm)?;
        let at = self.latest;

        for (_, Worker { id, thread, is_idle, process, since, spent, .. }) in workers {
            let state = WorkerState::of(is_idle, process) as u32;
            if id != 0 {
                self.workers
                    .entry(id)
                    .or_insert((thread, Meter::NEW))
                    .1
                    .read(spent, state, since, &at);
            }
        }
        let heard = std::mem::take(&mut self.heard_end);
        for (address, process) in processes {
            if heard.contains(&process.id) {
                self.heard_end.insert(process.id);
                continue;
            }
            // One that has ended may stay in the table, as the main process does until the exit.
            let ended_before =
                process.state == ProcessState::Exited as u32 && at.since_attach(process.since) == 0;
            if (process.id == 0 || ended_before) && !self.processes.contains_key(&process.id) {
                continue;
            }
            let tracked = self.processes.entry(process.id).or_insert_with(Tracked::new);
            tracked.last_look = self.looks;
            if !tracked.record.is_some_and(|known| is_same(&known, &process)) {
                let resolved = reader.with_state(address, &process);
                tracked.stop_waiting();
                tracked.identity = reader.process_identity(&process);
                (tracked.record, tracked.state) = (Some(process), resolved.state);
                if WAITING.iter().any(|state| *state as u32 == resolved.state) {
                    let stack = stack(&mut reader, &resolved, self.depth);
                    // If it has run meanwhile, the stack may be that of anything.
                    let is_still = is_same(&reader.read(address)?, &process);
                    tracked.waiting = is_still.then_some(((resolved.state, stack), 0));
                }
            }
            tracked.read(&Process { state: tracked.state, ..process }, &at);
            if let Some((_, ns)) = &mut tracked.waiting {
                *ns += (at.elapsed - before.elapsed).max(1);
            }
        }
        // A process tells of its end before it goes, so one that has long gone was not heard.
        let gone = self.processes.extract_if(|_, tracked| tracked.last_look + 2 < self.looks);
        self.finished.extend(gone.map(|(id, tracked)| tracked.into_life(self.vm, id)));
        Ok(())
    }

    fn advance(&mut self, vm: &Vm) -> Result<()> {
        let root = vm.reader()?.root;
        let (now, instant) = (root.clock.now(), Instant::now());
        let elapsed = (instant - *self.began.get_or_insert(instant)).as_nanos() as u64;
        let mut at = Moment { elapsed, now, states_since: root.states_since, ..self.latest };
        match (self.latest.states_since, root.states_since) {
            (0, 0) => at.untimed = elapsed,
            (0, since) => at.untimed = at.since_attach(since).min(elapsed),
            (_, 0) => return Err(Error::Changing("clock of states")),
            _ => {}
        }
        (self.latest, self.looks) = (at, self.looks + 1);
        Ok(())
    }

    /// From the first look to the latest.
    pub fn span(&self) -> Range<Instant> {
        let began = self.began.unwrap_or_else(Instant::now);
        began..began + Duration::from_nanos(self.latest.elapsed)
    }

    pub fn end(&mut self, Ended { process, identity, .. }: Ended) {
        let known = self.processes.remove(&process.id);
        self.heard_end.insert(process.id);
        if known.is_none() && self.latest.since_attach(process.since) == 0 {
            return;
        }
        let mut tracked = known.unwrap_or_else(Tracked::new);
        // A moment of 0 would be taken for the attach.
        tracked.read(&process, &Moment { elapsed: self.latest.elapsed.max(1), ..self.latest });
        tracked.identity = identity;
        self.finished.push(tracked.into_life(self.vm, process.id));
    }

    pub fn close(self, findings: &mut Findings) {
        let Self { vm, processes, workers, finished, .. } = self;
        let living = processes.into_iter().map(|(id, tracked)| tracked.into_life(vm, id));
        findings.lives.extend(finished.into_iter().chain(living));
        let shifts = workers.into_iter().map(|(worker, (thread, meter))| Shift {
            vm,
            worker,
            thread,
            states: meter.totals,
        });
        findings.shifts.extend(shifts);
    }
}

fn is_same<T: Pod>(left: &T, right: &T) -> bool {
    bytemuck::bytes_of(left) == bytemuck::bytes_of(right)
}

/// Reads a record again until two reads agree, so that it is not made of two moments.
fn settle<T: Pod>(
    reader: &mut Look<'_>,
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

/// A process that has not begun is shown in the function that it will run.
fn stack(reader: &mut Look<'_>, process: &Process, depth: u32) -> Stack {
    let Ok(chain) = reader.chain(process) else { return Rc::new([pseudo_frame("unreadable")]) };
    let calls: Vec<_> = chain.coroutines.iter().flat_map(|(_, calls)| calls).collect();
    if calls.is_empty() {
        return Rc::new([Rc::new(reader.identity(process.entry))]);
    }
    let innermost = &calls[calls.len().saturating_sub(depth as usize + 1)..];
    stack_of(innermost.iter().map(|call| Rc::new(call.function.clone())).collect(), depth)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_time_before_a_vm_wakes_belongs_to_the_first_state() {
        let mut meter = Meter::<3>::NEW;
        meter.read([5, 5, 5], 2, 0, &Moment { now: 1000, ..Moment::default() });
        meter.read(
            [5, 5, 5],
            2,
            0,
            &Moment { elapsed: 70, now: 1070, states_since: 0, untimed: 70 },
        );
        assert_eq!(meter.totals, [0, 0, 70]);
        meter.read(
            [5, 5, 6],
            1,
            1081,
            &Moment { elapsed: 100, now: 1100, states_since: 1080, untimed: 80 },
        );
        assert_eq!(meter.totals, [0, 19, 81]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn shares_lose_nothing(total: u64, weights in prop::collection::vec(1..u64::MAX, 1..20)) {
            prop_assert_eq!(share(total, weights.iter().copied()).sum::<u64>(), total);
        }
    }
}
