//! Lua's patterns, over plain bytes. Nothing here knows of a heap.
//!
//! A pattern is compiled to a list of items, each with its class as a bit set. Every repetition
//! also knows which bytes the rest of the pattern can start with, so most never backtrack.
//!
//! A fault in a pattern is an error only if matching gets that far, as in PUC Lua. So it is compiled
//! too, as the last item.

mod compile;
mod literal;
mod matcher;
mod set;

use std::ops::Range;

pub use literal::{is_plain, may_match};
pub use matcher::Matcher;
pub use matcher::Meter;
pub use set::Classes;
use set::{ByteSet, Run};

/// Captures in one pattern, as in PUC Lua.
const MAX_CAPTURES: usize = 32;

/// Captures and repetitions that may be under way at once, as in PUC Lua. Each may take a Rust frame.
const MAX_DEPTH: u32 = 200;

/// The most bytes in an [`Item::Text`], which is then no larger than the other items.
const TEXT_ITEM: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("malformed pattern (ends with '%')")]
    EndsWithEscape,
    #[error("malformed pattern (missing ']')")]
    UnclosedSet,
    #[error("malformed pattern (missing arguments to '%b')")]
    BalanceWithoutPair,
    #[error("missing '[' after '%f' in pattern")]
    FrontierWithoutSet,
    #[error("invalid capture index %{0}")]
    CaptureIndex(u8),
    #[error("invalid pattern capture")]
    NothingToClose,
    #[error("unfinished capture")]
    UnfinishedCapture,
    #[error("too many captures")]
    TooManyCaptures,
    #[error("pattern too complex")]
    TooComplex,
}

/// What a pair of parentheses caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture<'a> {
    Text(&'a [u8]),
    /// An offset into the subject, from 0.
    Position(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CaptureKind {
    Text,
    Position,
    Unfinished,
}

#[repr(u8)]
enum Item {
    /// One member of a set.
    One(ByteSet),
    /// Several bytes that stand for themselves.
    Text {
        length: u8,
        bytes: [u8; TEXT_ITEM],
    },
    /// `*`, or what is left of `+` after one member, where giving bytes back cannot help the rest.
    Possessive {
        is_plus: bool,
        run: Run,
    },
    /// A greedy repetition that may have to backtrack. The rest starts with a member of `next`, or
    /// at the subject's end.
    Greedy {
        is_plus: bool,
        run: Run,
        next: ByteSet,
    },
    /// `-`. The rest cannot start at a member of `skipped`, which is part of `set`.
    Lazy {
        set: ByteSet,
        skipped: Run,
    },
    /// `?`
    Optional(ByteSet),
    /// Notes the position: the start of capture n is mark 2n, and its end is mark 2n + 1.
    Mark(u8),
    /// `%1`, as the capture's index from 0.
    Repeat(u8),
    /// `%b`
    Balanced(u8, u8),
    /// `%f`
    Frontier(ByteSet),
    /// `$`
    End,
    Fault(Error),
}

pub struct Pattern {
    items: Vec<Item>,
    captures: Vec<CaptureKind>,
    is_anchored: bool,
    /// No match starts at one of these bytes.
    skipped: Run,
    shape: Shape,
}

impl Pattern {
    /// About how much memory the compiled pattern takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.items.capacity() * size_of::<Item>()
    }
}

/// What a search can make of the way that a pattern starts.
enum Shape {
    /// The pattern is one class, so the first byte that is not skipped is a match.
    OneByte,
    /// The pattern is one class with `+`, so the run from that byte is.
    OneRun(Run),
    /// The pattern starts by repeating these bytes. Where it fails, it also fails later in the same
    /// run, as it would try the same continuations.
    LeadingRun(Run),
    Other,
}

/// The first place of `needle` in `haystack`, in linear time.
#[inline]
pub fn find_plain(haystack: &[u8], needle: &[u8]) -> Option<Range<usize>> {
    /// A real search takes time to set up, so this many false starts come before it.
    const FALSE_STARTS: usize = 3;
    let Some((&first, rest)) = needle.split_first() else { return Some(0..0) };
    let mut start = 0;
    for _ in 0..FALSE_STARTS {
        start += memchr::memchr(first, &haystack[start..])? + 1;
        if rest.is_empty() || haystack[start..].starts_with(rest) {
            return Some(start - 1..start + rest.len());
        }
    }
    start += memchr::memmem::find(&haystack[start..], needle)?;
    Some(start..start + needle.len())
}
