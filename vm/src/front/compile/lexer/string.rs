//! Scans quoted strings with their escapes, and text in long brackets.

use super::Lexer;
use crate::front::compile::token::{Literal, Token};
use crate::front::compile::{Result, SyntaxError};

/// What is wrong with an escape. The byte at the lexer's position is the offender.
type Escape<T = ()> = std::result::Result<T, &'static str>;

impl Lexer<'_> {
    pub(super) fn quoted_string(&mut self, quote: u8) -> Result<Token> {
        self.position += 1;
        self.buffer.clear();
        loop {
            let plain =
                self.skip_while(|byte| byte != quote && !matches!(byte, b'\\' | b'\n' | b'\r'));
            if self.byte() == Some(quote) && self.buffer.is_empty() {
                self.position += 1;
                self.current.literal = Literal::String(self.symbols.intern(plain));
                return Ok(Token::String);
            }
            self.buffer.extend_from_slice(plain);
            let start = self.position;
            match self.byte() {
                None => return Err(self.error_at_end("unfinished string")),
                Some(b'\n' | b'\r') => {
                    return Err(self.string_error("unfinished string", quote, &[]));
                }
                Some(b'\\') => self.escape().map_err(|message| {
                    let end = self.source.len().min(self.position + 1);
                    self.string_error(message, quote, &self.source[start..end])
                })?,
                Some(_) => {
                    self.position += 1;
                    return Ok(self.string_from_buffer());
                }
            }
        }
    }

    #[cold]
    fn string_error(&self, message: &str, quote: u8, escape: &[u8]) -> Box<SyntaxError> {
        self.error_near(message, &[&[quote], &self.buffer[..], escape].concat())
    }

    fn string_from_buffer(&mut self) -> Token {
        self.current.literal = Literal::String(self.symbols.intern(&self.buffer));
        Token::String
    }

    /// Adds what the escape at the position stands for to the buffer.
    fn escape(&mut self) -> Escape {
        self.position += 1;
        let Some(letter) = self.byte() else { return Ok(()) };
        let byte = match letter {
            b'\n' | b'\r' => {
                self.newline();
                b'\n'
            }
            b'0'..=b'9' => self.decimal_escape()?,
            b'x' => {
                self.position += 1;
                self.hexadecimal_digit()? << 4 | self.hexadecimal_digit()?
            }
            b'u' => return self.unicode_escape(),
            b'z' => {
                self.position += 1;
                self.skip_white_space();
                return Ok(());
            }
            _ => {
                let byte = named_escape(letter).ok_or("invalid escape sequence")?;
                self.position += 1;
                byte
            }
        };
        self.buffer.push(byte);
        Ok(())
    }

    fn skip_white_space(&mut self) {
        loop {
            match self.byte() {
                Some(b'\n' | b'\r') => self.newline(),
                Some(b' ' | b'\t' | 0x0b | 0x0c) => self.position += 1,
                _ => return,
            }
        }
    }

    /// Consumes a digit, if there is one.
    fn digit(&mut self, radix: u32) -> Option<u32> {
        let digit = char::from(self.byte()?).to_digit(radix)?;
        self.position += 1;
        Some(digit)
    }

    fn hexadecimal_digit(&mut self) -> Escape<u8> {
        self.digit(16).map(|digit| digit as u8).ok_or("hexadecimal digit expected")
    }

    fn decimal_escape(&mut self) -> Escape<u8> {
        let value = (0..3).map_while(|_| self.digit(10)).fold(0, |value, digit| value * 10 + digit);
        u8::try_from(value).map_err(|_| "decimal escape too large")
    }

    fn unicode_escape(&mut self) -> Escape {
        self.position += 1;
        if self.byte() != Some(b'{') {
            return Err("missing '{'");
        }
        self.position += 1;
        let mut code = u32::from(self.hexadecimal_digit()?);
        while let Some(digit) = self.digit(16) {
            if code >= 1 << 27 {
                self.position -= 1;
                return Err("UTF-8 value too large");
            }
            code = code << 4 | digit;
        }
        if self.byte() != Some(b'}') {
            return Err("missing '}'");
        }
        self.position += 1;
        push_utf8(&mut self.buffer, code);
        Ok(())
    }

    pub(super) fn long_string(&mut self) -> Result<Token> {
        let Some(level) = self.opening_bracket() else {
            let start = self.position;
            self.position += 1;
            self.skip_while(|byte| byte == b'=');
            let text = &self.source[start..self.position];
            return Err(self.error_near("invalid long string delimiter", text));
        };
        self.long_text(level, "string")?;
        Ok(self.string_from_buffer())
    }

    /// The level of the opening long bracket at the position, if there is one.
    pub(super) fn opening_bracket(&self) -> Option<usize> {
        self.bracket_level(b'[')
    }

    fn bracket_level(&self, bracket: u8) -> Option<usize> {
        let rest = self.source[self.position..].strip_prefix(&[bracket])?;
        let level = rest.iter().position(|&byte| byte != b'=')?;
        (rest[level] == bracket).then_some(level)
    }

    /// Reads from an opening long bracket through its closing one, with the text into the buffer.
    pub(super) fn long_text(&mut self, level: usize, what: &str) -> Result {
        let first_line = self.line;
        self.position += level + 2;
        self.buffer.clear();
        if let Some(b'\n' | b'\r') = self.byte() {
            self.newline();
        }
        while let Some(length) = memchr::memchr3(b']', b'\n', b'\r', &self.source[self.position..])
        {
            self.buffer.extend_from_slice(&self.source[self.position..][..length]);
            self.position += length;
            if self.byte() != Some(b']') {
                self.newline();
                self.buffer.push(b'\n');
            } else if self.bracket_level(b']') == Some(level) {
                self.position += level + 2;
                return Ok(());
            } else {
                self.position += 1;
                self.buffer.push(b']');
            }
        }
        Err(self.error_at_end(&format!("unfinished long {what} (starting at line {first_line})")))
    }
}

fn named_escape(letter: u8) -> Option<u8> {
    Some(match letter {
        b'a' => 0x07,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        b'\\' | b'"' | b'\'' => letter,
        _ => return None,
    })
}

/// The original UTF-8, which takes up to six bytes for 31 bits and allows surrogates.
fn push_utf8(text: &mut Vec<u8>, code: u32) {
    if code < 0x80 {
        return text.push(code as u8);
    }
    // With n continuation bytes, a sequence holds 5n + 6 bits.
    let continuations = (code.ilog2() - 1) / 5;
    text.push(!(0x7f >> continuations) | (code >> (6 * continuations)) as u8);
    text.extend((0..continuations).rev().map(|index| 0x80 | (code >> (6 * index)) as u8 & 0x3f));
}
