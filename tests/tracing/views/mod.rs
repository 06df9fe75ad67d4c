//! `profile --lines`, `--coroutines` and `--native`, on every kind of VM.

/// Makes each of these functions of a [`Vm`] a module with a test for each kind that follows it.
macro_rules! on_each {
    ($test:ident) => {
        on_each!($test: vmlua Vmlua, library Library, lua_5_1 Stock(Lua51), lua_5_2 Stock(Lua52),
            lua_5_3 Stock(Lua53), lua_5_4 Stock(Lua54), lua_5_5 Stock(Lua55), luajit Stock(Luajit));
    };
    ($test:ident: $($name:ident $kind:ident $(($lua:ident))?),+) => {
        mod $test {$(
            #[test]
            fn $name() {
                harness::require!(harness::Need::Bpf $(, harness::Need::Stock(harness::Stock::$lua))?);
                super::$test(crate::views::Vm::$kind $((harness::Stock::$lua))?);
            }
        )+}
    };
}

mod coroutines;
mod lines;
mod native;

use harness::{Host, Library, Output, Stock, Target, Vmtrace, vmlua};
use serde_json::Value;

use crate::profile::PRELUDE;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Vm {
    Vmlua,
    /// A host on our library.
    Library,
    /// The same host on Debian's.
    StockLibrary,
    Stock(Stock),
}

impl Vm {
    /// Starts a program that has a gate. [`PRELUDE`] is on its first line.
    fn start(self, source: &str) -> Target {
        let source = format!("{PRELUDE}{source}");
        let hosted = |library| {
            Target::start_with(Host::build_with_symbols("scripted").command(library, &[]), &source)
        };
        match self {
            Self::Vmlua => Target::start_with(vmlua(), &source),
            Self::Library => hosted(Library::Ours),
            Self::StockLibrary => hosted(Library::Stock),
            Self::Stock(lua) => Target::start_with(lua.command(), &source),
        }
    }

    /// Profiles a program from its first line to its last.
    fn profile(self, options: &[&str], source: &str) -> Output {
        trace(&mut self.start(&format!("gate() {source} gate()")), options)
    }

    fn json(self, options: &[&str], source: &str) -> Value {
        self.profile(&[options, &["--format", "json"]].concat(), source).json()
    }
}

/// Profiles a program from the gate at which it waits to its next.
fn trace(target: &mut Target, options: &[&str]) -> Output {
    let tracer = Vmtrace::attach(&[&["profile"], options].concat(), target.pid());
    target.advance();
    tracer.interrupt()
}

/// Each part, as a percentage of their sum, is within 3 points of the one that was planted.
#[track_caller]
fn assert_split(parts: [f64; 3], planted: [f64; 3], report: &Value) {
    let [found, planted] =
        [parts, planted].map(|parts| parts.map(|part| 100.0 * part / parts.iter().sum::<f64>()));
    let is_near = found.iter().zip(planted).all(|(found, planted)| (found - planted).abs() <= 3.0);
    assert!(is_near, "{planted:.1?} reads as {found:.1?} in {}", report["rows"]);
}
