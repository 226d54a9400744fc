//! What the end-to-end tests share: a throwaway stack, the real binary, a server, and this executable as the provider.
//!
//! Include it as `#[path = "../support/mod.rs"] pub mod support;`. End each module of tests with
//! `support::tests![first, second];`, and call `support::main([one::all(), other::all()])` from `main`.

mod process;
mod server;
mod stack;

use std::thread;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Trial};

pub use self::process::{Output, Process};
pub use self::server::Server;
pub use self::stack::{REQUIRED_PROVIDERS, Stack};

/// Only so that a hang fails rather than lasts.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Defines `all()`, which makes a test of each of the named async functions. They may block.
#[macro_export]
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub fn all() -> Vec<libtest_mimic::Trial> {
            vec![$($crate::support::trial(concat!(module_path!(), "::", stringify!($test)), $test)),*]
        }
    };
}
pub use tests;

pub fn trial<F: Future<Output = ()>>(path: &str, test: impl FnOnce() -> F + Send + 'static) -> Trial {
    Trial::test(path.split_once("::").map_or(path, |(_crate, name)| name), || {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(runtime.block_on(async { tokio::time::timeout(PATIENCE, test()).await })?)
    })
}

/// Runs the tests, or serves the test provider if an engine started this process.
pub fn main(tests: impl IntoIterator<Item = Vec<Trial>>) {
    stackwire_test_provider::serve_if_launched();
    libtest_mimic::run(&Arguments::from_args(), tests.into_iter().flatten().collect()).exit();
}

/// Blocks until `look` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}

/// Blocks until a condition holds.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
