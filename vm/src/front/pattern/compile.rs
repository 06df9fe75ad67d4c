//! From a pattern's text to its items, in linear time.

use std::collections::TryReserveError;

use super::literal::split_literal;
use super::{
    ByteSet, CaptureKind, Classes, Error, Item, MAX_CAPTURES, MAX_DEPTH, Pattern, Run, Shape,
    TEXT_ITEM,
};

struct Parser<'a> {
    rest: &'a [u8],
    classes: &'a Classes,
    captures: Vec<CaptureKind>,
}

impl Pattern {
    /// A leading `^` is an anchor if `may_anchor`, and else an ordinary byte.
    pub fn compile(
        text: &[u8],
        may_anchor: bool,
        classes: &Classes,
    ) -> Result<Self, TryReserveError> {
        let is_anchored = may_anchor && text.starts_with(b"^");
        let mut parser =
            Parser { rest: &text[usize::from(is_anchored)..], classes, captures: Vec::new() };
        let mut items = Vec::with_capacity(text.len().min(12));
        while !parser.rest.is_empty() {
            items.try_reserve(1)?;
            items.push(parser.item().unwrap_or_else(|error| {
                parser.rest = &[];
                Item::Fault(error)
            }));
        }
        // Near the limit on depth even an attempt that is bound to fail may run into it, so none
        // is left out.
        let depth =
            items.iter().filter(|item| !matches!(item, Item::One(_) | Item::Text { .. })).count();
        let (first, shape) = match depth < MAX_DEPTH as usize - 1 {
            true => (look_ahead(&mut items), shape_of(&items)),
            false => (ByteSet::ALL, Shape::Other),
        };
        Ok(Self { items, captures: parser.captures, is_anchored, skipped: Run::of(!first), shape })
    }
}

fn shape_of(items: &[Item]) -> Shape {
    match (items, items.iter().find(|item| !matches!(item, Item::Mark(_)))) {
        ([Item::One(_)], _) => Shape::OneByte,
        ([Item::Possessive { is_plus: true, run }], _) => Shape::OneRun(*run),
        // With a back reference, what follows the run depends on where the run started.
        _ if items.iter().any(|item| matches!(item, Item::Repeat(_))) => Shape::Other,
        (_, Some(Item::Possessive { run, .. } | Item::Greedy { run, .. })) => {
            Shape::LeadingRun(*run)
        }
        (_, Some(Item::Lazy { set, .. })) => Shape::LeadingRun(Run::of(*set)),
        _ => Shape::Other,
    }
}

/// Tells each repetition what can follow it. Returns the bytes at which the whole can do anything
/// but fail; it always may at the subject's end.
fn look_ahead(items: &mut [Item]) -> ByteSet {
    // Both variables describe the items after the current one.
    let (mut first, mut may_fail) = (ByteSet::ALL, false);
    for item in items.iter_mut().rev() {
        (first, may_fail) = match *item {
            Item::One(set) => (set, true),
            Item::Text { bytes: [first, ..], .. } => (ByteSet::of(first), true),
            Item::Possessive { is_plus, run } | Item::Greedy { is_plus, run, .. } => {
                *item = match may_fail && run.set & first != ByteSet::EMPTY {
                    true => Item::Greedy { is_plus, run, next: first },
                    false => Item::Possessive { is_plus, run },
                };
                if is_plus { (run.set, true) } else { (run.set | first, may_fail) }
            }
            Item::Lazy { set, ref mut skipped } => {
                *skipped = Run::of(set & !first);
                (set | first, may_fail)
            }
            Item::Optional(set) => (set | first, may_fail),
            Item::Mark(_) => (first, may_fail),
            Item::Repeat(_) => (ByteSet::ALL, true),
            Item::Balanced(open, _) => (ByteSet::of(open), true),
            Item::Frontier(set) => (set & first, true),
            Item::End => (ByteSet::EMPTY, true),
            Item::Fault(_) => (ByteSet::ALL, false),
        };
    }
    first
}

