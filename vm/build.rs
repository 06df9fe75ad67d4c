//! Chooses how the interpreter dispatches, and builds and exports the C API.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    choose_dispatch();
    export_c_api();
    keep_start_small();
}

/// C modules are not linked to a Lua library: they find the API in the program that loads them.
fn export_c_api() {
    println!("cargo::rerun-if-changed=src/capi/shim.c");
    println!("cargo::rerun-if-changed=src/capi/exports.list");
    cc::Build::new().file("src/capi/shim.c").link_lib_modifier("+whole-archive").compile("shim");
    if env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple") {
        println!("cargo::rustc-link-arg-bins=-Wl,-export_dynamic");
    } else {
        let package = env::var("CARGO_MANIFEST_DIR").expect("Cargo sets this");
        println!("cargo::rustc-link-arg-bins=-Xlinker");
        println!("cargo::rustc-link-arg-bins=--dynamic-list={package}/src/capi/exports.list");
    }
}

fn choose_dispatch() {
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

/// Makes less of the program resident in a small run, where the usual linkers are in use.
fn keep_start_small() {
    println!("cargo::rerun-if-changed=startup.ld");
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let has_own_linker = flags.contains("link") || env::var_os("RUSTC_LINKER").is_some();
    if env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) && !has_own_linker {
        let package = env::var("CARGO_MANIFEST_DIR").expect("Cargo sets this");
        println!("cargo::rustc-link-arg-bins=-T{package}/startup.ld");
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
        if env::var("HOST") == env::var("TARGET")
            && glibc_version().is_some_and(|version| version >= (2, 36))
        {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let mut numbers =
        str::from_utf8(&output.stdout).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
