//! What the coroutines of one process share: the heap, the registry and the list of coroutines.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::offset_of;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use vmtrace_provider::objects;

use super::{CoroutineStatus, Event, Lua, Result, Scheduler};
use crate::core::foreign::ForeignState;
use crate::core::heap::{Heap, NAMES, Names, OutOfMemory};
use crate::core::object::{Gc, Str, Table, Type, Value};

use crate::core::probes;

/// Takes a piece of a warning, and whether more pieces follow.
pub type WarningFn = Rc<dyn Fn(&Global, &[u8], bool) -> Result<()>>;

#[repr(C)]
pub struct Global {
    pub heap: Heap,
    current: Cell<Option<Gc<Lua>>>,
    /// The newest coroutine. The main one is last.
    pub(super) first_coroutine: Cell<Option<Gc<Lua>>>,
    /// These two, and `current`, are set before anything else can look.
    main: Cell<Option<Gc<Lua>>>,
    registry: Cell<Option<Gc<Table>>>,
    names: &'static Names,
    pub(super) metatables: [Cell<Option<Gc<Table>>>; Type::COUNT],
    /// The error that is on its way to a handler.
    pub(super) error: Cell<Value>,
    /// How many interpreter loops are on the Rust stack.
    pub(in crate::core) loops: Cell<u32>,
    /// What the budget was when it was last renewed.
    pub(super) granted_budget: Cell<i32>,
    /// The collector must not run: a finalizer is running, or the process is ending.
    pub(super) is_finalizing: Cell<bool>,
    pub(super) is_closing: Cell<bool>,
    pub(super) is_cut_short: Cell<bool>,
    warning: RefCell<Option<WarningFn>>,
    /// The switch of the standard warning function.
    pub shows_warnings: Cell<bool>,
    /// The state of `math.random`.
    pub(in crate::core) random: Cell<[u64; 4]>,
    pub process_id: u64,
    pub(in crate::core) foreign: ForeignState,
    /// Set once the process can have to do with others.
    pub(super) scheduler: OnceCell<Box<dyn Scheduler>>,
    pub trace: probes::ProcessTrace,
}

impl Global {
    /// The keys of the main coroutine and of the globals table in the registry.
    pub const MAIN_KEY: i64 = 1;
    pub const GLOBALS_KEY: i64 = 2;
    /// The key of `package.preload` in the registry.
    pub const PRELOAD_KEY: &str = "_PRELOAD";

    #[inline(always)]
    pub fn main(&self) -> Gc<Lua> {
        // SAFETY: see the field.
        unsafe { self.main.get().unwrap_unchecked() }
    }

