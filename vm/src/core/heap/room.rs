//! Room kept free under a limit on memory, such as `ulimit -v`.
//!
//! A heap can report that an allocation failed. The collector's lists, the compiler and the wording
//! of messages use Rust's collections, where a failure would abort. So under a limit the heaps stop
//! growing while there is still room for those, and the compiler asks before it grows. Without a
//! limit only an absurd request fails, and nothing here does any work.

use std::alloc::{self, Layout};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{OutOfMemory, pool};

/// How much may be allocated between two checks of the room.
const STRIDE: usize = 1 << 20;

/// The least room: a stride, the native stack, and small allocations that nobody counts.
const MARGIN: usize = 6 << 20;

/// How much of each piece of a message is shown when there is no room for all of it.
const SHORTENED_PIECE: usize = 1024;

pub static IS_LIMITED: LazyLock<bool> = LazyLock::new(|| {
    let is_limited = [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| {
        let mut limit =
            libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: it writes one `rlimit`.
        unsafe { libc::getrlimit(resource, &raw mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    });
    // Left alone, glibc comes to serve requests of up to 32 MB from its own arena, and what it
    // keeps of them when they are freed is lost to the heaps' pages. A host's allocator is the
    // host's to tune.
    #[cfg(target_env = "gnu")]
    if is_limited && crate::core::state::Process::main_exists() {
        // SAFETY: it only sets a parameter.
        unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10) };
    }
    is_limited
});

fn can_allocate(bytes: usize) -> bool {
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
    if !*IS_LIMITED {
        return true;
    }
    // The collector's lists grow with the number of objects.
    let needed = bytes.saturating_add(MARGIN + pool::bytes_in_use() / 2);
    can_allocate(needed) || pool::unmap_idle() && can_allocate(needed)
}

/// Asks for `bytes` before they are allocated. The room is checked once in a stride, and after a
/// refusal at every request.
#[inline]
pub fn claim(bytes: usize) -> Result<(), OutOfMemory> {
    static SINCE_LAST_CHECK: AtomicUsize = AtomicUsize::new(0);
    if !*IS_LIMITED
        || SINCE_LAST_CHECK.fetch_add(bytes.min(STRIDE), Relaxed).saturating_add(bytes) < STRIDE
    {
        return Ok(());
    }
    is_available(bytes).then(|| SINCE_LAST_CHECK.store(0, Relaxed)).ok_or(OutOfMemory)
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
