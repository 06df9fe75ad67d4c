//! Measures commands: CPU time, wall time, peak memory and instruction counts.
//! A command that fails is never a figure: it panics, or is an `Err`.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;
use std::{mem, thread};

use harness::{paths, under};

const TIMEOUT_SECONDS: u32 = 600;

#[derive(Clone, Debug)]
pub struct Sample {
    /// User and system time, with that of the children that the command waited for.
    pub cpu_seconds: f64,
    pub user_seconds: f64,
    pub wall_seconds: f64,
    pub peak_bytes: f64,
    pub stdout: String,
}

impl Sample {
    /// The numbers that the command printed, for programs that time themselves.
    pub fn numbers(&self) -> Vec<f64> {
        self.stdout.split_whitespace().filter_map(|word| word.parse().ok()).collect()
    }
}

/// A Lua program or other file of `tests/bench/programs/`.
pub fn program(name: &str) -> PathBuf {
    paths::root().join("tests/bench/programs").join(name)
}

/// Runs the command once, and expects exit status 0.
pub fn sample(command: &mut Command) -> Sample {
    try_sample(command, 0).unwrap_or_else(|message| panic!("{message}"))
}

/// Runs the command once, and expects exit status `code`.
pub fn try_sample(command: &mut Command, code: i32) -> Result<Sample, String> {
    let mut attempt = || -> io::Result<Result<Sample, String>> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let start = Instant::now();
        let (status, usage) = run_to_end(command)?;
        let wall_seconds = start.elapsed().as_secs_f64();
        if status.code() != Some(code) {
            return Ok(Err(format!("{status}\n{}", contents(stderr)?)));
        }
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Ok(Sample {
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            user_seconds: seconds(usage.ru_utime),
            wall_seconds,
            peak_bytes: usage.ru_maxrss as f64 * 1024.0,
            stdout: contents(stdout)?,
        }))
    };
    let outcome = attempt().unwrap_or_else(|error| Err(error.to_string()));
    outcome.map_err(|message| format!("{command:?} failed: {message}"))
}

fn run_to_end(command: &mut Command) -> io::Result<(ExitStatus, libc::rusage)> {
    // The alarm survives `exec` and ends a hung command. A hook also makes `spawn` use `fork`,
    // without which the child's peak memory would start from this program's.
    // SAFETY: `alarm` is async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            libc::alarm(TIMEOUT_SECONDS);
            Ok(())
        })
    };
    let pid = command.spawn()?.id() as libc::pid_t;
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: both pointers are to locals, and the pid is our child's.
    if unsafe { libc::wait4(pid, &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), usage))
}

fn contents(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Runs the commands in turn, `runs` times round, so that a slow spell of the machine hits them
/// all. Returns each one's run with the least CPU time.
pub fn interleaved<const N: usize>(runs: usize, commands: [Command; N]) -> [Sample; N] {
    interleaved_by(runs, commands, |sample| sample.cpu_seconds)
}

/// The same as [`interleaved`], with the best run chosen by the least `cost`.
pub fn interleaved_by<const N: usize>(
    runs: usize,
    commands: [Command; N],
    cost: impl Fn(&Sample) -> f64,
) -> [Sample; N] {
    rounds(runs, commands).map(|runs| {
        let best = runs.into_iter().min_by(|left, right| cost(left).total_cmp(&cost(right)));
        best.expect("there is at least one run")
    })
}

/// All the runs of each command, made in the order of [`interleaved`].
pub fn rounds<const N: usize>(runs: usize, mut commands: [Command; N]) -> [Vec<Sample>; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..runs {
        for (samples, command) in samples.iter_mut().zip(&mut commands) {
            samples.push(sample(command));
        }
    }
    samples
}

/// A program that runs on the first core only, for [`together`].
pub fn pinned(program: &Command) -> Command {
    under(&["taskset", "--cpu-list", "0"], program)
}

/// As [`rounds`], but the commands of a round run at once. Those that are [`pinned`] take turns on one
/// core every few milliseconds, so they all meet the same changes in its speed.
pub fn together<const N: usize>(runs: usize, mut commands: [Command; N]) -> [Vec<Sample>; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..runs {
        thread::scope(|scope| {
            for (samples, command) in samples.iter_mut().zip(&mut commands) {
                scope.spawn(|| samples.push(sample(command)));
            }
        });
    }
    samples
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}

/// The median, over the rounds, of a figure of one command's run over that of another's.
pub fn median_ratio<T>(over: &[T], under: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    median(over.iter().zip(under).map(|(over, under)| figure(over) / figure(under)))
}

/// The run that took least CPU time, with the median of all the runs' peak memory. Which pages
/// of a library Linux maps depends on where it lands, by a tenth of a small program's size.
pub fn typical(mut runs: Vec<Sample>) -> Option<Sample> {
    runs.sort_by(|left, right| left.peak_bytes.total_cmp(&right.peak_bytes));
    let peak_bytes = runs.get(runs.len() / 2)?.peak_bytes;
    let best =
        runs.into_iter().min_by(|left, right| left.cpu_seconds.total_cmp(&right.cpu_seconds));
    best.map(|best| Sample { peak_bytes, ..best })
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// The processor, the number of cores and the kernel.
pub fn machine() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let kernel = read("/proc/sys/kernel/osrelease");
    format!("{}, {cores} cores, Linux {}", model.unwrap_or("unknown processor"), kernel.trim())
}

/// The CPU time that a running process has used.
pub fn cpu_nanoseconds(pid: u32) -> f64 {
    let of_thread = |thread: fs::DirEntry| -> f64 {
        let times = fs::read_to_string(thread.path().join("schedstat")).unwrap();
        times.split(' ').next().unwrap().parse().unwrap()
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().map(of_thread).sum()
}
