//! What a tracer has been told of a file's coverage, so that it is told each thing once, however
//! many processes load the file and however often.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::Ordering;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use vmtrace_provider::points::{Message, Outcome};

use super::files::File;
use super::lines;
use super::tracer::Tracer;
use crate::core::lock;
use crate::front::bytecode::{Constant, Prototype};

/// The most functions that a tracer is told of, as a program may load new ones for ever.
const MOST_FUNCTIONS: usize = 1 << 18;
const LINES_PER_MESSAGE: usize = 400;
const LONGEST_NAME: usize = 1024;

#[derive(Default)]
pub struct Covered {
    /// By [`identify`]: whether each function has been called.
    pub called: HashMap<u64, bool>,
    pub ran: HashSet<u32>,
}

/// An id that is the same for each copy of a function, in whatever process and from whichever load.
pub fn identify(prototype: &Prototype) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    (prototype.first_line, prototype.traced_name(), &prototype.lines, &prototype.code)
        .hash(&mut hasher);
    for constant in &prototype.constants {
        match constant {
            Constant::Nil => {}
            Constant::Boolean(truth) => truth.hash(&mut hasher),
            Constant::Integer(integer) => integer.hash(&mut hasher),
            Constant::Float(float) => float.to_bits().hash(&mut hasher),
            Constant::String(text) => text.hash(&mut hasher),
        }
    }
    hasher.finish()
}

/// Reports the functions in `root`, whether or not they ever run.
pub fn describe(tracer: &Tracer, file: &File, root: &Prototype) {
    let Some(mut covered) = file.covered.as_ref().map(lock) else { return };
    let mut messages = Vec::new();
    for prototype in root.with_descendants().filter(|prototype| !prototype.lines.is_empty()) {
        let (id, is_first) = (identify(prototype), covered.called.is_empty());
        let Entry::Vacant(entry) = covered.called.entry(id) else { continue };
        if tracer.functions.fetch_add(1, Ordering::Relaxed) >= MOST_FUNCTIONS {
            tracer.tally(0, Outcome::Lost, [0; 3]);
            continue;
        }
        entry.insert(false);
        if is_first {
            messages.push(Message::File { number: file.number, file: file.names.clone() });
            messages.extend(file.is_guess.then_some(Message::Guessed { file: file.number }));
        }
        let (file, line) = (file.number, prototype.first_line);
        let mut name = prototype.traced_name().into_owned();
        name.truncate(LONGEST_NAME);
        messages.push(Message::Function { file, id, name, line });
        for lines in lines::with_code(prototype).chunks(LINES_PER_MESSAGE) {
            messages.push(Message::Lines { file, lines: lines.into() });
        }
    }
    tracer.send_all(messages);
}

/// Reports that a line of a function has started. That counts as its call, which may be older than
/// the trace.
pub fn note(tracer: &Tracer, file: &File, line: u32, function: u64) {
    let Some(mut covered) = file.covered.as_ref().map(lock) else { return };
    let file = file.number;
    let called = Some(function).filter(|id| covered.called.insert(*id, true) == Some(false));
    let ran = covered.ran.insert(line).then_some(Message::Ran { file, line });
    tracer.post(called.map(|id| Message::Called { file, id }).into_iter().chain(ran));
}
