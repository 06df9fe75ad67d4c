//! The tokens of Lua, and how messages spell them.

use std::fmt;

use super::symbol::Symbol;
use crate::front::number::Number;

macro_rules! tokens {
    (
        keywords { $($keyword:ident $word:literal)* }
        marks { $($mark:ident $spelling:literal)* }
        classes { $($class:ident $description:literal)* }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Token {
            $($keyword,)*
            $($mark,)*
            $($class,)*
        }

        impl Token {
            #[inline]
            pub fn keyword(word: &[u8]) -> Option<Self> {
                match word {
                    $($word => Some(Self::$keyword),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for Token {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$keyword => write!(formatter, "'{}'", $word.escape_ascii()),)*
                    $(Self::$mark => write!(formatter, "'{}'", $spelling),)*
                    $(Self::$class => formatter.write_str($description),)*
                }
            }
        }
    };
}

tokens! {
    keywords {
        And b"and"  Break b"break"  Do b"do"  Else b"else"  Elseif b"elseif"  End b"end"
        False b"false"  For b"for"  Function b"function"  Goto b"goto"  If b"if"  In b"in"
        Local b"local"  Nil b"nil"  Not b"not"  Or b"or"  Repeat b"repeat"  Return b"return"
        Then b"then"  True b"true"  Until b"until"  While b"while"
    }
    marks {
        Plus "+"  Minus "-"  Star "*"  Slash "/"  DoubleSlash "//"  Percent "%"  Caret "^"
        Hash "#"  Ampersand "&"  Tilde "~"  Bar "|"  ShiftLeft "<<"  ShiftRight ">>"
        Equal "=="  NotEqual "~="  Less "<"  LessEqual "<="  Greater ">"  GreaterEqual ">="
        Assign "="  OpenParen "("  CloseParen ")"  OpenBrace "{"  CloseBrace "}"
        OpenBracket "["  CloseBracket "]"  DoubleColon "::"  Semicolon ";"  Colon ":"  Comma ","
        Dot "."  Concat ".."  Ellipsis "..."
    }
    classes {
        Name "<name>"  String "<string>"  Numeral "<number>"  Stray "<symbol>"  Eof "<eof>"
    }
}

/// A value that is known at compile time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Nil,
    Boolean(bool),
    Integer(i64),
    /// The bits of a float, so that equal literals are the same constant.
    Float(u64),
    String(Symbol),
}

impl Literal {
    pub fn is_truthy(self) -> bool {
        !matches!(self, Self::Nil | Self::Boolean(false))
    }

    pub fn number(self) -> Option<Number> {
        match self {
            Self::Integer(value) => Some(Number::Integer(value)),
            Self::Float(bits) => Some(Number::Float(f64::from_bits(bits))),
            _ => None,
        }
    }
}

impl From<Number> for Literal {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(value) => Self::Integer(value),
            Number::Float(value) => Self::Float(value.to_bits()),
        }
    }
}

/// A token as it occurs in the source.
#[derive(Clone, Copy, Debug)]
pub struct Lexeme {
    pub token: Token,
    /// What a name, a string or a numeral stands for.
    pub literal: Literal,
    pub start: u32,
    pub end: u32,
}

impl Lexeme {
    /// The text of a name or a string. It means nothing for any other token.
    pub fn symbol(&self) -> Symbol {
        match self.literal {
            Literal::String(symbol) => symbol,
            _ => Symbol::BREAK,
        }
    }
}
