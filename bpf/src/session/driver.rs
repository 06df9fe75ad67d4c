//! Drives a [`Tracer`]: attaches it to each VM that comes, detaches it from each that ends, and asks
//! for its reports.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::family::{Arrival, Family, Hold, Miss};
use super::launch::Launch;
use super::{Period, Signals, TraceOptions, Traceable, Tracer};
use crate::model::units::duration;
use crate::os;
use crate::render::Output;
use crate::runtime::{Finder, Runtime};

const TICK: Duration = Duration::from_millis(10);
/// How long processes that a command has left behind may take to become a VM.
const DAEMON_GRACE: Duration = Duration::from_secs(1);
/// How long the last fork of a process that has ended may take to announce itself.
const FORK_GRACE: Duration = Duration::from_millis(200);
/// How long a command may outlast its trace before a person is told what the wait is for.
const SILENT_WAIT: Duration = Duration::from_millis(500);
const NOTABLE_HEAD_START_NS: u64 = 20_000_000;
/// How many interpreters without a VM get a note.
const MOST_WITHOUT_VM: usize = 5;

pub struct Session<T: Tracer> {
    tracer: T,
    output: Output,
    finder: Finder,
    signals: Signals,
    launch: Option<Launch>,
    /// It is there with a command, and with `--children`.
    family: Option<Family>,
    /// The VMs that are traced, by pid.
    vms: BTreeMap<i32, Rc<T::Vm>>,
    /// When the period of the next report began; `None` until a VM is attached.
    period_start: Option<Instant>,
    /// Since when the targets have ended and no VM has been traced.
    idle_since: Option<Instant>,
    has_outlived_command: bool,
    /// The last runtime that was passed over, which explains a trace that finds no other.
    unsupported: Option<Miss>,
    /// The interpreters in which no search has found a VM so far, by pid.
    without_vm: BTreeMap<i32, Miss>,
    notes: Vec<String>,
}

impl<T: Tracer> Session<T> {
    pub fn start(options: &TraceOptions, prepare: impl FnOnce() -> Result<T>) -> Result<Self> {
        let (mut finder, pids) = (Finder::for_tracing(), options.targets.pids());
        // The command must get the limit as it was, so its launch raises that.
        if options.command.is_empty() {
            os::allow_many_files();
        }
        let mut named = Vec::new();
        for &pid in &pids {
            if options.targets.children {
                os::require_process(pid)?;
            } else {
                let runtime = finder.require(pid)?;
                T::Vm::from_runtime(runtime.clone())?;
                named.push(runtime);
            }
        }
        let notes = Vec::from_iter(options.targets.note_on_children(&mut finder));
        let output = Output::open(options.output.as_deref())?;
        // Opening a pipe can block, and signals must end that.
        let signals = Signals::catch(!options.command.is_empty())?;
        let mut session = Self {
            tracer: prepare()?,
            output,
            finder,
            signals,
            launch: None,
            family: None,
            vms: BTreeMap::new(),
            period_start: None,
            idle_since: None,
            has_outlived_command: false,
            unsupported: None,
            without_vm: BTreeMap::new(),
            notes,
        };
        if let Some((program, arguments)) = options.command.split_first() {
            let holds_output = session.tracer.takes_the_screen();
            let ignored = session.signals.ignored.clone();
            session.launch = Some(Launch::start(program, arguments, ignored, holds_output)?);
            session.family = Some(Family::new(&[std::process::id() as i32]));
        } else if options.targets.children {
            session.attach_present(&pids)?;
        }
        named.iter().try_for_each(|runtime| session.attach(runtime, false))?;
        session.announce();
        Ok(session)
    }

    /// Attaches to the VMs that run now among these processes and their descendants.
    fn attach_present(&mut self, pids: &[i32]) -> Result<()> {
        self.family = Some(Family::new(pids));
        // The second search finds what was forked before its parent was followed.
        for _ in 0..2 {
            let found = self.family.as_mut().map(|family| family.search(&mut self.finder));
            found.into_iter().flatten().try_for_each(|arrival| self.admit(arrival))?;
        }
        if self.vms.is_empty() {
            // A process that may not be read looks like one that is no VM, and the user must be told.
            pids.iter().try_for_each(|pid| self.finder.find(*pid).map(drop))?;
            if let Some(Miss::Unsupported(_, error)) = self.unsupported.take() {
                return Err(error);
            }
            say!("No VM runs there yet; waiting for one to start. Ctrl-C ends.");
        }
        Ok(())
    }

