//! The stacks and function names that the kernel has sent, within a bound on memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use crate::model::{Identity, Stack, StackFrame, pseudo_frame};
use crate::runtime::Namer;
use crate::wire::sampler::{
    Ending, FUNCTION_FIRST_CALL, NameMessage, POSITION_IS_NATIVE, POSITION_STARTS_COROUTINE,
    StackMessage, WalkedFrame,
};

const MOST_NAMES: usize = 250_000;
const MOST_FRAMES: usize = 8 << 20;

/// A stack as the kernel has sent it.
struct Walked {
    vm: u32,
    ending: Option<Ending>,
    /// Innermost first.
    frames: Box<[WalkedFrame]>,
}

pub struct Stacks {
    names: HashMap<(u32, u64), Rc<StackFrame>>,
    /// The namers of the VMs that have one, by the VM's number. `names` holds their last answers.
    pub namers: HashMap<u32, Box<dyn Namer>>,
    by_hash: HashMap<u64, Walked>,
    most: usize,
    frames: usize,
}

impl Stacks {
    pub fn new(most: usize) -> Self {
        Self {
            names: HashMap::new(),
            namers: HashMap::new(),
            by_hash: HashMap::new(),
            most,
            frames: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.by_hash.len() >= self.most
            || self.frames >= MOST_FRAMES
            || self.names.len() >= MOST_NAMES
            || self.namers.values().any(|namer| namer.is_full())
    }

    pub fn add_name(&mut self, message: &NameMessage) {
        let NameMessage { header, id, line, is_named, name, file, path } = message;
        if !self.is_full() {
            let identity = crate::collect::identity(*is_named, name, file, path, *line);
            let entry = self.names.entry((header.vm, *id));
            entry.or_insert_with(|| StackFrame::of(identity.unwrap_or_else(Identity::unknown)));
        }
    }

    /// Adds a stack. Its frames are innermost first.
    pub fn add_stack(&mut self, head: &StackMessage, frames: Vec<WalkedFrame>) {
        if !self.is_full() && !self.by_hash.contains_key(&head.hash) {
            self.frames += frames.len();
            let (vm, ending) = (head.header.vm, Ending::from_code(head.ending));
            self.by_hash.insert(head.hash, Walked { vm, ending, frames: frames.into() });
        }
    }

    /// Forgets the answers of the namers, which may have better ones by now.
    pub fn refresh_names(&mut self) {
        if !self.namers.is_empty() {
            self.names.retain(|(vm, _), _| !self.namers.contains_key(vm));
        }
    }

    /// Returns the stack with this hash. A hash of 0 stands for the empty stack.
    pub fn get(&mut self, hash: u64) -> Stack {
        self.with_entries(hash).into_iter().map(|(frame, _)| frame).collect()
    }

    /// The same, with the address of each C function where that was asked for, and else 0.
    pub fn with_entries(&mut self, hash: u64) -> Vec<(Rc<StackFrame>, u64)> {
        let Some(Walked { vm, ending, frames }) = self.by_hash.get(&hash) else {
            let cause = if self.is_full() { "too many stacks" } else { "lost" };
            return (hash != 0).then(|| (pseudo_frame(cause), 0)).into_iter().collect();
        };
        let flaw = match ending {
            Some(Ending::Whole) => None,
            Some(Ending::Truncated) => Some("truncated"),
            Some(Ending::Torn) => Some("torn"),
            _ => Some("unreadable"),
        };
        let namer = self.namers.get(vm).map(|namer| &**namer);
        let frames = frames.iter().rev().map(|frame| {
            let function = match self.names.entry((*vm, frame.id)) {
                Entry::Occupied(name) => name.get().clone(),
                Entry::Vacant(place) => match namer.and_then(|namer| namer.identity(frame.id)) {
                    Some(identity) => place.insert(StackFrame::of(identity)).clone(),
                    None if frame.id == FUNCTION_FIRST_CALL => pseudo_frame("first call"),
                    None => pseudo_frame("unknown"),
                },
            };
            with_position(function, frame, namer)
        });
        flaw.map(|flaw| (pseudo_frame(flaw), 0)).into_iter().chain(frames).collect()
    }
}

/// Adds what a walked frame says beyond its function, and returns the address of a C function.
fn with_position(
    function: Rc<StackFrame>,
    &WalkedFrame { id, position }: &WalkedFrame,
    namer: Option<&dyn Namer>,
) -> (Rc<StackFrame>, u64) {
    let value = position & !(POSITION_STARTS_COROUTINE | POSITION_IS_NATIVE);
    let (line, entry) = match namer {
        _ if position == 0 => return (function, 0),
        _ if position & POSITION_IS_NATIVE != 0 => (0, value),
        Some(namer) => (namer.line(id, value).unwrap_or(0), 0),
        None => (value as u32, 0),
    };
    let starts_coroutine = position & POSITION_STARTS_COROUTINE != 0;
    (Rc::new(StackFrame { line, starts_coroutine, ..(*function).clone() }), entry)
}
