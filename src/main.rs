//! The `toolbooth` program.

/// A call makes many small allocations, and frees them on other threads, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    toolbooth::main()
}
