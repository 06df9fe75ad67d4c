//! Which stacks of any number of VMs allocate, as counted by `programs/allocations.bpf.c`.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use bytemuck::bytes_of;
use libbpf_rs::{MapCore, MapFlags};
use vmtrace_provider::layout::{ObjectType, Slot};

use super::cold_pages::ColdPages;
use super::stacks::Stacks;
use super::survivors::Survivors;
use crate::kernel::{Loaded, Ring, decode, explain};
use crate::model::allocations::{Amounts, Site, Sites, Sums};
use crate::model::units::count;
use crate::runtime::Runtime;
use crate::runtime::provider::{LastLook, Lease, Request, Scope, Vm};
use crate::wire::allocations::{self as wire, SampleMessage};
use crate::wire::sampler::{Header, Message, StackMessage};

/// Further sites are counted in this process, at the price of a message for each sample.
const MOST_KERNEL_SITES: u32 = 16384;

#[derive(Clone, Copy)]
pub struct Settings {
    pub most_stacks: u32,
    /// Whether to find out which samples survive.
    pub follows: bool,
    /// Whether the VMs are those of a command that the tracer has started.
    pub is_launched: bool,
    /// Whether a VM that ends waits for a last look at what has survived.
    pub looks_at_end: bool,
}

pub struct Allocations {
    /// The VMs by number. Their leases come first, so that they are dropped before `loaded`.
    vms: HashMap<u32, LastLook>,
    inbox: Inbox,
    cold_pages: ColdPages,
    loaded: Loaded,
    settings: Settings,
    notes: Vec<String>,
}

/// The kernel's rings, and what has been read from them.
struct Inbox {
    stack_ring: Ring,
    sample_ring: Ring,
    stacks: Stacks,
    /// The sums for which the kernel's map had no room.
    overflow: HashMap<wire::Site, Sums>,
    /// It has an entry for each VM whose samples are followed.
    survivors: HashMap<u32, Survivors>,
}

impl Inbox {
    fn receive(&mut self) -> Result<()> {
        let (stacks, samples) = (self.stack_ring.take(), self.sample_ring.take());
        let accepted = stacks.iter().try_for_each(|message| self.accept_stack(message));
        accepted
            .and_then(|()| samples.iter().try_for_each(|message| self.accept_sample(message)))
            .context("a BPF message is malformed")
    }

    fn accept_stack(&mut self, message: &[u8]) -> Option<()> {
        if Message::from_code(decode::<Header>(message)?.kind)? == Message::Name {
            self.stacks.add_name(&decode(message)?);
        } else {
            let frames = bytemuck::pod_collect_to_vec(message.get(size_of::<StackMessage>()..)?);
            self.stacks.add_stack(&decode(message)?, frames);
        }
        Some(())
    }

    fn accept_sample(&mut self, message: &[u8]) -> Option<()> {
        let mut message: SampleMessage = decode(message)?;
        if message.is_counted == 0 {
            // Once there is no room for stacks, there must be none for their hashes either.
            if self.stacks.is_full() && !self.overflow.contains_key(&message.site) {
                message.site.stack = wire::STACK_NOT_WALKED;
            }
            self.overflow.entry(message.site).or_default().add(message.sums);
        }
        self.survivors.entry(message.site.vm).and_modify(|survivors| survivors.add(message));
        Some(())
    }

    fn look(&mut self, vm: &Vm, scope: Scope) -> Result<Vec<String>> {
        self.receive()?;
        let Some(survivors) = self.survivors.get_mut(&vm.number()) else { return Ok(Vec::new()) };
        Ok(survivors.look(vm, scope).unwrap_or_else(|error| {
            vec![format!("What survived in pid {} is not known: {error:#}.", vm.pid())]
        }))
    }
}

impl Allocations {
    pub fn new(settings: Settings) -> Result<Self> {
        super::require_kernel_types()?;
        let sizes = [("sites", settings.most_stacks.min(MOST_KERNEL_SITES))];
        let loaded = Loaded::new(object_code!("allocations"), &sizes)?;
        let inbox = Inbox {
            stack_ring: Ring::new(&loaded, "messages")?,
            sample_ring: Ring::new(&loaded, "samples")?,
            stacks: Stacks::new(settings.most_stacks as usize),
            overflow: HashMap::new(),
            survivors: HashMap::new(),
        };
        let (vms, cold_pages, notes) = Default::default();
        Ok(Self { vms, inbox, cold_pages, loaded, settings, notes })
    }

    pub fn attach(&mut self, vm: &Rc<Vm>, is_starting: bool) -> Result<()> {
        vm.require_heaps()?;
        let (number, target) = (vm.number(), vm.walker()?.target);
        let stored = self.loaded.map("targets")?.update(bytes_of(&number), &target, MapFlags::ANY);
        stored.map_err(|error| explain("tell the kernel of the VM", &error))?;
        self.cold_pages.add(vm.process())?;
        let mut flags = Slot::SAMPLE_ALLOCATIONS;
        if self.settings.follows {
            flags |= Slot::FOLLOW_SAMPLES;
            flags |=
                u32::from(self.settings.looks_at_end) * LastLook::flags(self.settings.is_launched);
            self.inbox.survivors.insert(number, Survivors::default());
        }
        let request = Request { flags, ..Request::default() };
        let lease = Lease::take(vm, &self.loaded.program("on_packet")?, &request)?;
        if !is_starting {
            lease.await_acceptance();
        }
        self.vms.insert(number, LastLook::new(lease));
        Ok(())
    }

