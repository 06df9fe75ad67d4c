//! The kernel's side of tracing: BPF objects with their maps and rings, timers and uprobes.
//!
//! It knows nothing of what the programs count.

mod ring;
pub mod support;
pub mod timer;
pub mod uprobe;

use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use bytemuck::{Pod, bytes_of, bytes_of_mut};
use libbpf_rs::{
    Map, MapCore, MapFlags, Object, ObjectBuilder, PrintLevel, ProgramInput, ProgramMut,
};

pub use ring::Ring;

/// What libbpf has warned of, which is shown only if it fails.
static WARNINGS: Mutex<String> = Mutex::new(String::new());

/// The programs and maps of one BPF object, in the kernel.
pub struct Loaded(Object);

impl Loaded {
    /// Loads an object. `sizes` gives the number of entries of maps, by name.
    pub fn new(code: &[u8], sizes: &[(&str, u32)]) -> Result<Self> {
        Self::tailored(code, sizes, None, &[])
    }

    /// Loads an object, with `constants` in place of its read-only data, and without the programs in
    /// `unused`. Both spare the kernel's verifier, which takes most of a tracer's start.
    pub fn tailored(
        code: &[u8],
        sizes: &[(&str, u32)],
        constants: Option<&[u8]>,
        unused: &[&str],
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
        for mut program in object.progs_mut() {
            uprobe::prepare(&mut program);
            if unused.iter().any(|name| program.name() == *name) {
                program.set_autoload(false);
            }
        }
        object.load().map(Self).map_err(|error| explain("load a BPF program", &error))
    }

    pub fn map(&self, name: &str) -> Result<Map<'_>> {
        self.0.maps().find(|map| map.name() == name).with_context(|| format!("no BPF map {name}"))
    }

    pub fn program(&self, name: &str) -> Result<ProgramMut<'_>> {
        let found = self.0.progs_mut().find(|program| program.name() == name);
        found.with_context(|| format!("no BPF program {name}"))
    }

    /// Reads a map that was declared with `SINGLE`.
    pub fn read<T: Pod>(&self, map: &str) -> Result<T> {
        read_single(&self.map(map)?)
    }

    /// Writes a map that was declared with `SINGLE`.
    pub fn write(&self, map: &str, value: &impl Pod) -> Result<()> {
        Ok(self.map(map)?.update(bytes_of(&0u32), bytes_of(value), MapFlags::ANY)?)
    }

    /// Runs a `raw_tp` program once, and returns its result.
    pub fn run(&self, program: &str, arguments: &mut [u64]) -> Result<u32> {
        let context_in = (!arguments.is_empty()).then(|| bytemuck::cast_slice_mut(arguments));
        let input = ProgramInput { context_in, ..ProgramInput::default() };
        Ok(self.program(program)?.test_run(input)?.return_value)
    }
}

/// Reads the value of a map that has one entry.
pub fn read_single<T: Pod>(map: &impl MapCore) -> Result<T> {
    let mut value = T::zeroed();
    map.lookup_into(bytes_of(&0u32), bytes_of_mut(&mut value), MapFlags::ANY)?;
    Ok(value)
}

/// The structure at the start of `bytes`, if they are long enough.
pub fn decode<T: Pod>(bytes: &[u8]) -> Option<T> {
    bytes.get(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// Explains a refusal by the kernel, naming the missing prerequisite if there is one.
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
