//! When the collector runs, and how much it does in each pause.
//!
//! Servers set a `pause` below 200 to keep the heap near its live size, and would pay with a whole
//! cycle for every little growth. So incremental mode then keeps that bound with minor collections,
//! for as long as those suffice. It still makes a cycle as often as a `pause` of 200 would.

use std::cell::Cell;
use std::sync::LazyLock;

use super::mark::Marker;
use super::pages::Space;
use super::{Heap, Phase, pool, room};
use crate::core::state::Global;

/// The least allocation between two collections, at first. It doubles with each collection, so a
/// process that does little stays small and one that does much does not collect all the time.
const FIRST_HEADROOM: usize = 32 << 10;
const FULL_HEADROOM: usize = 64 << 10;

const USUAL_PAUSE: u32 = 200;

/// In incremental mode, pauses must be short. A minor collection there comes after no more allocation
/// than this, and only in a heap whose every table and stack it could afford to scan.
const INCREMENTAL_NURSERY: usize = 2 << 20;
const INCREMENTAL_MINOR_HEAP: usize = 64 << 20;

/// How many idle pages one step may return to the operating system.
const TRIM_PER_STEP: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Incremental,
    Generational,
}

/// The kind of a pause, numbered as the probes report it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Part of a major collection.
    Step,
    Minor,
    /// A whole major collection.
    Full,
}

/// The parameters of `collectgarbage`.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// Incremental: the size at which a cycle starts, in percent of the size after the last.
    pub pause: u32,
    /// How many values a step looks at for each 32 bytes allocated.
    pub step_multiplier: u32,
    /// The bytes allocated between steps, as a power of two.
    pub step_size: u32,
    /// Generational: the growth that starts a minor collection, in percent.
    pub minor_multiplier: u32,
    /// Generational: the growth since the last major collection that starts another, in percent.
    pub major_multiplier: u32,
}

pub struct Pacing {
    mode: Cell<Mode>,
    tuning: Cell<Tuning>,
    is_stopped: Cell<bool>,
    /// Whether the barrier has kept its invariant since the last major collection.
    can_collect_young: Cell<bool>,
    /// Whether the last major collection left blocks so scattered that the next should move them.
    is_compacting: Cell<bool>,
    size_after_major: Cell<usize>,
    size_after_collection: Cell<usize>,
    /// What minor collections have freed since the last major one.
    freed_young: Cell<usize>,
    headroom: Cell<usize>,
    /// How many pauses stress mode has made.
    stress_pauses: Cell<usize>,
}

/// With `VMLUA_GC_STRESS` set, every safepoint collects, and the heap is verified.
pub(super) static STRESS: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os("VMLUA_GC_STRESS").is_some_and(|value| !value.is_empty() && value != "0")
});

impl Pacing {
    pub fn new() -> Self {
        let tuning = Tuning {
            pause: USUAL_PAUSE,
            step_multiplier: 100,
            step_size: 13,
            minor_multiplier: 20,
            major_multiplier: 100,
        };
        Self {
            mode: Cell::new(Mode::Generational),
            tuning: Cell::new(tuning),
            is_stopped: Cell::new(false),
            can_collect_young: Cell::new(true),
            is_compacting: Cell::new(false),
            size_after_major: Cell::new(FIRST_HEADROOM),
            size_after_collection: Cell::new(0),
            freed_young: Cell::new(0),
            headroom: Cell::new(FIRST_HEADROOM),
            stress_pauses: Cell::new(0),
        }
    }
}

fn percent(size: usize, percentage: u32) -> usize {
    (size / 100).saturating_mul(percentage as usize)
}

impl Heap {
    pub fn mode(&self) -> Mode {
        self.pacing.mode.get()
    }

    /// Returns the mode that was in force.
    pub(in crate::core) fn set_mode(&self, mode: Mode) -> Mode {
        if mode == Mode::Incremental {
            self.pacing.can_collect_young.set(false);
        }
        self.pacing.mode.replace(mode)
    }

    pub fn tuning(&self) -> Tuning {
        self.pacing.tuning.get()
    }

    pub fn set_tuning(&self, tuning: Tuning) {
        self.pacing.tuning.set(tuning);
    }

    pub fn is_stopped(&self) -> bool {
        self.pacing.is_stopped.get()
    }

