//! This tracer's channel in one image, through which its programs hear every fork of that image's VMs.
//! The provider's `layout/fork.rs` describes channels.

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use libbpf_rs::{Program, ProgramMut};
use vmtrace_provider::layout::{CHANNEL_PROVIDER, CHANNELS, channel_token};

use super::attach::{ClaimLock, Scope, attach};
use super::{Probe, Vm};
use crate::kernel::uprobe::Uprobe;
use crate::os;
use crate::runtime::Runtime;
use crate::wire::packets::{KEY_SHIFT, TOKEN_VM_SHIFT};

pub struct Channel {
    pub index: usize,
    /// The key and the uprobe of each attached program, by the program's id.
    programs: RefCell<HashMap<u32, (u64, Uprobe)>>,
}

impl Channel {
    /// Attaches `program` to a channel that no tracer uses. If there is none, it shares one for which
    /// `is_vacant` holds, and a tracer that is killed then leaves its requests until the other ends.
    pub fn open(
        vm: &Vm,
        program: &ProgramMut<'_>,
        is_vacant: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let _lock = ClaimLock::take(&vm.image.file)?;
        let is_unused =
            |index: &usize| probe(vm, *index).is_ok_and(|probe| vm.is_attached(probe) == Ok(false));
        let index = (0..CHANNELS)
            .find(is_unused)
            .or_else(|| (0..CHANNELS).rfind(|index| is_vacant(*index)));
        let index =
            index.with_context(|| format!("{CHANNELS} tracers follow its forks already"))?;
        let channel = Self { index, programs: RefCell::default() };
        channel.token(vm, program, 0)?;
        Ok(channel)
    }

    /// Returns the token under which `program` gets packets as those of VM number `number`. The first
    /// call for a program attaches it, which is slow.
    pub fn token(&self, vm: &Vm, program: &ProgramMut<'_>, number: u32) -> Result<u64> {
        let (id, mut programs) =
            (Program::id_from_fd(program.as_fd())?, self.programs.borrow_mut());
        let key = match programs.get(&id) {
            Some((key, _)) => *key,
            None => {
                let key = os::random_token()? << KEY_SHIFT;
                let uprobe = attach(vm, probe(vm, self.index)?, program, Scope::Image { key })?;
                programs.insert(id, (key, uprobe));
                key
            }
        };
        Ok(channel_token(self.index, key >> TOKEN_VM_SHIFT | u64::from(number)))
    }
}

/// The probe of a channel.
pub fn probe(vm: &Vm, index: usize) -> Result<&Probe> {
    let found = vm.image.probe(CHANNEL_PROVIDER, &format!("channel{index}"));
    found.with_context(|| format!("{} is too old to announce its forks; upgrade it", vm.name()))
}
