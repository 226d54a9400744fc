//! Waits for a store that is not available.

use std::time::Duration;

use stackwire_store::Error;
use tokio_util::sync::CancellationToken;

const RETRY_DELAY: Duration = Duration::from_millis(250);

/// Makes a call, and repeats it while the store is not available, until `stop_retrying`.
pub(crate) async fn retry_while_unavailable<T, F>(
    stop_retrying: &CancellationToken,
    call: impl Fn() -> F,
) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match call().await {
            Err(Error::Unavailable(reason)) if !stop_retrying.is_cancelled() => {
                tracing::warn!(reason, "waiting for the store")
            }
            result => return result,
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
