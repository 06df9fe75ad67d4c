//! Text to number, for numerals in source and for strings that a program converts.
//!
//! The decimal point is always `.`, whatever the locale. Floats are correctly rounded.

use super::Number;

/// The number that all of `text` spells, apart from white space around it.
pub fn parse(text: &[u8]) -> Option<Number> {
    let is_visible = |byte: &u8| !matches!(byte, b' ' | b'\t'..=b'\r');
    let text = &text[text.iter().position(is_visible)?..=text.iter().rposition(is_visible)?];
    let (negative, digits) = split_sign(text);
    let float = match digits {
        [b'0', b'x' | b'X', digits @ ..] => match hexadecimal_integer(digits) {
            Some(value) if negative => return Some(Number::Integer(value.wrapping_neg())),
            Some(value) => return Some(Number::Integer(value)),
            None => hexadecimal_float(digits)?,
        },
        // The first byte rules out what Rust accepts and Lua does not: `inf`, `nan` and a sign.
        [b'0'..=b'9' | b'.', ..] => match decimal_integer(digits, negative) {
            Some(value) => return Some(Number::Integer(value)),
            None => str::from_utf8(digits).ok()?.parse().ok()?,
        },
        _ => return None,
    };
    Some(Number::Float(if negative { -float } else { float }))
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// Parses a decimal integer. Overflow gives `None` too, as such a numeral is a float.
fn decimal_integer(digits: &[u8], negative: bool) -> Option<i64> {
    let magnitude = digits.iter().try_fold(0u64, |value, &byte| {
        value.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

/// Parses a hexadecimal integer, which wraps around on overflow.
fn hexadecimal_integer(digits: &[u8]) -> Option<i64> {
    digits.first()?;
    digits
        .iter()
        .try_fold(0, |value, &byte| Some(value << 4 | i64::from(char::from(byte).to_digit(16)?)))
}

fn hexadecimal_float(text: &[u8]) -> Option<f64> {
    let (digits, mut exponent) = match text.iter().position(|byte| matches!(byte, b'p' | b'P')) {
        Some(at) => (&text[..at], binary_exponent(&text[at + 1..])?),
        None => (text, 0),
    };
    let (mut mantissa, mut after_point, mut has_digit) = (0u64, false, false);
    for &byte in digits {
        if byte == b'.' && !after_point {
            after_point = true;
            continue;
        }
        let digit = u64::from(char::from(byte).to_digit(16)?);
        has_digit = true;
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // A digit that does not fit matters only to break a tie in rounding.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
        if after_point {
            exponent -= 4;
        }
    }
    has_digit.then(|| nearest_float(mantissa, exponent))
}

fn binary_exponent(text: &[u8]) -> Option<i64> {
    /// Beyond what the digits of any text can make up for, and far from overflow.
    const CAP: i64 = 1 << 56;
    let (negative, digits) = split_sign(text);
    digits.first()?;
    let magnitude = digits.iter().try_fold(0, |value: i64, &byte| {
        Some(CAP.min(value * 10 + i64::from(char::from(byte).to_digit(10)?)))
    })?;
    Some(if negative { -magnitude } else { magnitude })
}

/// `mantissa * 2^exponent`, with ties to even.
fn nearest_float(mantissa: u64, exponent: i64) -> f64 {
    /// The weight of the only bit of the smallest subnormal.
    const LOWEST: i64 = -1074;
    if mantissa == 0 {
        return 0.0;
    }
    let length = i64::from(mantissa.ilog2()) + 1;
    if exponent + length > 1024 {
        return f64::INFINITY;
    }
    let last_place = LOWEST.max(exponent + length - 53);
    let significand = match last_place - exponent {
        dropped @ ..=0 => mantissa << -dropped,
        dropped @ 1..=64 => super::text::shift_rounding(mantissa.into(), dropped as u32),
        _ => 0,
    };
    // Adding lets the leading bit, and a carry from rounding, count into the exponent field.
    f64::from_bits((((last_place - LOWEST) as u64) << 52) + significand)
}
