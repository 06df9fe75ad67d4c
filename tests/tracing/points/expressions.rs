//! An expression cannot change the program, yield or overrun, and neither can what it calls.

use harness::{Need, Run, paths, require, vmtrace};

use super::{at, launch_json, with_main};

/// Each case is a function that the expression calls. The program ends by checking its own state.
const PROGRAM: &str = r#"
local account, list, calls = {balance = 10}, {3, 1, 2}, 0
local long, words = ("x"):rep(8 << 20), ("a b c"):gmatch("%a")
local one = (" "):rep(8 << 20) .. 1
local emptied = {} for i = 1, 300000 do emptied[i] = i end for i = 1, 299999 do emptied[i] = nil end
local caching = setmetatable({}, {__index = function(self, key) self[key] = 1 return 1 end})
local counting = setmetatable({}, {__tostring = function() calls = calls + 1 return "" end})
local looping = setmetatable({}, {__len = function() while true do end end})
local Vector = {}
Vector.__add = function(a, b) return setmetatable({x = a.x + b.x}, Vector) end
Vector.__tostring = function(self) return ("<%d>"):format(self.x) end
Vector.__index = function(_, key) return key .. "?" end
local vector = setmetatable({x = 2}, Vector)
local ring = {} ring.__call = ring setmetatable(ring, ring)
local chain = {} for _ = 1, 1500 do chain = setmetatable({}, {__index = chain}) end
local named = setmetatable({}, {__name = long})
local verbose = setmetatable({}, {__tostring = function() return long end})
local endless = setmetatable({1}, {__tostring = function() while true do end end})
local broken = setmetatable({2}, {__tostring = function() error "no" end})
local continued = ("\x80"):rep(8 << 20)
local cases = {CASES}
math.randomseed(1) local expected = math.random(1 << 40) math.randomseed(1)
local finished = coroutine.wrap(function()
  for _, case in ipairs(cases) do
    local _ = case --@point
  end
  return true
end)()
assert(finished and account.balance == 10 and next(account, "balance") == nil and calls == 0)
assert(table.concat(list) == "312" and next(caching) == nil and getmetatable(account) == nil)
assert(NEW == nil and words() == "a" and math.random(1 << 40) == expected)
"#;

const TABLE: &str = "cannot change a table of the program";
const VARIABLE: &str = "cannot change a variable of the program";
const STEPS: &str = "over its budget of 20000 instructions";
const TIME: &str = "over its budget of 20 ms";
const MEMORY: &str = "over its budget of 1 MiB";

