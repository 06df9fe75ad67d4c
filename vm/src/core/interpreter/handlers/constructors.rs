//! The instructions that make objects: tables, closures and strings.

use smallvec::SmallVec;

use super::{fields, metamethods};
use crate::core::heap::OutOfMemory;
use crate::core::interpreter::machine::{Dispatch, Machine};
use crate::core::interpreter::{Code, generic};
use crate::core::object::{Gc, Str, Tag, Template};
use crate::core::state::{Event, Lua, StackPtr, Unwind};
use crate::front::bytecode::{Instruction, Source};

/// How far past a constructor its fields are looked for, and how many are taken.
const LOOKAHEAD: usize = 160;
const MOST_KEYS: usize = 16;

/// `R[a] = {}`, from the template in `k`. `c` counts the first runs, and the second makes the
/// template: code that runs once gets none.
#[inline(always)]
pub fn new_table(m: Machine) -> Unwind {
    // SAFETY: `k` is null, or a template that the code keeps.
    let template = unsafe { (m.k() as *const Template).as_ref() };
    let Some(table) = template.and_then(|template| template.try_instantiate(m.heap())) else {
        return m.cold(|m| {
            // SAFETY: as above.
            let Some(template) = (unsafe { (m.k() as *const Template).as_ref() }) else {
                m.save();
                if m.word().c.replace(m.word().c.get().saturating_add(1)) == 1 {
                    m.word()
                        .k
                        .set(make_template(m.lua, m.code()).unwrap_or(std::ptr::null()) as u64);
                }
                return m.generic();
            };
            let Ok(table) = template.instantiate(m.heap()) else { return m.generic() };
            m.a().set(table.into());
            m.next_after_allocating(m.a())
        });
    };
    m.a().set(table.into());
    m.next_after_allocating(m.a())
}

/// A template for the current instruction, with the fields that the code goes on to store: in the
/// constructor, or in plain assignments after it. A wrong guess only wastes a node.
#[inline(never)]
fn make_template(lua: &Lua, code: &Code) -> Result<*const Template, OutOfMemory> {
    let start = code.position(lua.frame());
    let following = &code.prototype.code[start..];
    let Instruction::NewTable { mut to, array, hash } = following[0] else {
        return Ok(std::ptr::null());
    };
    let (mut keys, mut stores): (SmallVec<[Str; MOST_KEYS]>, u32) = Default::default();
    // A test may skip what comes before this position, as in `if name then self.name = name end`.
    let mut sure_from = 0;
    for (position, &instruction) in (start..).zip(following).skip(1).take(LOOKAHEAD) {
        match instruction {
            Instruction::JumpIf { target, .. } => sure_from = sure_from.max(target as usize),
            Instruction::Set { table, key, .. } if table == to && position >= sure_from => {
                stores += 1;
                // SAFETY: the code is lowered, and has a word for each instruction.
                let hint = unsafe { (*code.word(position)).c.get() };
                if (stores <= hash || hint != fields::STORED_NOTHING)
                    && let Source::Constant(index) = key.source()
                    && let Some(key) = code.constant(index as usize).as_short_string()
                    && keys.len() < MOST_KEYS
                    && !keys.contains(&key)
                {
                    keys.push(key);
                }
            }
            // As in `local self = setmetatable({}, class)`, a call may return its first argument.
            Instruction::Call { function, .. }
                if stores >= hash && to.checked_sub(1) == Some(function) =>
            {
                to = function
            }
            _ if stores >= hash && ends_guess(instruction, to) => break,
            _ => {}
        }
    }
    let template = Template::new(lua.heap(), array as usize, hash as usize, &keys)?;
    Ok(template.map_or(std::ptr::null(), |template| code.keep(template)))
}

/// Whether what follows `instruction` may not run, or may find something else in `register`.
fn ends_guess(instruction: Instruction, register: u8) -> bool {
    use Instruction as I;
    match instruction {
        I::Move { to, .. }
        | I::GetUpvalue { to, .. }
        | I::GetUpvalueField { to, .. }
        | I::Get { to, .. }
        | I::NewTable { to, .. }
        | I::Call { function: to, .. } => to <= register,
        I::Jump { .. }
        | I::Compare { .. }
        | I::Return { .. }
        | I::ForLoop { .. }
        | I::IterateLoop { .. } => true,
        _ => false,
    }
}

/// Stores the `b` registers after `R[a]` in its array part, after the first `k` items.
#[inline(always)]
pub fn set_list(m: Machine) -> Unwind {
    let Some(table) = m.a().get().as_table().filter(|table| !table.erase().scanned.get()) else {
        return m.generic();
    };
    let Some(slots) = table.array().get(m.k() as usize..m.k() as usize + usize::from(m.word().b))
    else {
        return m.generic();
    };
    for (index, slot) in slots.iter().enumerate() {
        slot.set((m.a() + 1 + index).get());
        std::hint::black_box(());
    }
    m.next::<Dispatch>()
}

/// As [`set_list`], with the registers up to the top.
#[inline(always)]
pub fn set_list_all(m: Machine) -> Unwind {
    let count = m.lua.top.get() - (m.a() + 1);
    match m
        .a()
        .get()
        .as_table()
        .map(|table| table.set_list(m.heap(), m.k() as usize, (m.a() + 1).slots(count)))
    {
        Some(Ok(())) => m.next::<Dispatch>(),
        _ => m.generic(),
    }
}

/// `R[a]` = a closure of the code in `k`, which the first run puts there.
#[inline(always)]
pub fn closure(m: Machine) -> Unwind {
    if m.k() == 0 {
        return m.cold(|m| {
            m.save();
            if let Instruction::Closure { child, .. } = m.code().instruction(m.lua.frame())
                && let Ok(code) = m.closure().code.child(m.heap(), child as usize)
            {
                m.word().k.set(code.as_ptr() as u64);
            }
            m.generic()
        });
    }
    // SAFETY: the code keeps its children.
    let code = unsafe { Gc::from_raw(m.k() as *const Code) };
    let Ok(closure) = generic::new_closure(m.lua, code, m.closure(), m.base) else {
        return m.generic();
    };
    m.a().set(closure.into());
    m.next_after_allocating(m.a())
}

/// Concatenates the `b` registers from `R[a]` on.
#[inline(always)]
pub fn concat(m: Machine) -> Unwind {
    let is_object = |place: StackPtr| matches!(place.get().tag(), Tag::Table | Tag::Userdata);
    if m.word().b == 2 && (is_object(m.a()) || is_object(m.a() + 1)) {
        return m.cold(|m| metamethods::operator(m, Event::Concat, m.a().get(), (m.a() + 1).get()));
    }
    m.save();
    generic::concat(m.lua, m.a(), m.word().b.into()).err().unwrap_or(Unwind::Transfer)
}
