//! Values, and the objects on the heap that they refer to.
//!
//! # The rooting rule
//!
//! A [`Value`] or a [`Gc`] held in a Rust variable does not keep its object alive. Allocation never
//! collects, so both may be held across any number of allocations. The collector runs only at
//! safepoints, and anything that can run Lua code has them. Across such a call, an object must also
//! be reachable from a stack or the registry. Arguments of a native function are on the stack.
//!
//! No type holds this rule, as a lifetime on every value would be paid for in every function. These
//! types never leave the crate, and tests check the rule: `VMLUA_GC_STRESS` collects at every
//! safepoint, and a debug build asserts at every use that the object has not been freed.

mod function;
mod string;
mod table;
mod userdata;
mod value;

use std::cell::Cell;
use std::ops::Deref;
use std::ptr::NonNull;

pub use function::{Closure, Native, NativeClosure, NativeFn, Upvalue};
pub use string::{LuaString, Str};
pub use table::{KeyError, Node, SharedFields, Table, Template};
pub use userdata::Userdata;
pub use value::{Slot, Tag, Type, Value, View};

/// What an object on the heap is.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A free cell in a page.
    Free,
    ShortString,
    LongString,
    Table,
    Closure,
    NativeClosure,
    Upvalue,
    Userdata,
    Code,
    Coroutine,
    /// The first of some cells that a page has lent to another.
    Loan,
}

/// The first four bytes of every object.
#[repr(C)]
pub struct Header {
    pub(in crate::core) kind: Kind,
    /// The object is marked if this has the bit of the heap's current colour. A new object has none.
    pub(in crate::core) color: Cell<u8>,
    /// The collector has scanned the object, so a store into it must go through the barrier.
    pub(in crate::core) scanned: Cell<bool>,
    /// The object is listed for finalization.
    pub(in crate::core) finalizable: Cell<bool>,
}

impl Header {
    pub const fn new(kind: Kind) -> Self {
        Self { kind, color: Cell::new(0), scanned: Cell::new(false), finalizable: Cell::new(false) }
    }
}

/// A pointer to an object, which starts with a [`Header`]. Objects never move, and change only
/// through cells. See the rooting rule.
#[repr(transparent)]
pub struct Gc<T>(NonNull<T>);

impl<T> Gc<T> {
    /// # Safety
    /// `pointer` is a live object of type `T`.
    #[inline(always)]
    pub const unsafe fn from_raw(pointer: *const T) -> Self {
        // SAFETY: a live object is not at address 0.
        Self(unsafe { NonNull::new_unchecked(pointer.cast_mut()) })
    }

    #[inline(always)]
    pub const fn as_ptr(self) -> *mut T {
        self.0.as_ptr()
    }

    /// The object, for as long as the rooting rule keeps it alive.
    #[inline(always)]
    pub(in crate::core) fn borrow<'a>(self) -> &'a T {
        // SAFETY: the rooting rule. A debug build sees most breaches of it, by the freed header.
        unsafe {
            debug_assert!(
                self.0.cast::<Kind>().read() != Kind::Free,
                "an object was used after it was freed"
            );
            self.0.as_ref()
        }
    }

    #[inline(always)]
    pub const fn erase(self) -> Gc<Header> {
        Gc(self.0.cast())
    }
}

impl Gc<Header> {
    /// # Safety
    /// The object's kind is that of `T`.
    #[inline(always)]
    pub const unsafe fn cast<T>(self) -> Gc<T> {
        Gc(self.0.cast())
    }
}

impl<T> Clone for Gc<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Gc<T> {}

impl<T> PartialEq for Gc<T> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Gc<T> {}

impl<T> Deref for Gc<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.borrow()
    }
}

/// The `count` items that follow `object` in its allocation.
///
/// # Safety
/// The object was allocated with that many initialised items after it.
#[inline(always)]
unsafe fn trailing<T, Item>(object: &T, count: usize) -> &[Item] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(object).add(1).cast(), count) }
}
