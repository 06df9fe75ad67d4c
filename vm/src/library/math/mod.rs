//! The `math` library, with the functions that PUC Lua keeps for Lua 5.3 programs.

mod random;

use std::f64::consts::PI;
use std::ffi::c_int;

use crate::core::{Frameless, Gc, Lua, Native, Result, SharedFields, Table, Value};
use crate::front::number::{self, Number};

// Rust's `asin` and the like call the C library too, but Rust lacks these two.
unsafe extern "C" {
    safe fn ldexp(fraction: f64, exponent: c_int) -> f64;
    safe fn frexp(value: f64, exponent: &mut c_int) -> f64;
}

/// A function from one float to another.
macro_rules! on_float {
    ($name:literal, $function:expr) => {
        Native::new($name, |lua| lua.give($function(lua.check_float(1)?)))
            .pure_on_text()
            .quick(|_, arguments| Some($function(float_at(arguments, 0)?).into()))
    };
}

/// A function of one number that keeps integers apart. A numeric string counts as a float.
macro_rules! on_number {
    ($name:literal, $of_integer:expr, $of_float:expr) => {
        Native::new($name, |lua| match lua.arg(1).as_integer() {
            Some(integer) => lua.give($of_integer(integer)),
            None => lua.give($of_float(lua.check_float(1)?)),
        })
        .pure_on_text()
        .quick(|_, arguments| match arguments.first()?.as_number()? {
            Number::Integer(integer) => Some($of_integer(integer).into()),
            Number::Float(float) => Some($of_float(float).into()),
        })
    };
}

static FUNCTIONS: [Native; 31] = [
    on_number!("math.abs", i64::wrapping_abs, f64::abs),
    on_float!("math.acos", f64::acos),
    on_float!("math.asin", f64::asin),
    Native::new("math.atan", atan).pure_on_text().quick(quick_atan),
    Native::new("math.atan2", atan).pure_on_text().quick(quick_atan),
    on_number!("math.ceil", i64::from, ceil),
    on_float!("math.cos", f64::cos),
    on_float!("math.cosh", f64::cosh),
    on_float!("math.deg", |angle| angle * (180.0 / PI)),
    on_float!("math.exp", f64::exp),
    on_number!("math.floor", i64::from, floor),
    Native::new("math.fmod", fmod).pure_on_text().quick(quick_fmod),
    Native::new("math.frexp", split_exponent).pure_on_text(),
    Native::new("math.ldexp", |lua| {
        lua.give(ldexp(lua.check_float(1)?, lua.check_integer(2)? as c_int))
    })
    .pure_on_text(),
    Native::new("math.log", log).pure_on_text().quick(quick_log),
    on_float!("math.log10", f64::log10),
    Native::new("math.max", extreme::<true>).pure_on_text().quick(quick_extreme::<true>),
    Native::new("math.min", extreme::<false>).pure_on_text().quick(quick_extreme::<false>),
    Native::new("math.modf", modf).pure_on_text(),
    Native::new("math.pow", |lua| lua.give(lua.check_float(1)?.powf(lua.check_float(2)?)))
        .pure_on_text()
        .quick(|_, arguments| Some(float_at(arguments, 0)?.powf(float_at(arguments, 1)?).into())),
    on_float!("math.rad", |angle| angle * (PI / 180.0)),
    Native::new("math.random", random::random).quick(random::quick_random),
    Native::new("math.randomseed", random::randomseed),
    on_float!("math.sin", f64::sin),
    on_float!("math.sinh", f64::sinh),
    on_float!("math.sqrt", f64::sqrt),
    on_float!("math.tan", f64::tan),
    on_float!("math.tanh", f64::tanh),
    Native::new("math.tointeger", |lua| lua.give(lua.check_any(1)?.to_integer()))
        .pure_on_text()
        .quick(|_, arguments| Some(arguments.first()?.as_number()?.to_integer().into())),
    Native::new("math.type", |lua| lua.give(subtype(lua.frameless(), lua.check_any(1)?)?))
        .pure_on_text()
        .quick(|lua, arguments| subtype(lua, *arguments.first()?).ok()),
    Native::new("math.ult", |lua| {
        lua.give((lua.check_integer(1)? as u64) < lua.check_integer(2)? as u64)
    })
    .pure_on_text()
    .quick(quick_ult),
];

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    static FIELDS: SharedFields = SharedFields::new();
    random::seed_anew(lua);
    lua.shared_table(&FIELDS, || build(lua))
}

fn build(lua: &Lua) -> Result<Gc<Table>> {
    let constants: [(_, Value); _] = [
        ("huge", f64::INFINITY.into()),
        ("maxinteger", i64::MAX.into()),
        ("mininteger", i64::MIN.into()),
        ("pi", PI.into()),
    ];
    let library = lua.new_library(&FUNCTIONS, constants.len())?;
    constants.into_iter().try_for_each(|(name, value)| lua.set_raw_field(library, name, value))?;
    Ok(library)
}

