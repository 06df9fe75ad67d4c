//! Attaches a program to one of a VM's private probes.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use libbpf_rs::ProgramMut;

use super::{Probe, Vm};
use crate::kernel::explain;
use crate::kernel::uprobe::{self, Site, Uprobe};
use crate::os::{self, ReadError, overlay};
use crate::runtime::Runtime;
use crate::wire::packets::{COOKIE_IS_CHANNEL, COOKIE_VM_SHIFT};

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_PAUSE: Duration = Duration::from_millis(1);

/// Which processes a uprobe is for.
#[derive(Clone, Copy)]
pub enum Scope {
    Process,
    /// Every process that maps the VM's file. The program gets only the packets with this key.
    Image {
        key: u64,
    },
}

/// Attaches a program that reads its packets with `read_packet`, and checks that the VM can tell.
pub fn attach(vm: &Vm, probe: &Probe, program: &ProgramMut<'_>, scope: Scope) -> Result<Uprobe> {
    let register = uprobe::register_offset(&probe.arguments.to_string())
        .with_context(|| format!("cannot read a probe argument given as {}", probe.arguments))?;
    let (pid, cookie) = match scope {
        Scope::Process => (vm.pid(), u64::from(vm.number()) << COOKIE_VM_SHIFT),
        Scope::Image { key } => (uprobe::EVERY_PROCESS, key | COOKIE_IS_CHANNEL),
    };
    let site = Site {
        instruction: probe.site_offset as usize,
        semaphore: probe.semaphore_offset as usize,
        cookie: cookie | register as u64,
    };
    let attach_to = |file: &File| -> Result<Option<Uprobe>> {
        let uprobe = match uprobe::attach(program, pid, &os::path_of(file), site) {
            Err(error) if vm.is_running() => return Err(explain("attach a uprobe", &error)),
            attached => attached.or(Err(ReadError::Gone))?,
        };
        // This also shows that the pid still meant this VM when the kernel looked it up.
        Ok(vm.is_attached(probe)?.then_some(uprobe))
    };
    if let Some(uprobe) = attach_to(&vm.image.file)? {
        return Ok(uprobe);
    }
    let pid = vm.pid();
    let Some(originals) = overlay::originals(pid, &vm.image.file) else {
        bail!(
            "the kernel did not enable the probe in pid {pid}; if the VM is not vmlua, check that \
             its section .probes starts on a page"
        );
    };
    let uprobe = originals.iter().find_map(|file| attach_to(file).transpose()).transpose()?;
    uprobe.with_context(|| {
        format!(
            "overlayfs has copied up the file of pid {pid} since it started, as it does in an \
             upgrade, and the original cannot be reached from here: run vmtrace on the host, or \
             restart the VM"
        )
    })
}

/// Keeps two tracers from choosing one slot or channel. The VM's own file is the one thing that all
/// of them share, whatever their namespaces, and the kernel releases the lock if its holder dies.
pub struct ClaimLock<'a>(&'a File);

impl<'a> ClaimLock<'a> {
    pub fn take(file: &'a File) -> Result<Self> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        // A file system without locks is no reason not to trace.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            ensure!(
                Instant::now() < deadline,
                "another process holds a lock on the VM's executable; `lslocks` shows which"
            );
            std::thread::sleep(LOCK_PAUSE);
        }
        Ok(Self(file))
    }
}

impl Drop for ClaimLock<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
