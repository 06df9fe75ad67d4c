//! Lua's numbers: arithmetic, and conversion from and to text.
//!
//! Nothing here touches a heap, so the compiler folds constants with the code that runs them.

mod arithmetic;
mod parse;
#[cfg(test)]
mod tests;
mod text;

pub use arithmetic::*;
pub use parse::parse;
pub use text::{NumberText, leading_digits, scale_by_ten};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

impl Number {
    /// The nearest float.
    #[inline]
    pub fn to_float(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The integer with exactly this value, if there is one.
    #[inline]
    pub fn to_integer(self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(value),
            Self::Float(value) => float_to_integer(value),
        }
    }
}

/// The first float above every integer. Its negation is the lowest integer.
const TWO_TO_THE_63: f64 = -(i64::MIN as f64);

/// The integer with exactly this value, if there is one.
#[inline]
pub fn float_to_integer(value: f64) -> Option<i64> {
    let integer = value as i64;
    // The cast saturates, and `i64::MAX` converts back to 2^63.
    (integer as f64 == value && integer != i64::MAX).then_some(integer)
}
