//! The VMs that `serve` follows, as they start and end.
//!
//! A VM is held by its descriptors, so a pid that is given out again is another process: it is followed
//! only if it runs one of the executables, and then as a new VM.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::thread::CapabilitySet;

use crate::collect::Aggregator;
use crate::kernel::support;
use crate::model::Text;
use crate::os::{all_pids, is_gone, stat};
use crate::runtime::provider::{Image, Vm};
use crate::runtime::{Finder, NoVm, Runtime};
use crate::session::{Arrival, Family, Miss, Targets};

const SEARCH_INTERVAL: Duration = Duration::from_millis(250);
/// How long a VM that could not be traced is left alone.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// The counts of VMs that the page of metrics shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct VmCounts {
    pub traced: u64,
    /// VMs that run now, and could not be traced.
    pub untraced: u64,
    pub attaches: u64,
    /// VMs that ended without handing over their last events.
    pub lost_tails: u64,
}

pub struct Fleet {
    finder: Finder,
    executables: Vec<Executable>,
    /// It is there with `--children`.
    family: Option<Family>,
    vms: HashMap<i32, Rc<dyn Runtime>>,
    /// Whether VMs without probes are followed too, for the sake of their profiles.
    takes_stock: bool,
    refusals: HashMap<ProcessKey, Refusal>,
    searched_at: Instant,
    pruned_at: Instant,
    attaches: u64,
    lost_tails: u64,
}

/// A pid and its start time, which together name one process.
type ProcessKey = (i32, u64);

struct Refusal {
    at: Instant,
    reason: String,
}

/// An executable to follow. It is known by its path and not its inode, so an upgrade is followed too.
struct Executable {
    given: PathBuf,
    /// Where `given` last led.
    resolved: PathBuf,
}

impl Fleet {
    /// Fails unless every target and every executable exists.
    pub fn new(targets: &Targets, executables: &[PathBuf], takes_stock: bool) -> Result<Self> {
        let (pids, mut vms) = (targets.pids(), HashMap::new());
        for &pid in &pids {
            if targets.children {
                crate::os::require_process(pid)?;
            } else {
                let runtime = Finder::for_tracing().require(pid)?;
                vms.insert(pid, if takes_stock { runtime } else { runtime.with_probes()? });
            }
        }
        Ok(Self {
            finder: if takes_stock { Finder::for_tracing() } else { Finder::for_probes() },
            takes_stock,
            family: targets.children.then(|| Family::new(&pids)),
            executables: executables
                .iter()
                .map(|path| Executable::new(path, takes_stock))
                .collect::<Result<_>>()?,
            vms,
            refusals: HashMap::new(),
            searched_at: Instant::now(),
            pruned_at: Instant::now(),
            attaches: 0,
            lost_tails: 0,
        })
    }

    /// Attaches to the VMs that run now. Only a failure with one named by its pid is an error.
    pub fn start(&mut self, aggregator: &mut Aggregator) -> Result<()> {
        for vm in std::mem::take(&mut self.vms).into_values() {
            self.attach(vm, aggregator)?;
        }
        let sees_others = support::has(CapabilitySet::SYS_PTRACE);
        if !self.executables.is_empty() && !sees_others {
            say!("Without CAP_SYS_PTRACE, the VMs of other users are not found.");
        }
        self.search(aggregator);
        self.admit_descendants(aggregator, Duration::ZERO)?;
        aggregator.leases().for_each(|lease| lease.await_acceptance());
        if self.vms.is_empty() {
            say!("No VM is traced yet; waiting for one to start.");
        }
        Ok(())
    }

    /// Detaches the VMs that have ended, and searches for new ones. Call it every few milliseconds.
    pub fn update(&mut self, aggregator: &mut Aggregator) -> Result<()> {
        let ended = self.vms.values().filter(|vm| !vm.is_running()).map(|vm| vm.pid());
        Vec::from_iter(ended).into_iter().try_for_each(|pid| self.detach(pid, aggregator))?;
        if self.searched_at.elapsed() >= SEARCH_INTERVAL {
            self.search(aggregator);
        }
        Ok(())
    }

    /// With `--children`, waits at most `timeout` for descendants and attaches to them. Returns whether
    /// it has waited.
    pub fn admit_descendants(
        &mut self,
        aggregator: &mut Aggregator,
        timeout: Duration,
    ) -> Result<bool> {
        let Some(family) = &mut self.family else { return Ok(false) };
        for arrival in family.next(&mut self.finder, timeout, &[]) {
            let (runtime, hold) = match arrival {
                Arrival::Waiting(runtime, hold) => (runtime, Some(hold)),
                Arrival::Running(runtime) => (runtime, None),
                Arrival::Exiting(_) => continue,
                Arrival::Missed(miss) => {
                    self.miss(&miss);
                    continue;
                }
            };
            let pid = runtime.pid();
            if hold.is_none() && self.vms.get(&pid).is_some_and(|vm| vm.is_running()) {
                continue;
            }
            self.detach(pid, aggregator)?;
            if let Err(error) = self.attach(runtime, aggregator) {
                self.miss(&Miss::of(pid, error));
            }
        }
        Ok(true)
    }

    fn miss(&mut self, miss: &Miss) {
        self.family.iter_mut().for_each(|family| family.note_miss(miss));
        say!("{miss}");
    }

