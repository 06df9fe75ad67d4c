//! Generates whole programs, which use the helpers of `driver.lua`.
//!
//! Every program ends, and has one right output: loops are bounded, a function calls only those
//! defined before it, and nothing depends on addresses, key order or the length of a list with
//! holes. Operands mostly have the right type, so that errors are common but not dominant.

use fastrand::Rng;

use super::pick;

const INTEGERS: &[&str] = &[
    "1",
    "1",
    "2",
    "3",
    "7",
    "8",
    "(-1)",
    "(-5)",
    "63",
    "64",
    "127",
    "128",
    "256",
    "70000",
    "0x7fffffffffffffff",
    "0x8000000000000000",
    "0x20000000000001",
];
const FLOATS: &[&str] = &["0.5", "1.0", "2.0", "(-2.5)", "1e15", "2^53", "2^63", "0.1"];
const STRINGS: &[&str] = &["''", "'a'", "'key'", "'10'", "'0x10'", "'1.5'"];
const KEYS: &[&str] = &[".x", ".y", ".key", "[1]", "[2]", "[3]", "[2.0]", "[300]", "[true]"];
const ARITHMETIC: &[&str] = &["+", "+", "-", "-", "*", "/", "//", "%"];
const BITWISE: &[&str] = &["&", "|", "~", "<<", ">>"];
const ORDER: &[&str] = &["<", "<=", ">", ">="];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Any,
    Number,
    Table,
    Function,
    /// A number that cannot be assigned to.
    Fixed,
}

struct Generator<'a> {
    rng: &'a mut Rng,
    scope: Vec<(String, Kind)>,
    names: u32,
    /// The label that ends the body of the innermost loop of this function.
    next_round: Option<String>,
}

pub fn generate(rng: &mut Rng) -> String {
    let scope = [("a", Kind::Any), ("n", Kind::Number), ("t", Kind::Table), ("f", Kind::Function)];
    let scope = scope.into_iter().chain([("global", Kind::Any), ("total", Kind::Number)]);
    let scope = scope.map(|(name, kind)| (name.to_owned(), kind)).collect();
    let mut generator = Generator { rng, scope, names: 0, next_round: None };
    let parts: String =
        (0..3).map(|_| format!("note(pcall({}, a, n))\n", generator.function(3))).collect();
    format!(
        "local a, n, t, f = ..., 5, {{ 1, 2, x = 3 }}, note\ntotal = 0\n{parts}note(a, n, t.x)\n"
    )
}

