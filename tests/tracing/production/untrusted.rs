//! The target is untrusted: its memory may hold anything, and its names may say anything.

use std::mem::offset_of;

use harness::{Need, Output, Run, Target, Vmtrace, require, vmtrace};
use vmtrace_provider::layout::{Chunk, Function, Process, Root, Worker};

use super::{COUNTED, items};
use crate::root_memory::RootMemory;

/// The memory of a VM that is blocked, and so never meets what is done to it.
struct Patient {
    target: Target,
    memory: RootMemory,
    root: usize,
}

impl Patient {
    fn new() -> Self {
        let mut target = Target::start(COUNTED);
        // A trace leaves something in every table.
        let tracer = Vmtrace::attach(&["latency"], target.pid());
        target.advance();
        tracer.interrupt();
        let memory = RootMemory::of(target.pid());
        Self { target, root: memory.address, memory }
    }

    fn word(&self, address: usize) -> usize {
        self.memory.word(address)
    }

    /// The address of the first chunk of a table, and of its first entry.
    fn table(&self, offset: usize) -> (usize, usize) {
        let chunk = self.word(self.root + offset);
        (chunk, self.word(chunk + offset_of!(Chunk, entries)))
    }

    /// Runs commands, all at once, while some words have other values. None may crash.
    fn examine(&self, damage: &[(usize, usize)], commands: &[&[&str]]) -> Vec<Output> {
        let write = |address, word| self.memory.set_word(address, word);
        let saved =
            Vec::from_iter(damage.iter().map(|(address, _)| (*address, self.word(*address))));
        damage.iter().for_each(|(address, word)| write(*address, *word));
        let pid = self.target.pid().to_string();
        let start = |command: &&[&str]| vmtrace().args(*command).args(["-p", &pid]).start();
        let children = Vec::from_iter(commands.iter().map(start));
        let outputs = Vec::from_iter(children.into_iter().map(|mut child| child.finish()));
        saved.into_iter().for_each(|(address, word)| write(address, word));
        for output in &outputs {
            let is_explained =
                output.status.code() == Some(1) && output.stderr.contains("vmtrace: ");
            assert!(output.status.success() || is_explained, "{damage:x?}: {output}");
            assert!(output.stdout.len() + output.stderr.len() < 1 << 20, "{damage:x?}");
        }
        outputs
    }
}

const READERS: &[&[&str]] = &[
    &["stacks"],
    &["list"],
    &["latency", "-d", "0.01"],
    &["account", "-d", "0.01"],
    &["profile", "--coroutines", "--lines", "-d", "0.01"],
    &["top", "-d", "0.01"],
];

#[test]
fn wild_pointers_cycles_and_huge_lengths_are_named() {
    require!(Need::Bpf);
    let mut patient = Patient::new();
    let (chunk, _) = patient.table(offset_of!(Root, processes));
    let count = chunk + offset_of!(Chunk, count);
    let damages = [
        (
            (patient.root + offset_of!(Root, processes), 0xdead_0000),
            "0xdead0000, which is not mapped",
        ),
        ((chunk + offset_of!(Chunk, next), chunk), "table of processes is corrupt"),
        ((count, patient.word(count) | 0xffff_ffff), "table of processes is corrupt"),
    ];
    for (damage, reason) in damages {
        for output in patient.examine(&[damage], READERS) {
            let said = format!("{} {}", output.stdout, output.stderr).replace('\n', " ");
            assert!(said.contains(reason), "no {reason:?} from {output}");
        }
    }
    patient.target.succeed();
}

