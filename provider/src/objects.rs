//! How `vmlua` lays out its objects, for a tracer that walks a heap from outside.
//!
//! The VM fills in a [`Layout`] from its own types, so the two cannot drift apart. A field called
//! `size` is the size of the fixed part of a type, and what trails an object starts there. Any other
//! field is an offset, unless it says otherwise. A *slice* is an address followed by a length.
//!
//! This module is private to `vmlua` and `vmtrace`, and no part of the crate's stable interface.

#![allow(missing_docs)]

/// The version of this module's types. A tracer refuses a version that it does not know.
pub const VERSION: u32 = 1;

/// Declares structs whose fields are `usize`s, or other structs declared here.
macro_rules! descriptions {
    (@type) => { usize };
    (@type $type:ident) => { $type };
    ($($(#[$outer:meta])* $name:ident { $($(#[$inner:meta])* $field:ident $(: $type:ident)?,)* })*) => {$(
        $(#[$outer])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        pub struct $name { $($(#[$inner])* pub $field: descriptions!(@type $($type)?)),* }
        // SAFETY: it is nothing but words.
        unsafe impl bytemuck::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $name {}
    )*};
}

descriptions! {
    Layout {
        value: Value,
        tags: Tags,
        kinds: Kinds,
        page: Page,
        string: String,
        table: Table,
        node: Node,
        closure: Closure,
        native_closure: Closure,
        upvalue: Upvalue,
        userdata: Userdata,
        code: Code,
        prototype: Prototype,
        coroutine: Coroutine,
        global: Global,
    }

    /// A word of payload, and then a byte that is one of the [`Tags`].
    Value { size, tag, }

    /// The values of tags.
    Tags {
        nil, no, yes, integer, float, light_userdata, native,
        short_string, long_string, table, closure, native_closure, userdata, coroutine,
    }

    /// The values of the first byte of an object.
    Kinds {
        short_string, long_string, table, closure, native_closure, upvalue, userdata, code,
        coroutine,
    }

    /// A header, and then cells of one size.
    Page {
        size,
        /// The word that holds the size of a cell.
        cell_size,
        /// The word that holds the size of the whole page.
        length,
        /// The size and alignment of most pages. Others are smaller, and aligned to a granule.
        usual_length,
        /// The size of the largest cell.
        largest_cell,
        /// The number that the size of a cell is a multiple of.
        granule,
    }

    /// Its bytes and a NUL trail it.
    String { size, length, }

    Table {
        size,
        metatable,
        array,
        /// A `u32`.
        array_length,
        nodes,
        /// A `u32`: the number of nodes, less one.
        mask,
        /// A byte that may have the three bits below.
        flags,
        /// The bits that mean that a part is a block of its own.
        owns_array,
        owns_nodes,
        /// The bit that is set while entries move to new parts.
        is_resizing,
        /// The fewest values that an array's own block has room for.
        least_array,
    }

    /// An entry of a table, which starts as a [`Value`] does.
    Node { size, key, key_tag, }

    /// A `u32` counts its upvalues, which trail it. Those of a native closure are values.
    Closure {
        size,
        count,
        /// The address of what runs, which starts with a [`layout::Code`](crate::layout::Code).
        code,
    }

    Upvalue {
        size,
        /// The address of the value.
        location,
    }

    /// A `u32` counts its user values, which trail it. Its bytes follow them.
    Userdata { size, count, length, metatable, }

    /// It starts with a [`layout::Code`](crate::layout::Code).
    Code {
        size,
        /// The word that holds how many more bytes it owns.
        outside_bytes,
        /// The word that holds the size of its registers.
        frame_bytes,
        /// The address of the [`Prototype`].
        prototype,
        /// The address of a table.
        long_strings,
        /// Slices of values, and of addresses of code that may be 0.
        constants,
        children,
    }

    /// A compiled function. It and its texts are shared, and a text is a slice that may be null.
    Prototype {
        /// The distance from the address of something shared to its contents.
        shared,
        name,
        upvalues,
        upvalue_size,
        upvalue_name,
        /// A slice of the locals, in order of their start.
        locals,
        local_size,
        local_name,
        /// `u32`s: the range of instructions in which a local is active.
        local_start,
        local_end,
    }

    /// It starts with a [`layout::Coroutine`](crate::layout::Coroutine).
    Coroutine {
        size,
        /// The bytes that it takes besides its size, its frames and its usable stack.
        extra_bytes,
        stack,
        top,
        stack_end,
        last_frame,
        /// In a frame: the address of its first register, which follows its function.
        frame_base,
    }

    /// What the coroutines of a process share.
    Global {
        /// The word that [`Process::current_at`](crate::layout::Process::current_at) points at.
        current,
        registry,
        /// An array of the metatables of types, which are in the order of the C API.
        metatables,
        /// The word that holds how many bytes the collector has ever freed.
        collected_bytes,
    }
}
