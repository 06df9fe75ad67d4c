//! One directive of `string.format`, such as `%-8.3f`: its syntax, and its output as C's `printf`
//! gives it. Everyday floats are written here, exactly; the rest go to the C library.

use crate::core::Result;
use crate::core::locale;
use crate::front::number;
use crate::library::buffer::Buffer;

#[derive(Clone, Copy, Default)]
pub struct Directive {
    is_left_aligned: bool,
    is_zero_padded: bool,
    is_alternate: bool,
    /// What stands before a number that is not negative: `+`, a space, or nothing.
    plus: Option<u8>,
    width: u8,
    precision: Option<u8>,
    conversion: u8,
}

/// A float's magnitude as it is shown.
struct Decimal {
    digits: u64,
    /// How many places follow the point.
    decimals: u32,
    /// The decimal exponent, of two digits at most.
    exponent: Option<i32>,
}

/// Takes up to two digits.
fn take_number(text: &mut &[u8]) -> u8 {
    let (number, rest) = match *text {
        [tens @ b'0'..=b'9', units @ b'0'..=b'9', rest @ ..] => {
            ((tens - b'0') * 10 + (units - b'0'), rest)
        }
        [units @ b'0'..=b'9', rest @ ..] => (units - b'0', rest),
        rest => (0, rest),
    };
    *text = rest;
    number
}

impl Directive {
    /// A conversion without modifiers.
    pub fn plain(conversion: u8) -> Self {
        Self { conversion, ..Self::default() }
    }

    /// Parses the `modifiers` between the `%` and the conversion. Returns `None` if the conversion
    /// does not allow them.
    #[inline]
    pub fn parse(mut modifiers: &[u8], conversion: u8) -> Option<Self> {
        let mut directive = Self::plain(conversion);
        let is_number = !matches!(conversion, b'c' | b'p' | b's');
        let is_signed = is_number && !matches!(conversion, b'u' | b'o' | b'x' | b'X');
        while let [flag, rest @ ..] = modifiers {
            match flag {
                b'-' => directive.is_left_aligned = true,
                b'0' if is_number => directive.is_zero_padded = true,
                b'0' => return None,
                b'+' if is_signed => directive.plus = Some(b'+'),
                b' ' if is_signed => directive.plus = directive.plus.or(Some(b' ')),
                b'#' if is_number && !matches!(conversion, b'd' | b'i' | b'u') => {
                    directive.is_alternate = true
                }
                _ => break,
            }
            modifiers = rest;
        }
        directive.width = take_number(&mut modifiers);
        if let [b'.', rest @ ..] = modifiers
            && !matches!(conversion, b'c' | b'p')
        {
            modifiers = rest;
            directive.precision = Some(take_number(&mut modifiers));
        }
        modifiers.is_empty().then_some(directive)
    }

    /// Writes `prefix`, `zeros` zeros and `body`, padded to the width.
    #[inline]
    fn pad(self, buffer: &mut Buffer, prefix: &[u8], mut zeros: usize, body: &[u8]) -> Result<()> {
        let padding = usize::from(self.width).saturating_sub(prefix.len() + zeros + body.len());
        if self.is_zero_padded && !self.is_left_aligned {
            zeros += padding;
        } else if !self.is_left_aligned {
            buffer.fill(b' ', padding)?;
        }
        buffer.append(prefix)?;
        buffer.fill(b'0', zeros)?;
        buffer.append(body)?;
        if self.is_left_aligned { buffer.fill(b' ', padding) } else { Ok(()) }
    }

    pub fn write_text(self, buffer: &mut Buffer, text: &[u8]) -> Result<()> {
        let length =
            self.precision.map_or(text.len(), |precision| text.len().min(precision.into()));
        self.pad(buffer, b"", 0, &text[..length])
    }

    fn sign(&self, is_negative: bool) -> &[u8] {
        if is_negative { b"-" } else { self.plus.as_slice() }
    }

    pub fn write_integer(mut self, buffer: &mut Buffer, value: i64) -> Result<()> {
        self.is_zero_padded &= self.precision.is_none();
        let (mut decimal, mut other) = (itoa::Buffer::new(), [0; 22]);
        let base_prefix =
            |prefix: &'static [u8]| if self.is_alternate && value != 0 { prefix } else { b"" };
        let (prefix, digits) = match self.conversion {
            b'x' => (base_prefix(b"0x"), binary_digits(&mut other, value, b"0123456789abcdef")),
            b'X' => (base_prefix(b"0X"), binary_digits(&mut other, value, b"0123456789ABCDEF")),
            b'o' => (&b""[..], binary_digits(&mut other, value, b"01234567")),
            b'u' => (&b""[..], decimal.format(value as u64).as_bytes()),
            _ => (self.sign(value < 0), decimal.format(value.unsigned_abs()).as_bytes()),
        };
        // The precision, which is 1 unless it is given, supplies the digit of zero.
        let digits = if value == 0 { b"" } else { digits };
        let zeros = usize::from(self.precision.unwrap_or(1)).saturating_sub(digits.len());
        self.pad(
            buffer,
            prefix,
            zeros.max(usize::from(self.is_alternate && self.conversion == b'o')),
            digits,
        )
    }

