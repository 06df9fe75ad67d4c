//! A timeline in Chrome's trace event format, which Perfetto and speedscope read too.
//!
//! An OS process is a process there, and a track is a thread. Every slice is a complete event, and
//! a moment is one of no length, as an arrow can start and end only on a slice.

use std::io::{self, Write};
use std::rc::Rc;

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::{SCHEMA, count};
use crate::model::Identity;
use crate::model::timeline::{Content, Ending, Owner, Slice, Timeline, Track, Tracks, Wait, What};

/// One entry of `traceEvents`. Times are in microseconds.
#[derive(Default, Serialize)]
struct Entry<'a> {
    ph: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: i32,
    tid: usize,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    /// What the two ends of an arrow share.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    /// `e` ends an arrow on the slice that is there, and not on the next.
    #[serde(skip_serializing_if = "str::is_empty")]
    bp: &'a str,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
}

pub fn write(
    output: &mut dyn Write,
    timeline: &Timeline,
    lost: u64,
    notes: &[String],
) -> io::Result<()> {
    let tracks = Tracks::of(timeline);
    let (duration_ns, notes) = (timeline.span.end - timeline.span.start, json!(notes));
    write!(
        output,
        r#"{{"schema":{SCHEMA},"duration_ns":{duration_ns},"lost":{lost},"notes":{notes},"traceEvents":["#
    )?;
    let mut writer = Writer {
        output: io::BufWriter::with_capacity(1 << 16, output),
        separator: "\n",
        origin: timeline.span.start,
        track_names: track_names(&tracks),
        tracks: &tracks,
        function_names: HashMap::default(),
        arrows: HashMap::default(),
    };
    writer.write_tracks()?;
    writeln!(writer.output, "\n]}}")?;
    writer.output.flush()
}

/// Workers are numbered from 1 in each VM. A coroutine is named after its body, and a main one after its
/// process. Numbers are in brackets, as Perfetto puts that of the track after its name.
fn track_names(tracks: &Tracks<'_>) -> Vec<Rc<str>> {
    let mut workers: HashMap<u32, u32> = HashMap::default();
    let mut name = |track: &Track<'_>| match &track.owner {
        Owner::Worker(_) => {
            let number = workers.entry(track.vm).or_default();
            // A worker without slices is not drawn, and takes no number.
            *number += u32::from(!track.slices.is_empty());
            format!("scheduler (worker {number})")
        }
        Owner::Coroutine { process, id, body: Some(body) } => {
            format!("{} (process {process}, coroutine {id})", body.name)
        }
        Owner::Coroutine { process, .. } => process_label(tracks, track.vm, *process),
    };
    tracks.all.iter().map(|track| name(track).into()).collect()
}

fn process_label(tracks: &Tracks<'_>, vm: u32, process: u64) -> String {
    match tracks.process_name(vm, process) {
        Some(identity) => format!("{} (process {process})", identity.name),
        None => format!("(process {process})"),
    }
}

struct Writer<'a, W> {
    output: W,
    separator: &'static str,
    origin: u64,
    tracks: &'a Tracks<'a>,
    track_names: Vec<Rc<str>>,
    function_names: HashMap<*const Identity, Rc<str>>,
    /// The id of each message's arrow, by VM and message.
    arrows: HashMap<(u32, u64), u64>,
}

