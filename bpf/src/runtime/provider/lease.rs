//! A slot in a VM: a request that stands for as long as a BPF program is attached to its probe.
//!
//! The kernel detaches the program however this process ends, so nothing is left to clean up.

use std::fs::{File, TryLockError};
use std::mem::offset_of;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Zeroable;
use libbpf_rs::ProgramMut;
use vmtrace_provider::layout::{RecordKind, Root, SLOT_PROVIDER, SLOTS, Slot};

use super::{Probe, Vm};
use crate::kernel::explain;
use crate::kernel::uprobe::{self, Site, Uprobe};
use crate::os::{self, Memory, ReadError, ReadResult, Unreachable};
use crate::runtime::Runtime;

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// A VM that runs accepts a request within this time. One that is blocked does so when it wakes.
const ACCEPT_TIMEOUT: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(1);

/// What to ask of a VM. See [`Slot`].
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub kinds: Vec<RecordKind>,
    pub flags: u32,
    pub globs: Vec<String>,
    pub payload: Vec<u8>,
}

impl Request {
    fn encode(&self) -> Result<Slot> {
        let globs: Vec<u8> = self.globs.iter().flat_map(|glob| glob.bytes().chain([0])).collect();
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
            flags: self.flags,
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
    _uprobe: Uprobe,
}

impl Lease {
    /// Takes a free slot, attaches `program` to its probe, and makes the request. The program reads
    /// its packets with `read_packet` of `programs/common.h`.
    pub fn take(vm: &Rc<Vm>, program: &ProgramMut<'_>, request: &Request) -> Result<Self> {
        let request = request.encode()?;
        ensure!(vm.process.is_writable, Unreachable::ReadOnly(vm.pid()));
        let lock = ClaimLock::take(&vm.image.file)?;
        let (slot, probe) = free_slot(vm)?;
        let slot_address = vm.reader()?.root.slots.wrapping_add(slot * size_of::<Slot>());
        vm.process.memory.write(token_address(vm, slot), &[0; 8])?;
        let uprobe = attach(vm, probe, program)?;
        // This also shows that the pid still meant this VM when the kernel looked it up.
        ensure!(
            vm.is_attached(probe)?,
            "the kernel did not enable the probe in pid {}; if the VM is not vmlua, check that its \
             section .probes starts on a page",
            vm.pid()
        );
        drop(lock);

        let lease = Self {
            vm: vm.clone(),
            slot,
            token: os::random_token()?,
            slot_address,
            _uprobe: uprobe,
        };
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

fn free_slot(vm: &Vm) -> Result<(usize, &Probe)> {
    for slot in 0..SLOTS {
        let probe = vm.image.probe(SLOT_PROVIDER, &format!("slot{slot}")).with_context(|| {
            format!(
                "pid {} has lost its probe notes; keep .note.stapsdt when you strip it",
                vm.pid()
            )
        })?;
        if !vm.is_attached(probe)? {
            return Ok((slot, probe));
        }
    }
    bail!("pid {} already has {SLOTS} tracers, which is the most; end one of them", vm.pid())
}

fn attach(vm: &Vm, probe: &Probe, program: &ProgramMut<'_>) -> Result<Uprobe> {
    let register = uprobe::register_offset(&probe.arguments.to_string())
        .with_context(|| format!("cannot read a probe argument given as {}", probe.arguments))?;
    let site = Site {
        instruction: probe.site_offset as usize,
        semaphore: probe.semaphore_offset as usize,
        cookie: u64::from(vm.number()) << 32 | register as u64,
    };
    uprobe::attach(program, vm.pid(), &os::path_of(&vm.image.file), site).map_err(|error| match vm
        .is_running()
    {
        true => explain("attach a uprobe", &error),
        false => ReadError::Gone.into(),
    })
}

/// Keeps two tracers from choosing one slot. The VM's own file is the one thing that all of them
/// share, whatever their namespaces, and the kernel releases the lock if its holder dies.
struct ClaimLock<'a>(&'a File);

impl<'a> ClaimLock<'a> {
    fn take(file: &'a File) -> Result<Self> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        // A file system without locks is no reason not to trace.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            ensure!(
                Instant::now() < deadline,
                "another process holds a lock on the VM's executable; `lslocks` shows which"
            );
            std::thread::sleep(PAUSE);
        }
        Ok(Self(file))
    }
}

impl Drop for ClaimLock<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
