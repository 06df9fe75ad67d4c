//! What the tarball and the `.deb` hold.

use std::fs;
use std::path::Path;
use std::process::Command;

use harness::{
    Need, Program, Run, Scratch, Target, Tracer, lua_command, paths, require, row, vmtrace,
};

use super::{assert_both_do_their_job, packed, unpack_tarball};

fn assert_holds(prefix: &Path, files: &[&str]) {
    let everywhere = [
        "lib/pkgconfig/vmlua.pc",
        "lib/vmlua/liblua5.4.so.0",
        "share/bash-completion/completions/vmlua",
        "share/bash-completion/completions/vmtrace",
        "share/doc/vmtrace/docs/install.md",
        "share/doc/vmtrace/examples/shop.lua",
        "share/fish/vendor_completions.d/vmtrace.fish",
        "share/vmtrace/probes.d",
    ];
    for file in everywhere.iter().chain(files) {
        assert!(fs::metadata(prefix.join(file)).is_ok_and(|file| file.len() > 0), "no {file}");
    }
    for script in fs::read_dir(paths::root().join("scripts")).unwrap().map(Result::unwrap) {
        let copy = prefix.join("share/vmtrace/scripts").join(script.file_name());
        assert_eq!(fs::read(copy).ok(), fs::read(script.path()).ok(), "{script:?}");
    }
}

#[test]
fn the_tarball_works_wherever_it_is_unpacked() {
    require!(Need::Bpf, Need::LuaModule("cjson"));
    let prefix = unpack_tarball();
    assert_holds(prefix.path(), &["share/doc/vmtrace/LICENSE-MIT", "share/man/man1/vmlua.1"]);
    assert!(prefix.read("share/doc/vmtrace/THIRD-PARTY").contains("libbpf/LICENSE.BSD-2-Clause"));
    assert_both_do_their_job(&prefix.path().join("bin"));
}

#[test]
fn the_deb_works_and_depends_on_libraries_alone() {
    require!(
        Need::Bpf,
        Need::LuaModule("cjson"),
        Need::Program("dpkg-deb"),
        Need::Program("readelf")
    );
    let (deb, root) = (packed(".deb"), Scratch::new());
    Command::new("dpkg-deb").arg("--extract").arg(&deb).arg(root.path()).run().success();
    let files = [
        "lib/systemd/system/vmtrace-serve.service",
        "share/doc/vmtrace/copyright",
        "share/man/man1/vmtrace-latency.1.gz",
        "share/zsh/vendor-completions/_vmtrace",
    ];
    assert_holds(&root.path().join("usr"), &files);
    assert_both_do_their_job(&root.path().join("usr/bin"));

    let depends = Command::new("dpkg-deb").arg("--field").arg(&deb).arg("Depends").run().success();
    // Ubuntu and newer Debian call it libelf1t64.
    let names = depends.stdout.split(", ").map(|entry| entry.split([' ', '\n']).next().unwrap());
    let names: Vec<_> = names.map(|name| name.trim_end_matches("t64")).collect();
    assert_eq!(names, ["libc6", "libelf1", "libgcc-s1", "zlib1g"]);

    let mut readelf = Command::new("readelf");
    let dynamic = readelf.arg("--dynamic").arg(root.path().join("usr/bin/vmlua")).run().success();
    if dynamic.stdout.contains("(RELR)") {
        let minor = depends.stdout.strip_prefix("libc6 (>= 2.").unwrap().split(['.', ')']).next();
        assert!(minor.unwrap().parse::<u32>().unwrap() >= 36, "packed relocations: {depends}");
    }
}

#[test]
fn bpftrace_finds_the_probes_of_the_stripped_vm() {
    require!(Need::Tracer(Tracer::Bpftrace), Need::Program("readelf"));
    let prefix = unpack_tarball();
    let vmlua = prefix.path().join("bin/vmlua");
    let sections = Command::new("readelf").arg("--sections").arg(&vmlua).run().success();
    assert!(!sections.stdout.contains(".symtab"), "{sections}");

    let source = "gate() for _ = 1, 1009 do require('trace').event('tick') end gate()";
    let mut target = Target::start_with(lua_command(&vmlua), source);
    let program = Program::Text("usdt:*:vm:user-event { @events = count(); }");
    let tracing = Tracer::Bpftrace.attach(program, target.pid());
    target.advance();
    tracing.stop().stdout_has("@events: 1009\n");
    target.succeed();
}

#[test]
fn a_program_linked_by_pkg_config_runs_on_the_stripped_library() {
    require!(Need::Bpf, Need::Program("cc"), Need::Program("pkg-config"));
    let prefix = unpack_tarball();
    let mut query = Command::new("pkg-config");
    query.env("PKG_CONFIG_PATH", prefix.path().join("lib/pkgconfig"));
    let flags = query.args(["--cflags", "--libs", "vmlua"]).run().success().stdout;
    let (source, host) = (paths::root().join("tests/hosts/costs.c"), prefix.path().join("host"));
    let mut compiler = Command::new("cc");
    compiler.arg(source).arg("-o").arg(&host).args(flags.split_whitespace()).run().success();

    let (mut tracer, report) = (vmtrace(), prefix.path().join("report.json"));
    tracer.args(["latency", "--format", "json", "-o"]).arg(&report).arg("--").arg(host);
    tracer.args(["c_to_lua", "1009"]).run().success();
    let report = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    assert_eq!(row(&report, "add")["count"], 1009);
}
