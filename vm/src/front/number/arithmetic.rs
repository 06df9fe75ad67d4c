//! Lua's operators on numbers. Integers wrap around, and division rounds towards minus infinity.

use super::{Number, TWO_TO_THE_63};
use crate::front::bytecode::BinaryOp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticError {
    DivideByZero,
    ModuloByZero,
    NoIntegerRepresentation,
}

/// `left // right`, where `right` is not zero.
#[inline]
pub fn floor_divide(left: i64, right: i64) -> i64 {
    let quotient = left.wrapping_div(right);
    if (left ^ right) < 0 && left.wrapping_rem(right) != 0 { quotient - 1 } else { quotient }
}

/// `left % right`, where `right` is not zero.
#[inline]
pub fn modulo(left: i64, right: i64) -> i64 {
    let remainder = left.wrapping_rem(right);
    if remainder != 0 && (remainder ^ right) < 0 { remainder + right } else { remainder }
}

/// `left % right`, with the sign of `right`.
#[inline]
pub fn float_modulo(left: f64, right: f64) -> f64 {
    // `fmod` works a bit at a time; positive whole numbers need only one division.
    let (whole_left, whole_right) = (left as i64, right as i64);
    let is_small = |whole: i64| (1..1 << 53).contains(&whole);
    if is_small(whole_left)
        && is_small(whole_right)
        && whole_left as f64 == left
        && whole_right as f64 == right
    {
        return (whole_left % whole_right) as f64;
    }
    let remainder = left % right;
    let signs_differ = (remainder > 0.0 && right < 0.0) || (remainder < 0.0 && right > 0.0);
    if signs_differ { remainder + right } else { remainder }
}

/// `base ^ exponent`
#[inline]
pub fn power(base: f64, exponent: f64) -> f64 {
    if exponent == 2.0 { base * base } else { base.powf(exponent) }
}

/// `value << count`. A negative count shifts right, filling with zeros.
#[inline]
pub fn shift_left(value: i64, count: i64) -> i64 {
    match count {
        0..=63 => value << count,
        -63..=-1 => (value as u64 >> -count) as i64,
        _ => 0,
    }
}

/// Whether converting to a float keeps the value.
#[inline]
fn fits_float(value: i64) -> bool {
    value.unsigned_abs() <= 1 << 53
}

/// Orders an integer that is too large for a float to hold exactly against a float. Any float of
/// a similar size is whole, so truncating it cannot change the outcome.
#[cold]
fn order_large(integer: i64, float: f64) -> Option<std::cmp::Ordering> {
    if (-TWO_TO_THE_63..TWO_TO_THE_63).contains(&float) {
        Some(integer.cmp(&(float as i64)))
    } else {
        0.0.partial_cmp(&float)
    }
}

/// `left < right`, by mathematical value.
#[inline]
pub fn less(left: Number, right: Number) -> bool {
    match (left, right) {
        (Number::Integer(left), Number::Integer(right)) => left < right,
        (Number::Integer(left), Number::Float(right)) if !fits_float(left) => {
            order_large(left, right).is_some_and(|order| order.is_lt())
        }
        (Number::Float(left), Number::Integer(right)) if !fits_float(right) => {
            order_large(right, left).is_some_and(|order| order.is_gt())
        }
        _ => left.to_float() < right.to_float(),
    }
}

/// `left <= right`, by mathematical value.
#[inline]
pub fn less_equal(left: Number, right: Number) -> bool {
    match (left, right) {
        (Number::Integer(left), Number::Integer(right)) => left <= right,
        (Number::Integer(left), Number::Float(right)) if !fits_float(left) => {
            order_large(left, right).is_some_and(|order| order.is_le())
        }
        (Number::Float(left), Number::Integer(right)) if !fits_float(right) => {
            order_large(right, left).is_some_and(|order| order.is_ge())
        }
        _ => left.to_float() <= right.to_float(),
    }
}

/// `left op right`
#[inline]
pub fn binary(op: BinaryOp, left: Number, right: Number) -> Result<Number, ArithmeticError> {
    use Number::{Float, Integer};
    let bitwise = |apply: fn(i64, i64) -> i64| match (left.to_integer(), right.to_integer()) {
        (Some(left), Some(right)) => Ok(Integer(apply(left, right))),
        _ => Err(ArithmeticError::NoIntegerRepresentation),
    };
    let (x, y) = (left.to_float(), right.to_float());
    Ok(match (op, left, right) {
        (BinaryOp::Add, Integer(a), Integer(b)) => Integer(a.wrapping_add(b)),
        (BinaryOp::Add, ..) => Float(x + y),
        (BinaryOp::Subtract, Integer(a), Integer(b)) => Integer(a.wrapping_sub(b)),
        (BinaryOp::Subtract, ..) => Float(x - y),
        (BinaryOp::Multiply, Integer(a), Integer(b)) => Integer(a.wrapping_mul(b)),
        (BinaryOp::Multiply, ..) => Float(x * y),
        (BinaryOp::Modulo, Integer(_), Integer(0)) => return Err(ArithmeticError::ModuloByZero),
        (BinaryOp::Modulo, Integer(a), Integer(b)) => Integer(modulo(a, b)),
        (BinaryOp::Modulo, ..) => Float(float_modulo(x, y)),
        (BinaryOp::FloorDivide, Integer(_), Integer(0)) => {
            return Err(ArithmeticError::DivideByZero);
        }
        (BinaryOp::FloorDivide, Integer(a), Integer(b)) => Integer(floor_divide(a, b)),
        (BinaryOp::FloorDivide, ..) => Float((x / y).floor()),
        (BinaryOp::Power, ..) => Float(power(x, y)),
        (BinaryOp::Divide, ..) => Float(x / y),
        (BinaryOp::And, ..) => bitwise(|a, b| a & b)?,
        (BinaryOp::Or, ..) => bitwise(|a, b| a | b)?,
        (BinaryOp::Xor, ..) => bitwise(|a, b| a ^ b)?,
        (BinaryOp::ShiftLeft, ..) => bitwise(shift_left)?,
        (BinaryOp::ShiftRight, ..) => bitwise(|a, b| shift_left(a, b.wrapping_neg()))?,
    })
}
