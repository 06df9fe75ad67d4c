//! A copy of a real interpreter's memory, for the reader's property test and its fuzzer to damage.
//!
//! Only the words that the reader has read are damaged, so every change is one that it may meet.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::reader::{Reader, Release, ThreadState, coroutines_in};
use super::vms::SEARCH_LIMIT;
use super::{StockDetector, threads};
use crate::model::Call;
use crate::os::{self, Candidate, Memory, ReadError, ReadResult};
use crate::wire::stock::TEXT_BYTES;

pub const INTERPRETERS: [&str; 5] = ["lua5.1", "lua5.2", "lua5.3", "lua5.4", "luajit"];
const PAGE: usize = 4096;

/// The word or the register to change, the way to change it, and an operand for that.
pub type Damage = (u32, u8, u64);

pub struct Specimen {
    release: Release,
    global: usize,
    coroutines: Vec<usize>,
    thread: ThreadState,
    pages: PageCopies,
    /// The address of each word that the reader reads.
    words: Vec<usize>,
}

#[derive(Clone, Default)]
struct PageCopies(BTreeMap<usize, Rc<[u8; PAGE]>>);

impl PageCopies {
    fn word(&mut self, address: usize) -> &mut [u8; 8] {
        let page = self.0.get_mut(&(address / PAGE)).expect("a page that was read");
        &mut Rc::make_mut(page).as_chunks_mut().0[address % PAGE / 8]
    }
}

impl Memory for PageCopies {
    fn read_into(&self, mut address: usize, mut bytes: &mut [u8]) -> ReadResult<()> {
        while !bytes.is_empty() {
            let page = self.0.get(&(address / PAGE)).ok_or(ReadError::Unmapped(address))?;
            let (part, rest) = bytes.split_at_mut(bytes.len().min(PAGE - address % PAGE));
            part.copy_from_slice(&page[address % PAGE..][..part.len()]);
            (address, bytes) = (address + part.len(), rest);
        }
        Ok(())
    }
}

/// A process's memory, and the words that have been read from it.
struct Recorder<'a>(&'a dyn Memory, RefCell<BTreeSet<usize>>);

impl Memory for Recorder<'_> {
    fn read_into(&self, address: usize, bytes: &mut [u8]) -> ReadResult<()> {
        self.0.read_into(address, bytes)?;
        self.1.borrow_mut().extend((address & !7..address + bytes.len()).step_by(8));
        Ok(())
    }
}

impl Specimen {
    /// Runs `specimen.lua` on an interpreter, and copies it in its loop.
    pub fn capture(interpreter: &str) -> Result<Self> {
        let mut command = Command::new(interpreter);
        // An argument that starts with a comment would be taken for an option.
        command.args(["-e", concat!(" ", include_str!("specimen.lua"))]).stdout(Stdio::piped());
        let failure = || format!("cannot run {interpreter}; run `tools/setup test`");
        let mut child = command.spawn().with_context(failure)?;
        let specimen = Self::copy(&mut child);
        child.kill().and_then(|()| child.wait())?;
        specimen
    }

    fn copy(child: &mut Child) -> Result<Self> {
        BufReader::new(child.stdout.as_mut().context("no pipe")?).read_line(&mut String::new())?;
        let pid = Pid::from_child(child);
        let candidate = Candidate::new(pid.as_raw_pid(), false)?.context("it has ended")?;
        let vms = StockDetector::default().find(&candidate)?.context("it has no Lua")?.vms;
        kill_process(pid, Signal::STOP)?;
        waitpid(Some(pid), WaitOptions::UNTRACED)?;
        let (memory, mappings) = (&vms.process.memory, os::private_mappings(&vms.process)?);
        let (thread, _) = os::with_thread_paused(memory, candidate.pid, |pause| {
            threads::paused_state(&mappings, &pause.registers)
        })?;
        let (global, (_, coroutines)) =
            vms.census(SEARCH_LIMIT)?.vms.pop_first().context("no VM")?;
        let (release, pages, words) = (vms.release.clone(), PageCopies::default(), Vec::new());
        let mut specimen = Self { release, global, coroutines, thread, pages, words };
        let recorder = Recorder(memory, RefCell::default());
        specimen.read(&recorder, &specimen.thread)?;
        specimen.words.extend(recorder.1.take());
        for page in BTreeSet::from_iter(specimen.words.iter().map(|word| word / PAGE)) {
            specimen.pages.0.insert(page, Rc::new(memory.read(page * PAGE)?));
        }
        Ok(specimen)
    }