    /// Starts the first period, and says so, once there is a VM.
    fn announce(&mut self) {
        let Some(first) = self.vms.values().next().filter(|_| self.period_start.is_none()) else {
            return;
        };
        let others = match self.vms.len() - 1 {
            0 => String::new(),
            1 => " and 1 more VM".into(),
            more => format!(" and {more} more VMs"),
        };
        let (subject, pid, name) = (self.tracer.subject(), first.pid(), first.name());
        say!("Tracing {subject} in pid {pid} ({name}){others}. Ctrl-C ends.");
        self.period_start = Some(Instant::now());
    }

    fn attach(&mut self, runtime: &Rc<dyn Runtime>, is_starting: bool) -> Result<()> {
        let (vm, pid) = (T::Vm::from_runtime(runtime.clone())?, runtime.pid());
        let mut unfollowed = None;
        if let Some(family) = &mut self.family {
            family.add(runtime);
            if self.tracer.needs_first_calls() {
                unfollowed = family.follow_forks(runtime);
            }
        }
        self.tracer.attach(&vm, is_starting)?;
        self.vms.insert(pid, vm);
        self.notes.extend(unfollowed.as_ref().map(Miss::to_string));
        Ok(())
    }

    fn detach(&mut self, is_over: impl Fn(&T::Vm) -> bool) -> Result<()> {
        let over = self.vms.values().filter(|vm| is_over(vm)).map(|vm| vm.pid());
        Vec::from_iter(over).into_iter().try_for_each(|pid| self.detach_pid(pid))
    }

    fn detach_pid(&mut self, pid: i32) -> Result<()> {
        let Some(vm) = self.vms.remove(&pid) else { return Ok(()) };
        self.family.iter_mut().for_each(|family| family.remove(pid));
        self.tracer.detach(&vm)
    }

    pub fn run(&mut self, duration: Option<Duration>) -> Result<()> {
        let end = duration.map(|duration| Instant::now() + duration);
        let interval = self.tracer.interval();
        let mut next_report = interval.map(|interval| Instant::now() + interval);
        loop {
            let deadlines = [end, next_report, self.tracer.next_tick()].into_iter().flatten();
            self.admit_until(deadlines.fold(Instant::now() + TICK, Instant::min))?;
            self.tracer.tick()?;
            let now = Instant::now();
            self.detach(|vm| !vm.is_running())?;
            let is_over = self.is_over(now);
            if self.signals.is_interrupted(self.launch.as_ref())
                || self.tracer.is_done()
                || is_over
                || end.is_some_and(|end| now >= end)
            {
                return self.finish(self.idle_since.unwrap_or(now));
            }
            if self.tracer.has_news() {
                self.report(now, false)?;
            }
            if let Some((due, interval)) = next_report.zip(interval).filter(|(due, _)| now >= *due)
            {
                self.report(now, false)?;
                next_report =
                    Some(if due + interval > now { due + interval } else { now + interval });
            }
        }
    }

    /// Whether the targets have ended, and no VM is left or can still be expected.
    fn is_over(&mut self, now: Instant) -> bool {
        let grace = match (&mut self.launch, &mut self.family) {
            (Some(launch), _) => match launch.status() {
                Some(_) if launch.has_descendants() => Some(DAEMON_GRACE),
                status => status.map(|_| Duration::ZERO),
            },
            (None, Some(family)) => {
                (self.vms.is_empty() && !family.has_ancestors()).then_some(FORK_GRACE)
            }
            (None, None) => Some(Duration::ZERO),
        };
        if let Some(pid) = self.vms.keys().next() {
            let is_daemon = self.launch.is_some() && grace.is_some();
            if is_daemon && !self.has_outlived_command && !self.tracer.takes_the_screen() {
                say!("The command has ended, and pid {pid} is still traced. Ctrl-C ends.");
                self.has_outlived_command = true;
            }
            self.idle_since = None;
            return false;
        }
        grace.is_some_and(|grace| now >= *self.idle_since.get_or_insert(now) + grace)
    }

