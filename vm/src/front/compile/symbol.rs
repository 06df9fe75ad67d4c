//! The names and strings of a chunk, each stored once and known by a number.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};

use foldhash::HashMap;

use crate::front::bytecode::{self, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol(u32);

impl Symbol {
    pub const ENVIRONMENT: Self = Self(0);
    /// The hidden label after a loop. No name can be equal to it.
    pub const BREAK: Self = Self(1);
    pub const FOR_STATE: Self = Self(2);
    pub const SELF: Self = Self(3);
}

pub struct Entry {
    pub text: Text,
    /// The innermost variable in scope with this name, which makes finding one a single step.
    pub variable: Option<u32>,
}

pub struct Symbols {
    entries: Vec<Entry>,
    by_text: HashMap<Text, Symbol>,
}

impl Symbols {
    pub fn new() -> Self {
        let by_text = HashMap::with_capacity_and_hasher(28, Default::default());
        let mut symbols = Self { entries: Vec::with_capacity(28), by_text };
        for text in ["_ENV", "break", "(for state)", "self"] {
            symbols.intern(text.as_bytes());
        }
        symbols
    }

    pub fn intern(&mut self, text: &[u8]) -> Symbol {
        if let Some(&symbol) = self.by_text.get(text) {
            return symbol;
        }
        let (symbol, text) = (Symbol(self.entries.len() as u32), bytecode::text(text));
        self.entries.push(Entry { text: text.clone(), variable: None });
        self.by_text.insert(text, symbol);
        symbol
    }

    /// The text of a name, for a message.
    pub fn show(&self, name: Symbol) -> Cow<'_, str> {
        String::from_utf8_lossy(&self[name].text)
    }
}

impl Index<Symbol> for Symbols {
    type Output = Entry;

    fn index(&self, symbol: Symbol) -> &Entry {
        &self.entries[symbol.0 as usize]
    }
}

impl IndexMut<Symbol> for Symbols {
    fn index_mut(&mut self, symbol: Symbol) -> &mut Entry {
        &mut self.entries[symbol.0 as usize]
    }
}
