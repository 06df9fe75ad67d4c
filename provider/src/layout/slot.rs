//! Slots, through which tracers tell the VM what they want.
//!
//! Slot n has a private probe, `vmtrace:slotN`, whose semaphore is its lease: the kernel raises it
//! while a tracer is attached and lowers it however that tracer dies. A tracer picks a slot whose
//! semaphore is down, clears its token, attaches, writes the request, and writes a new token last.
//! The VM obeys a request only while it has both a token and a lease.

/// How many tracers a VM serves at once, besides any number that use the public probes.
pub const SLOTS: usize = 8;

/// The provider of the slots' probes.
pub const SLOT_PROVIDER: &str = "vmtrace";

/// An environment variable that lists abstract Unix sockets, separated by colons. A starting VM
/// connects to each and waits until it closes, so that a tracer can attach before the first call.
/// No data passes in either direction.
pub const GATE_VARIABLE: &str = "VMTRACE_GATE";

/// One tracer's request, and the VM's answer.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// From the VM: the token of the request that it obeys.
    pub accepted: u64,
    /// From the VM: when it accepted the request.
    pub since: u64,
    /// The [`RecordKind::bit`](super::RecordKind::bit)s of the records wanted.
    pub kinds: u32,
    /// [`Slot::TIME_ALL`], [`Slot::TIME_STATES`] and [`Slot::LINGER`].
    pub flags: u32,
    /// How many bytes of `globs` are used.
    pub globs_length: u32,
    /// How many bytes of `payload` are used.
    pub payload_length: u32,
    /// Globs, each followed by a NUL, that select the functions whose calls are recorded.
    /// Without any, all are.
    pub globs: [u8; Slot::GLOBS_SIZE],
    /// A request that only this kind of VM understands, such as trace points.
    pub payload: [u8; Slot::PAYLOAD_SIZE],
}

impl Slot {
    /// Time unselected calls too, so that self times are right.
    pub const TIME_ALL: u32 = 1;
    /// Keep [`Process::spent`](super::Process::spent).
    pub const TIME_STATES: u32 = 2;
    /// At exit, wait a moment for the tracer to read what is still open and clear its token.
    pub const LINGER: u32 = 4;

    /// The room for globs.
    pub const GLOBS_SIZE: usize = 4096;
    /// The room for a payload.
    pub const PAYLOAD_SIZE: usize = 32768;
}

plain!(Slot { accepted, since, kinds, flags, globs_length, payload_length, globs, payload });

/// Whether a glob matches a function's name, its file or `file:line`. `*` matches any text and
/// `?` any one character. Leading directories of the file may be left out, and those of a file that
/// has a relative name may be given, from the root.
pub fn glob_selects(glob: &[u8], name: &[u8], file: &[u8], line: u32) -> bool {
    let place = [file, format!(":{line}").as_bytes()].concat();
    let mut starts = (0..file.len()).filter(|&start| start == 0 || file[start - 1] == b'/');
    let path = glob.strip_prefix(b"./").unwrap_or(glob);
    let is_whole_path_of = |relative: &[u8]| {
        let folder = glob.strip_suffix(relative.strip_prefix(b"./").unwrap_or(relative));
        folder.is_some_and(|folder| folder.starts_with(b"/") && folder.ends_with(b"/"))
    };
    matches(glob, name)
        || starts.any(|start| matches(path, &file[start..]) || matches(path, &place[start..]))
        || (!file.is_empty() && (is_whole_path_of(file) || is_whole_path_of(&place)))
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn matching_agrees_with_the_definition(glob in "[a世*?]{0,6}", text in "[a世]{0,8}") {
            let expected = by_definition(&Vec::from_iter(glob.chars()), &Vec::from_iter(text.chars()));
            prop_assert_eq!(matches(glob.as_bytes(), text.as_bytes()), expected);
        }
    }
}
