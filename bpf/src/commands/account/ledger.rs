//! Joins what the VM, the kernel's scheduler and the timer say of each process.
//!
//! The VM says for how long a process was on a worker, and in the collector. The scheduler says for
//! how much of that the worker was off its CPU. The samples divide the time on a CPU between Lua and
//! native code, and set no total. Nothing is fitted to the elapsed time, which is measured apart.

use std::collections::{BTreeMap, HashMap};

use vmtrace_provider::layout::{ProcessState, WorkerState};

use super::report::{
    ProcessRow, Report, State, States, WaitPlace, WaitRow, WorkerRow, WorkerStates,
};
use crate::model::{
    Activity, Identity, Location, Observations, ProcessTimes, Sample, Stack, Summary, WorkerTimes,
    share,
};
use crate::render::{SCHEMA, count, duration};

/// The id of the row for the processes that have none of their own.
const OTHERS: u64 = 0;

#[derive(Default)]
struct Entry {
    identity: Option<Identity>,
    alive_ns: u64,
    /// The time in every state but the three on a CPU.
    waits: States,
    /// The time on a worker, outside the collector and inside it.
    on_worker: [u64; 2],
    /// The parts of `on_worker` for which the worker was off its CPU.
    off_cpu: [u64; 2],
    /// The sampled time in Lua and in native code.
    sampled: [u64; 2],
    places: HashMap<WaitPlace, u64>,
}

fn add(total: &mut u64, ns: u64) {
    *total = total.saturating_add(ns);
}

impl Entry {
    fn wait(&mut self, state: State, stack: &Stack, ns: u64) {
        self.waits.add(state, ns);
        // Where a process happened to be preempted says nothing, and in its host it is nowhere.
        if matches!(state, State::Runnable | State::OsWait | State::Host) {
            return;
        }
        let mut outwards = stack.iter().rev().map(|frame| frame.function.clone());
        let function = outwards.next().unwrap_or_else(Identity::unknown);
        let caller =
            outwards.find(|frame| function.is_native() && !frame.is_native() && !frame.is_pseudo());
        add(self.places.entry(WaitPlace { state, function, caller }).or_default(), ns);
    }

    /// Divides the time on a CPU between Lua and native code in the ratio `sampled`.
    fn states(&self, sampled: [u64; 2]) -> States {
        let [running, gc] =
            [0, 1].map(|part| self.on_worker[part].saturating_sub(self.off_cpu[part]));
        let mut states = self.waits;
        states[State::Gc] = gc;
        for (state, ns) in
            [State::Lua, State::NativeCpu].into_iter().zip(share(running, sampled.into_iter()))
        {
            states[state] = ns;
        }
        states
    }
}

pub struct Ledger {
    /// The pid of each VM, by its number.
    pub pids: HashMap<u32, i32>,
    /// Each process's totals, by the VM's number and the process's id.
    entries: BTreeMap<(u32, u64), Entry>,
    most: usize,
    others: u64,
    workers: Vec<WorkerTimes>,
    lost_ns: u64,
}

impl Ledger {
    pub fn new(most: usize) -> Self {
        Self {
            pids: HashMap::new(),
            entries: BTreeMap::new(),
            most,
            others: 0,
            workers: Vec::new(),
            lost_ns: 0,
        }
    }

    /// Chooses a process's entry. Entries are never removed, so the choice never changes.
    fn key(&self, vm: u32, process: u64) -> (u32, u64) {
        let has_own = self.entries.len() < self.most || self.entries.contains_key(&(vm, process));
        (vm, if has_own { process } else { OTHERS })
    }

    pub fn add(&mut self, mut observations: Observations) {
        observations.samples.iter().for_each(|sample| self.add_sample(sample));
        observations.processes.into_iter().for_each(|times| self.add_process(times));
        self.workers.append(&mut observations.workers);
    }

    fn add_sample(&mut self, sample: &Sample) {
        if sample.location == Location::Lost && sample.activity != Activity::Cpu {
            add(&mut self.lost_ns, sample.ns);
        }
        if sample.process == 0 {
            return;
        }
        let entry = self.entries.entry(self.key(sample.vm, sample.process)).or_default();
        let state = match (sample.activity, sample.location) {
            (Activity::Cpu, Location::Lua) => return add(&mut entry.sampled[0], sample.ns),
            (Activity::Cpu, Location::Native) => return add(&mut entry.sampled[1], sample.ns),
            (Activity::Cpu, _) => return,
            (Activity::Blocked, _) => State::NativeBlocked,
            (Activity::OsWait, _) => State::OsWait,
        };
        add(&mut entry.off_cpu[usize::from(sample.location == Location::Gc)], sample.ns);
        entry.wait(state, &sample.frames(), sample.ns);
    }

