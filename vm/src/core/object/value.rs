//! The representation of a Lua value: 8 bytes of payload and a tag, in 16 bytes.
//!
//! Payload and tag are always copied separately. A 16-byte copy of a value whose halves were just
//! written stalls the processor, and a table node keeps its key's tag in the padding. The payload
//! of nil and of the booleans means nothing.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::offset_of;

use vmtrace_provider::objects;

use super::{Closure, Gc, Header, LuaString, Native, NativeClosure, Str, Table, Userdata};
use crate::core::hint::keep_branch;
use crate::core::state::Lua;
use crate::front::number::{self, Number};

/// The order carries meaning: the false values come first, then those that own no memory, and the
/// strings are last.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tag {
    Nil,
    False,
    True,
    Integer,
    Float,
    LightUserdata,
    Native,
    /// The key of a table node whose value is nil, once the collector may have freed it. The
    /// payload is a stale address.
    DeadKey,
    Table,
    Closure,
    NativeClosure,
    Userdata,
    Coroutine,
    LongString,
    ShortString,
}

/// What `type` reports, numbered as in the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Nil,
    Boolean,
    LightUserdata,
    Number,
    String,
    Table,
    Function,
    Userdata,
    Thread,
}

impl Type {
    pub const COUNT: usize = 9;
    pub const NAMES: [&str; Self::COUNT] = [
        "nil", "boolean", "userdata", "number", "string", "table", "function", "userdata", "thread",
    ];

    pub const fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Value {
    bits: u64,
    tag: Tag,
}

/// A [`Value`], unpacked for `match`.
#[derive(Clone, Copy)]
pub enum View {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    LightUserdata(*mut c_void),
    Native(&'static Native),
    String(Str),
    Table(Gc<Table>),
    Closure(Gc<Closure>),
    NativeClosure(Gc<NativeClosure>),
    Userdata(Gc<Userdata>),
    Coroutine,
}

impl Value {
    pub const NIL: Self = Self { bits: 0, tag: Tag::Nil };

    /// # Safety
    /// `bits` is a payload that goes with `tag`.
    #[inline(always)]
    pub const unsafe fn from_parts(tag: Tag, bits: u64) -> Self {
        Self { bits, tag }
    }

    pub fn light_userdata(pointer: *mut c_void) -> Self {
        Self { bits: pointer as u64, tag: Tag::LightUserdata }
    }

    #[inline(always)]
    pub const fn tag(self) -> Tag {
        self.tag
    }

    /// The payload: a number's bits or an object's address.
    #[inline(always)]
    pub const fn bits(self) -> u64 {
        self.bits
    }

    #[inline(always)]
    pub fn view(self) -> View {
        // SAFETY: each tag is paired with the type that its constructor took.
        unsafe {
            match self.tag {
                Tag::Nil | Tag::DeadKey => View::Nil,
                Tag::False => View::Boolean(false),
                Tag::True => View::Boolean(true),
                Tag::Integer => View::Integer(self.bits as i64),
                Tag::Float => View::Float(f64::from_bits(self.bits)),
                Tag::LightUserdata => View::LightUserdata(self.bits as *mut c_void),
                Tag::Native => View::Native(&*(self.bits as *const Native)),
                Tag::Table => View::Table(self.pointer()),
                Tag::Closure => View::Closure(self.pointer()),
                Tag::NativeClosure => View::NativeClosure(self.pointer()),
                Tag::Userdata => View::Userdata(self.pointer()),
                Tag::Coroutine => View::Coroutine,
                Tag::LongString | Tag::ShortString => View::String(self.pointer()),
            }
        }
    }

    /// # Safety
    /// The value is an object of type `T`.
    #[inline(always)]
    unsafe fn pointer<T>(self) -> Gc<T> {
        // SAFETY: the caller's promise.
        unsafe { Gc::from_raw(self.bits as *const T) }
    }

    /// # Safety
    /// If `holds`, the value is an object of type `T`.
    #[inline(always)]
    unsafe fn pointer_if<T>(self, holds: bool) -> Option<Gc<T>> {
        if !holds {
            return None;
        }
        keep_branch();
        // SAFETY: the caller's promise. The hint saves a test for null after the test of the tag.
        unsafe {
            std::hint::assert_unchecked(self.bits != 0);
            Some(self.pointer())
        }
    }

