//! The VMs among the descendants of some processes, as they start.
//!
//! A fork of a VM with probes announces itself, and waits to be traced. Any other VM, such as one that
//! was started by `exec` or has no probes, is found by a search of `/proc`.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::model::units::count;
use crate::os;
use crate::runtime::provider::{Event, Forks, Vm};
use crate::runtime::{Finder, NoVm, Runtime, Unsupported};

/// The pause between searches starts at the first of these, and doubles up to the second.
const SEARCH_PAUSES: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(100)];
/// The pause between searches is at least this many times as long as a search.
const PAUSE_PER_SEARCH: u32 = 50;

/// What has happened to a descendant.
pub enum Arrival {
    /// A VM that has run nothing, and waits until the hold is dropped.
    Waiting(Rc<dyn Runtime>, Hold),
    Running(Rc<dyn Runtime>),
    /// The VM with this pid is about to exit, and may be waiting to be detached.
    Exiting(i32),
    Missed(Miss),
}

/// Keeps a starting VM waiting.
pub enum Hold {
    Gate { _connection: UnixStream },
    Fork(Rc<Vm>),
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Self::Fork(vm) = self {
            Forks::release(vm);
        }
    }
}

/// Why a descendant is not traced. It is shown as a note of the report.
pub enum Miss {
    Ended(i32),
    Failed(i32, anyhow::Error),
    /// A search found a runtime that cannot be traced, which may be a mere wrapper of the real target.
    Unsupported(i32, anyhow::Error),
    /// A search found an interpreter with no VM that can be read. Later searches try it again.
    NoVm(i32, anyhow::Error),
    /// The forks of this VM will not wait to be traced.
    Forks(i32, anyhow::Error),
    GateClosed(io::Error),
    ForksLost(u64),
}

impl Miss {
    pub fn of(pid: i32, error: anyhow::Error) -> Self {
        if os::is_gone(&error) { Self::Ended(pid) } else { Self::Failed(pid, error) }
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(pid) => write!(out, "Pid {pid} ended before it could be traced."),
            Self::Failed(pid, error) | Self::Unsupported(pid, error) | Self::NoVm(pid, error) => {
                write!(out, "Pid {pid} is not in this report: {error:#}.")
            }
            Self::Forks(pid, error) => {
                let cause = format!("{error:#}");
                write!(out, "Short forks of pid {pid} may be missing: {}.", cause.trim_end())
            }
            Self::GateClosed(error) => {
                write!(out, "Later VMs may be missing: {error}; raise `ulimit -Hn`.")
            }
            Self::ForksLost(forks) => {
                write!(
                    out,
                    "{} forks came while vmtrace was stopped, and may be missing.",
                    count(*forks)
                )
            }
        }
    }
}

pub struct Family {
    /// The processes whose descendants are wanted, each with its start time, as pids are reused.
    ancestors: HashSet<(i32, u64)>,
    /// The VMs that are traced, by pid. Their descendants are wanted too, even once they are orphans.
    members: HashMap<i32, Rc<dyn Runtime>>,
    /// The pids that searches pass over, for as long as those processes live.
    refused: HashSet<i32>,
    /// The forks that the last search left to announce themselves.
    expected: HashSet<i32>,
    /// It is loaded for the first VM with probes.
    forks: Option<Forks>,
    search_pause: Duration,
    next_search: Instant,
}

impl Family {
    pub fn new(ancestors: &[i32]) -> Self {
        let start = |pid: &i32| Some((*pid, os::stat(*pid).ok()?.starttime));
        Self {
            ancestors: ancestors.iter().filter_map(start).collect(),
            members: HashMap::new(),
            refused: HashSet::new(),
            expected: HashSet::new(),
            forks: None,
            search_pause: SEARCH_PAUSES[0],
            next_search: Instant::now(),
        }
    }

    /// Adds a VM that is about to be traced.
    pub fn add(&mut self, vm: &Rc<dyn Runtime>) {
        self.members.insert(vm.pid(), vm.clone());
    }

    /// Makes the forks of a VM wait to be traced, if it has probes. If that fails, searches find them.
    pub fn follow_forks(&mut self, vm: &Rc<dyn Runtime>) -> Option<Miss> {
        let vm = vm.clone().with_probes().ok()?;
        let followed = match &mut self.forks {
            Some(forks) => forks.follow(&vm),
            None => Forks::new().and_then(|forks| {
                os::wake_promptly();
                self.forks.insert(forks).follow(&vm)
            }),
        };
        followed.err().filter(|error| !os::is_gone(error)).map(|error| Miss::Forks(vm.pid(), error))
    }

    pub fn remove(&mut self, pid: i32) {
        if let Some((vm, forks)) = self.members.remove(&pid).zip(self.forks.as_mut()) {
            forks.unfollow(vm.number());
        }
    }