    /// Serves the VMs that come and go until `deadline`, or until the command ends.
    fn admit_until(&mut self, deadline: Instant) -> Result<()> {
        loop {
            let timeout = deadline.saturating_duration_since(Instant::now());
            let Some(family) = &mut self.family else {
                std::thread::sleep(timeout);
                return Ok(());
            };
            let others = self.launch.iter().flat_map(Launch::descriptors).collect::<Vec<_>>();
            let mut arrivals = family.next(&mut self.finder, timeout, &others);
            arrivals.extend(
                self.launch.as_mut().and_then(|launch| launch.next_at_gate(&mut self.finder)),
            );
            for arrival in arrivals {
                self.admit(arrival)?;
                self.announce();
            }
            if Instant::now() >= deadline
                || self.launch.as_mut().is_some_and(Launch::has_just_ended)
            {
                return Ok(());
            }
        }
    }

    fn admit(&mut self, arrival: Arrival) -> Result<()> {
        let (runtime, hold) = match arrival {
            Arrival::Waiting(runtime, hold) => (runtime, Some(hold)),
            Arrival::Running(runtime) => (runtime, None),
            Arrival::Exiting(pid) if self.vms.get(&pid).is_some_and(|vm| vm.is_running()) => {
                return Ok(());
            }
            Arrival::Exiting(pid) => return self.detach_pid(pid),
            Arrival::Missed(miss) => return self.miss(miss),
        };
        let pid = runtime.pid();
        // A fork has withdrawn any request that was made before it began to wait.
        let is_new_fork = matches!(hold, Some(Hold::Fork(_)));
        if !is_new_fork && self.vms.get(&pid).is_some_and(|vm| vm.is_running()) {
            return Ok(());
        }
        self.detach_pid(pid)?;
        self.without_vm.remove(&pid);
        if let Err(error) = T::Vm::from_runtime(runtime.clone()) {
            return self.miss(Miss::Unsupported(pid, error));
        }
        let is_late = hold.is_none()
            && (self.period_start.is_some() || self.launch.is_some())
            && runtime.clone().with_probes().is_ok()
            && runtime.summaries().is_ok_and(|processes| !processes.is_empty());
        if let Err(error) = self.attach(&runtime, hold.is_some()) {
            return self.miss(Miss::of(pid, error));
        }
        self.idle_since = None;
        self.notes.extend(self.note_on_head_start(runtime).filter(|_| hold.is_none() && !is_late));
        if is_late {
            let cause = match self.launch {
                Some(_) => "its environment or network namespace had been replaced",
                None => "it is no fork of a traced VM",
            };
            self.notes.push(format!(
                "Pid {pid} was traced late: {cause}, or it gave up waiting for vmtrace."
            ));
        }
        Ok(())
    }

    /// Says how much a command's VM has run unseen, as one without probes cannot wait for a tracer.
    fn note_on_head_start(&self, runtime: Rc<dyn Runtime>) -> Option<String> {
        self.launch.as_ref().filter(|_| self.tracer.needs_first_calls())?;
        let loss = match runtime.process().cpu_ns() {
            Some(..NOTABLE_HEAD_START_NS) => return None,
            Some(used) => format!("so its first {} of CPU time is missing", duration(used)),
            None => "and had ended before it could be traced: give it more to do".into(),
        };
        Some(format!("Pid {} could not wait for vmtrace, {loss}.", runtime.pid()))
    }

