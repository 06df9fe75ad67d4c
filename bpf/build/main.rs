//! Compiles each `programs/NAME.bpf.c` to `NAME.bpf.o`, and lists `scripts/`, for the program to embed.
//!
//! It needs clang alone: the headers are libbpf's, those in `programs/`, and those generated from
//! the provider's layout and from `src/wire/`.

mod wire;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={error}");
    }
}

fn build() -> Result<()> {
    println!("cargo::rerun-if-changed=programs");
    println!("cargo::rerun-if-env-changed=CLANG");
    let output = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(output.join("layout.h"), vmtrace_provider::layout::c_header())?;
    fs::create_dir_all(output.join("wire"))?;
    for (name, header) in wire::headers() {
        fs::write(output.join(format!("wire/{name}.h")), header)?;
    }
    for entry in fs::read_dir("programs")? {
        let name = entry?.file_name();
        if let Some(name) = name.to_string_lossy().strip_suffix(".bpf.c") {
            compile(name, &output)?;
        }
    }
    list_scripts(&output)
}

/// Writes an array of each script's file name and text.
fn list_scripts(output: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed=scripts");
    let mut entries = Vec::new();
    for entry in fs::read_dir("scripts")? {
        let path = fs::canonicalize(entry?.path())?;
        if path.extension().is_some_and(|extension| extension == "d" || extension == "bt") {
            let name = path.file_name().unwrap_or_default();
            entries.push(format!("({name:?}, include_str!({path:?})),"));
        }
    }
    entries.sort();
    Ok(fs::write(output.join("scripts.rs"), format!("&[{}]", entries.join("\n")))?)
}

fn compile(name: &str, output: &Path) -> Result<()> {
    let clang = env::var("CLANG").unwrap_or_else(|_| "clang".into());
    let status = Command::new(&clang)
        .args(["-target", "bpf", "-mcpu=v3", "-O2", "-g", "-Wall", "-nostdinc"])
        .arg(format!("-DTARGET_{}", env::var("CARGO_CFG_TARGET_ARCH")?))
        .arg(format!("-ffile-prefix-map={}=.", output.display()))
        .args(["-fdebug-compilation-dir=.", "-I", &env::var("DEP_BPF_INCLUDE")?, "-I"])
        .arg(output)
        .args(["-c", &format!("programs/{name}.bpf.c"), "-o"])
        .arg(output.join(format!("{name}.bpf.o")))
        .status()
        .map_err(|error| {
            format!("cannot run {clang} ({error}): install clang 14 or later, or set CLANG")
        })?;
    if !status.success() {
        return Err(format!("{clang} cannot compile programs/{name}.bpf.c ({status})").into());
    }
    Ok(())
}
