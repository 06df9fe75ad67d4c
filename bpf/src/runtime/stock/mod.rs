//! Stock Lua: PUC Lua 5.1 to 5.5 and LuaJIT 2.1, unmodified and stripped, in any host.
//!
//! | Module | Job |
//! |---|---|
//! | [`image`], [`detector`] | Recognise the release in a mapped file, and confirm its layout on a live VM |
//! | [`reader`] | Reads the runtime's structures, and makes no system call |
//! | [`vms`], [`threads`], [`snapshot`] | Find the VMs and coroutines of a running process, for `stacks` |
//! | [`suspended`] | Finds the suspended coroutines alone, for `profile --coroutines` |
//! | [`namer`] | Names what `programs/sample_stock.bpf.c` has sampled, for `profile` and `top` |

mod detector;
mod image;
mod namer;
mod reader;
mod snapshot;
#[cfg(any(test, fuzzing))]
pub mod specimen;
mod suspended;
mod threads;
mod vms;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use vmtrace_provider::layout::CoroutineStatus;

pub use detector::StockDetector;

use super::{Look, Runtime, Unsupported, Walker, provider};
use crate::model::{
    Identity, Location, ProcessView, Snapshot, StackFrame, Text, ThreadStack, frames_of, stack_of,
};
use crate::os::{OsProcess, OsThread, ReadResult};
use crate::wire::stock::Target;
use namer::StockNamer;
use reader::{Pages, Reader, Stack, Vm};
use snapshot::VmStacks;
use threads::ThreadReader;
use vms::Vms;

/// The name by which hosts load the library that `vmlua` can stand in for.
const REPLACEABLE_LIBRARY: &str = "liblua5.4.so.0";

/// How a process has come by its Lua, which decides how it could get probes.
enum Linkage {
    /// It is the `lua` command.
    Interpreter,
    ReplaceableLibrary,
    /// Its Lua is in this program, or in a library of another name.
    Fixed(Text),
}

impl Linkage {
    fn of(file: &Path, is_interpreter: bool) -> Self {
        let name = file.file_name().unwrap_or_default().as_bytes();
        match name.starts_with(REPLACEABLE_LIBRARY.as_bytes()) {
            _ if is_interpreter => Self::Interpreter,
            true => Self::ReplaceableLibrary,
            false => Self::Fixed(name.into()),
        }
    }
}

pub struct StockLua {
    name: Text,
    linkage: Linkage,
    /// A second kind of Lua that has VMs in the same process.
    left_out: Option<String>,
    vms: Rc<Vms>,
}

impl StockLua {
    fn summary(&self, vm: &Vm, is_running: bool) -> ProcessView {
        ProcessView {
            id: self.vms.ids.of(vm.global),
            identity: Some(Identity { name: self.name.clone(), ..Identity::default() }),
            state: if is_running { "running" } else { "idle" }.into(),
            has_mailbox: false,
            mailbox: 0,
            heap_bytes: vm.heap_bytes,
            coroutines: Vec::new(),
            incomplete: (self.left_out.as_ref())
                .map(|other| format!("the process also has VMs of {other}, which are left out")),
        }
    }

    fn views(&self, may_pause: bool) -> ReadResult<Vec<ProcessView>> {
        let view = |VmStacks { vm, coroutines, incomplete }| {
            let is_running =
                coroutines.first().is_some_and(|first| first.status == CoroutineStatus::Running);
            let summary = self.summary(&vm, is_running);
            ProcessView {
                coroutines,
                incomplete: incomplete.or(summary.incomplete.clone()),
                ..summary
            }
        };
        let mut views: Vec<_> =
            snapshot::read_all(&self.vms, may_pause)?.into_iter().map(view).collect();
        views.sort_by_key(|view| view.id);
        Ok(views)
    }

