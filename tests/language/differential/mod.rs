//! Seeded differential tests: generated cases must give the same results and the same error
//! messages under `vmlua` as under PUC Lua. `VMTRACE_SEED=N` explores other cases.

mod formats;
mod patterns;
mod programs;

use std::env;
use std::process::Command;

use fastrand::Rng;
use harness::{Need, Run, Scratch, lua_command, paths, require, vmlua};

/// Defines `case(source)`, which runs one case and prints one line.
const DRIVER: &str = include_str!("driver.lua");

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn compare(mut ours: Command, count: usize, generate: fn(&mut Rng) -> String) {
    let seed = env::var("VMTRACE_SEED").map_or(54, |seed| seed.parse().expect("a numeric seed"));
    let mut rng = Rng::with_seed(seed);
    let cases: Vec<String> = (0..count).map(|_| generate(&mut rng)).collect();
    let calls: String = cases.iter().map(|case| format!("case [====[\n{case}]====]\n")).collect();
    let scratch = Scratch::new();
    let script = scratch.write("cases.lua", format!("{DRIVER}{calls}"));

    let expected = lua_command(paths::reference_lua()).arg(&script).run().success();
    assert_eq!(expected.stdout.lines().count(), count);
    let succeeded = expected.stdout.lines().filter(|line| line.starts_with("true")).count();
    assert!(succeeded * 2 > count, "only {succeeded} of {count} cases run to their end");

    let actual = ours.arg(&script).run();
    let mut lines = actual.stdout.lines();
    for (case, theirs) in cases.iter().zip(expected.stdout.lines()) {
        let ours = lines.next().unwrap_or(&actual.stderr);
        let same = ours.split(' ').zip(theirs.split(' ')).take_while(|(a, b)| a == b).count();
        let rest = |line: &str| {
            line.split(' ').skip(same.saturating_sub(8)).take(30).collect::<Vec<_>>().join(" ")
        };
        assert!(
            ours == theirs,
            "seed {seed}:\n{case}\n  vmlua: {}\n lua5.4: {}\n({})",
            rest(ours),
            rest(theirs),
            actual.status
        );
    }
    actual.success();
}

#[test]
fn programs() {
    require!(Need::ReferenceLua);
    compare(vmlua(), 1500, programs::generate);
}

#[test]
fn programs_when_every_safepoint_collects() {
    require!(Need::ReferenceLua);
    let mut lua = vmlua();
    lua.env("VMLUA_GC_STRESS", "1");
    compare(lua, 60, programs::generate);
}

#[test]
fn patterns() {
    require!(Need::ReferenceLua);
    compare(vmlua(), 20_000, patterns::generate);
}

#[test]
fn format_strings() {
    require!(Need::ReferenceLua);
    compare(vmlua(), 20_000, formats::printf);
}

#[test]
fn pack_formats() {
    require!(Need::ReferenceLua);
    compare(vmlua(), 10_000, formats::pack);
}

#[test]
fn numerals() {
    require!(Need::ReferenceLua);
    compare(vmlua(), 10_000, formats::numeral);
}

#[test]
fn library_calls() {
    require!(Need::ReferenceLua);
    let seed = env::var("VMTRACE_SEED").unwrap_or("54".into());
    let script = paths::root().join("tests/language/differential/libraries.lua");
    let run = |mut lua: Command| lua.arg(&script).args([&seed, "5000"]).run().success().stdout;
    let (ours, theirs) = (run(vmlua()), run(lua_command(paths::reference_lua())));
    assert!(theirs.lines().count() > 50_000);
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        assert_eq!(ours, theirs, "seed {seed}");
    }
    assert_eq!(ours.len(), theirs.len());
}
