//! The macros that every layer may use.

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed pipe.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let line = format!("{}\n", format_args!($($argument)*));
        let _ = std::io::stderr().write_all(line.as_bytes());
    }};
}

/// The object code of `programs/NAME.bpf.c`.
macro_rules! object_code {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".bpf.o"))
    };
}

/// Declares the items of a module of `wire/` in Rust. `build/wire.rs` declares them in C.
macro_rules! wire {
    () => {};
    ($(#[$outer:meta])* const $name:ident: $type:ty = $value:expr; $($rest:tt)*) => {
        $(#[$outer])*
        pub const $name: $type = $value;
        wire! { $($rest)* }
    };
    (
        $(#[$outer:meta])* enum $name:ident { $($(#[$inner:meta])* $variant:ident),* $(,)? }
        $($rest:tt)*
    ) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$inner])* $variant),* }

        impl $name {
            /// The variant that a BPF program means by a number.
            pub fn from_code(code: impl Into<u32>) -> Option<Self> {
                [$(Self::$variant),*].get(code.into() as usize).copied()
            }
        }
        wire! { $($rest)* }
    };
    (
        $(#[$outer:meta])* struct $name:ident { $($(#[$inner:meta])* $field:ident: $type:tt,)* }
        $($rest:tt)*
    ) => {
        $(#[$outer])*
        #[repr(C)]
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        pub struct $name { $($(#[$inner])* pub $field: $type),* }
        wire! { $($rest)* }
    };
}

/// Declares the modules of `wire/`. Some of their items are used by the BPF programs alone.
macro_rules! wire_modules {
    ($($module:ident),* $(,)?) => { $(#[allow(dead_code)] pub mod $module;)* };
}