    #[inline(always)]
    pub fn type_of(self) -> Type {
        match self.tag {
            Tag::Nil | Tag::DeadKey => Type::Nil,
            Tag::False | Tag::True => Type::Boolean,
            Tag::Integer | Tag::Float => Type::Number,
            Tag::LightUserdata => Type::LightUserdata,
            Tag::Native | Tag::Closure | Tag::NativeClosure => Type::Function,
            Tag::Table => Type::Table,
            Tag::Userdata => Type::Userdata,
            Tag::Coroutine => Type::Thread,
            Tag::LongString | Tag::ShortString => Type::String,
        }
    }

    pub fn type_name(self) -> &'static str {
        self.type_of().name()
    }

    #[inline(always)]
    pub fn is_nil(self) -> bool {
        self.tag == Tag::Nil
    }

    #[inline(always)]
    pub fn is_truthy(self) -> bool {
        self.tag > Tag::False
    }

    #[inline(always)]
    pub fn is_function(self) -> bool {
        matches!(self.tag, Tag::Native | Tag::Closure | Tag::NativeClosure)
    }

    /// Whether the value is an object that is equal only to itself: any but a string.
    #[inline(always)]
    pub fn is_hashed_by_address(self) -> bool {
        (Tag::Table..Tag::LongString).contains(&self.tag)
    }

    /// What runs when a native function, or a closure of one, is called.
    #[inline(always)]
    pub fn native(self) -> Option<&'static Native> {
        if self.tag == Tag::Native {
            keep_branch();
            // SAFETY: the tag says so.
            return Some(unsafe { &*(self.bits as *const Native) });
        }
        self.as_native_closure().map(|closure| closure.native)
    }

    /// The object on the heap that this value refers to.
    #[inline(always)]
    pub fn as_object(self) -> Option<Gc<Header>> {
        // SAFETY: every object starts with a header.
        unsafe { self.pointer_if(self.tag >= Tag::Table) }
    }

    #[inline(always)]
    pub fn as_integer(self) -> Option<i64> {
        (self.tag == Tag::Integer).then_some(self.bits as i64)
    }

    #[inline(always)]
    pub fn as_float(self) -> Option<f64> {
        (self.tag == Tag::Float).then_some(f64::from_bits(self.bits))
    }

