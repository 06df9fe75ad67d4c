//! The interpreter in an OS process, which reports call a VM.
//!
//! Each kind of runtime is one module, with a [`Detector`] that recognises it and a [`Runtime`] that
//! reads it. `list`, `stacks`, `profile` and `top` use nothing else. The other commands need probes,
//! which only [`provider`] has.

mod finder;
pub mod provider;
pub mod stock;
mod walk;

use std::rc::Rc;

use anyhow::Result;

pub use finder::Finder;

use crate::model::heap::{Heap, Losses};
use crate::model::{Identity, ProcessView, Snapshot, Stack, Text, ThreadStack};
use crate::os::{Candidate, OsProcess, ReadResult};
use crate::wire::sampler::Message;

/// Every kind of runtime, in the order in which they are tried.
fn detectors() -> Vec<Box<dyn Detector>> {
    vec![Box::new(provider::ProviderDetector::default()), Box::new(stock::StockDetector::default())]
}

/// Recognises one kind of runtime.
trait Detector {
    /// Returns `None` if the process does not run this kind, or has not started it yet. Fails with
    /// [`Unsupported`] if it runs a version that cannot be read.
    fn detect(&mut self, candidate: &Candidate) -> Result<Option<Rc<dyn Runtime>>>;

    /// Frees what is cached about files that no runtime uses any more.
    fn prune(&mut self);
}

/// A runtime was recognised and cannot be traced. The text gives the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);

/// A process has an interpreter and no VM that can be read, which may change. The text says more.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoVm(pub String);

/// How the sampler walks the stacks of one VM.
pub struct Walker {
    /// A BPF object that includes `programs/sampler.h`. VMs with equal code share one loaded copy.
    pub code: &'static [u8],
    /// The bytes of that object's `struct target` for this VM, a multiple of 8 in length.
    pub target: Vec<u8>,
    /// It is `None` if the object sends finished names.
    pub namer: Option<Box<dyn Namer>>,
    /// Whether the object tells compiled code from interpreted, so that reports split the time.
    pub has_compiler: bool,
    /// Whether the object finds the addresses of C functions, by which C frames are put in place.
    pub finds_native_entries: bool,
}

/// Works out the names of one VM's functions from what its walker sends. A name may get better as
/// more is sent, so it is asked for as late as can be.
pub trait Namer {
    /// Takes a [`Message::Function`] or a [`Message::Call`]. Returns `None` if it is malformed.
    fn accept(&mut self, kind: Message, message: &[u8]) -> Option<()>;

    /// Reads what it still needs from the VM, if that is due or there will be no later chance.
    fn catch_up(&mut self, is_last: bool);

    fn identity(&self, id: u64) -> Option<Identity>;

    /// The line that the walker means by a frame's position.
    fn line(&self, id: u64, position: u64) -> Option<u32>;

    /// The id of the process that the walker means by this number.
    fn process(&self, number: u64) -> u64;

    /// Whether it has no room for more functions.
    fn is_full(&self) -> bool;
}

/// Reads the stacks of some or all of a VM's suspended coroutines, each time that it is called. Each
/// comes with the number of coroutines that it stands for.
pub type Look = Box<dyn FnMut() -> ReadResult<Vec<(Stack, f64)>>>;

/// One VM, as every kind of runtime can show it.
pub trait Runtime {
    fn process(&self) -> &OsProcess;

    /// The interpreter and its version, such as `vmlua 0.1.0`.
    fn name(&self) -> &Text;

    /// False once the VM has begun to exit, has been killed, or has run another program.
    fn is_running(&self) -> bool {
        self.process().is_alive()
    }

    /// Reads the VM's live processes, without their coroutines.
    fn summaries(&self) -> ReadResult<Vec<ProcessView>>;

    /// Reads every process with the stacks of its coroutines.
    fn snapshot(&self) -> ReadResult<Snapshot>;

    /// Reads one process with its stacks, unless it has ended.
    fn process_view(&self, id: u64) -> ReadResult<Option<ProcessView>> {
        Ok(self.snapshot()?.processes.into_iter().find(|process| process.id == id))
    }

    /// Reads the innermost `depth` frames of each thread that is in a process now. The sampler needs
    /// them for threads that were already blocked when it attached.
    fn thread_stacks(&self, depth: u32) -> ReadResult<Vec<ThreadStack>>;

    fn suspended_coroutines(self: Rc<Self>) -> Look;

    fn walker(&self) -> Result<Walker>;

    /// Fails with [`Unsupported`] unless [`each_heap`](Self::each_heap) can work.
    fn require_heaps(&self) -> Result<()> {
        let (pid, name) = (self.pid(), self.name());
        Err(Unsupported(format!(
            "the heap of pid {pid} ({name}) cannot be read: run the program with vmlua, or its \
             host with vmlua's liblua5.4.so.0"
        ))
        .into())
    }

    /// Reads the heap of every process, or `only` of one, while the VM runs on.
    fn each_heap(&self, _only: Option<u64>, _visit: &mut dyn FnMut(Heap)) -> Result<Losses> {
        self.require_heaps().map(|()| Losses::default())
    }

    /// Returns this VM as one with probes, or fails with [`Unsupported`].
    fn with_probes(self: Rc<Self>) -> Result<Rc<provider::Vm>>;

    fn pid(&self) -> i32 {
        self.process().pid
    }

    /// The number by which BPF programs and collectors know the VM.
    fn number(&self) -> u32 {
        self.process().number
    }
}
