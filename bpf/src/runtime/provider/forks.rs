//! Hears of each fork of the VMs that it follows, while that fork waits to be traced.
//! The provider's `layout/fork.rs` has the protocol, and `programs/forks.bpf.c` is the other half.

use std::collections::HashMap;
use std::fs;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use anyhow::{Result, ensure};
use bytemuck::bytes_of;
use vmtrace_provider::layout::{Follower, PacketKind, Root};

use super::channel::{self, Channel};
use super::{Image, Vm};
use crate::kernel::{Loaded, Ring, decode};
use crate::os::{Memory, OsProcess, ReadError, ReadResult, Unreachable};
use crate::runtime::Runtime;
use crate::wire::forks::{Notice, PidNamespace};

/// What a followed VM has announced.
pub enum Event {
    /// A new fork, or the reason why it cannot be traced.
    Fork {
        pid: i32,
        vm: Result<Rc<Vm>>,
    },
    /// A new fork in an inner pid namespace, which only a search can find.
    UnknownFork,
    Exit {
        pid: i32,
    },
}

pub struct Forks {
    /// Each VM that is followed, by its number.
    vms: HashMap<u32, Rc<Vm>>,
    /// Each image that has a channel, by this follower's token in that channel.
    images: HashMap<u64, Rc<Image>>,
    /// The heartbeat that the VMs have.
    heartbeat: u64,
    notices: Ring,
    loaded: Loaded,
}

impl Forks {
    pub fn new() -> Result<Self> {
        let loaded = Loaded::new(object_code!("forks"), &[])?;
        let namespace = fs::metadata("/proc/self/ns/pid")?;
        let (major, minor) = (libc::major(namespace.dev()), libc::minor(namespace.dev()));
        let device = u64::from(major) << 20 | u64::from(minor);
        loaded.write("pid_namespace", &PidNamespace { device, inode: namespace.ino() })?;
        let notices = Ring::new(&loaded, "notices")?;
        Ok(Self { vms: HashMap::new(), images: HashMap::new(), heartbeat: 0, notices, loaded })
    }

    /// Makes the later forks of a VM wait for this tracer. Call it before any lease on the VM is taken.
    pub fn follow(&mut self, vm: &Rc<Vm>) -> Result<()> {
        ensure!(vm.process.is_writable, Unreachable::ReadOnly(vm.pid()));
        let program = self.loaded.program("on_packet")?;
        let is_vacant = |index| {
            let follower = vm.process.memory.read::<Follower>(address(vm, index, 0));
            follower.is_ok_and(|follower| {
                follower.token == 0 || !Follower::is_recent(follower.heartbeat)
            })
        };
        let channel = match vm.image.channel() {
            Some(channel) => channel,
            None => Rc::new(Channel::open(vm, &program, is_vacant)?),
        };
        let token = channel.token(vm, &program, 0)?;
        vm.image.set_channel(Some(channel.clone()));
        self.images.insert(token, vm.image.clone());
        ensure!(
            vm.is_attached(channel::probe(vm, channel.index)?)?,
            "the kernel did not enable the probe for them"
        );
        vm.is_followed_fork.set(self.is_inherited(vm));
        ensure!(
            vm.is_followed_fork.get() || is_vacant(channel.index),
            "too many tracers follow the forks of its program"
        );
        write(vm, offset_of!(Follower, heartbeat), Follower::now())?;
        write(vm, offset_of!(Follower, token), token)?;
        self.vms.insert(vm.number(), vm.clone());
        Ok(())
    }

    pub fn unfollow(&mut self, number: u32) {
        if let Some(vm) = self.vms.remove(&number) {
            let _ = write(&vm, offset_of!(Follower, token), 0);
        }
    }

    /// Whether a VM that is not followed yet is a fork of one that is, and so will announce itself.
    pub fn is_inherited(&self, vm: &Vm) -> bool {
        read(vm).is_some_and(|follower| self.images.contains_key(&follower.token))
    }

    /// Whether a fork has run nothing, and waits for [`release`](Self::release).
    pub fn is_waiting(&self, vm: &Vm) -> bool {
        self.is_inherited(vm) && read(vm).is_some_and(|follower| follower.is_waiting != 0)
    }

    /// Lets a waiting fork run.
    pub fn release(vm: &Vm) {
        let _ = write(vm, offset_of!(Follower, is_waiting), 0);
    }

    /// Shows the VMs that this tracer still runs. Call it several times a second.
    pub fn beat(&mut self) {
        let now = Follower::now();
        if std::mem::replace(&mut self.heartbeat, now) != now {
            self.vms.values().for_each(|vm| _ = write(vm, offset_of!(Follower, heartbeat), now));
        }
    }

    /// A descriptor that is readable while there are events.
    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.notices.as_fd()
    }

    /// Takes the events that are waiting, oldest first.
    pub fn take(&self) -> Vec<Event> {
        let event = |notice: Notice| match (PacketKind::from_code(notice.kind)?, notice.pid) {
            (PacketKind::Fork, 0) => Some(Event::UnknownFork),
            (PacketKind::Fork, pid) => Some(Event::Fork { pid, vm: self.open(&notice) }),
            (_, pid) => Some(Event::Exit { pid }),
        };
        self.notices.take().iter().filter_map(|notice| event(decode(notice)?)).collect()
    }

    /// Opens a fork without a look at its mappings, as those are its parent's.
    fn open(&self, notice: &Notice) -> Result<Rc<Vm>> {
        let image = self.images.get(&notice.token).ok_or(ReadError::Gone)?.clone();
        // By now the pid may run another program, in which this address means nothing.
        let vm = Vm::open(OsProcess::open(notice.pid, true)?, image, notice.root).ok().flatten();
        Ok(Rc::new(vm.filter(|vm| self.is_inherited(vm)).ok_or(ReadError::Gone)?))
    }

    /// How many forks found the ring full.
    pub fn lost(&self) -> Result<u64> {
        self.loaded.read("lost_forks")
    }
}

impl Drop for Forks {
    fn drop(&mut self) {
        self.vms.values().for_each(|vm| _ = write(vm, offset_of!(Follower, token), 0));
        self.images.values().for_each(|image| image.set_channel(None));
    }
}

/// The address of a field of the follower in a channel.
fn address(vm: &Vm, channel: usize, field: usize) -> usize {
    vm.root_address + offset_of!(Root, followers) + channel * size_of::<Follower>() + field
}

/// Reads the follower in our channel.
fn read(vm: &Vm) -> Option<Follower> {
    vm.process.memory.read(address(vm, vm.image.channel()?.index, 0)).ok()
}

/// Writes a field of the follower in our channel.
fn write(vm: &Vm, field: usize, value: u64) -> ReadResult<()> {
    let Some(channel) = vm.image.channel() else { return Ok(()) };
    vm.process.memory.write(address(vm, channel.index, field), bytes_of(&value))
}
