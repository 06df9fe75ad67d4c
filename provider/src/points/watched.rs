//! The calls that a VM watches for slowness, as a tracer reads them while they are under way.
//!
//! A call that hangs may never run the VM's code again, so the tracer takes its arguments from the
//! copies that the VM made on entry. Those keep their strings alive, and objects never move.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// What a tracer must know of the VM's own types.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchLayout {
    /// Where a coroutine has the address of its [`WatchedCalls`], or 0.
    pub calls_offset: usize,
    /// The distance in bytes from one [`WatchedCall`] to the next.
    pub call_size: usize,
    /// What each tag stands for.
    pub tags: Vec<ValueKind>,
    /// Where a string has its length, and its bytes.
    pub length_offset: usize,
    pub bytes_offset: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ValueKind {
    Nil,
    Boolean(bool),
    Integer,
    Float,
    String,
    Table,
    /// A value that is shown as this type and its address.
    Other(String),
}

/// The watched calls of one coroutine.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct WatchedCalls {
    /// The address of the calls, outermost first, and their number.
    pub calls: usize,
    pub count: usize,
    /// The address of the [`Copied`] values of all the calls.
    pub values: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WatchedCall {
    pub started: u64,
    /// The address of the descriptor of its function.
    pub function: usize,
    pub depth: u32,
    /// A bit for each slot that watches it.
    pub slots: u32,
    /// The range of its [`Copied`] values.
    pub first_value: u32,
    pub end_value: u32,
}

/// An argument, or a field of the table that is the last argument before it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Copied {
    pub payload: u64,
    /// The payload of a field's key, or the address of an argument's name.
    pub key: u64,
    pub name_length: u32,
    /// How many fields follow an argument, or [`Copied::NO_FIELDS`].
    pub fields: u16,
    pub tag: u8,
    pub key_tag: u8,
}

impl Copied {
    /// The argument is not a table whose fields were copied.
    pub const NO_FIELDS: u16 = u16::MAX;

    /// Splits a call's values into its arguments, each with its fields if those were copied.
    pub fn arguments(mut values: &[Self]) -> impl Iterator<Item = (&Self, Option<&[Self]>)> {
        std::iter::from_fn(move || {
            let argument = values.split_off_first()?;
            let fields = (argument.fields != Self::NO_FIELDS).then_some(argument.fields);
            Some((argument, fields.and_then(|count| values.split_off(..usize::from(count)))))
        })
    }
}

macro_rules! plain_data {
    ($($name:ident: $size:literal),*) => {$(
        const _: () = assert!(size_of::<$name>() == $size);
        // SAFETY: the fields are integers, and their sizes add up to that size.
        unsafe impl Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl Pod for $name {}
    )*};
}

plain_data!(WatchedCalls: 24, WatchedCall: 32, Copied: 24);
