//! Functions: Lua closures and their upvalues, natives, and natives with upvalues.

use std::cell::Cell;

use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;

use vmtrace_provider::{layout, objects};

use super::{Gc, Header, Kind, Slot, Tag, Value, trailing};
use crate::core::api::Frameless;
use crate::core::foreign::CFunction;
use crate::core::heap::{Heap, OutOfMemory};
use crate::core::interpreter::Code;
use crate::core::sandbox;
use crate::core::state::{Lua, Result};

/// A variable that closures share. It is open while it still lives on a stack.
#[repr(C)]
pub struct Upvalue {
    header: Header,
    /// A stack slot while open; `closed` afterwards.
    location: Cell<*const Slot>,
    /// While open, a nil whose payload links to the coroutine's next open upvalue.
    closed: Slot,
}

impl Upvalue {
    #[inline]
    pub(in crate::core) fn open(
        heap: &Heap,
        location: *const Slot,
        next: Option<Gc<Self>>,
    ) -> Result<Gc<Self>, OutOfMemory> {
        let upvalue = Self {
            header: Header::new(Kind::Upvalue),
            location: Cell::new(location),
            closed: Slot::new(Value::NIL),
        };
        upvalue.set_next_open(next);
        heap.allocate(size_of::<Self>(), upvalue)
    }

    pub fn holding(heap: &Heap, value: Value) -> Result<Gc<Self>, OutOfMemory> {
        let slot = Slot::new(value);
        let upvalue = Self::open(heap, &raw const slot, None)?;
        upvalue.close_without_barrier();
        Ok(upvalue)
    }

    #[inline(always)]
    pub(in crate::core) fn slot(&self) -> &Slot {
        // SAFETY: a stack that moves or dies relocates or closes its upvalues first.
        unsafe { &*self.location.get() }
    }

    #[inline(always)]
    pub fn get(&self) -> Value {
        self.slot().get()
    }

    #[inline(always)]
    pub(in crate::core) fn location(&self) -> *const Slot {
        self.location.get()
    }

    pub(in crate::core) fn relocate(&self, location: *const Slot) {
        self.location.set(location);
    }

    #[inline(always)]
    pub(in crate::core) fn next_open(&self) -> Option<Gc<Self>> {
        let next = self.closed.get().bits() as *const Self;
        // SAFETY: a coroutine keeps its open upvalues alive.
        (!next.is_null()).then(|| unsafe { Gc::from_raw(next) })
    }

    #[inline(always)]
    pub(in crate::core) fn set_next_open(&self, next: Option<Gc<Self>>) {
        // SAFETY: a nil takes any payload.
        self.closed.set(unsafe {
            Value::from_parts(Tag::Nil, next.map_or(0, |next| next.as_ptr() as u64))
        });
    }

    /// Moves the value off the stack, with no barrier.
    #[inline(always)]
    pub(in crate::core) fn close_without_barrier(&self) {
        self.closed.set(self.get());
        self.location.set(&raw const self.closed);
    }
}

impl Gc<Upvalue> {
    #[inline(always)]
    pub fn set(self, heap: &Heap, value: Value) {
        self.slot().set(value);
        heap.barrier(self, value);
    }
}

/// A Lua function: code, followed by its upvalues.
#[repr(C)]
pub struct Closure {
    header: Header,
    upvalue_count: u32,
    pub code: Gc<Code>,
}

impl Closure {
    /// A closure whose upvalues come from `upvalue`, which is called with each index in turn.
    #[inline(always)]
    pub fn new(
        heap: &Heap,
        code: Gc<Code>,
        mut upvalue: impl FnMut(usize) -> Result<Gc<Upvalue>, OutOfMemory>,
    ) -> Result<Gc<Self>, OutOfMemory> {
        let count = code.prototype.upvalues.len();
        let closure =
            Self { header: Header::new(Kind::Closure), upvalue_count: count as u32, code };
        let closure = heap.allocate(closure.size(), closure)?;
        let upvalues = closure.as_ptr().wrapping_add(1).cast::<Gc<Upvalue>>();
        for index in 0..count {
            // SAFETY: `size` includes the upvalues. A closure left incomplete is never reachable.
            unsafe { upvalues.add(index).write(upvalue(index)?) };
        }
        Ok(closure)
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.upvalue_count as usize * size_of::<Gc<Upvalue>>()
    }

    /// The upvalues, in the order of the prototype's.
    #[inline(always)]
    pub fn each_upvalue(&self) -> impl ExactSizeIterator<Item = Gc<Upvalue>> {
        self.upvalues().iter().map(Cell::get)
    }

    /// Store through [`join`](Gc::<Closure>::join).
    #[inline(always)]
    pub(in crate::core) fn upvalues(&self) -> &[Cell<Gc<Upvalue>>] {
        // SAFETY: `new` wrote them.
        unsafe { trailing(self, self.upvalue_count as usize) }
    }
}

impl Gc<Closure> {
    /// Makes the upvalue at `index` be `upvalue`.
    pub fn join(self, heap: &Heap, index: usize, upvalue: Gc<Upvalue>) {
        self.upvalues()[index].set(upvalue);
        heap.barrier_back(self);
    }
}

/// The body of a native function. Its results are that many values at the top of its frame.
pub type NativeFn = fn(&Lua) -> Result<usize>;

/// A native's common case, run with no frame. It takes constant time and cannot raise an error,
/// call anything or touch the stack; it may allocate. `None` means that nothing was changed and
/// the full function must run.
pub type QuickFn = fn(&Frameless, &[Value]) -> Option<Value>;

