//! Loads BPF programs, attaches them to VMs, and says why when that cannot be done.

mod aggregator;
mod inbox;
mod lease;
pub mod sampler;
pub mod support;
pub mod uprobe;

use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use libbpf_rs::{Map, MapCore, Object, ObjectBuilder, PrintLevel, ProgramMut};
use rustix::rand::GetRandomFlags;

pub use aggregator::{Aggregator, Clock, Harvest, Key, Statistics};
pub use inbox::Inbox;
pub use lease::{Lease, Request, await_detaching};

/// The object code of `programs/NAME.bpf.c`.
macro_rules! object_code {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".bpf.o"))
    };
}
pub(crate) use object_code;

/// What libbpf has warned of, which is shown only if it fails.
static WARNINGS: Mutex<String> = Mutex::new(String::new());

/// The programs and maps of one BPF object, in the kernel.
pub struct Loaded(Object);

impl Loaded {
    /// `sizes` gives the number of entries of maps, by name.
    pub fn new(code: &[u8], sizes: &[(&str, u32)]) -> Result<Self> {
        Self::with_constants(code, sizes, None)
    }

    /// `constants` replaces the object's read-only data.
    fn with_constants(
        code: &[u8],
        sizes: &[(&str, u32)],
        constants: Option<&[u8]>,
    ) -> Result<Self> {
        libbpf_rs::set_print(Some((PrintLevel::Warn, |_, warning| {
            if let Ok(mut warnings) = WARNINGS.lock() {
                warnings.push_str(&warning);
            }
        })));
        let mut object = ObjectBuilder::default().open_memory(code)?;
        for mut map in object.maps_mut() {
            if let Some((_, size)) = sizes.iter().find(|(name, _)| map.name() == *name) {
                map.set_max_entries(*size)?;
            }
            if let Some(bytes) = constants.filter(|_| map.name().as_bytes().ends_with(b".rodata")) {
                map.set_initial_value(bytes)?;
            }
        }
        object.progs_mut().for_each(|mut program| uprobe::prepare(&mut program));
        object.load().map(Self).map_err(|error| explain("load a BPF program", &error))
    }

    pub fn map(&self, name: &str) -> Result<Map<'_>> {
        self.0.maps().find(|map| map.name() == name).with_context(|| format!("no BPF map {name}"))
    }

    pub fn program(&self, name: &str) -> Result<ProgramMut<'_>> {
        let found = self.0.progs_mut().find(|program| program.name() == name);
        found.with_context(|| format!("no BPF program {name}"))
    }
}

/// The kernel's refusals are terse, so a missing prerequisite is named if there is one.
pub fn explain(action: &str, error: &libbpf_rs::Error) -> anyhow::Error {
    if let Some(problem) = support::checks().into_iter().find_map(|check| check.problem) {
        return anyhow!("cannot {action}: {problem}");
    }
    let warnings = WARNINGS.lock().map(|warnings| warnings.clone()).unwrap_or_default();
    let lines: Vec<_> = warnings.lines().collect();
    let last = lines[lines.len().saturating_sub(20)..].join("\n");
    anyhow!(
        "cannot {action}: {error:#}. A seccomp filter, a security module or kernel lockdown may \
         forbid it; in a container, try a privileged one\n{last}"
    )
}

/// A number that is not 0, and that no other tracer has.
pub fn random_token() -> Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes) | 1)
}