#[inline(always)]
fn float_at(arguments: &[Value], index: usize) -> Option<f64> {
    arguments.get(index)?.as_number().map(Number::to_float)
}

/// From this magnitude up, every float is whole.
const FIRST_WITHOUT_FRACTION: f64 = 1.0 / f64::EPSILON;

/// A float without a fraction as an integer, if one can hold it.
#[inline(never)]
fn whole(float: f64) -> Value {
    number::float_to_integer(float).map_or(float.into(), Value::from)
}

// Without SSE4.1, `f64::floor` and `ceil` are calls to the C library.
#[inline(always)]
fn floor(float: f64) -> Value {
    let truncated = float as i64;
    if float.abs() < FIRST_WITHOUT_FRACTION {
        (truncated - i64::from(truncated as f64 > float)).into()
    } else {
        whole(float)
    }
}

#[inline(always)]
fn ceil(float: f64) -> Value {
    let truncated = float as i64;
    if float.abs() < FIRST_WITHOUT_FRACTION {
        (truncated + i64::from((truncated as f64) < float)).into()
    } else {
        whole(float)
    }
}

fn modf(lua: &Lua) -> Result<usize> {
    let (integral, fraction) = match (lua.arg(1).as_integer(), lua.check_float(1)?) {
        (Some(integer), _) => (integer.into(), 0.0),
        (_, float) if float.abs() < FIRST_WITHOUT_FRACTION && float != 0.0 => {
            ((float as i64).into(), float - float as i64 as f64)
        }
        (_, float) => (whole(float), if float.is_nan() { float } else { 0.0 }),
    };
    lua.push(integral);
    lua.push(fraction);
    Ok(2)
}

fn split_exponent(lua: &Lua) -> Result<usize> {
    let mut exponent = 0;
    lua.push(frexp(lua.check_float(1)?, &mut exponent));
    lua.push(i64::from(exponent));
    Ok(2)
}

fn fmod(lua: &Lua) -> Result<usize> {
    match (lua.arg(1).as_integer(), lua.arg(2).as_integer()) {
        (Some(_), Some(0)) => Err(lua.argument_error(2, "zero")),
        (Some(dividend), Some(divisor)) => lua.give(dividend.wrapping_rem(divisor)),
        _ => lua.give(lua.check_float(1)? % lua.check_float(2)?),
    }
}

fn quick_fmod(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    let [dividend, divisor] = arguments else { return None };
    match (dividend.as_number()?, divisor.as_number()?) {
        (Number::Integer(dividend), Number::Integer(divisor)) => {
            dividend.checked_rem(divisor).map(Value::from)
        }
        (dividend, divisor) => Some((dividend.to_float() % divisor.to_float()).into()),
    }
}

fn atan(lua: &Lua) -> Result<usize> {
    lua.give(lua.check_float(1)?.atan2(lua.optional(2, Lua::check_float)?.unwrap_or(1.0)))
}

fn quick_atan(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    let run = if arguments.len() == 1 { 1.0 } else { float_at(arguments, 1)? };
    Some(float_at(arguments, 0)?.atan2(run).into())
}

fn logarithm(value: f64, base: Option<f64>) -> f64 {
    match base {
        None => value.ln(),
        Some(2.0) => value.log2(),
        Some(10.0) => value.log10(),
        Some(base) => value.ln() / base.ln(),
    }
}

fn log(lua: &Lua) -> Result<usize> {
    lua.give(logarithm(lua.check_float(1)?, lua.optional(2, Lua::check_float)?))
}

fn quick_log(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    let base = if arguments.len() == 1 { None } else { Some(float_at(arguments, 1)?) };
    Some(logarithm(float_at(arguments, 0)?, base).into())
}

/// `max` or `min`, of any values that `<` can order. The first of equal ones wins.
fn extreme<const IS_MAX: bool>(lua: &Lua) -> Result<usize> {
    lua.check_any(1)?;
    let mut best = 1;
    for other in 2..=lua.count() {
        let (left, right) = if IS_MAX { (best, other) } else { (other, best) };
        if lua.less(lua.arg(left), lua.arg(right))? {
            best = other;
        }
    }
    lua.give(lua.arg(best))
}

fn quick_extreme<const IS_MAX: bool>(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    let better = |best: Value, other: Value| {
        let (left, right) = if IS_MAX { (best, other) } else { (other, best) };
        Some(if number::less(left.as_number()?, right.as_number()?) { other } else { best })
    };
    match arguments {
        [first, second] => better(*first, *second),
        [first, others @ ..] if others.len() < 8 => others.iter().copied().try_fold(*first, better),
        _ => None,
    }
}

fn subtype(lua: &Frameless, value: Value) -> Result<Value> {
    match value.as_number() {
        Some(Number::Integer(_)) => Ok(lua.heap().new_string(b"integer")?.into()),
        Some(Number::Float(_)) => Ok(lua.heap().new_string(b"float")?.into()),
        None => Ok(Value::NIL),
    }
}

fn quick_ult(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    let [left, right] = arguments else { return None };
    Some(((left.as_integer()? as u64) < right.as_integer()? as u64).into())
}
