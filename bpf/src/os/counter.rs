//! Whether a VM on this machine may take its time from the cycle counter.

use std::sync::LazyLock;

pub static COUNTER_IS_SOUND: LazyLock<bool> = LazyLock::new(is_sound);

/// The counter must tick at one rate in every power state, and agree across CPUs. The kernel checks
/// the second, and withdraws the counter from its own clock sources if it fails.
#[cfg(target_arch = "x86_64")]
fn is_sound() -> bool {
    use std::arch::x86_64::__cpuid;
    const POWER_MANAGEMENT: u32 = 0x8000_0007;
    const INVARIANT: u32 = 1 << 8;
    const SOURCES: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    __cpuid(0x8000_0000).eax >= POWER_MANAGEMENT
        && __cpuid(POWER_MANAGEMENT).edx & INVARIANT != 0
        && std::fs::read_to_string(SOURCES)
            .is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"))
}

#[cfg(not(target_arch = "x86_64"))]
fn is_sound() -> bool {
    false
}
