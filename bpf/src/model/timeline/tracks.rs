//! Turns events into tracks: one for each coroutine, and one for each worker.
//!
//! A coroutine's track has its calls, and inside those its waits, pauses and moments. A worker's
//! track says which coroutine it ran. The first events may end something whose beginning was not
//! seen, and that is drawn from the start of the timeline.

use std::rc::Rc;

use foldhash::HashMap;

use super::nesting::nest;
use super::{Ending, Event, Switch, Timeline, What};
use crate::model::Identity;

/// Why a coroutine is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Yielded,
    /// A coroutine that it has resumed is running.
    Resuming,
    Receive,
    Sleep,
    Join,
    Worker,
    /// The state has returned to the program that hosts it.
    Host,
    /// The process was off its worker when the timeline began.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum Content<'a> {
    Event(&'a Event),
    Wait(Wait),
    /// A worker runs the coroutine whose track has this index.
    Run(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    pub start: u64,
    pub end: u64,
    pub content: Content<'a>,
}

#[derive(Clone, Debug)]
pub enum Owner {
    /// The worker with this index in [`Timeline::workers`].
    Worker(u32),
    Coroutine {
        process: u64,
        id: u64,
        body: Option<Rc<Identity>>,
    },
}

pub struct Track<'a> {
    pub vm: u32,
    pub os_pid: i32,
    pub owner: Owner,
    /// Each slice follows those that it is in.
    pub slices: Vec<Slice<'a>>,
    /// The slice that has begun, and whose end is yet to come.
    open: Option<(u64, Content<'a>)>,
    /// While nothing is known of what the owner does: since when.
    unknown_since: Option<u64>,
}

#[derive(Default)]
struct Process {
    name: Option<Rc<Identity>>,
    /// The track of the coroutine that it ran last.
    track: Option<usize>,
    /// When it was spawned or ended, if that is on the timeline.
    spawned_at: Option<u64>,
    ended_at: Option<u64>,
}

#[derive(Default)]
struct Message {
    sent_at: Option<u64>,
    received_at: Option<u64>,
}

pub struct Tracks<'a> {
    timeline: &'a Timeline,
    /// Those of the workers come first, in their order.
    pub all: Vec<Track<'a>>,
    /// The index of each coroutine's track, by VM, process and id.
    coroutines: HashMap<(u32, u64, u64), usize>,
    processes: HashMap<(u32, u64), Process>,
    messages: HashMap<(u32, u64), Message>,
    /// When the latest loss of events began.
    lost_at: u64,
}

impl<'a> Tracks<'a> {
    pub fn of(timeline: &'a Timeline) -> Self {
        let mut tracks = Self {
            timeline,
            all: Vec::new(),
            coroutines: HashMap::default(),
            processes: HashMap::default(),
            messages: HashMap::default(),
            lost_at: 0,
        };
        for index in 0..timeline.workers.len() as u32 {
            tracks.add_track(index, Owner::Worker(index));
        }
        // A send does not name its coroutine, and may be the first that is heard of its process.
        for event in timeline.events.iter().filter(|event| event.coroutine != 0) {
            if tracks.process(event, event.process).track.is_none() {
                let id = match event.what {
                    What::Switch { from, .. } => from,
                    What::Create { .. } => continue,
                    _ => event.coroutine,
                };
                tracks.process(event, event.process).track = Some(tracks.track_of(event, id));
            }
        }
        timeline.events.iter().for_each(|event| tracks.add(event));
        for index in 0..tracks.all.len() {
            let ended_at = match tracks.all[index] {
                Track { vm, owner: Owner::Coroutine { process, .. }, .. } => {
                    tracks.processes.get(&(vm, process)).and_then(|process| process.ended_at)
                }
                _ => None,
            };
            tracks.close(index, ended_at.unwrap_or(timeline.span.end));
            nest(&mut tracks.all[index].slices);
        }
        tracks
    }

    /// The registered name of a process, or else its function.
    pub fn process_name(&self, vm: u32, process: u64) -> Option<&Identity> {
        let seen = self.processes.get(&(vm, process)).and_then(|process| process.name.as_deref());
        self.timeline.survivors.get(&(vm, process)).map(|name| &**name).or(seen)
    }

    /// The time from a message's send to its receive, if both are on the timeline.
    pub fn latency_ns(&self, vm: u32, message: u64) -> Option<u64> {
        let Message { sent_at, received_at } = self.messages.get(&(vm, message))?;
        Some((*received_at)?.saturating_sub((*sent_at)?))
    }

    fn add_track(&mut self, worker: u32, owner: Owner) -> usize {
        let super::Worker { vm, os_pid } = self.timeline.workers[worker as usize];
        let unknown_since = Some(self.timeline.span.start);
        self.all.push(Track { vm, os_pid, owner, slices: Vec::new(), open: None, unknown_since });
        self.all.len() - 1
    }

    fn vm_of(&self, event: &Event) -> u32 {
        self.timeline.workers[event.worker as usize].vm
    }

    fn process(&mut self, event: &Event, id: u64) -> &mut Process {
        self.processes.entry((self.vm_of(event), id)).or_default()
    }

