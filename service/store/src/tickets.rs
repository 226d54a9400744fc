//! The lines in which a stack's runs wait for their turns under a limit.
//!
//! Invariant: tickets are numbered under a lock, so none ever appears ahead of one that is stored already.

use crate::sql::{Param, Tx, params};
use crate::{Result, Store, Ticket, Topic};

impl Store {
    /// How many tickets are ahead of one in its line. Absent if the run has no such ticket.
    pub async fn tickets_ahead(&self, run: u64, ticket: u64) -> Result<Option<u64>> {
        let statement = "SELECT (SELECT COUNT(*) FROM tickets t WHERE t.stack = own.stack AND t.line = own.line
                                 AND t.number < own.number) FROM tickets own WHERE own.run = $1 AND own.id = $2";
        self.backend.read(move |tx| Box::pin(async move { tx.scalar(statement, params![run, ticket]).await })).await
    }
}

pub(crate) async fn take(tx: Tx<'_>, run: u64, deployment: u64, ticket: &Ticket) -> Result<()> {
    let stack: Option<String> = tx.scalar("SELECT stack FROM deployments WHERE id = $1", params![deployment]).await?;
    let statement = "INSERT INTO ticket_counts (stack, last) VALUES ($1, 1)
                     ON CONFLICT (stack) DO UPDATE SET last = ticket_counts.last + 1 RETURNING last";
    let number: u64 = tx.scalar(statement, params![&stack]).await?.unwrap_or_default();
    let statement = "INSERT INTO tickets (run, id, stack, line, number) VALUES ($1, $2, $3, $4, $5)";
    tx.execute(statement, params![run, ticket.id, &stack, &ticket.line, number]).await
}

/// Without an id, it gives back all that the run has.
pub(crate) async fn give_back(tx: Tx<'_>, run: u64, id: Option<u64>) -> Result<()> {
    let statement = "DELETE FROM tickets WHERE run = $1 AND id = COALESCE($2, id) RETURNING id";
    if !tx.query(statement, params![run, id.map_or(Param::Integer(None), Param::from)]).await?.is_empty() {
        tx.notify(Topic::Tickets);
    }
    Ok(())
}
