//! Room kept free under a limit on memory, such as `ulimit -v`.
//!
//! Whatever can grow with a program's data asks here first, and can report a refusal: heaps, messages,
//! mailboxes, threads and the compiler. They stop while there is still a margin for the small
//! allocations of Rust's collections, where a failure would abort. The collector's lists may use half
//! of that margin. Without a limit only an absurd request fails, and nothing here does any work.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{OutOfMemory, pool, refusal};

/// How much may be allocated between two checks of the room, at least.
const STRIDE: usize = 1 << 20;

/// A check looks for this much more than it needs, or else for the next. Far from the limit, checks
/// are thus rare.
const SURPLUSES: [usize; 2] = [256 << 20, 32 << 20];

/// The part of a surplus that may be allocated before the next check. The rest is left for threads
/// and C code, which do not ask.
const TRUSTED_PART: usize = 16;

/// The surplus that the last check found.
static SURPLUS: AtomicUsize = AtomicUsize::new(0);
/// How much may still be allocated before the next check.
static ALLOWANCE: AtomicUsize = AtomicUsize::new(STRIDE);

/// The least room: a stride, the native stack, and small allocations that nobody counts.
const MARGIN: usize = 6 << 20;

/// How much of each piece of a message is shown when there is no room for all of it.
const SHORTENED_PIECE: usize = 1024;

pub static IS_LIMITED: LazyLock<bool> = LazyLock::new(|| {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| {
        let mut limit =
            libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: it writes one `rlimit`.
        unsafe { libc::getrlimit(resource, &raw mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    })
});

/// Whether `bytes` of new addresses could be had. Asking `malloc` would touch memory, and change which
/// sizes it maps from then on.
fn can_map(bytes: usize) -> bool {
    let (protection, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: this unmaps only what it has mapped.
    unsafe {
        let mapping = libc::mmap(std::ptr::null_mut(), bytes, protection, flags, -1, 0);
        mapping != libc::MAP_FAILED && libc::munmap(mapping, bytes) == 0
    }
}

pub(super) fn can_allocate(bytes: usize) -> bool {
    let Ok(layout) = Layout::array::<u8>(bytes) else { return false };
    // SAFETY: callers ask for more than 0 bytes, and the memory is freed as it was allocated.
    unsafe {
        let memory = std::hint::black_box(alloc::alloc(layout));
        if !memory.is_null() {
            alloc::dealloc(memory, layout);
        }
        !memory.is_null()
    }
}

/// Whether `bytes` could be allocated, and leave the room that is kept free.
pub fn is_available(bytes: usize) -> bool {
    refusal::ask().is_ok()
        && (!*IS_LIMITED || bytes < SURPLUS.load(Relaxed) / 2 || check(bytes).is_some())
}

/// The surplus that allocating `bytes` would leave, beyond the room that is kept free.
fn check(bytes: usize) -> Option<usize> {
    // The collector's lists grow with the number of objects.
    let needed = bytes.saturating_add(MARGIN + pool::bytes_in_use() / 2);
    SURPLUSES.into_iter().find(|&surplus| can_map(needed.saturating_add(surplus))).or_else(|| {
        let fits = || can_map(needed) || can_allocate(needed);
        (fits() || pool::unmap_idle() && fits()).then_some(0)
    })
}

/// Asks for `bytes` before they are allocated. The room is checked when the allowance is used up, and
/// after a refusal at every request.
#[inline]
pub fn claim(bytes: usize) -> Result<(), OutOfMemory> {
    refusal::ask()?;
    if !*IS_LIMITED
        || ALLOWANCE.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    {
        return Ok(());
    }
    let surplus = check(bytes);
    SURPLUS.store(surplus.unwrap_or(0), Relaxed);
    ALLOWANCE.store(surplus.map_or(0, |surplus| (surplus / TRUSTED_PART).max(STRIDE)), Relaxed);
    surplus.map(drop).ok_or(OutOfMemory)
}

/// Makes room in a list for `more` items.
#[inline(always)]
pub fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<(), OutOfMemory> {
    #[cold]
    #[inline(never)]
    fn grow<T>(list: &mut Vec<T>, more: usize) -> Result<(), OutOfMemory> {
        claim(more.max(list.capacity()).saturating_mul(size_of::<T>()))?;
        list.try_reserve(more).map_err(|_| OutOfMemory)
    }
    if more > list.capacity() - list.len() { grow(list, more) } else { Ok(()) }
}

/// As [`reserve`], for a queue.
#[inline(always)]
pub fn reserve_in_queue<T>(queue: &mut VecDeque<T>, more: usize) -> Result<(), OutOfMemory> {
    #[cold]
    #[inline(never)]
    fn grow<T>(queue: &mut VecDeque<T>, more: usize) -> Result<(), OutOfMemory> {
        claim(more.max(queue.capacity()).saturating_mul(size_of::<T>()))?;
        queue.try_reserve(more).map_err(|_| OutOfMemory)
    }
    if more > queue.capacity() - queue.len() { grow(queue, more) } else { Ok(()) }
}

/// Whether a list of the collector's may grow by `bytes`.
pub(super) fn collector_may_take(bytes: usize) -> bool {
    refusal::ask().is_ok()
        && (!*IS_LIMITED || bytes < STRIDE / 8 || can_map(bytes.saturating_add(MARGIN / 2)))
}

/// Prepares for more threads. glibc would reserve 64 MB for each, without asking here, and the room
/// that one thread found in its own arena would be of no use to another.
pub fn expect_threads() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if *IS_LIMITED {
        // SAFETY: the call takes no pointer.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// Joins the pieces of a message, which may quote a program's strings. They are cut short if there
/// is no room for the few copies that raising it makes.
pub fn quoting(pieces: &[&[u8]]) -> Vec<u8> {
    let length: usize = pieces.iter().map(|piece| piece.len()).sum();
    if length < STRIDE / 8 || is_available(length.saturating_mul(4)) {
        return pieces.concat();
    }
    let shorten = |piece: &&[u8]| match piece.get(..SHORTENED_PIECE) {
        Some(start) => [start, b"..."].concat(),
        None => piece.to_vec(),
    };
    pieces.iter().flat_map(shorten).collect()
}
