//! Giving idle memory back to the operating system.
//!
//! A heap has pages from the pool and all else from `malloc`, and neither can use what the other
//! holds idle. So when one of them grows, the other gives back. What ended processes held goes back
//! when the scheduler asks.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::pool::{self, PAGE_SIZE};
use super::{Heap, OutOfMemory, room};
use crate::core::state::Process;

/// Less memory than this is not worth the system calls.
const WORTHWHILE: usize = 1 << 20;

/// A few dead objects of this size are enough to make glibc shrink its heap.
pub(super) const TEMPORARY_BYTES: usize = 16 << 10;

/// The sizes of the heaps that have ended since the last release.
static ENDED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What one heap has from `malloc`.
#[derive(Default)]
pub struct Balance {
    held: Cell<usize>,
    /// The most that it has held since `malloc` last gave memory back.
    peak: Cell<usize>,
    /// How much the pool has grown for it since `held` was last at the peak.
    pool_growth: Cell<usize>,
}

impl Balance {
    #[inline]
    pub(super) fn allocating(&self, bytes: usize) {
        let held = self.held.get().saturating_add(bytes);
        self.held.set(held);
        if held.saturating_sub(self.peak.get()) > WORTHWHILE {
            pool::release((held - self.peak.replace(held)) / PAGE_SIZE);
            self.pool_growth.set(0);
        }
    }

    #[inline]
    pub(super) fn freed(&self, bytes: usize) {
        self.held.set(self.held.get().saturating_sub(bytes));
    }
}

impl Heap {
    pub(super) fn take_pool_page(&self) -> Result<*mut u8, OutOfMemory> {
        let Balance { held, peak, pool_growth } = &self.balance;
        let idle = peak.get().saturating_sub(held.get());
        if idle > (2 * WORTHWHILE).max(peak.get() / 4) && !pool::has_resident_page() {
            pool_growth.set(pool_growth.get() + PAGE_SIZE);
            if pool_growth.get() > idle / 8 {
                trim_malloc();
                peak.set(held.get());
                pool_growth.set(0);
            }
        }
        pool::take_page()
    }
}

/// glibc keeps freed memory that lies below any in use. A host's `malloc` is the host's to trim.
fn trim_malloc() {
    if Process::main_exists() {
        // SAFETY: it changes no memory that is in use.
        #[cfg(target_env = "gnu")]
        unsafe {
            libc::malloc_trim(0)
        };
    }
}

/// Makes glibc keep [`WORTHWHILE`] bytes of freed memory, and not give them back after each collection
/// only to fault them in again. It keeps twice the largest mapped block that it has freed, and
/// `mallopt` would stop it from adapting further.
pub(super) fn expect_temporaries() {
    static DONE: Once = Once::new();
    if cfg!(target_env = "gnu") && !DONE.is_completed() && Process::main_exists() {
        DONE.call_once(|| _ = room::can_allocate(WORTHWHILE / 2));
    }
}

pub(super) fn note_ended_heap(bytes: usize) {
    ENDED_BYTES.fetch_add(bytes, Relaxed);
}

/// Whether ended processes have left enough to pay for [`of_ended_heaps`], whose time grows with what
/// `processes` others hold.
pub fn is_worthwhile(processes: impl FnOnce() -> usize) -> bool {
    let ended = ENDED_BYTES.load(Relaxed);
    ended > WORTHWHILE && ended > (processes() * PAGE_SIZE + pool::bytes_in_use()) / 16
}

/// Gives back the memory of ended processes, and all else that is idle.
pub fn of_ended_heaps() {
    ENDED_BYTES.store(0, Relaxed);
    pool::release(usize::MAX);
    trim_malloc();
}
