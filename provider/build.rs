//! Stops a build with probes for a machine on which they do not build.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let [system, processor, width, host] =
        ["CARGO_CFG_TARGET_OS", "CARGO_CFG_TARGET_ARCH", "CARGO_CFG_TARGET_POINTER_WIDTH", "HOST"]
            .map(|name| env::var(name).expect("Cargo sets this"));
    let problem = if system != "linux"
        || width != "64"
        || !["x86_64", "aarch64"].contains(&&*processor)
    {
        format!(
            "the probes build only for Linux on x86-64 or AArch64, and not for {system} on {processor}; build there"
        )
    } else if !host.starts_with(&processor) {
        // The `usdt` crate's macro names the registers of the machine that runs the compiler.
        format!("the probes cannot be cross-compiled; build on an {processor} machine")
    } else {
        return;
    };
    if env::var_os("CARGO_FEATURE_PROBES").is_some() {
        println!("cargo::error={problem}, or build vmlua alone with `--no-default-features`");
    }
}
