//! A sample of a VM's allocations. Only `vmlua` sends them.

/// The type of a sampled object.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectType {
    /// A table, or one of its parts.
    Table = 0,
    /// A string.
    String = 1,
    /// A closure, or an upvalue.
    Function = 2,
    /// A full userdata.
    Userdata = 3,
    /// A coroutine, or its stack.
    Thread = 4,
    /// A compiled function.
    Code = 5,
}

/// The bytes of a packet for a slot that has [`Slot::SAMPLE_ALLOCATIONS`](super::Slot).
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Allocation {
    /// The id of the process.
    pub process: u64,
    /// As [`Process::current_at`](super::Process::current_at). The innermost frame has its `pc`.
    pub current_at: usize,
    /// The address of the object, or of the owner of a part that grew.
    pub object: usize,
    /// The address of a word that holds `serial` until the sample is known to be dead. Both are 0
    /// unless a slot has [`Slot::FOLLOW_SAMPLES`](super::Slot).
    pub serial_at: usize,
    /// A random number.
    pub serial: u64,
    /// The size of the object, or what the part grew by.
    pub bytes: u64,
    /// The bytes that the sample stands for.
    pub weight_bytes: u64,
    /// An [`ObjectType`].
    pub object_type: u64,
}

plain!(Allocation {
    process,
    current_at,
    object,
    serial_at,
    serial,
    bytes,
    weight_bytes,
    object_type
});
codes!(ObjectType { Table, String, Function, Userdata, Thread, Code });
