//! Splits source bytes into tokens, and words the errors that point at them.

mod string;

use super::symbol::Symbols;
use super::token::{Lexeme, Literal, Token};
use super::{Result, SyntaxError};
use crate::front::bytecode::chunk_id;
use crate::front::number;

pub struct Lexer<'a> {
    pub source: &'a [u8],
    pub symbols: Symbols,
    pub current: Lexeme,
    /// The line that scanning has reached.
    pub line: u32,
    /// What `line` was when the parser last consumed a token: the line of any code it emits.
    pub previous_line: u32,
    /// Where the last consumed token ends.
    pub previous_end: u32,
    chunk_name: &'a [u8],
    position: usize,
    peeked: Option<Lexeme>,
    /// The contents of the string that is being scanned, if they differ from its source.
    buffer: Vec<u8>,
}

const IS_NAME_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = (byte as u8).is_ascii_alphanumeric() || byte as u8 == b'_';
        byte += 1;
    }
    table
};

pub fn is_name_byte(byte: u8) -> bool {
    IS_NAME_BYTE[usize::from(byte)]
}

impl<'a> Lexer<'a> {
    /// The first token becomes current at the first `advance`.
    pub fn new(source: &'a [u8], chunk_name: &'a [u8]) -> Self {
        Self {
            source,
            symbols: Symbols::new(),
            current: Lexeme { token: Token::Eof, literal: Literal::Nil, start: 0, end: 0 },
            line: 1,
            previous_line: 1,
            previous_end: 0,
            chunk_name,
            position: 0,
            peeked: None,
            buffer: Vec::new(),
        }
    }

    pub fn advance(&mut self) -> Result {
        self.previous_line = self.line;
        self.previous_end = self.current.end;
        match self.peeked.take() {
            Some(lexeme) => self.current = lexeme,
            None => self.scan()?,
        }
        Ok(())
    }

    /// The token after the current one. An `advance` must come before the next `peek`.
    pub fn peek(&mut self) -> Result<Token> {
        let current = self.current;
        self.scan()?;
        let next = std::mem::replace(&mut self.current, current);
        self.peeked = Some(next);
        Ok(next.token)
    }

    /// Reads a token into `current`.
    fn scan(&mut self) -> Result {
        self.skip_space_and_comments()?;
        let start = self.position;
        let (token, length) = match self.source[start..] {
            [] => (Token::Eof, 0),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (self.word(), 0),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (self.numeral()?, 0),
            [quote @ (b'"' | b'\''), ..] => (self.quoted_string(quote)?, 0),
            [b'[', b'[' | b'=', ..] => (self.long_string()?, 0),
            [b'.', b'.', b'.', ..] => (Token::Ellipsis, 3),
            [b'.', b'.', ..] => (Token::Concat, 2),
            [b'/', b'/', ..] => (Token::DoubleSlash, 2),
            [b':', b':', ..] => (Token::DoubleColon, 2),
            [b'<', b'<', ..] => (Token::ShiftLeft, 2),
            [b'>', b'>', ..] => (Token::ShiftRight, 2),
            [b'=', b'=', ..] => (Token::Equal, 2),
            [b'~', b'=', ..] => (Token::NotEqual, 2),
            [b'<', b'=', ..] => (Token::LessEqual, 2),
            [b'>', b'=', ..] => (Token::GreaterEqual, 2),
            [byte, ..] => (single_byte_token(byte), 1),
        };
        self.position += length;
        self.current.token = token;
        self.current.start = start as u32;
        self.current.end = self.position as u32;
        Ok(())
    }

    #[inline]
    fn skip_space_and_comments(&mut self) -> Result {
        loop {
            self.skip_while(|byte| byte == b' ');
            match self.source[self.position..] {
                [b'\t' | 0x0b | 0x0c, ..] => self.position += 1,
                [b'\n' | b'\r', ..] => self.newline(),
                [b'-', b'-', ..] => self.comment()?,
                _ => return Ok(()),
            }
        }
    }

    fn comment(&mut self) -> Result {
        self.position += 2;
        if let Some(level) = self.opening_bracket() {
            return self.long_text(level, "comment");
        }
        let rest = &self.source[self.position..];
        self.position += memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        Ok(())
    }