    /// The track of a coroutine of the event's process.
    fn track_of(&mut self, event: &Event, id: u64) -> usize {
        let key = (self.vm_of(event), event.process, id);
        let last = if id == 0 { self.process(event, event.process).track } else { None };
        last.or_else(|| self.coroutines.get(&key).copied()).unwrap_or_else(|| {
            let owner = Owner::Coroutine { process: event.process, id, body: None };
            let index = self.add_track(event.worker, owner);
            self.coroutines.insert(key, index);
            index
        })
    }

    fn name_track(&mut self, track: usize, name: Option<&Rc<Identity>>) {
        if let Owner::Coroutine { body: body @ None, .. } = &mut self.all[track].owner {
            *body = name.cloned();
        }
    }

    fn draw(&mut self, track: usize, start: u64, end: u64, content: Content<'a>) {
        let start = start.max(self.timeline.span.start).min(end);
        self.all[track].slices.push(Slice { start, end, content });
    }

    fn open(&mut self, track: usize, at: u64, content: Content<'a>) {
        self.close(track, at);
        self.all[track].open = Some((at, content));
    }

    fn close(&mut self, track: usize, at: u64) {
        self.all[track].unknown_since = None;
        if let Some((start, content)) = self.all[track].open.take().filter(|open| open.0 < at) {
            self.draw(track, start, at, content);
        }
    }

    /// Ends a coroutine's wait. If it began before the timeline, it is taken to be `wait`.
    fn end_wait(&mut self, track: usize, at: u64, wait: Wait) {
        if let Some(since) = self.all[track].unknown_since {
            self.open(track, since, Content::Wait(wait));
        }
        self.close(track, at);
    }

    /// Notes that the event's worker is running the coroutine of `track`.
    fn note_running(&mut self, event: &Event, track: usize) {
        // A wait is still open only if the event that ended it was lost.
        self.close(track, self.lost_at);
        let worker = event.worker as usize;
        if !matches!(self.all[worker].open, Some((_, Content::Run(running))) if running == track) {
            let since = self.all[worker].unknown_since.unwrap_or(event.at);
            self.open(worker, since, Content::Run(track));
            self.process(event, event.process).track = Some(track);
        }
    }

    fn add(&mut self, event: &'a Event) {
        let (at, worker, content) = (event.at, event.worker as usize, Content::Event(event));
        if let What::Lost { start, .. } = event.what {
            self.close(worker, start);
            self.draw(worker, start, at, content);
            (self.all[worker].unknown_since, self.lost_at) = (Some(at), start);
            return;
        }
        let track = self.track_of(event, event.coroutine);
        match &event.what {
            What::Call { start, ending: Ending::Closed | Ending::Unfinished, .. } => {
                self.close(track, at);
                self.draw(track, *start, at, content);
            }
            What::Call { start, .. } | What::Gc { start, .. } | What::Load { start, .. } => {
                self.note_running(event, track);
                self.draw(track, *start, at, content);
            }
            What::Create { body } => {
                self.close(track, at);
                self.name_track(track, Some(body));
            }
            What::Switch { from, why, body } => {
                let left = self.track_of(event, *from);
                self.note_running(event, left);
                let (resumed, ended) = match why {
                    Switch::Resume => (track, Wait::Yielded),
                    Switch::Yield | Switch::End => (left, Wait::Resuming),
                };
                self.name_track(resumed, body.as_ref());
                match why {
                    Switch::Resume => self.open(left, at, Content::Wait(Wait::Resuming)),
                    Switch::Yield => self.open(left, at, Content::Wait(Wait::Yielded)),
                    Switch::End => {}
                }
                self.end_wait(track, at, ended);
                self.note_running(event, track);
            }
            What::Scheduled { waited_ns, name } => {
                let process = self.process(event, event.process);
                process.name = name.clone().or(process.name.take());
                let spawned_at = process.spawned_at.take();
                let woken_at = match self.all[track].open {
                    Some((since, Content::Wait(Wait::Worker))) => since,
                    Some((since, _)) => at.saturating_sub(*waited_ns).max(since),
                    None => spawned_at.unwrap_or(at.saturating_sub(*waited_ns)),
                };
                if spawned_at.is_none() {
                    self.end_wait(track, woken_at, Wait::Unknown);
                }
                self.open(track, woken_at, Content::Wait(Wait::Worker));
                self.close(track, at);
                self.close(worker, at);
                self.note_running(event, track);
            }
            What::Unscheduled(wait) => {
                self.note_running(event, track);
                self.close(worker, at);
                if let Some(wait) = wait {
                    self.open(track, at, Content::Wait(*wait));
                }
            }
            moment => {
                self.note_moment(event, moment);
                self.draw(track, at, at, content);
            }
        }
    }

    fn note_moment(&mut self, event: &Event, what: &What) {
        let vm = self.vm_of(event);
        match what {
            What::Spawn { child, entry } => {
                let child = self.process(event, *child);
                (child.name, child.spawned_at) = (Some(entry.clone()), Some(event.at));
            }
            What::Exit { .. } => self.process(event, event.process).ended_at = Some(event.at),
            What::Send { message, .. } => {
                self.messages.entry((vm, *message)).or_default().sent_at = Some(event.at);
            }
            What::Receive { message, .. } => {
                self.messages.entry((vm, *message)).or_default().received_at = Some(event.at);
            }
            _ => {}
        }
    }
}
