//! The VM's clock, which a tracer on the same machine can read too.

/// Nanoseconds on the scale of `CLOCK_MONOTONIC`, taken from the cycle counter where that is sound.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Nanoseconds per cycle, times 2³². 0 means that the monotonic clock itself is used.
    pub scale: u64,
    /// A reading of the cycle counter.
    pub base_cycles: u64,
    /// The time of that reading.
    pub base_ns: u64,
}

plain!(Clock { scale, base_cycles, base_ns });

impl Clock {
    /// The time now. [`Root::now`](super::Root::now) also knows of a counter that has jumped back.
    #[inline]
    pub fn now(&self) -> u64 {
        self.by_counter(0).unwrap_or_else(Self::monotonic)
    }

    /// The time by the cycle counter, unless that is not used, or is below `floor` or its base.
    #[inline(always)]
    pub(crate) fn by_counter(&self, floor: u64) -> Option<u64> {
        if self.scale == 0 {
            return None;
        }
        let cycles = Self::cycles();
        if cycles < floor.max(self.base_cycles) {
            std::hint::cold_path();
            return None;
        }
        let elapsed = u128::from(cycles - self.base_cycles);
        Some(self.base_ns.wrapping_add(((elapsed * u128::from(self.scale)) >> 32) as u64))
    }

    pub(crate) fn monotonic() -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    #[inline]
    pub(crate) fn cycles() -> u64 {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        return unsafe { std::arch::x86_64::_rdtsc() };
        #[cfg(not(target_arch = "x86_64"))]
        0
    }
}
