//! Each format of `vmtrace profile`, in its real reader, with names that try to escape from it.

use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{Need, Run, Scratch, Vmtrace, paths, require, skip, vmtrace};

use crate::profile::PRELUDE;

/// `heavy` has three quarters of the time, and `light`, from the hostile chunk, the rest.
const WORKLOAD: &str = r#"local function heavy() spin(3e5) end
    local light = load("local spin = ... local function light() spin(1e5) end return light",
        "=<script>document.documentElement.remove()<\\script>;\"&\27[2J\255\n]]>")(spin)
    repeating(0.4, function() heavy() light() end)"#;
const HOSTILE: &str = r#"<script>document.documentElement.remove()<\script>"#;

fn write_report(scratch: &Scratch, format: &str) -> PathBuf {
    let (report, main) = (
        scratch.path().join(format!("report.{format}")),
        scratch.write("main.lua", format!("{PRELUDE}{WORKLOAD}")),
    );
    let mut command = vmtrace();
    command.args(["profile", "--hz", "4999", "--format", format, "-o"]).arg(&report);
    command.arg("--").arg(paths::binary("vmlua")).arg(main).run().success();
    report
}

#[track_caller]
fn assert_three_quarters(percent: &str) {
    let percent: f64 = percent.trim_end_matches('%').parse().unwrap();
    assert!((68.0..82.0).contains(&percent), "{percent}");
}

/// A headless Chromium that uses no network.
pub fn chromium(scratch: &Scratch) -> Command {
    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    browser.args([
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    // SAFETY: the call has no precondition.
    if unsafe { libc::geteuid() } == 0 {
        browser.arg("--no-sandbox");
    }
    browser.arg(format!("--user-data-dir={}/browser", scratch.path().display()));
    browser
}

/// The page after its scripts have run.
pub fn browse(scratch: &Scratch, file: &Path, suffix: &str) -> String {
    let mut browser = chromium(scratch);
    browser.args(["--window-size=1400,900", "--virtual-time-budget=20000", "--dump-dom"]);
    browser.arg(format!("file://{}{suffix}", file.display())).run().success().stdout
}

#[test]
fn text_fits_eighty_columns() {
    require!(Need::Bpf);
    let report = Vmtrace::report(
        &["profile", "--wall", "--hz", "997", "--top", "4"],
        &format!("{PRELUDE}{WORKLOAD}"),
    );
    assert!(
        report.lines().all(|line| line.chars().count() <= 80 && !line.contains(char::is_control)),
        "{report}"
    );
    for part in ["Wall time", "SELF%", "TOTAL%", "spin main.lua:1", "more)"] {
        assert!(report.contains(part), "no {part} in\n{report}");
    }
}

#[test]
fn folded_stacks_have_one_line_each() {
    require!(Need::Bpf);
    let report = std::fs::read_to_string(write_report(&Scratch::new(), "folded")).unwrap();
    let samples = |part: &str| -> f64 {
        let lines = report.lines().filter(|line| line.contains(part));
        lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    };
    assert_three_quarters(&(100.0 * samples(";heavy main.lua:1;spin ") / samples("")).to_string());
    assert!(
        samples(&format!(r#";light {HOSTILE}\x3b"&\x1b[2J\xff\x0a]]>:1;spin main.lua:1 "#)) > 0.0,
        "{report}"
    );
}

#[test]
fn pprof_reads_the_profile() {
    require!(Need::Bpf, Need::Program("go"));
    let scratch = Scratch::new();
    let report = write_report(&scratch, "pprof");
    let top = Command::new("go")
        .args(["tool", "pprof", "-top"])
        .arg(report)
        .env("HOME", scratch.path())
        .run()
        .success();
    let top = top.stdout_has("Type: cpu").stdout_has("<main> main.lua").stdout_has(HOSTILE);
    let heavy = top.stdout.lines().find(|line| line.ends_with(" heavy main.lua"));
    assert_three_quarters(heavy.unwrap().split_whitespace().nth(4).unwrap());
    assert!(top.stderr.is_empty() && !top.stdout.contains('\x1b'), "{top}");
}

#[test]
fn a_browser_draws_and_searches_the_flame_graph() {
    require!(Need::Bpf, Need::Program("chromium"));
    let scratch = Scratch::new();
    let page = browse(&scratch, &write_report(&scratch, "svg"), "?s=heavy");
    assert!(
        !page.contains("parsererror") && page.contains("light &lt;script&gt;document"),
        "{page}"
    );
    // The graph's own script works this out, from the widths of the frames.
    let matched = page.rsplit_once(">Matched: ").expect("a search").1;
    assert_three_quarters(matched.split('<').next().unwrap());
}

#[test]
fn speedscope_reads_the_profile() {
    require!(Need::Bpf, Need::Program("chromium"));
    let report = std::fs::read_to_string(write_report(&Scratch::new(), "speedscope")).unwrap();
    let Some(page) = in_speedscope(&report) else { return };
    assert!(page.contains("<title>CPU time: ") && page.contains("light &lt;script&gt;"), "{page}");
    let heavy = page.split("<tr").find(|row| row.contains("heavy main.lua:1")).expect("a row");
    assert_three_quarters(heavy.split("%)").next().unwrap().rsplit('(').next().unwrap());
}

/// Speedscope's table of a report's functions. If that is not installed, the test is skipped.
pub fn in_speedscope(report: &str) -> Option<String> {
    let viewer = paths::unpacked("speedscope")
        .with_file_name("node_modules/speedscope/dist/release/index.html");
    if !viewer.is_file() {
        skip("speedscope is not installed; run `tools/setup test`");
        return None;
    }
    let scratch = Scratch::new();
    // As its own command does, hand the file over in a script. It fills its table in an animation
    // frame, which the browser's virtual time does not wait for as it does for a timer.
    let bytes = serde_json::to_string(report.as_bytes()).unwrap();
    let script = format!(
        "requestAnimationFrame = draw => setTimeout(draw, 16); cancelAnimationFrame = clearTimeout;
        speedscope.loadFileFromBase64('report.json', btoa(String.fromCharCode(...{bytes})))"
    );
    let suffix =
        format!("#localProfilePath={}&view=sandwich", scratch.write("load.js", script).display());
    Some(browse(&scratch, &viewer, &suffix))
}

#[test]
fn a_machine_format_needs_its_own_output_and_an_empty_one_says_why() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    for format in ["svg", "folded", "pprof", "speedscope", "json"] {
        vmtrace()
            .args(["profile", "--format", format, "--", "true"])
            .run()
            .code(2)
            .stderr_has("-o FILE");
    }
    let mut command = vmtrace();
    command
        .args(["profile", "--hz", "1", "--format", "svg", "-o"])
        .arg(scratch.path().join("empty"));
    command
        .arg("--")
        .arg(paths::binary("vmlua"))
        .args(["-e", ""])
        .run()
        .success()
        .stderr_has("No samples");
    assert!(scratch.read("empty").contains("No samples"));
}
