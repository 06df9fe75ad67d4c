//! Number to text, as `tostring` writes it, without allocating.

use std::io::Write;
use std::ops::Deref;

/// The significant digits of C's `%.14g`.
const PRECISION: i32 = 14;

/// The text of a number.
#[derive(Clone, Copy)]
pub struct NumberText {
    /// The longest text is `-1.2345678901234e-308`.
    bytes: [u8; 31],
    length: u8,
}

impl Deref for NumberText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }
}

impl NumberText {
    const EMPTY: Self = Self { bytes: [0; 31], length: 0 };

    pub fn integer(value: i64) -> Self {
        let mut text = Self::EMPTY;
        text.push(itoa::Buffer::new().format(value).as_bytes());
        text
    }

    /// `%.14g`, with `.0` added to what would otherwise read as an integer.
    pub fn float(value: f64) -> Self {
        let mut text = Self::EMPTY;
        if value.is_sign_negative() {
            text.push(b"-");
        }
        let magnitude = value.abs();
        if magnitude < 1e14 && magnitude as i64 as f64 == magnitude {
            text.push(itoa::Buffer::new().format(magnitude as i64).as_bytes());
            text.push(b".0");
        } else if magnitude.is_finite() {
            let (digits, exponent) = leading_digits(magnitude, PRECISION as u32)
                .unwrap_or_else(|| formatted_digits(magnitude));
            text.push_decimal(digits, exponent);
        } else {
            text.push(if magnitude.is_nan() { b"nan" } else { b"inf" });
        }
        text
    }

    /// The same text with another decimal point.
    #[inline]
    pub fn with_point(mut self, point: u8) -> Self {
        if point != b'.'
            && let Some(dot) = self.iter().position(|&byte| byte == b'.')
        {
            self.bytes[dot] = point;
        }
        self
    }

    /// Writes 14 `digits`, the first of which has the weight `10^exponent`.
    fn push_decimal(&mut self, digits: u64, exponent: i32) {
        let mut buffer = itoa::Buffer::new();
        let all = buffer.format(digits).as_bytes();
        let significant = all.iter().rposition(|&digit| digit != b'0').map_or(1, |last| last + 1);
        match exponent {
            -4..0 => {
                self.push(&b"0.000"[..(1 - exponent) as usize]);
                self.push(&all[..significant]);
            }
            0..PRECISION => {
                let whole = exponent as usize + 1;
                self.push(&all[..whole]);
                self.push(b".");
                self.push(if significant > whole { &all[whole..significant] } else { b"0" });
            }
            _ => {
                self.push(&all[..1]);
                if significant > 1 {
                    self.push(b".");
                    self.push(&all[1..significant]);
                }
                self.push(if exponent < 0 { b"e-" } else { b"e+" });
                if exponent.abs() < 10 {
                    self.push(b"0");
                }
                self.push(itoa::Buffer::new().format(exponent.abs()).as_bytes());
            }
        }
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        self.bytes[usize::from(self.length)..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len() as u8;
    }
}

/// `value / 2^bits` with ties to even, where `bits` is from 1 to 127 and the result fits.
pub(super) fn shift_rounding(value: u128, bits: u32) -> u64 {
    let (kept, lost, half) = ((value >> bits) as u64, value & ((1 << bits) - 1), 1 << (bits - 1));
    kept + u64::from(lost > half || (lost == half && kept & 1 == 1))
}

/// The `count` leading digits and the decimal exponent, by exact arithmetic in 128 bits, which covers
/// everyday magnitudes. The last digit's weight is 1 at most.
#[inline]
pub fn leading_digits(magnitude: f64, count: u32) -> Option<(u64, i32)> {
    let limit = 10u64.checked_pow(count)?;
    let digits_for =
        |exponent: i32| scale_by_ten(magnitude, (count - 1).checked_add_signed(-exponent)?);
    // 78913 / 2^18 is log10(2). The estimate is exact or one too low.
    let exponent = (((magnitude.to_bits() >> 52) as i32 - 1023) * 78913) >> 18;
    match digits_for(exponent)? {
        digits if digits < limit => Some((digits, exponent)),
        _ => Some((digits_for(exponent + 1)?, exponent + 1)),
    }
}

/// `magnitude * 10^scale`, exactly rounded to an integer with ties to even. `None` where 128 bits
/// are too few for that, or the result is not well inside 64.
#[inline]
pub fn scale_by_ten(magnitude: f64, scale: u32) -> Option<u64> {
    const POWERS_OF_FIVE: [u64; 28] = {
        let (mut powers, mut index) = ([1; _], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 5;
            index += 1;
        }
        powers
    };
    let bits = magnitude.to_bits();
    let mantissa = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
    let scaled = mantissa * u128::from(*POWERS_OF_FIVE.get(scale as usize)?);
    match 1075 - (bits >> 52) as i32 - scale as i32 {
        128.. => Some(0),
        shift @ 1.. if scaled >> shift >> 63 == 0 => Some(shift_rounding(scaled, shift as u32)),
        _ => None,
    }
}

/// The 14 leading digits and the exponent of any finite magnitude, through the standard library.
#[cold]
fn formatted_digits(magnitude: f64) -> (u64, i32) {
    let mut buffer = [b' '; 24];
    write!(&mut buffer[..], "{magnitude:.13e}").expect("the buffer holds any float");
    let decimal = |text: &[u8]| {
        let digits = text.iter().filter(|byte| byte.is_ascii_digit());
        digits.fold(0, |value, digit| value * 10 + u64::from(digit - b'0'))
    };
    let (digits, exponent) = buffer.split_at("1.2345678901234e".len());
    let sign = if exponent[0] == b'-' { -1 } else { 1 };
    (decimal(digits), sign * decimal(exponent) as i32)
}
