//! The drop-in `liblua5.4.so.0`. Each host checks what PUC Lua promises, and must pass and print the
//! same on Debian's library as on ours.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use harness::{Host, Library, Need, Run, Scratch, require};

#[track_caller]
fn same_on_both(host: &Host, arguments: &[&str], prepare: impl Fn(&mut Command)) -> String {
    let [stock, ours] = [Library::Stock, Library::Ours].map(|library| {
        let mut command = host.command(library, arguments);
        prepare(&mut command);
        command.run().success().stdout
    });
    assert_eq!(ours, stock);
    ours
}

macro_rules! scenarios {
    ($($host:ident: $($name:ident)*;)*) => {$($(
        #[test]
        fn $name() {
            require!(Need::Program("cc"));
            same_on_both(&Host::build(stringify!($host)), &[stringify!($name)], |_| {});
        }
    )*)*};
}

scenarios! {
    memory: counting limit collects_before_failing running_dry limit_set_later stepping
        loading_at_the_limit;
    control: count_hooks yields_from_hooks hook_from_a_signal panic states_move_between_threads
        lock_released_inside_a_call leaves_the_host_alone warnings_may_raise;
    plugin: survives_dlclose;
}

#[test]
fn follows_a_locale_that_the_host_sets() {
    require!(Need::Program("cc"), Need::Program("localedef"));
    let locales = Scratch::new();
    let mut compile = Command::new("localedef");
    compile
        .args(["-i", "de_DE", "-f", "ISO-8859-1"])
        .arg(locales.path().join("de"))
        .run()
        .success();
    let printed = same_on_both(&Host::build("control"), &["locale", "de"], |host| {
        host.env("LOCPATH", locales.path());
    });
    assert_eq!(printed.lines().nth(1), Some("1,5\t2,5\t3,5\ttrue\taAbB\t1\t201"));
}

fn exports(library: &Path) -> BTreeSet<String> {
    let listing = Command::new("nm").args(["-D", "--defined-only"]).arg(library).run().success();
    listing.stdout.lines().map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn has_debians_soname_symbols_and_versions() {
    require!(Need::Program("cc"), Need::Program("readelf"));
    let ours = Library::Ours.folder().unwrap().join("liblua5.4.so.0");
    let stock = Command::new("cc").arg("-print-file-name=liblua5.4.so").run().success().stdout;
    let mut expected = exports(Path::new(stock.trim()));
    // Lua 5.4.6 added this one.
    expected.insert("lua_closethread@@LUA_5.4".into());
    assert_eq!(exports(&ours), expected);
    let headers = Command::new("readelf").args(["--dynamic", "--notes"]).arg(&ours).run().success();
    headers.stdout_has("soname: [liblua5.4.so.0]").stdout_has("Name: function-time");
}