impl Generator<'_> {
    fn pick(&mut self, choices: &[&str]) -> String {
        pick(self.rng, choices).to_owned()
    }

    fn fresh(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn declare(&mut self, kind: Kind) -> String {
        let name = self.fresh();
        self.scope.push((name.clone(), kind));
        name
    }

    fn variable(&mut self, kinds: &[Kind]) -> String {
        let fitting: Vec<_> = self.scope.iter().filter(|(_, kind)| kinds.contains(kind)).collect();
        fitting[self.rng.usize(..fitting.len())].0.clone()
    }

    fn field(&mut self) -> String {
        let table = match self.rng.u32(..30) {
            0 => self.variable(&[Kind::Any]),
            1 | 2 => "spy".into(),
            _ => self.variable(&[Kind::Table]),
        };
        match self.rng.u32(..4) {
            0 => format!("{table}[int({})]", self.value(0)),
            _ => table + &self.pick(KEYS),
        }
    }

    fn number(&mut self, depth: u32) -> String {
        let below = depth.saturating_sub(1);
        match self.rng.u32(..if depth == 0 { 20 } else { 50 }) {
            0..5 => self.pick(INTEGERS),
            5..7 => self.pick(FLOATS),
            7..20 => self.variable(&[Kind::Number, Kind::Fixed]),
            20..34 => {
                format!("({} {} {})", self.number(below), self.pick(ARITHMETIC), self.number(below))
            }
            34..37 => {
                format!(
                    "(int({}) {} {})",
                    self.value(below),
                    self.pick(BITWISE),
                    self.pick(INTEGERS)
                )
            }
            37 => format!("({} {} ~n)", self.pick(INTEGERS), self.pick(BITWISE)),
            38 | 39 => format!("(- {})", self.number(below)),
            40 => format!("#{}", self.text(below)),
            41 => format!("(spy {} {})", self.pick(ARITHMETIC), self.value(below)),
            42 => format!("({} {} spy)", self.number(below), self.pick(ARITHMETIC)),
            43 => format!("({} + {})", self.value(0), self.number(below)),
            44 => format!("select('#', {})", self.list(below, 1)),
            45 => {
                let function = self.pick(&["floor", "ceil", "abs", "max", "min"]);
                format!("math.{function}({}, {})", self.number(below), self.number(0))
            }
            46 | 47 => {
                let condition = self.condition(below);
                format!("({condition} and {} or {})", self.number(below), self.number(below))
            }
            _ => format!("num({})", self.value(below)),
        }
    }

    fn text(&mut self, depth: u32) -> String {
        let below = depth.saturating_sub(1);
        match self.rng.u32(..if depth == 0 { 1 } else { 5 }) {
            0 => self.pick(STRINGS),
            1 => format!("str({})", self.value(below)),
            2 => format!("({} .. int(n) .. {})", self.text(below), self.text(below)),
            3 => format!("({} .. {})", self.text(below), self.pick(&["1", "2.5", "'z'", "int(a)"])),
            _ => format!("({}):sub(int({}))", self.text(below), self.value(below)),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let below = depth.saturating_sub(1);
        match self.rng.u32(..if depth == 0 { 6 } else { 14 }) {
            0..4 => format!("{} {} {}", self.number(below), self.pick(ORDER), self.number(below)),
            4 | 5 => self.variable(&[Kind::Any]),
            6 | 7 => {
                format!("{} {} {}", self.value(below), self.pick(&["==", "~="]), self.value(below))
            }
            8 => format!("{} {} {}", self.text(below), self.pick(ORDER), self.text(below)),
            9 => format!("{} {} spy", self.value(below), self.pick(ORDER)),
            10 => format!("not ({})", self.condition(below)),
            _ => {
                let left = self.condition(below);
                format!("({left} {} {})", self.pick(&["and", "or"]), self.condition(below))
            }
        }
    }

    fn value(&mut self, depth: u32) -> String {
        let below = depth.saturating_sub(1);
        match self.rng.u32(..if depth == 0 { 8 } else { 18 }) {
            0 => self.pick(&["nil", "true", "false", "..."]),
            1..4 => self.variable(&[Kind::Any]),
            4..7 => self.number(depth),
            7 => self.text(depth),
            8..11 => self.field(),
            11 => format!("({})", self.condition(below)),
            12 | 13 => {
                format!(
                    "({} {} {})",
                    self.value(below),
                    self.pick(&["and", "or"]),
                    self.value(below)
                )
            }
            14 => self.table(below),
            15 => format!("({})", self.call(below)),
            _ => self.call(below),
        }
    }

    fn list(&mut self, depth: u32, least: u32) -> String {
        (0..self.rng.u32(least..4)).map(|_| self.value(depth)).collect::<Vec<_>>().join(", ")
    }

    fn table(&mut self, depth: u32) -> String {
        format!(
            "{{ x = {}, [300] = {}, {} }}",
            self.value(depth),
            self.value(0),
            self.list(depth, 0)
        )
    }

    fn call(&mut self, depth: u32) -> String {
        let callee = match self.rng.u32(..8) {
            0 => self.pick(&["spy", "pause", "pause"]),
            _ => self.variable(&[Kind::Function]),
        };
        format!("{callee}({})", self.list(depth, 0))
    }

    fn function(&mut self, depth: u32) -> String {
        let (outer, outer_loop) = (self.scope.len(), self.next_round.take());
        let (first, second) = (self.declare(Kind::Any), self.declare(Kind::Any));
        let body = self.statements(depth);
        let results = self.list(1, 0);
        self.scope.truncate(outer);
        self.next_round = outer_loop;
        format!("function({first}, {second}, ...)\n{body}return {results}\nend")
    }

    fn statements(&mut self, depth: u32) -> String {
        (0..self.rng.u32(1..6)).map(|_| self.statement(depth) + ";\n").collect()
    }

    fn block(&mut self, depth: u32) -> String {
        let outer = self.scope.len();
        let block = self.statements(depth);
        self.scope.truncate(outer);
        block
    }

    fn simple_statement(&mut self) -> String {
        match self.rng.u32(..22) {
            0..4 => format!("note({})", self.list(3, 1)),
            4 | 5 => {
                let values = self.list(2, 1);
                format!("local {}, {} = {values}", self.declare(Kind::Any), self.declare(Kind::Any))
            }
            6 | 7 => {
                let value = self.number(3);
                format!("local {} = {value}", self.declare(Kind::Number))
            }
            8 => {
                let value = self.number(1);
                format!("local {} <const> = {value}", self.declare(Kind::Fixed))
            }
            9 => {
                let value = self.table(1);
                format!("local {} = {value}", self.declare(Kind::Table))
            }
            10..13 => format!("{} = {}", self.variable(&[Kind::Number]), self.number(3)),
            13 => format!("{} = {}", self.variable(&[Kind::Any]), self.value(3)),
            14 | 15 => format!("{} = {}", self.field(), self.value(2)),
            16 => {
                format!("{}, {} = {}", self.variable(&[Kind::Any]), self.field(), self.list(2, 1))
            }
            17 => format!("local {} <close> = spy", self.fresh()),
            18 => self.call(2),
            _ => {
                let exit = match (self.rng.u32(..6), self.next_round.clone()) {
                    (0 | 1, Some(label)) => format!("goto {label}"),
                    (2 | 3, Some(_)) => "break".into(),
                    (4, _) => format!("error({})", self.text(1)),
                    _ => format!("return {}", self.list(2, 0)),
                };
                format!("if {} then {exit} end", self.condition(1))
            }
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        let Some(below) = depth.checked_sub(1) else { return self.simple_statement() };
        match self.rng.u32(..24) {
            0..3 => format!(
                "if {} then\n{}elseif {} then\n{}else\n{}end",
                self.condition(2),
                self.block(below),
                self.condition(1),
                self.block(0),
                self.block(0)
            ),
            3..7 => self.repetition(below),
            7 | 8 => {
                let function = self.function(below);
                format!("local {} = {function}", self.declare(Kind::Function))
            }
            9 => format!("note(pcall({}, ...))", self.function(below)),
            10 => format!("drive({}, {})", self.function(below), self.value(1)),
            // A closure that outlives its block, and is called once the block has ended.
            11 => {
                let (escaped, body) = (self.fresh(), self.fresh());
                let outer = self.scope.len();
                let (block, function) = (self.statements(below), self.function(0));
                self.scope.truncate(outer);
                self.scope.push((body.clone(), Kind::Function));
                format!(
                    "local {escaped}\ndo\n{block}{escaped} = {function}\nend\nlocal {body} = {escaped}"
                )
            }
            _ => self.simple_statement(),
        }
    }

    fn repetition(&mut self, depth: u32) -> String {
        let (outer, label) = (self.scope.len(), self.fresh());
        let (head, tail) = match self.rng.u32(..5) {
            0 | 1 => {
                let ranges = ["1, 3", "3, 1, -1", "0.5, 2", "1, int(n), 3", "int(a), 1.5, 2"];
                let range = self.pick(&ranges);
                (format!("for {} = {range} do", self.declare(Kind::Fixed)), "end".into())
            }
            2 => {
                let (first, second) = (self.value(1), self.value(1));
                let (index, item) = (self.declare(Kind::Fixed), self.declare(Kind::Any));
                (
                    format!("for {index}, {item} in ipairs {{ {first}, ({second}) }} do"),
                    "end".into(),
                )
            }
            3 => {
                let (condition, i) = (self.condition(1), self.declare(Kind::Fixed));
                let head = format!("local {i} = 0 while {i} < 3 and {condition} do {i} = {i} + 1");
                (head, "end".into())
            }
            _ => {
                let i = self.declare(Kind::Fixed);
                let tail = format!("until {i} == 3 or {}", self.condition(1));
                (format!("local {i} = 0 repeat {i} = {i} + 1"), tail)
            }
        };
        let outer_loop = self.next_round.replace(label.clone());
        let body = self.block(depth);
        self.next_round = outer_loop;
        self.scope.truncate(outer);
        format!("do {head}\ndo\n{body}end ::{label}::\n{tail} end")
    }
}
