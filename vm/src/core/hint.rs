//! Hints to the optimiser.

/// Keeps the code around this on its own side of a branch. Otherwise the optimiser may compute both
/// sides and select one, which makes every later instruction wait for the condition.
#[inline(always)]
pub fn keep_branch() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: it is no instruction.
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags))
    };
}
