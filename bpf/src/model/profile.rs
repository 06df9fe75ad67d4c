//! The time of each stack: as it is added up, and as the formats write it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use serde::Serialize;

use super::chart::{Chart, Column};
use super::units::{count, duration};
use super::{
    Activity, Identity, Labels, Location, Observations, Sample, Stack, StackFrame, Summary, View,
    pseudo_frame, share,
};

/// A stack's state while it is on a CPU. The others are named as `account` names them.
const ON_CPU: &str = "cpu";
/// The state of a coroutine that has yielded.
const SUSPENDED: &str = "suspended";
/// The state of a coroutine that waits for one that it has resumed.
const RESUMING: &str = "resuming";

pub struct Tally {
    /// The time of each stack in each state. An allocation profile keeps its bytes of each type here.
    ns: HashMap<(Stack, Rc<str>), u64>,
    /// The CPU time of the runtimes that have a compiler, by [mode](super::Location::mode).
    modes: BTreeMap<&'static str, u64>,
    most: usize,
    view: View,
}

/// A function, or in a profile of lines one line of it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    /// Its line is the line reached if there is a `defined`.
    #[serde(flatten)]
    pub identity: Identity,
    /// The line of the function's definition, in a profile of lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defined: Option<u32>,
}

impl Place {
    fn of(frame: &StackFrame, view: View) -> Self {
        let function = frame.function.clone();
        let defined = view.lines.then_some(function.line);
        let line = if view.lines { frame.line } else { function.line };
        Self { identity: Identity { line, ..function }, defined }
    }

    pub fn function(&self) -> Identity {
        Identity { line: self.defined.unwrap_or(self.identity.line), ..self.identity.clone() }
    }
}

/// The part of one function, or of one line, in a profile.
#[derive(Clone, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub identity: Identity,
    /// As in [`Place`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defined: Option<u32>,
    /// The time for which the function was the innermost frame.
    pub self_ns: u64,
    /// The time for which it was anywhere in the stack. A recursion counts once.
    pub total_ns: u64,
}

impl Tally {
    pub fn new(most: usize, view: View) -> Self {
        Self { ns: HashMap::new(), modes: BTreeMap::new(), most, view }
    }

    pub fn add_observations(&mut self, observations: Observations) {
        observations.samples.iter().for_each(|sample| self.add_sample(sample));
        for life in observations.processes {
            for wait in life.waits {
                let state = if life.is_hosted { "host".into() } else { wait.state.name() };
                self.add(wait.stack, &state, wait.ns);
            }
        }
        observations.suspended.into_iter().for_each(|(stack, ns)| self.add(stack, SUSPENDED, ns));
    }

    pub fn add_sample(&mut self, sample: &Sample) {
        let state = match sample.activity {
            Activity::Cpu => ON_CPU,
            Activity::Blocked => "native_blocked",
            Activity::OsWait => "os_wait",
        };
        self.add(sample.frames(), state, sample.ns);
        if sample.has_compiler && sample.activity == Activity::Cpu {
            let total = self.modes.entry(sample.location.mode()).or_default();
            *total = total.saturating_add(sample.ns);
        }
    }

    pub(super) fn add(&mut self, stack: Stack, state: &str, ns: u64) {
        let is_apart = self.view.coroutines;
        let mut coroutines = stack.chunk_by(|_, inner| !(is_apart && inner.starts_coroutine));
        let innermost = coroutines.next_back().unwrap_or_default();
        self.add_frames(innermost, state, ns);
        coroutines.for_each(|resumer| self.add_frames(resumer, RESUMING, ns));
    }

    /// Adds a stack without the details that the view does not show.
    fn add_frames(&mut self, frames: &[Rc<StackFrame>], state: &str, ns: u64) {
        let shown = |frame: &Rc<StackFrame>| {
            let line = match frame.line {
                _ if !self.view.lines => 0,
                0 => frame.function.line,
                line => line,
            };
            match line == frame.line && !frame.starts_coroutine {
                true => frame.clone(),
                false => Rc::new(StackFrame { line, starts_coroutine: false, ..(**frame).clone() }),
            }
        };
        let mut key: (Stack, _) = (frames.iter().map(shown).collect(), state.into());
        if self.ns.len() >= self.most && !self.ns.contains_key(&key) {
            key.0 = Rc::new([pseudo_frame("too many stacks")]);
        }
        let total = self.ns.entry(key).or_default();
        *total = total.saturating_add(ns);
    }

    /// Whether any stack starts with this frame.
    pub fn has(&self, root: &str) -> bool {
        self.ns.keys().any(|(stack, _)| stack[0].function == Identity::named(root))
    }

