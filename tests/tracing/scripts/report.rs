//! Reads the figures that a script printed. bpftrace prints the map `@calls[fib, main.lua, 1]`
//! where DTrace prints a table with the column `CALLS` and the row `fib main.lua:1`.

use harness::{Output, Tracer};

pub struct Report {
    tracer: Tracer,
    pub output: Output,
}

impl Report {
    pub fn new(tracer: Tracer, output: Output) -> Self {
        // DTrace reports a fault in a probe's action, or a drop, and carries on.
        assert!(!output.stderr.contains("dtrace: "), "{output}");
        Report { tracer, output }
    }

    /// The figure for `key`, whose parts are separated by `, `. Absent is 0.
    pub fn get(&self, figure: &str, key: &str) -> u64 {
        let mut lines = self.output.stdout.lines();
        if self.tracer != Tracer::Dtrace {
            let prefix = format!("@{figure}[{key}]: ");
            return lines.find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap_or(0);
        }
        let heading = figure.to_uppercase();
        let column =
            lines.find_map(|line| line.split_whitespace().position(|word| word == heading));
        let column = column.unwrap_or_else(|| panic!("no column {heading} in {}", self.output));
        let words = |text| -> Vec<&str> {
            str::split(text, [' ', ',', ':']).filter(|word| !["", "->"].contains(word)).collect()
        };
        let key = words(key);
        let mut rows = lines.take_while(|line| !line.is_empty()).map(words);
        let row = rows.find(|row| {
            let figures = row.strip_suffix(&key[..]);
            figures.is_some_and(|figures| figures.iter().all(|word| word.parse::<u64>().is_ok()))
        });
        row.map_or(0, |row| row[column].parse().unwrap())
    }

    #[track_caller]
    pub fn expect(&self, figure: &str, key: &str, expected: u64) {
        self.expect_between(figure, key, expected, expected);
    }

    #[track_caller]
    pub fn expect_between(&self, figure: &str, key: &str, least: u64, most: u64) {
        let actual = self.get(figure, key);
        assert!(
            (least..=most).contains(&actual),
            "{figure}[{key}] is {actual}, not {least}..={most}, in {}",
            self.output
        );
    }

    /// How many samples are in the histogram that is bpftrace's `map`, or under DTrace's `title`.
    pub fn samples(&self, map: &str, title: &str) -> u64 {
        let dtrace = self.tracer == Tracer::Dtrace;
        let title = if dtrace { title.to_owned() } else { format!("{map}:") };
        let lines = self.output.stdout.lines().skip_while(|line| line.trim() != title);
        let buckets = lines.take_while(|line| !line.trim().is_empty()).filter_map(|line| {
            let (before_bar, after_bar) = line.split_once('|')?;
            let count = if dtrace { after_bar } else { before_bar }.split_whitespace().last()?;
            count.parse::<u64>().ok()
        });
        buckets.sum()
    }

    #[track_caller]
    pub fn expect_samples(&self, map: &str, title: &str, expected: u64) {
        assert_eq!(self.samples(map, title), expected, "{map} in {}", self.output);
    }

    /// The lines that start with `columns` numbers: those numbers, and the rest of the line.
    pub fn events(&self, columns: usize) -> Vec<(Vec<u64>, &str)> {
        let events = self.output.stdout.lines().filter_map(|mut rest| {
            let mut numbers = Vec::new();
            for _ in 0..columns {
                let line = rest.trim_start();
                let (word, after) = line.split_once(' ').unwrap_or((line, ""));
                numbers.push(word.parse().ok()?);
                rest = after;
            }
            Some((numbers, rest))
        });
        events.collect()
    }
}
