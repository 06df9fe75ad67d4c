//! What following forks adds to each fork, from its start to its exit.

use harness::{Need, Scratch, paths, vmlua, vmtrace};

use crate::Bench;
use crate::measure::{Sample, interleaved_by};
use crate::report::Goal;

const COMMANDS: [&[&str]; 4] =
    [&["latency"], &["count", "forks.lua:2"], &["profile"], &["account"]];

pub fn run(bench: &mut Bench) {
    if !bench.report.has("forks", &[Need::Bpf, Need::Program("cc")]) {
        return;
    }
    let scratch = Scratch::new();
    let source = format!(
        "local function work()
            return
        end
        local unix, forks = {}, 500
        local began = unix.now()
        for _ = 1, forks do
            if unix.fork() == 0 then for _ = 1, 100 do work() end os.exit(0) end
            unix.wait()
        end
        print((unix.now() - began) / forks * 1e3)",
        scratch.unix_module()
    );
    let program = scratch.write("forks.lua", source);
    let milliseconds =
        |sample: &Sample| *sample.numbers().last().expect("the program prints its time");
    for arguments in COMMANDS {
        let mut commands = [vmlua(), vmtrace()];
        commands[1].args(arguments).args(["-o", "/dev/null", "--"]).arg(paths::binary("vmlua"));
        commands.iter_mut().for_each(|command| _ = command.arg(&program));
        let [plain, traced] =
            interleaved_by(bench.runs, commands, milliseconds).map(|run| milliseconds(&run));
        println!("{}: a fork takes {plain:.2} ms alone, and {traced:.2} ms traced", arguments[0]);
        let what = format!("{}: added to each fork", arguments[0]);
        bench.report.target(&what, traced - plain, " ms", Goal::AtMost(2.0));
    }
}