#[test]
fn no_damage_crashes_or_hangs_a_command() {
    require!(Need::Bpf);
    let patient = Patient::new();
    let words = |start: usize, size: usize| (start..start + size).step_by(8);
    let tables = [
        (offset_of!(Root, processes), size_of::<Process>()),
        (offset_of!(Root, workers), size_of::<Worker>()),
        (offset_of!(Root, functions), 4 * size_of::<Function>()),
    ];
    let mut places = Vec::from_iter(words(
        patient.root + offset_of!(Root, frame_size),
        offset_of!(Root, tokens) - offset_of!(Root, frame_size),
    ));
    for (offset, size) in tables {
        let (chunk, entry) = patient.table(offset);
        places.extend(words(chunk, size_of::<Chunk>()).chain(words(entry, size)));
    }
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..25 {
        let damage = [(); 4].map(|()| {
            let [place, other] = [(); 2].map(|()| *random.choice(&places).unwrap());
            let words = [0, 1, usize::MAX, usize::MAX / 2, random.usize(..), other];
            (place, random.choice(words).unwrap())
        });
        patient.examine(&damage, READERS);
    }
}

/// A function, a file and a process with a name that means something to each format.
const HOSTILE: &str = r#"local process = require "process"
    local name = "\27[2J\27]0;\"'<b>&amp;;\\\255\r\nend_of_record\n\u{202e}{x}"
    local code = ("return { [%q] = function(n)\n for _ = 1, n do end\n end }"):format(name)
    local work = load(code:gsub("\\\n", "\\n"), "@" .. name .. ".lua")()[name]
    local peer = process.spawn(function() process.register(name) while process.receive() do end end)
    gate() work(3e7) process.send(peer, 1) process.sleep(0.1)
    local seen = name
    coroutine.wrap(function() local function stay() gate() end stay() end)()"#;

#[test]
fn hostile_names_stay_text_in_every_format() {
    require!(Need::Bpf);
    let commands: [&[&str]; 15] = [
        &["latency"],
        &["latency", "--of", "messages"],
        &["profile", "--hz", "997"],
        &["profile", "--hz", "997", "--format", "svg"],
        &["profile", "--hz", "997", "--format", "folded"],
        &["account"],
        &["top"],
        &["coverage"],
        &["coverage", "--format", "lcov"],
        &["log", "main.lua:8", "seen"],
        &["latency", "--format", "json"],
        &["profile", "--hz", "997", "--format", "speedscope"],
        &["account", "--format", "json"],
        &["coverage", "--format", "json"],
        &["log", "--format", "json", "main.lua:8", "seen"],
    ];
    let assert_inert = |command: &[&str], text: &str| {
        let is_json = command.contains(&"json") || command.contains(&"speedscope");
        if is_json {
            let report: serde_json::Value =
                serde_json::from_str(text.lines().next().unwrap()).unwrap();
            assert!(report.to_string().contains("[2J"), "{command:?}: {text}");
            return;
        }
        let steers = |letter: char| {
            (letter.is_control() && !"\n\t".contains(letter)) || letter == '\u{202e}'
        };
        // A narrow column may show only one end of the name.
        let is_shown = text.contains("[2J") || text.contains("\\xe2\\x80\\xae");
        assert!(is_shown && !text.contains(steers), "{command:?}: {text:?}");
        assert!(!command.contains(&"svg") || !text.contains("<b>"), "{text}");
        let records = |start| text.lines().filter(|line| line.starts_with(start)).count();
        assert_eq!(records("end_of_record"), records("SF:"), "{text}");
    };
    for commands in commands.chunks(5) {
        let mut target = Target::start(HOSTILE);
        let pid = target.pid();
        let tracers = Vec::from_iter(commands.iter().map(|command| Vmtrace::attach(command, pid)));
        let page = crate::serve::page_after(pid, || target.advance());
        assert_inert(&["serve"], &page);
        assert!(page.lines().all(|line| line.starts_with(['#', 'v'])), "{page}");
        assert_inert(&["stacks"], &crate::stacks::stacks(pid, &[]).stdout);
        let stacks = crate::stacks::stacks_json(pid);
        assert!(items(&stacks["processes"])[1]["name"].as_str().unwrap().starts_with("\x1b[2J"));
        for (command, tracer) in commands.iter().zip(tracers) {
            assert_inert(command, &tracer.interrupt().stdout);
        }
    }
}
