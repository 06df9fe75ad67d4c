//! The `vmlua` program.

fn main() -> std::process::ExitCode {
    vmlua::main()
}
