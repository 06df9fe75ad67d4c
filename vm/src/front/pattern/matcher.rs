//! Matching a compiled pattern, by backtracking.
//!
//! A pattern has no alternatives, so a match passes every mark in order. Marks that a failed
//! attempt left are overwritten, and never need undoing.

use std::ops::Range;

use super::{Capture, CaptureKind, Error, Item, MAX_CAPTURES, MAX_DEPTH, Pattern, Shape};
use crate::front::short_bytes;

/// Counts the items and bytes that a search goes through, and can end it. `()` does neither.
pub trait Meter {
    #[inline(always)]
    fn spend(&mut self, _work: usize) {}

    #[inline(always)]
    fn is_spent(&self) -> bool {
        false
    }
}

impl Meter for () {}

pub struct Matcher<'a, M = ()> {
    meter: M,
    pattern: &'a Pattern,
    subject: &'a [u8],
    marks: Marks,
    /// The error that has ended the search.
    error: Option<Error>,
}

/// Clearing room for every possible capture would take longer than a short match.
struct Marks {
    first: [usize; Self::INLINE],
    others: Option<Box<[usize; 2 * MAX_CAPTURES]>>,
}

impl Marks {
    const INLINE: usize = 12;

    #[inline(always)]
    fn get(&self, index: usize) -> usize {
        match self.first.get(index) {
            Some(&position) => position,
            None => self.others.as_ref().map_or(0, |others| others[index]),
        }
    }

    #[inline(always)]
    fn set(&mut self, index: usize, position: usize) {
        match self.first.get_mut(index) {
            Some(mark) => *mark = position,
            None => self.set_other(index, position),
        }
    }

    #[cold]
    fn set_other(&mut self, index: usize, position: usize) {
        self.others.get_or_insert_with(|| Box::new([0; _]))[index] = position;
    }
}

impl<'a> Matcher<'a> {
    #[inline(always)]
    pub fn new(pattern: &'a Pattern, subject: &'a [u8]) -> Self {
        Self::metered(pattern, subject, ())
    }
}

impl<'a, M: Meter> Matcher<'a, M> {
    #[inline(always)]
    pub fn metered(pattern: &'a Pattern, subject: &'a [u8], meter: M) -> Self {
        Self { meter, pattern, subject, marks: Marks { first: [0; _], others: None }, error: None }
    }

    /// The first match from `start` on, other than one that ends at `previous_end`. An anchored
    /// pattern has no match after a previous one.
    #[inline(always)]
    pub fn find(
        &mut self,
        mut start: usize,
        previous_end: Option<usize>,
    ) -> Result<Option<Range<usize>>, Error> {
        let (Pattern { items, is_anchored, skipped, shape, .. }, subject) =
            (self.pattern, self.subject);
        if *is_anchored
            && (previous_end.is_some()
                || subject.get(start).is_some_and(|&byte| skipped.set.contains(byte)))
        {
            return Ok(None);
        }
        while start <= subject.len() {
            start = skipped.end(subject, start);
            match shape {
                Shape::OneByte | Shape::OneRun(_) if start == subject.len() => break,
                Shape::OneByte => return Ok(Some(start..start + 1)),
                Shape::OneRun(run) => return Ok(Some(start..run.end_after(subject, start))),
                Shape::LeadingRun(_) | Shape::Other => {}
            }
            start = match (self.attempt(items, start, MAX_DEPTH), self.error, shape) {
                (_, Some(error), _) => return Err(error),
                (Some(end), ..) if Some(end) != previous_end => return Ok(Some(start..end)),
                _ if *is_anchored => break,
                (None, _, Shape::LeadingRun(run)) => run.end(subject, start) + 1,
                _ => start + 1,
            };
        }
        Ok(None)
    }

    #[inline(always)]
    pub fn capture_count(&self) -> usize {
        self.pattern.captures.len()
    }

