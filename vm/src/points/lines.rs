//! Where a line starts.
//!
//! A line hook runs when control enters a function, moves to another line or jumps backwards. That
//! is a property of an edge between two instructions, so it can be worked out before the code runs.

use crate::front::bytecode::{Instruction, Prototype};

/// The ways in which control can reach an instruction. Dead code has neither.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Arrival {
    /// Whether some edge to the instruction starts its line.
    pub may_start: bool,
    /// Whether some edge to the instruction carries on with its line.
    pub may_continue: bool,
}

pub fn starts_line(lines: &[u32], from: usize, to: usize) -> bool {
    to <= from || lines[from] != lines[to]
}

/// The instructions that can run straight after the one at `position`.
pub fn successors(prototype: &Prototype, position: usize) -> impl Iterator<Item = usize> + use<> {
    use Instruction as I;
    let next = position as u32 + 1;
    let (first, second) = match prototype.code[position] {
        I::Return { .. } => (None, None),
        I::LoadFalseSkip { .. } => (Some(next + 1), None),
        I::Jump { target } | I::IteratePrepare { target, .. } => (Some(target), None),
        I::JumpIf { target, .. }
        | I::JumpIfMove { target, .. }
        | I::Compare { target, .. }
        | I::ForPrepare { exit: target, .. }
        | I::ForLoop { body: target, .. }
        | I::IterateLoop { body: target, .. } => (Some(next), Some(target)),
        _ => (Some(next), None),
    };
    let length = prototype.code.len();
    first.into_iter().chain(second).map(|to| to as usize).filter(move |&to| to < length)
}

/// How control can reach each instruction. The list is empty for stripped code.
pub fn arrivals(prototype: &Prototype) -> Vec<Arrival> {
    let mut arrivals = vec![Arrival::default(); prototype.lines.len()];
    let Some(entry) = arrivals.first_mut() else { return arrivals };
    entry.may_start = true;
    let mut reached = vec![0];
    while let Some(from) = reached.pop() {
        for to in successors(prototype, from) {
            if arrivals[to] == Arrival::default() {
                reached.push(to);
            }
            match starts_line(&prototype.lines, from, to) {
                true => arrivals[to].may_start = true,
                false => arrivals[to].may_continue = true,
            }
        }
    }
    arrivals
}

/// The lines of the function itself that can run, in order.
pub fn with_code(prototype: &Prototype) -> Vec<u32> {
    let starts = prototype.lines.iter().zip(arrivals(prototype));
    let mut lines: Vec<u32> =
        starts.filter_map(|(&line, arrival)| arrival.may_start.then_some(line)).collect();
    lines.sort_unstable();
    lines.dedup();
    lines
}
