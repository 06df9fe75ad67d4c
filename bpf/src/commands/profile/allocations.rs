//! `vmtrace profile --alloc` and `--live`: which stacks allocate, and what of that survives?

use std::io::Write;
use std::rc::Rc;

use anyhow::Result;

use super::{Format, Options};
use crate::collect::sampler::allocations::{Allocations, Settings};
use crate::model::Summary;
use crate::model::allocations::{AllocationProfile, Kind};
use crate::os::Sources;
use crate::render;
use crate::render::profile::allocations;
use crate::runtime::Runtime;
use crate::runtime::provider::Vm;
use crate::session::{Period, Tracer};

pub struct Profiler<'a> {
    options: &'a Options,
    allocations: Allocations,
    sources: Sources,
}

impl<'a> Profiler<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let settings = Settings {
            most_stacks: options.max_stacks,
            follows: options.live || options.format == Format::Pprof,
            looks_at_end: true,
            is_launched: !options.trace.command.is_empty(),
        };
        Ok(Self { options, allocations: Allocations::new(settings)?, sources: Sources::default() })
    }
}

impl Tracer for Profiler<'_> {
    type Vm = Vm;

    fn subject(&self) -> String {
        "allocations".into()
    }

    fn attach(&mut self, vm: &Rc<Vm>, is_starting: bool) -> Result<()> {
        if self.options.lines {
            self.sources.add(vm.pid());
        }
        self.allocations.attach(vm, is_starting)
    }

    fn tick(&mut self) -> Result<()> {
        self.allocations.tick()
    }

    fn detach(&mut self, vm: &Vm) -> Result<()> {
        self.allocations.detach(vm)
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        let Options { live, lines, format, top, .. } = *self.options;
        let (sites, mut notes) = self.allocations.sites()?;
        notes.extend_from_slice(&period.notes);
        notes.extend(self.allocations.is_full().then(|| self.options.no_room_note()));
        let duration_ns = period.duration.as_nanos() as u64;
        let kind = if live { Kind::Live } else { Kind::Alloc };
        let profile = AllocationProfile::new(
            sites,
            kind,
            Summary { duration_ns, notes, ..Summary::default() },
        );
        match format {
            Format::Text => {
                let read_source = |function: &_| self.sources.read(function);
                Ok(allocations::write(
                    output,
                    &profile,
                    top as usize,
                    lines.then_some(&read_source),
                )?)
            }
            Format::Json => Ok(render::json(output, &allocations::Json::new(&profile))?),
            format => super::write_chart(output, format, &profile.chart()),
        }
    }
}
