//! Running out of memory is a Lua error, after which the program can go on.

use harness::{Output, Run, lua_command, paths};

/// Runs `source` with 200 MB of address space.
fn run_limited(source: &str) -> Output {
    let mut shell = lua_command("sh");
    shell
        .args(["-c", r#"ulimit -v 200000 && exec "$0" -e "$1""#])
        .arg(paths::binary("vmlua"))
        .arg(source)
        .run()
}

#[track_caller]
fn assert_recovers(exhaust: &str) {
    let source = format!(
        "local function exhaust() {exhaust} end
         for _ = 1, 2 do print(pcall(exhaust)) end
         local room = {{}}
         for i = 1, 300000 do room[i] = {{ i }} end
         print(#room)"
    );
    let output = run_limited(&source).success();
    assert!(
        output.stdout == "false\tnot enough memory\nfalse\tnot enough memory\n300000\n",
        "{output}"
    );
}

macro_rules! cases {
    ($($name:ident: $source:literal,)*) => {$(
        #[test]
        fn $name() {
            assert_recovers($source);
        }
    )*};
}

cases! {
    in_an_array: "local t = {} for i = 1, math.maxinteger do t[i] = i end",
    in_a_hash: "local t = {} for i = 1, math.maxinteger do t[i + 0.5] = i end",
    in_small_tables: "local list while true do list = { list, name = 1 } end",
    in_short_strings: "local list for i = 1, math.maxinteger do list = { list, 'key' .. i } end",
    in_closures: "local f while true do local g = f f = function() return g end end",
    in_coroutines: "local list while true do list = { list, coroutine.create(print) } end",
    in_finalizable_objects: "local meta, list = { __gc = type } while true do list = setmetatable({ list }, meta) end",
    in_weak_tables: "local meta, list = { __mode = 'k' } while true do list = { list, setmetatable({ [{}] = 1 }, meta) } end",
    in_a_wide_table_of_tables: "local t = {} for i = 1, math.maxinteger do t[i] = {} end",
    in_ephemerons: "local keys, weak = {}, setmetatable({}, { __mode = 'k' }) for i = 1, math.maxinteger do keys[i] = {} weak[keys[i]] = {} end",
    in_concatenation: "local s = 'x' while true do s = s .. s end",
    in_repetition: "return ('x'):rep(1 << 30)",
    in_joining: "local s = 'x' while true do s = table.concat { s, s } end",
    in_substitution: "local s = ('x'):rep(1 << 20) return s:gsub('.', s)",
    in_formatting: "local s = 'x' while true do s = ('%s%s'):format(s, s) end",
    in_packing: "return string.pack('c1000000000', '')",
    in_dumping: "local list, f = nil, assert(load('return [[' .. ('x'):rep(1e7) .. ']]')) while true do list = { list, string.dump(f) } end",
    in_changing_case: "local list, s = nil, ('x'):rep(3e7) while true do list = { list, s:upper() } end",
    in_a_huge_pattern: "return ('x'):match(('x?'):rep(1e7))",
    in_reading_a_file: "local file <close> = io.open '/dev/zero' return file:read 'a'",
    in_reading_a_line: "for _ in io.lines '/dev/zero' do end",
    in_a_table_constructor: "error(select(2, load('return {' .. ('{ y }, '):rep(5e6) .. '}')), 0)",
    in_a_large_chunk: "error(select(2, load(('x = y + 1 '):rep(8e6))), 0)",
    in_many_functions: "error(select(2, load(('f = function() end '):rep(3e6))), 0)",
    in_a_chunk_without_end: "local s = ('x = 1 '):rep(1e5) error(select(2, load(function() return s end)), 0)",
    in_many_chunks: "local list while true do local f, problem = load 'return 1, 2, 3' list = { list, f or error(problem, 0), f() } end",
}

#[test]
fn an_uncaught_one_is_reported() {
    run_limited("local list while true do list = { list } end")
        .code(1)
        .stderr_has("not enough memory");
}

#[test]
fn garbage_is_collected_before_an_allocation_fails() {
    let source =
        "local kept = ('x'):rep(60e6) for i = 1, 20 do local copy = kept .. i end print 'done'";
    assert_eq!(run_limited(source).success().stdout, "done\n");
}

#[test]
fn a_message_may_quote_a_string_that_fills_the_memory() {
    let source = "local huge = ('x'):rep(120e6)
        for _, call in ipairs { collectgarbage, require, io.open, io.lines, os.remove, loadfile, load } do
          print((pcall(function() assert(call(huge)) end)))
        end";
    assert_eq!(run_limited(source).success().stdout, "false\n".repeat(7));
}
