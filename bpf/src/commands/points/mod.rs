//! The commands that set trace points: `log`, `count`, `span` and `coverage`; and `slow` and `errors`,
//! whose orders have no lines.
//!
//! Each gives an [`Order`] to the VMs and is the [`Reporter`] of what comes back. The VM finds the
//! lines and compiles the expressions, so what is wrong with an order is learnt from its messages.

pub mod count;
pub mod coverage;
mod distribution;
pub mod errors;
pub mod log;
mod place;
pub mod slow;
pub mod span;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use vmtrace_provider::layout::{RecordKind, Slot};
use vmtrace_provider::points::{Message, Order, Outcome, Peeker, Tally};

use super::globs::Globs;
use crate::collect::{Aggregator, check_answer};
use crate::model::{Clock, Group, Identity, Statistics, Text};
use crate::os::Glob;
use crate::render::{self, SCHEMA};
use crate::runtime::Runtime;
use crate::runtime::provider::{Lease, Request, Vm};
use crate::session::{self, Period, TraceOptions, Tracer};
use place::Search;

const MOST_ROWS: u32 = 200_000;
/// How long to wait before telling the user that a point's file is not loaded.
const PENDING_DELAY: Duration = Duration::from_millis(500);
/// Once a trace has run this long, a bad point ends it with a report, and not with only an error.
const FAIL_FAST_PERIOD: Duration = Duration::from_secs(1);
/// How often a reporter may look into the VMs.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// How many errors a second a point sends when only the first is shown.
const ERROR_RATE: u32 = 1;

/// What one command makes of a trace.
trait Reporter {
    /// Completes the line `Tracing ... in pid 42`.
    fn subject(&self) -> String;

    /// The globs of the functions whose calls are timed, if any are.
    fn globs(&self) -> &[Glob] {
        &[]
    }

    /// Reads what a VM does not send. It is called a few times a second, and once more at the end.
    fn look(&mut self, _lease: &Lease, _is_last: bool) {}

    /// Takes an event or a piece of coverage. `search` is that of the first point.
    fn receive(&mut self, _pid: i32, _message: Message, _search: Option<&Search>) {}

    /// Whether there is something to write before the end.
    fn has_news(&self) -> bool {
        false
    }

    fn write_news(&mut self, _output: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn report(&mut self, output: &mut dyn Write, results: Results<'_>) -> Result<()>;
}

/// The fields that every JSON report starts with.
#[derive(Serialize)]
struct Heading {
    schema: u32,
    duration_ns: u64,
    lost: u64,
    /// The time that the hits took from the VMs. Coverage does not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    overhead_ns: Option<u64>,
    notes: Vec<String>,
}

impl Heading {
    fn write_notes(&self, output: &mut dyn Write) -> io::Result<()> {
        let cost = self.overhead_ns.and_then(|ns| render::cost(ns, self.duration_ns));
        render::notes(output, &Vec::from_iter(self.notes.iter().cloned().chain(cost)))
    }
}

struct Results<'a> {
    heading: Heading,
    /// What is known of each point's file and line.
    searches: &'a [Search],
    /// The statistics of each outcome at each point, by pid.
    tallies: BTreeMap<(i32, Tally), Statistics>,
    /// The same, split by key. It is empty unless the order gives keys.
    groups: BTreeMap<(i32, Tally), Vec<(Group, Statistics)>>,
    /// The statistics of all the calls that the reporter's globs select.
    calls: Statistics,
    /// The first error that an expression raised.
    error: Option<Text>,
    /// The files of the functions that had run in VMs that were joined late.
    /// The files of the functions that had run before the trace, each as a nameless function.
    known_files: &'a BTreeSet<Identity>,
}

impl Results<'_> {
    fn count(&self, pid: i32, point: usize, outcome: Outcome) -> u64 {
        let found = self.tallies.get(&(pid, Tally { point: point as u16, outcome }));
        found.map_or(0, |statistics| statistics.histogram.count())
    }

    /// The statistics of the hits of a point that were done, for each key and the most frequent first.
    fn done(&self, pid: i32, point: usize) -> Vec<(Group, Statistics)> {
        let key = (pid, Tally { point: point as u16, outcome: Outcome::Done });
        let whole = || Vec::from_iter(self.tallies.get(&key).map(|all| (Group::All, all.clone())));
        let mut groups = self.groups.get(&key).cloned().unwrap_or_else(whole);
        groups.sort_by_cached_key(|(group, it)| (Reverse(it.histogram.count()), group.clone()));
        groups
    }

    /// Counts the hits with this outcome, in all VMs and at all points.
    fn total(&self, outcome: Outcome) -> u64 {
        let found = self.tallies.iter().filter(|((_, tally), _)| tally.outcome == outcome);
        found.fold(0, |sum, (_, statistics)| sum.saturating_add(statistics.histogram.count()))
    }

