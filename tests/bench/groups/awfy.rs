//! The 14 Lua programs of Are We Fast Yet, run unchanged by their own harness.

use std::path::PathBuf;

use harness::{Need, paths};

use crate::Bench;
use crate::contest::{self, Case};
use crate::measure::geometric_mean;
use crate::report::Goal;

/// Name, iterations and problem size: about half a second under `lua5.4`. Some programs verify
/// their result only at certain sizes, and Havlak takes seconds at its smallest.
pub const PROGRAMS: [(&str, u32, u32); 14] = [
    ("Bounce", 1, 700),
    ("CD", 6, 10),
    ("DeltaBlue", 1, 6000),
    ("Havlak", 1, 1),
    ("Json", 1, 35),
    ("List", 1, 800),
    ("Mandelbrot", 1, 500),
    ("NBody", 1, 250_000),
    ("Permute", 1, 450),
    ("Queens", 1, 750),
    ("Richards", 1, 10),
    ("Sieve", 1, 1300),
    ("Storage", 1, 200),
    ("Towers", 1, 220),
];

/// The folder of the programs. Without it, the report says how to get them.
pub fn folder(bench: &mut Bench) -> Option<PathBuf> {
    let folder = paths::from_variable("AWFY_DIR").into_iter();
    let mut candidates = folder.flat_map(|folder| [folder.join("benchmarks/Lua"), folder]);
    let found = candidates.find(|folder| folder.join("harness.lua").is_file());
    if found.is_none() {
        let cure = "set AWFY_DIR to a checkout of github.com/smarr/are-we-fast-yet";
        bench.report.skipped("awfy", cure);
    }
    found
}

pub fn run(bench: &mut Bench) {
    let Some(folder) = folder(bench) else { return };
    if !bench.report.has("awfy", &[Need::ReferenceLua]) {
        return;
    }
    let folder = &folder;
    let cases = PROGRAMS.map(|(name, iterations, size)| {
        Case::new(name, move |lua| {
            lua.current_dir(folder).args(["harness.lua", name]);
            lua.args([iterations.to_string(), size.to_string()]);
        })
        .output_varies()
    });
    let outcomes = contest::hold(bench, &cases);

    for (index, name) in ["luajit -joff", "luajit"].into_iter().enumerate() {
        let speeds: Vec<f64> = outcomes.iter().filter_map(|it| it.luajit_speeds[index]).collect();
        if !speeds.is_empty() {
            println!("{name}, geometric mean of {}: {:.2}x", speeds.len(), geometric_mean(&speeds));
        }
    }
    let leads: Vec<bool> =
        outcomes.iter().filter_map(|it| Some(it.speed > it.luajit_speeds[0]?)).collect();
    if leads.len() == PROGRAMS.len() {
        let count = leads.iter().filter(|&&leads| leads).count() as f64;
        bench.report.target("programs ahead of luajit -joff", count, "", Goal::AtLeast(13.0));
    }
    if !outcomes.is_empty() {
        let speeds: Vec<f64> = outcomes.iter().map(|outcome| outcome.speed).collect();
        let what = format!("speed against lua5.4, geometric mean of {}", speeds.len());
        bench.report.target(&what, geometric_mean(&speeds), "x", Goal::AtLeast(2.2));
    }
    contest::judge(bench, &outcomes, 1.6);
}
