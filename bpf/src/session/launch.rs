//! Runs `-- COMMAND`, and finds each VM that starts under it.
//!
//! The command inherits the name of a socket, the gate. A starting VM connects to it and waits
//! until the connection is closed, which lets the tracer attach before the first call, through any
//! wrapper. [`Family`](super::Family) finds forks, and any VM that cannot reach the socket.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use procfs::ProcError;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Resource, Signal, WaitOptions, setrlimit};
use vmtrace_provider::layout::GATE_VARIABLE;

use super::family::{Arrival, Hold, Miss};
use crate::os;
use crate::runtime::Finder;

/// The most connections that can wait at the gate.
const GATE_BACKLOG: usize = 4096;

pub struct Launch {
    pid: Pid,
    /// A descriptor that becomes readable when the command ends. It is closed once that is known.
    end: Option<OwnedFd>,
    gate: Option<UnixListener>,
    has_descendants: bool,
    status: Option<u8>,
    /// What the command has printed for the terminal, from where it is still to be shown.
    held_output: Option<File>,
}

impl Launch {
    pub fn start(
        program: &OsString,
        arguments: &[OsString],
        ignored_signals: Vec<i32>,
        holds_output: bool,
    ) -> Result<Self> {
        let name = format!("vmtrace-{:016x}", os::random_token()?);
        let gate = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot make the socket at which the command's VMs wait")?;
        gate.set_nonblocking(true)?;
        // Orphans come to this process, and so remain its descendants.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let outer_gates = std::env::var(GATE_VARIABLE).unwrap_or_default();
        let mut command = Command::new(program);
        let files = os::allow_many_files();
        // SAFETY: it only makes system calls.
        unsafe {
            command.pre_exec(move || {
                ignored_signals.iter().for_each(|signal| _ = libc::signal(*signal, libc::SIG_IGN));
                Ok(setrlimit(Resource::Nofile, files)?)
            })
        };
        let held_output = holds_output.then(|| hold_output(&mut command)).transpose().context(
            "cannot keep the command's output for later; set TMPDIR to a folder that you may write",
        )?;
        let child = command
            .args(arguments)
            .env(GATE_VARIABLE, format!("{name}:{outer_gates}"))
            .spawn()
            .with_context(|| {
                format!("cannot run {}; check its path and mode", program.display())
            })?;
        let pid = Pid::from_child(&child);
        let end = rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok();
        Ok(Self { pid, end, gate: Some(gate), has_descendants: true, status: None, held_output })
    }

    pub fn pid(&self) -> i32 {
        self.pid.as_raw_pid()
    }

    /// The descriptors that become readable when a VM comes to the gate, and when the command ends.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.gate.iter().map(AsFd::as_fd).chain(self.end.iter().map(AsFd::as_fd))
    }

    /// The next VM that has come to the gate, if there is one.
    pub fn next_at_gate(&mut self, finder: &mut Finder) -> Option<Arrival> {
        let connection = match self.gate.as_ref()?.accept() {
            Ok((connection, _)) => connection,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            Err(error) => {
                self.gate = None;
                return Some(Arrival::Missed(Miss::GateClosed(error)));
            }
        };
        let pid = rustix::net::sockopt::socket_peercred(&connection).ok()?.pid.as_raw_pid();
        // Anyone can connect, and only the command's own processes are traced.
        let found = match os::is_descendant(pid, std::process::id() as i32) {
            Ok(false) => return None,
            Ok(true) => finder.find(pid),
            Err(ProcError::NotFound(_)) => Ok(None),
            Err(error) => Err(error.into()),
        };
        Some(match found {
            Ok(Some(vm)) if vm.is_running() => {
                Arrival::Waiting(vm, Hold::Gate { _connection: connection })
            }
            Ok(_) => Arrival::Missed(Miss::Ended(pid)),
            Err(error) => Arrival::Missed(Miss::of(pid, error)),
        })
    }

    /// Lets later VMs start without waiting. Returns those that came to the gate and were not traced.
    pub fn close_gate(&mut self, finder: &mut Finder) -> Vec<Arrival> {
        let arrivals = std::iter::from_fn(|| self.next_at_gate(finder)).take(GATE_BACKLOG);
        let missed = arrivals.filter(|arrival| matches!(arrival, Arrival::Missed(_))).collect();
        self.gate = None;
        missed
    }

    /// Whether the command, or anything that it started, was running at the last call of `status`.
    pub fn has_descendants(&self) -> bool {
        self.has_descendants
    }

    /// Whether the command has ended since the last call.
    pub fn has_just_ended(&mut self) -> bool {
        self.status().is_some() && self.end.take().is_some()
    }

    pub fn show_held_output(&mut self) {
        if let Some(held) = &mut self.held_output {
            let _ = io::copy(held, &mut io::stdout()).and_then(|_| io::stdout().flush());
        }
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
                Err(Errno::CHILD) => {
                    self.has_descendants = false;
                    // With SIGCHLD ignored, the kernel discards the status.
                    return self.status.or(Some(0));
                }
                Ok(None) | Err(_) => return self.status,
            }
        }
    }
}

/// Sends to a file what the command would print on the terminal, and opens that for reading.
fn hold_output(command: &mut Command) -> io::Result<File> {
    let file = tempfile::Builder::new().prefix("vmtrace-").append(true).tempfile()?;
    if io::stderr().is_terminal() {
        command.stderr(file.as_file().try_clone()?);
    }
    command.stdout(file.as_file().try_clone()?);
    file.reopen()
}
