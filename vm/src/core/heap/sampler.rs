//! Samples allocations by bytes, for a tracer. No fast path tests whether it does.
//!
//! The gaps between samples are exponential, so each byte has the same chance whatever came before
//! it. Bytes may therefore be counted down that are never allocated, and that biases nothing:
//!
//! - **Small objects.** A page's worth is counted down whenever a free list is renewed. If the gap ends
//!   within it, the list is *cut* before that cell. Whichever allocation finds the list empty takes
//!   the slow path, and is the sample.
//! - **Parts,** such as a table's array or a stack. The bound on the sizes that the fast path serves
//!   drops to 0. A part counts what it has grown by, as the collector's pacing does.
//! - **Large objects** always take a slow path.

use std::cell::{Cell, Ref, RefCell};
use std::ptr::null_mut;
use std::rc::Rc;

use super::blocks::BLOCK_CLASSES;
use super::pages::{CLASSES, FreeCell};
use super::pool::PAGE_SIZE;
use super::{GRANULE, Heap, OutOfMemory};
use crate::core::object::{Gc, Header, Kind};
use crate::core::probes;
use crate::core::state::Lua;

/// The bytes until the next sample, and the mean of the distribution that they were drawn from.
#[derive(Clone, Copy)]
pub struct Gap {
    pub bytes: usize,
    pub mean: usize,
}

/// Memory that an object owns outside its own cell, and that can change in size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Array,
    Nodes,
    Stack,
    Frames,
    Code,
}

/// A part that is changing its size from `old_bytes`.
#[derive(Clone, Copy)]
pub struct Resize {
    pub owner: Gc<Header>,
    pub part: Part,
    pub old_bytes: usize,
}

#[cfg_attr(not(feature = "probes"), allow(dead_code))]
pub struct Sample {
    /// The new object, which is not written yet, or the owner of the part.
    pub object: Gc<Header>,
    pub kind: Kind,
    pub bytes: usize,
    pub mean_gap: usize,
    pub growth: Option<Resize>,
    /// Whether a handler may have allocated it without saving its `pc`. A safepoint then follows.
    pub may_lack_pc: bool,
}

/// Takes the samples of one heap. It must not allocate in that heap.
pub trait Observer {
    fn next_gap(&self) -> Gap;

    /// Returns whether it needs a call of [`at_safepoint`](Self::at_safepoint) soon.
    fn sampled(&self, sample: Sample) -> bool;

    fn at_safepoint(&self);

    fn shrunk(&self, resize: Resize, new_bytes: usize);

    /// Marking has ended. `fate` tells what becomes of an object. Unless `is_major`, old ones stay.
    fn marked(&self, is_major: bool, fate: &dyn Fn(Gc<Header>) -> Fate);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Dies,
    StaysYoung,
    IsOld,
}

pub struct Sampler {
    /// How many classes of blocks the fast path for parts serves: all, or none while sampling.
    unsampled_classes: Cell<usize>,
    countdown: Cell<usize>,
    active: RefCell<Option<Box<Active>>>,
}

struct Active {
    observer: Rc<dyn Observer>,
    mean_gap: Cell<usize>,
    /// For each class, the cells that were cut off its free list, and the mean gap at that time.
    cuts: [Cell<Option<(*mut FreeCell, usize)>>; CLASSES],
    /// The threshold before and after a safepoint was called for.
    thresholds: Cell<Option<(usize, usize)>>,
    is_frameless: Cell<bool>,
}

impl Sampler {
    pub fn new() -> Self {
        let unsampled_classes = Cell::new(BLOCK_CLASSES);
        Self { unsampled_classes, countdown: Cell::new(0), active: RefCell::new(None) }
    }

    #[inline(always)]
    pub fn unsampled_classes(&self) -> usize {
        if probes::ARE_BUILT { self.unsampled_classes.get() } else { BLOCK_CLASSES }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.unsampled_classes() == 0
    }

    #[inline(always)]
    fn active(&self) -> Option<Ref<'_, Active>> {
        self.is_on().then(|| Ref::filter_map(self.active.borrow(), Option::as_deref).ok())?
    }

    /// Counts down `bytes`, unless the gap ends within them.
    #[inline(always)]
    fn passes(&self, bytes: usize) -> bool {
        self.countdown.get().checked_sub(bytes).map(|left| self.countdown.set(left)).is_some()
    }

    /// Starts a new gap, and returns what was left of the old one.
    fn renew(&self, active: &Active) -> Gap {
        let Gap { bytes, mean } = active.observer.next_gap();
        Gap { bytes: self.countdown.replace(bytes), mean: active.mean_gap.replace(mean) }
    }

    /// Counts down the free cells from `link` on, and cuts them where the gap ends.
    ///
    /// # Safety
    /// `link` is the head of the free list of `class`, or the link of a cell in that list.
    unsafe fn offer_cells(&self, active: &Active, class: usize, mut link: *mut *mut FreeCell) {
        if self.passes(PAGE_SIZE) {
            return;
        }
        let gap = self.renew(active);
        // SAFETY: the caller's promise. A free list ends with null.
        unsafe {
            for _ in 0..gap.bytes / (class * GRANULE) {
                if link.read().is_null() {
                    return;
                }
                link = &raw mut (*link.read()).next;
            }
            let rest = link.replace(null_mut());
            active.cuts[class].set((!rest.is_null()).then_some((rest, gap.mean)));
        }
    }
}

