//! Runs the tests of an executable that is also the test provider, and so needs a `main` of its own.
//!
//! Every `#[test] async fn` registers itself, through `stackwire_test_macros`. `#[tokio::test]` does not work here.

use std::pin::Pin;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

/// Only so that a hang fails rather than lasts.
pub const TIMEOUT: Duration = Duration::from_secs(180);

pub struct Test {
    pub path: &'static str,
    pub start: fn() -> Pin<Box<dyn Future<Output = ()>>>,
}

inventory::collect!(Test);

/// Makes the runtime of one test.
pub type NewRuntime = fn() -> Builder;

/// Makes a test, named by its path without the crate.
pub fn trial<F: Future<Output = ()>>(
    path: &str,
    new_runtime: NewRuntime,
    start: impl FnOnce() -> F + Send + 'static,
) -> Trial {
    Trial::test(path.split_once("::").map_or(path, |(_crate, name)| name), move || {
        let runtime = new_runtime().worker_threads(1).enable_all().build()?;
        // A thread measures the time, because a test may pause and advance tokio's clock.
        let (_running, finished) = mpsc::channel::<()>();
        let (time_out, timed_out) = oneshot::channel();
        thread::spawn(move || time_out.send(finished.recv_timeout(TIMEOUT)));
        runtime.block_on(async {
            tokio::select! {
                () = start() => Ok(()),
                _ = timed_out => Err(format!("the test did not end within {TIMEOUT:?}").into()),
            }
        })
    })
}

/// Runs the registered tests and the `generated` ones, or serves the test provider if an engine started this process.
pub fn main(new_runtime: NewRuntime, generated: Vec<Trial>) {
    stackwire_test_provider::serve_if_launched();
    let mut trials = generated;
    trials.extend(inventory::iter::<Test>().map(|test| trial(test.path, new_runtime, test.start)));
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
