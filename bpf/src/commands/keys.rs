//! `--by`, which `latency`, `count` and `span` share: a row for each value of an expression.

use vmtrace_provider::points::{By, Inquiry};

use crate::model::{Group, Text};
use crate::render::count;

/// The most keys that a VM can number.
pub const MOST_KEYS: i64 = 50_000;

#[derive(clap::Args)]
pub struct KeyOptions {
    /// Keep a row for each value of this Lua expression
    #[arg(long, value_name = "EXPR", value_parser = super::points::expression, allow_hyphen_values = true)]
    pub by: Option<String>,

    /// How many values get a row; later ones share the row "other"
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MOST_KEYS))]
    max_keys: u16,
}

impl KeyOptions {
    pub fn inquiry(&self) -> Option<Inquiry> {
        self.by.as_deref().map(|expression| self.inquiry_of(expression, false))
    }

    /// The inquiry for an expression that is evaluated at the start or at the end of a span.
    pub fn inquiry_of(&self, expression: &str, is_at_end: bool) -> Inquiry {
        Inquiry::By(By { expression: expression.into(), most_keys: self.max_keys, is_at_end })
    }

    /// Explains the rows that are no value's. `rows` has the group and the count of every row, and
    /// `error` is the expression's first.
    pub fn notes<'a>(
        &self,
        rows: impl Iterator<Item = (&'a Group, u64)> + Clone,
        error: Option<&Text>,
    ) -> Vec<String> {
        let total = |wanted: Group| {
            let counts = rows.clone().filter(|(group, _)| **group == wanted);
            Some(counts.fold(0, |sum: u64, (_, count)| sum.saturating_add(count)))
                .filter(|sum| *sum > 0)
        };
        let other = total(Group::Other).map(|events| {
            let (events, most) = (count(events), count(self.max_keys.into()));
            format!(
                "(other) has the {events} whose keys came after the first {most}; raise --max-keys."
            )
        });
        let failed = total(Group::Failed).map(|events| {
            let first = error.map(|error| format!(" The first error: {error}")).unwrap_or_default();
            format!("(failed) has the {} at which the expression failed.{first}", count(events))
        });
        let is_all_nil = rows.clone().next().is_some()
            && rows.clone().all(|(group, _)| *group == Group::Value("nil".into()));
        let nil = is_all_nil.then(|| {
            "The key was always nil. A name that is no variable there means a global.".to_owned()
        });
        [other, failed, nil].into_iter().flatten().collect()
    }
}
