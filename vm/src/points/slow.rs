//! `vmtrace slow`: the message that describes one slow call.

use std::cell::RefCell;

use vmtrace_provider::points;

use super::expression::{Call, Compiled, Failure, Scope};
use super::tracer::unix_ns;
use super::{frames, show};
use crate::core::probes::{Argument, Ending, SlowCall, parameter_name};
use crate::core::{Lua, Result, Value, sandbox};

/// The bytes for the values of all the arguments, and again for those of all the expressions.
const VALUES_ROOM: usize = 2000;
const LONGEST_NAME: usize = 40;

pub fn describe(
    call: &SlowCall,
    expressions: &[String],
    compiled: &RefCell<Vec<Compiled>>,
) -> points::SlowCall {
    let (lua, arguments) = (call.lua, call.arguments());
    let restore_all = || arguments.iter().map(|argument| restore(lua, argument)).collect();
    // A coroutine that is being closed or collected cannot run anything.
    let restored: Option<Vec<Value>> =
        (call.ending != Ending::Closed).then(|| sandbox::run(lua, restore_all).ok()).flatten();
    let evaluate = |text: &String| -> Result<Vec<u8>, Failure> {
        let arguments = restored.as_deref().ok_or("the call's coroutine can run nothing now")?;
        let scope = Scope {
            call: Call::Entry { lua, closure: call.function.as_closure(), arguments },
            compiled,
        };
        Ok(scope.evaluate(text, |values| show::all(lua, values))?.join(&b", "[..]))
    };
    let cut = |text: Vec<u8>| show::cut(&text, VALUES_ROOM / expressions.len());
    let ((hottest, hottest_ns), callers) = (call.hottest(), frames::stack(&call.callers()));
    points::SlowCall {
        unix_ns: unix_ns(),
        process: lua.global().process_id,
        coroutine: lua.id,
        function: frames::definition(&call.descriptor()),
        ending: match call.ending {
            Ending::Returned => points::Ending::Returned,
            Ending::Error => points::Ending::Error,
            Ending::Closed => points::Ending::Closed,
        },
        times: call.times,
        arguments: describe_arguments(call, &arguments, restored.as_deref()),
        values: expressions.iter().map(|text| evaluate(text).map(cut).map_err(cut)).collect(),
        callers,
        hottest: hottest.iter().map(frames::without_path).collect(),
        hottest_ns,
    }
}

/// Whether an argument is as it was on entry, as far as its copy can tell.
fn is_unchanged(argument: &Argument) -> bool {
    let Some((table, fields)) = argument.value.as_table().zip(argument.fields.as_ref()) else {
        return argument.value.as_table().is_none();
    };
    fields.iter().all(|(key, value)| table.get(*key).raw_equals(*value))
        && table.entries().nth(fields.len()).is_none()
}

/// An argument as it was on entry. For a table that has changed, that is a new table.
fn restore(lua: &Lua, argument: &Argument) -> Result<Value> {
    let Some(fields) = argument.fields.as_ref().filter(|_| !is_unchanged(argument)) else {
        return Ok(argument.value);
    };
    let table = lua.new_table(0, fields.len())?;
    fields.iter().try_for_each(|(key, value)| lua.raw_set(table, *key, *value))?;
    table.set_raw_metatable(lua.heap(), lua.metatable(argument.value));
    Ok(table.into())
}

fn describe_arguments(
    call: &SlowCall,
    arguments: &[Argument],
    restored: Option<&[Value]>,
) -> Vec<points::Argument> {
    let (lua, closure) = (call.lua, call.function.as_closure());
    let describe = |(index, argument): (usize, &Argument)| {
        let value = restored.map_or(argument.value, |restored| restored[index]);
        let text =
            if restored.is_some() { show::guarded(lua, value) } else { show::plain(lua, value) };
        let name = closure.as_ref().map(|closure| parameter_name(&closure.code.prototype, index));
        points::Argument {
            name: show::cut(name.unwrap_or_default(), LONGEST_NAME),
            kind: value.type_name().into(),
            value: show::cut(&text, VALUES_ROOM / arguments.len()),
            is_late: !is_unchanged(argument) && (argument.fields.is_none() || restored.is_none()),
        }
    };
    arguments.iter().enumerate().map(describe).collect()
}