    /// The coroutine that is running.
    #[inline(always)]
    pub fn current(&self) -> Gc<Lua> {
        // SAFETY: as for the main coroutine.
        unsafe { self.current.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub(in crate::core) fn set_current(&self, coroutine: &Lua) {
        self.current.set(Some(coroutine.as_gc()));
    }

    /// The words that tracers read in place.
    pub(in crate::core) fn coroutine_words(&self) -> (*const usize, *const usize) {
        (self.current.as_ptr().cast(), self.first_coroutine.as_ptr().cast())
    }

    #[inline(always)]
    pub fn registry(&self) -> Gc<Table> {
        // SAFETY: as for the main coroutine.
        unsafe { self.registry.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn event_name(&self, event: Event) -> Str {
        self.names.events[event as usize]
    }

    /// What `type` returns.
    #[inline(always)]
    pub fn type_name(&self, kind: Type) -> Str {
        self.names.types[kind as usize]
    }

    pub(in crate::core) fn out_of_memory_message(&self) -> Str {
        self.names.out_of_memory
    }

    pub(in crate::core) fn each_root(&self, mut visit: impl FnMut(Value)) {
        let others =
            [self.main().into(), self.registry().into(), self.current().into(), self.error.get()];
        others.into_iter().for_each(&mut visit);
        self.each_paused_coroutine(|coroutine| visit(coroutine.into()));
        probes::each_root(self, &mut visit);
        self.metatables.iter().for_each(|metatable| visit(metatable.get().into()));
    }

    /// Every coroutine that the collector has not found dead.
    pub(in crate::core) fn coroutines(&self) -> impl Iterator<Item = Gc<Lua>> + use<> {
        std::iter::successors(self.first_coroutine.get(), |coroutine| coroutine.next.get())
    }

    /// Unlists the coroutines that are garbage, and moves their upvalues off their stacks.
    pub(in crate::core) fn retire_coroutines(&self, is_dead: impl Fn(Gc<Lua>) -> bool) {
        let dead = || self.coroutines().filter(|&coroutine| is_dead(coroutine));
        probes::coroutines_freed(dead());
        for coroutine in dead() {
            coroutine.pop_frames(0, probes::Ending::Closed);
            while let Some(upvalue) = coroutine.open_upvalues.get() {
                coroutine.open_upvalues.set(upvalue.next_open());
                upvalue.close_without_barrier();
            }
            let (previous, next) = (coroutine.previous.get(), coroutine.next.get());
            previous.map_or(&self.first_coroutine, |previous| &previous.borrow().next).set(next);
            if let Some(next) = next {
                next.previous.set(previous);
            }
        }
    }

    pub fn set_warning_function(&self, function: Option<WarningFn>) {
        self.warning.replace(function);
    }

    pub fn warn(&self, piece: &[u8], continues: bool) -> Result<()> {
        let function = self.warning.borrow().clone();
        function.map_or(Ok(()), |function| function(self, piece, continues))
    }
}

static MAIN_EXISTS: AtomicBool = AtomicBool::new(false);

/// Owns a [`Global`]. Dropping it frees the heap; [`Lua::shut_down`] runs the finalizers first.
pub struct Process(NonNull<Global>);

impl Process {
    /// A process with a registry and an empty globals table.
    pub fn new(process_id: u64) -> Result<Self, OutOfMemory> {
        MAIN_EXISTS.store(true, Ordering::Relaxed);
        Self::on_heap(process_id, Heap::new())
            .inspect(|process| probes::process_created(process.global()))
    }

    /// Whether the VM runs processes of its own, and so is no library in a host.
    pub(in crate::core) fn main_exists() -> bool {
        MAIN_EXISTS.load(Ordering::Relaxed)
    }

    /// A process that tracers have yet to be told of.
    pub(in crate::core) fn on_heap(process_id: u64, heap: Heap) -> Result<Self, OutOfMemory> {
        let process = Self(NonNull::from(Box::leak(Box::new(Global {
            heap,
            current: Cell::new(None),
            first_coroutine: Cell::new(None),
            main: Cell::new(None),
            registry: Cell::new(None),
            names: &NAMES,
            metatables: Default::default(),
            error: Cell::new(Value::NIL),
            loops: Cell::new(0),
            granted_budget: Cell::new(0),
            is_finalizing: Cell::new(false),
            is_closing: Cell::new(false),
            is_cut_short: Cell::new(false),
            warning: RefCell::new(None),
            shows_warnings: Cell::new(false),
            random: Cell::default(),
            process_id,
            foreign: Default::default(),
            scheduler: OnceCell::new(),
            trace: probes::ProcessTrace::new(process_id),
        }))));
        let (global, heap) = (process.global(), &process.global().heap);
        let main = Lua::allocate(global)?;
        main.status.set(CoroutineStatus::Running);
        main.recursions.set(1);
        global.main.set(Some(main));
        global.set_current(&main);

        let registry = Table::new(heap, 2, 4)?;
        registry.set_integer(heap, Global::MAIN_KEY, main.into())?;
        registry.set_integer(heap, Global::GLOBALS_KEY, Table::new(heap, 0, 0)?.into())?;
        global.registry.set(Some(registry));
        Ok(process)
    }

    pub fn global(&self) -> &Global {
        // SAFETY: it is freed only when `self` is dropped.
        unsafe { self.0.as_ref() }
    }

    /// Leaves the process to the end of the program, which frees it more quickly.
    pub fn leak(self) -> &'static Lua {
        std::mem::ManuallyDrop::new(self).global().main().borrow()
    }

    pub fn main(&self) -> &Lua {
        self.global().main().borrow()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.global().retire_coroutines(|_| true);
        probes::process_ended(self.global());
        // SAFETY: it came from a box, and nothing of the process is used again.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl Global {
    pub(in crate::core) const LAYOUT: objects::Global = objects::Global {
        current: offset_of!(Self, current),
        registry: offset_of!(Self, registry),
        metatables: offset_of!(Self, metatables),
        collected_bytes: offset_of!(Self, heap.collected),
    };
}
