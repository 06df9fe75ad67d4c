//! The globs by which a slot selects functions.

/// Whether a glob matches a function's name, its file or `file:line`. `*` matches any text and
/// `?` any one character. Leading directories of the file may be left out, and those of a file that
/// has a relative name may be given, from the root.
pub fn glob_selects(glob: &[u8], name: &[u8], file: &[u8], line: u32) -> bool {
    glob_selects_with_path(glob, name, file, b"", line)
}

/// As [`glob_selects`], for a file whose real `path` may be known. A glob with wildcards is tried
/// on that path only if it is absolute, as `*work*` is not meant to select all of `/work`.
pub fn glob_selects_with_path(
    glob: &[u8],
    name: &[u8],
    file: &[u8],
    path: &[u8],
    line: u32,
) -> bool {
    let suffix = format!(":{line}");
    let relative_glob = glob.strip_prefix(b"./").unwrap_or(glob);
    let ends = |file: &[u8]| {
        let place = [file, suffix.as_bytes()].concat();
        let mut starts = (0..file.len()).filter(|&start| start == 0 || file[start - 1] == b'/');
        starts.any(|start| {
            matches(relative_glob, &file[start..]) || matches(relative_glob, &place[start..])
        })
    };
    let is_whole_path = || {
        let relative = file.strip_prefix(b"./").unwrap_or(file);
        let folder = glob.strip_suffix(suffix.as_bytes()).unwrap_or(glob).strip_suffix(relative);
        !file.is_empty()
            && folder.is_some_and(|folder| folder.starts_with(b"/") && folder.ends_with(b"/"))
    };
    let is_for_path = glob.starts_with(b"/") || !glob.iter().any(|byte| b"*?".contains(byte));
    let chunk_name = file.strip_prefix(b"[string \"").and_then(|rest| rest.strip_suffix(b"\"]"));
    matches(glob, name)
        || matches(glob, without_ordinal(name))
        || ends(file)
        || chunk_name.is_some_and(ends)
        || if path.is_empty() { is_whole_path() } else { is_for_path && ends(path) }
}

/// A name without the `#2` that sets it apart from a namesake on its line.
fn without_ordinal(name: &[u8]) -> &[u8] {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    name[..name.len() - digits].strip_suffix(b"#").filter(|_| digits > 0).unwrap_or(name)
}

/// Whether a glob matches the whole text. Only the latest star is ever retried, which bounds the
/// work by the product of the lengths.
fn matches(mut glob: &[u8], mut text: &[u8]) -> bool {
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (glob, text) {
            ([], []) => return true,
            ([b'*', rest @ ..], _) => {
                glob = rest;
                retry = Some((glob, text));
            }
            ([b'?', rest @ ..], [_, tail @ ..]) => {
                let continuation = tail.iter().take_while(|byte| **byte & 0xc0 == 0x80).count();
                (glob, text) = (rest, &tail[continuation..]);
            }
            ([wanted, rest @ ..], [byte, tail @ ..]) if wanted == byte => {
                (glob, text) = (rest, tail)
            }
            _ => {
                let Some((after_star, [_, tail @ ..])) = retry else { return false };
                (glob, text) = (after_star, tail);
                retry = Some((glob, text));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn by_definition(glob: &[char], text: &[char]) -> bool {
        match glob {
            [] => text.is_empty(),
            ['*', rest @ ..] => (0..=text.len()).any(|skip| by_definition(rest, &text[skip..])),
            [wanted, rest @ ..] => {
                text.first().is_some_and(|first| first == wanted || *wanted == '?')
                    && by_definition(rest, &text[1..])
            }
        }
    }

    #[test]
    fn a_glob_matches_name_file_or_place() {
        let selects = |glob: &str| glob_selects(glob.as_bytes(), b"M.encode", b"lib/json.lua", 12);
        for glob in ["M.encode", "M.*", "*code", "json.lua", "lib/*", "json.lua:12", "*:1?"] {
            assert!(selects(glob), "{glob}");
        }
        for glob in ["./lib/json.lua", "./lib/*", "/srv/lib/json.lua", "/srv/lib/json.lua:12"] {
            assert!(selects(glob), "{glob}");
        }
        for glob in ["encode", "son.lua", "json.lua:1", "lib", "", "/srv/*", "/srv/json.lua"] {
            assert!(!selects(glob), "{glob}");
        }
    }

    #[test]
    fn a_known_path_selects_and_is_not_guessed() {
        let selects = |glob: &str| {
            glob_selects_with_path(glob.as_bytes(), b"f#2", b"a.lua", b"/srv/v1/b.lua", 3)
        };
        for glob in ["f", "f#2", "a.lua", "b.lua:3", "v1/b.lua", "/srv/v1/b.lua", "/srv/*"] {
            assert!(selects(glob), "{glob}");
        }
        for glob in ["f#3", "/etc/a.lua", "*srv*", "v1", "1/b.lua"] {
            assert!(!selects(glob), "{glob}");
        }
        assert!(glob_selects(b"page:3", b"f", b"[string \"page\"]", 3));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn matching_agrees_with_the_definition(glob in "[a世*?]{0,6}", text in "[a世]{0,8}") {
            let expected = by_definition(&Vec::from_iter(glob.chars()), &Vec::from_iter(text.chars()));
            prop_assert_eq!(matches(glob.as_bytes(), text.as_bytes()), expected);
        }
    }
}
