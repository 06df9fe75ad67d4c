//! Runs `-- COMMAND`, and finds each VM that starts under it.
//!
//! The command inherits the name of a socket, the gate. A starting VM connects to it and waits
//! until the connection is closed, which lets the tracer attach before the first call, through any
//! wrapper. A VM that has lost the name, or cannot reach the socket, is found by a slower search.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use procfs::process::Process;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};
use vmtrace_provider::layout::GATE_VARIABLE;

use super::descendants;

const SEARCH_INTERVAL: Duration = Duration::from_millis(100);
/// The pause between searches is at least this many times as long as a search.
const SEARCH_RESTRAINT: u32 = 50;

pub struct Launch {
    pid: Pid,
    /// Readable once the command has ended.
    end: Option<OwnedFd>,
    gate: Option<UnixListener>,
    next_search: Instant,
    status: Option<u8>,
}

impl Launch {
    pub fn start(program: &OsString, arguments: &[OsString]) -> Result<Self> {
        let name = format!("vmtrace-{:016x}", crate::kernel::random_token()?);
        let gate = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot make the socket at which the command's VMs wait")?;
        gate.set_nonblocking(true)?;
        // Orphans come to this process, and so remain its descendants.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let outer_gates = std::env::var(GATE_VARIABLE).unwrap_or_default();
        let child = Command::new(program)
            .args(arguments)
            .env(GATE_VARIABLE, format!("{name}:{outer_gates}"))
            .spawn()
            .with_context(|| {
                format!("cannot run {}; check its path and mode", program.display())
            })?;
        let next_search = Instant::now() + SEARCH_INTERVAL;
        let pid = Pid::from_child(&child);
        let end = rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok();
        Ok(Self { pid, end, gate: Some(gate), next_search, status: None })
    }

    /// Waits at most `timeout`, and not past the command's end, for a VM to come to the gate. It
    /// carries on once the stream is dropped.
    pub fn next_at_gate(&self, timeout: Duration) -> Option<(i32, UnixStream)> {
        let gate = self.gate.as_ref()?;
        let timeout = Timespec::try_from(timeout).ok()?;
        let mut watched = vec![PollFd::new(gate, PollFlags::IN)];
        watched.extend(self.end.iter().map(|end| PollFd::new(end, PollFlags::IN)));
        rustix::event::poll(&mut watched, Some(&timeout)).ok()?;
        let (stream, _) = gate.accept().ok()?;
        let pid = rustix::net::sockopt::socket_peercred(&stream).ok()?.pid.as_raw_pid();
        // Anyone can connect, and only the command's own processes are traced.
        is_descendant(pid).then_some((pid, stream))
    }

    /// The pids that may be VMs which missed the gate. Empty until a search is due.
    pub fn search(&mut self) -> Vec<i32> {
        let started = Instant::now();
        if started < self.next_search {
            return Vec::new();
        }
        let pids = descendants(rustix::process::getpid().as_raw_pid());
        self.next_search = started + SEARCH_INTERVAL.max(started.elapsed() * SEARCH_RESTRAINT);
        pids
    }

    /// Lets VMs start without waiting.
    pub fn close_gate(&mut self) {
        self.gate = None;
    }

    pub fn signal(&self, signal: i32) {
        if let (None, Some(signal)) = (self.status, Signal::from_named_raw(signal)) {
            // The command is not reaped yet, so the pid is still its own.
            let _ = rustix::process::kill_process(self.pid, signal);
        }
    }

    /// The command's exit status as a shell reports it, once it has ended. Reaps orphans too.
    pub fn status(&mut self) -> Option<u8> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid => {
                    let killed = status.terminating_signal().map(|signal| 128 + signal);
                    self.status = status.exit_status().or(killed).map(|code| code as u8);
                }
                Ok(Some(_)) => {}
                // With SIGCHLD ignored, the kernel discards the status.
                Err(Errno::CHILD) => return self.status.or(Some(0)),
                Ok(None) | Err(_) => return self.status,
            }
        }
    }
}

fn is_descendant(pid: i32) -> bool {
    let parent = |pid: &i32| Some(Process::new(*pid).ok()?.stat().ok()?.ppid);
    let this = rustix::process::getpid().as_raw_pid();
    std::iter::successors(parent(&pid), parent).take(4096).any(|ancestor| ancestor == this)
}
