//! Refuses chosen requests for memory, so that a test can fail each one in turn.
//!
//! It works only in a build with assertions. `VMLUA_REFUSE=7,3` there refuses three requests in a row,
//! from the seventh on. Every object and block is a request, and so is every question to
//! [`room`](super::room). The first refusal is announced on standard error.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::OutOfMemory;

/// The number of the first request to refuse, and how many to refuse.
static REFUSED: LazyLock<Option<(u64, u64)>> = LazyLock::new(|| {
    let text = std::env::var("VMLUA_REFUSE").ok()?;
    let (first, count) = text.split_once(',')?;
    first.parse().ok().zip(count.parse().ok())
});

static REQUESTS: AtomicU64 = AtomicU64::new(0);

/// Counts a request, and fails if it is one of those to refuse.
#[inline(always)]
pub fn ask() -> Result<(), OutOfMemory> {
    if cfg!(debug_assertions)
        && let Some((first, count)) = *REFUSED
    {
        let number = REQUESTS.fetch_add(1, Relaxed) + 1;
        if number == first {
            eprintln!("vmlua: refusing request {number}");
        }
        if number >= first && number - first < count {
            return Err(OutOfMemory);
        }
    }
    Ok(())
}

/// Whether requests are counted. A fast path that cannot fail must then take its slow one.
#[inline(always)]
pub fn is_on() -> bool {
    cfg!(debug_assertions) && REFUSED.is_some()
}
