//! From a pid to its [`Runtime`], or to the reason why it has none.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::{Detector, Runtime};
use crate::model::Text;
use crate::os::{self, Candidate, Unreachable};

/// How often, and at what interval, to examine a process that may only just have started.
const START_TRIES: u32 = 20;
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
        for _ in 0..START_TRIES {
            if let Some(runtime) = self.find(pid)? {
                return Ok(runtime);
            }
            std::thread::sleep(START_PAUSE);
        }
        let stat = os::stat(pid);
        let Some(stat) = stat.ok().filter(|stat| stat.state != 'Z') else {
            return Err(Unreachable::NoSuchPid(pid).into());
        };
        let mut inner = os::descendants([pid]).into_iter();
        let cure = match inner.find(|pid| matches!(self.find(*pid), Ok(Some(_)))) {
            Some(inner) => {
                format!("its descendant {inner} is one, so add --children, or try -p {inner}")
            }
            None => "run the program with a vmlua that was built with its default features; \
                     `vmtrace list` shows the running VMs"
                .into(),
        };
        bail!("pid {pid} ({}) is not a VM with probes: {cure}", Text::from(&stat.comm))
    }

    /// Returns `None` if the process has no known runtime, or has not started it yet.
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