    /// Skips the line break at the position: `\n`, `\r`, or one of each.
    #[inline]
    fn newline(&mut self) {
        let is_pair =
            matches!(self.source[self.position..], [b'\r', b'\n', ..] | [b'\n', b'\r', ..]);
        self.position += 1 + usize::from(is_pair);
        self.line += 1;
    }

    #[inline]
    fn word(&mut self) -> Token {
        let word = self.skip_while(is_name_byte);
        Token::keyword(word).unwrap_or_else(|| {
            self.current.literal = Literal::String(self.symbols.intern(word));
            Token::Name
        })
    }

    /// Takes all that looks like a numeral, and leaves it to the conversion to judge.
    fn numeral(&mut self) -> Result<Token> {
        let start = self.position;
        let mut exponent_mark = b'e';
        if let [b'0', b'x' | b'X', ..] | [b'.', b'0', b'x' | b'X', ..] = self.source[start..] {
            self.position += 2 + usize::from(self.source[start] == b'.');
            exponent_mark = b'p';
        }
        while let Some(byte) = self.byte() {
            if byte.to_ascii_lowercase() == exponent_mark {
                self.position += 1;
                self.position += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            } else if byte.is_ascii_hexdigit() || byte == b'.' {
                self.position += 1;
            } else {
                // A letter that touches a numeral spoils it.
                self.position += usize::from(is_name_byte(byte));
                break;
            }
        }
        let text = &self.source[start..self.position];
        let number =
            number::parse(text).ok_or_else(|| self.error_near("malformed number", text))?;
        self.current.literal = number.into();
        Ok(Token::Numeral)
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.source.get(self.position).copied()
    }

    #[inline]
    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.source[self.position..];
        let length = rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    /// An error at the current line.
    #[cold]
    pub fn error(&self, message: &str) -> Box<SyntaxError> {
        let mut text = chunk_id(self.chunk_name);
        text.extend_from_slice(format!(":{}: {message}", self.line).as_bytes());
        Box::new(SyntaxError { message: text })
    }

    /// An error that quotes the current token.
    #[cold]
    pub fn error_at_token(&self, message: &str) -> Box<SyntaxError> {
        let text = &self.source[self.current.start as usize..self.current.end as usize];
        match (self.current.token, text) {
            (Token::Eof, _) => self.error_at_end(message),
            (Token::Stray, [0]) => self.error(message),
            (Token::Stray, [byte]) if !byte.is_ascii_graphic() => {
                self.error(&format!("{message} near '<\\{byte}>'"))
            }
            (Token::String, [first, rest @ ..]) => {
                let level = rest.iter().take_while(|&&byte| byte == b'=').count();
                let delimiter = if *first == b'[' { level + 2 } else { 1 };
                let contents = &self.symbols[self.current.symbol()].text;
                let parts = [&text[..delimiter], contents, &text[text.len() - delimiter..]];
                self.error_near(message, &parts.concat())
            }
            _ => self.error_near(message, text),
        }
    }

    #[cold]
    fn error_at_end(&self, message: &str) -> Box<SyntaxError> {
        self.error(&format!("{message} near {}", Token::Eof))
    }

    /// An error that quotes `text`, up to its first NUL.
    #[cold]
    fn error_near(&self, message: &str, text: &[u8]) -> Box<SyntaxError> {
        let mut error = self.error(&format!("{message} near '"));
        error.message.extend(text.iter().take_while(|&&byte| byte != 0));
        error.message.push(b'\'');
        error
    }
}

#[inline]
fn single_byte_token(byte: u8) -> Token {
    match byte {
        b'+' => Token::Plus,
        b'-' => Token::Minus,
        b'*' => Token::Star,
        b'/' => Token::Slash,
        b'%' => Token::Percent,
        b'^' => Token::Caret,
        b'#' => Token::Hash,
        b'&' => Token::Ampersand,
        b'~' => Token::Tilde,
        b'|' => Token::Bar,
        b'<' => Token::Less,
        b'>' => Token::Greater,
        b'=' => Token::Assign,
        b'(' => Token::OpenParen,
        b')' => Token::CloseParen,
        b'{' => Token::OpenBrace,
        b'}' => Token::CloseBrace,
        b'[' => Token::OpenBracket,
        b']' => Token::CloseBracket,
        b';' => Token::Semicolon,
        b':' => Token::Colon,
        b',' => Token::Comma,
        b'.' => Token::Dot,
        _ => Token::Stray,
    }
}
