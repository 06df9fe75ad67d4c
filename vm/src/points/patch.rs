//! The traps in one copy of a function's code, and what happens when one is hit.
//!
//! A trap goes on each instruction at which a watched line can start. Where control can also arrive
//! without starting the line, as at the body of a loop that is written on one line, it matters
//! which instruction ran last. So each one that can lead there gets a trap too, and every trap
//! leaves its position in the frame.

use std::cell::RefCell;
use std::sync::Arc;

use vmtrace_provider::points::Action;

use super::coverage;
use super::expression::{Call, Compiled, Scope};
use super::files::File;
use super::lines::{self, Arrival};
use super::loops::Turns;
use super::tracer::Tracer;
use crate::core::lock;
use crate::core::{Code, Gc, Header, Stopped, TrapHandler};
use crate::front::bytecode::{Instruction, Prototype};

#[derive(Default)]
struct Patch {
    /// The trapped instructions, in order of position.
    sites: Vec<Site>,
    /// The points in this function, in order of line.
    watches: Vec<Watch>,
    covers: Vec<Cover>,
    compiled: RefCell<Vec<Compiled>>,
}

struct Site {
    arrival: Arrival,
    need: Need,
    /// Whether a point fires here only for some of the ways in.
    is_ambiguous: bool,
}

/// For how long an instruction needs a trap.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    None,
    Once,
    Always,
}

struct Watch {
    line: u32,
    tracer: Arc<Tracer>,
    point: usize,
    /// The turns of a loop at which the point does not fire.
    ignored: Turns,
}

struct Cover {
    tracer: Arc<Tracer>,
    file: Arc<File>,
    function: u64,
}

impl Patch {
    fn watches_of(&self, line: u32) -> &[Watch] {
        let rest = &self.watches[self.watches.partition_point(|watch| watch.line < line)..];
        &rest[..rest.partition_point(|watch| watch.line == line)]
    }

    /// Whether it depends on the last instruction if a point on `line` fires at `position`.
    fn is_ambiguous(&self, line: u32, position: usize, arrival: Arrival) -> bool {
        let mut jumps = self.watches_of(line).iter().flat_map(|watch| &watch.ignored.back_jumps);
        arrival.may_start && (arrival.may_continue || jumps.any(|&(_, head)| head == position))
    }

    fn needs(&self, prototype: &Prototype, arrivals: &[Arrival]) -> Vec<Need> {
        let (mut needs, lines) = (vec![Need::None; arrivals.len()], &*prototype.lines);
        let starts = || (0..arrivals.len()).filter(|&position| arrivals[position].may_start);
        for cover in &self.covers {
            let Some(covered) = cover.file.covered.as_ref().map(lock) else { continue };
            let is_new = |position: &usize| {
                !covered.ran.contains(&lines[*position])
                    || *position == 0 && covered.called.get(&cover.function) == Some(&false)
            };
            starts().filter(is_new).for_each(|position| needs[position] = Need::Once);
        }
        if !self.watches.is_empty() {
            let is_watched = |position: usize| {
                let watches = self.watches_of(lines[position]);
                watches.iter().any(|watch| !watch.ignored.is_inside_for(position))
            };
            let is_ambiguous =
                |to: usize| self.is_ambiguous(lines[to], to, arrivals[to]) && is_watched(to);
            for (position, need) in needs.iter_mut().enumerate() {
                if arrivals[position].may_start && is_watched(position)
                    || lines::successors(prototype, position).any(is_ambiguous)
                {
                    *need = Need::Always;
                }
            }
        }
        for position in 1..needs.len() {
            if needs[position] != Need::None
                && matches!(prototype.code[position], Instruction::IterateLoop { .. })
            {
                needs[position - 1] = Need::Always;
            }
        }
        needs
    }
}

/// Gives lowered code the traps that these tracers need, and no others.
#[inline(never)]
pub fn apply(code: &Code, tracers: &[Arc<Tracer>]) {
    code.clear_traps();
    let (prototype, mut patch) = (&*code.prototype, Patch::default());
    for tracer in tracers {
        let Some(file) = tracer.file_of(prototype) else { continue };
        // Last first, so that a span from a line to itself ends before it starts again.
        for &(point, _) in file.points.iter().rev() {
            let (points, line) = (&tracer.order.points, tracer.order.points[point].line);
            if !prototype.lines.contains(&line) {
                continue;
            }
            let mut ignored = Turns::default();
            if points[point].action == Action::StartSpan {
                let mut in_file = file.points.iter().map(|&(point, _)| &points[point]);
                let end = in_file.find(|point| point.action == Action::EndSpan);
                ignored = Turns::of(prototype, line, end.map(|end| end.line));
            }
            patch.watches.push(Watch { line, tracer: tracer.clone(), point, ignored });
        }
        let Some(covered) = &file.covered else { continue };
        let function = coverage::identify(prototype);
        if lock(covered).called.contains_key(&function) {
            patch.covers.push(Cover { tracer: tracer.clone(), file, function });
        }
    }
    if patch.watches.is_empty() && patch.covers.is_empty() {
        return;
    }
    patch.watches.sort_by_key(|watch| watch.line);
    let arrivals = lines::arrivals(prototype);
    let (needs, mut positions) = (patch.needs(prototype, &arrivals), Vec::new());
    for (position, need) in needs.into_iter().enumerate().filter(|&(_, need)| need != Need::None) {
        positions.push(position as u32);
        let arrival = arrivals[position];
        let is_ambiguous = patch.is_ambiguous(prototype.lines[position], position, arrival);
        patch.sites.push(Site { arrival, need, is_ambiguous });
    }
    if !positions.is_empty() {
        code.set_traps(&positions, Box::new(patch));
    }
}

impl TrapHandler for Patch {
    fn hit(&self, site: usize, call: Stopped, last: usize) -> bool {
        let (Site { arrival, need, .. }, lines) = (&self.sites[site], &*call.code.prototype.lines);
        if arrival.may_start {
            let line = lines[call.position];
            for Cover { tracer, file, function } in &self.covers {
                coverage::note(tracer, file, line, *function);
            }
            let watches = self.watches_of(line);
            if !watches.is_empty()
                && (!arrival.may_continue || lines::starts_line(lines, last, call.position))
            {
                let scope = Scope { call: Call::Stopped(call), compiled: &self.compiled };
                for watch in
                    watches.iter().filter(|watch| !watch.ignored.include(last, call.position))
                {
                    watch.tracer.fire(watch.point, &scope);
                }
            }
        }
        *need == Need::Always
    }

    fn asks_for_last(&self, site: usize) -> bool {
        let Site { need, is_ambiguous, .. } = self.sites[site];
        need == Need::Always && is_ambiguous
    }

    fn each_reference(&self, visit: &mut dyn FnMut(Gc<Header>)) {
        self.compiled.borrow().iter().map(|compiled| compiled.closure().erase()).for_each(visit);
    }
}
