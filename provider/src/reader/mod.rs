//! Reads the provider's layout out of a running process, which it never stops and never trusts.
//!
//! Any word may be stale, torn or hostile. So every length has a limit, every list is checked for
//! cycles, and a [`Reader`] has a budget for all its reads together: the worst that a target can
//! cause is an [`Error`].
//!
//! This module serves `vmtrace` and [`stacks_on_signal`](crate::stacks_on_signal). It is no part of
//! the crate's stable interface.

#![allow(missing_docs)]

mod calls;
mod dump;
mod identity;
mod memory;
mod snapshot;
#[cfg(any(test, fuzzing))]
pub mod specimen;
mod stack;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;
use std::rc::Rc;

use bytemuck::Pod;

use crate::layout::{self, Chunk, Process, ProcessState, Root, TEXT_LIMIT, Worker};

pub use calls::{OpenCalls, Untimed};
pub use identity::Identity;
pub use memory::{Memory, ProcessMemory};
pub use snapshot::{CoroutineView, ProcessView, Snapshot};
pub use stack::{Call, Chain};
pub use text::{Text, steers_a_terminal};

/// The bytes that one reader may read.
const BUDGET: usize = 1 << 30;
/// The least that a read takes from the budget, for its system call.
const READ_COST: usize = 256;
/// The most bytes in one array: a chunk of a table, or a stack.
const LARGEST_ARRAY: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It has exited, or runs another program.
    #[error("the process has ended")]
    Gone,
    #[error("the VM's records point at {0:#x}, which is not mapped")]
    Unmapped(usize),
    #[error("the VM's {0} is corrupt")]
    Corrupt(&'static str),
    #[error("the VM's {0} changed while it was read")]
    Changing(&'static str),
    #[error("the VM's records exceed {} MB", BUDGET >> 20)]
    OverBudget,
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Function {
    pub descriptor: layout::Function,
    pub identity: Identity,
}

/// A value from its first bytes. An older version of the layout lacks the fields at a type's end.
fn zero_extended<T: Pod>(bytes: &[u8]) -> T {
    let (mut value, length) = (T::zeroed(), bytes.len().min(size_of::<T>()));
    bytemuck::bytes_of_mut(&mut value)[..length].copy_from_slice(&bytes[..length]);
    value
}

/// Reads a root of this version of the layout, or of the first.
pub fn read_root(memory: &impl Memory, address: usize) -> Result<Root> {
    let mut bytes = [0; size_of::<Root>()];
    let (common, later) = bytes.split_at_mut(offset_of!(Root, followers));
    memory.read_into(address, common)?;
    if zero_extended::<Root>(common).version != 1 {
        memory.read_into(address.wrapping_add(common.len()), later)?;
    }
    Ok(zero_extended(&bytes))
}

/// The addresses that a walk of a linked list has passed, to find a cycle in it.
struct Visited {
    list: &'static str,
    addresses: HashSet<usize>,
}

impl Visited {
    /// `list` names the list in errors.
    fn of(list: &'static str) -> Self {
        Self { list, addresses: HashSet::new() }
    }

    /// Fails if the walk has been at this address before.
    fn add(&mut self, address: usize) -> Result<()> {
        if self.addresses.insert(address) { Ok(()) } else { Err(Error::Corrupt(self.list)) }
    }
}

/// Reads one VM. Make a new reader for each pass, as it caches the functions that it has read.
pub struct Reader<'a, M> {
    memory: &'a M,
    pub root: Root,
    budget: usize,
    functions: HashMap<usize, Function>,
    /// The calls resolved so far, by the address of a descriptor and the index of an instruction.
    calls: HashMap<(usize, usize), Rc<Call>>,
    /// The addresses of the processes that workers have, once those are needed.
    on_workers: Option<HashSet<usize>>,
}

impl<'a, M: Memory> Reader<'a, M> {
    pub fn new(memory: &'a M, root_address: usize) -> Result<Self> {
        Ok(Self {
            memory,
            root: read_root(memory, root_address)?,
            budget: BUDGET,
            functions: HashMap::new(),
            calls: HashMap::new(),
            on_workers: None,
        })
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.budget = self.budget.checked_sub(bytes.max(READ_COST)).ok_or(Error::OverBudget)?;
        Ok(())
    }

    pub fn read<T: Pod>(&mut self, address: usize) -> Result<T> {
        self.spend(size_of::<T>())?;
        self.memory.read(address)
    }

    /// The word at one of the addresses that end in `_at`; 0 if the VM has no such word.
    pub fn word_at(&mut self, address: usize) -> Result<usize> {
        if address == 0 { Ok(0) } else { self.read(address) }
    }

    /// `count` values that lie `stride` bytes apart. `what` names the array in errors.
    pub fn array<T: Pod>(
        &mut self,
        what: &'static str,
        address: usize,
        count: usize,
        stride: usize,
    ) -> Result<Vec<T>> {
        let length = count.saturating_mul(stride.max(size_of::<T>()));
        if stride == 0 || length > LARGEST_ARRAY {
            return Err(Error::Corrupt(what));
        }
        self.spend(length)?;
        let mut bytes = vec![0; count * stride];
        self.memory.read_into(address, &mut bytes)?;
        Ok(bytes.chunks_exact(stride).map(zero_extended).collect())
    }

    /// Every entry of a table, vacant or not, with its address.
    fn table<T: Pod>(&mut self, what: &'static str, mut next: usize) -> Result<Vec<(usize, T)>> {
        let (mut entries, mut visited) = (Vec::new(), Visited::of(what));
        while next != 0 {
            visited.add(next)?;
            let chunk: Chunk = self.read(next)?;
            let stride = chunk.stride as usize;
            let values = self.array(what, chunk.entries, chunk.count as usize, stride)?;
            entries
                .extend((0..).map(|index| chunk.entries.wrapping_add(index * stride)).zip(values));
            next = chunk.next;
        }
        Ok(entries)
    }

    /// Every worker with its address. Those whose id is 0 have ended, but may have left records.
    pub fn workers(&mut self) -> Result<Vec<(usize, Worker)>> {
        self.table("table of workers", self.root.workers)
    }

    /// The living processes with their addresses, in order of id. Their states are as stored.
    pub fn processes(&mut self) -> Result<Vec<(usize, Process)>> {
        let mut processes = self.table::<Process>("table of processes", self.root.processes)?;
        processes.retain(|(_, process)| process.id != 0);
        processes.sort_by_key(|(_, process)| process.id);
        Ok(processes)
    }

    /// The record of the process at `address`, with the state that it is really in.
    ///
    /// Storing each change would cost a VM some instructions for every message. So it may leave the
    /// state to be worked out from the words that its scheduler keeps anyway.
    pub fn with_state(&mut self, address: usize, stored: &Process) -> Process {
        let is = |state: ProcessState| stored.state == state as u32;
        let is_timed = (1..=stored.since).contains(&self.root.states_since);
        let state = if stored.parked_at == 0 || is(ProcessState::Exited) || is(ProcessState::Gc) {
            stored.state
        } else if self.word_at(stored.parked_at).is_ok_and(|word| word != 0) {
            self.read(stored.wait_at).unwrap_or(stored.state)
        } else if is_timed {
            stored.state
        } else if self.is_on_worker(address) {
            ProcessState::Running as u32
        } else {
            ProcessState::Runnable as u32
        };
        Process { state, ..*stored }
    }

    fn is_on_worker(&mut self, address: usize) -> bool {
        if self.on_workers.is_none() {
            let workers = self.workers().unwrap_or_default().into_iter();
            let living = workers.filter(|(_, worker)| worker.id != 0);
            self.on_workers = Some(living.map(|(_, worker)| worker.process).collect());
        }
        self.on_workers.as_ref().is_some_and(|addresses| addresses.contains(&address))
    }

    /// A process's registered name, else its function.
    pub fn process_identity(&mut self, process: &Process) -> Identity {
        if process.is_hosted != 0 && process.entry == 0 {
            return Identity::named("<empty state>");
        }
        self.identity(if process.name != 0 { process.name } else { process.entry })
    }

    /// Every function that has a descriptor: those that have run and are not long dead.
    pub fn identities(&mut self) -> Result<Vec<Identity>> {
        let table = self.table::<layout::Function>("table of functions", self.root.functions)?;
        let in_use = table.into_iter().filter(|(_, descriptor)| descriptor.id != 0);
        Ok(in_use.filter_map(|(address, _)| Some(self.function(address).ok()?.identity)).collect())
    }

    pub fn function(&mut self, address: usize) -> Result<Function> {
        const WHAT: &str = "record of a function";
        if let Some(function) = self.functions.get(&address) {
            return Ok(function.clone());
        }
        let descriptor: layout::Function = self.read(address)?;
        let mut text = |address, length: u32| -> Result<Text> {
            if length as usize >= TEXT_LIMIT {
                return Err(Error::Corrupt(WHAT));
            }
            Ok(Text::from(&self.array::<u8>(WHAT, address, length as usize, 1)?))
        };
        let name = text(descriptor.name, descriptor.name_length)?;
        let file = text(descriptor.file, descriptor.file_length)?;
        let path_length = descriptor.path_length.try_into().unwrap_or(u32::MAX);
        let path = if descriptor.has_path() {
            text(descriptor.path, path_length)?
        } else {
            Text::default()
        };
        let id: u64 = self.read(address.wrapping_add(offset_of!(layout::Function, id)))?;
        if id == 0 || id != descriptor.id {
            return Err(Error::Changing(WHAT));
        }
        let function =
            Function { descriptor, identity: Identity { name, file, path, line: descriptor.line } };
        self.functions.insert(address, function.clone());
        Ok(function)
    }

    /// The identity in a descriptor, or [`Identity::unknown`].
    pub fn identity(&mut self, address: usize) -> Identity {
        self.function(address).map_or_else(|_| Identity::unknown(), |function| function.identity)
    }
}
