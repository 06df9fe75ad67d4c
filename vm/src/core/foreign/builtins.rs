//! C addresses for the functions that are written in Rust, as `lua_tocfunction` must give them.
//!
//! Each such function gets the next of a fixed set of stand-ins when it is first asked for. Pushing
//! a stand-in gives the original back.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use super::abi::CFunction;
use super::jump::or_raise;
use crate::core::object::Native;
use crate::core::state::{Lua, Wanted};
use crate::core::{Guard, lock};

macro_rules! stand_ins {
    ($($row:literal)* ; $columns:tt) => { [$(stand_ins!($row $columns)),*] };
    ($row:literal [$($column:literal)*]) => { [$(stand_in::<{ $row * 20 + $column }>),*] };
}

/// About twice as many as there are functions in the libraries.
static STAND_INS: [[CFunction; 20]; 20] = stand_ins!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19;
    [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19]
);

fn originals() -> Guard<'static, Vec<&'static Native>> {
    static ORIGINALS: Mutex<Vec<&'static Native>> = Mutex::new(Vec::new());
    lock(&ORIGINALS)
}

unsafe extern "C" fn stand_in<const NUMBER: usize>(state: *mut c_void) -> c_int {
    // SAFETY: a C function's argument is a coroutine.
    call_original(unsafe { &*state.cast() }, NUMBER)
}

#[inline(never)]
extern "C" fn call_original(lua: &Lua, number: usize) -> c_int {
    let native = originals()[number];
    let call = || {
        lua.ensure_room(1)?;
        lua.insert(1, native);
        lua.call(lua.count() - 1, Wanted::All)
    };
    // SAFETY: C has called a stand-in, and nothing here is owned.
    unsafe { or_raise(lua, call) };
    lua.count() as c_int
}

pub fn stand_in_for(native: &'static Native) -> Option<CFunction> {
    let mut originals = originals();
    let number = originals.iter().position(|&known| std::ptr::eq(known, native));
    let number = number.unwrap_or_else(|| {
        originals.push(native);
        originals.len() - 1
    });
    STAND_INS.as_flattened().get(number).copied()
}

/// The function that `function` stands in for, if it is a stand-in.
pub fn behind(function: CFunction) -> Option<&'static Native> {
    let originals = originals();
    let mut pairs = STAND_INS.as_flattened().iter().zip(originals.iter());
    pairs.find(|&(&known, _)| known as usize == function as usize).map(|(_, &native)| native)
}