    /// Notes a VM that is not traced. Only a failure with the first one ends the trace.
    fn miss(&mut self, miss: Miss) -> Result<()> {
        self.family.iter_mut().for_each(|family| family.note_miss(&miss));
        match miss {
            Miss::Failed(_, error) if self.period_start.is_none() && self.vms.is_empty() => {
                return Err(error);
            }
            Miss::Unsupported(pid, ref error) => {
                if self.launch.as_ref().is_some_and(|launch| launch.pid() == pid) {
                    say!("vmtrace: {error:#}");
                }
                self.notes.extend(self.period_start.map(|_| miss.to_string()));
                self.unsupported = Some(miss);
            }
            Miss::NoVm(pid, _) => _ = self.without_vm.insert(pid, miss),
            miss => self.notes.push(miss.to_string()),
        }
        Ok(())
    }

    fn finish(&mut self, now: Instant) -> Result<()> {
        // A VM that still waits has run nothing, but one that gave up and has ended needs its note.
        let mut arrivals = self.family.as_mut().map(Family::announced).unwrap_or_default();
        arrivals
            .extend(self.launch.iter_mut().flat_map(|launch| launch.close_gate(&mut self.finder)));
        for arrival in arrivals {
            if let Arrival::Missed(miss) = arrival {
                self.notes.push(miss.to_string());
            }
        }
        self.notes.extend(self.without_vm.values().take(MOST_WITHOUT_VM).map(Miss::to_string));
        if let Some(lost @ 1..) = self.family.as_ref().map(Family::lost_forks) {
            self.notes.push(Miss::ForksLost(lost).to_string());
        }
        self.detach(|_| true)?;
        self.family = None;
        if self.period_start.is_none() {
            ensure!(self.notes.is_empty(), "no VM was traced. {}", self.notes.join(" "));
            bail!(self.why_no_vm());
        }
        self.report(now, true)?;
        self.tracer.conclude()
    }

    fn report(&mut self, now: Instant, is_last: bool) -> Result<()> {
        let Some(start) = &mut self.period_start else { return Ok(()) };
        let duration = now.saturating_duration_since(std::mem::replace(start, now));
        let period = Period { duration, is_last, notes: std::mem::take(&mut self.notes) };
        self.tracer.report(&mut self.output, &period)?;
        self.output.commit()
    }

    fn why_no_vm(&mut self) -> String {
        if let Some(Miss::Unsupported(pid, error)) = &self.unsupported {
            let is_said = self.launch.as_ref().is_some_and(|launch| launch.pid() == *pid);
            return if is_said { "nothing was traced".into() } else { format!("{error:#}") };
        }
        let Some(launch) = &mut self.launch else {
            return "no VM ran among those processes: `vmtrace list` shows the running VMs".into();
        };
        let cause = if launch.status().is_none() {
            "the trace ended before the command had started a VM with probes: trace for longer, \
             and check that the program is run with vmlua"
        } else if launch.has_descendants() {
            "the command started no VM with probes before it ended, nor did what it left in the \
             background within a second: make it wait, or trace the VM with -p"
        } else {
            "the command started no VM with probes: run the program with vmlua, which is Lua 5.4, \
             and has them if it was built with its default features"
        };
        match T::Vm::NEEDS_PROBES {
            true => cause.into(),
            false => format!(
                "{cause}. No PUC Lua or LuaJIT was found either, but one that ends within a tenth of \
                 a second can be missed"
            ),
        }
    }

    /// Lets the command run on untraced, and returns its exit status; 0 if there is none.
    pub fn await_command(mut self) -> u8 {
        self.launch.iter_mut().for_each(|launch| _ = launch.close_gate(&mut self.finder));
        let _ = self.detach(|_| true);
        self.family = None;
        let Self { tracer, launch: Some(mut launch), mut signals, .. } = self else { return 0 };
        // The tracer may still have the screen.
        drop(tracer);
        let mut explain_at = io::stderr().is_terminal().then(|| Instant::now() + SILENT_WAIT);
        loop {
            let status = launch.status();
            launch.show_held_output();
            if let Some(status) = status {
                return status;
            }
            if explain_at.take_if(|due| Instant::now() >= *due).is_some() {
                say!("The trace is over, and the command runs on. Ctrl-C interrupts it.");
            }
            std::thread::sleep(TICK);
            signals.is_interrupted(Some(&launch));
        }
    }
}