impl Heap {
    /// Starts sampling for `observer`, in place of any other, or stops. Cells that were cut off a
    /// free list come back when their page is swept.
    #[cfg_attr(not(feature = "probes"), allow(dead_code))]
    pub(in crate::core) fn set_observer(&self, observer: Option<Rc<dyn Observer>>) {
        let sampler = &self.sampler;
        self.report_samples();
        sampler.unsampled_classes.set(if observer.is_some() { 0 } else { BLOCK_CLASSES });
        sampler.active.replace(observer.map(|observer| {
            let (mean_gap, thresholds, is_frameless) = Default::default();
            let cuts = [const { Cell::new(None) }; _];
            Box::new(Active { observer, mean_gap, cuts, thresholds, is_frameless })
        }));
        if let Some(active) = sampler.active() {
            sampler.renew(&active);
            for (class, head) in self.pages.free_list.iter().enumerate().skip(1) {
                // SAFETY: it is the head of that class.
                unsafe { sampler.offer_cells(&active, class, head.as_ptr()) };
            }
        }
    }

    /// Gives an empty free list more cells. The first is for an object of this kind.
    pub(super) fn refill_sampled(&self, class: usize, kind: Kind) -> Result<(), OutOfMemory> {
        let Some(active) = self.sampler.active() else { return self.take_page(class) };
        let head = &self.pages.free_list[class];
        if active.cuts[class].get().is_none() {
            self.take_page(class)?;
            // SAFETY: it is the head of that class.
            unsafe { self.sampler.offer_cells(&active, class, head.as_ptr()) };
        }
        if head.get().is_null()
            && let Some((cell, mean_gap)) = active.cuts[class].take()
        {
            head.set(cell);
            // SAFETY: the cell is now the first of the list, and is about to become an object.
            let object = unsafe {
                self.sampler.offer_cells(&active, class, &raw mut (*cell).next);
                Gc::from_raw(cell.cast())
            };
            let bytes = class * GRANULE;
            self.take(
                &active,
                Sample { object, kind, bytes, mean_gap, growth: None, may_lack_pc: true },
            );
        }
        Ok(())
    }

    /// A large object is about to be written at `object`. A coroutine counts with its first parts.
    #[inline(always)]
    pub(super) fn offer_large(&self, object: Gc<Header>, kind: Kind, size: usize) {
        if self.sampler.is_on() {
            self.count_down_large(object, kind, size);
        }
    }

    #[cold]
    #[inline(never)]
    fn count_down_large(&self, object: Gc<Header>, kind: Kind, size: usize) {
        let bytes = size + if kind == Kind::Coroutine { Lua::FIRST_PARTS_BYTES } else { 0 };
        if !self.sampler.passes(bytes) {
            self.end_gap(object, kind, bytes, None);
        }
    }

    /// A part has come to have `new_bytes`.
    #[inline(always)]
    pub(in crate::core) fn offer_part(&self, resize: Resize, new_bytes: usize) {
        if !self.sampler.is_on() {
            return;
        }
        match new_bytes.checked_sub(resize.old_bytes) {
            Some(bytes) if self.sampler.passes(bytes) => {}
            Some(bytes) => self.end_gap(resize.owner, resize.owner.kind, bytes, Some(resize)),
            None => self.report_shrinking(resize, new_bytes),
        }
    }

    #[cold]
    #[inline(never)]
    fn report_shrinking(&self, resize: Resize, new_bytes: usize) {
        self.sampler.active().inspect(|active| active.observer.shrunk(resize, new_bytes));
    }

    #[cold]
    #[inline(never)]
    fn end_gap(&self, object: Gc<Header>, kind: Kind, bytes: usize, growth: Option<Resize>) {
        let Some(active) = self.sampler.active() else { return };
        let mean_gap = self.sampler.renew(&active).mean;
        let may_lack_pc = growth.is_none() && kind != Kind::Code || active.is_frameless.get();
        self.take(&active, Sample { object, kind, bytes, mean_gap, growth, may_lack_pc });
    }

    fn take(&self, active: &Active, sample: Sample) {
        if active.observer.sampled(sample) && !self.is_due() {
            let before = self.threshold.get();
            self.set_credit(-1);
            active.thresholds.set(Some((before, self.threshold.get())));
        }
    }

    /// Runs `body`, which may grow a table, for a frameless native.
    #[inline(always)]
    pub fn growing_frameless<T>(&self, body: impl FnOnce() -> T) -> T {
        let Some(active) = self.sampler.active() else { return body() };
        active.is_frameless.set(true);
        let result = body();
        active.is_frameless.set(false);
        result
    }

    /// Lets the observer report at a safepoint, and gives back the credit that was taken to get there.
    #[inline(always)]
    pub(in crate::core) fn report_samples(&self) {
        let Some(active) = self.sampler.active() else { return };
        if let Some((before, after)) = active.thresholds.take()
            && self.threshold.get() == after
        {
            self.set_credit(before.wrapping_sub(self.size()) as isize);
        }
        active.observer.at_safepoint();
    }

    /// Tells the observer which objects die. The sweep that follows makes new free lists.
    pub(super) fn report_marking(&self, is_major: bool) {
        let Some(active) = self.sampler.active() else { return };
        active.cuts.iter().for_each(|cut| cut.set(None));
        active.observer.marked(is_major, &|object| match self.is_marked(object) {
            true => Fate::IsOld,
            false if !is_major && self.is_spared(object) => Fate::StaysYoung,
            false => Fate::Dies,
        });
    }
}
