//! Jumps whose targets are not known yet, and the last pass that shortens chains of jumps.

use super::Compiler;
use super::function::Function;
use crate::front::bytecode::{Instruction, Register};

/// The target of the last jump of a list.
pub const UNKNOWN: u32 = u32::MAX;

/// Unfinished jumps that go to one place. Until then, the target of each is the next in the list.
///
/// A `JumpIfMove` in a list carries the value that it tested; any other jump stands for a boolean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jumps {
    first: u32,
    last: u32,
}

impl Jumps {
    pub const NONE: Self = Self { first: UNKNOWN, last: UNKNOWN };

    pub fn single(pc: u32) -> Self {
        Self { first: pc, last: pc }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.first == UNKNOWN
    }
}

fn target_of(jump: &mut Instruction) -> Option<&mut u32> {
    match jump {
        Instruction::Jump { target }
        | Instruction::JumpIf { target, .. }
        | Instruction::JumpIfMove { target, .. }
        | Instruction::Compare { target, .. } => Some(target),
        _ => None,
    }
}

fn link_of(jump: &mut Instruction) -> &mut u32 {
    target_of(jump).expect("a list holds only jumps")
}

fn drop_value(jump: &mut Instruction) {
    if let Instruction::JumpIfMove { test, expect, target, .. } = *jump {
        *jump = Instruction::JumpIf { test, expect, target };
    }
}

impl Compiler<'_> {
    pub(super) fn jump(&mut self) -> Jumps {
        Jumps::single(self.emit(Instruction::Jump { target: UNKNOWN }))
    }

    /// The index of the next instruction, for a jump to reach.
    pub(super) fn target_here(&mut self) -> u32 {
        self.function.last_target = self.pc();
        self.function.last_target
    }

    pub(super) fn join(&mut self, front: Jumps, back: Jumps) -> Jumps {
        match (front.is_empty(), back.is_empty()) {
            (true, _) => back,
            (_, true) => front,
            _ => {
                *link_of(self.instruction(front.last)) = back.first;
                Jumps { first: front.first, last: back.last }
            }
        }
    }

    #[inline]
    fn each_jump(&mut self, jumps: Jumps, mut visit: impl FnMut(&mut Instruction)) {
        let mut pc = jumps.first;
        while pc != UNKNOWN {
            let jump = self.instruction(pc);
            pc = *link_of(jump);
            visit(jump);
        }
    }

    /// Sends `jumps` to `target`, without their values.
    pub(super) fn patch(&mut self, jumps: Jumps, target: u32) {
        self.each_jump(jumps, |jump| {
            drop_value(jump);
            *link_of(jump) = target;
        });
    }

    pub(super) fn patch_here(&mut self, jumps: Jumps) {
        let target = self.target_here();
        self.patch(jumps, target);
    }

    /// Sends the jumps that carry a value to `end`, with it in `result`, and the rest to `boolean`.
    pub(super) fn patch_values(&mut self, jumps: Jumps, result: Register, end: u32, boolean: u32) {
        self.each_jump(jumps, |jump| match jump {
            Instruction::JumpIfMove { to, test, target, .. } => {
                (*to, *target) = (result, end);
                if *test == result {
                    drop_value(jump);
                }
            }
            _ => *link_of(jump) = boolean,
        });
    }

    /// Makes every jump stand for a boolean.
    pub(super) fn drop_values(&mut self, jumps: Jumps) {
        self.each_jump(jumps, drop_value);
    }

    pub(super) fn any_stands_for_boolean(&mut self, jumps: Jumps) -> bool {
        let mut found = false;
        self.each_jump(jumps, |jump| found |= !matches!(jump, Instruction::JumpIfMove { .. }));
        found
    }
}

impl Function {
    /// Points each jump at the end of the chain of jumps that it starts.
    ///
    /// A conditional jump may not go backwards, so one that would goes through a `Jump` instead.
    /// That `Jump` is on the same line, to be invisible to line hooks; where the code has none
    /// such, it is added after the last `Return`.
    pub(super) fn thread_jumps(&mut self) {
        /// The most jumps that are followed, which ends the search in a cycle such as `::a:: goto
        /// a`.
        const MAX_HOPS: usize = 100;
        for pc in 0..self.code.len() {
            let Some(&mut first) = target_of(&mut self.code[pc]) else { continue };
            let mut last = first;
            for _ in 0..MAX_HOPS {
                let Instruction::Jump { target } = self.code[last as usize] else { break };
                last = target;
            }
            if last as usize <= pc && !matches!(self.code[pc], Instruction::Jump { .. }) {
                if first as usize > pc && self.lines[first as usize] == self.lines[pc] {
                    continue;
                }
                self.code.push(Instruction::Jump { target: last });
                self.lines.push(self.lines[pc]);
                last = self.code.len() as u32 - 1;
            }
            *link_of(&mut self.code[pc]) = last;
        }
    }
}