    pub fn total_ns(&self) -> u64 {
        self.ns.values().fold(0, |sum, ns| sum.saturating_add(*ns))
    }

    /// The CPU time in each mode, or nothing if no runtime with a compiler was sampled.
    pub fn modes(&self) -> Vec<(&'static str, u64)> {
        use Location::{Compiled, Compiler, Gc, Host, Lua, Native};
        let modes = [Compiled, Lua, Native, Gc, Compiler, Host].map(Location::mode).into_iter();
        let modes = modes.filter(|_| !self.modes.is_empty());
        modes.map(|mode| (mode, self.modes.get(mode).copied().unwrap_or(0))).collect()
    }

    pub fn states(&self) -> BTreeMap<Rc<str>, u64> {
        let mut states = BTreeMap::<_, u64>::new();
        for ((_, state), ns) in &self.ns {
            let total = states.entry(state.clone()).or_default();
            *total = total.saturating_add(*ns);
        }
        states
    }

    /// The Lua functions in which the most time was spent, with that of the natives that they call.
    pub fn hottest_lua_functions(&self) -> Vec<(&Identity, u64)> {
        let mut times = BTreeMap::<&Identity, u64>::new();
        for ((stack, _), ns) in &self.ns {
            if let Some(frame) = stack.iter().rfind(|frame| frame.is_lua()) {
                let total = times.entry(&frame.function).or_default();
                *total = total.saturating_add(*ns);
            }
        }
        let mut times = Vec::from_iter(times);
        times.sort_by_key(|(_, ns)| std::cmp::Reverse(*ns));
        times
    }

    /// Makes a row for each function or line, most self time first. A wait is the self time of the function that waits.
    pub fn rows(&self) -> Vec<Row> {
        let mut times = HashMap::<&StackFrame, [u64; 2]>::new();
        for ((stack, _), ns) in &self.ns {
            for function in stack.iter().collect::<HashSet<_>>() {
                let [own, total] = times.entry(function).or_default();
                *total = total.saturating_add(*ns);
                if Some(function) == stack.last() {
                    *own = own.saturating_add(*ns);
                }
            }
        }
        let row = |(frame, [self_ns, total_ns]): (&StackFrame, [u64; 2])| {
            let Place { identity, defined } = Place::of(frame, self.view);
            Row { identity, defined, self_ns, total_ns }
        };
        let mut rows: Vec<Row> = times.into_iter().map(row).collect();
        rows.sort_by(|left, right| {
            (right.self_ns, right.total_ns, &left.identity).cmp(&(
                left.self_ns,
                left.total_ns,
                &right.identity,
            ))
        });
        rows
    }
}

pub struct Profile {
    pub is_wall: bool,
    pub view: View,
    pub hz: u32,
    pub summary: Summary,
    pub frames: Vec<Frame>,
    /// The stacks, in the order of their frames.
    pub stacks: Vec<Weighted>,
}

pub struct Frame {
    pub place: Place,
    /// A name that is free of control characters, and that no other place has.
    pub label: String,
    /// Whether it ends a stack, and says what that waits for or allocates.
    pub is_ending: bool,
    /// Whether it is a native function, or a frame of the C stack.
    pub is_native: bool,
}

impl Frame {
    /// Lists the distinct frames of some stacks, and gives each stack as indices into that list.
    pub(super) fn number(
        stacks: &[Vec<&StackFrame>],
        view: View,
        is_ending: impl Fn(&StackFrame) -> bool,
    ) -> (Vec<Self>, Vec<Vec<usize>>) {
        let distinct: BTreeSet<&StackFrame> = stacks.iter().flatten().copied().collect();
        let places: HashMap<&StackFrame, usize> = distinct.iter().copied().zip(0..).collect();
        let labels = Labels::new(distinct.iter().map(|frame| &frame.function));
        let frame = |frame: &StackFrame| {
            let place = Place::of(frame, view);
            Self {
                label: labels.of(&place.identity),
                is_ending: is_ending(frame),
                is_native: frame.is_c || frame.function.is_native(),
                place,
            }
        };
        let indices = stacks.iter().map(|stack| stack.iter().map(|frame| places[frame]).collect());
        (distinct.into_iter().map(frame).collect(), indices.collect())
    }
}

#[derive(Serialize)]
pub struct Weighted {
    /// Indices of frames, outermost first. A stack that waits ends in a frame that says for what.
    pub frames: Vec<usize>,
    pub ns: u64,
    /// The time in periods, rounded so that the sum of all is right.
    pub samples: u64,
}

