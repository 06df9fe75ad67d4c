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
use crate::kernel::sampler::{Activity, Place, Slice, Stack};
use crate::observe::{Findings, Life, Shift, Summary, share};
use crate::reader::Identity;
use crate::render::{SCHEMA, count, duration};

/// The id of the row for the processes that have none of their own.
const OTHERS: u64 = 0;

#[derive(Default)]
struct Sheet {
    identity: Option<Identity>,
    alive_ns: u64,
    /// Every state but the three on a CPU.
    waits: States,
    /// Outside the collector and inside it: the time on a worker, and the part of that off a CPU.
    on_worker: [u64; 2],
    off_cpu: [u64; 2],
    /// The sampled time in Lua and in native code.
    sampled: [u64; 2],
    places: HashMap<WaitPlace, u64>,
}

fn add(total: &mut u64, ns: u64) {
    *total = total.saturating_add(ns);
}

impl Sheet {
    fn wait(&mut self, state: State, stack: &Stack, ns: u64) {
        self.waits.add(state, ns);
        // Where a process happened to be preempted says nothing.
        if matches!(state, State::Runnable | State::OsWait) {
            return;
        }
        let mut outwards = stack.iter().rev().map(|frame| Identity::clone(frame));
        let function = outwards.next().unwrap_or_else(Identity::unknown);
        let caller =
            outwards.find(|frame| function.is_native() && !frame.is_native() && !frame.is_pseudo());
        add(self.places.entry(WaitPlace { state, function, caller }).or_default(), ns);
    }

    /// `sampled` is its own or, if no sample met it, that of processes like it.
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
    /// By the VM's number.
    pub pids: HashMap<u32, i32>,
    /// By the VM's number and the process's id.
    sheets: BTreeMap<(u32, u64), Sheet>,
    most: usize,
    others: u64,
    shifts: Vec<Shift>,
    lost_ns: u64,
}

impl Ledger {
    pub fn new(most: usize) -> Self {
        Self {
            pids: HashMap::new(),
            sheets: BTreeMap::new(),
            most,
            others: 0,
            shifts: Vec::new(),
            lost_ns: 0,
        }
    }

    /// Sheets are never removed, so all that is said of one process goes to one sheet.
    fn key(&self, vm: u32, process: u64) -> (u32, u64) {
        let has_own = self.sheets.len() < self.most || self.sheets.contains_key(&(vm, process));
        (vm, if has_own { process } else { OTHERS })
    }

    pub fn add(&mut self, mut findings: Findings) {
        findings.slices.iter().for_each(|slice| self.add_slice(slice));
        findings.lives.into_iter().for_each(|life| self.add_life(life));
        self.shifts.append(&mut findings.shifts);
    }

    fn add_slice(&mut self, slice: &Slice) {
        if slice.place == Place::Lost && slice.activity != Activity::Cpu {
            add(&mut self.lost_ns, slice.ns);
        }
        if slice.process == 0 {
            return;
        }
        let sheet = self.sheets.entry(self.key(slice.vm, slice.process)).or_default();
        let state = match (slice.activity, slice.place) {
            (Activity::Cpu, Place::Lua) => return add(&mut sheet.sampled[0], slice.ns),
            (Activity::Cpu, Place::Native) => return add(&mut sheet.sampled[1], slice.ns),
            (Activity::Cpu, _) => return,
            (Activity::Blocked, _) => State::NativeBlocked,
            (Activity::OsWait, _) => State::OsWait,
        };
        add(&mut sheet.off_cpu[usize::from(slice.place == Place::Gc)], slice.ns);
        sheet.wait(state, &slice.frames(), slice.ns);
    }

    fn add_life(&mut self, life: Life) {
        let key = self.key(life.vm, life.process);
        self.others += u64::from(key.1 == OTHERS);
        let sheet = self.sheets.entry(key).or_default();
        sheet.identity =
            Some(if key.1 == OTHERS { Identity::named("[others]") } else { life.identity });
        add(&mut sheet.alive_ns, life.alive_ns);
        add(&mut sheet.on_worker[0], life.states[ProcessState::Running as usize]);
        add(&mut sheet.on_worker[1], life.states[ProcessState::Gc as usize]);
        for wait in life.waits {
            let state = match wait.state {
                ProcessState::Receive => State::Receive,
                ProcessState::Join => State::Join,
                ProcessState::Sleep => State::Sleep,
                _ => State::Runnable,
            };
            sheet.wait(state, &wait.stack, wait.ns);
        }
    }

    pub fn report(&self, summary: Summary) -> Report {
        let pid = |vm: &u32| self.pids.get(vm).copied().unwrap_or(0);
        let mut pools = HashMap::<&Option<Identity>, [u64; 2]>::new();
        for sheet in self.sheets.values() {
            for identity in [&sheet.identity, &None] {
                let pool = pools.entry(identity).or_default();
                pool.iter_mut().zip(sheet.sampled).for_each(|(total, ns)| add(total, ns));
            }
        }
        let (mut processes, mut unsampled_ns) = (Vec::new(), 0);
        for ((vm, process), sheet) in &self.sheets {
            let Some(identity) = sheet.identity.clone() else { continue };
            let mut ratios = [sheet.sampled, pools[&sheet.identity], pools[&None]].into_iter();
            let ratio = ratios.find(|sampled| *sampled != [0; 2]);
            let states = sheet.states(ratio.unwrap_or([1, 0]));
            add(&mut unsampled_ns, if ratio.is_none() { states[State::Lua] } else { 0 });
            let places =
                sheet.places.iter().map(|(place, &ns)| WaitRow { place: place.clone(), ns });
            let mut waited_in: Vec<_> = places.collect();
            waited_in.sort_by(|left, right| (right.ns, &left.place).cmp(&(left.ns, &right.place)));
            let (os_pid, process, alive_ns) = (pid(vm), *process, sheet.alive_ns);
            processes.push(ProcessRow { os_pid, process, identity, alive_ns, states, waited_in });
        }

        let mut shifts: Vec<&Shift> = self.shifts.iter().collect();
        shifts.sort_by_key(|shift| (shift.vm, shift.worker));
        let worker = |&Shift { vm, worker, thread, states }: &Shift| {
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
        let workers = shifts.into_iter().map(worker).collect();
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
