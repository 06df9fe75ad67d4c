//! Paths, totals and the census.

use harness::{Target, items, vmlua};

use super::{assert_within, heap_of, look, look_after, number, paths_over};

const BIG: &str = "local function big() return ('x'):rep(1000000) end";

#[test]
fn each_kind_of_reference_is_named_as_lua_would() {
    let cases = [
        ("a = { b = { big() } }", "a.b[1]"),
        ("a = { ['two words'] = big() }", r#"a["two words"]"#),
        ("a = { [true] = { [0.5] = big() } }", "a[true][0.5]"),
        ("_G['end'] = big()", r#"_G["end"]"#),
        ("package.loaded['app.db'] = { pool = big() }", r#"package.loaded["app.db"].pool"#),
        ("do local kept = big() function f() return kept end end", "f > upvalue kept"),
        ("a = setmetatable({}, { secret = big() })", "a > metatable.secret"),
        ("a = { [{ name = big() }] = true }", "a > key.name"),
        ("debug.getregistry().hidden = big()", "registry.hidden"),
        ("debug.setmetatable(0, { unit = big() })", "metatable of numbers.unit"),
        (
            "local function work() local body = big() coroutine.yield() end
            task = coroutine.create(work) coroutine.resume(task)",
            "task > work main.lua:1 > local body",
        ),
    ];
    for (source, path) in cases {
        let report = look_after(&format!("{BIG} {source}"));
        assert_eq!(paths_over(&report, 1e6), [path], "{report:#}");
    }
}

#[test]
fn weak_references_hold_nothing() {
    let report = look_after(&format!(
        "{BIG} collectgarbage 'stop'
        local function weak(mode, entries) return setmetatable(entries, {{ __mode = mode }}) end
        local function fill()
            owner = {{ of = {{ deep = {{ body = big() }} }} }}
            near = weak('v', {{ owner.of.deep, {{ big() }} }})
            local dead = {{}}
            key = {{}}
            notes = weak('k', {{ [dead] = {{ dead, big() }}, [key] = {{ text = big() }} }})
        end
        coroutine.wrap(fill)()"
    ));
    let mut paths = paths_over(&report, 1e6);
    paths.sort_unstable();
    assert_eq!(paths, ["key > value in a weak-keyed table.text", "owner.of.deep.body"]);
    assert_within(5.0, number(&report["total_bytes"]), 2e6);
}

#[test]
fn a_chain_and_a_million_siblings_are_one_row_each() {
    let report = look_after(
        "app = { state = { rows = {} } }
        for i = 1, 1000000 do app.state.rows[i] = {} end
        for i = 1, 200000 do log = { next = log, line = i } end",
    );
    assert_eq!(paths_over(&report, 1e5), ["app.state.rows", "log"], "{report:#}");
    assert_eq!(report["holders"][0]["entries"], 1_000_000);
    assert_within(0.1, number(&report["holders"][1]["entries"]), 200_000.0);
}

#[test]
fn totals_are_within_five_percent_of_the_collectors_count() {
    let makers = [
        ("table", "{}"),
        ("table", "{ i, i, x = i }"),
        (
            "table",
            "(function() local t = {} for j = 1, i % 40 do t[j], t[-j] = j, j end return t end)()",
        ),
        ("string", "'s' .. i"),
        ("string", "('x'):rep(i % 900) .. i"),
        ("function", "function() return i end"),
        ("thread", "coroutine.create(print)"),
        ("code", "load('return ' .. i)"),
        ("userdata", "(function() local f = io.open('main.lua') f:close() return f end)()"),
    ];
    for (kind, maker) in makers {
        let target = Target::start(&format!(
            "kept = {{}} for i = 1, 10000 do kept[i] = {maker} end
            collectgarbage() collectgarbage() print(collectgarbage 'count' * 1024) io.flush() gate()"
        ));
        let (report, counted) = (look(target.pid()), target.stdout().trim().parse().unwrap());
        assert_within(5.0, number(&report["total_bytes"]), counted);
        let types = items(&report["types"]);
        assert_eq!(
            types.iter().map(|row| number(&row["bytes"])).sum::<f64>(),
            report["total_bytes"]
        );
        let row = types.iter().find(|row| row["type"] == kind).expect(kind);
        assert_within(5.0, number(&row["count"]), 10_000.0);
    }
}

#[test]
fn hostile_keys_stay_text_and_the_report_fits() {
    let target = Target::start(&format!(
        r#"{BIG} a = {{ ['\27[2J\n"\255\u{{202e}}'] = big(), [('long '):rep(50)] = big() }} gate()"#
    ));
    let report = heap_of(target.pid(), &[]).stdout;
    for line in report.lines() {
        let is_safe = !line.contains(|letter: char| letter.is_control() || letter == '\u{202e}');
        assert!(is_safe && line.chars().count() <= 80, "{report}");
    }
    assert!(report.contains(r#"a["\x1b[2J\x0a\x22\xff"#) && report.contains("...]"), "{report}");
}

#[test]
fn the_switch_for_expressions_withholds_the_contents_of_strings() {
    let mut lua = vmlua();
    lua.env("VMLUA_TRACE_EXPRESSIONS", "off");
    let source =
        format!("{BIG} sessions = {{ ['pass' .. 'word'] = {{ big(), 'hunter' .. 2 }} }} gate()");
    let target = Target::start_with(lua, &source);
    for format in ["text", "json", "svg", "heapsnapshot"] {
        let report = heap_of(target.pid(), &["--format", format]).stdout_has("sessions").stdout;
        assert!(!report.contains("password") && !report.contains("hunter2"), "{report}");
    }
}

#[test]
fn a_tree_and_a_record_around_a_collection_count_what_they_hold() {
    let tree = "local function tree(depth)
            return depth == 0 and {} or { left = tree(depth - 1), right = tree(depth - 1) }
        end
        kept = tree(13)";
    let recently_used = "kept = { map = {} }
        for i = 1, 16383 do
            local entry = { value = ('x'):rep(100) .. i, next = kept.head }
            if kept.head then kept.head.previous = entry else kept.tail = entry end
            kept.head, kept.map[i] = entry, entry
        end";
    for source in [tree, recently_used] {
        let report = look_after(source);
        assert_eq!(report["holders"][0]["path"], "kept");
        assert_within(1.0, number(&report["holders"][0]["entries"]), 16383.0);
    }
}
