//! Text reports show what there is room for, and nothing that the program does not have.

use harness::{Need, Run, Scratch, Target, paths, require, vmtrace};

use crate::top::Terminal;

const METHODS: &str = "local connection_methods_of_the_server = {}
    function connection_methods_of_the_server:read_request_line() end
    function connection_methods_of_the_server:write_headers_done() end
    connection_methods_of_the_server:read_request_line()
    connection_methods_of_the_server:write_headers_done()";

#[test]
fn names_are_whole_on_a_wide_terminal_and_keep_what_differs_on_a_narrow_one() {
    require!(Need::Bpf, Need::Program("tmux"));
    let scratch = Scratch::new();
    let main = scratch.write("main.lua", METHODS);
    let [vmtrace, vmlua] = ["vmtrace", "vmlua"].map(paths::binary);
    let command =
        format!("{vmtrace:?} latency -f 'conn*' -- {vmlua:?} {main:?} | cat; echo over; read x");
    for (columns, start) in [(120, "connection_methods_of_the_server:"), (80, ":")] {
        let terminal = Terminal::with_columns(columns, &command);
        let screen = terminal.after(&[], |screen| screen.contains("\nover"));
        for (method, line) in
            [("read_request_line", ".lua:2  "), ("write_headers_done", ".lua:3  ")]
        {
            let is_row =
                |row: &str| row.contains(&format!("{start}{method}")) && row.contains(line);
            assert!(screen.lines().any(is_row), "{screen}");
        }
        assert!(screen.lines().any(|row| row.starts_with("FUNCTION") && row.ends_with("MAX")));
    }
}

#[test]
fn a_program_that_spawns_nothing_is_shown_no_workers_or_mailboxes() {
    require!(Need::Bpf);
    for source in ["gate()", "require('process').sleep(0.001) gate()"] {
        let mut target = Target::start(source);
        let pid = target.pid().to_string();
        let report = |command| vmtrace().args([command, "-d", "0.2", "-p", &pid]).run().success();
        let account = report("account").stdout_has("BLOCK").stdout_has("file:read");
        for output in [account, report("top").stdout_has("blocked"), report("stacks")] {
            for word in
                ["orker", "WORKER", "RUNNING", "QUEUE", "RECV", "mailbox", "MAILBOX", "messages"]
            {
                assert!(!output.stdout.contains(word), "{word} in {output}");
            }
        }
        target.succeed();
    }
}

#[test]
fn processes_of_one_name_from_two_places_stay_apart() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process = require 'process'
        do local function w() process.receive() end for _ = 1, 5 do process.spawn(w) end end
        do local function w() process.receive() end for _ = 1, 5 do process.spawn(w) end end
        gate()",
    );
    let mut account = vmtrace();
    account.env("COLUMNS", "100").args(["account", "-d", "0.1", "-p", &target.pid().to_string()]);
    let report = account.run().success().stdout_has("WORKER");
    report.stdout_has("w main.lua:2 x5").stdout_has("w main.lua:3 x5");
    target.succeed();
}
