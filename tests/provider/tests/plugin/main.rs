//! The plugin client against real processes: this executable, run as the lab provider.

mod calls;
mod processes;
mod rig;

use libtest_mimic::{Arguments, Trial};

/// Makes a test of each of the named async functions.
macro_rules! tests {
    ($($(#[$condition:meta])* $test:ident),* $(,)?) => {
        pub fn all() -> Vec<libtest_mimic::Trial> {
            vec![$($(#[$condition])* crate::trial(stringify!($test), $test)),*]
        }
    };
}
pub(crate) use tests;

fn trial<F: Future<Output = ()>>(name: &str, test: impl FnOnce() -> F + Send + 'static) -> Trial {
    Trial::test(name, || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(test());
        Ok(())
    })
}

fn main() {
    stackwire_test_provider::serve_if_launched();
    processes::act_as_engine_if_asked();
    libtest_mimic::run(&Arguments::from_args(), calls::all().into_iter().chain(processes::all()).collect()).exit();
}