const REFUSED: &[(&str, &str)] = &[
    ("account.balance = 0", TABLE),
    ("NEW = 1", TABLE),
    ("calls = 1", VARIABLE),
    ("return caching.key", TABLE),
    ("return tostring(counting)", VARIABLE),
    ("return ('%s'):format(counting)", VARIABLE),
    ("return ('a'):gsub('a', function() calls = 1 end)", VARIABLE),
    ("pcall(function() calls = 1 end) return 1", VARIABLE),
    ("local _ <close> = setmetatable({}, {__close = function() calls = 1 end})", VARIABLE),
    ("setmetatable({}, {__newindex = account}).balance = 0", TABLE),
    ("rawset(account, 'balance', 0)", TABLE),
    ("setmetatable(account, {})", TABLE),
    ("table.insert(list, 1)", TABLE),
    ("table.sort(list)", TABLE),
    ("table.insert(setmetatable({}, {__newindex = list}), 0)", "needs a plain table"),
    (
        "local t = {2, 1} table.sort(t, function() t[1] = nil return setmetatable(t, {__newindex = list}) end)",
        "'table.sort' needs a plain table",
    ),
    ("return #setmetatable({}, {__len = words})", "cannot change an iterator"),
    ("for _ in table.insert, list, 1 do end", TABLE),
    ("table.sort({list, list}, table.insert)", TABLE),
    ("return ('a'):gsub('a', print)", "cannot call 'print'"),
    ("table.move({0}, 1, 1, 1, list)", "cannot call 'table.move'"),
    ("setmetatable({}, {__gc = function() calls = 1 end})", "has '__gc'"),
    ("words()", "cannot change an iterator"),
    ("math.random()", "cannot call 'math.random'"),
    ("os.time({year = 2000, month = 1, day = 1})", "cannot call 'os.time'"),
    ("coroutine.yield()", "cannot call 'coroutine.yield'"),
    ("pcall(os.exit, 3)", "cannot call 'os.exit'"),
    ("print('heard')", "cannot call 'print'"),
    ("debug.setlocal(1, 1, 0)", "cannot call 'debug.setlocal'"),
    ("collectgarbage()", "cannot call 'collectgarbage'"),
    ("load('NEW = 1')()", "cannot call 'load'"),
    ("return #looping", STEPS),
    ("while true do pcall(function() while true do end end) end", STEPS),
    ("local function f() return 1 + f() end f()", "over its budget"),
    ("return ('a'):rep(40):find(('a?'):rep(40) .. ('a'):rep(40) .. 'b')", STEPS),
    ("return ('a'):rep(3000):gsub('.-.-.-b', '')", STEPS),
    ("for _ in ('('):rep(50000):gmatch('%b()') do end", STEPS),
    ("return ('a'):rep(10000):gsub('', ('%0'):rep(100000))", STEPS),
    ("return select(one, 1)", STEPS),
    ("for _ = one, 0 do end", STEPS),
    ("return ('x'):sub(one)", STEPS),
    ("return pcall(string.rep, 'x', one)", STEPS),
    ("ring()", STEPS),
    ("return pcall(ring)", STEPS),
    ("return setmetatable({}, {__add = ring}) + 1", STEPS),
    ("return ('a'):rep(100):gsub('.', chain)", STEPS),
    ("return table.unpack(chain, 1, 100)", STEPS),
    ("return chain[long:sub(1, 10000)]", STEPS),
    ("return ('%.1s'):format(verbose)", STEPS),
    ("return utf8.codes('')(continued, 1)", STEPS),
    ("return tostring(named)", MEMORY),
    ("return named + 1", "xxx value"),
    ("local function again(...) return again(...) end again(long:byte(1, 14000))", TIME),
    ("return long:upper()", STEPS),
    ("return long:byte(1, -1)", STEPS),
    ("return table.unpack({}, 1, 900000)", STEPS),
    ("return next(emptied)", STEPS),
    ("local t = {} setmetatable(t, {__call = t})()", STEPS),
    ("return ('x'):rep(1 << 30)", MEMORY),
    ("return long .. long", MEMORY),
    ("return long:sub(2)", MEMORY),
    ("return table.concat({long, long})", MEMORY),
    ("return string.pack('c2000000000', '')", MEMORY),
    ("return ('x'):rep(100):gsub('x', {x = long})", MEMORY),
    ("local s = 'x' while true do s = s .. s end", MEMORY),
    ("return account.missing.field", "attempt to index a nil value (field 'missing')"),
    ("error({})", "error object is a table"),
];

const ALLOWED: &[(&str, &str)] = &[
    ("return vector + vector", "<4>"),
    ("return vector.missing", "missing?"),
    ("return counting", "{}"),
    ("return {endless, broken, counting, vector}", "{{1}, {2}, {}, <2>}"),
    (
        "return setmetatable({}, {__call = setmetatable({}, {__call = function() return 7 end})})()",
        "7",
    ),
    ("return #long .. long:sub(1, 3) .. long:byte(-1)", "8388608xxx120"),
    ("return ('GET /a/b HTTP/1.1'):match('^%u+ (%S+)')", "/a/b"),
    ("return ('a-b'):gsub('%a', string.upper)", "A-B"),
    (
        "local t = {} for w in ('b a'):gmatch('%a') do table.insert(t, w) end table.sort(t) return table.concat(t)",
        "ab",
    ),
    (
        "local sum = 0 local function add(n) sum = sum + n end for _, n in pairs(list) do add(n) end return sum",
        "6",
    ),
    ("return select(2, pcall(error, 'caught', 0))", "caught"),
    ("return math.floor('2.5' + 1) .. utf8.char(233)", "3é"),
];

