//! Trace points: `vmtrace log`, `count`, `span` and `coverage`.
//!
//! Each process has its own copy of the words that it runs, and only its own thread changes them.
//! When the set of [`Tracer`]s changes, the process [`patch`]es all its code afresh, and from then
//! on each function as it is lowered. So no lock guards code, one tracer's leaving never disturbs
//! another's points, and prototypes, which `string.dump` and the debug library read, never change.

mod coverage;
mod expression;
mod files;
mod lines;
mod loops;
mod patch;
mod show;
mod spans;
mod tracer;

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashSet;
use tracer::Tracer;

use crate::core::probes::{self, Debugger};
use crate::core::{Code, Global};
use crate::front::bytecode::Prototype;

/// Offers trace points to every process that is made from now on.
pub fn install() {
    probes::install_debugger(|| Box::<ProcessPoints>::default());
}

/// The tracers for which a process's code is patched.
#[derive(Default)]
struct ProcessPoints(RefCell<Vec<Arc<Tracer>>>);

impl Debugger for ProcessPoints {
    fn follow_tracers(&self, global: &Global) {
        let tracers = Tracer::all();
        if tracers.iter().map(Arc::as_ptr).eq(self.0.borrow().iter().map(Arc::as_ptr)) {
            return;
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
        self.0.replace(tracers);
    }

    fn loaded(&self, prototype: &Prototype) {
        self.0.borrow().iter().for_each(|tracer| tracer.survey(&[prototype]));
    }

    fn lowered(&self, code: &Code) {
        let tracers = self.0.borrow();
        if !tracers.is_empty() {
            patch::apply(code, &tracers);
        }
    }
}
