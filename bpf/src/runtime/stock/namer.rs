//! Names the functions that samples meet, from what `programs/stock_describe.h` sends.

use std::collections::{BTreeMap, HashMap};
use std::rc::{Rc, Weak};
use std::time::Instant;

use super::reader::{Names, Pages, Reader, Release};
use super::vms::{VmIds, Vms};
use crate::kernel::decode;
use crate::model::Identity;
use crate::os::{Memory, ReadError, ReadResult};
use crate::runtime::Namer;
use crate::wire::sampler::Message;
use crate::wire::stock::{CallMessage, FunctionMessage, MemoryCopy, POSITION_IS_RUNNING};

/// The pause between two searches for what holds functions is this many times as long as a search.
const PAUSE_PER_SEARCH: u32 = 20;

pub struct StockNamer {
    /// The process is not kept open for the sake of its names.
    vms: Weak<Vms>,
    ids: Rc<VmIds>,
    release: Release,
    names: Names,
    /// The functions that have not been searched for yet, by global state.
    unsearched: HashMap<usize, Vec<FunctionMessage>>,
    next_search: Instant,
}

impl StockNamer {
    pub fn new(vms: &Rc<Vms>) -> Self {
        Self {
            vms: Rc::downgrade(vms),
            ids: vms.ids.clone(),
            release: vms.release.clone(),
            names: Names::new(vms.release.dialect),
            unsearched: HashMap::new(),
            next_search: Instant::now(),
        }
    }

    fn add_function(&mut self, message: &[u8]) -> Option<()> {
        let function: FunctionMessage = decode(message)?;
        if self.names.has(function.id) || self.is_full() {
            return Some(());
        }
        let vms = self.vms.upgrade();
        if function.prototype == 0 {
            let place =
                vms.as_ref().map_or_else(|| "?".into(), |vms| vms.place_of(function.native));
            self.names.add_native(function.id, function.native, place);
            if let Some(vms) = vms {
                let mut reader = Reader::new(&vms.process.memory, &self.release);
                self.names.add_wrapper(&mut reader, function.closure, function.native);
            }
        } else {
            let live = vms.as_ref().map(|vms| &vms.process.memory as &dyn Memory);
            let copies = Copies::parse(&message[size_of_val(&function)..], live)?;
            let mut reader = Reader::new(&copies, &self.release);
            // A function that cannot be read stays `[unknown]`.
            let _ = self.names.add_lua(function.id, &mut reader, function.prototype);
        }
        self.unsearched.entry(function.global).or_default().push(function);
        Some(())
    }

    fn search(&mut self, vms: &Vms) {
        vms.places.forget();
        let pages = Pages::new(&vms.process.memory);
        let mut reader = Reader::new(&pages, &vms.release);
        for (global, mut functions) in self.unsearched.drain() {
            // Another function may have taken the address of one that has been collected.
            functions
                .retain(|function| reader.prototype_of(function.closure) == function.prototype);
            let functions: Vec<_> = functions.iter().map(|each| (each.id, each.closure)).collect();
            // Without a path, a function keeps the name that its code gives it.
            let _ =
                reader.vm(global).and_then(|vm| self.names.add_paths(&mut reader, &vm, &functions));
        }
    }
}

impl Namer for StockNamer {
    fn accept(&mut self, kind: Message, message: &[u8]) -> Option<()> {
        if kind == Message::Function {
            return self.add_function(message);
        }
        let CallMessage { callee, caller, pc, .. } = decode(message)?;
        self.names.add_call(callee, caller, pc);
        Some(())
    }

    fn catch_up(&mut self, is_last: bool) {
        let started = Instant::now();
        let is_due = !self.unsearched.is_empty() && (is_last || started >= self.next_search);
        if let Some(vms) = self.vms.upgrade().filter(|_| is_due) {
            self.search(&vms);
            self.next_search = Instant::now() + started.elapsed() * PAUSE_PER_SEARCH;
        }
    }

    fn identity(&self, id: u64) -> Option<Identity> {
        self.names.identity(id)
    }

    fn line(&self, id: u64, position: u64) -> Option<u32> {
        let position = position as usize;
        self.names.line(id, position & !POSITION_IS_RUNNING, position & POSITION_IS_RUNNING != 0)
    }

    fn process(&self, global: u64) -> u64 {
        self.ids.of_sampled(global as usize)
    }

    fn is_full(&self) -> bool {
        self.names.is_full()
    }
}

/// The memory that the kernel copied during a sample, over that of the process as it is now.
struct Copies<'a> {
    by_address: BTreeMap<usize, &'a [u8]>,
    live: Option<&'a dyn Memory>,
}

impl<'a> Copies<'a> {
    fn parse(mut bytes: &'a [u8], live: Option<&'a dyn Memory>) -> Option<Self> {
        let mut by_address = BTreeMap::new();
        while !bytes.is_empty() {
            let MemoryCopy { address, length } = decode(bytes)?;
            let copy;
            (copy, bytes) = bytes[size_of::<MemoryCopy>()..].split_at_checked(length)?;
            by_address.insert(address, copy);
        }
        Some(Self { by_address, live })
    }
}

impl Memory for Copies<'_> {
    /// Text is copied only up to its NUL and is read in larger pieces, so a copy ends in zeros.
    fn read_into(&self, address: usize, bytes: &mut [u8]) -> ReadResult<()> {
        let nearest = self.by_address.range(..=address).next_back();
        match nearest.and_then(|(start, copy)| copy.get(address - start..)) {
            None | Some([]) => {
                // A process that has ended has only taken with it what was not copied.
                let read = self.live.map(|live| live.read_into(address, bytes));
                read.and_then(Result::ok).ok_or(ReadError::Unmapped(address))
            }
            Some(copy) => {
                let (copied, rest) = bytes.split_at_mut(bytes.len().min(copy.len()));
                copied.copy_from_slice(&copy[..copied.len()]);
                rest.fill(0);
                Ok(())
            }
        }
    }
}
