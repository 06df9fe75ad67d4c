//! From a pid to its [`Runtime`], or to the reason why it has none.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Detector, NoVm, Runtime};
use crate::model::Text;
use crate::os::{self, Candidate, Unreachable};

/// For how long, and at what interval, to examine a process that may only just have started.
const START_TIME: Duration = Duration::from_millis(200);
const START_PAUSE: Duration = Duration::from_millis(10);

pub struct Finder {
    detectors: Vec<Box<dyn Detector>>,
    /// Whether processes are opened for writing too, which a request to a VM needs.
    writes: bool,
}

impl Finder {
    pub fn for_reading() -> Self {
        Self { detectors: super::detectors(), writes: false }
    }

    pub fn for_tracing() -> Self {
        Self { writes: true, ..Self::for_reading() }
    }

    /// A finder that recognises only VMs with probes, and so does the least work on other processes.
    pub fn for_probes() -> Self {
        Self {
            detectors: vec![Box::new(super::provider::ProviderDetector::default())],
            writes: true,
        }
    }

    /// Returns the runtime in the process that the user has named, or fails with a cause and a cure.
    pub fn require(&mut self, pid: i32) -> Result<Rc<dyn Runtime>> {
        os::require_process(pid)?;
        let deadline = Instant::now() + START_TIME;
        let refusal = loop {
            let is_last = Instant::now() >= deadline;
            let refusal = match self.find(pid) {
                Ok(Some(runtime)) => return Ok(runtime),
                Ok(None) => None,
                Err(error) => Some(error.downcast::<NoVm>()?),
            };
            if is_last {
                break refusal;
            }
            std::thread::sleep(START_PAUSE);
        };
        let stat = os::stat(pid);
        let Some(stat) = stat.ok().filter(|stat| stat.state != 'Z') else {
            return Err(Unreachable::NoSuchPid(pid).into());
        };
        let (name, mut inner) = (Text::from(&stat.comm), os::descendants([pid]).into_iter());
        match (inner.find(|pid| matches!(self.find(*pid), Ok(Some(_)))), refusal) {
            (Some(inner), _) => bail!(
                "pid {pid} ({name}) is not a VM: its descendant {inner} is one, so add --children, or \
                 try -p {inner}"
            ),
            (None, Some(refusal)) => Err(refusal.into()),
            (None, None) => bail!(
                "pid {pid} ({name}) is not a VM with probes, such as a default build of vmlua, and has \
                 no PUC Lua or LuaJIT: `vmtrace list` shows the running VMs"
            ),
        }
    }

    /// Returns `None` if the process has no known runtime, or has not started it yet. A runtime that
    /// cannot tell the latter from a layout that does not validate fails with [`NoVm`].
    pub fn find(&mut self, pid: i32) -> Result<Option<Rc<dyn Runtime>>> {
        let Some(candidate) = Candidate::new(pid, self.writes)? else { return Ok(None) };
        let mut detectors = self.detectors.iter_mut();
        detectors.find_map(|detector| detector.detect(&candidate).transpose()).transpose()
    }

    /// Frees what is cached about files that are no longer used. Call it now and then in a long run.
    pub fn prune(&mut self) {
        self.detectors.iter_mut().for_each(|detector| detector.prune());
    }
}