    /// The process that a blocked thread is in, and its functions from the outermost.
    fn functions(&self, chain: &[Stack]) -> ReadResult<(u64, Vec<Rc<StackFrame>>)> {
        let Some(global) = chain.first().map(|stack| stack.coroutine.global) else {
            return Ok((0, Location::Host.frame().into_iter().collect()));
        };
        let pages = Pages::new(&self.vms.process.memory);
        let mut reader = Reader::new(&pages, &self.vms.release);
        let vm = reader.vm(global)?;
        let calls = reader.calls(&vm, chain, &|address| self.vms.place_of(address))?;
        let frames = calls.iter().rev().flat_map(|calls| frames_of(calls.iter().rev()));
        Ok((self.vms.ids.of(global), frames.collect()))
    }

    /// The error of a command that needs probes.
    fn refusal(&self) -> anyhow::Error {
        let (pid, name, cure) = (self.pid(), &self.name, self.cure());
        Unsupported(format!(
            "pid {pid} ({name}) has no probes, which this command needs: {cure}. `vmtrace stacks`, \
             `top`, and `profile` of time work on it as it is"
        ))
        .into()
    }

    fn cure(&self) -> String {
        match &self.linkage {
            _ if self.vms.release.minor != 4 => {
                "there is no build of this Lua with probes yet".into()
            }
            Linkage::Interpreter => "run the program with vmlua in place of lua".into(),
            Linkage::ReplaceableLibrary => "restart it with LD_LIBRARY_PATH=/usr/lib/vmlua, where \
                                            there is a drop-in library that has them"
                .into(),
            Linkage::Fixed(file) => format!(
                "its Lua is built into {file}, so there is no cure yet but to relink it against the \
                 shared {REPLACEABLE_LIBRARY}, for which there is a drop-in library"
            ),
        }
    }
}

impl Runtime for StockLua {
    fn process(&self) -> &OsProcess {
        &self.vms.process
    }

    fn name(&self) -> &Text {
        &self.name
    }

    fn summaries(&self) -> ReadResult<Vec<ProcessView>> {
        Ok(self.vms.summaries()?.iter().map(|(vm, is_busy)| self.summary(vm, *is_busy)).collect())
    }

    fn snapshot(&self) -> ReadResult<Snapshot> {
        Ok(Snapshot { processes: self.views(true)? })
    }

    /// This serves `top`, which never stops its target.
    fn process_view(&self, id: u64) -> ReadResult<Option<ProcessView>> {
        Ok(self.views(false)?.into_iter().find(|view| view.id == id))
    }

    /// A thread that is not blocked is left to the kernel's walk. Of the threads outside Lua, only the
    /// first counts, as in that walk.
    fn thread_stacks(&self, depth: u32) -> ReadResult<Vec<ThreadStack>> {
        let reader = ThreadReader::new(&self.vms)?;
        let stack = |thread: OsThread| {
            let chain = reader.read_blocked(&thread, &[])?.map(|reading| reading.chain);
            if thread.id != self.pid() && chain.as_ref().is_ok_and(Vec::is_empty) {
                return None;
            }
            let unreadable = |_| (0, vec![crate::model::pseudo_frame("unreadable")]);
            let (process, functions) =
                chain.and_then(|chain| self.functions(&chain)).unwrap_or_else(unreadable);
            Some(ThreadStack { thread: thread.own_id, process, stack: stack_of(functions, depth) })
        };
        Ok(OsThread::all(self.pid()).into_iter().filter_map(stack).collect())
    }

    fn suspended_coroutines(self: Rc<Self>) -> Look {
        let mut mains = Default::default();
        Box::new(move || suspended::look(&self.vms, &mut mains))
    }

    fn walker(&self) -> Result<Walker> {
        let release = &self.vms.release;
        let keeps_pc_in_register = release.keeps_pc_in_register().into();
        let mut target =
            bytemuck::bytes_of(&Target { layout: release.layout, keeps_pc_in_register }).to_vec();
        target.resize(target.len().next_multiple_of(8), 0);
        Ok(Walker {
            code: object_code!("sample_stock"),
            target,
            namer: Some(Box::new(StockNamer::new(&self.vms))),
            has_compiler: self.vms.release.is_luajit(),
            finds_native_entries: true,
        })
    }

    fn require_heaps(&self) -> Result<()> {
        Err(self.refusal())
    }

    fn with_probes(self: Rc<Self>) -> Result<Rc<provider::Vm>> {
        Err(self.refusal())
    }
}
