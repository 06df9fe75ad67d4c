//! A child process whose output is captured, which is never waited for without a timeout and never
//! outlives its handle.
//!
//! Output goes to unnamed files: unlike a pipe, a file never fills, and closing it cannot kill a
//! tracer before it has removed its probes.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::output::{Output, escape_invalid};

/// The default limit on each wait. It only catches hangs, so it is generous. An emulated machine
/// raises it with `VMTRACE_TIMEOUT`.
pub static TIMEOUT: LazyLock<Duration> = LazyLock::new(|| {
    let parse = |text: String| text.parse().expect("VMTRACE_TIMEOUT is a whole number of seconds");
    Duration::from_secs(env::var("VMTRACE_TIMEOUT").map_or(120, parse))
});

/// How long a dropped child may take to obey SIGTERM. DTrace needs seconds to detach.
const GRACE: Duration = Duration::from_secs(30);

/// Ways to run a [`Command`] under the harness.
pub trait Run {
    /// Starts it with a pipe as standard input.
    fn start(&mut self) -> Child;

    /// Runs it to its end with empty standard input.
    #[track_caller]
    fn run(&mut self) -> Output {
        self.start().finish()
    }

    /// Runs it to its end with this standard input.
    #[track_caller]
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Output {
        let mut child = self.start();
        child.write(input);
        child.finish()
    }
}

impl Run for Command {
    #[track_caller]
    fn start(&mut self) -> Child {
        let capture = || tempfile::tempfile().expect("a temporary file");
        let share = |file: &File| file.try_clone().expect("a second descriptor");
        let (stdout, stderr) = (capture(), capture());
        self.stdin(Stdio::piped()).stdout(share(&stdout)).stderr(share(&stderr));
        // A shell starts a background job with SIGINT ignored, and `vmlua` would keep that.
        // SAFETY: it only makes a system call.
        unsafe { self.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let command = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        match self.spawn() {
            Ok(process) => Child { command, process, stdout, stderr, timeout: *TIMEOUT },
            Err(error) => panic!("cannot start {command}: {error}"),
        }
    }
}

pub struct Child {
    command: String,
    process: process::Child,
    stdout: File,
    stderr: File,
    timeout: Duration,
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Replaces [`TIMEOUT`] for this child.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Writes to standard input. A child that has stopped reading shows that in its output.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let input = self.process.stdin.as_mut().expect("standard input is open until the end");
        let _ = input.write_all(bytes.as_ref());
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// The heap and stacks that it has in memory.
    pub fn resident_kilobytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// Sends a signal, unless the child has ended and its pid may be another's.
    pub fn signal(&mut self, signal: libc::c_int) {
        if self.is_running() {
            // SAFETY: `kill` takes no pointers, and the pid is that of our unreaped child.
            unsafe { libc::kill(self.pid() as libc::pid_t, signal) };
        }
    }

    /// Waits until `done` holds. Panics, naming `what`, if the child ends or time runs out first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut done: impl FnMut(&Self) -> bool) {
        let outcome = poll(self.timeout, || {
            let running = self.is_running();
            let finished = done(self);
            (finished || !running).then_some(finished)
        });
        match outcome {
            Some(true) => {}
            Some(false) => panic!("ended before {what}: {}", self.describe()),
            None => panic!("timed out waiting for {what}: {}", self.describe()),
        }
    }

    #[track_caller]
    pub fn wait_for_stdout(&mut self, text: &str) {
        self.wait_until(&format!("{text:?} on stdout"), |child| child.stdout().contains(text));
    }

    #[track_caller]
    pub fn wait_for_stderr(&mut self, text: &str) {
        self.wait_until(&format!("{text:?} on stderr"), |child| child.stderr().contains(text));
    }

    /// Closes standard input and waits for the child to end by itself.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        drop(self.process.stdin.take());
        let Some(status) = poll(self.timeout, || self.status()) else {
            panic!("still running after its timeout: {}", self.describe());
        };
        let command = self.command.clone();
        Output { command, status, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends a signal and waits for the child to end.
    #[track_caller]
    pub fn stop(&mut self, signal: libc::c_int) -> Output {
        self.signal(signal);
        self.finish()
    }

    /// The same as [`Child::stop`], for a child that can miss a signal: repeats it every `period`.
    #[track_caller]
    pub fn stop_insistently(&mut self, signal: libc::c_int, period: Duration) -> Output {
        let ended = poll(self.timeout, || {
            self.signal(signal);
            poll(period, || self.status())
        });
        assert!(ended.is_some(), "still running after its timeout: {}", self.describe());
        self.finish()
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().expect("the child is ours to wait for")
    }

    fn describe(&mut self) -> String {
        let status = self.status().map_or("running".into(), |status| status.to_string());
        let (stdout, stderr) = (self.stdout(), self.stderr());
        format!("{}\n--- {status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}", self.command)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(libc::SIGTERM);
        self.signal(libc::SIGCONT);
        if poll(GRACE, || self.status()).is_none() {
            let _ = self.process.kill();
            let _ = self.process.wait();
        }
    }
}

/// Repeats `attempt`, with growing pauses, until it gives a value or time runs out.
fn poll<T>(timeout: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let outcome = attempt();
        let elapsed = start.elapsed();
        if outcome.is_some() || elapsed > timeout {
            return outcome;
        }
        thread::sleep((elapsed / 10).clamp(Duration::from_micros(500), Duration::from_millis(20)));
    }
}

/// Reads by position, because the child shares the file's offset.
fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().expect("the capture's size").len() as usize];
    file.read_exact_at(&mut bytes, 0).expect("the capture is readable");
    escape_invalid(&bytes)
}
