//! The heap of one process, and its collector: non-moving, incremental, optionally generational.
//!
//! An object is *marked* when its colour is the heap's. Marks stay after a collection, so the
//! marked objects are also the old ones:
//!
//! - A **major** collection changes the heap's colour, which unmarks everything at once. It marks
//!   in steps, finishes in one atomic step, and sweeps in steps.
//! - A **minor** collection is just that atomic step, followed by a sweep of the pages that
//!   were allocated in since the last one.
//!
//! The invariant is the same for both: a scanned object that points to an unmarked one is in the
//! remembered set. [`Heap::barrier`] keeps it. Stacks have no barrier, and are always scanned in
//! the atomic step.
//!
//! Allocation never collects. It spends credit, and the next safepoint sees that none is left.

mod blocks;
mod code_list;
mod compose;
mod cycle;
mod loans;
mod mark;
mod names;
mod overflow;
mod pages;
mod poison;
mod pool;
mod refusal;
pub mod release;
pub mod room;
pub mod sampler;
mod source;
mod strings;
mod sweep;
mod verify;
mod weak;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ptr::NonNull;

pub use cycle::{Mode, Pause, Tuning};
pub use names::{IMMORTAL, NAMES, Names};
pub use pages::PAGE_LAYOUT;
pub use source::{AllocatorFn, HostAllocator};

use crate::core::object::{Gc, Header, Kind, Table, Value};
use crate::core::probes;
use crate::core::state::Global;

/// Sizes are rounded up to a multiple of this, which is also the alignment of objects.
const GRANULE: usize = 16;

/// The largest object that lives in a page.
pub const MAX_SMALL_OBJECT: usize = 512;

/// A heap below this size uses small pages and no block pages.
const SMALL_HEAP: usize = 64 << 10;

/// Filling so much new memory can take as long as the least call that a tracer must not miss.
pub(in crate::core) const LONG_WORK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// Where a major collection stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Idle,
    Marking,
    Sweeping,
}

#[repr(C)]
pub struct Heap {
    /// The bytes that may be allocated before the collector is due.
    credit: Cell<isize>,
    /// The size of the heap when the credit is 0.
    threshold: Cell<usize>,
    pages: pages::Pages,
    blocks: blocks::Blocks,
    sampler: sampler::Sampler,
    /// The heap's process, while a tracer must hear of long work on it.
    pub(in crate::core) watched_process: Cell<Option<NonNull<Global>>>,
    /// The bit of an address that marks a block in a page, or 0 until there is such a page.
    paged_bit: Cell<usize>,
    source: source::Source,
    loans: loans::Loans,
    balance: release::Balance,
    interner: strings::Interner,
    code: code_list::CodeList,

    color: Cell<u8>,
    phase: Cell<Phase>,
    /// How many times marking has ended. It wraps around.
    epoch: Cell<u32>,
    /// The objects that are marked, and not yet scanned.
    gray: RefCell<Vec<Gc<Header>>>,
    /// The remembered set: objects to scan again in the atomic step.
    remembered: RefCell<Vec<Gc<Header>>>,
    /// Whether an object was left out of one of those two, for want of memory.
    has_overflowed: Cell<bool>,
    /// A large table that is being scanned over several steps, and how far that has come.
    partly_scanned: Cell<Option<(Gc<Table>, usize)>>,

    /// Objects with a finalizer, oldest first. The first `old_finalizable` are marked.
    finalizable: RefCell<Vec<Value>>,
    old_finalizable: Cell<usize>,
    /// Dead objects whose finalizers are yet to be called, in order.
    to_finalize: RefCell<VecDeque<Value>>,

    /// The room that templates gave the marked tables, and that those mostly leave unused.
    presized_waste: Cell<usize>,

    pacing: cycle::Pacing,
    /// The bytes that the collector has ever freed. With the size, they are all that was allocated.
    pub(in crate::core) collected: Cell<usize>,
}

impl Heap {
    pub fn new() -> Self {
        let heap = Self {
            credit: Cell::new(0),
            threshold: Cell::new(0),
            pages: pages::Pages::new(),
            blocks: blocks::Blocks::new(),
            sampler: sampler::Sampler::new(),
            watched_process: Cell::new(None),
            paged_bit: Cell::new(0),
            source: source::Source::default(),
            loans: loans::Loans::default(),
            balance: release::Balance::default(),
            interner: strings::Interner::default(),
            code: code_list::CodeList::default(),
            color: Cell::new(1),
            phase: Cell::new(Phase::Idle),
            epoch: Cell::new(0),
            gray: RefCell::default(),
            remembered: RefCell::default(),
            has_overflowed: Cell::new(false),
            partly_scanned: Cell::new(None),
            finalizable: RefCell::default(),
            old_finalizable: Cell::new(0),
            to_finalize: RefCell::default(),
            presized_waste: Cell::new(0),
            pacing: cycle::Pacing::new(),
            collected: Cell::new(0),
        };
        heap.schedule();
        heap
    }

    /// The bytes in use, garbage included.
    #[inline]
    pub fn size(&self) -> usize {
        self.threshold.get().wrapping_sub(self.credit.get() as usize)
    }

    /// The two words whose difference is the size.
    pub(in crate::core) fn size_words(&self) -> (*const usize, *const isize) {
        (self.threshold.as_ptr(), self.credit.as_ptr())
    }

