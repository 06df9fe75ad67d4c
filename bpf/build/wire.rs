//! Turns the modules of `src/wire/` into C headers.
//!
//! The crate expands `wire!` to Rust types. Here the same text expands to their C declarations.

/// The C declaration of a field.
macro_rules! field {
    ($name:expr, [$element:tt; $length:expr]) => {
        field!(format!("{}[{}]", $name, $length), $element)
    };
    ($name:expr, $type:ident) => {
        format!("{} {}", crate::wire::c_type(stringify!($type)), $name)
    };
}

/// Appends the C declaration of each item to a string.
macro_rules! declare {
    ($header:ident,) => {};
    ($header:ident, #[$_attribute:meta] $($rest:tt)*) => {
        declare!($header, $($rest)*)
    };
    ($header:ident, const $name:ident: $type:ty = $value:expr; $($rest:tt)*) => {
        const $name: $type = $value;
        $header += &crate::wire::define(stringify!($name), $name as u64);
        declare!($header, $($rest)*)
    };
    ($header:ident, enum $name:ident { $($(#[$_a:meta])* $variant:ident),* $(,)? } $($rest:tt)*) => {
        $header += &crate::wire::enumeration(stringify!($name), &[$(stringify!($variant)),*]);
        declare!($header, $($rest)*)
    };
    ($header:ident, struct $name:ident { $($(#[$_a:meta])* $field:ident: $type:tt,)* } $($rest:tt)*) => {
        let fields = [$(format!("\t{};\n", field!(stringify!($field), $type))),*].concat();
        $header += &format!("{} {{\n{fields}}};\n", crate::wire::c_type(stringify!($name)));
        declare!($header, $($rest)*)
    };
}

macro_rules! wire {
    ($($items:tt)*) => {
        pub fn header() -> String {
            let mut header = "#pragma once\n".to_owned();
            declare!(header, $($items)*);
            header
        }
    };
}

macro_rules! wire_modules {
    ($($module:ident),* $(,)?) => {
        $(pub mod $module;)*

        /// The name and the text of each header.
        pub fn headers() -> Vec<(&'static str, String)> {
            vec![$((stringify!($module), $module::header())),*]
        }
    };
}

#[allow(unused_imports)]
#[path = "../src/wire/mod.rs"]
mod modules;

pub use modules::headers;

fn c_type(rust: &str) -> String {
    match rust {
        "u8" | "u16" | "u32" | "u64" => format!("__{rust}"),
        "i8" | "i16" | "i32" | "i64" => format!("__s{}", &rust[1..]),
        "usize" => "unsigned long".into(),
        structure => format!("struct {}", snake_case(structure)),
    }
}

fn define(name: &str, value: u64) -> String {
    let suffix = if i32::try_from(value).is_ok() { "" } else { "ULL" };
    format!("#define {name} {value}{suffix}\n")
}

fn enumeration(name: &str, variants: &[&str]) -> String {
    let constant = |variant: &&str| snake_case(&format!("{name}{variant}")).to_uppercase();
    let constants: Vec<_> = variants.iter().map(constant).collect();
    format!("enum {} {{ {} }};\n", snake_case(name), constants.join(", "))
}

fn snake_case(name: &str) -> String {
    let spell = |(index, letter): (usize, char)| match letter.is_uppercase() && index > 0 {
        true => format!("_{letter}"),
        false => letter.to_string(),
    };
    name.char_indices().map(spell).collect::<String>().to_lowercase()
}
