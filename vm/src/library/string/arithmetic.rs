//! The metamethods through which strings that spell numbers take part in arithmetic.

use crate::core::{Event, Lua, Native, Result};
use crate::front::bytecode::{BinaryOp, UnaryOp};
use crate::front::number;

pub static METAMETHODS: [Native; 8] = [
    Native::new("string.__add", |lua| binary(lua, BinaryOp::Add)).pure_on_text(),
    Native::new("string.__sub", |lua| binary(lua, BinaryOp::Subtract)).pure_on_text(),
    Native::new("string.__mul", |lua| binary(lua, BinaryOp::Multiply)).pure_on_text(),
    Native::new("string.__mod", |lua| binary(lua, BinaryOp::Modulo)).pure_on_text(),
    Native::new("string.__pow", |lua| binary(lua, BinaryOp::Power)).pure_on_text(),
    Native::new("string.__div", |lua| binary(lua, BinaryOp::Divide)).pure_on_text(),
    Native::new("string.__idiv", |lua| binary(lua, BinaryOp::FloorDivide)).pure_on_text(),
    Native::new("string.__unm", negate).pure_on_text(),
];

fn binary(lua: &Lua, op: BinaryOp) -> Result<usize> {
    match (lua.arg(1).to_number(), lua.arg(2).to_number()) {
        (Some(left), Some(right)) => match number::binary(op, left, right) {
            Ok(number) => lua.give(number),
            // The operator itself raises the error, in its own words.
            Err(_) => lua.give(lua.binary(op, left.into(), right.into())?),
        },
        _ => defer_to_right(lua, op.into()),
    }
}

fn negate(lua: &Lua) -> Result<usize> {
    match lua.arg(1).to_number() {
        Some(number) => lua.give(lua.unary(UnaryOp::Negate, number.into())?),
        None => defer_to_right(lua, Event::Negate),
    }
}

/// Tries the right operand's metamethod, after the left operand, a string, could not be converted.
fn defer_to_right(lua: &Lua, event: Event) -> Result<usize> {
    let (left, right) = (lua.arg(1), lua.arg(2));
    let handler = lua.metamethod(right, event);
    if right.as_string().is_some() || handler.is_nil() {
        let action = Event::NAMES[event as usize].trim_start_matches('_');
        return Err(lua.error(format!(
            "attempt to {action} a '{}' with a '{}'",
            left.type_name(),
            right.type_name()
        )));
    }
    lua.give(lua.call_one(handler, &[left, right])?)
}
