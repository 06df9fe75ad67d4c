//! Lua's operators, metamethods included.

use std::ffi::c_int;

use super::stack::{at, drop_values, find, push, push_new};
use crate::core::Lua;
use crate::core::foreign::or_raise;
use crate::front::bytecode::{BinaryOp, UnaryOp};

/// In the order of `LUA_OPADD` and the rest. The unary ones follow the binary ones.
const BINARY: [BinaryOp; 12] = {
    use BinaryOp::*;
    [
        Add,
        Subtract,
        Multiply,
        Modulo,
        Power,
        Divide,
        FloorDivide,
        And,
        Or,
        Xor,
        ShiftLeft,
        ShiftRight,
    ]
};
const UNARY: [UnaryOp; 2] = [UnaryOp::Negate, UnaryOp::Complement];

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_arith(lua: &Lua, code: c_int) {
    let (result, operands) = or_raise(lua, || {
        if let Some(&op) = BINARY.get(code as usize) {
            Ok((lua.binary(op, at(lua, -2), lua.peek())?, 2))
        } else if let Some(&op) = UNARY.get(code as usize - BINARY.len()) {
            Ok((lua.unary(op, lua.peek())?, 1))
        } else {
            Err(lua.runtime_error(format!("invalid operator {code} to 'lua_arith'")))
        }
    });
    drop_values(lua, operands);
    push(lua, result);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rawequal(lua: &Lua, left: c_int, right: c_int) -> c_int {
    find(lua, left).zip(find(lua, right)).is_some_and(|(left, right)| left.raw_equals(right)).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_compare(lua: &Lua, left: c_int, right: c_int, code: c_int) -> c_int {
    let Some((left, right)) = find(lua, left).zip(find(lua, right)) else { return 0 };
    let holds = or_raise(lua, || match code {
        0 => lua.equals(left, right),
        1 => lua.less(left, right),
        2 => lua.less_equal(left, right),
        _ => Err(lua.runtime_error(format!("invalid operator {code} to 'lua_compare'"))),
    });
    holds.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_concat(lua: &Lua, count: c_int) {
    if count <= 0 {
        return push_new(lua, or_raise(lua, || lua.string("")));
    }
    or_raise(lua, || lua.concat(count as usize).and_then(|()| lua.safepoint()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_len(lua: &Lua, index: c_int) {
    push(lua, or_raise(lua, || lua.unary(UnaryOp::Length, at(lua, index))));
}
