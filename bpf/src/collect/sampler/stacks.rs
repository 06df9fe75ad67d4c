//! The stacks and function names that the kernel has sent, within a bound on memory.

use std::collections::HashMap;
use std::rc::Rc;

use crate::model::{Identity, Stack, pseudo_frame};
use crate::wire::sampler::{Ending, FUNCTION_FIRST_CALL, NameMessage, StackMessage};

const MOST_NAMES: usize = 250_000;
const MOST_FRAMES: usize = 8 << 20;

pub struct Stacks {
    names: HashMap<(u32, u64), Rc<Identity>>,
    by_hash: HashMap<u64, Stack>,
    most: usize,
    frames: usize,
}

impl Stacks {
    pub fn new(most: usize) -> Self {
        Self { names: HashMap::new(), by_hash: HashMap::new(), most, frames: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.by_hash.len() >= self.most
            || self.frames >= MOST_FRAMES
            || self.names.len() >= MOST_NAMES
    }

    pub fn add_name(&mut self, message: &NameMessage) {
        let NameMessage { header, id, line, is_named, name, file, path } = message;
        if !self.is_full() {
            let identity = crate::collect::identity(*is_named, name, file, path, *line);
            let entry = self.names.entry((header.vm, *id));
            entry.or_insert_with(|| Rc::new(identity.unwrap_or_else(Identity::unknown)));
        }
    }

    /// Adds a stack. `ids` are those of its functions, innermost first.
    pub fn add_stack(&mut self, head: &StackMessage, ids: &[u64]) {
        if self.is_full() || self.by_hash.contains_key(&head.hash) {
            return;
        }
        let flaw = match Ending::from_code(head.ending) {
            Some(Ending::Whole) => None,
            Some(Ending::Truncated) => Some("truncated"),
            Some(Ending::Torn) => Some("torn"),
            _ => Some("unreadable"),
        };
        let functions = ids.iter().rev().map(|&id| match self.names.get(&(head.header.vm, id)) {
            Some(name) => name.clone(),
            None if id == FUNCTION_FIRST_CALL => pseudo_frame("first call"),
            None => pseudo_frame("unknown"),
        });
        self.by_hash
            .insert(head.hash, flaw.map(pseudo_frame).into_iter().chain(functions).collect());
        self.frames += ids.len();
    }

    /// Returns the stack with this hash. A hash of 0 stands for the empty stack.
    pub fn get(&self, hash: u64) -> Stack {
        match self.by_hash.get(&hash) {
            Some(stack) => stack.clone(),
            None if hash == 0 => Rc::new([]),
            None => {
                Rc::new([pseudo_frame(if self.is_full() { "too many stacks" } else { "lost" })])
            }
        }
    }
}