    fn detach(&mut self, pid: i32, aggregator: &mut Aggregator) -> Result<()> {
        let Some(vm) = self.vms.remove(&pid) else { return Ok(()) };
        self.family.iter_mut().for_each(|family| family.remove(pid));
        let note = vm.with_probes().map_or(Ok(None), |vm| aggregator.detach(&vm))?;
        self.lost_tails += u64::from(note.is_some());
        say!("{}", note.unwrap_or_else(|| format!("Pid {pid} has ended.")));
        Ok(())
    }

    pub fn vms(&self) -> impl Iterator<Item = &Rc<dyn Runtime>> {
        self.vms.values()
    }

    pub fn with_probes(&self) -> Vec<Rc<Vm>> {
        self.vms().filter_map(|vm| vm.clone().with_probes().ok()).collect()
    }

    pub fn has(&self, vm: &dyn Runtime) -> bool {
        self.vms.get(&vm.pid()).is_some_and(|own| own.number() == vm.number())
    }

    pub fn counts(&self) -> VmCounts {
        let (traced, untraced) = (self.vms.len() as u64, self.refusals.len() as u64);
        VmCounts { traced, untraced, attaches: self.attaches, lost_tails: self.lost_tails }
    }

    fn attach(&mut self, vm: Rc<dyn Runtime>, aggregator: &mut Aggregator) -> Result<()> {
        if let Some(family) = &mut self.family {
            family.add(&vm);
            family.follow_forks(&vm).iter().for_each(|miss| say!("{miss}"));
        }
        let purpose = match vm.clone().with_probes() {
            Ok(vm) => aggregator.attach(&vm).map(|_| "")?,
            Err(_) if self.takes_stock => " for CPU profiles alone, as it has no probes",
            Err(error) => return Err(error),
        };
        say!("Following pid {} ({}){purpose}.", vm.pid(), vm.name());
        self.attaches += 1;
        self.vms.insert(vm.pid(), vm);
        Ok(())
    }

    fn search(&mut self, aggregator: &mut Aggregator) {
        if self.executables.is_empty() {
            return;
        }
        if self.pruned_at.elapsed() >= RETRY_INTERVAL {
            self.finder.prune();
            self.pruned_at = Instant::now();
        }
        self.executables.iter_mut().for_each(Executable::resolve);
        let mut earlier = std::mem::take(&mut self.refusals);
        for pid in all_pids() {
            if self.vms.contains_key(&pid) || !self.is_wanted(pid) {
                continue;
            }
            let Ok(stat) = stat(pid) else { continue };
            let key = (pid, stat.starttime);
            let refusal = match earlier.remove(&key) {
                Some(recent) if recent.at.elapsed() < RETRY_INTERVAL => recent,
                old => {
                    let Err(error) = self.adopt(pid, aggregator) else { continue };
                    if is_gone(&error) {
                        continue;
                    }
                    let reason = format!("{error:#}");
                    if old.is_none_or(|old| old.reason != reason) {
                        say!("Cannot follow pid {pid}: {}", reason.trim_end());
                    }
                    Refusal { at: Instant::now(), reason }
                }
            };
            self.refusals.insert(key, refusal);
        }
        self.searched_at = Instant::now();
    }

    fn adopt(&mut self, pid: i32, aggregator: &mut Aggregator) -> Result<()> {
        let found = match self.finder.find(pid) {
            // An interpreter that has only just started has a VM by the next search.
            Err(error) if error.is::<NoVm>() => None,
            found => found?,
        };
        match found {
            // The pid may have come to mean another program before it was opened.
            Some(vm) if self.is_wanted(pid) && vm.is_running() => self.attach(vm, aggregator),
            _ => Ok(()),
        }
    }

    /// Whether a process runs one of the executables. This never touches the file, so a dead file
    /// system cannot stall the search.
    fn is_wanted(&self, pid: i32) -> bool {
        let Ok(link) = fs::read_link(format!("/proc/{pid}/exe")) else { return false };
        let link = link.as_os_str().as_bytes();
        let path = link.strip_suffix(b" (deleted)").unwrap_or(link);
        self.executables.iter().any(|wanted| wanted.resolved.as_os_str().as_bytes() == path)
    }
}

impl Executable {
    fn new(given: &Path, takes_stock: bool) -> Result<Self> {
        let shown = Text::from(given.as_os_str().as_bytes());
        let cure = "give --exe the path of the interpreter, such as \"$(command -v vmlua)\"";
        let resolved = fs::canonicalize(given)
            .map_err(|error| anyhow!("cannot find {shown}: {error}; {cure}"))?;
        ensure!(resolved.is_file(), "{shown} is not a file: {cure}");
        let file = File::open(&resolved).with_context(|| format!("cannot read {shown}"))?;
        if !takes_stock && Image::parse(file).is_none() {
            say!("{shown} has no probes, so it is followed only if it loads a library that has.");
        }
        Ok(Self { given: given.into(), resolved })
    }

    /// Follows `given` again, as a link may now lead to a new release. A missing link changes nothing.
    fn resolve(&mut self) {
        if let Ok(resolved) = fs::canonicalize(&self.given) {
            self.resolved = resolved;
        }
    }
}
