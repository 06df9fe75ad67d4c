//! The scripts that join the VM's events with the kernel's.

use harness::Tracer;

use super::{trace, under_each_tracer};

under_each_tracer!(vm_syscalls, vm_offcpu);

/// Each function makes its system calls after another coroutine or process has had the thread.
fn vm_syscalls(tracer: Tracer) {
    let source = "local process = require 'process'
        local function inner() for _ = 1, 7 do coroutine.yield() os.rename('a', 'b') end end
        local function outer()
          local task = coroutine.wrap(inner)
          for _ = 1, 8 do task() os.rename('a', 'b') end
        end
        local function child() for _ = 1, 5 do process.sleep(0.001) os.rename('a', 'b') end end
        gate()
        local children = { process.spawn(child), process.spawn(child) }
        outer()
        for _, pid in ipairs(children) do process.join(pid) end
        gate()";
    let report = trace(tracer, "vm_syscalls", source);
    #[cfg(target_arch = "x86_64")]
    let (name, number) = ("rename", libc::SYS_rename);
    #[cfg(not(target_arch = "x86_64"))]
    let (name, number) = ("renameat", 38);
    let rename = if tracer == Tracer::Dtrace { name.into() } else { number.to_string() };
    for (function, count) in [("inner", 7), ("outer", 8), ("child", 10)] {
        report.expect("syscalls", &format!("{function}, {rename}"), count);
    }
}

fn vm_offcpu(tracer: Tracer) {
    let source =
        "local function blocked() for _ = 1, 3 do os.execute 'sleep 0.2' coroutine.yield() end end
        local function caller() local task = coroutine.wrap(blocked) task() task() task() end
        gate()
        caller()
        gate()";
    let report = trace(tracer, "vm_offcpu", source);
    report.expect_between("off_cpu_ns", "blocked", 350_000_000, 60_000_000_000);
    report.expect_between("switches", "blocked", 2, 1000);
    report.expect_between("off_cpu_ns", "caller", 0, report.get("off_cpu_ns", "blocked") / 2);
}
