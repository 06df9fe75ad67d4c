//! A build for a machine that cannot have the probes says so. The provider's build script is run as
//! Cargo would run it, as no other target's standard library need be installed for that.

use std::process::Command;

use harness::{Need, Run, Scratch, paths, require};

#[test]
fn a_build_with_probes_elsewhere_stops_with_one_sentence_and_a_cure() {
    require!(Need::Program("rustc"));
    let scratch = Scratch::new();
    let script = scratch.path().join("build");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition", "2024", "-o"]).arg(&script);
    rustc.arg(paths::root().join("provider/build.rs")).run().success();
    let errors = |[system, processor, width, host]: [&str; 4], feature: &str| {
        let mut build = Command::new(&script);
        build.env("CARGO_CFG_TARGET_OS", system).env("CARGO_CFG_TARGET_ARCH", processor);
        build.env("CARGO_CFG_TARGET_POINTER_WIDTH", width).env("HOST", host).env(feature, "1");
        let output = build.run().success().stdout;
        Vec::from_iter(
            output.lines().filter_map(|line| line.strip_prefix("cargo::error=")).map(String::from),
        )
    };
    for (machine, cause) in [
        (["macos", "aarch64", "64", "aarch64-apple-darwin"], "not for macos"),
        (["freebsd", "x86_64", "64", "x86_64-unknown-freebsd"], "not for freebsd"),
        (["linux", "riscv64", "64", "riscv64gc-unknown-linux-gnu"], "on riscv64"),
        (["linux", "aarch64", "64", "x86_64-unknown-linux-gnu"], "cross-compiled"),
    ] {
        let [error] = &errors(machine, "CARGO_FEATURE_PROBES")[..] else { panic!("{machine:?}") };
        assert!(error.contains(cause) && error.contains("--no-default-features"), "{error}");
        assert_eq!(errors(machine, "CARGO_FEATURE_SERDE"), [""; 0]);
    }
    for processor in ["x86_64", "aarch64"] {
        assert_eq!(errors(["linux", processor, "64", processor], "CARGO_FEATURE_PROBES"), [""; 0]);
    }
}
