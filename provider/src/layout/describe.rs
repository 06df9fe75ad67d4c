//! The layout in C, generated from the Rust types so that the two cannot drift apart.

use std::fmt::Write;

use super::*;

/// A type that a field of the layout may have.
pub(super) trait CType {
    /// The C declaration of a field of this type.
    fn declare(field: &str) -> String;
}

macro_rules! integers {
    ($($rust:ty => $c:literal),*) => {$(
        impl CType for $rust {
            fn declare(field: &str) -> String {
                format!("{} {field}", $c)
            }
        }
    )*};
}

integers!(u8 => "__u8", u16 => "__u16", u32 => "__u32", u64 => "__u64", usize => "unsigned long");

impl<T: CType, const N: usize> CType for [T; N] {
    fn declare(field: &str) -> String {
        T::declare(&format!("{field}[{N}]"))
    }
}

pub(super) fn declare<T, F: CType>(name: &str, _: fn(&T) -> &F) -> String {
    format!("\t{};\n", F::declare(name))
}

pub(super) const fn field_size<T, F: bytemuck::Pod>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

pub(super) fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// Marks a `repr(C)` struct as plain data and describes it in C. It compiles only if it lists
/// every field in order and there is no padding.
macro_rules! plain {
    ($name:ident { $($field:ident),* $(,)? }) => {
        const _: () = {
            let mut offset = 0;
            $(
                assert!(std::mem::offset_of!($name, $field) == offset);
                offset += super::describe::field_size(|value: &$name| &value.$field);
            )*
            assert!(size_of::<$name>() == offset);
        };
        // SAFETY: the assertions above show that the struct is nothing but `Pod` fields.
        unsafe impl bytemuck::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $name {}

        impl super::describe::CType for $name {
            fn declare(field: &str) -> String {
                format!("struct vm_{} {field}", super::describe::snake_case(stringify!($name)))
            }
        }

        impl $name {
            pub(super) fn in_c() -> String {
                let fields = [$(super::describe::declare(stringify!($field), |value: &$name| &value.$field)),*];
                format!("{}{{\n{}}};\n", <$name as super::describe::CType>::declare(""), fields.concat())
            }
        }
    };
}

/// Gives a `repr(u32)` enum a checked conversion from its code, and describes it in C.
macro_rules! codes {
    ($name:ident { $($variant:ident),* $(,)? }) => {
        impl $name {
            /// Every value, in order of code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The value that has this code, if any.
            pub fn from_code(code: u32) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| *value as u32 == code)
            }

            /// The value's name in lower case, as reports show it.
            pub fn name(self) -> String {
                super::describe::snake_case(match self {
                    $(Self::$variant => stringify!($variant)),*
                })
            }

            pub(super) fn in_c() -> String {
                let prefix = super::describe::snake_case(stringify!($name));
                let define = |value: &Self| {
                    let name = format!("{prefix}_{}", value.name()).to_uppercase();
                    format!("#define VM_{name} {}\n", *value as u32)
                };
                Self::ALL.iter().map(define).collect()
            }
        }
    };
}

/// The layout as a C header, for BPF programs. `Frame` becomes `struct vm_frame`, and
/// `RecordKind::Call` becomes `VM_RECORD_KIND_CALL`. The includer defines `__u8` to `__u64`.
pub fn c_header() -> String {
    let mut header = String::from("/* Generated from vmtrace_provider::layout. */\n#pragma once\n");
    let constants = [
        ("BATCH_RECORDS", BATCH_RECORDS),
        ("TEXT_LIMIT", TEXT_LIMIT),
        ("WORKER_IN_HOST", Worker::IN_HOST as usize),
        ("RECORD_OUTERMOST", Record::OUTERMOST as usize),
        ("RECORD_BEFORE_ATTACH", Record::BEFORE_ATTACH as usize),
        ("RECORD_UNTIMED", Record::UNTIMED as usize),
        ("RECORD_TOTAL_ONLY", Record::TOTAL_ONLY as usize),
        ("RECORD_PARTIAL_SELF", Record::PARTIAL_SELF as usize),
        ("RECORD_KEY_SHIFT", Record::KEY_SHIFT as usize),
        ("RECORD_SUBJECT_MASK", Record::SUBJECT_MASK as usize),
        ("RECORD_FLAG_BITS", Record::FLAG_BITS as usize),
    ];
    for (name, value) in constants {
        let _ = writeln!(header, "#define VM_{name} {value}");
    }
    let types = [
        CoroutineStatus::in_c(),
        EventKind::in_c(),
        GcKind::in_c(),
        ObjectType::in_c(),
        PacketKind::in_c(),
        Phase::in_c(),
        ProcessState::in_c(),
        RecordKind::in_c(),
        WorkerState::in_c(),
        Frame::in_c(),
        Code::in_c(),
        Coroutine::in_c(),
        Clock::in_c(),
        Function::in_c(),
        Record::in_c(),
        Event::in_c(),
        Batch::in_c(),
        Packet::in_c(),
        OpenCall::in_c(),
        Timeline::in_c(),
        Counter::in_c(),
        Process::in_c(),
        Worker::in_c(),
        Slot::in_c(),
        Chunk::in_c(),
        Follower::in_c(),
        Heaps::in_c(),
        Allocation::in_c(),
        Root::in_c(),
    ];
    header + &types.join("\n")
}
