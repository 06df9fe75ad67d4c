//! The arguments of a call, and copies of them as they were on entry.
//!
//! A copy is shallow: the values, and the fields of the small tables among them. That is all that an
//! ordinary call can afford, and it covers a function that assigns to a parameter or to its fields.

use std::mem::offset_of;

use vmtrace_provider::points::{Copied, ValueKind, WatchLayout};

use crate::core::object::{Gc, LuaString, Slot, Table, Tag, Value};
use crate::core::state::Lua;
use crate::front::bytecode::Prototype;

const MOST_ARGUMENTS: usize = 16;
/// How many slots of tables are looked at for one call.
const MOST_TABLE_SLOTS: usize = 24;

/// The innermost call, which has not begun to run.
#[derive(Clone, Copy)]
pub struct Entered<'a> {
    pub lua: &'a Lua,
}

impl<'a> Entered<'a> {
    pub fn function(self) -> Value {
        self.lua.frame().function()
    }

    /// The parameters, and then any extra arguments that the function can see. The slots are valid
    /// until the stack is next used.
    #[inline(always)]
    pub fn arguments(self) -> &'a [Slot] {
        let frame = self.lua.frame();
        let count = match frame.code() {
            Some(code) if code.prototype.is_vararg => {
                frame.shape.get().arguments().max(code.parameters())
            }
            Some(code) => code.parameters(),
            None => self.lua.count(),
        };
        frame.base.get().slots(count)
    }

    /// The parameter that has this name.
    #[inline(always)]
    pub fn parameter(self, name: &[u8]) -> Option<Value> {
        let code = self.lua.frame().code()?;
        let is_named = |index: &usize| parameter_name(&code.prototype, *index) == name;
        Some(self.arguments()[(0..code.parameters()).rfind(is_named)?].get())
    }

    /// Runs `body` with the top of the stack above all the arguments.
    pub fn above_arguments<T>(self, body: impl FnOnce() -> T) -> T {
        self.lua.above_frame(|| {
            self.lua.keep_registers();
            body()
        })
    }

    /// Adds copies of the arguments to `values`.
    #[inline(always)]
    pub(super) fn copy_into(self, values: &mut Vec<Copied>) {
        let (arguments, code) = (self.arguments(), self.lua.frame().code());
        let mut room = MOST_TABLE_SLOTS;
        for (index, argument) in arguments.iter().take(MOST_ARGUMENTS).enumerate() {
            let name = code.as_ref().map_or(&[][..], |code| parameter_name(&code.prototype, index));
            let (value, position) = (argument.get(), values.len());
            let (key, name_length) = (name.as_ptr().expose_provenance() as u64, name.len() as u32);
            values.push(Copied { key, name_length, ..copy_of(value) });
            if let Some(table) = value.as_table()
                && let Some(left) = room.checked_sub(table.array().len() + table.nodes().len())
            {
                copy_fields(table, values);
                (values[position].fields, room) = ((values.len() - position - 1) as u16, left);
            }
        }
    }
}

/// The name of a parameter. It is empty for an extra argument, and in stripped code.
#[inline(always)]
pub fn parameter_name(prototype: &Prototype, index: usize) -> &[u8] {
    let local = prototype.locals.get(index).filter(|_| index < prototype.parameters.into());
    local.map_or(&[], |local| &local.name)
}

#[inline(always)]
fn copy_of(value: Value) -> Copied {
    let (payload, tag) = (value.bits(), value.tag() as u8);
    Copied { payload, tag, fields: Copied::NO_FIELDS, ..Copied::default() }
}

#[inline(always)]
fn copy_fields(table: Gc<Table>, values: &mut Vec<Copied>) {
    let mut copy = |key: Value, value: Value| {
        if !value.is_nil() {
            values.push(Copied { key: key.bits(), key_tag: key.tag() as u8, ..copy_of(value) });
        }
    };
    (1_i64..).zip(table.array()).for_each(|(index, slot)| copy(index.into(), slot.get()));
    table.nodes().iter().for_each(|node| copy(node.key(), node.value()));
}

/// The key and the value in a copy. An argument's key is nil.
///
/// # Safety
/// The copy was made in this module, and the collector has marked its values ever since.
pub(super) unsafe fn parts_of(copy: &Copied) -> (Value, Value) {
    // SAFETY: each tag came from a `Tag`, along with its payload, or is that of nil.
    let value =
        |tag: u8, bits| unsafe { Value::from_parts(std::mem::transmute::<u8, Tag>(tag), bits) };
    (value(copy.key_tag, copy.key), value(copy.tag, copy.payload))
}

/// An argument of a call that has ended.
pub struct Argument {
    pub value: Value,
    /// The keys and values that a table had on entry, if they were copied.
    pub fields: Option<Vec<(Value, Value)>>,
}

/// How a tracer reads the copies.
pub fn watch_layout() -> WatchLayout {
    let kind = |code: u8| {
        // SAFETY: the codes of the tags run from 0 to the last, and the payload is not used.
        let value = unsafe { parts_of(&Copied { tag: code, ..Copied::default() }).1 };
        match value.tag() {
            Tag::Nil | Tag::DeadKey => ValueKind::Nil,
            Tag::False | Tag::True => ValueKind::Boolean(value.is_truthy()),
            Tag::Integer => ValueKind::Integer,
            Tag::Float => ValueKind::Float,
            Tag::LongString | Tag::ShortString => ValueKind::String,
            Tag::Table => ValueKind::Table,
            _ => ValueKind::Other(value.type_name().into()),
        }
    };
    WatchLayout {
        calls_offset: offset_of!(Lua, trace),
        call_size: size_of::<super::Call>(),
        tags: (0..=Tag::ShortString as u8).map(kind).collect(),
        length_offset: LuaString::LENGTH_OFFSET,
        bytes_offset: size_of::<LuaString>(),
    }
}
