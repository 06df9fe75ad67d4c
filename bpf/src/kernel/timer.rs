//! A timer on each CPU, which runs a BPF program on whatever thread it interrupts.
//!
//! A timer for each thread would miss the threads that start during the attach, and would be stopped
//! and started at every context switch, at the target's expense.
//!
//! A fixed period falls into step with periodic work, and then sees only one part of it. So a thread
//! gives the timers a new random period every few ticks, in a way that keeps the mean rate exact.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use libbpf_rs::{Link, ProgramMut};
use libbpf_sys::{
    PERF_COUNT_SW_CPU_CLOCK, PERF_FLAG_FD_CLOEXEC, PERF_TYPE_SOFTWARE, perf_event_attr,
};

use super::{explain, support};

/// A period lasts for at least this many ticks, and at least this long. A change interrupts each CPU
/// twice.
const ROUND_TICKS: u32 = 12;
const ROUND_TIME: Duration = Duration::from_millis(40);
/// How long after the last tick of a round the period is changed. A change restarts the timer, so
/// an earlier one would lose that tick.
const ROUND_SLACK: Duration = Duration::from_micros(50);
/// The kernel counts interrupts for each of its own ticks, of which there are at most 1,000 a second.
const MAX_KERNEL_HZ: u32 = 1000;

/// The timers run until this is dropped.
pub struct Timers {
    _links: Vec<Link>,
    /// Gives a new mean to the thread that changes the period. Dropping it ends that thread.
    means: mpsc::Sender<Duration>,
}

impl Timers {
    pub fn start(program: &ProgramMut<'_>, period: Duration) -> Result<Self> {
        let (mut links, mut timers) = (Vec::new(), Vec::new());
        for cpu in 0..libbpf_rs::num_possible_cpus()? {
            let timer = match open(cpu, period) {
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue, // It is offline.
                timer => timer.map_err(explain_refusal)?,
            };
            let link = program.attach_perf_event(timer.try_clone()?.into_raw_fd());
            links.push(link.map_err(|error| explain("attach to a sampling timer", &error))?);
            timers.push(timer);
        }
        ensure!(!links.is_empty(), "no CPU takes a sampling timer; use a kernel with perf events");
        let (means, new_means) = mpsc::channel();
        std::thread::Builder::new().spawn(move || vary(&timers, period, &new_means))?;
        Ok(Self { _links: links, means })
    }

    pub fn set_period(&self, mean: Duration) {
        // The thread ends only when `self` does.
        let _ = self.means.send(mean);
    }
}

fn open(cpu: usize, period: Duration) -> io::Result<OwnedFd> {
    let size = size_of::<perf_event_attr>() as u32;
    let mut event = perf_event_attr { type_: PERF_TYPE_SOFTWARE, size, ..Default::default() };
    event.config = PERF_COUNT_SW_CPU_CLOCK.into();
    event.__bindgen_anon_1.sample_period = period.as_nanos() as u64;
    let flags = libc::c_ulong::from(PERF_FLAG_FD_CLOEXEC);
    // SAFETY: the structure holds its own size, and the other arguments are numbers.
    match unsafe { libc::syscall(libc::SYS_perf_event_open, &event, -1, cpu, -1, flags) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        timer => Ok(unsafe { OwnedFd::from_raw_fd(timer as i32) }),
    }
}

fn explain_refusal(error: io::Error) -> anyhow::Error {
    let cure = support::perf_event_restriction().unwrap_or_else(|| {
        "Run vmtrace with sudo, outside any seccomp filter, on a kernel built with \
         CONFIG_PERF_EVENTS"
            .into()
    });
    anyhow!("cannot start a sampling timer: {error}. {cure}")
}

