//! What tracers see of `vmlua`, on the real kernel. These tests need root and BPF.

mod account;
mod c_functions;
mod c_states;
mod forks;
mod heap;
mod hosts;
mod identity;
mod install;
mod latency_command;
mod other_vms;
mod outside_tracers;
mod points;
mod processes;
mod production;
mod profile;
mod profile_formats;
mod public_probes;
mod right_answers;
mod sampling;
mod scripts;
mod serve;
mod signals;
mod small_stack;
mod stacks;
mod tampering;
mod top;
