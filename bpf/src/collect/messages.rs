//! The messages of VMs, which `programs/messages.h` puts in a ring.

use std::collections::HashMap;

use anyhow::{Result, bail};
use libbpf_rs::MapHandle;
use vmtrace_provider::points::{Message, VERSION, key};

use crate::kernel::{self, Loaded, Ring, decode};
use crate::model::{Group, Text, identity_of};
use crate::wire::messages::MessageHeader;

/// Room for some 130,000 short messages, more than a VM sends between two reads.
pub const RING_BYTES: u32 = 8 << 20;

pub struct Messages {
    ring: Ring,
    lost: MapHandle,
    garbled: u64,
    /// Each VM by its number.
    senders: HashMap<u32, Sender>,
    /// The messages that have left the ring, each with the number of its VM.
    waiting: Vec<(u32, Message)>,
}

struct Sender {
    token: u64,
    /// What the numbers of its keys stand for.
    groups: HashMap<u16, Group>,
}

impl Messages {
    pub fn new(loaded: &Loaded) -> Result<Self> {
        let lost = MapHandle::try_from(&loaded.map("lost_messages")?)?;
        let ring = Ring::new(loaded, "messages")?;
        Ok(Self { ring, lost, garbled: 0, senders: HashMap::new(), waiting: Vec::new() })
    }

    /// Accepts what a VM answers to the request with this token.
    pub fn listen(&mut self, vm: u32, token: u64) {
        self.senders.insert(vm, Sender { token, groups: HashMap::new() });
    }

    /// Receives a VM's last messages, and frees its keys.
    pub fn forget(&mut self, vm: u32) {
        self.receive();
        self.senders.remove(&vm);
    }

    fn receive(&mut self) {
        for record in self.ring.take() {
            let Some(header) = decode::<MessageHeader>(&record) else { continue };
            // The VM may still be answering the slot's last holder.
            let sender = self.senders.get_mut(&header.vm);
            let Some(sender) = sender.filter(|sender| sender.token == header.token) else {
                continue;
            };
            let packet = record[size_of::<MessageHeader>()..].get(..header.length as usize);
            let mut packet = packet.unwrap_or_default();
            while let Some(message) = Message::take_from(&mut packet) {
                match message {
                    Message::Key { number, text } => {
                        sender.groups.insert(number, Group::Value((&text).into()));
                    }
                    Message::Site { number, place } => {
                        sender.groups.insert(number, Group::Site(identity_of(&place)));
                    }
                    message => self.waiting.push((header.vm, message)),
                }
            }
            self.garbled += u64::from(!packet.is_empty());
        }
    }

    /// Takes the messages that are waiting, in the order in which they were sent.
    pub fn take(&mut self) -> Vec<(u32, Message)> {
        self.receive();
        std::mem::take(&mut self.waiting)
    }

    /// What the number of a key stands for. A VM says so before it uses the number, unless that
    /// message is lost.
    pub fn group(&mut self, vm: u32, number: u16) -> Group {
        let known = |messages: &Self| messages.senders.get(&vm)?.groups.get(&number).cloned();
        match number {
            key::NONE => Group::All,
            key::OTHER => Group::Other,
            key::FAILED => Group::Failed,
            _ => known(self).unwrap_or_else(|| {
                self.receive();
                known(self).unwrap_or(Group::Other)
            }),
        }
    }

    /// How many messages have found the ring full, or made no sense.
    pub fn lost(&self) -> Result<u64> {
        Ok(kernel::read_single::<u64>(&self.lost)?.saturating_add(self.garbled))
    }
}

/// Fails if the message is a VM's refusal of its order.
pub fn check_answer(pid: i32, message: &Message) -> Result<()> {
    match message {
        Message::OtherVersion(version @ ..VERSION) => bail!(
            "pid {pid} has version {version} of trace points, which lacks slow, errors and --by; \
             restart it on the vmlua that came with this vmtrace"
        ),
        Message::OtherVersion(version) => bail!(
            "pid {pid} has version {version} of trace points, and this vmtrace has version \
             {VERSION}; use the vmtrace that came with that vmlua"
        ),
        Message::ExpressionsOff => bail!(
            "pid {pid} evaluates no expressions, as it was started with \
             VMLUA_TRACE_EXPRESSIONS=off; every command but log works without them"
        ),
        Message::SyntaxError { expression, problem } => {
            bail!("'{}' is not a Lua expression: {}", Text::from(expression), Text::from(problem))
        }
        _ => Ok(()),
    }
}
