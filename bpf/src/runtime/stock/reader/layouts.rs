//! The layout of each release on x86-64, as `offsetof` gives it with the default `luaconf.h`.
//!
//! Each is written as its differences from the one before. None is used on a process until
//! [`Reader::confirmed_vm`](super::Reader::confirmed_vm) has found a live VM that agrees with it.

use std::ops::RangeInclusive;

use super::bytecode::{self, Dialect};
use crate::wire::stock::{
    ArrayLayout, CallLayout, ClosureLayout, CoroutineLayout, Family, GlobalLayout, JIT_THREAD,
    Layout, PrototypeLayout, StringLayout, TableLayout,
};

/// A layout, with what only this side of the kernel needs to know of its releases.
#[derive(Clone, Debug)]
pub struct Release {
    /// The `4` of Lua 5.4.6.
    pub minor: u32,
    /// The `6` of Lua 5.4.6.
    pub patches: RangeInclusive<u32>,
    pub layout: Layout,
    pub dialect: Dialect,
}

impl Release {
    pub fn is_luajit(&self) -> bool {
        self.layout.family == Family::Luajit as u32
    }

    /// Whether the interpreter keeps the running function's pc in a register, and saves it rarely.
    pub fn keeps_pc_in_register(&self) -> bool {
        !matches!(self.minor, 2 | 3)
    }

    /// LuaJIT 2.1 with 64-bit references. The offsets are those in its global state.
    pub fn luajit(state: u32, trace_base: u32, traces: u32) -> Self {
        let global = GlobalLayout {
            main: state + 8,
            registry: state + 88,
            state,
            trace_base,
            traces,
            ..LUAJIT.global
        };
        release(1, ANY, Layout { global, ..LUAJIT }, bytecode::LUAJIT)
    }
}

const LATEST: u32 = u32::MAX;
const ANY: RangeInclusive<u32> = 0..=LATEST;

const fn release(
    minor: u32,
    patches: RangeInclusive<u32>,
    layout: Layout,
    dialect: Dialect,
) -> Release {
    Release { minor, patches, layout, dialect }
}

/// Every layout of PUC Lua. Of two that live data cannot tell apart, the newer is first.
pub const PUC_RELEASES: [Release; 13] = [
    release(5, ANY, LUA_5_5, bytecode::LUA_5_5),
    release(4, 3..=LATEST, LUA_5_4_3, bytecode::LUA_5_4),
    release(4, 2..=2, LUA_5_4_2, bytecode::LUA_5_4),
    release(4, 1..=1, LUA_5_4_1, bytecode::LUA_5_4),
    release(4, 0..=0, LUA_5_4_0, bytecode::LUA_5_4),
    release(3, 2..=LATEST, LUA_5_3_2, bytecode::LUA_5_3),
    release(3, 1..=1, LUA_5_3_1, bytecode::LUA_5_3),
    release(3, 0..=0, LUA_5_3_0, bytecode::LUA_5_3),
    release(2, 4..=LATEST, LUA_5_2_4, bytecode::LUA_5_2),
    release(2, 1..=3, LUA_5_2_1, bytecode::LUA_5_2),
    release(2, 0..=0, LUA_5_2_0, bytecode::LUA_5_2),
    release(1, ANY, LUA_5_1, bytecode::LUA_5_1),
    release(1, ANY, LUA_5_1_READ_ONLY_TABLES, bytecode::LUA_5_1),
];

const fn array(pointer: u32, length: u32, stride: u32) -> ArrayLayout {
    ArrayLayout { pointer, length, stride }
}

