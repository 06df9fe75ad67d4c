//! Records every event of any number of VMs, which `programs/record.bpf.c` passes on in batches.
//!
//! Each VM has a clock of its own, so times are moved to this process's monotonic clock.

mod source;
mod stream;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use vmtrace_provider::layout::{Batch, Clock};

use crate::kernel::{Loaded, Ring, decode};
use crate::model::Identity;
use crate::model::timeline::{Event, Timeline, What, Window};
use crate::runtime::Runtime;
use crate::runtime::provider::{Lease, Request, Vm};
use crate::wire::messages::BatchHeader;
use source::Source;

/// How often partial batches are read. It bounds what a killed VM's timeline lacks.
const DRAIN_INTERVAL: Duration = Duration::from_millis(50);

/// What ends a recording: the first call that takes `over_ns`.
pub struct Trigger {
    pub over_ns: u64,
    /// How much longer a call may take to end, before it counts as one that hangs.
    pub grace_ns: u64,
    /// How much of what follows the call is kept.
    pub aftermath_ns: u64,
}

/// The call that has pulled the [`Trigger`].
pub struct Culprit {
    pub function: Rc<Identity>,
    pub wall_ns: u64,
    /// When the recording stops.
    stop_at: u64,
}

/// What has been recorded so far.
struct Tape {
    window: Window,
    /// Its events and its span are filled in at the end.
    timeline: Timeline,
    trigger: Option<Trigger>,
    culprit: Option<Culprit>,
}

impl Tape {
    fn add(&mut self, event: Event) {
        if let (What::Call { start, function, .. }, Some(trigger)) = (&event.what, &self.trigger)
            && event.at.saturating_sub(*start) >= trigger.over_ns
        {
            self.pull_trigger(function, *start..event.at);
        }
        self.window.add(event);
    }

    fn pull_trigger(&mut self, function: &Rc<Identity>, call: Range<u64>) {
        let Some(trigger) = self.trigger.take() else { return };
        let stop_at = call.end.saturating_add(trigger.aftermath_ns);
        self.window.stop_at(stop_at);
        let wall_ns = call.end.saturating_sub(call.start);
        self.culprit = Some(Culprit { function: function.clone(), wall_ns, stop_at });
    }
}

pub struct Recorder {
    /// Each VM by its number. It comes first so that the leases end before `loaded` is dropped.
    sources: HashMap<u32, Source>,
    ring: Ring,
    loaded: Loaded,
    request: Request,
    tape: Tape,
    /// From the first VM's first event to the latest detach.
    span: Option<Range<u64>>,
    drained_at: Instant,
    overhead_ns: u64,
}

/// A finished recording.
pub struct Recording {
    pub timeline: Timeline,
    pub culprit: Option<Culprit>,
    /// Whether the window had no room for some events.
    pub has_overflowed: bool,
    /// The time that tracing took from the VMs, and the length of the whole trace.
    pub overhead_ns: u64,
    pub duration_ns: u64,
}

/// The time on the timeline's clock.
fn now() -> u64 {
    Clock::default().now()
}

impl Recorder {
    pub fn new(request: Request, window: Window, trigger: Option<Trigger>) -> Result<Self> {
        let loaded = Loaded::new(object_code!("record"), &[])?;
        Ok(Self {
            sources: HashMap::new(),
            ring: Ring::new(&loaded, "batches")?,
            loaded,
            request,
            tape: Tape { window, timeline: Timeline::default(), trigger, culprit: None },
            span: None,
            drained_at: Instant::now(),
            overhead_ns: 0,
        })
    }

    pub fn attach(&mut self, vm: &Rc<Vm>) -> Result<&Lease> {
        let program = self.loaded.program("on_packet")?;
        let source = Source::attach(vm, &program, &self.request)?;
        Ok(&self.sources.entry(vm.number()).or_insert(source).lease)
    }

    pub fn lease(&self, vm: &Vm) -> Option<&Lease> {
        self.sources.get(&vm.number()).map(|source| &source.lease)
    }

