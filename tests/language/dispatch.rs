//! The interpreter's handlers must jump to one another. One that calls the next instead grows the
//! native stack with every instruction, and only the compiled code can show that.

use std::process::Command;

use harness::paths;

/// Whether the last of `lines` calls through a table of 8-byte entries, or through the table of
/// handlers that was the function's fourth argument.
fn calls_through_table(lines: &[&str]) -> bool {
    let Some(target) =
        lines.last().and_then(|line| line.split_once("call")).map(|(_, rest)| rest.trim())
    else {
        return false;
    };
    let loads_it = |line: &&str| line.ends_with(&format!(",8),{}", target.trim_start_matches('*')));
    target.starts_with('*') && (target.ends_with(",8)") || lines.iter().any(loads_it))
}

#[test]
#[cfg(target_arch = "x86_64")]
fn no_handler_calls_another() {
    let output = Command::new("objdump")
        .args(["-d", "-C", "--no-show-raw-insn"])
        .arg(paths::binary("vmlua"))
        .output();
    let listing = String::from_utf8(output.expect("objdump, from binutils, runs").stdout).unwrap();
    let is_handler =
        |text: &str| text.contains("opcodes::handler::") || text.contains("Machine::outlined");
    let mut handlers = 0;
    for function in listing.split("\n\n") {
        let lines: Vec<&str> = function.lines().collect();
        if lines.first().is_some_and(|name| is_handler(name)) {
            handlers += 1;
            for window in lines[1..].windows(4) {
                let calls_directly = window[3].contains("call") && is_handler(window[3]);
                assert!(
                    !calls_directly && !calls_through_table(window),
                    "{}\n{}",
                    lines[0],
                    window.join("\n")
                );
            }
        }
    }
    assert!(handlers > 100, "only {handlers} handlers were found");
}