const LUA_5_1: Layout = Layout {
    family: Family::Puc as u32,
    tag: 8,
    coroutine: CoroutineLayout {
        size: 176,
        tag: 8,
        status: 10,
        global: 32,
        top: 16,
        stack: 64,
        stack_end: 56,
        frame: 40,
        first_frame: 80,
        anchor: 168,
        pc: 48,
    },
    call: CallLayout {
        size: 40,
        function: 8,
        previous: 0,
        pc: 24,
        flags: 36,
        kind_mask: 0,
        lua_kind: 0,
        tail_mask: !0,
        yielded_function: 0,
    },
    closure: ClosureLayout {
        kind: 10,
        native_mask: 0xff,
        upvalue_count: 11,
        prototype: 32,
        native: 32,
        upvalues: 40,
        upvalue_value: 16,
    },
    prototype: PrototypeLayout {
        size: 104,
        tag: 9,
        source: 64,
        first_line: 96,
        last_line: 100,
        code: array(24, 80, 4),
        constants: array(16, 76, 16),
        children: array(32, 88, 8),
        locals: array(48, 92, 16),
        upvalues: array(56, 72, 8),
        lines: array(40, 84, 4),
        absolute_lines: array(0, 0, 0),
    },
    string: StringLayout { text: 24, long_is_apart: 0 },
    table: TableLayout { nodes: 32, node_count: 11, node_size: 40, key: 16, key_tag: 24 },
    global: GlobalLayout {
        main: 176,
        main_is_inside: 0,
        registry: 160,
        objects: 40,
        bytes: 120,
        debt_factor: 0,
        state: 0,
        trace_base: 0,
        traces: 0,
    },
};

/// Redis and Valkey add an `int` to the header of a table.
const LUA_5_1_READ_ONLY_TABLES: Layout =
    Layout { table: TableLayout { nodes: 40, node_count: 16, ..LUA_5_1.table }, ..LUA_5_1 };

const LUA_5_2_0: Layout = Layout {
    coroutine: CoroutineLayout {
        size: 120,
        global: 24,
        stack: 56,
        stack_end: 48,
        frame: 32,
        first_frame: 128,
        anchor: 112,
        pc: 0,
        ..LUA_5_1.coroutine
    },
    call: CallLayout {
        size: 72,
        function: 0,
        previous: 16,
        pc: 48,
        flags: 34,
        kind_mask: 1,
        lua_kind: 1,
        tail_mask: 1 << 6,
        yielded_function: 64,
    },
    closure: ClosureLayout { prototype: 24, native: 24, upvalues: 32, ..LUA_5_1.closure },
    prototype: PrototypeLayout {
        size: 112,
        source: 72,
        first_line: 104,
        last_line: 108,
        code: array(24, 88, 4),
        constants: array(16, 84, 16),
        children: array(32, 96, 8),
        locals: array(48, 100, 16),
        upvalues: array(56, 80, 16),
        lines: array(40, 92, 4),
        ..LUA_5_1.prototype
    },
    global: GlobalLayout {
        main: 240,
        registry: 56,
        objects: 80,
        bytes: 16,
        debt_factor: 1,
        ..LUA_5_1.global
    },
    ..LUA_5_1
};

const LUA_5_2_1: Layout = Layout {
    call: CallLayout { pc: 56, yielded_function: 40, ..LUA_5_2_0.call },
    closure: ClosureLayout { kind: 8, native_mask: 0x30, upvalue_count: 10, ..LUA_5_2_0.closure },
    global: GlobalLayout { main: 264, registry: 64, objects: 96, ..LUA_5_2_0.global },
    ..LUA_5_2_0
};

const LUA_5_2_4: Layout =
    Layout { table: TableLayout { nodes: 24, ..LUA_5_2_1.table }, ..LUA_5_2_1 };

const LUA_5_3_0: Layout = Layout {
    coroutine: CoroutineLayout { size: 96, first_frame: 96, anchor: 88, ..LUA_5_2_1.coroutine },
    call: CallLayout {
        pc: 40,
        flags: 66,
        kind_mask: 1 << 1,
        lua_kind: 1 << 1,
        tail_mask: 1 << 5,
        yielded_function: 56,
        ..LUA_5_2_1.call
    },
    closure: ClosureLayout { upvalue_value: 0, ..LUA_5_2_1.closure },
    prototype: PrototypeLayout {
        source: 104,
        first_line: 40,
        last_line: 44,
        code: array(56, 24, 4),
        constants: array(48, 20, 16),
        children: array(64, 32, 8),
        locals: array(80, 36, 16),
        upvalues: array(88, 16, 16),
        lines: array(72, 28, 4),
        ..LUA_5_2_1.prototype
    },
    string: StringLayout { text: 32, long_is_apart: 0 },
    table: TableLayout { node_size: 32, ..LUA_5_2_4.table },
    global: GlobalLayout { main: 224, objects: 88, ..LUA_5_2_1.global },
    ..LUA_5_2_1
};