    fn add_process(&mut self, times: ProcessTimes) {
        let key = self.key(times.vm, times.process);
        self.others += u64::from(key.1 == OTHERS);
        let entry = self.entries.entry(key).or_default();
        entry.identity =
            Some(if key.1 == OTHERS { Identity::named("[others]") } else { times.identity });
        add(&mut entry.alive_ns, times.alive_ns);
        add(&mut entry.on_worker[0], times.states[ProcessState::Running as usize]);
        add(&mut entry.on_worker[1], times.states[ProcessState::Gc as usize]);
        for wait in times.waits {
            let state = match wait.state {
                ProcessState::Receive => State::Receive,
                ProcessState::Join => State::Join,
                ProcessState::Sleep if times.is_hosted => State::Host,
                ProcessState::Sleep => State::Sleep,
                _ => State::Runnable,
            };
            entry.wait(state, &wait.stack, wait.ns);
        }
    }

    pub fn report(&self, summary: Summary) -> Report {
        let pid = |vm: &u32| self.pids.get(vm).copied().unwrap_or(0);
        let mut pools = HashMap::<&Option<Identity>, [u64; 2]>::new();
        for entry in self.entries.values() {
            for identity in [&entry.identity, &None] {
                let pool = pools.entry(identity).or_default();
                pool.iter_mut().zip(entry.sampled).for_each(|(total, ns)| add(total, ns));
            }
        }
        let (mut processes, mut unsampled_ns) = (Vec::new(), 0);
        for ((vm, process), entry) in &self.entries {
            let Some(identity) = entry.identity.clone() else { continue };
            let mut ratios = [entry.sampled, pools[&entry.identity], pools[&None]].into_iter();
            let ratio = ratios.find(|sampled| *sampled != [0; 2]);
            let states = entry.states(ratio.unwrap_or([1, 0]));
            add(&mut unsampled_ns, if ratio.is_none() { states[State::Lua] } else { 0 });
            let places =
                entry.places.iter().map(|(place, &ns)| WaitRow { place: place.clone(), ns });
            let mut waited_in: Vec<_> = places.collect();
            waited_in.sort_by(|left, right| (right.ns, &left.place).cmp(&(left.ns, &right.place)));
            let (os_pid, process, alive_ns) = (pid(vm), *process, entry.alive_ns);
            processes.push(ProcessRow { os_pid, process, identity, alive_ns, states, waited_in });
        }

        let mut workers: Vec<&WorkerTimes> = self.workers.iter().collect();
        workers.sort_by_key(|worker| (worker.vm, worker.worker));
        let worker = |&WorkerTimes { vm, worker, thread, states }: &WorkerTimes| {
            let [running, scheduling, idle] =
                [WorkerState::Running, WorkerState::Scheduling, WorkerState::Idle]
                    .map(|state| states[state as usize]);
            WorkerRow {
                os_pid: pid(&vm),
                worker,
                thread,
                states: WorkerStates { running, scheduling, idle },
            }
        };
        let workers = workers.into_iter().map(worker).collect();
        let notes = summary
            .notes
            .into_iter()
            .chain(self.notes(unsampled_ns, summary.duration_ns))
            .collect();
        Report { schema: SCHEMA, duration_ns: summary.duration_ns, workers, processes, notes }
    }

    fn notes(&self, unsampled_ns: u64, duration_ns: u64) -> Vec<String> {
        let mut notes = Vec::new();
        if self.others > 0 {
            let others = count(self.others);
            notes.push(format!(
                "{others} processes are added up as process 0; raise --max-rows to see each."
            ));
        }
        if self.lost_ns > 0 {
            let lost = duration(self.lost_ns);
            notes.push(format!("The kernel had no room to say whose {lost} off a CPU was, so it counts as time on one."));
        }
        if unsampled_ns > duration_ns / 100 {
            let time = duration(unsampled_ns);
            notes.push(format!(
                "No sample met the {time} on a CPU, so it all counts as lua; trace for longer."
            ));
        }
        notes
    }
}
