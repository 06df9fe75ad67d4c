//! The stacks and function names that the kernel has sent, within a bound on memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use crate::model::{Identity, Stack, pseudo_frame};
use crate::runtime::Namer;
use crate::wire::sampler::{Ending, FUNCTION_FIRST_CALL, NameMessage, StackMessage};

const MOST_NAMES: usize = 250_000;
const MOST_FRAMES: usize = 8 << 20;

/// A stack as the kernel has sent it.
struct Ids {
    vm: u32,
    ending: Option<Ending>,
    /// Those of its functions, innermost first.
    ids: Box<[u64]>,
}

pub struct Stacks {
    names: HashMap<(u32, u64), Rc<Identity>>,
    /// The namers of the VMs that have one, by the VM's number. `names` holds their last answers.
    pub namers: HashMap<u32, Box<dyn Namer>>,
    by_hash: HashMap<u64, Ids>,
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
            entry.or_insert_with(|| Rc::new(identity.unwrap_or_else(Identity::unknown)));
        }
    }

    /// Adds a stack. `ids` are those of its functions, innermost first.
    pub fn add_stack(&mut self, head: &StackMessage, ids: Vec<u64>) {
        if !self.is_full() && !self.by_hash.contains_key(&head.hash) {
            self.frames += ids.len();
            let (vm, ending) = (head.header.vm, Ending::from_code(head.ending));
            self.by_hash.insert(head.hash, Ids { vm, ending, ids: ids.into() });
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
        let Some(Ids { vm, ending, ids }) = self.by_hash.get(&hash) else {
            let cause = if self.is_full() { "too many stacks" } else { "lost" };
            return (hash != 0).then(|| pseudo_frame(cause)).into_iter().collect();
        };
        let flaw = match ending {
            Some(Ending::Whole) => None,
            Some(Ending::Truncated) => Some("truncated"),
            Some(Ending::Torn) => Some("torn"),
            _ => Some("unreadable"),
        };
        let namer = self.namers.get(vm);
        let functions = ids.iter().rev().map(|&id| match self.names.entry((*vm, id)) {
            Entry::Occupied(name) => name.get().clone(),
            Entry::Vacant(place) => match namer.and_then(|namer| namer.identity(id)) {
                Some(identity) => place.insert(Rc::new(identity)).clone(),
                None if id == FUNCTION_FIRST_CALL => pseudo_frame("first call"),
                None => pseudo_frame("unknown"),
            },
        });
        flaw.map(pseudo_frame).into_iter().chain(functions).collect()
    }
}
