//! Coroutines and VMs, recognised by their shape.
//!
//! No symbol or global variable leads to a VM, and the only list of its coroutines runs through
//! every object of its heap. So both are found by searching memory for what looks like a
//! `lua_State`, and then by checking that its pointers lead where they must.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use super::objects::{Value, split_luajit};
use super::{CycleCheck, Reader, Release, at, is_pointer};
use crate::os::{ReadError, ReadResult};
use crate::wire::stock::{LAST_STATUS, VALUE_BYTES};

const STATUS_YIELD: u8 = 1;
const MAX_STACK_BYTES: usize = 1 << 30;
/// How many words of the global state are searched for the names of the metamethods.
const GLOBAL_WORDS: usize = 80;
const MAX_REGISTRY_NODES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It is running, or has resumed another.
    Active,
    Yielded,
    /// It has a value on its stack, and no call.
    Unstarted,
    /// It has finished or failed, or has never been given a function.
    Empty,
}

/// The fields of a `lua_State`, as its layout names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coroutine {
    pub address: usize,
    pub global: usize,
    pub progress: Progress,
    pub(super) stack: Range<usize>,
    pub(super) frame: usize,
    pub(super) first_frame: usize,
    pub(super) anchor: usize,
    pub(super) pc: usize,
}

/// One global state, with its main coroutine.
#[derive(Clone, Debug)]
pub struct Vm {
    pub global: usize,
    pub main: Coroutine,
    pub heap_bytes: usize,
    pub(super) registry: usize,
}

impl Coroutine {
    /// Of two active coroutines on one thread, the inner has the lower value.
    pub fn place_on_c_stack(&self) -> usize {
        self.anchor.wrapping_sub(1)
    }

    /// Returns `None` unless `bytes`, which are at `address`, have the shape of a `lua_State`.
    fn parse(release: &Release, address: usize, bytes: &[u8]) -> Option<Self> {
        let layout = &release.layout.coroutine;
        let bytes = bytes.get(..layout.size as usize)?;
        let word = |offset| at::<usize>(bytes, offset);
        let status: u8 = at(bytes, layout.status);
        let (global, frame) = (word(layout.global), word(layout.frame));
        let stack = word(layout.stack)..word(layout.stack_end);
        let has_shape = u32::from(at::<u8>(bytes, release.layout.tag)) == layout.tag
            && status <= LAST_STATUS
            && [global, frame, stack.start, stack.end].into_iter().all(is_pointer)
            && (1..MAX_STACK_BYTES).contains(&stack.len());
        if !has_shape {
            return None;
        }
        let first_frame = match (release.is_luajit(), release.layout.call.previous) {
            (true, _) => stack.start + VALUE_BYTES,
            (false, 0) => word(layout.first_frame),
            (false, _) => address + layout.first_frame as usize,
        };
        // LuaJIT keeps two flags in the low bits of its anchor.
        let anchor = word(layout.anchor) & !3;
        let is_in_call = if release.is_luajit() { anchor != 0 } else { frame != first_frame };
        let progress = match status {
            // LuaJIT has an error's status while a message handler runs.
            _ if is_in_call && (status == 0 || release.is_luajit()) => Progress::Active,
            0 if word(layout.top) > stack.start + VALUE_BYTES => Progress::Unstarted,
            STATUS_YIELD if frame != first_frame => Progress::Yielded,
            _ => Progress::Empty,
        };
        let pc = if layout.pc == 0 { 0 } else { word(layout.pc) };
        Some(Self { address, global, progress, stack, frame, first_frame, anchor, pc })
    }
}

/// Everything in `bytes`, which are at `address`, that has the shape of a coroutine.
pub fn coroutines_in<'a>(
    release: &'a Release,
    address: usize,
    bytes: &'a [u8],
) -> impl Iterator<Item = Coroutine> + 'a {
    let (offset, tag) = (release.layout.tag as usize, release.layout.coroutine.tag as u8);
    let tags = bytes.get(offset..).unwrap_or_default().as_chunks::<8>().0.iter().enumerate();
    tags.filter(move |(_, word)| word[0] == tag).filter_map(move |(word, _)| {
        Coroutine::parse(release, address + word * 8, &bytes[word * 8..])
    })
}

