//! `stackwire rpcapi` as an agent sees it: the real program, over gRPC, with this executable as its provider.

mod agent;
mod changes;
mod requests;
mod serving;
mod stopping;
mod transcript;

use libtest_mimic::{Arguments, Trial};

/// Makes a test of each of the named async functions.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub fn all() -> Vec<libtest_mimic::Trial> {
            vec![$(crate::trial(concat!(module_path!(), "::", stringify!($test)), $test)),*]
        }
    };
}
pub(crate) use tests;

/// Only so that a hang fails rather than lasts.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

fn trial<F: Future<Output = ()>>(name: &str, test: impl FnOnce() -> F + Send + 'static) -> Trial {
    Trial::test(name.trim_start_matches("rpcapi::"), || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(async { tokio::time::timeout(PATIENCE, test()).await })?)
    })
}

fn main() {
    stackwire_test_provider::serve_if_launched();
    let tests = [changes::all(), requests::all(), serving::all(), stopping::all()];
    libtest_mimic::run(&Arguments::from_args(), tests.into_iter().flatten().collect()).exit();
}
