//! Turns any bytes into a Lua program. Each byte picks one production of a grammar, so a small
//! change of the input is a small change of the program.
//!
//! In a production, `$` and a letter stands for another symbol. The variables are few and fixed, so
//! that the parts of a program work on each other's values. `prelude.lua` defines the helpers.

/// How deep symbols may nest. Below that, and when the bytes run out, each takes its first production.
const MAX_DEPTH: usize = 12;

const BLOCK: &[&str] = &["", "$s", "$s $s", "$s $s $s", "$s $s $s $s $s"];

const STATEMENT: &[&str] = &[
    "$v = $e;",
    "$v, $v = $l;",
    "local $v, $v = $l;",
    "$t[$e] = $e;",
    "$t.$k = $e;",
    "$t[#$t + 1] = $e;",
    "$c;",
    "pcall(function(...) $b end, $l);",
    "pcall(function(...) $b end, $l);",
    "xpcall(function(...) $b end, $f);",
    "if $e then $b elseif $e then $b else $b end",
    "for i = 1, $n do $b end",
    "for i = $e, $e, $e do $b end",
    "for i = 1, 40 do $b end",
    "for a, b in pairs($t) do $b end",
    "for a, b in ipairs($t) do $b end",
    "for a, b, c in $l do $b end",
    "while $e do $b if $e then break end end",
    "repeat $b until $e;",
    "for i = 1, 3 do do $b if $e then goto next end $b end ::next:: end",
    "do local x <close> = $o; $b end",
    "do return $l end",
    "local function f(a, ...) $b end",
    "setmetatable($t, meta);",
    "meta.$m = $f;",
    "meta.$m = $e;",
    "co = coroutine.create($f);",
    "collectgarbage($g);",
    "churn($n);",
    "debug.sethook($f, $h, $n);",
    "debug.sethook(co, $f, $h, $n);",
    "debug.setlocal($n, $n, $e);",
    "debug.setlocal(co, $n, $n, $e);",
    "debug.setupvalue($e, $n, $e);",
    "debug.upvaluejoin($f, $n, $f, $n);",
    "debug.setmetatable($e, meta);",
];

const EXPRESSION: &[&str] = &[
    "$v",
    "$v",
    "$v",
    "$n",
    "i",
    "nil",
    "true",
    "false",
    "...",
    "(-$n)",
    "($n / 2)",
    "math.mininteger",
    "(0/0)",
    "$x",
    "$t",
    "$o",
    "$f",
    "co",
    "$c",
    "$c",
    "$c",
    "($c)",
    "$t[$e]",
    "$t.$k",
    "($e).$k",
    "($e $p $e)",
    "($e $p $e)",
    "($e $p $n)",
    "($x .. $e .. $e)",
    "(not $e)",
    "(#$e)",
    "(- $e)",
    "(~$e)",
];

const CALL: &[&str] = &[
    "f($l)",
    "pcall($e, $l)",
    "pcall($e, $l)",
    "same($e)($l)",
    "same($e):$k($l)",
    "error($e, $n)",
    "assert($l)",
    "select($n, $l)",
    "next($t, $e)",
    "rawset($t, $e, $e)",
    "tostring($e)",
    "tonumber($l)",
    "load($e)",
    "load(string.dump($f, $e))",
    "coroutine.resume(co, $l)",
    "coroutine.yield($l)",
    "coroutine.wrap($f)",
    "coroutine.wrap($f)($l)",
    "coroutine.close(co)",
    "coroutine.running()",
    "table.insert($t, $l)",
    "table.remove($t, $n)",
    "table.sort($t, $f)",
    "table.sort($t)",
    "table.concat($t, $x)",
    "table.move($t, $n, $n, $n, $t)",
    "table.pack($l)",
    "table.unpack($t, $n, $n)",
    "string.gsub($x, $r, $e)",
    "string.gmatch($x, $r)",
    "string.find($x, $r, $e)",
    "string.format('%s %q %5d', $l)",
    "string.sub($x, $l)",
    "string.byte($x, $l)",
    "string.pack('s1zi3', $l)",
    "utf8.codes($x)",
    "math.max($l)",
    "math.floor($e)",
    "debug.getlocal($n, $n)",
    "debug.getlocal(co, $n, $n)",
    "debug.getupvalue($e, $n)",
    "debug.traceback(co)",
    "caller($n)",
    "caller($n)($l)",
];

const TABLE: &[&str] = &[
    "t",
    "u",
    "t",
    "u",
    "same({ $l })",
    "same({ $k = $e, $k = $e })",
    "same({ [$e] = $e, $l })",
    "setmetatable({ $l }, meta)",
    "setmetatable({}, { __mode = 'k' })",
    "setmetatable({ $l }, { __mode = 'v' })",
    "debug.getregistry()",
    "string",
];

const EVENT: &[&str] = &[
    "__index",
    "__newindex",
    "__call",
    "__add",
    "__band",
    "__unm",
    "__concat",
    "__len",
    "__eq",
    "__lt",
    "__le",
    "__close",
    "__gc",
    "__mode",
    "__name",
    "__pairs",
    "__tostring",
];

const OPERATOR: &[&str] = &[
    "+", "-", "*", "/", "//", "%", "^", "&", "|", "~", "<<", ">>", "..", "==", "~=", "<", "<=",
    ">", ">=", "and", "or",
];

fn productions(symbol: char) -> &'static [&'static str] {
    match symbol {
        'b' => BLOCK,
        'c' => CALL,
        'e' => EXPRESSION,
        'f' => &["f", "function(a, b, ...) $b return $l end", "function(...) $b return $c end"],
        'g' => &["", "'step'", "'incremental', 100, 100, 4", "'generational'", "'count'"],
        'h' => &["''", "'c'", "'r'", "'l'", "'crl'"],
        'k' => &["x", "y", "z", "len", "__index", "a_name_that_is_too_long_to_be_a_short_string"],
        'l' => &["$e", "$e, $e", "$e, $e, $e"],
        'm' => EVENT,
        'n' => &["1", "2", "3", "0", "4", "7", "20"],
        'o' => &["object", "setmetatable({}, { $m = $f })", "setmetatable({}, { $m = $e })"],
        'p' => OPERATOR,
        'r' => &["'.'", "'%a+'", "'(%w)(%w*)'", "'()'", "''", "'%b()'"],
        's' => STATEMENT,
        't' => TABLE,
        'v' => &["a", "b", "c", "t", "u", "f", "global"],
        'x' => &["'text'", "''", "'10'", "'kv'", "('(word) '):rep($n * 5)", "tostring($e)"],
        _ => panic!("the grammar has no symbol {symbol}"),
    }
}

fn expand(production: &str, depth: usize, bytes: &mut &[u8], program: &mut String) {
    let mut characters = production.chars();
    while let Some(character) = characters.next() {
        if character != '$' {
            program.push(character);
            continue;
        }
        let choices = productions(characters.next().expect("a letter follows each $"));
        let choice = if depth < MAX_DEPTH { bytes.split_off_first().copied() } else { None };
        expand(
            choices[usize::from(choice.unwrap_or(0)) % choices.len()],
            depth + 1,
            bytes,
            program,
        );
    }
}

/// A program that is valid Lua. Each of its parts runs several times, whatever errors it raises.
pub fn program(mut bytes: &[u8]) -> String {
    let mut program = include_str!("prelude.lua").to_owned();
    while !bytes.is_empty() {
        expand("repeatedly(function(...) $s $b end)\n", 0, &mut bytes, &mut program);
    }
    program
}
