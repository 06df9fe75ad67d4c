//! Trace points: `vmtrace log`, `count`, `span` and `coverage`.
//!
//! Each process has its own copy of the words that it runs, and only its own thread changes them.
//! When the set of [`Tracer`]s changes, the process [`patch`]es all its code afresh, and from then
//! on each function as it is lowered. So no lock guards code, one tracer's leaving never disturbs
//! another's points, and prototypes, which `string.dump` and the debug library read, never change.

mod coverage;
mod expression;
mod files;
pub mod guard;
mod lines;
mod natives;
mod patch;
mod show;
mod spans;
mod tracer;

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

pub use patch::{CodePoints, hit};
use tracer::Tracer;

use crate::bytecode::Prototype;
use crate::interpreter::Code;
use crate::object::{Gc, Kind};
use crate::state::Global;

/// The tracers for which a process's code is patched.
#[derive(Default)]
pub struct ProcessPoints(RefCell<Vec<Arc<Tracer>>>);

/// Tracers may have come or gone.
pub fn follow_tracers(global: &Global) {
    let (tracers, followed) = (Tracer::all(), &global.trace.points.0);
    if tracers.iter().map(Arc::as_ptr).eq(followed.borrow().iter().map(Arc::as_ptr)) {
        return;
    }
    let mut all_code: Vec<Gc<Code>> = Vec::new();
    global.heap.each_large_object(|object| {
        // SAFETY: the kind is checked. Code that is dead, but not yet swept, still owns its
        // prototype and its words, and nothing else of it is used here.
        all_code.extend((object.kind == Kind::Code).then(|| unsafe { object.cast() }));
    });

    // A chunk's main function may have been collected, and left its children as roots.
    let children: HashSet<_> =
        all_code.iter().flat_map(|code| code.prototype.children.iter().map(Arc::as_ptr)).collect();
    let prototypes = all_code.iter().map(|code| &code.prototype);
    let roots: Vec<&Prototype> = prototypes
        .filter(|root| !children.contains(&Arc::as_ptr(root)))
        .map(|root| &**root)
        .collect();
    tracers.iter().for_each(|tracer| tracer.survey(&roots));

    for coroutine in global.coroutines() {
        coroutine.frames().iter().for_each(patch::note_position);
    }
    all_code.iter().filter(|code| code.is_lowered()).for_each(|code| patch::apply(code, &tracers));
    followed.replace(tracers);
}

/// The process has a new chunk, or a function from another process.
#[inline]
pub fn loaded(global: &Global, prototype: &Prototype) {
    for tracer in global.trace.points.0.borrow().iter() {
        tracer.survey(&[prototype]);
    }
}

/// The code is about to run for the first time.
#[inline]
pub fn lowered(global: &Global, code: &Code) {
    let tracers = global.trace.points.0.borrow();
    if !tracers.is_empty() {
        patch::apply(code, &tracers);
    }
}
