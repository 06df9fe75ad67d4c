//! String buffers. C's macros read and write their fields.
//!
//! A buffer holds one slot of the stack. When it outgrows the bytes that it carries, that slot gets
//! a userdata for them, so an error leaves nothing to clean up.

use std::ffi::c_int;

use crate::capi::abi::{Bytes, Out, Text};
use crate::capi::access::lua_tolstring;
use crate::capi::stack::{drop_values, push, push_new, store};
use crate::core::foreign::{or_raise, raise};
use crate::core::{Gc, Lua, Value};
use crate::library::package::path::replace;

/// `LUAL_BUFFERSIZE`
const CARRIED: usize = 16 * size_of::<usize>() * size_of::<f64>();

/// The start of a `luaL_Buffer`. The bytes that it carries follow.
#[repr(C)]
struct Buffer {
    bytes: *mut u8,
    capacity: usize,
    length: usize,
    lua: Gc<Lua>,
}

impl Buffer {
    /// Where `extra` more bytes may be written. The buffer's slot is at index `slot`.
    #[inline(always)]
    unsafe fn reserve(&mut self, extra: usize, slot: c_int) -> *mut u8 {
        if self.capacity - self.length < extra {
            self.grow(extra, slot);
        }
        self.bytes.wrapping_add(self.length)
    }

    #[cold]
    unsafe fn grow(&mut self, extra: usize, slot: c_int) {
        let lua = &*{ self.lua };
        let Some(needed) = self.length.checked_add(extra) else {
            raise(lua, lua.error("buffer too large"))
        };
        let capacity = needed.max(self.capacity.saturating_mul(2));
        let block = or_raise(lua, || lua.new_userdata(capacity, 0));
        // SAFETY: the new block is larger than the bytes in use.
        unsafe { block.data().copy_from_nonoverlapping(self.bytes, self.length) };
        store(lua, slot, block.into());
        (self.bytes, self.capacity) = (block.data(), capacity);
    }

    #[inline(always)]
    unsafe fn append(&mut self, bytes: &[u8], slot: c_int) {
        let end = self.reserve(bytes.len(), slot);
        // SAFETY: there is room for them.
        unsafe { end.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.length += bytes.len();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_buffinit(lua: &Lua, buffer: *mut Buffer) {
    let bytes = buffer.wrapping_add(1).cast();
    // SAFETY: C passes room for a whole `luaL_Buffer`.
    unsafe { buffer.write(Buffer { bytes, capacity: CARRIED, length: 0, lua: lua.as_gc() }) };
    push(lua, Value::light_userdata(buffer.cast()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_buffinitsize(lua: &Lua, buffer: *mut Buffer, size: usize) -> *mut u8 {
    // SAFETY: as above; it is then initialised.
    unsafe {
        luaL_buffinit(lua, buffer);
        (*buffer).reserve(size, -1)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_prepbuffsize(buffer: &mut Buffer, size: usize) -> *mut u8 {
    buffer.reserve(size, -1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_addlstring(buffer: &mut Buffer, bytes: Bytes, length: usize) {
    buffer.append(bytes.first(length), -1);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_addstring(buffer: &mut Buffer, text: Text) {
    buffer.append(text.bytes(), -1);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_addvalue(buffer: &mut Buffer) {
    let lua = &*{ buffer.lua };
    lua_tolstring(lua, -1, Out::NOWHERE);
    buffer.append(lua.peek().as_string().map_or(&[], |string| string.bytes()), -2);
    drop_values(lua, 1);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_pushresult(buffer: &mut Buffer) {
    let lua = &*{ buffer.lua };
    // SAFETY: that many bytes have been written.
    let bytes = unsafe { std::slice::from_raw_parts(buffer.bytes, buffer.length) };
    let string = or_raise(lua, || lua.string(bytes));
    drop_values(lua, 1);
    push_new(lua, string);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_pushresultsize(buffer: &mut Buffer, size: usize) {
    buffer.length += size;
    luaL_pushresult(buffer);
}

/// `text` with `new` for each `old`, as a string so that the caller owns nothing.
unsafe fn substitute(lua: &Lua, text: Text, old: Text, new: Text) -> crate::core::Str {
    or_raise(lua, || lua.string(replace(text.bytes(), old.bytes(), new.bytes())?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_addgsub(buffer: &mut Buffer, text: Text, old: Text, new: Text) {
    buffer.append(substitute(&buffer.lua, text, old, new).bytes(), -1);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_gsub(lua: &Lua, text: Text, old: Text, new: Text) -> Text {
    let string = substitute(lua, text, old, new);
    push_new(lua, string);
    string.into()
}