/// Changes the period of the timers after each round, until `new_means` is disconnected.
fn vary(timers: &[OwnedFd], mean: Duration, new_means: &mpsc::Receiver<Duration>) {
    const PERF_EVENT_IOC_PERIOD: libc::Ioctl = libc::_IOW::<u64>(b'$' as u32, 4);
    let mut schedule = Schedule::new(mean);
    loop {
        let random = crate::os::random_fraction();
        let (period, began) = (schedule.next_period(random), Instant::now());
        let nanoseconds = period.as_nanos() as u64;
        for timer in timers {
            // SAFETY: the request reads one `u64`. If it fails, the timer keeps its period.
            unsafe { libc::ioctl(timer.as_raw_fd(), PERF_EVENT_IOC_PERIOD, &nanoseconds) };
        }
        let pause = (period * schedule.ticks + ROUND_SLACK).saturating_sub(began.elapsed());
        match new_means.recv_timeout(pause) {
            Ok(mean) => schedule = Schedule::new(mean),
            Err(RecvTimeoutError::Timeout) => schedule.end_round(period, began.elapsed()),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Chooses periods. The phase of the ticks takes a random step of up to one tick in each round, and
/// drifts back to that of a fixed timer so slowly that every phase is as likely as any other.
struct Schedule {
    mean: Duration,
    /// How many ticks a round has.
    ticks: u32,
    /// How many ticks the timers are behind a fixed timer.
    deficit: f64,
}

impl Schedule {
    fn new(mean: Duration) -> Self {
        let ticks = ROUND_TICKS.max(ROUND_TIME.div_duration_f64(mean) as u32);
        Self { mean, ticks, deficit: 0.0 }
    }

    /// Returns a period within a quarter of the mean. `random` is from 0 to 1.
    fn next_period(&self, random: f64) -> Duration {
        let change = (2.0 * random - 1.0 - self.deficit / 4.0) / f64::from(self.ticks);
        self.mean.mul_f64(1.0 + change.clamp(-0.25, 0.25))
    }

    fn end_round(&mut self, period: Duration, length: Duration) {
        let fired = length.div_duration_f64(period).floor();
        // After a long stop of this process, making up the whole deficit would skew later samples.
        let most = f64::from(self.ticks) * 4.0;
        self.deficit =
            (self.deficit + length.div_duration_f64(self.mean) - fired).clamp(-most, most);
    }
}

/// What one tick takes from the thread that it interrupts, besides its BPF program. That is ten times
/// as much in some virtual machines as on others. Timers of this `period` must be running: this
/// thread watches the clock, and finds the gaps that they make.
pub fn interrupt_cost(period: Duration) -> Duration {
    const TICKS: u32 = 7;
    const SHORTEST: Duration = Duration::from_nanos(500);
    let (started, mut gaps) = (Instant::now(), Vec::with_capacity(TICKS as usize));
    let mut last = started;
    while gaps.len() < TICKS as usize && last - started < period * TICKS * 2 {
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut last, now);
        gaps.extend((SHORTEST..period / 4).contains(&gap).then_some(gap));
    }
    gaps.sort();
    gaps.get(gaps.len() / 2).copied().unwrap_or_default()
}

/// The kernel's limit on samples a second, if it is low enough to throttle timers of this period.
pub fn throttling_limit(period: Duration) -> Option<u32> {
    let hz = Duration::from_secs(1).div_duration_f64(period) as u32;
    support::sysctl("perf_event_max_sample_rate").filter(|limit| *limit < hz + MAX_KERNEL_HZ)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ticks_fall_evenly_on_work_of_the_same_period() {
        let mean = Duration::from_secs(1);
        let (mut schedule, mut time, mut quarters) = (Schedule::new(mean), 0.0, [0; 4]);
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        for _ in 0..2500 {
            let period = schedule.next_period(f64::from(runner.rng().next_u32()) / 2f64.powi(32));
            for _ in 0..schedule.ticks {
                time += period.as_secs_f64();
                quarters[(time.fract() * 4.0) as usize] += 1;
            }
            schedule.end_round(period, period * schedule.ticks + ROUND_SLACK);
        }
        let is_even = |ticks: &u32| (575..675).contains(&(ticks / schedule.ticks));
        assert!(quarters.iter().all(is_even), "{quarters:?}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn the_mean_rate_is_exact_however_late_the_changes_come(
            hz in 1..=10_000u32,
            rounds in prop::collection::vec((0.0..1.0, 0.0..3.0), 1..200),
        ) {
            let mean = Duration::from_secs(1) / hz;
            let (mut schedule, mut fired, mut elapsed) = (Schedule::new(mean), 0.0, Duration::ZERO);
            for (random, lateness) in rounds {
                let period = schedule.next_period(random);
                let length = period * schedule.ticks + mean.mul_f64(lateness);
                schedule.end_round(period, length);
                fired += length.div_duration_f64(period).floor();
                elapsed += length;
                prop_assert!((elapsed.div_duration_f64(mean) - fired).abs() < 10.0);
            }
        }
    }
}
