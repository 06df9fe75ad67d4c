//! The instructions that make objects: tables, closures and strings.

use super::metamethods;
use crate::core::interpreter::machine::{Dispatch, Machine};
use crate::core::interpreter::site::Site;
use crate::core::interpreter::{Code, generic};
use crate::core::object::{Gc, Tag};
use crate::core::state::{Event, Lua, Result, StackPtr, Unwind};
use crate::front::bytecode::Instruction;

/// How often a constructor runs before it gets a site. A long function is mostly data, where a site
/// for each constructor would take more memory than the code.
fn first_runs(code: &Code) -> u16 {
    (2 + code.prototype.code.len() / 256).min(500) as u16
}

#[inline(always)]
fn site<'a>(m: Machine) -> Option<&'a Site> {
    // SAFETY: `k` is null, or a site that the code keeps.
    unsafe { (m.k() as *const Site).as_ref() }
}

/// `R[a] = {}`, from the template of the [`Site`] in `k`. `c` counts down the tables until the site
/// takes its next sample. While there is no site, it counts the runs.
#[inline(always)]
pub fn new_table(m: Machine) -> Unwind {
    if let Some(site) = site(m)
        && let Some(countdown) = m.word().c.get().checked_sub(1)
        && let Some(table) = site.template().try_instantiate(m.heap())
    {
        m.word().c.set(countdown);
        m.a().set(table.into());
        return m.next_after_allocating(m.a());
    }
    m.cold(new_table_slowly)
}

#[inline(always)]
fn new_table_slowly(m: Machine) -> Unwind {
    m.save();
    let count = &m.word().c;
    let Some(site) = site(m) else {
        if count.replace(count.get().saturating_add(1)) == first_runs(m.code()) {
            m.word().k.set(new_site(m.lua, m.code()) as u64);
        }
        return m.generic();
    };
    let table = match count.get() {
        0 => site.allocate(m.heap(), m.closure().code, count),
        _ => site.template().instantiate(m.heap()).inspect(|_| count.set(count.get() - 1)),
    };
    let Ok(table) = table else { return m.generic() };
    m.a().set(table.into());
    m.next_after_allocating(m.a())
}

#[inline(never)]
fn new_site(lua: &Lua, code: &Code) -> *const Site {
    let site = Site::new(lua.heap(), code, code.position(lua.frame()));
    site.map_or(std::ptr::null(), |site| code.keep(site))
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
    m.save();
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
    match join(m.lua, m.a(), m.word().b.into()) {
        Ok(1) => m.next_after_allocating(m.a()),
        Ok(count) => generic::concat(m.lua, m.a(), count).err().unwrap_or(Unwind::Transfer),
        Err(unwind) => unwind,
    }
}

/// Not inlined, as it hands out references to its locals.
#[inline(never)]
fn join(lua: &Lua, first: StackPtr, count: usize) -> Result<usize> {
    lua.concat_text(first, count)
}
