//! Full userdata: a metatable, user values, and a block of bytes aligned for any C type.

use std::cell::Cell;
use std::mem::offset_of;

use vmtrace_provider::objects;

use super::{Gc, Header, Kind, Slot, Table, Value, trailing};
use crate::core::heap::{Heap, OutOfMemory};

#[repr(C)]
pub struct Userdata {
    header: Header,
    value_count: u32,
    length: usize,
    metatable: Cell<Option<Gc<Table>>>,
    /// Keeps the block aligned as the allocator aligns.
    padding: usize,
}

impl Userdata {
    /// A userdata of `length` uninitialised bytes.
    pub fn new(heap: &Heap, length: usize, value_count: u16) -> Result<Gc<Self>, OutOfMemory> {
        let userdata = Self {
            header: Header::new(Kind::Userdata),
            value_count: value_count.into(),
            length,
            metatable: Cell::new(None),
            padding: 0,
        };
        let userdata = heap.allocate(userdata.size(), userdata)?;
        let values = userdata.as_ptr().wrapping_add(1).cast::<Slot>();
        for index in 0..value_count.into() {
            // SAFETY: `size` includes the values.
            unsafe { values.add(index).write(Slot::new(Value::NIL)) };
        }
        Ok(userdata)
    }

    pub fn size(&self) -> usize {
        self.length
            .saturating_add(size_of::<Self>() + self.value_count as usize * size_of::<Slot>())
    }

    /// The length of the block.
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn data(&self) -> *mut u8 {
        self.values().as_ptr_range().end.cast_mut().cast()
    }

    /// The user values. Store through [`set_value`](Gc::<Userdata>::set_value).
    pub fn values(&self) -> &[Slot] {
        // SAFETY: `new` wrote them.
        unsafe { trailing(self, self.value_count as usize) }
    }

    #[inline(always)]
    pub fn metatable(&self) -> Option<Gc<Table>> {
        self.metatable.get()
    }
}

impl Gc<Userdata> {
    pub fn set_value(self, heap: &Heap, index: usize, value: Value) {
        self.values()[index].set(value);
        heap.barrier(self, value);
    }

    /// Sets the metatable without registering a finalizer, which `Lua::set_metatable` does.
    pub fn set_raw_metatable(self, heap: &Heap, metatable: Option<Gc<Table>>) {
        self.metatable.set(metatable);
        heap.barrier(self, metatable.into());
    }
}

impl Userdata {
    pub(in crate::core) const LAYOUT: objects::Userdata = objects::Userdata {
        size: size_of::<Self>(),
        count: offset_of!(Self, value_count),
        length: offset_of!(Self, length),
        metatable: offset_of!(Self, metatable),
    };
}
