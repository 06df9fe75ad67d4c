//! The instructions of each release, decoded as far as naming a function needs.

/// How an instruction's operands are packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    /// Lua 5.1 to 5.3. The high bit of B and of C selects a constant.
    SixBitOpcode,
    /// Lua 5.4 and 5.5. One bit, k, makes C a constant.
    SevenBitOpcode,
    Luajit,
}

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    format: Format,
    /// The runtime's own names of its opcodes, in order.
    opcodes: &'static str,
    /// Whether `CLOSURE` is followed by an instruction for each upvalue, which does not run.
    pub lists_upvalues: bool,
}

pub const LUA_5_1: Dialect = Dialect {
    format: Format::SixBitOpcode,
    opcodes: "MOVE LOADK LOADBOOL LOADNIL GETUPVAL GETGLOBAL GETTABLE SETGLOBAL SETUPVAL SETTABLE \
        NEWTABLE SELF ADD SUB MUL DIV MOD POW UNM NOT LEN CONCAT JMP EQ LT LE TEST TESTSET CALL \
        TAILCALL RETURN FORLOOP FORPREP TFORLOOP SETLIST CLOSE CLOSURE VARARG",
    lists_upvalues: true,
};

pub const LUA_5_2: Dialect = Dialect {
    format: Format::SixBitOpcode,
    opcodes: "MOVE LOADK LOADKX LOADBOOL LOADNIL GETUPVAL GETTABUP GETTABLE SETTABUP SETUPVAL \
        SETTABLE NEWTABLE SELF ADD SUB MUL DIV MOD POW UNM NOT LEN CONCAT JMP EQ LT LE TEST TESTSET \
        CALL TAILCALL RETURN FORLOOP FORPREP TFORCALL TFORLOOP SETLIST CLOSURE VARARG EXTRAARG",
    lists_upvalues: false,
};

pub const LUA_5_3: Dialect = Dialect {
    opcodes: "MOVE LOADK LOADKX LOADBOOL LOADNIL GETUPVAL GETTABUP GETTABLE SETTABUP SETUPVAL \
        SETTABLE NEWTABLE SELF ADD SUB MUL MOD POW DIV IDIV BAND BOR BXOR SHL SHR UNM BNOT NOT LEN \
        CONCAT JMP EQ LT LE TEST TESTSET CALL TAILCALL RETURN FORLOOP FORPREP TFORCALL TFORLOOP \
        SETLIST CLOSURE VARARG EXTRAARG",
    ..LUA_5_2
};

pub const LUA_5_4: Dialect = Dialect {
    format: Format::SevenBitOpcode,
    opcodes: "MOVE LOADI LOADF LOADK LOADKX LOADFALSE LFALSESKIP LOADTRUE LOADNIL GETUPVAL SETUPVAL \
        GETTABUP GETTABLE GETI GETFIELD SETTABUP SETTABLE SETI SETFIELD NEWTABLE SELF ADDI ADDK \
        SUBK MULK MODK POWK DIVK IDIVK BANDK BORK BXORK SHRI SHLI ADD SUB MUL MOD POW DIV IDIV BAND \
        BOR BXOR SHL SHR MMBIN MMBINI MMBINK UNM BNOT NOT LEN CONCAT CLOSE TBC JMP EQ LT LE EQK EQI \
        LTI LEI GTI GEI TEST TESTSET CALL TAILCALL RETURN RETURN0 RETURN1 FORLOOP FORPREP TFORPREP \
        TFORCALL TFORLOOP SETLIST CLOSURE VARARG VARARGPREP EXTRAARG",
    lists_upvalues: false,
};