    #[inline(always)]
    pub fn as_number(self) -> Option<Number> {
        match self.tag {
            Tag::Integer => Some(Number::Integer(self.bits as i64)),
            Tag::Float => Some(Number::Float(f64::from_bits(self.bits))),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn as_string(self) -> Option<Str> {
        // SAFETY: the last two tags are the strings.
        unsafe { self.pointer_if(self.tag >= Tag::LongString) }
    }

    #[inline(always)]
    pub fn as_short_string(self) -> Option<Str> {
        // SAFETY: the tag says so.
        unsafe { self.pointer_if(self.tag == Tag::ShortString) }
    }

    /// A number, or a string that spells one.
    #[inline]
    pub fn to_number(self) -> Option<Number> {
        self.as_number().or_else(|| {
            let text = self.as_string()?.bytes();
            // A refusal stands, whatever the caller makes of a string that is no number.
            crate::core::sandbox::spend_if_active(text.len()).ok()?;
            crate::core::locale::parse_number(text)
        })
    }

    /// As [`to_number`](Self::to_number), as a float.
    #[inline]
    pub fn to_float(self) -> Option<f64> {
        Some(match self.to_number()? {
            Number::Integer(integer) => integer as f64,
            Number::Float(float) => float,
        })
    }

    /// As [`to_number`](Self::to_number), if that is exactly an integer.
    #[inline]
    pub fn to_integer(self) -> Option<i64> {
        match self.to_number()? {
            Number::Integer(integer) => Some(integer),
            Number::Float(float) => number::float_to_integer(float),
        }
    }

    /// Equality without metamethods.
    #[inline]
    pub fn raw_equals(self, other: Self) -> bool {
        if self.tag != other.tag {
            return match (self.view(), other.view()) {
                (View::Integer(integer), View::Float(float))
                | (View::Float(float), View::Integer(integer)) => {
                    number::float_to_integer(float) == Some(integer)
                }
                _ => false,
            };
        }
        match self.tag {
            Tag::Nil | Tag::False | Tag::True => true,
            Tag::Float => f64::from_bits(self.bits) == f64::from_bits(other.bits),
            Tag::LongString if self.bits != other.bits => {
                self.as_string().map(Str::bytes) == other.as_string().map(Str::bytes)
            }
            _ => self.bits == other.bits,
        }
    }

    /// What `%p` shows: null for a value that has no identity.
    pub fn address(self) -> *const c_void {
        match self.view() {
            View::Nil | View::Boolean(_) | View::Integer(_) | View::Float(_) => std::ptr::null(),
            View::Userdata(userdata) => userdata.data().cast(),
            _ => self.bits as *const c_void,
        }
    }
}

macro_rules! object_values {
    ($($type:ty, $tag:ident, $accessor:ident;)*) => {$(
        impl From<Gc<$type>> for Value {
            #[inline(always)]
            fn from(object: Gc<$type>) -> Self {
                Self { bits: object.as_ptr() as u64, tag: Tag::$tag }
            }
        }

        impl Value {
            #[inline(always)]
            pub fn $accessor(self) -> Option<Gc<$type>> {
                // SAFETY: the tag says so.
                unsafe { self.pointer_if(self.tag == Tag::$tag) }
            }
        }
    )*};
}

object_values! {
    Table, Table, as_table;
    Closure, Closure, as_closure;
    NativeClosure, NativeClosure, as_native_closure;
    Userdata, Userdata, as_userdata;
    Lua, Coroutine, as_coroutine;
}

impl From<Gc<LuaString>> for Value {
    #[inline(always)]
    fn from(string: Str) -> Self {
        let tag = if string.is_short() { Tag::ShortString } else { Tag::LongString };
        Self { bits: string.as_ptr() as u64, tag }
    }
}

impl From<&'static Native> for Value {
    #[inline(always)]
    fn from(native: &'static Native) -> Self {
        Self { bits: std::ptr::from_ref(native) as u64, tag: Tag::Native }
    }
}

impl From<bool> for Value {
    #[inline(always)]
    fn from(truth: bool) -> Self {
        Self { bits: 0, tag: if truth { Tag::True } else { Tag::False } }
    }
}

impl From<i64> for Value {
    #[inline(always)]
    fn from(integer: i64) -> Self {
        Self { bits: integer as u64, tag: Tag::Integer }
    }
}

impl From<f64> for Value {
    #[inline(always)]
    fn from(float: f64) -> Self {
        Self { bits: float.to_bits(), tag: Tag::Float }
    }
}

impl From<Number> for Value {
    #[inline(always)]
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(integer) => integer.into(),
            Number::Float(float) => float.into(),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline(always)]
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::NIL, Into::into)
    }
}

/// A place in memory that holds a value: a register, an array item or an upvalue.
#[repr(C)]
pub struct Slot {
    bits: Cell<u64>,
    tag: Cell<Tag>,
}

impl Slot {
    pub const fn new(value: Value) -> Self {
        Self { bits: Cell::new(value.bits), tag: Cell::new(value.tag) }
    }

    #[inline(always)]
    pub fn get(&self) -> Value {
        Value { bits: self.bits.get(), tag: self.tag.get() }
    }

    /// # Safety
    /// The slot is in an object that was made since the last safepoint, and so needs no barrier.
    #[inline(always)]
    pub unsafe fn initialize(&self, value: Value) {
        self.set(value);
    }

    /// Stores with no barrier: the owner of a slot on the heap sees to that.
    #[inline(always)]
    pub(in crate::core) fn set(&self, value: Value) {
        self.bits.set(value.bits);
        self.tag.set(value.tag);
    }

    #[inline(always)]
    pub fn is_nil(&self) -> bool {
        self.tag.get() == Tag::Nil
    }

    #[inline(always)]
    pub(in crate::core) fn clear(&self) {
        self.tag.set(Tag::Nil);
    }
}

impl Slot {
    pub(in crate::core) const LAYOUT: objects::Value =
        objects::Value { size: size_of::<Self>(), tag: offset_of!(Self, tag) };
}
