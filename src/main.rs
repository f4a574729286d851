//! The `toolbooth` program.

fn main() -> std::process::ExitCode {
    toolbooth::main()
}