const LUA_5_3_1: Layout = Layout { string: LUA_5_1.string, ..LUA_5_3_0 };

const LUA_5_3_2: Layout = Layout {
    coroutine: CoroutineLayout { status: 12, ..LUA_5_3_1.coroutine },
    global: GlobalLayout { main: 200, ..LUA_5_3_1.global },
    ..LUA_5_3_1
};

const LUA_5_4_0: Layout = Layout {
    coroutine: LUA_5_3_0.coroutine,
    call: CallLayout {
        size: 64,
        pc: 32,
        flags: 62,
        lua_kind: 0,
        tail_mask: 1 << 4,
        yielded_function: 0,
        ..LUA_5_3_2.call
    },
    closure: LUA_5_2_1.closure,
    prototype: PrototypeLayout {
        size: 120,
        tag: 10,
        source: 112,
        first_line: 44,
        last_line: 48,
        code: array(64, 24, 4),
        constants: array(56, 20, 16),
        children: array(72, 32, 8),
        locals: array(104, 36, 16),
        upvalues: array(80, 16, 16),
        lines: array(88, 28, 1),
        absolute_lines: array(96, 40, 8),
    },
    table: TableLayout { node_size: 24, key_tag: 9, ..LUA_5_3_2.table },
    global: GlobalLayout { main: 256, objects: 112, ..LUA_5_3_2.global },
    ..LUA_5_3_2
};

const LUA_5_4_1: Layout = Layout {
    coroutine: CoroutineLayout {
        stack: 48,
        stack_end: 40,
        first_frame: 88,
        anchor: 80,
        ..LUA_5_4_0.coroutine
    },
    global: GlobalLayout { main: 264, ..LUA_5_4_0.global },
    ..LUA_5_4_0
};

const LUA_5_4_2: Layout =
    Layout { call: CallLayout { tail_mask: 1 << 5, ..LUA_5_4_1.call }, ..LUA_5_4_1 };

const LUA_5_4_3: Layout = Layout {
    coroutine: CoroutineLayout { first_frame: 96, anchor: 88, ..LUA_5_4_2.coroutine },
    ..LUA_5_4_2
};

const LUA_5_5: Layout = Layout {
    coroutine: CoroutineLayout { status: 11, ..LUA_5_4_3.coroutine },
    call: CallLayout { flags: 60, kind_mask: 1 << 15, tail_mask: 1 << 22, ..LUA_5_4_3.call },
    string: StringLayout { text: 24, long_is_apart: 1 },
    global: GlobalLayout { main: 1416, main_is_inside: 1, debt_factor: -1, ..LUA_5_4_3.global },
    ..LUA_5_4_3
};

/// LuaJIT has no `call` or `prototype`: its frames are on the Lua stack, and its prototypes are the
/// same in every build.
const LUAJIT: Layout = Layout {
    family: Family::Luajit as u32,
    tag: 9,
    coroutine: CoroutineLayout {
        size: 88,
        tag: JIT_THREAD as u32,
        status: 11,
        global: 16,
        top: 40,
        stack: 56,
        stack_end: 48,
        frame: 32,
        first_frame: 0,
        anchor: 80,
        pc: 0,
    },
    closure: ClosureLayout { native: 40, upvalue_value: 32, ..LUA_5_1.closure },
    table: TableLayout { nodes: 40, node_count: 52, node_size: 24, key: 8, key_tag: 0 },
    global: GlobalLayout { objects: 40, bytes: 16, ..LUA_5_1.global },
    ..LUA_5_1
};
