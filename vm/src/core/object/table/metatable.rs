//! What a table caches for its use as a metatable: the events that it lacks, and its *parent*, which
//! is its `__index` if that is a table.

use super::Table;
use crate::core::hint::keep_branch;
use crate::core::object::{Gc, Str, Value};

impl Table {
    /// The metamethod called `name`, whose bit in the cache of absent events is `bit`.
    #[inline(always)]
    pub(in crate::core) fn get_cached(&self, bit: u8, name: impl FnOnce() -> Str) -> Value {
        if self.is_known_to_lack(bit) {
            return Value::NIL;
        }
        let value = self.get_short(name());
        if value.is_nil() {
            self.absent_events.set(self.absent_events.get() | bit);
        }
        value
    }

    #[inline(always)]
    pub fn is_known_to_lack(&self, bit: u8) -> bool {
        self.absent_events.get() & bit != 0
    }

    #[inline(always)]
    pub(in crate::core) fn cached_parent(&self) -> Option<Gc<Table>> {
        if !self.has_parent.get() {
            return None;
        }
        keep_branch();
        // SAFETY: it is the value of one of this table's fields, which has not changed since.
        Some(unsafe { Gc::from_raw(self.array.get().as_ptr().cast()) })
    }

    /// Caches `parent`, which is the value of `__index`, unless the array part needs the place.
    #[inline(always)]
    pub(in crate::core) fn cache_parent(&self, parent: Gc<Table>) {
        if self.array_size.get() == 0 {
            self.array.set(std::ptr::NonNull::from(&*parent).cast());
            self.has_parent.set(true);
        }
    }

    /// Clears both caches. It must follow every store that gives a string key a value where it had
    /// none, and every store that may change `__index`.
    #[inline(always)]
    pub(in crate::core) fn forget_events(&self) {
        self.absent_events.set(0);
        self.has_parent.set(false);
    }
}
