//! `math.random` and `math.randomseed`: xoshiro256**, which for a given seed yields the same numbers
//! as in PUC Lua. Each process has a state of its own.

use std::hash::{BuildHasher, RandomState};

use crate::core::{Frameless, Lua, Result, Value};

#[inline(always)]
fn next_bits(lua: &Frameless) -> u64 {
    let state = lua.random();
    let [a, b, c, d] = state.get();
    let (c, d) = (c ^ a, d ^ b);
    state.set([a ^ d, b ^ c, c ^ b << 17, d.rotate_left(45)]);
    b.wrapping_mul(5).rotate_left(7).wrapping_mul(9)
}

fn seed(lua: &Lua, [first, second]: [i64; 2]) -> [i64; 2] {
    // The constant keeps the state from being all zeros, and the first results spread the seed.
    lua.frameless().random().set([first as u64, 0xff, second as u64, 0]);
    for _ in 0..16 {
        next_bits(lua.frameless());
    }
    [first, second]
}

/// Seeds differently for each run and each call.
pub fn seed_anew(lua: &Lua) -> [i64; 2] {
    let hasher = RandomState::new();
    seed(lua, [0_u8, 1].map(|part| hasher.hash_one(part) as i64))
}

#[inline(always)]
fn to_fraction(bits: u64) -> Value {
    ((bits >> (u64::BITS - f64::MANTISSA_DIGITS)) as i64 as f64 * (f64::EPSILON / 2.0)).into()
}

/// Draws again for as long as the low `bits` fall outside the interval, so there is no bias.
#[inline(always)]
fn to_interval(lua: &Frameless, mut bits: u64, low: i64, high: i64) -> Value {
    let span = high.abs_diff(low);
    let mask = u64::MAX.unbounded_shr(span.leading_zeros());
    while bits & mask > span {
        bits = next_bits(lua);
    }
    low.wrapping_add_unsigned(bits & mask).into()
}

pub fn random(lua: &Lua) -> Result<usize> {
    let bits = next_bits(lua.frameless());
    let (low, high) = match lua.count() {
        0 => return lua.give(to_fraction(bits)),
        1 => match lua.check_integer(1)? {
            0 => return lua.give(bits as i64),
            high => (1, high),
        },
        2 => (lua.check_integer(1)?, lua.check_integer(2)?),
        _ => return Err(lua.error("wrong number of arguments")),
    };
    lua.check(low <= high, 1, "interval is empty")?;
    lua.give(to_interval(lua.frameless(), bits, low, high))
}

pub fn quick_random(lua: &Frameless, arguments: &[Value]) -> Option<Value> {
    let (low, high) = match arguments {
        [] => return Some(to_fraction(next_bits(lua))),
        [high] => (1, high.as_integer()?),
        [low, high] => (low.as_integer()?, high.as_integer()?),
        _ => return None,
    };
    (low <= high).then(|| to_interval(lua, next_bits(lua), low, high))
}

pub fn randomseed(lua: &Lua) -> Result<usize> {
    let parts = match lua.count() {
        0 => seed_anew(lua),
        _ => seed(lua, [lua.check_integer(1)?, lua.integer_or(2, 0)?]),
    };
    parts.into_iter().for_each(|part| lua.push(part));
    Ok(2)
}
