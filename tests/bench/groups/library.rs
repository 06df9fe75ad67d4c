//! The drop-in library beside Debian's, in the same hosts.

use harness::{Host, Library, Need, Server};

use super::awfy;
use crate::Bench;
use crate::measure::{Sample, cpu_nanoseconds, geometric_mean, interleaved};
use crate::report::Goal;

const BOTH: [Library; 2] = [Library::Stock, Library::Ours];

pub fn run(bench: &mut Bench) {
    if !bench.report.has("library", &[Need::Program("cc")]) {
        return;
    }
    let host = Host::build("costs");
    let compare = |bench: &Bench, arguments: &[&str]| -> [Sample; 2] {
        interleaved(bench.runs, BOTH.map(|library| host.command(library, arguments)))
    };
    for (scenario, count, what) in [
        ("c_to_lua", "3000000", "calls from C to Lua"),
        ("lua_to_c", "5000000", "calls from Lua to C"),
        ("resumes", "3000000", "resumes from C"),
        ("bare_states", "40000", "making and closing a state"),
        ("opened_states", "5000", "making, opening and closing a state"),
    ] {
        if bench.wants(scenario) {
            let [stock, ours] = compare(bench, &[scenario, count]).map(|run| run.cpu_seconds);
            bench.report.target(&format!("time of {what}"), ours / stock, "x", Goal::AtMost(1.0));
        }
    }
    if bench.wants("idle_states") {
        let [one, many] = ["1", "10001"].map(|count| compare(bench, &["idle_states", count]));
        let [stock, ours] = [0, 1].map(|side| (many[side].peak_bytes - one[side].peak_bytes) / 1e7);
        println!("idle state: {ours:.1} KB against {stock:.1} KB");
        bench.report.target("memory of an idle state", ours / stock, "x", Goal::AtMost(1.25));
    }
    if bench.wants("haproxy") && bench.report.has("library/haproxy", &[Need::Servers]) {
        haproxy(bench);
    }
    for (case, count, what) in [("awfy", "0", "no hook"), ("hooked", "10000", "count hook")] {
        if bench.wants(case)
            && let Some(folder) = awfy::folder(bench)
        {
            let speeds = awfy::PROGRAMS.map(|(name, iterations, size)| {
                let [iterations, size] = [iterations, size].map(|number| number.to_string());
                let commands = BOTH.map(|library| {
                    let mut command = host.command(
                        library,
                        &["script", count, "harness.lua", name, &iterations, &size],
                    );
                    command.current_dir(&folder);
                    command
                });
                let [stock, ours] = interleaved(bench.runs, commands).map(|run| run.cpu_seconds);
                stock / ours
            });
            println!("{what}: {speeds:.2?}");
            let what = format!("Are We Fast Yet, {what}, geometric mean");
            bench.report.target(&what, geometric_mean(&speeds), "x", Goal::AtLeast(1.8));
        }
    }
}

/// The two servers take turns at short bursts of requests, and each one's cheapest burst counts.
fn haproxy(bench: &mut Bench) {
    const REQUESTS: usize = 100;
    let servers = BOTH.map(|library| Server::haproxy(library, ""));
    let mut best = [f64::INFINITY; 2];
    for _ in 0..bench.runs * 5 {
        for (server, best) in servers.iter().zip(&mut best) {
            let before = cpu_nanoseconds(server.pid());
            (0..REQUESTS).for_each(|_| assert_eq!(server.get("/catalog/300").0, 200));
            *best = best.min((cpu_nanoseconds(server.pid()) - before) / REQUESTS as f64);
        }
    }
    println!("HAProxy: {:.0} us a request against {:.0} us", best[1] / 1e3, best[0] / 1e3);
    bench.report.target("CPU for a request to HAProxy", best[1] / best[0], "x", Goal::AtMost(0.6));
}
