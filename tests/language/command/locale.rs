//! Numbers under a locale whose decimal point is a comma.

use std::process::Command;

use harness::{Need, Run, Scratch, require};

use super::same_as_reference;

const DEFINITION: &str =
    "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n";

const PROGRAM: &str = r#"
    assert(os.setlocale("comma", "numeric"))
    print(1.5, 2.0, 1e100, -0.25 .. "", ("%.2f %g %q"):format(1.5, 2.5, 0.75))
    print(tonumber "3,5", tonumber "3.5", tonumber "3,5,", "0x,8" + 1, load "return 3.5, 3,5" ())
    io.write(2.0, " ", 2.5, "\n")
    print(io.read("n", "n"))
    os.setlocale "C"
    print(1.5, tonumber "3,5")
"#;

#[test]
fn the_decimal_point_follows_the_locale_except_in_source() {
    require!(Need::ReferenceLua, Need::Program("localedef"));
    let folder = Scratch::new();
    let characters: String =
        (0..128).map(|code| format!("<U{code:04X}> \\x{code:02x}\n")).collect();
    folder.write(
        "ascii",
        format!("<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{characters}END CHARMAP\n"),
    );
    folder.write("definition", DEFINITION);
    // It warns of the categories that are left out, and says so in its status.
    let mut localedef = Command::new("localedef");
    localedef
        .current_dir(folder.path())
        .args(["-c", "-f", "./ascii", "-i", "./definition", "./comma"])
        .run();
    let output = same_as_reference(&folder, "4,5 6.5", |lua| {
        lua.env("LOCPATH", folder.path()).args(["-e", PROGRAM]);
    });
    output.success().stdout_has("1,5\t2,0\t1e+100");
}