    pub fn write_float(self, buffer: &mut Buffer, value: f64) -> Result<()> {
        let Some(Decimal { digits, decimals, exponent }) = self.to_decimal(value.abs()) else {
            return self.write_with_c(buffer, value);
        };
        let (mut decimal, mut body) = (itoa::Buffer::new(), [b'0'; 56]);
        let (digits, decimals) = (decimal.format(digits).as_bytes(), decimals as usize);
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
        let point = whole.len().max(1);
        let mut end = point + 1 + decimals;
        body[..whole.len()].copy_from_slice(whole);
        body[point] = b'.';
        body[end - fraction.len()..end].copy_from_slice(fraction);
        while matches!(self.conversion, b'g' | b'G') && body[end - 1] == b'0' {
            end -= 1;
        }
        if end == point + 1 {
            end = point;
        }
        if let Some(exponent) = exponent {
            let letter = if self.conversion.is_ascii_uppercase() { b'E' } else { b'e' };
            let (sign, size) =
                (if exponent < 0 { b'-' } else { b'+' }, exponent.unsigned_abs() as u8);
            body[end..end + 4].copy_from_slice(&[letter, sign, b'0' + size / 10, b'0' + size % 10]);
            end += 4;
        }
        self.pad(buffer, self.sign(value.is_sign_negative()), 0, &body[..end])
    }

    /// Converts a float to decimal digits. Returns `None` for the cases that are left to the C
    /// library.
    fn to_decimal(self, magnitude: f64) -> Option<Decimal> {
        if self.is_alternate || locale::identity() != 0 {
            return None;
        }
        let precision = u32::from(self.precision.unwrap_or(6));
        match self.conversion {
            b'f' => Some(Decimal {
                digits: number::scale_by_ten(magnitude, precision)?,
                decimals: precision,
                exponent: None,
            }),
            b'e' | b'E' => {
                let (digits, exponent) = number::leading_digits(magnitude, precision + 1)?;
                Some(Decimal { digits, decimals: precision, exponent: Some(exponent) })
            }
            b'g' | b'G' => {
                let decimals = precision.saturating_sub(1);
                Some(match number::leading_digits(magnitude, decimals + 1)? {
                    (digits, exponent @ -4..) => Decimal {
                        digits,
                        decimals: decimals.checked_add_signed(-exponent)?,
                        exponent: None,
                    },
                    (digits, exponent) => Decimal { digits, decimals, exponent: Some(exponent) },
                })
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn write_with_c(self, buffer: &mut Buffer, value: f64) -> Result<()> {
        let flags = [
            self.is_left_aligned.then_some(b'-'),
            self.is_zero_padded.then_some(b'0'),
            self.is_alternate.then_some(b'#'),
            self.plus,
        ];
        let parts =
            b"%".iter().chain(flags.iter().flatten()).chain(b"*.*").chain([&self.conversion]);
        let mut format = [0_u8; 12];
        format.iter_mut().zip(parts).for_each(|(place, &byte)| *place = byte);
        // The longest output is that of `%.99f`: a sign, 309 digits, a point and 99 more.
        let mut output = [0_u8; 432];
        let (width, precision) =
            (libc::c_int::from(self.width), self.precision.map_or(-1, libc::c_int::from));
        // SAFETY: the format ends in a NUL and takes two ints and a double, and the output's size
        // is given.
        let length = unsafe {
            libc::snprintf(
                output.as_mut_ptr().cast(),
                output.len(),
                format.as_ptr().cast(),
                width,
                precision,
                value,
            )
        };
        buffer.append(output.get(..length as usize).unwrap_or_default())
    }
}

/// The digits of `value` as an unsigned number, in a base that is a power of two. Zero has none.
#[inline(always)]
fn binary_digits<'a, const BASE: usize>(
    space: &'a mut [u8; 22],
    value: i64,
    alphabet: &[u8; BASE],
) -> &'a [u8] {
    let (mut rest, mut start) = (value as u64, space.len());
    while rest != 0 {
        start -= 1;
        space[start] = alphabet[(rest % BASE as u64) as usize];
        rest /= BASE as u64;
    }
    &space[start..]
}
