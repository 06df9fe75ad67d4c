//! The requests of `lua_gc`, whose variadic front is in `variadic.c`.

use std::ffi::c_int;

use super::abi::{Variadic, next_int};
use crate::core::foreign::or_raise;
use crate::core::{Lua, Mode, Pause, Result, Tuning};

const STOP: c_int = 0;
const RESTART: c_int = 1;
const COLLECT: c_int = 2;
const COUNT_KILOBYTES: c_int = 3;
const COUNT_REMAINDER: c_int = 4;
const STEP: c_int = 5;
const SET_PAUSE: c_int = 6;
const SET_STEP_MULTIPLIER: c_int = 7;
const IS_RUNNING: c_int = 9;
const GENERATIONAL: c_int = 10;
const INCREMENTAL: c_int = 11;

const REFUSED: c_int = -1;

fn control(lua: &Lua, request: c_int, list: Variadic) -> Result<c_int> {
    let heap = lua.heap();
    let next = || next_int(list).max(0) as u32;
    let replace = |field: fn(&mut Tuning) -> &mut u32| {
        let mut tuning = heap.tuning();
        let previous = std::mem::replace(field(&mut tuning), next());
        heap.set_tuning(tuning);
        previous as c_int
    };
    let switch = |mode: Mode, parameters: [u32; 3]| {
        lua.set_collector_mode(mode, parameters).map(|previous| match previous {
            Mode::Generational => GENERATIONAL,
            Mode::Incremental => INCREMENTAL,
        })
    };
    Ok(match request {
        STOP | RESTART => {
            heap.set_stopped(request == STOP);
            0
        }
        COLLECT => lua.collect(Pause::Full).map(|()| 0)?,
        COUNT_KILOBYTES => (heap.size() / 1024) as c_int,
        COUNT_REMAINDER => (heap.size() % 1024) as c_int,
        STEP => lua.collect_step(next() as usize)?.into(),
        SET_PAUSE => replace(|tuning| &mut tuning.pause),
        SET_STEP_MULTIPLIER => replace(|tuning| &mut tuning.step_multiplier),
        IS_RUNNING => (!heap.is_stopped()).into(),
        GENERATIONAL => switch(Mode::Generational, [next(), next(), 0])?,
        INCREMENTAL => switch(Mode::Incremental, [next(), next(), next()])?,
        _ => REFUSED,
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vmlua_control_collector(lua: &Lua, request: c_int, list: Variadic) -> c_int {
    if lua.can_collect() { or_raise(lua, || control(lua, request, list)) } else { REFUSED }
}
