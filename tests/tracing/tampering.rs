//! A VM whose stack has been damaged gives `profile`, `account` and `stacks` a row or a reason.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use harness::{Need, Target, Vmtrace, require};
use vmtrace_provider::layout::Coroutine;

use crate::profile::{JSON, assert_nothing_vanished, share};
use crate::stacks::stacks_json;

#[test]
fn a_damaged_stack_is_a_row_or_a_reason() {
    require!(Need::Bpf);
    // The loop makes no call, so the VM itself never uses the damaged words.
    let mut target = Target::start(
        "io.write(('%p\\n'):format(coroutine.running())):flush() gate() io.write('spinning'):flush() while true do end",
    );
    let address = u64::from_str_radix(target.stdout().trim().trim_start_matches("0x"), 16).unwrap();
    target.open_gate();
    target.wait_for_stdout("spinning");
    let pid = target.pid();
    target.wait_until("its loop", |_| {
        stacks_json(pid)["processes"][0]["coroutines"][0]["frames"][0]["name"] == "<main>"
    });
    let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).unwrap();
    let cpu_ns = || -> u64 {
        let times = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
        times.split(' ').next().unwrap().parse().unwrap()
    };
    let damages = [
        (
            offset_of!(Coroutine, moves),
            &1u32.to_ne_bytes()[..],
            "[torn]",
            "changed while it was read",
        ),
        (offset_of!(Coroutine, resumer), &address.to_ne_bytes(), "[truncated]", "corrupt"),
        (offset_of!(Coroutine, resumer), &8u64.to_ne_bytes(), "[unreadable]", "not mapped"),
    ];
    for (offset, bytes, row, reason) in damages {
        let (place, mut saved) = (address + offset as u64, bytes.to_vec());
        memory.read_exact_at(&mut saved, place).unwrap();
        memory.write_all_at(bytes, place).unwrap();

        let (tracer, before) =
            (Vmtrace::attach(&[JSON, &["--hz", "1999"]].concat(), pid), cpu_ns());
        target.wait_until("enough samples", |_| cpu_ns() > before + 500_000_000);
        let report = tracer.interrupt().json();
        assert_eq!(share(&report, row), 100.0);
        assert_nothing_vanished(&report);
        let process = &stacks_json(pid)["processes"][0];
        assert!(process["incomplete"].as_str().unwrap().contains(reason), "{process}");
        Vmtrace::attach(&["account", "-d", "0.1"], pid).finish().stdout_has("1 <main>");
        memory.write_all_at(&saved, place).unwrap();
    }
}
