//! The error for a value that cannot be copied, with the path to it. The packer keeps only each
//! object's parent, and the keys between them are searched for here.

use super::pack::{Object, Visited};
use crate::core::{Lua, Value, View};

/// How many steps a long path shows at each end.
const STEPS_SHOWN: usize = 12;

/// How many bytes of a key a path shows.
const KEY_SHOWN: usize = 40;

pub fn error_message(value: Value, path: &str) -> String {
    let (what, cure) = match value.view() {
        View::Coroutine => ("a coroutine", "send the function that it runs instead"),
        View::Userdata(_) => ("a userdata", "send what is needed to make it there instead"),
        _ => ("a native function that no module exports", "create it there instead"),
    };
    format!("cannot copy {what} to another process, at {path}; {cure}")
}

/// The path to `value`, which was found in the object at index `parent`.
pub fn to(
    value: Value,
    mut parent: Option<u32>,
    visited: &[Visited],
    roots: &[Value],
    name: fn(usize) -> String,
) -> String {
    let (mut steps, mut address) = (Vec::new(), value.bits());
    while let Some(index) = parent {
        let holder = visited[index as usize];
        steps.push((holder.object, address));
        (parent, address) = (holder.parent, holder.object.address());
    }
    steps.reverse();
    let mut path = name(roots.iter().position(|root| is_at(*root, address)).unwrap_or(0));
    let hidden = STEPS_SHOWN..steps.len().saturating_sub(STEPS_SHOWN);
    for (index, &(holder, address)) in steps.iter().enumerate() {
        if !hidden.contains(&index) {
            path += &step(holder, address);
        } else if index == hidden.start {
            path += &format!("<{} more steps>", hidden.len());
        }
    }
    path
}

fn is_at(value: Value, address: u64) -> bool {
    value.bits() == address && (value.as_object().is_some() || value.is_function())
}

/// How `holder` refers to the object at `address`.
fn step(holder: Object, address: u64) -> String {
    match holder {
        Object::Table(table, _) => {
            let found =
                table.entries().find(|&(key, value)| is_at(key, address) || is_at(value, address));
            match found {
                Some((key, _)) if is_at(key, address) => "<key>".into(),
                Some((key, _)) => index(key),
                None => "<metatable>".into(),
            }
        }
        Object::Closure(closure) => {
            let mut upvalues = closure.each_upvalue();
            let index =
                upvalues.position(|upvalue| upvalue.as_ptr() as u64 == address).unwrap_or(0);
            match &closure.code.prototype.upvalues[index].name {
                Some(name) => format!("<upvalue '{}'>", name.escape_ascii()),
                None => format!("<upvalue {}>", index + 1),
            }
        }
        Object::Upvalue(_) | Object::Leaf(_) => String::new(),
    }
}

/// The step for a table key: `.name` or `[key]`.
fn index(key: Value) -> String {
    if let Some(number) = key.as_number() {
        return format!("[{}]", Lua::number_text(number).escape_ascii());
    }
    match key.view() {
        View::String(text) => {
            let shown = &text.bytes()[..text.len().min(KEY_SHOWN)];
            let is_name = shown.first().is_some_and(|first| !first.is_ascii_digit())
                && shown.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
            match (shown.escape_ascii(), text.len() > KEY_SHOWN) {
                (shown, true) => format!("[\"{shown}...\"]"),
                (shown, false) if is_name => format!(".{shown}"),
                (shown, false) => format!("[\"{shown}\"]"),
            }
        }
        View::Boolean(truth) => format!("[{truth}]"),
        _ => format!("[a {}]", key.type_name()),
    }
}