/// The key of 5.5's `SELF` is always a constant, so it is listed as a second `GETFIELD`.
pub const LUA_5_5: Dialect = Dialect {
    opcodes: "MOVE LOADI LOADF LOADK LOADKX LOADFALSE LFALSESKIP LOADTRUE LOADNIL GETUPVAL SETUPVAL \
        GETTABUP GETTABLE GETI GETFIELD SETTABUP SETTABLE SETI SETFIELD NEWTABLE GETFIELD ADDI ADDK \
        SUBK MULK MODK POWK DIVK IDIVK BANDK BORK BXORK SHLI SHRI ADD SUB MUL MOD POW DIV IDIV BAND \
        BOR BXOR SHL SHR MMBIN MMBINI MMBINK UNM BNOT NOT LEN CONCAT CLOSE TBC JMP EQ LT LE EQK EQI \
        LTI LEI GTI GEI TEST TESTSET CALL TAILCALL RETURN RETURN0 RETURN1 FORLOOP FORPREP TFORPREP \
        TFORCALL TFORLOOP SETLIST CLOSURE VARARG GETVARG ERRNNIL VARARGPREP EXTRAARG",
    ..LUA_5_4
};

/// The opcodes after `JMP` differ between builds, and name nothing.
pub const LUAJIT: Dialect = Dialect {
    format: Format::Luajit,
    opcodes: "ISLT ISGE ISLE ISGT ISEQV ISNEV ISEQS ISNES ISEQN ISNEN ISEQP ISNEP ISTC ISFC IST ISF \
        ISTYPE ISNUM MOV NOT UNM LEN ADDVN SUBVN MULVN DIVVN MODVN ADDNV SUBNV MULNV DIVNV MODNV \
        ADDVV SUBVV MULVV DIVVV MODVV POW CAT KSTR KCDATA KSHORT KNUM KPRI KNIL UGET USETV USETS \
        USETN USETP UCLO FNEW TNEW TDUP GGET GSET TGETV TGETS TGETB TGETR TSETV TSETS TSETB TSETM \
        TSETR CALLM CALL CALLMT CALLT ITERC ITERN VARG ISNEXT RETM RET RET0 RET1 FORI JFORI FORL \
        IFORL JFORL ITERL IITERL JITERL LOOP ILOOP JLOOP JMP",
    lists_upvalues: false,
};

/// Where a table or a function is taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Register(u32),
    Upvalue(u32),
    Globals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Constant(u32),
    Register(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Copy {
        to: u32,
        from: Place,
    },
    Constant {
        to: u32,
        index: u32,
    },
    Get {
        to: u32,
        key: Key,
    },
    Set {
        table: Place,
        key: Key,
        value: u32,
    },
    Closure {
        to: u32,
        index: u32,
    },
    Call {
        function: u32,
    },
    /// The offset counts from the next instruction.
    Jump {
        offset: i32,
    },
    /// It may change this register, in a way that gives no name.
    Write {
        to: u32,
    },
    /// It changes no register.
    Inert,
}

/// The operands of an instruction. `wide` is Bx or D, and `jump` is sBx, sJ or D as an offset.
struct Operands {
    opcode: usize,
    a: u32,
    b: u32,
    c: u32,
    k: bool,
    wide: u32,
    jump: i32,
}

/// The metamethods in the order in which 5.4 and 5.5 number them, from `__add`.
const BINARY_METAMETHODS: [&str; 12] = [
    "__add", "__sub", "__mul", "__mod", "__pow", "__div", "__idiv", "__band", "__bor", "__bxor",
    "__shl", "__shr",
];
const FIRST_BINARY_METAMETHOD: u32 = 6;

impl Dialect {
    pub fn decode(&self, code: &[u32]) -> Vec<Instruction> {
        let names: Vec<&str> = self.opcodes.split(' ').collect();
        let decode = |word: &u32| {
            let operands = self.operands(*word);
            self.instruction(names.get(operands.opcode).unwrap_or(&""), &operands)
        };
        code.iter().map(decode).collect()
    }

    fn operands(&self, word: u32) -> Operands {
        let bits = |first: u32, count: u32| word >> first & ((1 << count) - 1);
        let (opcode, a, b, c, wide, jump) = match self.format {
            Format::SixBitOpcode => {
                let wide = bits(14, 18);
                (bits(0, 6), bits(6, 8), bits(23, 9), bits(14, 9), wide, wide as i32 - 0x1ffff)
            }
            Format::SevenBitOpcode => {
                let jump = bits(7, 25) as i32 - 0xff_ffff;
                (bits(0, 7), bits(7, 8), bits(16, 8), bits(24, 8), bits(15, 17), jump)
            }
            Format::Luajit => {
                let wide = bits(16, 16);
                (bits(0, 8), bits(8, 8), bits(24, 8), bits(16, 8), wide, wide as i32 - 0x8000)
            }
        };
        Operands { opcode: opcode as usize, a, b, c, k: bits(15, 1) == 1, wide, jump }
    }