    pub fn set_stopped(&self, is_stopped: bool) {
        self.pacing.is_stopped.set(is_stopped);
        self.set_credit(0);
    }

    pub(super) fn has_never_collected(&self) -> bool {
        self.pacing.headroom.get() == FIRST_HEADROOM
    }

    pub(super) fn is_compacting(&self) -> bool {
        self.pacing.is_compacting.get()
    }

    pub(super) fn can_collect_young(&self) -> bool {
        self.pacing.can_collect_young.get()
    }

    /// Whether no major collection is under way.
    pub(in crate::core) fn is_between_cycles(&self) -> bool {
        self.phase.get() == Phase::Idle
    }

    /// Acts as if `bytes` had been allocated, for the pacing alone.
    pub(in crate::core) fn spend_credit(&self, bytes: usize) {
        self.set_credit(
            self.credit.get().saturating_sub_unsigned(bytes.min(isize::MAX as usize / 2)),
        );
    }

    /// Gives a little credit, as the collector may not run now.
    pub(in crate::core) fn postpone(&self) {
        self.set_credit(FIRST_HEADROOM as isize);
    }

    /// Runs `body`, in which the collector cannot run, and takes back any credit that it was given.
    pub(in crate::core) fn keeping_pace<T>(&self, body: impl FnOnce() -> T) -> T {
        let threshold = self.threshold.get();
        let result = body();
        self.set_credit(threshold.wrapping_sub(self.size()) as isize);
        result
    }

    /// Makes the next safepoint start a major collection, as memory has run out.
    pub(in crate::core) fn request_major(&self) {
        self.pacing.can_collect_young.set(false);
        self.set_credit(isize::MIN / 4);
    }

    fn step_bytes(&self) -> usize {
        1 << self.tuning().step_size.min(40)
    }

    /// The size at which generational mode makes a major collection.
    fn major_threshold(&self) -> usize {
        let base = self.pacing.size_after_major.get();
        base.saturating_add(
            percent(base, self.tuning().major_multiplier).max(self.pacing.headroom.get() * 4),
        )
    }

    /// The size at which incremental mode must collect.
    fn incremental_threshold(&self) -> usize {
        percent(self.pacing.size_after_major.get(), self.tuning().pause)
    }

    /// In incremental mode, how much may be allocated before a minor collection. `None` if the next
    /// must be a major one.
    fn incremental_nursery(&self) -> Option<usize> {
        let pacing = &self.pacing;
        let (base, size) = (pacing.size_after_major.get(), pacing.size_after_collection.get());
        let growth = self.incremental_threshold().saturating_sub(base).max(pacing.headroom.get());
        let promoted = size.saturating_sub(base);
        let room = growth.saturating_sub(promoted);
        let allocated = pacing.freed_young.get() + promoted + room.min(INCREMENTAL_NURSERY);
        let suffices = room > growth / 4 && allocated < base && base <= INCREMENTAL_MINOR_HEAP;
        (self.can_collect_young() && suffices).then(|| room.min(INCREMENTAL_NURSERY))
    }

    /// Sets the credit for the next pause.
    pub(super) fn schedule(&self) {
        let (pacing, tuning, size) = (&self.pacing, self.tuning(), self.size());
        let mut credit = match (self.phase.get(), self.mode()) {
            _ if *STRESS => return self.set_credit(-1),
            (Phase::Marking | Phase::Sweeping, _) => self.step_bytes(),
            (Phase::Idle, Mode::Generational) => percent(size, tuning.minor_multiplier)
                .min(self.major_threshold().saturating_sub(size))
                .max(pacing.headroom.get()),
            (Phase::Idle, Mode::Incremental) => self
                .incremental_nursery()
                .unwrap_or_else(|| self.incremental_threshold().saturating_sub(size)),
        };
        while credit > (size / 16).max(FULL_HEADROOM)
            && !room::is_available(credit.saturating_mul(2))
        {
            credit /= 2;
        }
        self.set_credit(credit.min(isize::MAX as usize / 2) as isize);
    }

