//! `vmtrace timeline`.

use std::collections::{BTreeMap, BTreeSet};

use harness::{Need, Run, Scratch, Target, Vmtrace, items, paths, require, vmlua, vmtrace};
use serde_json::{Value, json};

/// A trace, which has been checked to nest.
struct Trace {
    report: Value,
    /// The name of each track, by its `tid`.
    tracks: BTreeMap<u64, String>,
}

fn span(slice: &Value) -> (f64, f64) {
    let start = slice["ts"].as_f64().unwrap();
    (start, start + slice["dur"].as_f64().unwrap())
}

impl Trace {
    #[track_caller]
    fn parse(text: &str) -> Self {
        let report: Value = serde_json::from_str(text).unwrap();
        let (mut tracks, mut open) = (BTreeMap::new(), BTreeMap::<_, Vec<f64>>::new());
        for event in items(&report["traceEvents"]) {
            let tid = event["tid"].as_u64().unwrap();
            if event["name"] == "thread_name" {
                tracks.insert(tid, event["args"]["name"].as_str().unwrap().to_owned());
            } else if event["ph"] == "X" {
                let ((start, end), open) = (span(event), open.entry(tid).or_default());
                while open.pop_if(|outer_end| *outer_end <= start).is_some() {}
                assert!(
                    start >= 0.0 && open.last().is_none_or(|outer_end| end <= *outer_end),
                    "{event}"
                );
                open.push(end);
            }
        }
        Self { report, tracks }
    }

    fn of(arguments: &[&str], source: &str) -> Self {
        Self::parse(&Vmtrace::report(&[&["timeline"], arguments].concat(), source))
    }

    fn events(&self, phase: &str) -> impl Iterator<Item = &Value> {
        items(&self.report["traceEvents"]).iter().filter(move |event| event["ph"] == phase)
    }

    /// The slices whose names start with this.
    fn slices(&self, start: &str) -> Vec<&Value> {
        self.events("X")
            .filter(|slice| slice["name"].as_str().unwrap().starts_with(start))
            .collect()
    }

    /// The first words of the slices that hold this one, and of itself.
    fn path(&self, inner: &Value) -> String {
        let holds = |outer: &&Value| {
            outer["tid"] == inner["tid"]
                && span(outer).0 <= span(inner).0
                && span(inner).1 <= span(outer).1
        };
        let names = self.events("X").filter(holds).map(|slice| slice["name"].as_str().unwrap());
        Vec::from_iter(names.filter_map(|name| name.split(' ').next())).join(" ")
    }

    fn paths(&self, start: &str) -> Vec<String> {
        self.slices(start).into_iter().map(|slice| self.path(slice)).collect()
    }

    fn notes(&self) -> String {
        self.report["notes"].to_string()
    }
}

fn attach(arguments: &[&str], target: &Target) -> Vmtrace {
    Vmtrace::attach(&[&["timeline", "-o", "-"], arguments].concat(), target.pid())
}

