//! `stacks` against `debug.traceback`, on seeded programs that mix every way to make a call.

use harness::{Stock, items};
use serde_json::Value;

use super::{report, start};

on_each_interpreter!(stacks_agree_with_tracebacks);

/// Ways for a function to call `NEXT`, across which every release can yield.
const YIELDABLE: &[&str] = &[
    "local function THIS() NEXT() end",
    "local function THIS(...)\n local n = select('#', ...)\n NEXT(n, ...)\n end",
    "local function THIS() return NEXT() end",
    "local t = {} function t:method_ID() NEXT() end\n local function THIS() t:method_ID() end",
    "local t = { field_ID = NEXT }\n local function THIS() t.field_ID() end",
    "function global_ID() NEXT() end\n local function THIS() global_ID() end",
    "local function THIS()\n for _ = 1, 3 do\n if NEXT() then break end\n end\n end",
    "local t = setmetatable({}, { __call = function() NEXT() end })\n local function THIS() t() end",
    "local function THIS()\n local a = 1\n GAP a = NEXT(a)\n end",
    "local function THIS() assert((loadstring or load) 'local f = ... f()')(NEXT) end",
];

/// The others. The last two go on in a new coroutine.
const NOT_YIELDABLE: &[&str] = &[
    "local function THIS() pcall(NEXT) end",
    "local function THIS() xpcall(error, function() NEXT() end) end",
    "local function THIS() table.sort({ 1, 2 }, function() NEXT() end) end",
    "local function THIS() string.gsub('a', 'a', function() NEXT() end) end",
    "local t = setmetatable({}, { __index = function() NEXT() end })\n local function THIS() t = t.x end",
    "local t = setmetatable({}, { __add = function() NEXT() end })\n local function THIS() t = t + 1 end",
    "local function THIS()\n for _ in function() NEXT() end do end\n end",
    "local function THIS() assert(coroutine.resume(create(function() NEXT() end))) end",
    "local function THIS() coroutine.wrap(function() all[#all + 1] = coroutine.running() NEXT() end)() end",
];

/// `park` prints the traceback of each coroutine that it can name, on the line that then waits.
const PRELUDE: &str = "all = {}
    function create(f) all[#all + 1] = coroutine.create(f) return all[#all] end
    function show(traceback) io.stdout:write(traceback, '\\n\\n') io.stdout:flush() end
    function rest() coroutine.yield() end
    function park()
        for _, co in ipairs(all) do if co ~= coroutine.running() then show(debug.traceback(co)) end end
        show(debug.traceback()) gate() os.exit(0)
    end\n";

/// A block that defines a chain of calls down to `last`, and starts it with `start`.
fn chain(random: &mut fastrand::Rng, steps: &[&str], last: &str, start: &str) -> String {
    // A traceback of Lua 5.1 shows 22 levels.
    const LENGTH: usize = 5;
    let (mut source, mut next) = (String::from("do\n"), last.to_owned());
    for _ in 0..LENGTH {
        let id = random.u32(..).to_string();
        let step = random.choice(steps).unwrap().replace("NEXT", &next).replace("ID", &id);
        next = format!("{}_{id}", if step.contains("return") { "tail" } else { "step" });
        source += &(step.replace("THIS", &next).replace("GAP", &"\n".repeat(300)) + "\n");
    }
    source + &start.replace("FIRST", &next) + "\nend\n"
}

/// A frame's `file:line`, or `[C]`, and its name if it has one.
type Frame = (String, Option<String>);

fn parse(traceback: &str) -> Vec<Frame> {
    let frame = |line: &str| {
        let (place, what) = line.strip_prefix('\t')?.rsplit_once(": ")?;
        let place = if place.starts_with("[builtin") { "[C]" } else { place };
        let name = what.split('\'').nth(1).filter(|name| *name != "?");
        (place != "(tail call)").then(|| (place.to_owned(), name.map(String::from)))
    };
    traceback.lines().filter_map(frame).collect()
}

fn frames_of(coroutine: &Value) -> Vec<Frame> {
    let frame = |frame: &Value| {
        let (file, name) = (frame["file"].as_str().unwrap(), frame["name"].as_str().unwrap());
        let place = if file == "[C]" { file.into() } else { format!("{file}:{}", frame["line"]) };
        (place, Some(name.to_owned()))
    };
    let mut frames = Vec::from_iter(items(&coroutine["frames"]).iter().map(frame));
    if coroutine["status"] == "running" {
        // These are `gate` and its `read`, which came after the traceback.
        frames.drain(..2);
    }
    frames
}

/// A traceback names a function for the variable that its caller used, and `stacks` may know better.
fn is_as_good(ours: &str, theirs: &str) -> bool {
    let last_word = |name: &str| name.rsplit(['.', ':', '_']).next().unwrap().to_owned();
    let is_alias = ["f", "t"].contains(&theirs)
        || ["field_", "tail_"].iter().any(|start| theirs.starts_with(start));
    match ours {
        "<anonymous>" => false,
        "for iterator" => theirs.contains("for "),
        _ => is_alias || last_word(ours) == last_word(theirs),
    }
}

fn agree(ours: &[Frame], theirs: &[Frame]) -> bool {
    let same = |((place, name), (their_place, their_name)): (&Frame, &Frame)| {
        let names = name.as_ref().zip(their_name.as_ref());
        place == their_place && names.is_none_or(|(ours, theirs)| is_as_good(ours, theirs))
    };
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(same)
}

fn stacks_agree_with_tracebacks(lua: Stock) {
    for seed in 0..12 {
        let (mut random, mut source) = (fastrand::Rng::with_seed(seed), PRELUDE.to_owned());
        for _ in 0..4 {
            source += &chain(&mut random, YIELDABLE, "rest", "coroutine.resume(create(FIRST))");
        }
        let steps = [YIELDABLE, NOT_YIELDABLE, NOT_YIELDABLE].concat();
        source += &chain(&mut random, &steps, "park", "coroutine.resume(create(FIRST))");
        let target = start(lua, &source);
        let (printed, report) = (target.stdout(), report(&["stacks"], target.pid()));
        let [process] = items(&report["processes"]) else { panic!("{report:#}") };
        assert!(process["incomplete"].is_null(), "{process:#}");

        // Lua 5.1 has no name for the main coroutine, so it has no traceback.
        let mut ours = Vec::from_iter(items(&process["coroutines"]).iter().map(frames_of));
        for traceback in printed.split_terminator("\n\n") {
            let found = ours.iter().position(|ours| agree(ours, &parse(traceback)));
            ours.remove(found.unwrap_or_else(|| panic!("seed {seed}: {traceback}\n{ours:#?}")));
        }
        let [main] = &ours[..] else { panic!("seed {seed}: {ours:#?}") };
        let line = source.lines().count() - 1;
        assert_eq!(main[1], (format!("main.lua:{line}"), Some("<main>".into())));
    }
}
