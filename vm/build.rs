//! Chooses how the interpreter dispatches, and builds and exports the C API.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    choose_dispatch();
    export_c_api();
    build_memcheck_requests();
}

/// C modules are not linked to a Lua library: they find the API in the program that loads them.
fn export_c_api() {
    let sources = ["src/core/foreign/jump.c", "src/capi/variadic.c"];
    sources.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    println!("cargo::rerun-if-changed=src/capi/exports.list");
    cc::Build::new().files(sources).link_lib_modifier("+whole-archive").compile("shim");
    if env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple") {
        println!("cargo::rustc-link-arg-bins=-Wl,-export_dynamic");
    } else {
        let package = env::var("CARGO_MANIFEST_DIR").expect("Cargo sets this");
        println!("cargo::rustc-link-arg-bins=-Xlinker");
        println!("cargo::rustc-link-arg-bins=--dynamic-list={package}/src/capi/exports.list");
    }
}

fn build_memcheck_requests() {
    let source = "src/core/heap/memcheck.c";
    println!("cargo::rerun-if-changed={source}");
    if env::var_os("CARGO_FEATURE_MEMCHECK").is_some() {
        cc::Build::new().file(source).compile("memcheck");
    }
}

fn choose_dispatch() {
    println!("cargo::rustc-check-cfg=cfg(threaded)");
    // Handlers may call each other only where tests have shown that those calls become jumps.
    let is =
        |name: &str, values: &[&str]| env::var(name).is_ok_and(|value| values.contains(&&*value));
    if is("OPT_LEVEL", &["3"])
        && is("CARGO_CFG_TARGET_ARCH", &["x86_64"])
        && env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_none()
    {
        println!("cargo::rustc-cfg=threaded");
    }
}
