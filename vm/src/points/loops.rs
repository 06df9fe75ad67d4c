//! The turns of a loop that a span starts on.
//!
//! The line of a loop starts again at each turn. A span from there to a line outside the loop is
//! meant to time all of it, so its start must not fire for those turns.

use std::ops::Range;

use super::lines;
use crate::front::bytecode::{Instruction, Prototype};

/// The ways of reaching a line that are only another turn of its loop.
#[derive(Default)]
pub struct Turns {
    /// The body and the step of each `for` loop. They need no trap, so the loop runs at full speed.
    inside_for: Vec<Range<usize>>,
    /// The backward jumps of other loops, as their positions and targets.
    pub back_jumps: Vec<(usize, usize)>,
}

impl Turns {
    /// The turns to leave out of a span from line `start`. `end` is its last line, if that is in the
    /// same file.
    pub fn of(prototype: &Prototype, start: u32, end: Option<u32>) -> Self {
        let (mut turns, lines) = (Self::default(), &*prototype.lines);
        for (position, instruction) in prototype.code.iter().enumerate() {
            match *instruction {
                Instruction::ForLoop { body, .. } | Instruction::IterateLoop { body, .. }
                    if lines[position] == start =>
                {
                    let inside = body as usize..position + 1;
                    let last =
                        lines[inside.clone()].iter().fold(start, |last, &line| last.max(line));
                    if end.is_none_or(|end| !(start..=last).contains(&end)) {
                        turns.inside_for.push(inside);
                    }
                }
                // The head of such a loop may be its first statement. A span from there into another
                // function is one of each turn.
                Instruction::Jump { target } if lines[target as usize] == start => {
                    let head = target as usize;
                    if head <= position
                        && let Some(end) = end.filter(|end| lines.contains(end))
                        && !natural_loop(prototype, position, head).any(|at| lines[at] == end)
                    {
                        turns.back_jumps.push((position, head));
                    }
                }
                _ => {}
            }
        }
        turns
    }

    pub fn is_inside_for(&self, position: usize) -> bool {
        self.inside_for.iter().any(|inside| inside.contains(&position))
    }

    /// Whether it is only a turn when control reaches `position`, with `last` as the last trap.
    pub fn include(&self, last: usize, position: usize) -> bool {
        self.is_inside_for(position) || self.back_jumps.contains(&(last, position))
    }
}

/// The instructions of the loop that the jump at `tail` closes: `head`, and those that reach `tail`
/// without passing it.
fn natural_loop(prototype: &Prototype, tail: usize, head: usize) -> impl Iterator<Item = usize> {
    let mut predecessors = vec![Vec::new(); prototype.code.len()];
    for from in 0..prototype.code.len() {
        lines::successors(prototype, from).for_each(|to| predecessors[to].push(from));
    }
    let (mut is_inside, mut waiting) = (vec![false; prototype.code.len()], vec![tail]);
    is_inside[head] = true;
    while let Some(position) = waiting.pop() {
        if !std::mem::replace(&mut is_inside[position], true) {
            waiting.extend(&predecessors[position]);
        }
    }
    (0..is_inside.len()).filter(move |&position| is_inside[position])
}
