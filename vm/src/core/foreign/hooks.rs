//! Calling a hook that is a C function.

use std::ffi::{c_int, c_void};

use super::abi::{Text, state_of};
use super::jump::enter_callback;
use crate::core::state::{HookEvent, Lua, Result};
use crate::front::limits::MAX_CHUNK_ID;

/// `lua_Hook`
pub type CHook = unsafe extern "C" fn(*mut c_void, *mut DebugRecord);

/// `lua_Debug`. C leaves it uninitialised, so only `depth` is ever read.
#[repr(C)]
pub struct DebugRecord {
    pub event: c_int,
    pub name: Text,
    pub name_kind: Text,
    pub what: Text,
    pub source: *const u8,
    pub source_length: usize,
    pub line: c_int,
    pub first_line: c_int,
    pub last_line: c_int,
    pub upvalues: u8,
    pub parameters: u8,
    pub is_vararg: u8,
    pub is_tail_call: u8,
    pub first_transferred: u16,
    pub transferred: u16,
    pub short_source: [u8; MAX_CHUNK_ID + 1],
    /// Which call it is about, counted from the outermost so that later calls do not change it.
    pub depth: usize,
}

pub fn call_hook(lua: &Lua, hook: CHook, event: HookEvent, line: Option<u32>) -> Result<()> {
    // SAFETY: a record is made of numbers and raw pointers.
    let mut record: DebugRecord = unsafe { std::mem::zeroed() };
    record.event = event as c_int;
    record.line = line.map_or(-1, |line| line as c_int);
    record.depth = lua.depth();
    let (state, record) = (state_of(lua), &raw mut record);
    // SAFETY: a hook takes these.
    enter_callback(lua.global(), move || unsafe { hook(state, record) })
}
