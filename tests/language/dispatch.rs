//! The interpreter's handlers must jump to one another. One that calls the next instead grows the
//! native stack with every instruction.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use harness::{Need, Run, paths, require, under, vmlua};

const TABLES: [&str; 4] = ["PLAIN", "TRACED", "HOOKED", "SANDBOXED"];

#[test]
fn long_loops_run_on_a_small_native_stack() {
    require!(Need::Program("prlimit"));
    for hook in ["none", "count", "line", "call"] {
        let mut lua = vmlua();
        lua.arg(paths::root().join("tests/lua/support/long_loops.lua")).arg(hook);
        under(&["prlimit", "--stack=65536"], &lua).run().success().stdout_has(" loops ran");
    }
}

fn objdump(options: &[&str]) -> String {
    Command::new("objdump").args(options).arg(paths::binary("vmlua")).run().success().stdout
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("*ABS*+0x"), 16).ok()
}

/// The addresses that the program holds as data, each by the address at which it is stored.
fn pointers() -> HashMap<u64, u64> {
    let relocation = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [place, "R_X86_64_RELATIVE", value] => hexadecimal(place).zip(hexadecimal(value)),
        _ => None,
    };
    objdump(&["-R"]).lines().filter_map(relocation).collect()
}

/// The functions in all tables of handlers.
fn table_entries(pointers: &HashMap<u64, u64>) -> Vec<u64> {
    let symbols = objdump(&["-t", "-C"]);
    let entries = |table: &str| {
        let name = format!("interpreter::opcodes::{table}");
        let line =
            symbols.lines().find(|line| line.ends_with(&name)).expect("the table has a symbol");
        let numbers: Vec<u64> = line.split_whitespace().filter_map(hexadecimal).collect();
        (numbers[0]..numbers[0] + numbers[1]).step_by(8).map(|place| pointers[&place])
    };
    TABLES.into_iter().flat_map(entries).collect()
}

/// Where the instruction on `line` goes, if it is a `kind` with a fixed target.
fn target(line: &str, kind: &str, pointers: &HashMap<u64, u64>) -> Option<u64> {
    let mut words = line.split_whitespace().skip(1).filter(|&word| word != "addr32");
    words.next().filter(|mnemonic| mnemonic.starts_with(kind))?;
    let direct = hexadecimal(words.next()?);
    direct.or_else(|| pointers.get(&hexadecimal(words.nth(1)?)?).copied())
}

/// Whether the last of `lines` is a `kind` through a table of 8-byte entries.
fn goes_through_table(lines: &[&str], kind: &str) -> bool {
    let Some((_, operand)) = lines.last().and_then(|line| line.split_once(kind)) else {
        return false;
    };
    let Some(operand) = operand.trim().strip_prefix('*') else { return false };
    operand.ends_with(",8)") || lines.iter().any(|line| line.ends_with(&format!(",8),{operand}")))
}

#[test]
#[cfg(target_arch = "x86_64")]
fn no_handler_calls_another() {
    let (pointers, listing) = (pointers(), objdump(&["-d", "-C", "--no-show-raw-insn"]));
    let functions: HashMap<u64, Vec<&str>> = listing
        .split("\n\n")
        .filter_map(|text| Some((hexadecimal(text.split_once(' ')?.0)?, text.lines().collect())))
        .collect();
    let dispatches = |address: &u64| {
        let lines = functions.get(address).map_or(&[][..], Vec::as_slice);
        lines.windows(4).any(|window| goes_through_table(window, "jmp"))
    };

    let entries: HashSet<u64> = table_entries(&pointers).into_iter().collect();
    assert!(entries.len() > 150, "only {} handlers were found", entries.len());
    let (mut pending, mut seen) = (Vec::from_iter(entries.iter().copied()), entries.clone());
    while let Some(address) = pending.pop() {
        let lines = &functions[&address];
        for window in lines.windows(4) {
            let callee = target(window[3], "call", &pointers);
            assert!(
                !callee.is_some_and(|callee| entries.contains(&callee) || dispatches(&callee))
                    && !goes_through_table(window, "call"),
                "{}\n{}",
                lines[0],
                window.join("\n")
            );
        }
        // The slow paths that a handler jumps to are held to the same rule.
        let jumps = lines.iter().filter_map(|line| target(line, "j", &pointers));
        pending.extend(jumps.filter(|next| dispatches(next) && seen.insert(*next)));
    }
}
