//! The benchmark groups, one module each.

mod awfy;
mod compile;
mod events;
mod forks;
mod gc_pause;
mod idioms;
mod large;
mod latency;
mod library;
mod memory;
mod micro;
mod points;
mod probes_off;
mod processes;
mod profiling;
mod real;
mod startup;
mod stock;
mod tracing_cost;

use crate::Bench;

pub struct Group {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&mut Bench),
}

pub const GROUPS: &[Group] = &[
    Group { name: "awfy", about: "Are We Fast Yet, from AWFY_DIR", run: awfy::run },
    Group { name: "real", about: "luacheck, dkjson and busted", run: real::run },
    Group { name: "large", about: "Teal, Fennel and Prosody", run: large::run },
    Group { name: "micro", about: "one feature or library at a time", run: micro::run },
    Group { name: "idioms", about: "the worst of many ordinary idioms", run: idioms::run },
    Group { name: "library", about: "liblua5.4.so.0 beside Debian's", run: library::run },
    Group { name: "startup", about: "starting and ending an empty program", run: startup::run },
    Group { name: "gc-pause", about: "the longest pause with 1 GB live", run: gc_pause::run },
    Group { name: "compile", about: "compiling 1 MB and 10 MB of source", run: compile::run },
    Group { name: "probes-off", about: "against the build without probes", run: probes_off::run },
    Group { name: "processes", about: "messages and spawns, beside Erlang", run: processes::run },
    Group { name: "tracing-cost", about: "timing every call, and one", run: tracing_cost::run },
    Group { name: "latency", about: "the cost and truth of sampled timing", run: latency::run },
    Group { name: "points", about: "cold trace points, and coverage", run: points::run },
    Group { name: "events", about: "slow, --by, errors and timeline", run: events::run },
    Group { name: "forks", about: "following the forks of a command", run: forks::run },
    Group { name: "memory", about: "allocation profiles, and heap on 1 GB", run: memory::run },
    Group { name: "profiling", about: "profile, account and stacks", run: profiling::run },
    Group { name: "stock", about: "profile and stacks on PUC Lua and LuaJIT", run: stock::run },
];