    /// Takes the full batches, and now and then the partial ones. Call it every few milliseconds.
    pub fn tick(&mut self) {
        if self.drained_at.elapsed() < DRAIN_INTERVAL {
            return self.receive(&mut |_| {});
        }
        self.drained_at = Instant::now();
        // A partial batch is read first and used last, so that the full ones before it have come.
        let read =
            |(number, source): (&u32, &Source)| Some((*number, source.partial_batches().ok()?));
        let partial: Vec<_> = self.sources.iter().filter_map(read).collect();
        self.receive(&mut |_| {});
        for (number, batches) in partial {
            let Some(source) = self.sources.get_mut(&number) else { continue };
            for (address, batch) in batches {
                if source.continues_with(address, &batch) {
                    source.take(address, &batch, &mut self.tape, &mut |_| {});
                }
            }
        }
        self.look_for_hangs();
    }

    fn look_for_hangs(&mut self) {
        let Some(Trigger { over_ns, grace_ns, .. }) = self.tape.trigger else { return };
        for source in self.sources.values_mut() {
            for event in source.open_calls(&mut self.tape, over_ns + grace_ns).unwrap_or_default() {
                if let What::Call { start, function, .. } = &event.what {
                    self.tape.pull_trigger(function, *start..event.at);
                }
            }
        }
    }

    /// Takes the batches in the ring. `see` sees each of their events.
    fn receive(&mut self, see: &mut impl FnMut(&Event)) {
        for record in self.ring.take() {
            let Some(header) = decode::<BatchHeader>(&record) else { continue };
            let Some(source) = self.sources.get_mut(&(header.vm as u32)) else { continue };
            match decode::<Batch>(&record[size_of::<BatchHeader>()..]) {
                _ if header.address == 0 => source.has_handed_over = true,
                Some(batch) => source.take(header.address, &batch, &mut self.tape, see),
                None => {}
            }
        }
    }

    /// Whether nothing more would be kept: the window is full, or the trigger's aftermath is over.
    pub fn is_done(&self) -> bool {
        self.tape.window.is_full()
            || self.tape.culprit.as_ref().is_some_and(|it| now() > it.stop_at)
    }

    /// Takes a VM's last events and ends its lease. Returns a note if those events are missing.
    pub fn detach(&mut self, vm: &Vm) -> Option<String> {
        let source = self.sources.get_mut(&vm.number())?;
        let key = |event: &Event| match event.what {
            What::Call { start, .. } => Some((event.coroutine, start)),
            _ => None,
        };
        let open = source.open_calls(&mut self.tape, 0).unwrap_or_default();
        let mut open: HashMap<_, _> = open.into_iter().map(|call| (key(&call), call)).collect();
        let partial = source.partial_batches();
        let mut drop_ended = |event: &Event| _ = open.remove(&key(event));
        self.receive(&mut drop_ended);
        let mut source = self.sources.remove(&vm.number())?;
        for (address, batch) in partial.iter().flatten() {
            source.take(*address, batch, &mut self.tape, &mut drop_ended);
        }
        let end = now();
        open.into_values().for_each(|call| self.tape.add(Event { at: end, ..call }));
        let start = self.span.as_ref().map_or(end, |span| span.start).min(source.began());
        self.span = Some(start..end);
        self.overhead_ns = self.overhead_ns.saturating_add(source.overhead_ns());
        for process in vm.summaries().unwrap_or_default() {
            let name = process.identity.map(|name| ((vm.number(), process.id), Rc::new(name)));
            self.tape.timeline.survivors.extend(name);
        }
        partial.err().filter(|_| !source.has_handed_over).map(|error| vm.missing_tail(error))
    }

    /// Takes the recording. Call it after the last [`detach`](Self::detach).
    pub fn finish(&mut self) -> Recording {
        let whole = self.span.take().unwrap_or_default();
        let window = std::mem::replace(&mut self.tape.window, Window::new(0, None));
        let (has_overflowed, duration_ns) = (window.has_overflowed(), whole.end - whole.start);
        let (span, events) = window.finish(whole);
        let timeline = Timeline { span, events, ..std::mem::take(&mut self.tape.timeline) };
        let (culprit, overhead_ns) = (self.tape.culprit.take(), self.overhead_ns);
        Recording { timeline, culprit, has_overflowed, overhead_ns, duration_ns }
    }
}
