//! `vmtrace timeline`: what happened, in order?

use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Result, ensure};
use vmtrace_provider::layout::{RecordKind, Slot};

use super::globs::Globs;
use crate::collect::{Recorder, Recording, Trigger};
use crate::model::timeline::{What, Window};
use crate::os::Glob;
use crate::render::{self, count, duration};
use crate::runtime::Runtime;
use crate::runtime::provider::{Request, Vm};
use crate::session::{self, Period, TraceOptions, Tracer, usage_error};

/// The longest that a slow call may go on before it counts as one that hangs.
const LONGEST_GRACE_NS: u64 = 1_000_000_000;
/// The most that is kept of what follows a slow call.
const LONGEST_AFTERMATH_NS: u64 = 100_000_000;

const EXAMPLES: &str = "Examples:
  vmtrace timeline -o trace.json -- vmlua app.lua
  vmtrace timeline -o trace.json -f handle --last 2s --over 50ms -p 4242

Open the file in Perfetto, chrome://tracing or speedscope.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Draw only the calls of functions whose name, file or FILE:LINE matches; * and ? are wildcards
    #[arg(short = 'f', long = "function", value_name = "GLOB")]
    #[arg(value_parser = Glob::parser())]
    globs: Vec<Glob>,

    /// Draw no calls, and everything else
    #[arg(long, conflicts_with = "globs")]
    no_calls: bool,

    /// Keep only this much of the latest time, as a flight recorder does
    #[arg(long, value_name = "DURATION", value_parser = session::nanoseconds)]
    last: Option<u64>,

    /// End and write as soon as a call that -f selects takes this long
    #[arg(long, value_name = "DURATION", value_parser = session::nanoseconds, requires = "globs")]
    over: Option<u64>,

    /// How many events to keep. At that many, --last drops the oldest, and any other trace ends
    #[arg(long, value_name = "N", default_value_t = 3_000_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_events: u32,

    #[command(flatten)]
    trace: TraceOptions,
}

impl Options {
    fn request(&self) -> Request {
        let mut kinds = vec![RecordKind::Event];
        kinds.extend((!self.no_calls).then_some(RecordKind::Call));
        Request { kinds, flags: Slot::LINGER, globs: self.globs.clone(), ..Request::default() }
    }

    /// The trigger leaves most of a flight recorder's window for the call and what led to it.
    fn trigger(&self) -> Option<Trigger> {
        let (over_ns, window_ns) = (self.over?, self.last.unwrap_or(u64::MAX));
        let grace_ns = (window_ns.saturating_sub(over_ns) / 2).min(LONGEST_GRACE_NS);
        Some(Trigger {
            over_ns,
            grace_ns,
            aftermath_ns: (window_ns / 10).min(LONGEST_AFTERMATH_NS),
        })
    }
}

pub fn run(options: &Options) -> ExitCode {
    if options.trace.output.is_none() {
        usage_error("a timeline is for a viewer, so it needs -o FILE, such as -o trace.json");
    }
    if options.last.is_some_and(|last| last <= options.over.unwrap_or(0)) {
        usage_error(
            "--last must be longer than 0, and than --over, or the slow call would not fit",
        );
    }
    session::trace(&options.trace, || {
        let window = Window::new(options.max_events as usize, options.last);
        let recorder = Recorder::new(options.request(), window, options.trigger())?;
        Ok(Timeline { options, recorder, globs: Globs::new(&options.globs), notes: Vec::new() })
    })
}

struct Timeline<'a> {
    options: &'a Options,
    recorder: Recorder,
    globs: Globs,
    notes: Vec<String>,
}

impl Timeline<'_> {
    /// Says why the recording ended, and what it lacks.
    fn explain(&self, recording: &Recording, lost: u64) -> Vec<String> {
        let (mut notes, span) = (Vec::new(), &recording.timeline.span);
        match (&recording.culprit, self.options.over) {
            (Some(call), _) => notes.push(format!(
                "A call of {} passed --over, at {}.",
                call.function,
                duration(call.wall_ns)
            )),
            (None, Some(over_ns)) => notes.push(format!("No call took {}.", duration(over_ns))),
            (None, None) => {}
        }
        let length_ns = span.end - span.start;
        if recording.has_overflowed && self.options.last != Some(length_ns) {
            let (which, most) = (
                if self.options.last.is_some() { "last" } else { "first" },
                self.options.max_events,
            );
            notes.push(format!(
                "Only the {which} {} fit in {} events. Select fewer calls with -f, or raise --max-events.",
                duration(length_ns),
                count(most.into())
            ));
        }
        if lost > 0 {
            notes.push(format!(
                "Events that came faster than they were read: {}. Slices named LOST mark the gaps; \
                 select fewer calls with -f.",
                count(lost)
            ));
        }
        if recording.timeline.events.is_empty() {
            notes.push("Nothing happened in that time; `vmtrace stacks` shows what waits.".into());
        }
        notes
    }
}

impl Tracer for Timeline<'_> {
    type Vm = Vm;

    fn subject(&self) -> String {
        match self.options.last {
            Some(last_ns) => format!("the last {} of events", duration(last_ns)),
            None => "events".into(),
        }
    }

    fn attach(&mut self, vm: &Rc<Vm>, is_starting: bool) -> Result<()> {
        ensure!(
            vm.measures_overhead()?,
            "pid {} is of the first release, which has no timeline: restart it with a newer VM",
            vm.pid()
        );
        let lease = self.recorder.attach(vm)?;
        if !is_starting {
            lease.await_acceptance();
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.recorder.tick();
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.recorder.is_done()
    }

    fn detach(&mut self, vm: &Vm) -> Result<()> {
        if self.recorder.lease(vm).is_some_and(|lease| lease.accepted_at() == Ok(None)) {
            self.notes.push(vm.never_woke());
        }
        self.globs.match_known_functions(vm);
        self.notes.extend(self.recorder.detach(vm));
        Ok(())
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        let (recording, mut lost) = (self.recorder.finish(), 0_u64);
        let timeline = &recording.timeline;
        for event in &timeline.events {
            match &event.what {
                What::Lost { count, .. } => lost = lost.saturating_add(*count),
                What::Call { function, .. } => self.globs.note_match(function),
                _ => {}
            }
        }
        let mut notes = [&period.notes[..], &self.notes, &self.explain(&recording, lost)].concat();
        self.globs.check(&mut notes, false)?;
        render::timeline::write(output, timeline, lost, &notes)?;

        let (events, span) =
            (timeline.events.len() as u64, timeline.span.end - timeline.span.start);
        notes.insert(0, format!("Wrote {} events over {}.", count(events), duration(span)));
        notes.extend(render::cost(recording.overhead_ns, recording.duration_ns));
        let _ = render::notes(&mut std::io::stderr(), &notes);
        Ok(())
    }
}
