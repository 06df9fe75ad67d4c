//! `vmtrace profile` of CPU time or wall time.

use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Format, Options};
use crate::collect::Observer;
use crate::collect::sampler::Settings;
use crate::model::profile::{Profile, Tally};
use crate::model::{MAX_DEPTH, View};
use crate::os::Sources;
use crate::render;
use crate::render::profile::table;
use crate::runtime::Runtime;
use crate::session::{Period, Tracer};

pub struct Profiler<'a> {
    options: &'a Options,
    observer: Observer,
    tally: Tally,
    sources: Sources,
}

impl<'a> Profiler<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let Options { lines, coroutines, native, format, .. } = *options;
        let view = View { lines: lines || format == Format::Pprof, coroutines, native };
        let settings = Settings {
            period: Duration::from_secs(1) / options.hz,
            cpu_depth: MAX_DEPTH,
            wait_depth: options.is_wall().then_some(MAX_DEPTH),
            by_process: false,
            most_stacks: options.max_stacks,
            view,
        };
        Ok(Self {
            options,
            observer: Observer::new(settings)?,
            tally: Tally::new(options.max_stacks as usize, view),
            sources: Sources::default(),
        })
    }
}

impl Tracer for Profiler<'_> {
    type Vm = dyn Runtime;

    fn subject(&self) -> String {
        let time = if self.options.is_wall() { "wall" } else { "CPU" };
        format!("{time} time at {} Hz", self.options.hz)
    }

    fn attach(&mut self, vm: &Rc<dyn Runtime>, is_starting: bool) -> Result<()> {
        if self.options.lines {
            self.sources.add(vm.pid());
        }
        self.observer.attach(vm, is_starting)
    }

    fn tick(&mut self) -> Result<()> {
        self.tally.add_observations(self.observer.tick()?);
        Ok(())
    }

    fn next_tick(&self) -> Option<Instant> {
        self.observer.next_tick()
    }

    fn detach(&mut self, vm: &Self::Vm) -> Result<()> {
        self.observer.detach(vm)
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        let Options { hz, format, top, .. } = *self.options;
        let (observations, mut summary) = self.observer.finish()?;
        self.tally.add_observations(observations);
        summary.notes.extend_from_slice(&period.notes);
        if self.tally.has("[too many stacks]") {
            summary.notes.push(self.options.no_room_note());
        }
        let profile = Profile::new(&self.tally, self.options.is_wall(), hz, summary);
        match format {
            Format::Text => {
                let read_source = |function: &_| self.sources.read(function);
                Ok(table::write(output, &profile, &self.tally, top as usize, &read_source)?)
            }
            Format::Json => Ok(render::json(output, &table::Json::new(&profile, &self.tally))?),
            format => super::write_chart(output, format, &profile.chart()),
        }
    }
}
