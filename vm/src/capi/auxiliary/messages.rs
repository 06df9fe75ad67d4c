//! Positions, tracebacks, and the results of calls to the operating system.

use std::ffi::c_int;

use crate::capi::abi::Text;
use crate::capi::stack::push_new;
use crate::core::Lua;
use crate::core::foreign::or_raise;
use crate::library::system::Errno;

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_where(lua: &Lua, level: c_int) {
    push_new(lua, or_raise(lua, || lua.string(lua.location(level as usize))));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_traceback(lua: &Lua, subject: &Lua, message: Text, level: c_int) {
    let text = or_raise(lua, || match message.is_null() {
        true => lua.string(subject.traceback(level as usize)),
        false => {
            let traceback = subject.traceback(level as usize);
            lua.string([message.bytes(), b"\n", &traceback].concat())
        }
    });
    push_new(lua, text);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checkstack(lua: &Lua, count: c_int, purpose: Text) {
    if lua.try_reserve(count.max(0) as usize) != Ok(true) {
        or_raise(lua, || match purpose.is_null() {
            true => Err(lua.error("stack overflow")),
            false => Err(lua.error([b"stack overflow (", purpose.bytes(), b")"].concat())),
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_fileresult(lua: &Lua, succeeded: c_int, path: Text) -> c_int {
    let outcome = Errno::unless(succeeded != 0);
    or_raise(lua, || lua.give_outcome(outcome, path.optional())) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_execresult(lua: &Lua, status: c_int) -> c_int {
    let errno = Errno::last();
    let outcome = if status != 0 && errno.0 != 0 { Err(errno) } else { Ok(status) };
    or_raise(lua, || lua.give_command_status(outcome)) as c_int
}
