//! The harness keeps its own promises: gates hold, waits end, and children do not linger.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use harness::{Need, Run, Target, lua_command, paths, require, run_reference};

#[test]
fn a_target_runs_only_as_far_as_its_gates_allow() {
    require!(Need::ReferenceLua);
    let source = "io.stdout:setvbuf 'no' gate() print 'one' gate() print 'two'";
    let mut target = Target::start_with(lua_command(paths::reference_lua()), source);
    assert_eq!(target.stdout(), "");
    target.advance();
    assert_eq!(target.stdout(), "one\n");
    assert_eq!(target.succeed().stdout, "one\ntwo\n");
}

#[test]
fn bytes_that_are_not_utf8_stay_distinct() {
    require!(Need::ReferenceLua);
    assert_eq!(run_reference(r"io.write('é\xfe\xff')").stdout, r"é\xfe\xff");
}

#[test]
fn a_dropped_child_is_ended() {
    let pid = Command::new("sleep").arg("600").start().pid();
    assert!(!Path::new(&format!("/proc/{pid}")).exists());
}

#[test]
#[should_panic(expected = "still running after")]
fn a_hang_fails_the_test() {
    Command::new("sleep").arg("600").start().timeout(Duration::from_millis(20)).finish();
}