impl Reader<'_> {
    pub fn coroutine(&mut self, address: usize) -> ReadResult<Coroutine> {
        let bytes = self.record(address, self.layout.coroutine.size)?;
        Coroutine::parse(self.release, address, &bytes).ok_or(ReadError::Changing("coroutine"))
    }

    /// The main coroutine of the global state at this address, which must point back to it.
    pub(super) fn main_coroutine(&mut self, global: usize) -> ReadResult<Coroutine> {
        let address = match self.layout.global.main_is_inside {
            0 => self.field(global, self.layout.global.main)?,
            _ => global.saturating_add(self.layout.global.main as usize),
        };
        let main = self.coroutine(address)?;
        if main.global == global { Ok(main) } else { Err(ReadError::Corrupt("global state")) }
    }

    /// The VM whose global state is at this address. Fails if it has been closed.
    pub fn vm(&mut self, global: usize) -> ReadResult<Vm> {
        let (layout, main) = (&self.layout.global, self.main_coroutine(global)?);
        let newest: usize = self.field(global, layout.objects)?;
        let registry = match self.value(global + layout.registry as usize)? {
            // Closing a VM frees every object but the main coroutine.
            Value::Table(table) if is_pointer(newest) && newest != main.address => table,
            _ => return Err(ReadError::Corrupt("global state")),
        };
        let [bytes, debt]: [isize; 2] = self.field(global, layout.bytes)?;
        let bytes = bytes.wrapping_add(debt.wrapping_mul(layout.debt_factor as isize));
        Ok(Vm { global, main, heap_bytes: bytes.max(0) as usize, registry })
    }

    /// The same VM, if it agrees with the layout in all that can be checked before it has run
    /// anything: its main coroutine's first frame, and the string `__index` that every VM starts with.
    pub fn confirmed_vm(&mut self, global: usize) -> Option<Vm> {
        let vm = self.vm(global).ok()?;
        let words = self.array::<usize>(global, GLOBAL_WORDS).ok()?;
        let mut strings = words.into_iter().filter_map(|word| self.string(word).ok());
        let has_index = strings.any(|string| string.as_bytes() == b"__index");
        (has_index && self.is_intact(&vm.main)).then_some(vm)
    }

    /// Whether a coroutine's outermost frame points back as it does until the coroutine is freed.
    pub fn is_intact(&mut self, coroutine: &Coroutine) -> bool {
        match self.release.is_luajit() {
            true => (self.read(coroutine.stack.start))
                .is_ok_and(|value| split_luajit(value).1 == coroutine.address),
            false => {
                self.field(coroutine.first_frame, self.layout.call.function)
                    == Ok(coroutine.stack.start)
            }
        }
    }

    /// The fields of a VM's registry.
    pub(super) fn registry(&mut self, vm: &Vm) -> ReadResult<Vec<(usize, Value)>> {
        self.fields(vm.registry, MAX_REGISTRY_NODES)
    }

    /// The table `package.loaded`, unless the VM has opened no library or its tables differ from
    /// the layout's.
    pub fn modules(&mut self, vm: &Vm) -> Option<usize> {
        self.registry(vm).ok()?.into_iter().find_map(|(key, value)| match value {
            Value::Table(table) if self.string(key).ok()?.as_bytes() == b"_LOADED" => Some(table),
            _ => None,
        })
    }

    /// Whether memory that has been freed can still look like this coroutine. From 5.2 on, freeing
    /// a coroutine removes its calls.
    pub fn may_be_freed(&self, coroutine: &Coroutine) -> bool {
        match coroutine.progress {
            Progress::Yielded => self.layout.call.previous == 0,
            progress => progress == Progress::Unstarted,
        }
    }

    /// Those of these coroutines that have been freed, as the collector's list of objects shows.
    /// Returns `None` if the list is too long, or changes too much meanwhile.
    pub fn freed_among(&mut self, vm: &Vm, mut unseen: HashSet<usize>) -> Option<HashSet<usize>> {
        const OBJECT_TAGS: RangeInclusive<u8> = 4..=12;
        let mut next = self.field(vm.global, self.layout.global.objects).ok()?;
        let mut cycle = CycleCheck::default();
        // The list runs from new to old, and the registry is older than any coroutine.
        while next != vm.registry && !unseen.is_empty() {
            let header: [u8; 10] = self.read(next).ok().filter(|_| !cycle.has_met(next))?;
            let tag = Some(at::<u8>(&header, self.layout.tag) & 0xf)
                .filter(|tag| OBJECT_TAGS.contains(tag))?;
            if u32::from(tag) == self.layout.coroutine.tag {
                unseen.remove(&next);
            }
            next = at(&header, 0);
        }
        Some(unseen)
    }
}