    /// Whether the next safepoint should run the collector.
    #[inline(always)]
    pub(in crate::core) fn is_due(&self) -> bool {
        self.credit.get() < 0
    }

    /// No object is freed in the epoch in which it was made.
    pub(in crate::core) fn epoch(&self) -> u32 {
        self.epoch.get()
    }

    /// Whether much of the heap is nodes that templates expected the program to use.
    pub(in crate::core) fn templates_waste_memory(&self) -> bool {
        self.presized_waste.get() > (self.size() / 8).max(4 * SMALL_HEAP)
    }

    fn is_small(&self) -> bool {
        self.size() < SMALL_HEAP
    }

    /// Counts memory that an object holds outside the heap's own allocations.
    #[inline(always)]
    pub(in crate::core) fn count_allocated(&self, bytes: usize) {
        self.credit.set(self.credit.get().wrapping_sub(bytes as isize));
    }

    #[inline(always)]
    pub(in crate::core) fn count_freed(&self, bytes: usize) {
        self.credit.set(self.credit.get().wrapping_add(bytes as isize));
    }

    /// Tells a tracer that samples calls of a large table or string that is about to be made. That can
    /// make a call slow, and the call may return before the next poll.
    #[inline(always)]
    pub(in crate::core) fn before_filling(&self, bytes: usize) {
        if probes::ARE_BUILT
            && bytes >= LONG_WORK_BYTES
            && let Some(process) = self.watched_process.get()
        {
            // SAFETY: a process never moves, and outlives its heap.
            probes::before_long_work(unsafe { process.as_ref() });
        }
    }

    fn set_credit(&self, credit: isize) {
        self.threshold.set(self.size().wrapping_add(credit as usize));
        self.credit.set(credit);
    }

    #[inline(always)]
    fn is_marked(&self, object: Gc<Header>) -> bool {
        object.color.get() & self.color.get() != 0
    }

    /// Whether the minor collection under way keeps `object` without marking it.
    fn is_spared(&self, object: Gc<Header>) -> bool {
        object.kind == Kind::LongString && object.scanned.get() && !self.is_marked(object)
    }

    /// The write barrier. It must follow every store of `value` into `parent`.
    #[inline(always)]
    pub(in crate::core) fn barrier<T>(&self, parent: Gc<T>, value: Value) {
        if self.needs_barrier(parent, value)
            && let Some(child) = value.as_object()
        {
            self.stored_unmarked(parent.erase(), child);
        }
    }

    /// Whether [`barrier`](Self::barrier) would do anything.
    #[inline(always)]
    pub(in crate::core) fn needs_barrier<T>(&self, parent: Gc<T>, value: Value) -> bool {
        value
            .as_object()
            .is_some_and(|child| parent.erase().scanned.get() && !self.is_marked(child))
    }

    /// The backward barrier, for a change that is more than the store of one value: `object` is
    /// scanned again.
    #[inline(always)]
    pub fn barrier_back<T>(&self, object: Gc<T>) {
        if object.erase().scanned.get() {
            self.scan_again(object.erase());
        }
    }

    #[inline(never)]
    fn stored_unmarked(&self, parent: Gc<Header>, child: Gc<Header>) {
        // Scanning a large table again would lengthen the atomic step, so the child is marked now.
        // SAFETY: the kind is checked first.
        let is_large =
            || parent.kind == Kind::Table && mark::is_large(&*unsafe { parent.cast::<Table>() });
        if self.phase.get() == Phase::Marking && self.is_marked(parent) && is_large() {
            child.color.set(self.color.get());
            self.list_for_scan(&mut self.gray.borrow_mut(), child);
        } else {
            self.scan_again(parent);
        }
    }

    #[inline(never)]
    fn scan_again(&self, object: Gc<Header>) {
        object.scanned.set(false);
        if self.is_marked(object)
            && (self.phase.get() == Phase::Marking || self.can_collect_young())
        {
            self.list_for_scan(&mut self.remembered.borrow_mut(), object);
        }
    }

    /// Lists a table or userdata for finalization, unless it already is.
    pub(in crate::core) fn add_finalizer(&self, value: Value) {
        if value.as_object().is_some_and(|object| !object.finalizable.replace(true)) {
            self.finalizable.borrow_mut().push(value);
        }
    }

    pub(in crate::core) fn finalizable_count(&self) -> usize {
        self.finalizable.borrow().len()
    }

    /// The objects whose finalizers have not been called, dead or alive.
    pub fn awaiting_finalizers(&self) -> Vec<Value> {
        self.finalizable.borrow().iter().chain(&*self.to_finalize.borrow()).copied().collect()
    }

    /// The next object whose finalizer is due.
    pub(in crate::core) fn next_to_finalize(&self) -> Option<Value> {
        let value = self.to_finalize.borrow_mut().pop_front()?;
        value.as_object()?.finalizable.set(false);
        Some(value)
    }

    /// Makes every finalizer due, as the process is ending.
    pub(in crate::core) fn finalize_all(&self) {
        self.old_finalizable.set(0);
        let (mut rest, mut queue) = (self.finalizable.take(), self.to_finalize.borrow_mut());
        rest.reverse();
        // Memory may be short, so the list itself becomes the queue if it can.
        if queue.is_empty() { *queue = rest.into() } else { queue.extend(rest) }
    }
}