#[test]
fn slices_nest_through_errors_tail_calls_and_yields() {
    require!(Need::Bpf);
    let source = "
        local trace = require 'trace'
        local function f_fail() error({code = 503}) end
        local function f_inner() f_fail() end
        local function f_last() trace.event('label', '\\27\"}', 7) collectgarbage() end
        local function f_tail() return f_last() end
        local function f_loop(n) if n > 1 then return f_loop(n - 1) end end
        local function f_wait() coroutine.yield() end
        local function f_body() f_wait() f_wait() end
        local function f_outer()
          pcall(f_inner) f_tail() f_loop(100) load('return')
          local co = coroutine.create(f_body)
          coroutine.resume(co) coroutine.resume(co) coroutine.close(co)
          os.exit(0)
        end
        f_outer()";
    let trace = Trace::of(&["-f", "f_*"], source);
    assert_eq!(trace.paths("error raised"), ["f_outer f_inner f_fail error"]);
    assert_eq!(trace.paths("label"), ["f_outer f_tail f_last label"]);
    assert!(trace.paths("GC full").contains(&"f_outer f_tail f_last GC".to_owned()));
    assert_eq!(trace.paths("f_loop"), ["f_outer f_loop"; 100]);
    assert_eq!(trace.paths("yielded"), ["f_body f_wait yielded"; 2]);
    assert!(trace.paths("compile").contains(&"f_outer compile".to_owned()));
    let endings =
        ["f_inner", "f_body main", "f_outer"].map(|name| &trace.slices(name)[0]["args"]["ended"]);
    assert_eq!(endings, ["error", "closed", "not yet"]);
    assert_eq!(
        trace.slices("error raised")[0]["args"],
        json!({"file": "main.lua", "line": 3, "message": "{code = 503}"})
    );
    assert_eq!(trace.slices("label")[0]["args"], json!({"text": "\x1b\"}", "number": 7}));
    let tracks = Vec::from_iter(trace.tracks.values());
    assert_eq!(
        tracks,
        ["scheduler (worker 1)", "<main> (process 1)", "f_body (process 1, coroutine 2)"]
    );
}

#[test]
fn every_message_of_the_example_has_its_arrow() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let mut command = vmtrace();
    command
        .current_dir(scratch.path())
        .args(["timeline", "-o", "trace", "--"])
        .arg(paths::binary("vmlua"));
    command
        .arg(paths::root().join("examples/service.lua"))
        .arg("5")
        .run()
        .success()
        .stderr_has("Wrote ");
    let trace = Trace::parse(&scratch.read("trace"));
    let place = |event: &Value| format!("{} {}", event["tid"], event["ts"]);
    let ends =
        |phase| BTreeMap::from_iter(trace.events(phase).map(|end| (end["id"].as_u64(), end)));
    let (starts, finishes) = (ends("s"), ends("f"));
    // Each of 40 requests takes five messages.
    assert_eq!([starts.len(), finishes.len(), trace.slices("receive").len()], [200; 3]);
    for (ends, name) in [(&starts, "send"), (&finishes, "receive")] {
        let slices = BTreeSet::from_iter(trace.slices(name).into_iter().map(place));
        assert_eq!(BTreeSet::from_iter(ends.values().map(|end| place(end))), slices);
    }
    assert!(starts.iter().all(|(id, start)| start["ts"].as_f64() <= finishes[id]["ts"].as_f64()));
    assert_eq!([trace.slices("quote ").len(), trace.slices("spawn").len()], [40, 14]);
    assert!(trace.paths("sleeping").iter().any(|it| it.ends_with("commit process.sleep sleeping")));
    assert!(
        trace.tracks.values().any(|name| name.starts_with("ledger (")) && trace.report["lost"] == 0
    );
}

#[test]
fn a_flight_recorder_writes_when_a_call_passes_the_threshold() {
    require!(Need::Bpf);
    let source = "local process, trace = require 'process', require 'trace'
        local function handle(seconds) process.sleep(seconds) end
        gate()
        trace.event('old') process.sleep(2.2) trace.event('recent') handle(0) handle(0.5)
        gate()";
    let mut target = Target::start(source);
    let tracer = attach(&["-f", "handle", "--last", "2s", "--over", "500ms"], &target);
    target.open_gate();
    let trace = Trace::parse(&tracer.finish().stdout);
    assert_eq!(["old", "recent", "handle"].map(|name| trace.slices(name).len()), [0, 1, 2]);
    assert!(trace.notes().contains("handle main.lua:2 passed --over"), "{}", trace.notes());
    assert_eq!(trace.report["duration_ns"], 2_000_000_000);
}

#[test]
fn a_call_that_hangs_pulls_the_trigger() {
    require!(Need::Bpf);
    let mut target = Target::start("local function handle() gate() end gate() handle()");
    let tracer = attach(&["-f", "handle", "--last", "300ms", "--over", "10ms"], &target);
    target.advance();
    assert_eq!(
        Trace::parse(&tracer.finish().stdout).slices("handle")[0]["args"]["ended"],
        "not yet"
    );
}

