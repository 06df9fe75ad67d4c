//! The man pages, as a real formatter shows them.

use std::process::Command;

use harness::{Need, Run, Scratch, require, vmtrace};

use super::{commands, unpack_tarball, vmlua_options};

/// The words of a page, which must have no error.
fn words(prefix: &Scratch, page: &str) -> Vec<String> {
    let file = prefix.path().join(format!("share/man/man1/{page}.1"));
    let mut mandoc = Command::new("mandoc");
    let shown = mandoc.args(["-W", "error", "-T", "ascii"]).arg(file).run().success().stdout;
    let mut text = String::new();
    for letter in shown.chars() {
        // Bold and underlined letters are struck twice, with a backspace between.
        if letter == '\x08' {
            text.pop();
        } else {
            text.push(letter);
        }
    }
    text.split([' ', '\n', ',', '=']).map(String::from).collect()
}

#[test]
fn every_command_and_option_is_in_a_man_page() {
    require!(Need::Program("mandoc"));
    let prefix = unpack_tarball();
    let overview = words(&prefix, "vmtrace");
    for command in commands() {
        assert!(overview.contains(&format!("vmtrace-{command}(1)")), "{command}");
        let page = words(&prefix, &format!("vmtrace-{command}"));
        let help = vmtrace().args(["help", &command]).run().success().stdout;
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let long = options.filter_map(|line| line.split(' ').find(|word| word.starts_with("--")));
        for option in long.filter(|option| *option != "--") {
            assert!(page.iter().any(|word| word == option), "{command} {option}");
        }
    }
    let page = words(&prefix, "vmlua");
    for option in vmlua_options() {
        assert!(page.contains(&option), "{option}");
    }
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let scratch = Scratch::new();
    let folder = scratch.write("file", "").join("man1");
    vmtrace().arg("man").arg(&folder).run().code(1).stderr_has(folder.to_str().unwrap());
}