    /// Reads the kernel's messages, and looks at the VMs that are ending. Call it every few milliseconds.
    pub fn tick(&mut self) -> Result<()> {
        self.cold_pages.refresh(&self.loaded)?;
        self.inbox.receive()?;
        for (number, survivors) in &mut self.inbox.survivors {
            let Some(last_look) = self.vms.get(number) else { continue };
            survivors.tidy(&last_look.lease.vm);
        }
        for last_look in
            self.vms.values_mut().filter(|_| self.settings.follows && self.settings.looks_at_end)
        {
            let vm = last_look.lease.vm.clone();
            let notes = last_look.answer(|scope| self.inbox.look(&vm, scope));
            self.notes.extend(notes.transpose()?.into_iter().flatten());
        }
        Ok(())
    }

    /// Stops sampling a VM, after a last look at what has survived in it.
    pub fn detach(&mut self, vm: &Vm) -> Result<()> {
        let Some(mut last_look) = self.vms.remove(&vm.number()) else { return Ok(()) };
        if last_look.lease.accepted_at() == Ok(None) {
            self.notes.push(vm.never_woke());
        }
        if self.settings.follows {
            let notes = last_look.finish(|scope| self.inbox.look(vm, scope));
            self.notes.extend(notes.transpose()?.into_iter().flatten());
            self.inbox.survivors.entry(vm.number()).and_modify(Survivors::stop);
            self.notes.extend((!last_look.has_looked()).then(|| LastLook::missed(vm.pid())));
        }
        self.cold_pages.remove(vm.number());
        Ok(self.loaded.map("targets")?.delete(bytes_of(&vm.number()))?)
    }

    /// Finds what survives now in each VM.
    pub fn look(&mut self) -> Result<()> {
        for LastLook { lease, .. } in self.vms.values() {
            self.notes.extend(self.inbox.look(&lease.vm, Scope { only: None, continues: false })?);
        }
        Ok(())
    }

    /// Stops sampling a VM that has ended, so that nothing of it counts as alive.
    pub fn forget(&mut self, number: u32) -> Result<()> {
        self.vms.remove(&number);
        self.inbox.survivors.remove(&number);
        self.cold_pages.remove(number);
        // A VM that could not be attached to may have no entry.
        let _ = self.loaded.map("targets")?.delete(bytes_of(&number));
        Ok(())
    }

    /// Drops every stack and every sample so far, to make room.
    pub fn clear(&mut self) -> Result<()> {
        self.inbox.receive()?;
        self.inbox.stacks = Stacks::new(self.settings.most_stacks as usize);
        for name in ["sent", "sites"] {
            let map = self.loaded.map(name)?;
            Vec::from_iter(map.keys()).iter().try_for_each(|key| map.delete(key))?;
        }
        self.inbox.overflow.clear();
        self.inbox.survivors.values_mut().for_each(|it| *it = Survivors::default());
        Ok(())
    }

    /// Whether new stacks are counted as `[too many stacks]`.
    pub fn is_full(&self) -> bool {
        self.inbox.stacks.is_full()
    }

    /// What each site has allocated so far, and what of that had survived at the last look. Also
    /// returns the notes on what is missing.
    pub fn sites(&mut self) -> Result<(Sites, Vec<String>)> {
        let (map, mut all) = (self.loaded.map("sites")?, HashMap::<wire::Site, Amounts>::new());
        for key in map.keys() {
            let sums = map.lookup(&key, MapFlags::ANY)?.and_then(|sums| decode(&sums));
            let Some((site, sums)) = decode(&key).zip(sums) else { continue };
            all.entry(site).or_default().allocated.add(sums);
        }
        // The kernel sends a stack before it counts it, so in this order every stack is known.
        self.inbox.receive()?;
        for (site, sums) in &self.inbox.overflow {
            all.entry(*site).or_default().allocated.add(*sums);
        }
        for (site, sums) in self.inbox.survivors.values().flat_map(Survivors::found) {
            all.entry(site).or_default().live.add(sums);
        }
        let sites = all.into_iter().filter_map(|(site, amounts)| {
            let kind = ObjectType::from_code(site.object_type)?.name();
            Some((Site::new(self.inbox.stacks.get(site.stack), kind), amounts))
        });
        let mut notes = std::mem::take(&mut self.notes);
        if let lost @ 1.. = self.loaded.read::<u64>("lost_samples")? {
            notes.push(format!("{} samples were lost, as vmtrace fell behind.", count(lost)));
        }
        Ok((sites.collect(), notes))
    }
}