    fn instruction(&self, name: &str, operands: &Operands) -> Instruction {
        use {Format::*, Instruction::*};
        let Operands { a, b, c, k, wide, jump, .. } = *operands;
        let either = |operand: u32| match operand.checked_sub(256) {
            Some(index) => Key::Constant(index),
            None => Key::Register(operand),
        };
        let (constant, register) = (Key::Constant, Key::Register);
        let set = |table, key| match self.format {
            SevenBitOpcode if k => Inert,
            _ => Set { table, key, value: c },
        };
        match (name, self.format) {
            ("MOVE", _) => Copy { to: a, from: Place::Register(b) },
            ("MOV", _) => Copy { to: a, from: Place::Register(wide) },
            ("GETUPVAL", _) => Copy { to: a, from: Place::Upvalue(b) },
            ("UGET", _) => Copy { to: a, from: Place::Upvalue(wide) },
            ("LOADK" | "KSTR", _) => Constant { to: a, index: wide },
            ("GETGLOBAL" | "GGET", _) => Get { to: a, key: constant(wide) },
            ("GETTABUP" | "GETTABLE" | "SELF", SixBitOpcode) => Get { to: a, key: either(c) },
            ("GETTABUP" | "GETFIELD" | "TGETS", _) => Get { to: a, key: constant(c) },
            ("SELF", _) if k => Get { to: a, key: constant(c) },
            ("GETTABLE" | "SELF" | "TGETV", _) => Get { to: a, key: register(c) },
            ("SETGLOBAL" | "GSET", _) => {
                Set { table: Place::Globals, key: constant(wide), value: a }
            }
            ("SETTABUP", SixBitOpcode) => set(Place::Upvalue(a), either(b)),
            ("SETTABUP", _) => set(Place::Upvalue(a), constant(b)),
            ("SETTABLE", _) => set(Place::Register(a), either(b)),
            ("SETFIELD", _) => set(Place::Register(a), constant(b)),
            ("TSETS", _) => Set { table: Place::Register(b), key: constant(c), value: a },
            ("TSETV", _) => Set { table: Place::Register(b), key: register(c), value: a },
            ("CLOSURE" | "FNEW", _) => Closure { to: a, index: wide },
            ("CALL" | "TAILCALL" | "CALLM" | "CALLT" | "CALLMT", _) => Call { function: a },
            ("JMP" | "UCLO", _) => Jump { offset: jump },
            ("EQ" | "LT" | "LE" | "IST" | "ISF" | "EXTRAARG", _) => Inert,
            _ => Write { to: a },
        }
    }

    /// What a function is called when an instruction other than a call runs it.
    pub fn implicit_callee(&self, word: u32) -> Option<&'static str> {
        let Operands { opcode, c, .. } = self.operands(word);
        let name = self.opcodes.split(' ').nth(opcode)?;
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        Some(match name {
            "TFORCALL" | "TFORLOOP" | "ITERC" | "ITERN" => "for iterator",
            "MMBIN" | "MMBINI" | "MMBINK" => {
                BINARY_METAMETHODS.get(c.checked_sub(FIRST_BINARY_METAMETHOD)? as usize)?
            }
            "UNM" => "__unm",
            "BNOT" => "__bnot",
            "LEN" => "__len",
            "CONCAT" | "CAT" => "__concat",
            "CLOSE" | "RETURN" => "__close",
            _ if starts(&["GET", "SELF", "GGET", "TGET"]) => "__index",
            _ if starts(&["SET", "GSET", "TSET"]) => "__newindex",
            _ if starts(&["EQ", "ISEQ", "ISNE"]) => "__eq",
            _ if starts(&["LT", "GT", "ISLT", "ISGE"]) => "__lt",
            _ if starts(&["LE", "GE", "ISLE", "ISGT"]) => "__le",
            _ => BINARY_METAMETHODS
                .into_iter()
                .find(|event| starts(&[&event[2..].to_uppercase()]))?,
        })
    }
}
