//! The `stackwire` command.

use std::ffi::c_long;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A larger block goes back to the system as soon as it is freed. Otherwise each passing copy of a large value would stay for seconds.
const LARGEST_KEPT_BLOCK_KIB: c_long = 8 << 10;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_arena_max_object_size, LARGEST_KEPT_BLOCK_KIB);
    stackwire_cli::main(env!("STACKWIRE_VERSION"))
}
