//! Trace points: `vmtrace log`, `count`, `span` and `coverage`; and the inquiries that share their
//! orders and expressions: `slow`, `errors` and `--by`.
//!
//! Each process has its own copy of the words that it runs, and only its own thread changes them.
//! When the set of [`Tracer`]s changes, the process [`patch`]es all its code afresh, and from then
//! on each function as it is lowered. So no lock guards code, one tracer's leaving never disturbs
//! another's points, and prototypes, which `string.dump` and the debug library read, never change.

mod by;
mod coverage;
mod errors;
mod expression;
mod files;
mod frames;
mod keys;
mod lines;
mod loops;
mod patch;
mod show;
mod slow;
mod spans;
mod tracer;

use std::cell::RefCell;
use std::sync::Arc;

use expression::Compiled;
use foldhash::HashSet;
use tracer::Tracer;
use vmtrace_provider::layout::SLOTS;

use crate::core::probes::{self, Debugger, Entered, SlowCall, StoppedError, Watching};
use crate::core::{Code, Global, Lua, Value};
use crate::front::bytecode::Prototype;

/// Offers trace points to every process that is made from now on.
pub fn install() {
    probes::install_debugger(|| Box::<ProcessPoints>::default());
}

#[derive(Default)]
struct ProcessPoints {
    /// The tracers for which the process's code is patched.
    tracers: RefCell<Vec<Arc<Tracer>>>,
    /// Their expressions, as compiled for the entries of functions.
    compiled: RefCell<Vec<Compiled>>,
}

/// What `tracers` want of calls and errors. `earlier` are those that the process had before.
fn watching(tracers: &[Arc<Tracer>], earlier: &[Arc<Tracer>]) -> Watching {
    let slots_where = |is_wanted: &dyn Fn(&Arc<Tracer>) -> bool| {
        tracers.iter().filter(|it| is_wanted(it)).fold(0, |bits, it| bits | 1 << it.slot())
    };
    Watching {
        keyed_slots: slots_where(&|it| it.grouping.is_some() && it.order.points.is_empty()),
        slow_slots: slots_where(&|it| it.slow_threshold_ns().is_some()),
        threshold_ns: tracers.iter().filter_map(|it| it.slow_threshold_ns()).min().unwrap_or(0),
        wants_arguments: !probes::withholds_values(),
        wants_errors: tracers.iter().any(|it| it.errors.is_some()),
        kept_slots: slots_where(&|it| earlier.iter().any(|old| Arc::ptr_eq(old, it))),
    }
}

impl Debugger for ProcessPoints {
    fn follow_tracers(&self, global: &Global) -> Option<Watching> {
        let tracers = Tracer::all();
        if tracers.iter().map(Arc::as_ptr).eq(self.tracers.borrow().iter().map(Arc::as_ptr)) {
            return None;
        }
        let all_code = global.heap.all_code();

        // A chunk's main function may have been collected, and left its children as roots.
        let children: HashSet<_> = all_code
            .iter()
            .flat_map(|code| code.prototype.children.iter().map(Arc::as_ptr))
            .collect();
        let prototypes = all_code.iter().map(|code| &code.prototype);
        let roots: Vec<&Prototype> = prototypes
            .filter(|root| !children.contains(&Arc::as_ptr(root)))
            .map(|root| &**root)
            .collect();
        tracers.iter().for_each(|tracer| tracer.survey(&roots));

        global.note_positions();
        all_code
            .iter()
            .filter(|code| code.is_lowered())
            .for_each(|code| patch::apply(code, &tracers));
        self.compiled.take();
        let earlier = self.tracers.replace(tracers);
        Some(watching(&self.tracers.borrow(), &earlier))
    }

    fn loaded(&self, prototype: &Prototype) {
        self.tracers.borrow().iter().for_each(|tracer| tracer.survey(&[prototype]));
    }

    fn lowered(&self, code: &Code) {
        let tracers = self.tracers.borrow();
        if !tracers.is_empty() {
            patch::apply(code, &tracers);
        }
    }

    fn keys(&self, call: Entered, slots: u32) -> [u16; SLOTS] {
        let mut keys = [0; SLOTS];
        for tracer in self.tracers.borrow().iter().filter(|it| slots >> it.slot() & 1 != 0) {
            if let Some(grouping) = &tracer.grouping {
                keys[tracer.slot()] = grouping.of_call(tracer, call, &self.compiled);
            }
        }
        keys
    }

    fn slow_call(&self, call: &SlowCall) {
        self.tracers.borrow().iter().for_each(|tracer| tracer.report_slow(call, &self.compiled));
    }

    fn error_stopped(&self, error: &StoppedError) {
        for tracer in self.tracers.borrow().iter() {
            tracer.errors.iter().for_each(|errors| errors.count(tracer, error));
        }
    }

    fn describe(&self, lua: &Lua, value: Value) -> Vec<u8> {
        show::plain(lua, value)
    }

    fn each_root(&self, visit: &mut dyn FnMut(Value)) {
        self.compiled.borrow().iter().for_each(|compiled| visit(compiled.closure().into()));
    }
}
