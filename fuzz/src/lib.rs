//! The modules of `vmlua` that the targets fuzz. They are private there and need no heap, so they
//! are included here by path.

#[path = "../../vm/src/bytecode/mod.rs"]
pub mod bytecode;
#[path = "../../vm/src/compile/mod.rs"]
pub mod compile;
#[path = "../../vm/src/limits.rs"]
pub mod limits;
#[path = "../../vm/src/number/mod.rs"]
pub mod number;
#[path = "../../vm/src/pattern/mod.rs"]
pub mod pattern;
#[path = "../../vm/src/short_bytes.rs"]
pub mod short_bytes;

/// All that the compiler asks of the heap. The fuzzer watches over memory itself.
mod heap {
    pub mod room {
        pub fn is_available(_bytes: usize) -> bool {
            true
        }
    }
}

/// Asks for the names that error messages would, which must not panic on any verified code.
pub fn describe_all(function: &bytecode::Prototype) {
    // Each question takes linear time, so long functions get a sample.
    for pc in (0..function.code.len()).step_by(1 + function.code.len() / 64) {
        function.describe_callee(pc);
        function.describe_register(pc as u8 % function.frame_size, pc);
    }
    function.children.iter().for_each(|child| describe_all(child));
}