#[test]
fn the_number_of_events_is_bounded() {
    require!(Need::Bpf);
    let source = "local trace = require 'trace'
        local function all() for i = 1, 5000 do trace.event('e', '', i) end end all()";
    for (last, number, note) in
        [(&[][..], 1, "the first"), (&["--last", "1000s"], 5000, "the last")]
    {
        let trace = Trace::of(&[&["-f", "all", "--max-events", "100"], last].concat(), source);
        let events = Vec::from_iter(trace.events("X").filter(|slice| slice["cat"] == "user"));
        assert!(
            (90..=100).contains(&events.len())
                && events.iter().any(|it| it["args"]["number"] == number)
        );
        assert!(
            trace.slices("all").len() == 1 && trace.notes().contains(note),
            "{}",
            trace.notes()
        );
    }
}

#[test]
fn a_loss_is_counted_and_marked() {
    require!(Need::Bpf);
    const CALLS: u64 = 1_000_000;
    let source = format!("local function f() end gate() for _ = 1, {CALLS} do f() end gate()");
    let (mut target, scratch) = (Target::start(&source), Scratch::new());
    let file = scratch.path().join("trace");
    let arguments = [
        "timeline",
        "-f",
        "f",
        "--last",
        "1000s",
        "--max-events",
        "2000",
        "-o",
        file.to_str().unwrap(),
    ];
    let mut tracer = Vmtrace::attach(&arguments, target.pid());
    tracer.signal(libc::SIGSTOP);
    target.advance();
    tracer.signal(libc::SIGCONT);
    tracer.interrupt().stderr_has("Slices named LOST");
    let trace = Trace::parse(&scratch.read("trace"));
    let [gap] = trace.slices("LOST")[..] else { panic!("{}", trace.notes()) };
    assert_eq!(gap["args"]["count"], trace.report["lost"]);
    assert!((CALLS / 4..CALLS / 2).contains(&gap["args"]["count"].as_u64().unwrap()), "{gap}");
}

#[test]
fn a_vm_that_withholds_values_shows_no_text() {
    require!(Need::Bpf);
    let mut lua = vmlua();
    lua.env("VMLUA_TRACE_EXPRESSIONS", "off");
    let source = "local process = require 'process'
        gate() require 'trace'.event('label', 'secret') process.join(process.spawn(error, 'secret'))";
    let mut target = Target::start_with(lua, source);
    let tracer = attach(&["--no-calls"], &target);
    target.succeed();
    let text = tracer.finish().stdout;
    assert!(
        text.matches("(withheld)").count() == 3
            && !text.contains("secret")
            && !text.contains(r#""call""#),
        "{text}"
    );
}

#[test]
fn mistakes_and_an_empty_trace_say_why() {
    require!(Need::Bpf);
    vmtrace().args(["timeline", "-p", "1"]).run().code(2).stderr_has("-o FILE");
    let arguments = ["timeline", "-o", "-", "-f", "f", "--last", "1ms", "--over", "1s", "-p", "1"];
    vmtrace().args(arguments).run().code(2).stderr_has("would not fit");
    let target = Target::start("gate()");
    let output = attach(&["-f", "none"], &target)
        .interrupt()
        .stderr_has("blocked or stopped")
        .stderr_has("matched no");
    assert!(Trace::parse(&output.stdout).notes().contains("Nothing happened"));
}

#[test]
fn speedscope_reads_the_timeline() {
    require!(Need::Bpf, Need::Program("chromium"));
    let source = "local function body() coroutine.yield() end coroutine.wrap(body)()";
    let report = Vmtrace::report(&["timeline"], source);
    let Some(page) = crate::profile_formats::in_speedscope(&report) else { return };
    assert!(page.contains("worker 1") && page.contains("body (process 1, coroutine 2)"), "{page}");
}