    /// Takes every path that the reader has.
    fn read(&self, memory: &dyn Memory, thread: &ThreadState) -> ReadResult<Vec<Rc<Call>>> {
        let mut reader = Reader::new(memory, &self.release);
        let vm = reader.confirmed_vm(self.global).ok_or(ReadError::Corrupt("global state"))?;
        let mut stacks = reader.thread_stacks(thread).unwrap_or_default();
        stacks.extend(self.coroutines.iter().filter_map(|address| reader.stack_at(*address).ok()));
        reader.freed_among(&vm, self.coroutines.iter().copied().collect());
        Ok(reader.calls(&vm, &stacks, &|_| "?".into())?.concat())
    }

    /// Reads a damaged copy, and returns the calls that were found. Panics if one is not plain text.
    pub fn read_damaged(&self, damages: &[Damage]) -> Vec<String> {
        let (mut pages, mut thread) = (self.pages.clone(), self.thread.clone());
        let pick = |number: u64| self.words[number as usize % self.words.len()];
        for &(place, way, operand) in damages {
            let address = pick(place.into());
            let old = u64::from_ne_bytes(*pages.word(address));
            let new = match way % 6 {
                0 => operand,
                1 => pick(operand) as u64,
                2 => u64::from_ne_bytes(*pages.word(pick(operand))),
                3 => old ^ 1 << (operand % 64),
                4 => old.wrapping_add_signed((operand as i8).into()),
                _ => old | u64::MAX << (operand % 64),
            };
            match &mut thread.registers {
                Some(registers) if way >= 240 => {
                    let all = [
                        &mut registers.ip,
                        &mut registers.rbx,
                        &mut registers.rbp,
                        &mut registers.rdx,
                    ];
                    *all[usize::from(way) % 4] = new as usize;
                }
                _ => {
                    *pages.word(address) = new.to_ne_bytes();
                    let page = &*pages.0[&(address / PAGE)];
                    coroutines_in(&self.release, address & !(PAGE - 1), page).for_each(drop);
                }
            }
        }
        let spell = |call: &Rc<Call>| {
            let text = format!("{} {}:{}", call.function.name, call.function.file, call.line);
            assert!(!text.contains(char::is_control), "{text:?}");
            assert!(call.function.name.as_bytes().len() < 8 * TEXT_BYTES, "{text:?}");
            text
        };
        self.read(&pages, &thread).unwrap_or_default().iter().map(spell).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::any;
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

    use super::*;

    #[test]
    fn no_damage_to_an_interpreter_makes_the_reader_panic() {
        for interpreter in INTERPRETERS {
            let specimen = Specimen::capture(interpreter).unwrap();
            let whole = specimen.read_damaged(&[]);
            for call in ["spin (command line):1", "table.sort [C]:0", "wait (command line):15"] {
                assert!(
                    whole.iter().any(|each| each.starts_with(call)),
                    "{interpreter}: {whole:#?}"
                );
            }
            let config = Config { cases: 150, failure_persistence: None, ..Config::default() };
            let random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
            let outcome = TestRunner::new_with_rng(config, random).run(
                &vec(any::<Damage>(), 1..100),
                |damages| {
                    specimen.read_damaged(&damages);
                    Ok(())
                },
            );
            outcome.unwrap();
        }
    }
}
