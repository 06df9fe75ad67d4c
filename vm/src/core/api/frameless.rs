//! What the frameless form of a native may do: read and make values, and nothing with a stack.

use std::cell::Cell;

use crate::core::heap::Heap;
use crate::core::object::{Gc, Str, Table, Type, Value};
use crate::core::state::{Event, Lua};

#[repr(transparent)]
pub struct Frameless(Lua);

impl Lua {
    #[inline(always)]
    pub fn frameless(&self) -> &Frameless {
        // SAFETY: the wrapper is transparent.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }
}

impl Frameless {
    #[inline(always)]
    pub fn heap(&self) -> &Heap {
        self.0.heap()
    }

    #[inline(always)]
    pub fn metatable(&self, value: Value) -> Option<Gc<Table>> {
        self.0.metatable(value)
    }

    /// The field for `event` in `metatable`, or nil.
    #[inline(always)]
    pub fn event_of(&self, metatable: Gc<Table>, event: Event) -> Value {
        self.0.global().event_of(metatable, event)
    }

    /// Whether `table` has no metamethod for `event`.
    #[inline(always)]
    pub fn lacks(&self, table: Gc<Table>, event: Event) -> bool {
        table.metatable().is_none_or(|metatable| self.event_of(metatable, event).is_nil())
    }

    /// What `type` returns.
    #[inline(always)]
    pub fn type_name(&self, kind: Type) -> Str {
        self.0.global().type_name(kind)
    }

    /// What `tostring` gives for a string or a number that has no `__tostring`.
    #[inline(always)]
    pub fn plain_text(&self, value: Value) -> Option<Str> {
        let is_plain = self.0.metamethod(value, Event::ToString).is_nil();
        is_plain.then(|| self.0.coerce_to_string(value).ok()?)?
    }

    /// The state of `math.random`.
    #[inline(always)]
    pub fn random(&self) -> &Cell<[u64; 4]> {
        &self.0.global().random
    }
}
