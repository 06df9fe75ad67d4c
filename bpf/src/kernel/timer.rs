//! A timer on each CPU, which runs a BPF program on whatever thread it interrupts.
//!
//! A timer for each thread would miss the threads that start during the attach, and would be stopped
//! and started at every context switch, at the target's expense.

use std::io;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use libbpf_rs::{Link, ProgramMut};
use libbpf_sys::{
    PERF_COUNT_SW_CPU_CLOCK, PERF_FLAG_FD_CLOEXEC, PERF_TYPE_SOFTWARE, perf_event_attr,
};

use super::explain;

/// Starts the timers, which run until the links are dropped.
pub fn start(program: &ProgramMut<'_>, period: Duration) -> Result<Vec<Link>> {
    let size = size_of::<perf_event_attr>() as u32;
    let mut event = perf_event_attr { type_: PERF_TYPE_SOFTWARE, size, ..Default::default() };
    event.config = PERF_COUNT_SW_CPU_CLOCK.into();
    event.__bindgen_anon_1.sample_period = period.as_nanos() as u64;
    let mut links = Vec::new();
    for cpu in 0..libbpf_rs::num_possible_cpus()? {
        let flags = libc::c_ulong::from(PERF_FLAG_FD_CLOEXEC);
        // SAFETY: the structure holds its own size, and the other arguments are numbers.
        let timer = unsafe { libc::syscall(libc::SYS_perf_event_open, &event, -1, cpu, -1, flags) };
        if timer < 0 {
            let error = io::Error::last_os_error();
            if error.raw_os_error() == Some(libc::ENODEV) {
                continue; // The CPU is offline.
            }
            return Err(anyhow!(
                "cannot start a sampling timer: {error}. Run vmtrace with sudo, outside any seccomp \
                 filter, on a kernel built with CONFIG_PERF_EVENTS"
            ));
        }
        // The link owns the descriptor from here on.
        let link = program.attach_perf_event(timer as i32);
        links.push(link.map_err(|error| explain("attach to a sampling timer", &error))?);
    }
    ensure!(!links.is_empty(), "no CPU takes a sampling timer; use a kernel with perf events");
    Ok(links)
}
