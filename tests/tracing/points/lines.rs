//! A point fires exactly when a line hook would. The same tokens are laid out on lines in many
//! random ways, which gives loops on one line, and expressions over several.

use std::collections::BTreeMap;

use harness::{Need, Run, Scratch, lua_command, paths, require, vmlua};

use super::{counts, items, launch, launch_json, numbers, with_main};

const SHAPES: &str = include_str!("shapes.lua");
const LAYOUTS: u64 = 14;

const HOOK: &str = r#"
local function hook(_, line)
  local file = debug.getinfo(2, "S").source:match("^@(%d+%.lua)$")
  if file then print(file .. ":" .. line) end
end
function wrap(body)
  return coroutine.wrap(function() debug.sethook(hook, "l") body() end)
end
debug.sethook(hook, "l")
"#;

/// Writes `0.lua`, as the source has it, the other layouts, and two programs that run them all.
fn layouts() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("0.lua", SHAPES);
    for seed in 1..LAYOUTS {
        let mut random = fastrand::Rng::with_seed(seed);
        let line_length = [2, 5, 12, 30][seed as usize % 4];
        let gap = |token| [token, if random.u8(..line_length) == 0 { "\n" } else { " " }];
        scratch.write(
            &format!("{seed}.lua"),
            SHAPES.split_whitespace().flat_map(gap).collect::<String>(),
        );
    }
    let run = format!("for i = 0, {} do dofile(i .. '.lua') end", LAYOUTS - 1);
    scratch.write("main.lua", format!("wrap = coroutine.wrap {run}"));
    scratch.write("hooked.lua", format!("{HOOK} {run}"));
    scratch
}

/// How often the hook of this interpreter sees each `FILE:LINE`.
fn hook_counts(mut lua: std::process::Command, scratch: &Scratch) -> BTreeMap<String, u64> {
    let mut seen = BTreeMap::new();
    for place in lua.current_dir(scratch.path()).arg("hooked.lua").run().success().stdout.lines() {
        *seen.entry(place.to_owned()).or_default() += 1;
    }
    seen
}

/// The places that ran, and those that did not.
fn covered(scratch: &Scratch) -> [Vec<String>; 2] {
    let report = launch_json(scratch, &["coverage", "-f", "?.lua", "-f", "1?.lua"]).remove(0);
    ["covered", "uncovered"].map(|field| {
        let places = items(&report["files"]).iter().flat_map(|file| {
            let name = file["file"].as_str().unwrap();
            numbers(&file[field]).into_iter().map(move |line| format!("{name}:{line}"))
        });
        let mut places: Vec<_> = places.collect();
        places.sort();
        places
    })
}

#[test]
fn counts_and_coverage_agree_with_a_line_hook() {
    require!(Need::Bpf);
    let scratch = layouts();
    let (expected, [ran, never]) = (hook_counts(vmlua(), &scratch), covered(&scratch));
    assert_eq!(ran, expected.keys().cloned().collect::<Vec<_>>());
    assert!(ran.len() > 1000 && never.len() > 20, "{} and {}", ran.len(), never.len());

    // With few points, the instructions around each are fused. In the last round a hook is set too.
    let mut random = fastrand::Rng::with_seed(1);
    for (one_in, is_hooked) in [(1, false), (2, false), (5, false), (2, true)] {
        if is_hooked {
            scratch.write("main.lua", scratch.read("hooked.lua"));
        }
        let mut places: Vec<&str> = ran.iter().chain(&never).map(String::as_str).collect();
        random.shuffle(&mut places);
        places.truncate((places.len() / one_in).min(2000));
        let report = launch_json(&scratch, &[&["count"], &places[..]].concat()).remove(0);
        assert_eq!(counts(&report).len(), places.len());
        for (place, count) in places.iter().zip(counts(&report)) {
            assert_eq!(count, expected.get(*place).copied().unwrap_or(0), "{place}, 1 in {one_in}");
        }
    }
}

#[test]
fn coverage_agrees_with_the_line_hook_of_puc_lua() {
    require!(Need::Bpf, Need::ReferenceLua);
    let scratch = layouts();
    let expected = hook_counts(lua_command(paths::reference_lua()), &scratch);
    let is_plain = |place: &&String| place.starts_with("0.lua:");
    let [ran, _] = covered(&scratch);
    assert_eq!(
        Vec::from_iter(ran.iter().filter(is_plain)),
        Vec::from_iter(expected.keys().filter(is_plain))
    );
    assert!(ran.iter().filter(is_plain).count() > 30);
}

#[test]
fn lines_count_the_same_in_crlf_files_and_dumps_and_stripped_code_says_it_has_none() {
    require!(Need::Bpf);
    let scratch = with_main("load(string.dump(loadfile('dos.lua')))()");
    scratch.write("dos.lua", "#!/bin/lua\r\nfor i = 1, 3 do\r\n  local _ = i\r\nend\r\n");
    assert_eq!(counts(&launch_json(&scratch, &["count", "dos.lua:2", "dos.lua:3"])[0]), [4, 3]);

    let mut dump = vmlua();
    dump.arg("-e").arg("io.open('main.lua', 'w'):write(string.dump(loadfile('dos.lua'), true))");
    dump.current_dir(scratch.path()).run().success();
    launch(&scratch, &["count", "dos.lua:3"]).code(125).stderr_has("Stripped code has no path");
}
