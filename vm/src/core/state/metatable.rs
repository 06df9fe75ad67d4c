//! Metatables, and finding the metamethod for an event.

use super::{Global, Lua};
use crate::core::object::{Gc, Table, Value};
use crate::front::bytecode::BinaryOp;

macro_rules! events {
    ($($event:ident $name:literal)*) => {
        /// A field of a metatable that the VM looks for. A table remembers which of the first eight
        /// it lacks.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Event { $($event),* }

        impl Event {
            pub const COUNT: usize = [$($name),*].len();
            pub const NAMES: [&str; Self::COUNT] = [$($name),*];
        }
    };
}

events! {
    Index "__index" NewIndex "__newindex" Gc "__gc" Mode "__mode" Length "__len" Equal "__eq"
    Metatable "__metatable" Pairs "__pairs"
    Add "__add" Subtract "__sub" Multiply "__mul" Modulo "__mod" Power "__pow" Divide "__div"
    FloorDivide "__idiv" And "__band" Or "__bor" Xor "__bxor" ShiftLeft "__shl" ShiftRight "__shr"
    Negate "__unm" Complement "__bnot" Less "__lt" LessEqual "__le" Concat "__concat" Call "__call"
    Close "__close" Name "__name" ToString "__tostring"
}

impl Event {
    /// The event's bit in a table's cache of absent events; 0 if it has none.
    #[inline(always)]
    pub const fn bit(self) -> u8 {
        if (self as u32) < u8::BITS { 1 << self as u32 } else { 0 }
    }
}

impl From<BinaryOp> for Event {
    fn from(op: BinaryOp) -> Self {
        match op {
            BinaryOp::Add => Self::Add,
            BinaryOp::Subtract => Self::Subtract,
            BinaryOp::Multiply => Self::Multiply,
            BinaryOp::Modulo => Self::Modulo,
            BinaryOp::Power => Self::Power,
            BinaryOp::Divide => Self::Divide,
            BinaryOp::FloorDivide => Self::FloorDivide,
            BinaryOp::And => Self::And,
            BinaryOp::Or => Self::Or,
            BinaryOp::Xor => Self::Xor,
            BinaryOp::ShiftLeft => Self::ShiftLeft,
            BinaryOp::ShiftRight => Self::ShiftRight,
        }
    }
}

impl Global {
    #[inline(always)]
    pub fn event_of(&self, metatable: Gc<Table>, event: Event) -> Value {
        metatable.get_cached(event.bit(), || self.event_name(event))
    }
}

impl Lua {
    #[inline(always)]
    pub fn metatable(&self, value: Value) -> Option<Gc<Table>> {
        if let Some(table) = value.as_table() {
            table.metatable()
        } else if let Some(userdata) = value.as_userdata() {
            userdata.metatable()
        } else {
            self.global().metatables[value.type_of() as usize].get()
        }
    }

    /// Sets the metatable of a table or userdata, or of the whole type of any other value.
    #[inline]
    pub fn set_metatable(&self, value: Value, metatable: Option<Gc<Table>>) {
        let global = self.global();
        if let Some(table) = value.as_table() {
            table.set_raw_metatable(&global.heap, metatable);
        } else if let Some(userdata) = value.as_userdata() {
            userdata.set_raw_metatable(&global.heap, metatable);
        } else {
            return global.metatables[value.type_of() as usize].set(metatable);
        }
        if metatable.is_some_and(|metatable| !global.event_of(metatable, Event::Gc).is_nil())
            && !global.is_closing.get()
        {
            global.heap.add_finalizer(value);
        }
    }

    /// The field for `event` in the metatable of `value`, or nil.
    #[inline(always)]
    pub fn metamethod(&self, value: Value, event: Event) -> Value {
        self.metatable(value)
            .map_or(Value::NIL, |metatable| self.global().event_of(metatable, event))
    }

    /// The name of a value's type in messages: `__name`, if a table or userdata has one.
    pub fn type_name_of(&self, value: Value) -> &[u8] {
        let has_own = value.as_table().is_some() || value.as_userdata().is_some();
        let name = self.metamethod(value, Event::Name).as_string().filter(|_| has_own);
        // In the sandbox, a message must not take long to make.
        let longest = if self.is_sandboxed() { 256 } else { usize::MAX };
        name.map_or(value.type_name().as_bytes(), |name| &name.bytes()[..name.len().min(longest)])
    }
}
