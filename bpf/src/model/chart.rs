//! Stacks with their values, as flame graphs, pprof and speedscope take a profile of any kind.

use super::Summary;
use super::profile::Frame;

/// One of the values that each stack has, in pprof's words.
#[derive(Clone, Copy)]
pub struct Column {
    pub name: &'static str,
    pub unit: &'static str,
}

pub struct Chart<'a> {
    pub title: &'static str,
    /// The profile's size in words.
    pub extent: String,
    /// What the frames that end a stack and stand for no code are, such as `waits`.
    pub endings: Option<&'static str>,
    pub summary: &'a Summary,
    pub frames: &'a [Frame],
    pub columns: Vec<Column>,
    /// The index of the column that a viewer shows first.
    pub shown: usize,
    /// The index of the column that folded stacks have, and what it counts.
    pub counted: (usize, &'static str),
    /// How much of the shown column a sample stands for, on average.
    pub period: u64,
    /// For each stack, the indices of its frames from the outermost, and its value in each column.
    pub stacks: Vec<(&'a [usize], Vec<u64>)>,
}
