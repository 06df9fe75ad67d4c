//! The structures of `programs/sample.bpf.c` and `programs/walk.h`, which describe their fields.

use bytemuck::{Pod, Zeroable};
use vmtrace_provider::layout::{Process, TEXT_LIMIT};

use crate::reader::{Identity, Text};

pub const DEEPEST: u32 = 1000;
pub const FUNCTION_FIRST_CALL: u64 = !1;
pub const NOT_YET: u64 = !0;

pub const MESSAGE_NAME: u32 = 0;
pub const MESSAGE_STACK: u32 = 1;
pub const MESSAGE_COUNT: u32 = 2;
pub const MESSAGE_END: u32 = 3;

macro_rules! structures {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Pod, Zeroable)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

structures! {
    Header { kind: u32, vm: u32 }
    Name { header: Header, id: u64, line: u32, is_named: u32, name: [u8; TEXT_LIMIT], file: [u8; TEXT_LIMIT] }
    StackHead { header: Header, hash: u64, ending: u32, depth: u32 }
    Count { header: Header, key: Key, amount: u64 }
    End { name: Name, process: Process }
    Mark { root: usize, vm: u32, frame_size: u32 }
    Thread { worker: usize, first_woken: u64, first_ran: u64, left: u64, woken: u64, key: Key }
    Counters { lost: [u64; 3], lost_ends: u64, spent_ns: u64, now: u64 }
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Key {
    pub stack: u64,
    pub process: u64,
    pub vm: u32,
    pub place: u16,
    pub activity: u16,
}

/// The structure at the start of `bytes`.
pub fn decode<T: Pod>(bytes: &[u8]) -> Option<T> {
    bytes.get(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

impl Name {
    pub fn identity(&self) -> Identity {
        let (name, file) = (Text::until_nul(&self.name), Text::until_nul(&self.file));
        if self.is_named == 0 {
            Identity::unknown()
        } else {
            Identity { name, file, line: self.line }
        }
    }
}
