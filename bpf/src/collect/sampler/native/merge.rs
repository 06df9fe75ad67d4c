//! Puts the frames of a C stack among those of the Lua stack.
//!
//! Without the interpreter's frames, a C stack falls into runs: the host's, one for each C function
//! that is under way, and perhaps one for a routine that the interpreter calls itself, such as
//! `memcpy`. The Lua stack has the address of each C function, and a run goes after the frame whose
//! function it starts with. If that has left by a tail call, the run starts with a function that it
//! jumps to, or is at least in its file.
//! Not every such frame has a run, as one that has yielded is no longer on the C stack.

use std::rc::Rc;

use super::object::{Place, Role};
use crate::model::StackFrame;

/// The functions of the API that run Lua code. Each may have a `k` at its end.
const CALLING_API: [&str; 4] = ["lua_call", "lua_pcall", "lua_cpcall", "lua_resume"];

pub struct LuaFrame {
    pub frame: Rc<StackFrame>,
    /// If the function is written in C: that function, and those that it may jump to.
    pub entries: Vec<Place>,
}

pub struct CFrame {
    pub frame: Rc<StackFrame>,
    pub function: Place,
    pub role: Role,
}

impl CFrame {
    fn name(&self) -> &[u8] {
        self.frame.function.name.as_bytes()
    }
}

/// C frames that follow one another, with none of the interpreter's between them.
struct Run<'a> {
    frames: &'a [CFrame],
    is_outermost: bool,
    /// The interpreter's frame that the last of them has called.
    callee: Option<&'a CFrame>,
}

/// Both stacks, and the result, are outermost first. A C stack that `is_cut` lacks its outer frames.
pub fn merge(lua: &[LuaFrame], c_stack: &[CFrame], is_cut: bool) -> Vec<Rc<StackFrame>> {
    // The result is made from the inside out, as that end of both stacks is never missing.
    let (mut merged, mut outer) = (Vec::new(), lua);
    for run in runs(lua, c_stack).iter().rev() {
        let is_root = run.is_outermost && !is_cut;
        if is_root && run.callee.is_some_and(|callee| callee.role == Role::Command) {
            // The C library has started the interpreter's own program.
            continue;
        }
        let calls_lua = run.callee.is_some_and(|callee| {
            let name = callee.name().strip_suffix(b"k").unwrap_or(callee.name());
            CALLING_API.iter().any(|api| api.as_bytes() == name)
        });
        let owner = owner_of(run, outer).filter(|_| !is_root);
        // A run that no Lua frame stands for is a host's, a hook's, or the interpreter's own helper.
        let kept = owner.map_or(if is_root || calls_lua { 0 } else { outer.len() }, |at| at + 1);
        merged.extend(outer[kept..].iter().rev().map(|it| it.frame.clone()));
        merged.extend(run.frames.iter().rev().map(|it| it.frame.clone()));
        merged.extend(owner.map(|at| outer[at].frame.clone()));
        outer = &outer[..owner.unwrap_or(kept)];
    }
    merged.extend(outer.iter().rev().map(|it| it.frame.clone()));
    merged.reverse();
    merged
}

/// The index of the innermost Lua frame that a run may be the body of.
fn owner_of(run: &Run<'_>, lua: &[LuaFrame]) -> Option<usize> {
    let first = run.frames[0].function;
    // A C function that has called nothing of the interpreter's must be the innermost frame.
    let skipped = if run.callee.is_none() { lua.len().saturating_sub(1) } else { 0 };
    let find = |fits: &dyn Fn(&Place) -> bool| {
        lua[skipped..].iter().rposition(|it| it.entries.iter().any(fits)).map(|at| skipped + at)
    };
    find(&|entry| *entry == first).or_else(|| find(&|(file, _)| *file == first.0))
}

fn runs<'a>(lua: &[LuaFrame], c_stack: &'a [CFrame]) -> Vec<Run<'a>> {
    let (mut runs, mut start, mut is_in_lua) = (Vec::new(), 0, false);
    for (index, frame) in c_stack.iter().enumerate() {
        is_in_lua = match frame.role {
            Role::Command | Role::Library => true,
            Role::Other => false,
            // The interpreter's part of a host begins with its API, and ends with a C function.
            Role::Host if is_api(frame.name()) || frame.function.1 == 0 => true,
            Role::Host => is_in_lua && !lua.iter().any(|it| it.entries.contains(&frame.function)),
        };
        if is_in_lua {
            let frames = &c_stack[start..index];
            runs.push(Run { frames, is_outermost: runs.is_empty(), callee: Some(frame) });
            runs.pop_if(|run| run.frames.is_empty());
            start = index + 1;
        }
    }
    runs.push(Run { frames: &c_stack[start..], is_outermost: start == 0, callee: None });
    runs.pop_if(|run| run.frames.is_empty());
    runs
}

