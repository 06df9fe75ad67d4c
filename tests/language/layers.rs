//! Imports go downwards only. Each crate's layers are listed here, from the bottom up.

use std::fs;
use std::path::{Path, PathBuf};

use harness::paths;

/// Modules that share a row are side by side, and may not import one another.
type Layers = &'static [&'static [&'static str]];

const VM: Layers = &[
    &["front"],
    &["core"],
    &["library"],
    &["process", "points"],
    &["capi"],
    &["command", "fuzzing"],
];

const TRACER: Layers = &[
    &["macros", "wire"],
    &["model"],
    &["os"],
    &["kernel"],
    &["runtime"],
    &["collect", "render"],
    &["session"],
    &["commands"],
];

/// The tracer again, as its renderers must see it: nothing but the model is below them.
const RENDERERS: Layers = &[
    &["macros", "wire"],
    &["model"],
    &["render"],
    &["os"],
    &["kernel"],
    &["runtime"],
    &["collect"],
    &["session"],
    &["commands"],
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|end| end == "rs") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

fn first_word(text: &str) -> &str {
    let text = text.trim_start();
    &text[..text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())]
}

/// The top-level modules that a file names, by `crate::` or by enough `super::` to reach the root.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n").replace("pub(in crate::", "pub(in ");
    let outside_tests = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = outside_tests.replace(&"super::".repeat(depth), "crate::");
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let Some(group) = rest.strip_prefix('{') else {
            names.push(first_word(rest).to_owned());
            continue;
        };
        let mut nesting = 0;
        names.push(first_word(group).to_owned());
        for (index, byte) in group.bytes().enumerate() {
            match (byte, nesting) {
                (b'}', 0) => break,
                (b',', 0) => names.push(first_word(&group[index + 1..]).to_owned()),
                (b'{', _) => nesting += 1,
                (b'}', _) => nesting -= 1,
                _ => {}
            }
        }
    }
    names
}

fn upward_imports(folder: &str, layers: Layers) -> Vec<String> {
    let root = paths::root().join(folder);
    let row = |module: &str| layers.iter().position(|row| row.contains(&module));
    let mut faults = Vec::new();
    for file in sources(&root) {
        let relative = file.strip_prefix(&root).unwrap();
        let module = first_word(relative.to_str().unwrap());
        if matches!(module, "lib" | "main") {
            continue;
        }
        let own = row(module).unwrap_or_else(|| panic!("{folder}/{module} is in no layer"));
        let depth = relative.components().count() - usize::from(relative.ends_with("mod.rs"));
        for name in imports(&fs::read_to_string(&file).unwrap(), depth) {
            if name != module && row(&name).is_some_and(|other| other >= own) {
                faults.push(format!("{} imports {name}", relative.display()));
            }
        }
    }
    faults
}

#[test]
fn the_vm_imports_downwards() {
    assert_eq!(upward_imports("vm/src", VM), [""; 0]);
}

#[test]
fn the_tracer_imports_downwards() {
    assert_eq!(upward_imports("bpf/src", TRACER), [""; 0]);
    assert_eq!(upward_imports("bpf/src", RENDERERS), [""; 0]);
}

#[test]
fn every_form_of_import_is_seen() {
    let source =
        "use crate::a::X;\nuse crate::{b, c::{d, e}, f};\n// crate::g\nsuper::super::h::y()";
    assert_eq!(imports(source, 2), ["a", "b", "c", "f", "h"]);
}
