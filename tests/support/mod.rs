//! What the end-to-end tests share: a throwaway stack, the real binary, a server, and this executable as the provider.
//!
//! Include it as `#[path = "../support/mod.rs"] pub mod support;`. It needs `harness.rs` as the module `harness`.

mod process;
mod server;
mod stack;

use std::thread;
use std::time::{Duration, Instant};

pub use self::process::{Output, Process};
pub use self::server::Server;
pub use self::stack::{REQUIRED_PROVIDERS, Stack};
pub use crate::harness::TIMEOUT;

/// Blocks until `look` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}

/// Blocks until a condition holds.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