    /// Counts the failed hits and adds a note on them, for a command that does not show each error.
    fn note_errors(&mut self) -> u64 {
        let errors = self.total(Outcome::Failed);
        if errors > 0 {
            let first = self.error.as_ref().map(|error| format!(" The first error: {error}"));
            let (errors, first) = (render::count(errors), first.unwrap_or_default());
            self.heading
                .notes
                .push(format!("Hits at which an expression failed: {errors}.{first}"));
        }
        errors
    }
}

/// Parses an expression, as far as that can be done without a VM.
pub fn expression(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("give a Lua expression"),
        text if text.starts_with("--") => {
            Err("give a Lua expression; this is a comment in Lua, and no option here")
        }
        _ => Ok(text.to_owned()),
    }
}

fn trace(options: &TraceOptions, order: Order, reporter: impl Reporter) -> ExitCode {
    let payload = order.encode();
    if payload.len() > Slot::PAYLOAD_SIZE {
        session::usage_error(&format!(
            "the points and expressions exceed {} bytes; ask for less, or start a second tracer",
            Slot::PAYLOAD_SIZE
        ));
    }
    session::trace(options, || {
        let globs = reporter.globs().to_vec();
        let mut request = Request { kinds: vec![RecordKind::Custom], flags: 0, globs, payload };
        if !request.globs.is_empty() {
            request.kinds.push(RecordKind::Call);
            request.flags = Slot::LINGER;
        }
        // The only tallies of coverage are those of losses.
        let most_rows = if order.coverage { 0 } else { MOST_ROWS };
        let aggregator = Aggregator::new(request, Clock::Wall, most_rows)?;
        Ok(Points {
            globs: Globs::new(reporter.globs()),
            reporter,
            is_coverage: order.coverage,
            looked_at: Instant::now(),
            aggregator,
            searches: order.points.iter().map(Search::new).collect(),
            vms: HashMap::new(),
            known_files: BTreeSet::new(),
            started: Instant::now(),
            remind_at: None,
            duration: Duration::ZERO,
            garbled: 0,
            error: None,
            notes: Vec::new(),
        })
    })
}

struct Points<R> {
    reporter: R,
    aggregator: Aggregator,
    is_coverage: bool,
    globs: Globs,
    looked_at: Instant,
    searches: Vec<Search>,
    /// Each VM by its number.
    vms: HashMap<u32, Attached>,
    known_files: BTreeSet<Identity>,
    started: Instant,
    /// When to say which points are still pending.
    remind_at: Option<Instant>,
    duration: Duration,
    garbled: u64,
    error: Option<Text>,
    notes: Vec<String>,
}

struct Attached {
    vm: Rc<Vm>,
    outbox: Option<Peeker>,
    has_answered: bool,
}

impl<R: Reporter> Points<R> {
    fn read_messages(&mut self) -> Result<()> {
        // What waits in an outbox refers to what was sent before, so it is read first and used last.
        let peek = |(number, attached): (&u32, &mut Attached)| {
            Some((*number, attached.outbox.as_mut()?.news(&attached.vm.process.memory).ok()?))
        };
        let waiting: Vec<_> = self.vms.iter_mut().filter_map(peek).collect();
        for (number, message) in self.aggregator.take_messages() {
            self.receive(number, message)?;
        }
        waiting.iter().try_for_each(|(number, packet)| self.unpack(*number, packet))?;
        if self.started.elapsed() < FAIL_FAST_PERIOD { self.check_searches() } else { Ok(()) }
    }

    fn check_searches(&self) -> Result<()> {
        self.searches.iter().try_for_each(Search::check)
    }

    fn unpack(&mut self, number: u32, mut packet: &[u8]) -> Result<()> {
        while let Some(message) = Message::take_from(&mut packet) {
            self.receive(number, message)?;
        }
        self.garbled += u64::from(!packet.is_empty());
        Ok(())
    }

    fn receive(&mut self, number: u32, message: Message) -> Result<()> {
        let Some(attached) = self.vms.get_mut(&number) else { return Ok(()) };
        attached.has_answered = true;
        let pid = attached.vm.pid();
        check_answer(pid, &message)?;
        match message {
            Message::Ready => {}
            Message::Outbox { address } => attached.outbox = Some(Peeker::new(address as usize)),
            Message::ValuesWithheld => self.notes.push(format!(
                "Pid {pid} shows no values, as it was started with VMLUA_TRACE_EXPRESSIONS=off."
            )),
            Message::Matched { point, file, finding } => {
                match self.searches.get_mut(point as usize) {
                    Some(search) => search.note(pid, &file, finding),
                    None => self.garbled += 1,
                }
            }
            Message::Namesake { path } => {
                self.searches.iter_mut().for_each(|search| search.note_namesake(&(&path).into()));
            }
            message => {
                if let Message::Event { values: Err(error), .. } = &message {
                    self.error.get_or_insert_with(|| error.into());
                }
                self.reporter.receive(pid, message, self.searches.first());
            }
        }
        Ok(())
    }

    /// Lists the reasons why points were never set, each reason once.
    fn problems(&self) -> Vec<String> {
        let mut problems: Vec<_> = self.searches.iter().filter_map(Search::problem).collect();
        problems.dedup();
        problems
    }
}

