//! Runs each command of `docs/one-liners.md` on `workload.lua`, and looks for the line of output
//! that the page shows below it, in which `…` stands for any text.

use std::fs;

use harness::{Program, Target, Tracer, paths};

use super::{Report, under_each_tracer};

under_each_tracer!(print_what_the_page_shows);

fn matches(line: &str, shown: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (line, shown) = (squeeze(line), squeeze(shown));
    match shown.split_once('…') {
        Some((start, end)) => line.starts_with(start) && line.ends_with(end),
        None => line == shown,
    }
}

fn print_what_the_page_shows(tracer: Tracer) {
    let page = fs::read_to_string(paths::root().join("docs/one-liners.md")).unwrap();
    let (ours, other) = ("bpftrace -p $PID -e '", "dtrace -p $PID -qn '");
    let (ours, other) = if tracer == Tracer::Dtrace { (other, ours) } else { (ours, other) };
    let lines: Vec<&str> = page.lines().collect();
    let mut count = 0;
    for pair in lines.windows(2) {
        let Some(command) = pair[0].strip_prefix("$ ") else { continue };
        if command.starts_with(other) {
            continue;
        }
        let program = command.strip_prefix(ours).and_then(|rest| rest.strip_suffix('\''));
        let program = program.unwrap_or_else(|| panic!("not a one-liner: {command}"));
        let mut target = Target::start(include_str!("workload.lua"));
        let mut tracing = tracer.attach(Program::Text(program), target.pid());
        target.advance();
        let shows = |text: &str| text.lines().any(|line| matches(line, pair[1]));
        if program.contains("printf") {
            tracing.wait_until(pair[1], shows);
        }
        let output = Report::new(tracer, tracing.stop()).output;
        assert!(shows(&output.stdout), "no line like {:?} from {output}", pair[1]);
        count += 1;
    }
    assert!(count >= 4, "the page has only {count} one-liners for {tracer:?}");
}