/// What a native gives a generic `for`, when the state is its own first argument: the iterator, and
/// the first control value. It has the limits of a [`QuickFn`].
pub type LoopFn = fn(&Frameless, Value) -> Option<(&'static Native, Value)>;

/// Judges a call of a native in the [`sandbox`], from its arguments: pays for its work in advance,
/// and refuses it if it would change the program.
pub type CostFn = fn(&Lua) -> Result<()>;

/// A function written in Rust or C. It is immortal, and all processes share it.
#[repr(C)]
pub struct Native {
    /// The first three fields are a [`layout::Code`], as frames point here.
    private: u64,
    pub(in crate::core) descriptor: AtomicUsize,
    start: usize,
    pub(in crate::core) function: NativeFn,
    pub(in crate::core) quick: Option<QuickFn>,
    /// How many results `quick` stands for: 1 or 0.
    pub(in crate::core) quick_results: usize,
    pub(in crate::core) quick_loop: Option<LoopFn>,
    /// The name that a user knows it by, such as `string.rep`.
    pub name: &'static str,
    /// The C function that `function` calls, if it is one.
    pub(in crate::core) foreign: Option<CFunction>,
    /// Its place among each process's counters of calls, or 0 until a tracer first samples it.
    pub(in crate::core) counter_index: AtomicUsize,
    /// Without this, the sandbox refuses the native.
    pub(in crate::core) cost: Option<CostFn>,
    /// Whether its last result is a new object, which code in the sandbox may change.
    pub(in crate::core) gives_new_object: bool,
}

const _: () = assert!(offset_of!(Native, descriptor) == offset_of!(layout::Code, function));
const _: () = assert!(offset_of!(Native, start) == offset_of!(layout::Code, start));

impl Native {
    pub const fn new(name: &'static str, function: NativeFn) -> Self {
        Self {
            private: 0,
            descriptor: AtomicUsize::new(0),
            start: 0,
            function,
            quick: None,
            quick_results: 1,
            quick_loop: None,
            name,
            foreign: None,
            counter_index: AtomicUsize::new(0),
            cost: None,
            gives_new_object: false,
        }
    }

    /// Adds a frameless form that gives one result.
    pub const fn quick(mut self, quick: QuickFn) -> Self {
        self.quick = Some(quick);
        self
    }

    /// Adds a frameless form that gives no result; it returns `Some(Value::NIL)` when done.
    pub const fn quick_statement(mut self, quick: QuickFn) -> Self {
        self.quick_results = 0;
        self.quick(quick)
    }

    /// Adds a frameless form for the head of a generic `for`.
    pub const fn quick_loop(mut self, quick: LoopFn) -> Self {
        self.quick_loop = Some(quick);
        self
    }

    /// Declares that it changes nothing, and takes constant time.
    pub const fn pure(self) -> Self {
        self.costs(|_| Ok(()))
    }

    /// Declares that it changes nothing, and goes through the strings among its arguments.
    pub const fn pure_on_text(self) -> Self {
        self.costs(|lua| sandbox::spend_on_text(lua.args_from(1)))
    }

    /// Declares its effects and its work.
    pub const fn costs(mut self, cost: CostFn) -> Self {
        self.cost = Some(cost);
        self
    }

    /// Declares that its last result is a new object.
    pub const fn gives_new_object(mut self) -> Self {
        self.gives_new_object = true;
        self
    }

    pub fn is_c_function(&self) -> bool {
        self.foreign.is_some()
    }

    /// The name without its library: the key that it is stored under.
    pub fn key(&self) -> &'static str {
        let separator = self.name.bytes().rposition(|byte| matches!(byte, b'.' | b':'));
        &self.name[separator.map_or(0, |index| index + 1)..]
    }
}

/// A native function, followed by values of its own.
#[repr(C)]
pub struct NativeClosure {
    header: Header,
    value_count: u32,
    pub native: &'static Native,
}

impl NativeClosure {
    pub fn new(
        heap: &Heap,
        native: &'static Native,
        values: &[Value],
    ) -> Result<Gc<Self>, OutOfMemory> {
        let closure = Self {
            header: Header::new(Kind::NativeClosure),
            value_count: values.len() as u32,
            native,
        };
        let closure = heap.allocate(closure.size(), closure)?;
        let slots = closure.as_ptr().wrapping_add(1).cast::<Slot>();
        for (index, &value) in values.iter().enumerate() {
            // SAFETY: `size` includes the values.
            unsafe { slots.add(index).write(Slot::new(value)) };
        }
        Ok(closure)
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.value_count as usize * size_of::<Slot>()
    }

    /// Store through [`set_value`](Gc::<NativeClosure>::set_value).
    #[inline(always)]
    pub fn values(&self) -> &[Slot] {
        // SAFETY: `new` wrote them.
        unsafe { trailing(self, self.value_count as usize) }
    }
}

impl Gc<NativeClosure> {
    #[inline]
    pub fn set_value(self, heap: &Heap, index: usize, value: Value) {
        self.values()[index].set(value);
        heap.barrier(self, value);
    }
}

impl Upvalue {
    pub(in crate::core) const LAYOUT: objects::Upvalue =
        objects::Upvalue { size: size_of::<Self>(), location: offset_of!(Self, location) };
}

impl Closure {
    pub(in crate::core) const LAYOUT: objects::Closure = objects::Closure {
        size: size_of::<Self>(),
        count: offset_of!(Self, upvalue_count),
        code: offset_of!(Self, code),
    };
}

impl NativeClosure {
    pub(in crate::core) const LAYOUT: objects::Closure = objects::Closure {
        size: size_of::<Self>(),
        count: offset_of!(Self, value_count),
        code: offset_of!(Self, native),
    };
}
