//! Reads the coroutines that an OS thread is in, all as they were at one moment.
//!
//! A thread that is blocked in a system call stands still by itself, and is never disturbed. Any
//! other must be paused, as only its registers say where it is.

use std::io;
use std::ops::Range;

use super::reader::{Pages, Progress, Reader, Registers, Release, Stack, ThreadState};
use super::vms::Vms;
use crate::os::{self, Memory, OsThread, ReadError, ReadResult};

/// A reading is repeated if the thread moved, or was caught while it resized a stack.
const TRIES: usize = 4;

#[derive(Default)]
pub struct Reading {
    /// The running coroutine, and then those that resumed it.
    pub chain: Vec<Stack>,
    /// Those of the coroutines that were asked for which no other thread can have been running.
    pub others: Vec<Stack>,
}

pub enum Outcome {
    Read(Reading),
    /// The thread runs on, for this reason.
    NotPaused(String),
    Failed(ReadError),
}

pub struct ThreadReader<'a> {
    vms: &'a Vms,
    /// The mappings that C stacks are in.
    mappings: Vec<Range<usize>>,
}

impl<'a> ThreadReader<'a> {
    pub fn new(vms: &'a Vms) -> ReadResult<Self> {
        Ok(Self { vms, mappings: os::private_mappings(&vms.process).map_err(|_| ReadError::Gone)? })
    }

    /// Reads a thread that is off its CPU. Returns `None` if it is not, or has run meanwhile.
    pub fn read_blocked(&self, thread: &OsThread, others: &[usize]) -> Option<ReadResult<Reading>> {
        let state = ThreadState {
            stack: stack_from(&self.mappings, thread.stack_pointer?),
            registers: None,
        };
        let reading = read(&self.vms.process.memory, &self.vms.release, &state, others);
        (OsThread::read(self.vms.process.pid, thread.id).as_ref() == Some(thread))
            .then_some(reading)
    }

    /// Reads a thread, and the coroutines at the addresses in `others`.
    pub fn read(&self, id: i32, others: &[usize], may_pause: bool) -> Outcome {
        let mut last = Err(ReadError::Changing("stack"));
        for _ in 0..TRIES {
            let Some(thread) = OsThread::read(self.vms.process.pid, id) else {
                return Outcome::Read(Reading::default());
            };
            let is_of_one_moment;
            if thread.is_in_system_call {
                let Some(reading) = self.read_blocked(&thread, others) else { continue };
                (last, is_of_one_moment) = (reading, true);
            } else if may_pause {
                (last, is_of_one_moment) = match self.read_paused(id, others) {
                    Ok(paused) => paused,
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    Err(error) => {
                        return Outcome::NotPaused(format!("it cannot be paused: {error}"));
                    }
                };
            } else {
                return Outcome::NotPaused("only `vmtrace stacks` pauses it".into());
            }
            if last.is_ok() && is_of_one_moment {
                break;
            }
        }
        // A stack too deep for one pause has had its innermost frames read in it.
        last.map_or_else(Outcome::Failed, Outcome::Read)
    }

    fn read_paused(&self, id: i32, others: &[usize]) -> io::Result<(ReadResult<Reading>, bool)> {
        let (release, mappings) = (&self.vms.release, &self.mappings);
        os::with_thread_paused(&self.vms.process.memory, id, |pause| {
            read(pause, release, &paused_state(mappings, &pause.registers), others)
        })
    }
}

pub fn paused_state(mappings: &[Range<usize>], all: &libc::user_regs_struct) -> ThreadState {
    let (pointer, registers) = registers_of(all);
    ThreadState { stack: stack_from(mappings, pointer), registers: Some(registers) }
}

fn stack_from(mappings: &[Range<usize>], pointer: usize) -> Range<usize> {
    // A stack that has grown since the mappings were read still ends where it did.
    let mapping = mappings.iter().find(|mapping| pointer < mapping.end);
    pointer..mapping.map_or(pointer, |mapping| mapping.end)
}

fn read(
    memory: &dyn Memory,
    release: &Release,
    thread: &ThreadState,
    others: &[usize],
) -> ReadResult<Reading> {
    let pages = Pages::new(memory);
    let mut reader = Reader::new(&pages, release);
    let chain = reader.thread_stacks(thread)?;
    let global = chain.first().map(|stack| stack.coroutine.global);
    let is_still = |stack: &Stack| {
        stack.coroutine.progress != Progress::Active || Some(stack.coroutine.global) == global
    };
    let is_in_chain =
        |address: &&usize| chain.iter().any(|stack| stack.coroutine.address == **address);
    let others = others.iter().filter(|address| !is_in_chain(address));
    let others =
        others.filter_map(|address| reader.stack_at(*address).ok()).filter(is_still).collect();
    Ok(Reading { chain, others })
}

/// The stack pointer, and the other registers.
#[cfg(target_arch = "x86_64")]
fn registers_of(all: &libc::user_regs_struct) -> (usize, Registers) {
    let [pointer, ip, rbx, rbp, rdx] =
        [all.rsp, all.rip, all.rbx, all.rbp, all.rdx].map(|word| word as usize);
    let r12_to_r15 = [all.r12, all.r13, all.r14, all.r15].map(|word| word as usize);
    let others = [all.rax, all.rcx, all.rsi, all.rdi, all.r8, all.r9, all.r10, all.r11];
    (pointer, Registers { ip, rbx, rbp, r12_to_r15, rdx, others: others.map(|word| word as usize) })
}

/// The detector refuses a Lua for any other processor.
#[cfg(not(target_arch = "x86_64"))]
fn registers_of(_: &libc::user_regs_struct) -> (usize, Registers) {
    Default::default()
}
