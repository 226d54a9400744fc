//! The threads that parse and evaluate.
//!
//! Only they have the large stacks that deep nesting needs. They serve no signal and no call, so neither waits for an
//! expression.

use std::sync::LazyLock;

use stackwire_common::limits::STACK_SIZE;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use tracing::Instrument;

/// It is never shut down: detaching threads as they exit can crash in glibc when their stacks are this large.
static RUNTIME: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    let built =
        Builder::new_multi_thread().enable_all().thread_name("evaluation").thread_stack_size(STACK_SIZE).build();
    built.inspect_err(|error| tracing::warn!(%error, "cannot start threads for evaluation")).ok()
});

fn runtime() -> Handle {
    RUNTIME.as_ref().map_or_else(Handle::current, |runtime| runtime.handle().clone())
}

/// What the task spawns runs on these threads too.
pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    runtime().spawn(task.in_current_span())
}

pub fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    runtime().spawn_blocking(work)
}
