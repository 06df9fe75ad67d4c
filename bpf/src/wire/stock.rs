//! The layouts of PUC Lua and LuaJIT, and the messages of `programs/sample_stock.bpf.c`.
//!
//! A field of a `…Layout` is a byte offset into the runtime's structure, unless its comment says
//! otherwise. `runtime/stock/reader/layouts.rs` has the values for each release.

wire! {
    /// The most bytes of one structure that are read.
    const RECORD_BYTES: usize = 256;
    /// The most bytes of a name or of a chunk's source that are read.
    const TEXT_BYTES: usize = 512;
    /// How far above the stack pointer the C stack is searched for active coroutines.
    const STACK_SEARCH_BYTES: usize = 256 << 10;
    /// The most coroutines in one chain of resumers.
    const MAX_CHAIN: usize = 256;
    /// The lowest address that can be mapped.
    const LOWEST_ADDRESS: usize = 4096;
    /// User addresses fit in this many bits. LuaJIT keeps a value's type above them.
    const ADDRESS_BITS: u32 = 47;
    /// The size of a value on a PUC Lua stack, and of the two slots that start a LuaJIT frame.
    const VALUE_BYTES: usize = 16;
    /// No release has a higher status of a coroutine.
    const LAST_STATUS: u8 = 6;

    /// The low four bits of the type tag of a PUC Lua string.
    const PUC_STRING: u8 = 4;
    const PUC_TABLE: u8 = 5;
    const PUC_FUNCTION: u8 = 6;
    /// The whole tag of a C function that is a bare pointer.
    const PUC_LIGHT_FUNCTION: u8 = 0x16;
    const PUC_LONG_STRING: u8 = 0x14;

    /// The type tag of a LuaJIT string. A value holds its complement.
    const JIT_STRING: u8 = 4;
    const JIT_THREAD: u8 = 6;
    const JIT_PROTOTYPE: u8 = 7;
    const JIT_FUNCTION: u8 = 8;
    const JIT_TABLE: u8 = 11;
    /// The low three bits of a frame's link, when a metamethod or a stitched trace made the frame.
    const JIT_LINK_CONTINUATION: usize = 2;
    /// The same, when the frame is the copy that a vararg function makes of its own.
    const JIT_LINK_VARARG: usize = 3;
    /// No function header has a lower opcode.
    const JIT_FIRST_HEADER_OPCODE: u8 = 89;
    /// The most instructions that are searched for a function's header.
    const JIT_HEADER_SEARCH: usize = 4096;
    /// A trace's IR references below this one are constants.
    const JIT_FIRST_VARIABLE: u32 = 0x8000;
    /// The bytes of `mov rdx, rbp`, with which the interpreter restores its base after a helper.
    const JIT_RESTORE_BASE: u32 = 0xea_89_48;
    /// The most bytes between a call of a helper and that instruction.
    const JIT_RESTORE_DISTANCE: usize = 5;
    /// The most words under a C frame that are searched for what a helper has saved.
    const JIT_HELPER_WORDS: usize = 96;

    /// The size of the C frame of LuaJIT's interpreter, with its return address.
    const JIT_C_FRAME_BYTES: usize = 80;
    /// A frame's position is its pc. This bit is added if it came from a register, where a jump may
    /// just have put it.
    const POSITION_IS_RUNNING: usize = 1;

    enum Family { Puc, Luajit }

    /// The complement of LuaJIT's `vmstate`. Later values are stages of the compiler.
    enum JitState { Interpreter, Native, Collector }

    /// `lua_State`.
    #[derive(Debug, PartialEq)]
    struct CoroutineLayout {
        /// How many bytes hold the fields below.
        size: u32,
        /// The value of the type tag.
        tag: u32,
        status: u32,
        global: u32,
        top: u32,
        stack: u32,
        stack_end: u32,
        /// PUC Lua's `ci`, or LuaJIT's `base`.
        frame: u32,
        /// `base_ci`: a pointer in 5.1, and the structure itself later.
        first_frame: u32,
        /// `errorJmp` or `cframe`, which points into the C stack while the coroutine is active.
        anchor: u32,
        /// The `savedpc` of the innermost call in 5.1, and 0 in other releases.
        pc: u32,
    }

    /// PUC Lua's `CallInfo`.
    #[derive(Debug, PartialEq)]
    struct CallLayout {
        size: u32,
        function: u32,
        /// 0 in 5.1, whose calls are an array.
        previous: u32,
        pc: u32,
        flags: u32,
        /// The flags that tell a Lua call from a C call, and their value in a Lua call.
        kind_mask: u32,
        lua_kind: u32,
        /// The flags that mark a tail call.
        tail_mask: u32,
        /// Where 5.2 and 5.3 keep the stack offset of a function that has yielded, or else 0.
        yielded_function: u32,
    }

    /// `Closure` or `GCfunc`.
    #[derive(Debug, PartialEq)]
    struct ClosureLayout {
        kind: u32,
        /// The bits of `kind` that are 0 in a Lua function.
        native_mask: u32,
        upvalue_count: u32,
        /// A Lua function's prototype, or in LuaJIT its first instruction.
        prototype: u32,
        /// A C function's address.
        native: u32,
        /// A Lua function's array of pointers to upvalues.
        upvalues: u32,
        /// In an upvalue, the pointer to its value.
        upvalue_value: u32,
    }

    /// An array that a prototype points to.
    #[derive(Debug, PartialEq)]
    struct ArrayLayout {
        pointer: u32,
        length: u32,
        /// The size of an element, or 0 if the release has no such array.
        stride: u32,
    }

    /// PUC Lua's `Proto`.
    #[derive(Debug, PartialEq)]
    struct PrototypeLayout {
        size: u32,
        /// The value of the type tag.
        tag: u32,
        source: u32,
        first_line: u32,
        last_line: u32,
        code: ArrayLayout,
        constants: ArrayLayout,
        children: ArrayLayout,
        locals: ArrayLayout,
        upvalues: ArrayLayout,
        lines: ArrayLayout,
        /// The absolute lines, where `lines` has only differences.
        absolute_lines: ArrayLayout,
    }

    /// `TString` or `GCstr`.
    #[derive(Debug, PartialEq)]
    struct StringLayout {
        text: u32,
        /// 1 if a long string has a pointer to its text there.
        long_is_apart: u32,
    }

    /// `Table` or `GCtab`, and its `Node`.
    #[derive(Debug, PartialEq)]
    struct TableLayout {
        nodes: u32,
        /// The logarithm of the number of nodes, or in LuaJIT that number less one.
        node_count: u32,
        node_size: u32,
        key: u32,
        key_tag: u32,
    }

    /// `global_State`.
    #[derive(Debug, PartialEq)]
    struct GlobalLayout {
        main: u32,
        /// 1 if `main` is the main coroutine itself, and not a pointer to it.
        main_is_inside: u32,
        registry: u32,
        /// The head of the collector's list of objects.
        objects: u32,
        bytes: u32,
        /// The factor, 1, 0 or -1, by which the word after `bytes` is added to it.
        debt_factor: i32,
        /// LuaJIT's `vmstate`.
        state: u32,
        /// LuaJIT's `jit_base`.
        trace_base: u32,
        /// LuaJIT's array of traces, or 0 in a build without the compiler.
        traces: u32,
    }

    /// All that differs between two builds of Lua.
    #[derive(Debug, PartialEq)]
    struct Layout {
        /// A [`Family`].
        family: u32,
        /// Where every object has its type tag.
        tag: u32,
        coroutine: CoroutineLayout,
        call: CallLayout,
        closure: ClosureLayout,
        prototype: PrototypeLayout,
        string: StringLayout,
        table: TableLayout,
        global: GlobalLayout,
    }

    /// LuaJIT's `GCproto`. Its instructions follow it, and its other arrays follow those.
    struct JitPrototype {
        next: usize,
        marks: u8,
        tag: u8,
        frame_shape: u16,
        code_length: u32,
        collector: [usize; 2],
        /// The constants that are objects lie below this address, in reverse order.
        constants: usize,
        upvalues: usize,
        object_count: u32,
        number_count: u32,
        /// The size of the structure with all its arrays.
        size: u32,
        upvalue_count: u8,
        flags: [u8; 3],
        source: usize,
        first_line: u32,
        line_count: u32,
        lines: usize,
        upvalue_names: usize,
        locals: usize,
    }

    /// The start of LuaJIT's `GCtrace`.
    struct JitTrace {
        header: [u8; 10],
        snapshot_count: u16,
        collector: [u32; 5],
        /// The IR, 8 bytes for each reference. A constant's value is in the reference after it.
        ir: usize,
        lengths: [u32; 2],
        snapshots: usize,
        entries: usize,
        start_prototype: usize,
        start_pc: usize,
        start_instruction: u32,
        machine_code_size: u32,
        machine_code: usize,
    }

    /// LuaJIT's `SnapShot`: the stack that a stretch of a trace's machine code stands for.
    ///
    /// Each entry has a slot's number in its high byte and an IR reference in its low half. The word
    /// after the entries has the pc, above a byte that says how many slots the base has moved up.
    struct JitSnapshot {
        first_entry: u32,
        reference: u16,
        machine_code_offset: u16,
        slots: u16,
        entry_count: u8,
        exits: u8,
    }

    /// A function that a sample has met. For a Lua function, copies of its prototype follow.
    struct FunctionMessage {
        /// This and `vm` are the sampler's `Header`.
        kind: u32,
        vm: u32,
        id: u64,
        global: usize,
        /// 0 if a trace has inlined the function, whichever closure of it runs.
        closure: usize,
        /// 0 for a C function.
        prototype: usize,
        /// The address of a C function's machine code.
        native: usize,
    }

    /// The start of a copy of the VM's memory. `length` bytes follow.
    struct MemoryCopy {
        address: usize,
        length: usize,
    }

    /// A call that a sample has met.
    struct CallMessage {
        /// This and `vm` are the sampler's `Header`.
        kind: u32,
        vm: u32,
        callee: u64,
        caller: u64,
        /// The address of the instruction after the caller's call.
        pc: usize,
    }

    /// What the stack walker must know of one OS process.
    struct Target {
        layout: Layout,
        keeps_pc_in_register: u32,
    }
}