/// Whether a name is like `lua_call`, `luaL_error` or `luaD_call`, or is one of LuaJIT's.
fn is_api(name: &[u8]) -> bool {
    matches!(
        name,
        [b'l', b'u', b'a', b'_', ..]
            | [b'l', b'u', b'a', b'A'..=b'Z', b'_', ..]
            | [b'l', b'j', b'_', ..]
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::Identity;

    /// A function is written `FILE:NAME`, where the file is `vmlua`, `liblua`, `host` or any other.
    fn place(function: &str) -> Place {
        let sum = |text: &str| {
            text.bytes().fold(1u64, |sum, byte| sum.wrapping_mul(31) ^ u64::from(byte))
        };
        (sum(function.split_once(':').unwrap().0) as usize, sum(function))
    }

    /// A C function in the Lua stack is written `NAME=FILE:NAME`, with one more `=` for each jump.
    fn merged(lua: &str, c_stack: &str, is_cut: bool) -> String {
        let lua = lua.split_whitespace().map(|word| LuaFrame {
            frame: StackFrame::of(Identity::named(word.split('=').next().unwrap())),
            entries: word.split('=').skip(1).map(place).collect(),
        });
        let c_stack = c_stack.split_whitespace().map(|word| {
            let (file, name) = word.split_once(':').unwrap();
            let roles = [("vmlua", Role::Command), ("liblua", Role::Library), ("host", Role::Host)];
            let role =
                roles.iter().find(|(known, _)| *known == file).map_or(Role::Other, |it| it.1);
            CFrame { frame: StackFrame::of(Identity::named(name)), function: place(word), role }
        });
        let frames = merge(&Vec::from_iter(lua), &Vec::from_iter(c_stack), is_cut);
        Vec::from_iter(frames.iter().map(|frame| frame.function.name.to_string())).join(" ")
    }

    #[test]
    fn a_callback_and_a_tail_call_keep_their_order() {
        assert_eq!(
            merged(
                "F Each=m:each G Sum=m:sum",
                "vmlua:_start c:start vmlua:run m:each m:visit vmlua:lua_callk m:add c:memcpy",
                false
            ),
            "F Each each visit G Sum add memcpy"
        );
    }

    #[test]
    fn a_function_that_has_yielded_gets_no_frames_of_another() {
        let c_stack = "app:main liblua:lua_resume m:outer liblua:lua_callk liblua:run c:malloc";
        assert_eq!(
            merged("Outer=m:outer F Gone=m:gone G", c_stack, false),
            "main Outer outer F Gone G malloc"
        );
    }

    #[test]
    fn an_interpreter_inside_a_host_is_known_by_its_api() {
        let c_stack = "host:main host:lua_pcallk host:ccall host:get host:find host:lua_pushstring";
        assert_eq!(merged("F Get=host:get", c_stack, false), "main F Get get find");
    }

    #[test]
    fn a_jump_out_of_a_host_function_is_not_taken_for_the_interpreter() {
        let c_stack = "host:main host:lua_pcallk host:ccall host:any host:luaL_error host:throw";
        assert_eq!(merged("F Get=host:get=host:any", c_stack, false), "main F Get any");
    }

    #[test]
    fn code_that_a_trace_calls_belongs_to_no_c_function_further_out() {
        let c_stack = "c:start vmlua:main m:each vmlua:lua_call m:work";
        assert_eq!(merged("F Each=m:each G", c_stack, false), "F Each each G work");
    }

    #[test]
    fn a_hook_is_innermost_and_another_state_is_outermost() {
        let hook = "app:main liblua:lua_pcallk app:hook liblua:lua_getinfo";
        assert_eq!(merged("F", hook, false), "main F hook");
        let nested = "app:main liblua:lua_pcallk app:sandbox liblua:lua_pcallk";
        assert_eq!(merged("F", nested, false), "main sandbox F");
    }

    #[test]
    fn a_stack_that_is_cut_keeps_its_inner_frames_in_place() {
        assert_eq!(merged("F A=m:a G B=m:b", "m:deep vmlua:lua_callk m:b", true), "F A deep G B b");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn each_stack_keeps_its_own_order(
            lua in "([FG](=[mn]:[ab])? ){0,8}",
            c_stack in "((m|n|liblua):(a|b|lua_call) ){0,12}",
            is_cut: bool,
        ) {
            let all = merged(&lua, &c_stack, is_cut);
            let (upper, lower): (Vec<_>, Vec<_>) = all.split_whitespace().partition(|name| "FG".contains(name));
            prop_assert_eq!(upper, Vec::from_iter(lua.split_whitespace().map(|word| &word[..1])));
            let others = c_stack.split_whitespace().filter(|word| !word.starts_with("liblua"));
            prop_assert_eq!(lower, Vec::from_iter(others.map(|word| &word[2..])));
        }
    }
}
