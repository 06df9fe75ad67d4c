//! The stacks and names that the kernel has told of, within a bound on memory.
//!
//! What is wrong with a stack is said by a frame in brackets at its root, so that it is a row in a
//! table and a tower of its own in a flame graph.

use std::collections::HashMap;
use std::rc::Rc;

use super::wire::{DEEPEST, FUNCTION_FIRST_CALL, Name, StackHead};
use crate::reader::Identity;

/// Functions, outermost first.
pub type Stack = Rc<[Rc<Identity>]>;

const MOST_NAMES: usize = 250_000;
const MOST_FRAMES: usize = 8 << 20;

/// A frame that stands for no function, such as `[gc]`.
pub fn pseudo_frame(name: &str) -> Rc<Identity> {
    Rc::new(Identity::named(&format!("[{name}]")))
}

/// A stack of the innermost `deepest` of these functions, as the kernel's walk would make it.
pub fn stack_of(mut frames: Vec<Rc<Identity>>, deepest: u32) -> Stack {
    let excess = frames.len().saturating_sub(deepest.min(DEEPEST) as usize);
    if excess > 0 {
        frames.splice(..excess, [pseudo_frame("truncated")]);
    }
    frames.into()
}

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

    pub fn learn_name(&mut self, name: &Name) {
        if !self.is_full() {
            self.names.entry((name.header.vm, name.id)).or_insert_with(|| Rc::new(name.identity()));
        }
    }

    /// `ids` are those of its functions, innermost first.
    pub fn learn_stack(&mut self, head: &StackHead, ids: &[u64]) {
        if self.is_full() || self.by_hash.contains_key(&head.hash) {
            return;
        }
        let flaw = match head.ending {
            0 => None,
            1 => Some("truncated"),
            2 => Some("torn"),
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

    /// A hash of 0 stands for no stack.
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
