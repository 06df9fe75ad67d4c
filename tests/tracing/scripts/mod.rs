//! Every script of `scripts/`, and every one-liner of the docs, under the real tracers, on workloads
//! whose counts are known.

mod calls;
mod kernel;
mod one_liners;
mod perf;
mod processes;
mod report;
mod runtime;

use std::fs;

use harness::{Program, Target, Tracer, Tracing, paths};

use report::Report;

/// Turns `fn NAME(Tracer)` into one test for each tracer.
macro_rules! under_each_tracer {
    ($($name:ident),+) => {$(
        mod $name {
            use harness::{Need, Tracer, require};

            fn under(tracer: Tracer) {
                require!(Need::Tracer(tracer));
                super::$name(tracer);
            }

            #[test]
            fn dtrace() {
                under(Tracer::Dtrace);
            }

            #[test]
            fn bpftrace() {
                under(Tracer::Bpftrace);
            }

            #[test]
            fn current_bpftrace() {
                under(Tracer::CurrentBpftrace);
            }
        }
    )+};
}
use under_each_tracer;

fn attach(tracer: Tracer, script: &str, arguments: &[&str], target: &Target) -> Tracing {
    let extension = if tracer == Tracer::Dtrace { "d" } else { "bt" };
    let path = paths::root().join("scripts").join(script).with_extension(extension);
    tracer.attach_with(Program::File(&path), target.pid(), arguments)
}

/// Traces `source` from its first `gate()` to its second.
fn trace(tracer: Tracer, script: &str, source: &str) -> Report {
    trace_until(tracer, script, &[], source, "")
}

/// The same, for a script that prints as it goes. A tracer that is told to end may drop what it has
/// not printed yet, so this waits for the text `last`.
fn trace_until(
    tracer: Tracer,
    script: &str,
    arguments: &[&str],
    source: &str,
    last: &str,
) -> Report {
    let mut target = Target::start(source);
    let mut tracing = attach(tracer, script, arguments, &target);
    target.advance();
    tracing.wait_for_stdout(last);
    let report = Report::new(tracer, tracing.stop());
    target.succeed();
    report
}

#[test]
fn each_script_has_both_forms_a_header_and_a_place_in_the_docs() {
    let docs = fs::read_to_string(paths::root().join("docs/scripts.md")).unwrap();
    for entry in fs::read_dir(paths::root().join("scripts")).unwrap() {
        let path = entry.unwrap().path();
        let (file, text) =
            (path.file_name().unwrap().display(), fs::read_to_string(&path).unwrap());
        assert!(
            path.with_extension("d").is_file() && path.with_extension("bt").is_file(),
            "{file}"
        );
        let header = text.split("*/").next().unwrap();
        for part in [&format!(" * {file}: "), &format!("{file} -p PID"), " * Usage: ", " * Cost: "]
        {
            assert!(header.contains(part), "the header of {file} lacks {part:?}");
        }
        let too_wide = text.lines().find(|line| line.replace('\t', "        ").len() > 80);
        assert_eq!(too_wide, None, "{file}");
        assert!(docs.contains(&format!("| `{}` |", path.file_stem().unwrap().display())), "{file}");
    }
}