    /// The capture at `index`, from 0, of the match `whole` that was last found. Without
    /// parentheses, the whole match is the first capture.
    #[inline(always)]
    pub fn capture(&self, index: u8, whole: &Range<usize>) -> Result<Capture<'a>, Error> {
        match self.pattern.captures.get(usize::from(index)) {
            Some(CaptureKind::Text) => Ok(Capture::Text(self.text(index))),
            Some(CaptureKind::Position) => {
                Ok(Capture::Position(self.marks.get(2 * usize::from(index))))
            }
            Some(CaptureKind::Unfinished) => Err(Error::UnfinishedCapture),
            None if index == 0 => Ok(Capture::Text(&self.subject[whole.clone()])),
            None => Err(Error::CaptureIndex(index + 1)),
        }
    }

    #[inline(always)]
    fn text(&self, index: u8) -> &'a [u8] {
        let mark = 2 * usize::from(index);
        &self.subject[self.marks.get(mark)..self.marks.get(mark + 1)]
    }

    /// Records an error, and reports a match, as that too ends all backtracking.
    #[cold]
    fn give_up(&mut self, error: Error) -> Option<usize> {
        self.error = Some(error);
        Some(0)
    }

    /// The end of a match of `items` at `position`. Each mark, and each repetition that has a byte
    /// to take, uses up one level of `depth`, whether or not it recurses.
    fn attempt(
        &mut self,
        mut items: &[Item],
        mut position: usize,
        mut depth: u32,
    ) -> Option<usize> {
        let subject = self.subject;
        loop {
            self.meter.spend(1);
            if depth == 0 || self.meter.is_spent() {
                return self.give_up(Error::TooComplex);
            }
            let Some((item, rest)) = items.split_first() else { return Some(position) };
            items = rest;
            match item {
                Item::One(set) => {
                    subject.get(position).filter(|&&byte| set.contains(byte))?;
                    position += 1;
                }
                Item::Text { length, bytes } => {
                    let text = &bytes[..usize::from(*length)];
                    let found = subject.get(position..position + text.len())?;
                    self.meter.spend(text.len() / 8);
                    short_bytes::equal(found, text).then_some(())?;
                    position += text.len();
                }
                Item::Possessive { is_plus, run } => {
                    let end = run.end(subject, position);
                    self.meter.spend(end - position);
                    if end > position {
                        (position, depth) = (end, depth - 1);
                    } else if *is_plus {
                        return None;
                    }
                }
                Item::Greedy { is_plus, run, next } => {
                    let end = run.end(subject, position);
                    self.meter.spend(end - position);
                    if end > position {
                        return (position + usize::from(*is_plus)..end + 1)
                            .rev()
                            .filter(|&end| subject.get(end).is_none_or(|&byte| next.contains(byte)))
                            .find_map(|end| self.attempt(rest, end, depth - 1));
                    } else if *is_plus {
                        return None;
                    }
                }
                Item::Lazy { set, skipped }
                    if subject.get(position).is_some_and(|&byte| set.contains(byte)) =>
                {
                    loop {
                        let from = position;
                        position = skipped.end(subject, position);
                        self.meter.spend(position - from);
                        if let Some(end) = self.attempt(rest, position, depth - 1) {
                            return Some(end);
                        }
                        subject.get(position).filter(|&&byte| set.contains(byte))?;
                        position += 1;
                    }
                }
                Item::Lazy { .. } => {}
                Item::Optional(set) => {
                    if subject.get(position).is_some_and(|&byte| set.contains(byte))
                        && let Some(end) = self.attempt(rest, position + 1, depth - 1)
                    {
                        return Some(end);
                    }
                }
                Item::Mark(index) => {
                    self.marks.set(usize::from(*index), position);
                    depth -= 1;
                }
                Item::Repeat(index) => {
                    self.meter.spend(subject.len() - position);
                    position = self.after_repeat(*index, position)?;
                }
                Item::Balanced(open, close) => {
                    let end = after_balanced(subject, position, *open, *close);
                    if subject.get(position) == Some(open) {
                        self.meter.spend(end.unwrap_or(subject.len()) - position);
                    }
                    position = end?;
                }
                Item::Frontier(set) => {
                    let has =
                        |position: usize| set.contains(subject.get(position).copied().unwrap_or(0));
                    if has(position.wrapping_sub(1)) || !has(position) {
                        return None;
                    }
                }
                Item::End => return (position == subject.len()).then_some(position),
                Item::Fault(error) => return self.give_up(*error),
            }
        }
    }

    #[inline(never)]
    fn after_repeat(&self, index: u8, position: usize) -> Option<usize> {
        let text = self.text(index);
        self.subject[position..].starts_with(text).then_some(position + text.len())
    }
}

#[inline(never)]
fn after_balanced(subject: &[u8], start: usize, open: u8, close: u8) -> Option<usize> {
    let mut unclosed = 1_usize;
    let length = subject[start..].strip_prefix(&[open])?.iter().position(|&byte| {
        if byte == close {
            unclosed -= 1;
        } else if byte == open {
            unclosed += 1;
        }
        unclosed == 0
    })?;
    Some(start + length + 2)
}
