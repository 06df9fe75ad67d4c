//! The layout of objects, as `vmtrace heap` reads it. Each type describes its own fields.

use std::mem::offset_of;
use std::sync::Once;

use vmtrace_provider::heaps;
use vmtrace_provider::objects::{self, Layout};

use crate::core::heap::PAGE_LAYOUT;
use crate::core::interpreter::Code;
use crate::core::object::{
    Closure, Header, Kind, LuaString, NativeClosure, Node, Slot, Table, Tag, Upvalue, Userdata,
};
use crate::core::state::{Global, Lua};
use crate::front::bytecode::{LocalInfo, Prototype, UpvalueInfo};

const _: () = assert!(offset_of!(Header, kind) == 0);

static LAYOUT: Layout = Layout {
    value: Slot::LAYOUT,
    tags: objects::Tags {
        nil: Tag::Nil as usize,
        no: Tag::False as usize,
        yes: Tag::True as usize,
        integer: Tag::Integer as usize,
        float: Tag::Float as usize,
        light_userdata: Tag::LightUserdata as usize,
        native: Tag::Native as usize,
        short_string: Tag::ShortString as usize,
        long_string: Tag::LongString as usize,
        table: Tag::Table as usize,
        closure: Tag::Closure as usize,
        native_closure: Tag::NativeClosure as usize,
        userdata: Tag::Userdata as usize,
        coroutine: Tag::Coroutine as usize,
    },
    kinds: objects::Kinds {
        short_string: Kind::ShortString as usize,
        long_string: Kind::LongString as usize,
        table: Kind::Table as usize,
        closure: Kind::Closure as usize,
        native_closure: Kind::NativeClosure as usize,
        upvalue: Kind::Upvalue as usize,
        userdata: Kind::Userdata as usize,
        code: Kind::Code as usize,
        coroutine: Kind::Coroutine as usize,
    },
    page: PAGE_LAYOUT,
    string: LuaString::LAYOUT,
    table: Table::LAYOUT,
    node: Node::LAYOUT,
    closure: Closure::LAYOUT,
    native_closure: NativeClosure::LAYOUT,
    upvalue: Upvalue::LAYOUT,
    userdata: Userdata::LAYOUT,
    code: Code::LAYOUT,
    prototype: objects::Prototype {
        // The two counts of an `Arc`. A test holds this, and the form of a slice.
        shared: 2 * size_of::<usize>(),
        name: offset_of!(Prototype, name),
        upvalues: offset_of!(Prototype, upvalues),
        upvalue_size: size_of::<UpvalueInfo>(),
        upvalue_name: offset_of!(UpvalueInfo, name),
        locals: offset_of!(Prototype, locals),
        local_size: size_of::<LocalInfo>(),
        local_name: offset_of!(LocalInfo, name),
        local_start: offset_of!(LocalInfo, start),
        local_end: offset_of!(LocalInfo, end),
    },
    coroutine: Lua::LAYOUT,
    global: Global::LAYOUT,
};

/// Shows the layout to tracers. It must precede the start of the provider, as an idle VM could
/// not answer a tracer later.
pub(super) fn describe_objects() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        heaps::describe(&LAYOUT, withholds_values());
        if withholds_values() {
            vmtrace_provider::withhold_values();
        }
    });
}

/// Whether tracers are denied the program's data. Only unset, empty and `on` allow it.
pub fn withholds_values() -> bool {
    std::env::var_os("VMLUA_TRACE_EXPRESSIONS")
        .is_some_and(|switch| !switch.is_empty() && switch != "on")
}

/// The program is ending, and what it held is still in place.
pub fn ending() {
    heaps::before_end();
}

/// As [`ending`], just after the call of the program's last chunk has returned. Tracers see that
/// call as it was at its `return`, with its locals.
pub fn ending_after_call(lua: &Lua) {
    lua.with_returned_frame(ending);
}

/// C code is about to close the state.
pub fn closing_state(global: &Global) {
    heaps::before_close(global.process_id);
}

/// Adds what a process has allocated to the VM's total, once tracers no longer see the process.
pub(super) fn count_ended(global: &Global) {
    heaps::count_ended(global.heap.size().wrapping_add(global.heap.collected.get()));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn slices_and_shared_texts_are_as_described() {
        let (text, boxed): (Arc<[u8]>, Box<[u32]>) = (b"abc"[..].into(), [1, 2].into());
        // SAFETY: each is two words.
        let words: [[usize; 2]; 2] = unsafe {
            [std::mem::transmute_copy(&Some(text.clone())), std::mem::transmute_copy(&boxed)]
        };
        let shared = text.as_ptr().addr() - LAYOUT.prototype.shared;
        assert_eq!(words, [[shared, 3], [boxed.as_ptr().addr(), 2]]);
    }
}
