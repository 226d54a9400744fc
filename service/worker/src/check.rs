//! Does a check in this process.

use std::sync::Arc;

use stackwire_execution::{self as execution, Check, Checked, Checker, Machine};
use stackwire_rpcapi::threads;
use tokio_util::sync::CancellationToken;

use crate::Coordinator;
use crate::link::Link;
use crate::protocol::Failure;

/// It stops with `stop`, or when the future is dropped.
pub async fn check(
    check: Check,
    machine: Machine,
    coordinator: Arc<dyn Coordinator>,
    stop: &CancellationToken,
) -> Result<Checked, Failure> {
    let stop = stop.child_token();
    let _stop_on_drop = stop.clone().drop_guard();
    // Its caller waits, so it fails rather than waits while the store is not available.
    let at_once = CancellationToken::new();
    at_once.cancel();
    let records = Link::new(coordinator, at_once);
    let checked =
        threads::spawn(async move { Checker { machine: &machine, records: &records, stop: &stop }.check(check).await });
    Ok(checked.await.map_err(execution::Error::from)??)
}
