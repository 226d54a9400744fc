//! Holds a run's changes to the limits that it shares with the stack's other runs.
//!
//! Invariant: a ticket that may have been taken is given back, even if its change has stopped waiting.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use stackwire_execution::{Line, Turn, Turns};
use stackwire_model::{Commit, Ticket};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::link::{Link, RETRY_DELAY};
use crate::protocol::{Fault, Request};

pub(super) struct SharedTurns {
    link: Arc<Link>,
    tickets: AtomicU64,
    /// Its threads evaluate nothing, so no expression holds up another run's turn.
    runtime: Handle,
}

impl SharedTurns {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, tickets: AtomicU64::new(0), runtime: Handle::current() }
    }
}

/// A key may be a secret. So little of its digest confirms no guess, and two keys that share it only wait for each other.
fn name_of(Line { pattern, position, key, .. }: &Line) -> String {
    let key: String = Sha256::digest(key.to_string())[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{pattern} {position} {key}")
}

/// Keeps a ticket until the sender of `done` is dropped.
async fn hold(link: Arc<Link>, ticket: Ticket, taken: oneshot::Sender<Result<(), Fault>>, done: oneshot::Receiver<()>) {
    let returns_ticket = Some(ticket.id);
    _ = taken.send(link.commit(Commit { takes_ticket: Some(ticket), ..Commit::default() }).await);
    _ = done.await;
    while let Err(Fault::Full(_) | Fault::Refused(_)) =
        link.commit(Commit { returns_ticket, ..Commit::default() }).await
    {
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

#[async_trait]
impl Turns for SharedTurns {
    async fn take(&self, line: Line<'_>, on_wait: &(dyn Fn() + Sync)) -> Result<Turn, String> {
        let ticket = self.tickets.fetch_add(1, Ordering::Relaxed);
        let ((turn, done), (taken, is_taken)) = (oneshot::channel(), oneshot::channel());
        self.runtime.spawn(hold(self.link.clone(), Ticket { id: ticket, line: name_of(&line) }, taken, done));
        let wait = async {
            is_taken.await.unwrap_or(Err(Fault::Fenced))?;
            let max = line.max as u64;
            let is_turn = |waits| self.link.ask::<bool>(Request::IsTurnOf { ticket, max, waits });
            if !is_turn(false).await? {
                on_wait();
                while !is_turn(true).await? {}
            }
            Ok::<_, Fault>(())
        };
        wait.await.map_err(|fault| fault.to_string())?;
        Ok(Box::new(turn))
    }
}