#[test]
fn each_case_is_refused_or_allowed_and_the_program_is_unchanged() {
    require!(Need::Bpf);
    let cases = REFUSED.iter().chain(ALLOWED).map(|(body, _)| format!("function() {body} end,\n"));
    let source = PROGRAM.replace("CASES", &cases.collect::<String>());
    let lines = launch_json(&with_main(&source), &["log", &at(&source, "point"), "case()"]);
    assert_eq!(lines.len(), REFUSED.len() + ALLOWED.len() + 1);
    for ((body, reason), event) in REFUSED.iter().zip(&lines) {
        assert!(
            event["error"].as_str().is_some_and(|error| error.contains(reason)),
            "{body}: {event}"
        );
    }
    for ((body, value), event) in ALLOWED.iter().zip(&lines[REFUSED.len()..]) {
        assert_eq!(event["values"][0], *value, "{body}: {event}");
    }
    assert_eq!(lines[lines.len() - 1]["errors"], REFUSED.len());
}

#[test]
fn taking_a_length_leaves_the_programs_own_lengths_alone() {
    require!(Need::Bpf);
    let source = "math.randomseed(7)
        for _ = 1, 300 do
          local t = {}
          for i = 1, 16 do t[i] = i end
          for _ = 1, 20 do
            t[math.random(16)] = math.random(3) == 1 and 'x' or nil --@store
          end
          io.write(#t, ' ')
        end";
    let scratch = with_main(source);
    let plain = harness::vmlua().current_dir(scratch.path()).arg("main.lua").run().success();
    for length in ["#t", "rawlen(t)", "table.unpack(t)", "pcall(table.concat, t)"] {
        let traced = super::launch(&scratch, &["count", &at(source, "store"), "--if", length]);
        assert_eq!(traced.success().stdout, plain.stdout, "{length}");
    }
}

#[test]
fn no_c_code_runs() {
    require!(Need::Bpf, Need::LuaModule("socket"));
    let source = "local socket = require 'socket'
        local connection = socket.tcp()
        for _, case in ipairs {function() return {connection} end, socket.gettime} do
          local _ = case --@point
        end";
    let lines = launch_json(&with_main(source), &["log", &at(source, "point"), "case()"]);
    assert!(
        lines[0]["values"][0].as_str().unwrap().starts_with("{tcp{master}: 0x"),
        "{}",
        lines[0]
    );
    assert_eq!(lines[1]["error"], "an expression cannot call a C function");
}

#[test]
fn hooks_handlers_and_pending_values_are_undisturbed() {
    require!(Need::Bpf);
    let source = r##"
        local function deep(n) if n > 0 then return 1 + deep(n - 1) end return 0 end
        local function three() return 1, 2, 3 end
        local function count() return select("#", three()
          ), #{three()
          } --@pending
        end
        local events = 0
        debug.sethook(function() events = events + 1 end, "crl", 1)
        local ok, first, second = xpcall(count, print)
        debug.sethook()
        print(ok, first, second, events, count())"##;
    let scratch = with_main(source);
    let plain = harness::vmlua().current_dir(scratch.path()).arg("main.lua").run().success();
    // It makes the stack move, and then fails.
    let condition =
        "(function(f) return f(f, 500) end)(function(f, n) return n > 0 and 1 + f(f, n - 1) end)";
    let traced = super::launch(
        &scratch,
        &["count", &at(source, "pending"), "main.lua:4", "--if", condition],
    );
    assert_eq!(traced.success().stdout, plain.stdout);
    assert!(
        scratch.read("report").contains("arithmetic on a boolean"),
        "{}",
        scratch.read("report")
    );
}

#[test]
fn its_garbage_is_collected_in_a_program_that_makes_none() {
    require!(Need::Bpf);
    let source =
        "for i = 1, 20000 do\n  local _ = i --@body\nend assert(collectgarbage('count') < 20000)";
    let arguments = ["log", &at(source, "body"), "#(('x'):rep(10000) .. i)", "--hist"];
    assert_eq!(launch_json(&with_main(source), &arguments)[0]["count"], 20000);
}

#[test]
fn it_survives_a_collection_at_every_safepoint() {
    require!(Need::Bpf);
    let source =
        "for i = 1, 100 do\n  local t = {i .. ''}\n  assert(t[1] == tostring(i)) --@body\nend";
    let scratch = with_main(source);
    let mut command = vmtrace();
    command.current_dir(scratch.path()).env("VMLUA_GC_STRESS", "1");
    command.args(["log", &at(source, "body"), "{t, 'constant ' .. i}", "--"]);
    let output = command.arg(paths::binary("vmlua")).arg("main.lua").run().success();
    output.stdout_has(r#"{{"100"}, "constant 100"}"#).stdout_has("100 shown");
}
