//! What several fuzz targets share.

pub mod grammar;

use vmlua::front::bytecode::Prototype;

/// Asks for the names that error messages would, which must not panic on any verified code.
pub fn describe_all(function: &Prototype) {
    // Each question takes linear time, so long functions get a sample.
    for pc in (0..function.code.len()).step_by(1 + function.code.len() / 64) {
        function.describe_callee(pc);
        function.describe_register(pc as u8 % function.frame_size, pc);
    }
    function.children.iter().for_each(|child| describe_all(child));
}
