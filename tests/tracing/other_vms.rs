//! The tools on interpreters that are not `vmlua`: the provider's two examples.
//!
//! The tests of `latency`, `profile` and `stacks` each have a case on the example interpreter too.

use harness::{
    Child, Need, Program, Run, Scratch, Target, Tracer, Vmtrace, lua_command, paths, require, row,
    vmtrace,
};

/// Waits for a line, calls `fib` 1,973 times, and waits for another.
fn start_tiny(scratch: &Scratch) -> Child {
    let source = ": fib dup 2 < if exit then dup 1 - fib swap 2 - fib + ;
        : main 1 print read drop 15 fib print read drop ;";
    scratch.write("fib.tiny", source);
    let mut command = lua_command(paths::binary("examples/tiny"));
    let mut tiny = command.current_dir(scratch.path()).arg("fib.tiny").start();
    tiny.wait_for_stdout("1\n");
    tiny
}

fn run_vm_calls(tracer: Tracer, script: &str) -> String {
    let scratch = Scratch::new();
    let mut tiny = start_tiny(&scratch);
    let tracing = tracer.attach(Program::File(&paths::root().join(script)), tiny.pid());
    tiny.write("\n");
    tiny.wait_for_stdout("610\n");
    let report = tracing.stop().stdout;
    tiny.finish().success();
    report
}

#[test]
fn vm_calls_d_counts_the_calls_of_the_example_interpreter() {
    require!(Need::Tracer(Tracer::Dtrace));
    let report = run_vm_calls(Tracer::Dtrace, "scripts/vm_calls.d");
    assert!(report.contains(" 1973  fib fib.tiny:1\n"), "{report}");
}

#[test]
fn vm_calls_bt_counts_the_calls_of_the_example_interpreter() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let report = run_vm_calls(Tracer::Bpftrace, "scripts/vm_calls.bt");
    assert!(report.contains("@calls[fib, fib.tiny, 1]: 1973\n"), "{report}");
}

#[test]
fn a_running_host_is_traced_through_a_library_that_has_been_deleted() {
    require!(Need::Bpf, Need::ReferenceLua);
    let scratch = Scratch::new();
    let library = scratch.path().join("libplugin.so");
    std::fs::copy(paths::binary("examples/libplugin.so"), &library).unwrap();
    let source = format!(
        "local run = assert(package.loadlib({library:?}, 'plugin_run'))
        run() assert(os.remove({library:?})) gate() run() gate()"
    );
    let mut host = Target::start_with(lua_command(paths::reference_lua()), &source);
    let pid = host.pid().to_string();
    vmtrace().args(["list", "-p", &pid]).run().success().stdout_has("plugin");
    let tracer = Vmtrace::attach(&["latency", "--format", "json"], host.pid());
    host.advance();
    assert_eq!(row(&tracer.interrupt().json(), "rule")["count"], 1009);
    host.succeed();
}

#[test]
fn an_interpreter_with_the_default_allocator_prints_its_stacks_on_a_signal() {
    let scratch = Scratch::new();
    let mut tiny = start_tiny(&scratch);
    tiny.signal(libc::SIGUSR1);
    tiny.wait_for_stderr("fib.tiny:2");
    tiny.finish().success().stdout_has("610\n");
}
