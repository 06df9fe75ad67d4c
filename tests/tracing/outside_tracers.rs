//! How the harness drives tracers that are not ours.

use harness::{Need, Program, Target, Tracer, require};

#[test]
fn a_bpftrace_that_is_busy_printing_still_stops_with_its_maps() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let mut target = Target::start("gate() require('trace').event('go') gate()");
    let program = r#"usdt:*:vm:user-event { @events++; printf("busy\n"); system("sleep 1"); }"#;
    let mut tracing =
        Tracer::Bpftrace.attach_with(Program::Text(program), target.pid(), &["--unsafe"]);
    target.advance();
    tracing.wait_for_stdout("busy");
    tracing.stop().stdout_has("@events: 1");
}
