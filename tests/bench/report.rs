//! Prints each target beside its measured figure, and sums up. A missed target is a finding, not a
//! failure: only a benchmark that breaks makes the exit status non-zero.

use std::process::ExitCode;

use harness::Need;

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub struct Report {
    met: usize,
    /// One line for each target missed, and for each group or case that did not run.
    remarks: Vec<String>,
    missed: usize,
    broken: bool,
}

impl Report {
    /// Prints a target, its figure and the verdict. `unit` follows both numbers: `"x"`, `" ns"`.
    pub fn target(&mut self, what: &str, figure: f64, unit: &str, goal: Goal) {
        let (met, goal) = match goal {
            Goal::AtLeast(limit) => (figure >= limit, format!(">= {limit}{unit}")),
            Goal::AtMost(limit) => (figure <= limit, format!("<= {limit}{unit}")),
        };
        let verdict = if met { "met" } else { "MISSED" };
        let line = format!("{verdict:<7}{what:<48} {:>11} {goal}", format!("{figure:.2}{unit}"));
        println!("{line}");
        if met {
            self.met += 1;
        } else {
            self.missed += 1;
            self.remarks.push(line);
        }
    }

    pub fn skipped(&mut self, what: &str, reason: &str) {
        let line = format!("SKIPPED {what}: {reason}");
        println!("{line}");
        self.remarks.push(line);
    }

    /// True if the machine has all of `needs`; otherwise reports `what` as skipped.
    pub fn has(&mut self, what: &str, needs: &[Need]) -> bool {
        let missing = needs.iter().find_map(|need| need.missing());
        missing.inspect(|reason| self.skipped(what, reason)).is_none()
    }

    pub fn failed(&mut self, group: &str) {
        self.broken = true;
        self.remarks.push(format!("FAILED {group}: see its message above"));
    }

    /// How many verdicts and remarks there are so far.
    pub fn lines(&self) -> usize {
        self.met + self.remarks.len()
    }

    pub fn summarize(&self) -> ExitCode {
        println!("\n== {} targets met, {} missed", self.met, self.missed);
        self.remarks.iter().for_each(|line| println!("{line}"));
        if self.broken { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
