//! What tracing keeps for a process, and how the process follows tracers that come and go.

use std::cell::{Cell, RefCell, RefMut};

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::Arc;

use vmtrace_provider::{self as provider, Function, Interest, Runtime, Unscheduled, enabled};

use super::debugger::LazyDebugger;
use super::errors::ErrorTrace;
use super::functions::set_entry;
use super::hosting::HostTrace;
use super::sampling::{self, Sampling};
use super::watch::{self, Watch};
use crate::core::interpreter::Word;
use crate::core::object::Native;
use crate::core::sandbox;
use crate::core::state::{Frame, Global, Lua, MAIN_PROCESS};

pub(super) const RUNTIME: Runtime<'_> = Runtime::new(concat!("vmlua ", env!("CARGO_PKG_VERSION")))
    .with_sizes(size_of::<Frame>(), size_of::<Word>())
    .with_native_entries(std::mem::offset_of!(Native, foreign));

/// Sampling needs a tracer, and the generation is never 0 again once there has been one.
const NO_GENERATION: u32 = 0;

pub struct ProcessTrace {
    provider: RefCell<provider::Process>,
    /// The provider's generation that the process's code and coroutines are set for.
    generation: Cell<u32>,
    /// The same, or [`NO_GENERATION`] while calls or their stacks are sampled. A poll has nothing to do while it is
    /// the provider's, so one test serves for both.
    quiet_generation: Cell<u32>,
    pub(super) sampling: Sampling,
    /// A traced frame whose further tail calls need no report.
    pub(super) settled_frame: Cell<Option<NonNull<Frame>>>,
    pub(super) debugger: LazyDebugger,
    /// What is kept while tracers sample allocations.
    pub(super) samples: RefCell<std::rc::Weak<super::allocations::Samples>>,
    pub(super) host: HostTrace,
    pub(super) watch: Watch,
    pub(super) errors: ErrorTrace,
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
            quiet_generation: Cell::new(0),
            sampling: Sampling::default(),
            settled_frame: Cell::new(None),
            debugger: LazyDebugger::default(),
            samples: RefCell::default(),
            host: HostTrace::default(),
            watch: Watch::default(),
            errors: ErrorTrace::default(),
            unreported_coroutines: RefCell::default(),
        }
    }

    /// The provider never calls back into the VM, so no borrow can meet another.
    #[inline(always)]
    pub fn provider(&self) -> RefMut<'_, provider::Process> {
        self.provider.borrow_mut()
    }

    /// The provider, for a report that reads its clocks. It is first told of the untimed calls.
    #[inline(always)]
    pub(super) fn reporter(&self) -> RefMut<'_, provider::Process> {
        let mut process = self.provider();
        process.count_untimed(self.sampling.untimed.take());
        process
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

/// Looks for tracers that came or went, as the budget has just been renewed.
#[inline]
pub fn poll(lua: &Lua) {
    if lua.global().trace.quiet_generation.get() != provider::poll() {
        attend(lua.global(), sampling::at_poll);
    }
}

/// Looks for tracers that came or went, as the thread may have been blocked.
#[inline]
pub fn poll_after_blocking(lua: &Lua) {
    provider::poll();
    catch_up(lua.global());
}

/// Follows what the last poll, on any thread, has found. A process needs this after any wait.
#[inline]
pub fn catch_up(global: &Global) {
    if global.trace.quiet_generation.get() != provider::generation() {
        attend(global, sampling::after_wait);
    }
}

/// Makes a checkpoint if calls are sampled, and then follows the tracers if they have changed.
#[cold]
#[inline(never)]
fn attend(global: &Global, checkpoint: fn(&Lua)) {
    // An expression that runs in a host's idle state enters it as the host would.
    if sandbox::is_active() {
        return;
    }
    if global.trace.sampling.is_on() {
        checkpoint(&global.current());
    } else if global.trace.watch.samples() {
        sampling::postpone_check(&global.current());
    }
    watch::sample(global);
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
    global.heap.each_code(|code| set_entry(&code));
    super::allocations::follow_tracers(global);
    global.trace.debugger.follow_tracers(global);
    sampling::follow_tracers(global);
    let is_sampling = global.trace.sampling.is_on() || global.trace.watch.samples();
    global.trace.quiet_generation.set(if is_sampling {
        NO_GENERATION
    } else {
        global.trace.generation.get()
    });
    global.trace.provider().tidy();
}