impl Profile {
    pub fn new(tally: &Tally, is_wall: bool, hz: u32, summary: Summary) -> Self {
        let waits: HashMap<Rc<str>, Rc<StackFrame>> = tally
            .states()
            .into_keys()
            .filter(|state| &**state != ON_CPU)
            .map(|state| (state.clone(), pseudo_frame(&state)))
            .collect();
        let stacks =
            Vec::from_iter(tally.ns.keys().map(|(stack, state)| {
                stack.iter().chain(waits.get(state)).map(Rc::as_ref).collect()
            }));
        let is_wait = |frame: &StackFrame| waits.values().any(|wait| **wait == *frame);
        let (frames, indices) = Frame::number(&stacks, tally.view, is_wait);
        let weighted = |(frames, &ns)| Weighted { frames, ns, samples: 0 };
        let mut stacks = Vec::from_iter(indices.into_iter().zip(tally.ns.values()).map(weighted));
        stacks.sort_by(|left, right| left.frames.cmp(&right.frames));
        let period = 1_000_000_000 / u64::from(hz);
        let total = tally.total_ns().saturating_add(period / 2) / period;
        let samples: Vec<u64> = share(total, stacks.iter().map(|stack| stack.ns)).collect();
        stacks.iter_mut().zip(samples).for_each(|(stack, samples)| stack.samples = samples);

        let mut profile = Self { is_wall, view: tally.view, hz, summary, frames, stacks };
        if total == 0 {
            profile.summary.notes.push(profile.why_empty());
        }
        profile
    }

    fn why_empty(&self) -> String {
        let (used, cure) = (duration(self.summary.cpu_ns), "trace for longer, or raise --hz");
        match self.is_wall {
            true => format!("No samples: the trace was shorter than one period; {cure}."),
            false => format!(
                "No samples: the VM used {used} of CPU time. If it waits, --wall shows where; otherwise {cure}."
            ),
        }
    }

    pub fn chart(&self) -> Chart<'_> {
        let time = Column { name: if self.is_wall { "wall" } else { "cpu" }, unit: "nanoseconds" };
        let stacks = self.stacks.iter().map(|it| (&it.frames[..], vec![it.samples, it.ns]));
        Chart {
            title: self.title(),
            extent: self.extent(),
            endings: self.is_wall.then_some("waits"),
            summary: &self.summary,
            frames: &self.frames,
            columns: vec![Column { name: "samples", unit: "count" }, time],
            shown: 1,
            counted: (0, "samples"),
            period: 1_000_000_000 / u64::from(self.hz),
            stacks: stacks.collect(),
        }
    }

    pub fn samples(&self) -> u64 {
        self.stacks.iter().map(|stack| stack.samples).sum()
    }

    pub fn title(&self) -> &'static str {
        match self.is_wall {
            true if self.view.coroutines => "Coroutine time",
            true => "Wall time",
            false => "CPU time",
        }
    }

    /// Describes the profile's size, as in `297 samples at 99 Hz in 3.00s`.
    pub fn extent(&self) -> String {
        format!(
            "{} samples at {} Hz in {}",
            count(self.samples()),
            self.hz,
            duration(self.summary.duration_ns)
        )
    }
}

#[cfg(test)]
impl Profile {
    /// A CPU profile at 1 Hz with one sample of each of these functions, called from `main`.
    pub fn of(functions: &[Identity]) -> Self {
        let mut tally = Tally::new(usize::MAX, View::FUNCTIONS);
        for function in functions {
            tally.add(
                Rc::new([Identity::named("main"), function.clone()].map(StackFrame::of)),
                ON_CPU,
                1_000_000_000,
            );
        }
        Self::new(&tally, false, 1, Summary::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recursion_counts_once_and_a_wait_is_self_time() {
        let stack = |names: &[&str]| {
            names.iter().map(|name| StackFrame::of(Identity::named(name))).collect()
        };
        let mut tally = Tally::new(10, View::FUNCTIONS);
        tally.add(stack(&["main", "f", "f"]), ON_CPU, 5);
        tally.add(stack(&["main", "f", "read"]), "native_blocked", 3);
        let rows: Vec<_> = tally
            .rows()
            .iter()
            .map(|row| format!("{} {} {}", row.identity, row.self_ns, row.total_ns))
            .collect();
        assert_eq!(rows, ["f 5 8", "read 3 3", "main 0 8"]);
    }

    #[test]
    fn files_of_one_name_in_two_folders_stay_apart() {
        let function = |file: &str| Identity {
            name: "f".into(),
            file: file.into(),
            line: 1,
            ..Identity::default()
        };
        let profile = Profile::of(&["a/init.lua", "b/init.lua", "b/other.lua"].map(function));
        let labels: Vec<_> = profile.frames.iter().map(|frame| &frame.label[..]).collect();
        assert_eq!(labels, ["f a/init.lua:1", "f b/init.lua:1", "f other.lua:1", "main"]);
    }
}
