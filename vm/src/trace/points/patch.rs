//! The traps in one copy of a function's code, and what happens when one is hit.
//!
//! A trap goes on each instruction at which a watched line can start. Where control can also arrive
//! without starting the line, as at the body of a loop that is written on one line, it matters
//! which instruction ran last. So each one that can lead there gets a trap too, and every trap
//! leaves its position in the frame.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::coverage;
use super::expression::{Compiled, Scope};
use super::files::File;
use super::lines::{self, Arrival};
use super::tracer::{Tracer, lock};
use crate::bytecode::{Instruction, Prototype};
use crate::interpreter::{Code, Displaced};
use crate::object::{Gc, Header};
use crate::state::{Flags, Frame, Lua, Result};

#[derive(Default)]
pub struct CodePoints(RefCell<Option<Box<Patch>>>);

#[derive(Default)]
struct Patch {
    /// In order of position.
    sites: Vec<Site>,
    /// In order of line.
    watches: Vec<Watch>,
    covers: Vec<Cover>,
    compiled: RefCell<Vec<Compiled>>,
}

struct Site {
    position: u32,
    arrival: Arrival,
    need: Cell<Need>,
    displaced: Displaced,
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
}

struct Cover {
    tracer: Arc<Tracer>,
    file: Arc<File>,
    function: u64,
}

impl CodePoints {
    #[inline]
    pub fn each_reference(&self, visit: impl FnMut(Gc<Header>)) {
        if let Some(patch) = &*self.0.borrow() {
            patch.compiled.borrow().iter().map(Compiled::object).for_each(visit);
        }
    }
}

impl Patch {
    fn site(&self, position: usize) -> Option<&Site> {
        let index = self.sites.binary_search_by_key(&(position as u32), |site| site.position);
        index.ok().map(|index| &self.sites[index])
    }

    fn watches_of(&self, line: u32) -> &[Watch] {
        let rest = &self.watches[self.watches.partition_point(|watch| watch.line < line)..];
        &rest[..rest.partition_point(|watch| watch.line == line)]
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
            let is_watched = |position: usize| !self.watches_of(lines[position]).is_empty();
            let is_doubtful =
                |to: usize| arrivals[to].may_start && arrivals[to].may_continue && is_watched(to);
            for (position, need) in needs.iter_mut().enumerate() {
                if arrivals[position].may_start && is_watched(position)
                    || lines::successors(prototype, position).any(is_doubtful)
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
    let old_sites = code.points.0.take().map(|old| old.sites).unwrap_or_default();
    for site in old_sites.iter().filter(|site| site.need.get() != Need::None) {
        code.clear_trap(site.position as usize, site.displaced);
    }
    let (prototype, mut patch) = (&*code.prototype, Patch::default());
    for tracer in tracers {
        let Some(file) = tracer.file_of(prototype) else { continue };
        // Last first, so that a span from a line to itself ends before it starts again.
        for &(point, _) in file.points.iter().rev() {
            let line = tracer.order.points[point].line;
            if prototype.lines.contains(&line) {
                patch.watches.push(Watch { line, tracer: tracer.clone(), point });
            }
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
    let needs = patch.needs(prototype, &arrivals).into_iter().enumerate();
    let site = |(position, need): (usize, Need)| Site {
        position: position as u32,
        arrival: arrivals[position],
        need: Cell::new(need),
        displaced: code.set_trap(position),
    };
    patch.sites = needs.filter(|&(_, need)| need != Need::None).map(site).collect();
    code.points.0.replace((!patch.sites.is_empty()).then(|| Box::new(patch)));
}

/// Traps may be about to appear in a call that is under way, and the next may ask what ran last.
pub fn note_position(frame: &Frame) {
    let Some(code) = frame.code() else { return };
    let (position, patch) = (code.position(frame), code.points.0.borrow());
    // A trap knows better than the frame, which cannot tell if it was preempted at a jump.
    let next = patch.as_ref().and_then(|patch| patch.site(position + 1));
    if !next.is_some_and(|site| {
        site.need.get() == Need::Always && site.arrival.may_continue && site.arrival.may_start
    }) {
        frame.handler.set(position as u32);
    }
}

/// The innermost frame has reached a trap. Returns the instruction to run in its place.
#[inline(never)]
pub fn hit(lua: &Lua) -> Result<Displaced> {
    let frame = lua.frame();
    let code = frame.code().expect("a trap is in Lua code");
    let (position, patch) = (code.position(frame), code.points.0.borrow());
    let site = patch.as_deref().and_then(|patch| Some((patch, patch.site(position)?)));
    let (found, site) = site.expect("a trap has a site");
    let displaced = site.displaced;
    // After a hook has yielded, the instruction starts for a second time.
    if frame.has(Flags::HOOK_YIELDED) {
        return Ok(displaced);
    }
    let (last, lines) = (frame.handler.replace(position as u32) as usize, &*code.prototype.lines);
    if site.need.get() == Need::Once {
        site.need.set(Need::None);
        code.clear_trap(position, displaced);
    }
    if !site.arrival.may_start {
        return Ok(displaced);
    }
    for Cover { tracer, file, function } in &found.covers {
        coverage::note(tracer, file, lines[position], *function);
    }
    let watches = found.watches_of(lines[position]);
    if watches.is_empty() || site.arrival.may_continue && !lines::starts_line(lines, last, position)
    {
        return Ok(displaced);
    }
    let scope = Scope { lua, code, position, compiled: &found.compiled };
    let size = lua.heap().size();
    watches.iter().for_each(|watch| watch.tracer.fire(watch.point, &scope));
    drop(patch);
    // The program may never reach a safepoint of its own, and collect what expressions leave.
    if lua.heap().size() != size {
        lua.above_frame(|| lua.safepoint())?;
    }
    Ok(displaced)
}