impl Parser<'_> {
    fn item(&mut self) -> Result<Item, Error> {
        if split_literal(self.rest).is_some_and(|(_, rest)| split_literal(rest).is_some()) {
            return Ok(self.text());
        }
        let (item, length) = match *self.rest {
            [b'(', b')', ..] => (self.open(CaptureKind::Position)?, 2),
            [b'(', ..] => (self.open(CaptureKind::Unfinished)?, 1),
            [b')', ..] => (self.close()?, 1),
            [b'$'] => (Item::End, 1),
            [b'%', b'b', open, close, ..] => (Item::Balanced(open, close), 4),
            [b'%', b'b', ..] => return Err(Error::BalanceWithoutPair),
            [b'%', b'f', b'[', ..] => {
                self.rest = &self.rest[2..];
                (Item::Frontier(self.class()?), 0)
            }
            [b'%', b'f', ..] => return Err(Error::FrontierWithoutSet),
            [b'%', digit @ b'0'..=b'9', ..] => (self.back_reference(digit - b'0')?, 2),
            _ => {
                let set = self.class()?;
                match self.rest.first() {
                    Some(&suffix @ (b'*' | b'+')) => (
                        Item::Greedy {
                            is_plus: suffix == b'+',
                            run: Run::of(set),
                            next: ByteSet::ALL,
                        },
                        1,
                    ),
                    Some(b'-') => (Item::Lazy { set, skipped: Run::of(ByteSet::EMPTY) }, 1),
                    Some(b'?') => (Item::Optional(set), 1),
                    _ => (Item::One(set), 0),
                }
            }
        };
        self.rest = &self.rest[length..];
        Ok(item)
    }

    fn text(&mut self) -> Item {
        let (mut bytes, mut length) = ([0; TEXT_ITEM], 0);
        while let Some((place, (byte, rest))) = bytes.get_mut(length).zip(split_literal(self.rest))
        {
            (*place, self.rest, length) = (byte, rest, length + 1);
        }
        Item::Text { length: length as u8, bytes }
    }

    fn open(&mut self, kind: CaptureKind) -> Result<Item, Error> {
        let index = self.captures.len();
        if index == MAX_CAPTURES {
            return Err(Error::TooManyCaptures);
        }
        self.captures.push(kind);
        Ok(Item::Mark(2 * index as u8))
    }

    fn close(&mut self) -> Result<Item, Error> {
        let index = self.captures.iter().rposition(|&kind| kind == CaptureKind::Unfinished);
        let index = index.ok_or(Error::NothingToClose)?;
        self.captures[index] = CaptureKind::Text;
        Ok(Item::Mark(2 * index as u8 + 1))
    }

    fn back_reference(&self, number: u8) -> Result<Item, Error> {
        match self.captures.get(usize::from(number).wrapping_sub(1)) {
            Some(CaptureKind::Text) => Ok(Item::Repeat(number - 1)),
            // A back reference to a position capture never matches.
            Some(CaptureKind::Position) => Ok(Item::One(ByteSet::EMPTY)),
            Some(CaptureKind::Unfinished) | None => Err(Error::CaptureIndex(number)),
        }
    }

    /// Takes what matches a single byte.
    fn class(&mut self) -> Result<ByteSet, Error> {
        let (set, rest) = match self.rest {
            [] | [b'%'] => return Err(Error::EndsWithEscape),
            [b'%', byte, rest @ ..] => (self.classes.escaped(*byte), rest),
            [b'[', b'^', rest @ ..] => self.bracketed(rest).map(|(set, rest)| (!set, rest))?,
            [b'[', rest @ ..] => self.bracketed(rest)?,
            [b'.', rest @ ..] => (ByteSet::ALL, rest),
            [byte, rest @ ..] => (ByteSet::of(*byte), rest),
        };
        self.rest = rest;
        Ok(set)
    }

    /// The members up to the closing bracket, which is never the first byte, and what follows it.
    fn bracketed<'a>(&self, text: &'a [u8]) -> Result<(ByteSet, &'a [u8]), Error> {
        let mut length = 0;
        while length == 0 || text.get(length) != Some(&b']') {
            length += if *text.get(length).ok_or(Error::UnclosedSet)? == b'%' { 2 } else { 1 };
        }
        let (mut set, mut members) = (ByteSet::EMPTY, &text[..length]);
        loop {
            let (more, rest) = match members {
                [] => return Ok((set, &text[length + 1..])),
                [b'%', byte, rest @ ..] => (self.classes.escaped(*byte), rest),
                // Left over when a range ends in `%`, as in `[a-%%]`: it escapes the bracket.
                [b'%'] => (ByteSet::of(b']'), &[][..]),
                [first, b'-', last, rest @ ..] => (ByteSet::range(*first, *last), rest),
                [byte, rest @ ..] => (ByteSet::of(*byte), rest),
            };
            (set, members) = (set | more, rest);
        }
    }
}