impl<R: Reporter> Tracer for Points<R> {
    type Vm = Vm;

    fn subject(&self) -> String {
        self.reporter.subject()
    }

    fn attach(&mut self, vm: &Rc<Vm>, is_starting: bool) -> Result<()> {
        vm.require_points()?;
        let lease = self.aggregator.attach(vm)?;
        self.vms
            .insert(vm.number(), Attached { vm: vm.clone(), outbox: None, has_answered: false });
        if !is_starting {
            lease.await_acceptance();
            let known = vm.reader().and_then(|mut reader| reader.identities()).unwrap_or_default();
            self.known_files.extend(known.into_iter().map(|identity| Identity {
                file: identity.file,
                path: identity.path,
                ..Identity::default()
            }));
            self.searches.iter_mut().for_each(|search| search.note_known(&self.known_files));
            self.remind_at = Some(Instant::now() + PENDING_DELAY);
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.read_messages()?;
        if self.looked_at.elapsed() >= LOOK_INTERVAL {
            self.aggregator.leases().for_each(|lease| self.reporter.look(lease, false));
            self.looked_at = Instant::now();
        }
        if self.vms.values().all(|vm| !vm.has_answered) {
            self.remind_at = self.remind_at.map(|_| Instant::now() + PENDING_DELAY);
        } else if self.remind_at.take_if(|due| Instant::now() >= *due).is_some() {
            let mut pending: Vec<_> = self.searches.iter().filter_map(Search::pending).collect();
            pending.dedup();
            pending.iter().for_each(|line| say!("{line}"));
        }
        self.aggregator.tick()
    }

    fn is_done(&self) -> bool {
        self.check_searches().is_err()
    }

    fn has_news(&self) -> bool {
        self.reporter.has_news()
    }

    fn detach(&mut self, vm: &Vm) -> Result<()> {
        // The VM frees its outbox when the lease ends. The first read may only learn its address.
        self.read_messages()?;
        self.read_messages()?;
        self.vms.entry(vm.number()).and_modify(|attached| attached.outbox = None);
        let lease = self.aggregator.leases().find(|lease| lease.vm.number() == vm.number());
        lease.inspect(|lease| self.reporter.look(lease, true));
        self.globs.match_known_functions(vm);
        let effect =
            if self.is_coverage { " Lines that ran just before may show as not run." } else { "" };
        self.notes.extend(self.aggregator.detach(vm)?.map(|note| note + effect));
        self.read_messages()?;
        if self.vms.remove(&vm.number()).is_some_and(|attached| !attached.has_answered) {
            self.notes.push(vm.never_woke());
        }
        Ok(())
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        self.notes.extend_from_slice(&period.notes);
        self.duration += period.duration;
        self.reporter.write_news(output)?;
        if !period.is_last {
            return Ok(());
        }
        if !self.searches.is_empty() && !self.searches.iter().any(Search::is_set) {
            self.notes.iter().for_each(|note| say!("{note}"));
            return self.conclude();
        }
        let aggregates = self.aggregator.collect()?;
        let (mut tallies, mut lost) =
            (BTreeMap::<_, Statistics>::new(), aggregates.lost + self.garbled);
        let (mut groups, mut calls) = (BTreeMap::<_, Vec<_>>::new(), Statistics::default());
        for (key, statistics) in aggregates.rows {
            match key.tally().filter(|tally| tally.outcome != Outcome::Lost) {
                Some(tally) => {
                    tallies.entry((key.os_pid, tally)).or_default().merge(&statistics);
                    if key.group != Group::All {
                        groups
                            .entry((key.os_pid, tally))
                            .or_default()
                            .push((key.group, statistics));
                    }
                }
                None if key.kind == RecordKind::Call as u32 => {
                    self.globs.note_match(&key.identity);
                    calls.merge(&statistics);
                }
                None => lost = lost.saturating_add(statistics.histogram.count()),
            }
        }
        let (lost, mut notes) =
            (lost.saturating_add(self.aggregator.lost_messages()?), self.notes.clone());
        if lost > 0 {
            notes.push(format!(
                "Lost for want of room: {}. The report is incomplete; narrow the trace, and keep \
                 its output flowing.",
                render::count(lost)
            ));
        }
        notes.extend(self.problems().iter().map(|problem| format!("Not set: {problem}.")));
        notes.extend(self.searches.iter().filter_map(Search::mixture));
        self.globs.check(&mut notes, lost == 0)?;
        let duration_ns = self.duration.as_nanos() as u64;
        let overhead_ns = (!self.is_coverage).then_some(aggregates.overhead_ns);
        let heading = Heading { schema: SCHEMA, duration_ns, lost, overhead_ns, notes };
        let (searches, error) = (&self.searches, self.error.take());
        let known_files = &self.known_files;
        self.reporter.report(
            output,
            Results { heading, searches, tallies, groups, calls, error, known_files },
        )
    }

    fn conclude(&self) -> Result<()> {
        self.check_searches()?;
        let problems = self.problems();
        ensure!(problems.is_empty(), problems.join("\nvmtrace: "));
        Ok(())
    }
}
