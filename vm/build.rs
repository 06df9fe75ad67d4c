//! Chooses how the interpreter dispatches.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(threaded)");
    // Handlers may call each other only where the compiler is known to turn those calls into jumps.
    let is =
        |name: &str, values: &[&str]| env::var(name).is_ok_and(|value| values.contains(&&*value));
    if is("OPT_LEVEL", &["3"])
        && is("CARGO_CFG_TARGET_ARCH", &["x86_64", "aarch64"])
        && env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_none()
    {
        println!("cargo::rustc-cfg=threaded");
    }
}
