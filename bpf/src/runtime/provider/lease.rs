//! A slot in a VM: a request that stands for as long as a BPF program is attached to its probe.
//!
//! The kernel detaches the program however this process ends, so nothing is left to clean up.
//!
//! A followed fork has no time for an attach, so its lease uses the [channel](super::channel) to which
//! the program was attached when the lease on the fork's parent was taken.

use std::mem::offset_of;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytemuck::Zeroable;
use libbpf_rs::ProgramMut;
use vmtrace_provider::layout::{RecordKind, Root, SLOT_PROVIDER, SLOTS, Slot, channel_of};

use super::attach::{ClaimLock, Scope, attach};
use super::{Probe, Vm};
use crate::kernel::uprobe::Uprobe;
use crate::os::{self, Memory, ReadResult, Unreachable};
use crate::runtime::Runtime;

/// A VM that runs accepts a request within this time. One that is blocked does so when it wakes.
const ACCEPT_TIMEOUT: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(1);

/// What to ask of a VM. See [`Slot`].
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub kinds: Vec<RecordKind>,
    pub flags: u32,
    pub globs: Vec<os::Glob>,
    pub payload: Vec<u8>,
}

impl Request {
    fn encode(&self) -> Result<Slot> {
        let globs: Vec<u8> = self
            .globs
            .iter()
            .flat_map(os::Glob::spellings)
            .flat_map(|glob| [glob, &[0]].concat())
            .collect();
        ensure!(
            globs.len() <= Slot::GLOBS_SIZE,
            "the globs exceed {} bytes; use fewer",
            Slot::GLOBS_SIZE
        );
        let length = self.payload.len();
        ensure!(
            length <= Slot::PAYLOAD_SIZE,
            "the request exceeds {} bytes; ask for less",
            Slot::PAYLOAD_SIZE
        );
        let mut slot = Slot {
            kinds: self.kinds.iter().fold(0, |bits, kind| bits | kind.bit()),
            flags: self.flags | if *os::COUNTER_IS_SOUND { Slot::SOUND_COUNTER } else { 0 },
            globs_length: globs.len() as u32,
            payload_length: length as u32,
            ..Slot::zeroed()
        };
        slot.globs[..globs.len()].copy_from_slice(&globs);
        slot.payload[..length].copy_from_slice(&self.payload);
        Ok(slot)
    }
}

pub struct Lease {
    pub vm: Rc<Vm>,
    pub slot: usize,
    pub token: u64,
    slot_address: usize,
    /// It is not there in a lease that uses a channel.
    _uprobe: Option<Uprobe>,
}

impl Lease {
    /// Takes a free slot, attaches `program` to its probe, and makes the request. The program reads
    /// its packets with `read_packet` of `programs/common.h`.
    pub fn take(vm: &Rc<Vm>, program: &ProgramMut<'_>, request: &Request) -> Result<Self> {
        let request = request.encode()?;
        ensure!(vm.process.is_writable, Unreachable::ReadOnly(vm.pid()));
        let channel = vm.image.channel();
        let channel_token =
            channel.map(|channel| channel.token(vm, program, vm.number())).transpose()?;
        let (slot, token, uprobe) = match channel_token.filter(|_| vm.is_followed_fork.get()) {
            Some(token) => (slot_for_fork(vm)?, token, None),
            None => {
                let (slot, uprobe) = attach_to_free_slot(vm, program)?;
                (slot, os::random_token()?, Some(uprobe))
            }
        };
        let slot_address = vm.reader()?.root.slots.wrapping_add(slot * size_of::<Slot>());
        let lease = Self { vm: vm.clone(), slot, token, slot_address, _uprobe: uprobe };
        let used = offset_of!(Slot, payload) + request.payload_length as usize;
        vm.process.memory.write(slot_address, &bytemuck::bytes_of(&request)[..used])?;
        vm.process.memory.write(token_address(vm, slot), &lease.token.to_ne_bytes())?;
        Ok(lease)
    }

    /// When the VM accepted the request, on its own clock; `None` until it has.
    pub fn accepted_at(&self) -> ReadResult<Option<u64>> {
        let word =
            |offset| self.vm.process.memory.read::<u64>(self.slot_address.wrapping_add(offset));
        let is_accepted = word(offset_of!(Slot, accepted))? == self.token;
        Ok(is_accepted.then_some(word(offset_of!(Slot, since))?))
    }

    /// Waits briefly for a running VM to accept the request.
    pub fn await_acceptance(&self) {
        let deadline = Instant::now() + ACCEPT_TIMEOUT;
        while self.accepted_at() == Ok(None) && Instant::now() < deadline {
            std::thread::sleep(PAUSE);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.vm.process.memory.write(token_address(&self.vm, self.slot), &[0; 8]);
    }
}

fn token_address(vm: &Vm, slot: usize) -> usize {
    vm.root_address + offset_of!(Root, tokens) + slot * size_of::<u64>()
}

fn slot_probe(vm: &Vm, slot: usize) -> Result<&Probe> {
    vm.image.probe(SLOT_PROVIDER, &format!("slot{slot}")).with_context(|| {
        format!("pid {} has lost its probe notes; keep .note.stapsdt when you strip it", vm.pid())
    })
}

/// Whether a slot has a token, and the probe that serves that token is attached.
pub(super) fn has_request(vm: &Vm, slot: usize) -> Result<bool> {
    let token: u64 = vm.process.memory.read(token_address(vm, slot))?;
    let channel = channel_of(token).and_then(|channel| super::channel::probe(vm, channel).ok());
    Ok(token != 0 && vm.is_attached(channel.map_or_else(|| slot_probe(vm, slot), Ok)?)?)
}

fn attach_to_free_slot(vm: &Vm, program: &ProgramMut<'_>) -> Result<(usize, Uprobe)> {
    let _lock = ClaimLock::take(&vm.image.file)?;
    for slot in 0..SLOTS {
        let probe = slot_probe(vm, slot)?;
        if !vm.is_attached(probe)? && !has_request(vm, slot)? {
            vm.process.memory.write(token_address(vm, slot), &[0; 8])?;
            return Ok((slot, attach(vm, probe, program, Scope::Process)?));
        }
    }
    Err(too_many_tracers(vm))
}

/// A fork must not wait for the lock, which another tracer holds while it attaches to any VM of the
/// image. But the fork's followers come in turn, and every other tracer starts from the first slot.
fn slot_for_fork(vm: &Vm) -> Result<usize> {
    let tokens: [u64; SLOTS] = vm.process.memory.read(token_address(vm, 0))?;
    tokens.iter().rposition(|token| *token == 0).ok_or_else(|| too_many_tracers(vm))
}

fn too_many_tracers(vm: &Vm) -> anyhow::Error {
    anyhow::anyhow!(
        "pid {} already has {SLOTS} tracers, which is the most; end one of them",
        vm.pid()
    )
}