    /// What the collector would do if it ran now.
    pub(in crate::core) fn next_pause(&self) -> Pause {
        // An allocation that fails cannot collect and try again, so near a limit no garbage stays.
        let is_far_overdue = self.credit.get() < -(FULL_HEADROOM as isize);
        if (self.is_between_cycles() || is_far_overdue) && !room::is_available(self.size() / 2) {
            return Pause::Full;
        }
        let is_major_due = match self.mode() {
            _ if *STRESS => self.pacing.stress_pauses.get().is_multiple_of(32),
            Mode::Generational => self.size() >= self.major_threshold(),
            Mode::Incremental => self.incremental_nursery().is_none(),
        };
        if self.is_between_cycles() && self.can_collect_young() && !is_major_due {
            Pause::Minor
        } else {
            Pause::Step
        }
    }

    /// Makes one pause. Every live object must be reachable from the roots.
    pub(in crate::core) fn collect(&self, global: &Global, pause: Pause) {
        let size_before = self.size();
        match pause {
            Pause::Minor => self.collect_young(global),
            Pause::Step if *STRESS => self.advance(global, self.size() / 64),
            Pause::Step => {
                let owed =
                    self.step_bytes().saturating_add(self.credit.get().min(0).unsigned_abs());
                self.advance(
                    global,
                    (owed / 32)
                        .max(1)
                        .saturating_mul(self.tuning().step_multiplier.max(1) as usize),
                );
            }
            Pause::Full => {
                // What a cycle under way has marked may have died since.
                while !self.is_between_cycles() {
                    self.advance(global, usize::MAX);
                }
                self.advance(global, usize::MAX);
                self.finalizable.borrow_mut().shrink_to_fit();
                self.to_finalize.borrow_mut().shrink_to_fit();
                self.gray.borrow_mut().shrink_to_fit();
                pool::trim(usize::MAX);
            }
        }
        self.collected
            .set(self.collected.get().wrapping_add(size_before.saturating_sub(self.size())));
        self.pacing.stress_pauses.set(self.pacing.stress_pauses.get() + 1);
        self.trim_deposit();
        self.schedule();
    }

    fn finish_marking(&self, global: &Global) {
        Marker::new(global).finish();
        self.report_marking(self.phase.get() == Phase::Marking);
        if *STRESS {
            self.verify(global);
        }
    }

    fn collect_young(&self, global: &Global) {
        let (pacing, size) = (&self.pacing, self.size());
        self.finish_marking(global);
        self.pages.seal_young();
        let mut young = self.pages.young.take();
        young.retain(|&space| match space {
            Space::Large(object) if self.is_spared(object) => object.scanned.replace(false),
            _ => {
                self.sweep(space);
                false
            }
        });
        self.pages.young.replace(young);
        pacing
            .freed_young
            .set(pacing.freed_young.get().saturating_add(size.saturating_sub(self.size())));
        self.end_collection();
    }

    fn end_collection(&self) {
        self.pacing.size_after_collection.set(self.size());
        self.pacing.headroom.set((self.pacing.headroom.get() * 2).min(FULL_HEADROOM));
    }

    /// Does about `work` of a major collection, starting one if need be, and stops at its end.
    fn advance(&self, global: &Global, mut work: usize) {
        if self.phase.get() == Phase::Idle {
            self.color.set(3 - self.color.get());
            self.remembered.borrow_mut().clear();
            self.old_finalizable.set(0);
            self.presized_waste.set(0);
            self.phase.set(Phase::Marking);
            Marker::new(global).mark_roots();
        }
        if self.phase.get() == Phase::Marking {
            if !Marker::new(global).propagate(work) {
                return;
            }
            self.finish_marking(global);
            let has_minors = self.mode() == Mode::Generational || self.tuning().pause < USUAL_PAUSE;
            self.pacing.can_collect_young.set(has_minors);
            self.pages.start_sweep();
            self.phase.set(Phase::Sweeping);
            work /= 2;
        }
        while let Some(done) = self.sweep_next() {
            // Freeing an object costs more than marking a value.
            work = work.saturating_sub(2 * done);
            if work == 0 {
                return pool::trim(TRIM_PER_STEP);
            }
        }
        self.phase.set(Phase::Idle);
        self.interner.shrink_if_sparse();
        self.pacing.size_after_major.set(self.size());
        self.pacing.freed_young.set(0);
        self.pacing.is_compacting.set(*STRESS || self.has_scattered_blocks());
        self.loans.note_major_collection();
        self.end_collection();
    }
}