    /// Forgets a VM that could not be traced, and keeps searches from finding it again.
    pub fn note_miss(&mut self, miss: &Miss) {
        match *miss {
            Miss::Failed(pid, _) | Miss::Unsupported(pid, _) => {
                self.remove(pid);
                self.refused.insert(pid);
            }
            Miss::Ended(pid) if self.members.get(&pid).is_some_and(|vm| !vm.is_running()) => {
                self.remove(pid)
            }
            _ => {}
        }
    }

    /// Whether any of the ancestors still runs.
    pub fn has_ancestors(&mut self) -> bool {
        self.ancestors.retain(|(pid, start)| {
            os::stat(*pid).is_ok_and(|stat| stat.starttime == *start && stat.state != 'Z')
        });
        !self.ancestors.is_empty()
    }

    /// Waits at most `timeout` for a fork, an exit or one of `others`, and returns what has happened.
    pub fn next(
        &mut self,
        finder: &mut Finder,
        timeout: Duration,
        others: &[BorrowedFd<'_>],
    ) -> Vec<Arrival> {
        let timeout = timeout.min(self.next_search.saturating_duration_since(Instant::now()));
        self.forks.iter_mut().for_each(Forks::beat);
        let watched = self.forks.iter().map(Forks::as_fd).chain(others.iter().copied());
        let mut watched =
            Vec::from_iter(watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        // A signal may cut the wait short, which does no harm.
        let _ = rustix::event::poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
        // A VM that waits comes first, and a search must not find it meanwhile.
        let is_quiet = watched.iter().all(|fd| fd.revents().is_empty());
        let is_overdue = Instant::now() >= self.next_search + SEARCH_PAUSES[1];
        let arrivals = self.announced();
        if arrivals.is_empty() && Instant::now() >= self.next_search && (is_quiet || is_overdue) {
            return self.search(finder);
        }
        arrivals
    }

    /// Takes the forks and exits that VMs have announced.
    pub fn announced(&mut self) -> Vec<Arrival> {
        let mut arrivals = Vec::new();
        for event in self.forks.iter().flat_map(Forks::take) {
            match event {
                Event::Fork { vm: Ok(vm), .. } => arrivals.push(arrival(&self.forks, vm)),
                Event::Fork { pid, vm: Err(error) } => {
                    arrivals.push(Arrival::Missed(Miss::of(pid, error)))
                }
                Event::UnknownFork => self.next_search = Instant::now(),
                Event::Exit { pid } => arrivals.push(Arrival::Exiting(pid)),
            }
        }
        arrivals
    }

    /// Searches now for the descendants that run a VM which is not traced.
    pub fn search(&mut self, finder: &mut Finder) -> Vec<Arrival> {
        let began = Instant::now();
        self.has_ancestors();
        let ancestors = self.ancestors.iter().map(|(pid, _)| *pid);
        let mut pids = os::descendants(ancestors.clone().chain(self.members.keys().copied()));
        // A wrapper may have become a VM by `exec`.
        pids.extend(ancestors.filter(|pid| *pid != std::process::id() as i32));
        let pids = HashSet::from_iter(pids);
        self.refused.retain(|pid| pids.contains(pid));
        let mut pids = Vec::from_iter(&pids - &self.refused);
        pids.retain(|pid| !self.members.contains_key(pid));
        pids.sort_unstable();

        let (were_expected, mut arrivals) = (std::mem::take(&mut self.expected), Vec::new());
        for pid in pids {
            let vm = match finder.find(pid) {
                Ok(Some(vm)) if vm.is_running() => vm,
                Err(error) if error.is::<Unsupported>() => {
                    arrivals.push(Arrival::Missed(Miss::Unsupported(pid, error)));
                    continue;
                }
                Err(error) if error.is::<NoVm>() => {
                    arrivals.push(Arrival::Missed(Miss::NoVm(pid, error)));
                    continue;
                }
                _ => continue,
            };
            let Some((forks, vm)) = self.forks.as_ref().zip(vm.clone().with_probes().ok()) else {
                arrivals.push(Arrival::Running(vm));
                continue;
            };
            // A new fork that has not yet run its handler would withdraw our request.
            if forks.is_inherited(&vm) && !forks.is_waiting(&vm) && !were_expected.contains(&pid) {
                self.expected.insert(pid);
            } else {
                arrivals.push(arrival(&self.forks, vm));
            }
        }
        self.next_search = began + self.search_pause.max(began.elapsed() * PAUSE_PER_SEARCH);
        self.search_pause = SEARCH_PAUSES[1].min(self.search_pause * 2);
        arrivals
    }

    /// How many forks could not announce themselves.
    pub fn lost_forks(&self) -> u64 {
        self.forks.as_ref().and_then(|forks| forks.lost().ok()).unwrap_or(0)
    }
}

fn arrival(forks: &Option<Forks>, vm: Rc<Vm>) -> Arrival {
    match forks.as_ref().is_some_and(|forks| forks.is_waiting(&vm)) {
        true => Arrival::Waiting(vm.clone(), Hold::Fork(vm)),
        false => Arrival::Running(vm),
    }
}
