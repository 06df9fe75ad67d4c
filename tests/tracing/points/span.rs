//! How `vmtrace span` pairs its lines.

use harness::{Need, Vmtrace, require};

use super::at;

const MILLISECOND: u64 = 1_000_000;

#[test]
fn interleaved_coroutines_do_not_mix() {
    require!(Need::Bpf);
    let source = "
        local function serve(fails)
          coroutine.yield() --@start
          assert(not fails)
          return --@end
        end
        local function start(fails) local c = coroutine.create(serve) coroutine.resume(c, fails) return c end
        local slow, waiting = start(), {}
        require('process').sleep(0.4)
        for i = 1, 100 do waiting[i] = start(i % 10 == 0) end
        for i = 1, 97 do coroutine.resume(waiting[i]) end
        coroutine.resume(slow)";
    let report = Vmtrace::json(&["span", &at(source, "start"), &at(source, "end")], source);
    let row = &report["rows"][0];
    assert_eq!([&row["count"], &report["unfinished"], &report["open"][0]["count"]], [89, 12, 12]);
    // Only the first spans the sleep, however long the rest take.
    let (longest, typical) = (row["max_ns"].as_u64().unwrap(), row["p50_ns"].as_u64().unwrap());
    assert!(longest >= 390 * MILLISECOND && typical < longest - 300 * MILLISECOND, "{row}");
    assert_eq!(super::items(&row["buckets"]).last().unwrap()["count"], 1);
}

#[test]
fn recursion_nests_and_a_line_can_pair_with_itself() {
    require!(Need::Bpf);
    let source = "
        local function walk(depth)
          if depth > 0 then walk(depth - 1) walk(depth - 1) end --@start
          return --@end
        end
        walk(5)";
    let (start, end) = (at(source, "start"), at(source, "end"));
    for (first, second, expected) in [(&start, &end, [63, 0, 0]), (&end, &end, [62, 1, 1])] {
        let report = Vmtrace::json(&["span", first, second], source);
        let found = [&report["rows"][0]["count"], &report["unfinished"], &report["before_attach"]];
        assert_eq!(found, expected, "{report}");
    }
}

#[test]
fn a_key_pairs_across_processes() {
    require!(Need::Bpf);
    let source = "
        local process = require 'process'
        local function serve()
          for request in function() return process.receive() end do
            if request == 'stop' then return end
            local _ = request --@end
          end
        end
        local servers = {process.spawn(serve), process.spawn(serve), process.spawn(serve)}
        for id = 1, 500 do
          if id > 7 then process.send(servers[id % 3 + 1], {id = 'r' .. id}) end --@start
        end
        process.send(servers[1], {id = 'unknown'}) process.send(servers[1], {})
        for _, server in ipairs(servers) do process.send(server, 'stop') assert(process.join(server)) end";
    let (start, end) = (at(source, "start"), at(source, "end"));
    let report = Vmtrace::json(
        &["span", &start, &end, "--key", "'r' .. id", "--end-key", "request.id"],
        source,
    );
    assert_eq!(report["rows"][0]["count"], 493);
    assert_eq!(["unfinished", "before_attach", "errors"].map(|field| &report[field]), [7, 1, 1]);

    let text = Vmtrace::report(&["span", &start, &end], source);
    assert!(text.contains("Unfinished: 500.") && text.contains("--key"), "{text}");
}

#[test]
fn a_span_from_a_loop_times_all_of_it_unless_it_ends_inside() {
    require!(Need::Bpf);
    let loops = [
        "for _ = 1, 4 do --@start\n sleep(0.005) --@body\n end",
        "for _ in ipairs {1, 2, 3, 4} do --@start\n sleep(0.005) --@body\n end",
        "local n = 0\n while n < 4 do --@start\n n = n + 1 --@body\n if n > 0 then sleep(0.005) end end",
        "local n = 0 repeat\n n = n + 1 --@start\n sleep(0.005) --@body\n until n == 4",
    ];
    for text in loops {
        let source = format!(
            "local sleep = require('process').sleep
            local function run()\n {text}\n return --@end\n end
            for _ = 1, 3 do run() end"
        );
        let span =
            |end| Vmtrace::json(&["span", &at(&source, "start"), &at(&source, end)], &source);
        let (whole, turns) = (span("end"), span("body"));
        assert_eq!([&whole["rows"][0]["count"], &whole["unfinished"]], [3, 0], "{text}");
        assert!(whole["rows"][0]["p50_ns"].as_u64().unwrap() > 15 * MILLISECOND, "{text}: {whole}");
        assert_eq!(turns["rows"][0]["count"], 12, "{text}");
    }
}