impl<W: Write> Writer<'_, W> {
    fn write_entry(&mut self, entry: &Entry<'_>) -> io::Result<()> {
        self.output.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut self.output, entry)?)
    }

    /// Viewers order threads by their ids, so workers get the first, and then processes in turn.
    fn write_tracks(&mut self) -> io::Result<()> {
        let all = self.tracks.all.iter().zip(self.track_names.clone());
        let mut drawn: Vec<_> = all.filter(|(track, _)| !track.slices.is_empty()).collect();
        drawn.sort_by_key(|(track, _)| match track.owner {
            Owner::Worker(index) => (track.os_pid, track.vm, 0, index.into()),
            Owner::Coroutine { process, id, .. } => (track.os_pid, track.vm, process, id),
        });
        let mut last_pid = None;
        for (tid, (track, name)) in (1..).zip(drawn) {
            let pid = track.os_pid;
            let about = |name, args| Entry { ph: "M", name, pid, tid, args, ..Entry::default() };
            if last_pid.replace(pid) != Some(pid) {
                self.write_entry(&about("process_name", json!({"name": "VM"})))?;
            }
            self.write_entry(&about("thread_name", json!({"name": *name})))?;
            self.write_entry(&about("thread_sort_index", json!({"sort_index": tid})))?;
            track.slices.iter().try_for_each(|slice| self.write_slice(track, tid, slice))?;
        }
        Ok(())
    }

    fn write_slice(&mut self, track: &Track<'_>, tid: usize, slice: &Slice<'_>) -> io::Result<()> {
        let (cat, name, args) = match slice.content {
            Content::Event(event) => self.describe(track.vm, &event.what),
            Content::Wait(wait) => ("wait", wait_name(wait).into(), Value::Null),
            Content::Run(track) => ("run", self.track_names[track].clone(), Value::Null),
        };
        let (pid, ts) = (track.os_pid, (slice.start - self.origin) as f64 / 1000.0);
        let here = || Entry { cat, pid, tid, ts, ..Entry::default() };
        let dur = Some((slice.end - slice.start) as f64 / 1000.0);
        self.write_entry(&Entry { ph: "X", name: &name, dur, args, ..here() })?;

        let Content::Event(event) = slice.content else { return Ok(()) };
        let (message, ph, bp) = match event.what {
            What::Send { message, .. } => (message, "s", ""),
            What::Receive { message, .. } => (message, "f", "e"),
            _ => return Ok(()),
        };
        if self.tracks.latency_ns(track.vm, message).is_some() {
            let next = self.arrows.len() as u64 + 1;
            let id = Some(*self.arrows.entry((track.vm, message)).or_insert(next));
            self.write_entry(&Entry { ph, name: "message", id, bp, ..here() })?;
        }
        Ok(())
    }

    /// The category, name and arguments of an event's slice.
    fn describe(&mut self, vm: u32, what: &What) -> (&'static str, Rc<str>, Value) {
        let process = |id: &u64| process_label(self.tracks, vm, *id);
        let (category, name, arguments) = match what {
            What::Call { function, ending, .. } => {
                let name = self.function_names.entry(Rc::as_ptr(function));
                let name = name.or_insert_with(|| function.to_string().into()).clone();
                let ended = ending_name(*ending).map(|ending| json!({"ended": ending}));
                return ("call", name, ended.unwrap_or_default());
            }
            What::Gc { kind, freed_bytes, .. } => {
                ("gc", format!("GC {}", kind.name()), json!({"freed_bytes": freed_bytes}))
            }
            What::Load { file, .. } => ("load", "compile".into(), json!({"file": **file})),
            What::Spawn { child, .. } => {
                ("process", "spawn".into(), json!({"child": process(child)}))
            }
            What::Exit { status, reason } => {
                ("process", "exit".into(), json!({"status": status, "reason": reason}))
            }
            What::Send { to, bytes, .. } => {
                ("message", "send".into(), json!({"to": process(to), "bytes": bytes}))
            }
            What::Receive { message, from, bytes } => {
                let latency_ns = self.tracks.latency_ns(vm, *message);
                let arguments =
                    json!({"from": process(from), "bytes": bytes, "latency_ns": latency_ns});
                ("message", "receive".into(), arguments)
            }
            What::Error(error) => {
                let (file, line) = (&error.function.file, error.line);
                let arguments = json!({"file": file, "line": line, "message": error.message});
                ("error", "error raised".into(), arguments)
            }
            What::User(event) => {
                let arguments = json!({"text": event.text, "number": event.number});
                ("user", event.label.escaped(|_| false), arguments)
            }
            What::Lost { count: lost, .. } => {
                ("lost", format!("LOST {} events", count(*lost)), json!({"count": lost}))
            }
            What::Create { .. }
            | What::Switch { .. }
            | What::Scheduled { .. }
            | What::Unscheduled(_) => unreachable!("these only begin and end other slices"),
        };
        (category, name.into(), arguments)
    }
}

fn wait_name(wait: Wait) -> &'static str {
    match wait {
        Wait::Yielded => "yielded",
        Wait::Resuming => "in another coroutine",
        Wait::Receive => "waiting for a message",
        Wait::Sleep => "sleeping",
        Wait::Join => "joining",
        Wait::Worker => "waiting for a worker",
        Wait::Host => "in the host",
        Wait::Unknown => "waiting",
    }
}

fn ending_name(ending: Ending) -> Option<&'static str> {
    match ending {
        Ending::Return => None,
        Ending::Error => Some("error"),
        Ending::TailCall => Some("tail call"),
        Ending::Closed => Some("closed"),
        Ending::Unfinished => Some("not yet"),
    }
}
