//! The profiles of `--profiles`.
//!
//! Each CPU profile has a sampler of its own, which exists only while it is being taken.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::fleet::Fleet;
use super::heap_profile::HeapProfile;
use super::http::{Scrape, THREADS};
use super::pages::Response;
use crate::collect::Observer;
use crate::collect::sampler::Settings;
use crate::model::allocations::Kind;
use crate::model::profile::{Profile, Tally};
use crate::model::{MAX_DEPTH, View};
use crate::os::is_gone;
use crate::render::profile::pprof;
use crate::runtime::Runtime;

/// Each waiting client has a thread of the server, and `/metrics` keeps the others.
const MOST_AT_ONCE: usize = THREADS / 2;
pub const MOST_STACKS: u32 = 50_000;
const HZ: u32 = 99;
const SETTINGS: Settings = Settings {
    period: Duration::from_nanos(1_000_000_000 / HZ as u64),
    cpu_depth: MAX_DEPTH,
    wait_depth: None,
    by_process: false,
    most_stacks: MOST_STACKS,
    view: View { lines: true, ..View::FUNCTIONS },
};

pub struct Profiles {
    /// The CPU profiles that clients are waiting for.
    recordings: Vec<(Scrape, Recording)>,
    heap: HeapProfile,
}

struct Recording {
    observer: Observer,
    tally: Tally,
    /// The VMs that it has met and that the fleet still has, by their numbers.
    vms: HashMap<u32, Rc<dyn Runtime>>,
    length: Duration,
    /// It is set after the first attaches, which may have to load a program.
    end: Option<Instant>,
    notes: Vec<String>,
}

impl Profiles {
    /// Fails if this machine cannot sample, so that no client has to find that out.
    pub fn new() -> Result<Self> {
        Observer::new(SETTINGS)?;
        Ok(Self { recordings: Vec::new(), heap: HeapProfile::new()? })
    }

    pub fn answer_with_heap(&mut self, scrape: Scrape, kind: Kind) {
        scrape.answer(self.heap.write(kind).map_or_else(|error| failure(&error), Response::pprof));
    }

    pub fn begin(&mut self, scrape: Scrape, length: Duration) {
        if self.recordings.len() >= MOST_AT_ONCE {
            let reason = format!("{MOST_AT_ONCE} profiles are being taken: wait for one to end.");
            return scrape.answer(Response::refusal("429 Too Many Requests", &reason));
        }
        match Recording::new(length) {
            Ok(recording) => self.recordings.push((scrape, recording)),
            Err(error) => scrape.answer(failure(&error)),
        }
    }

    /// Answers the clients whose time has come. Call it every few milliseconds.
    pub fn tick(&mut self, fleet: &Fleet) -> Result<()> {
        for (scrape, mut recording) in std::mem::take(&mut self.recordings) {
            match recording.tick(fleet) {
                Ok(None) if scrape.is_abandoned() => {}
                Ok(None) => self.recordings.push((scrape, recording)),
                Ok(Some(profile)) => scrape.answer(Response::pprof(profile)),
                Err(error) => scrape.answer(failure(&error)),
            }
        }
        self.heap.tick(fleet)
    }
}

fn failure(error: &anyhow::Error) -> Response {
    Response::refusal("500 Internal Server Error", &format!("{error:#}"))
}

impl Recording {
    fn new(length: Duration) -> Result<Self> {
        Ok(Self {
            observer: Observer::new(SETTINGS)?,
            tally: Tally::new(SETTINGS.most_stacks as usize, SETTINGS.view),
            vms: HashMap::new(),
            length,
            end: None,
            notes: Vec::new(),
        })
    }

    /// Returns the profile once it is complete.
    fn tick(&mut self, fleet: &Fleet) -> Result<Option<Vec<u8>>> {
        let is_over = self.end.is_some_and(|end| Instant::now() >= end);
        for (_, vm) in self.vms.extract_if(|_, vm| is_over || !fleet.has(&**vm)) {
            self.observer.detach(&*vm)?;
        }
        if is_over {
            return self.finish().map(Some);
        }
        for vm in fleet.vms() {
            if self.vms.insert(vm.number(), vm.clone()).is_none()
                && let Err(error) = self.observer.attach(vm, false)
                && !is_gone(&error)
            {
                self.notes.push(format!("Pid {} is missing: {error:#}.", vm.pid()));
            }
        }
        self.end.get_or_insert_with(|| Instant::now() + self.length);
        self.tally.add_observations(self.observer.tick()?);
        Ok(None)
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        let (observations, mut summary) = self.observer.finish()?;
        self.tally.add_observations(observations);
        summary.notes.append(&mut self.notes);
        let mut bytes = Vec::new();
        pprof::write(&mut bytes, &Profile::new(&self.tally, false, HZ, summary).chart())?;
        Ok(bytes)
    }
}
