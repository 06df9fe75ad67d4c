//! What tracing keeps for a process, and how the process follows tracers that come and go.

use std::cell::{Cell, RefCell, RefMut};

use std::collections::BTreeMap;
use std::sync::Arc;

use vmtrace_provider::{self as provider, Function, Interest, Runtime, Unscheduled, enabled};

use super::debugger::LazyDebugger;
use super::functions::set_entry;
use super::hosting::HostTrace;
use crate::core::interpreter::Word;
use crate::core::state::{Frame, Global, Lua, MAIN_PROCESS};

pub(super) const RUNTIME: Runtime<'_> = Runtime::new(concat!("vmlua ", env!("CARGO_PKG_VERSION")))
    .with_sizes(size_of::<Frame>(), size_of::<Word>());

pub struct ProcessTrace {
    provider: RefCell<provider::Process>,
    /// The provider's generation that the process's code and coroutines are set for.
    generation: Cell<u32>,
    pub(super) debugger: LazyDebugger,
    /// What is kept while tracers sample allocations.
    pub(super) samples: RefCell<std::rc::Weak<super::allocations::Samples>>,
    pub(super) host: HostTrace,
    /// The parent of each coroutine that was made empty under a tracer, until it has a body.
    pub(super) unreported_coroutines: RefCell<BTreeMap<u64, u64>>,
}

impl ProcessTrace {
    pub fn new(id: u64) -> Self {
        super::objects::describe_objects();
        provider::init(RUNTIME);
        super::files::note_folder();
        provider::follow_forks();
        let provider = RefCell::new(provider::Process::new(id));
        Self {
            provider,
            generation: Cell::new(0),
            debugger: LazyDebugger::default(),
            samples: RefCell::default(),
            host: HostTrace::default(),
            unreported_coroutines: RefCell::default(),
        }
    }

    /// The provider never calls back into the VM, so no borrow can meet another.
    #[inline(always)]
    pub fn provider(&self) -> RefMut<'_, provider::Process> {
        self.provider.borrow_mut()
    }
}

/// The command is starting, and nothing else has happened.
pub fn command_started() {
    provider::stacks_on_signal();
}

/// The words of the process that tracers read in place.
pub fn words(global: &Global) -> provider::Words {
    let (heap_bytes, heap_credit) = global.heap.size_words();
    let (current, coroutines) = global.coroutine_words();
    provider::Words { current, coroutines, heap_bytes, heap_credit, ..Default::default() }
}

/// The process has its main coroutine, and has run nothing.
pub fn process_created(global: &Global) {
    global.trace.provider().show(words(global));
    if global.process_id == MAIN_PROCESS {
        let mut process = global.trace.provider();
        process.status().set_entry(&Function::new(b"<main>", b"", 0, Arc::default()));
        process.schedule(global.main().id);
    }
    catch_up(global);
}

/// The process has no coroutines left, and is about to be freed.
pub fn process_ended(global: &Global) {
    let mut process = global.trace.provider();
    process.show(provider::Words::default());
    super::objects::count_ended(global);
    if global.process_id == MAIN_PROCESS && !global.is_in_host() {
        process.unschedule(Unscheduled::Exit);
    }
}

/// Looks for tracers that came or went.
#[inline]
pub fn poll(lua: &Lua) {
    provider::poll();
    catch_up(lua.global());
}

/// Follows what the last poll, on any thread, has found. A process needs this before it runs again.
#[inline]
pub fn catch_up(global: &Global) {
    if global.trace.generation.get() != provider::generation() {
        follow_tracers(global);
    }
}

#[cold]
fn follow_tracers(global: &Global) {
    global.trace.generation.set(provider::generation());
    if let Some(scheduler) = global.scheduler() {
        scheduler.tracers_changed();
    }
    if !enabled(Interest::COROUTINES) {
        global.trace.unreported_coroutines.take();
    }
    let is_watched = enabled(Interest::CALLS) || enabled(Interest::COROUTINES);
    global.coroutines().for_each(|coroutine| coroutine.set_traced(is_watched));
    global.heap.all_code().iter().for_each(|code| set_entry(code));
    super::allocations::follow_tracers(global);
    global.trace.debugger.follow_tracers(global);
    global.trace.provider().tidy();
}
