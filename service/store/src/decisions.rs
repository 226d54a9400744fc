//! Records approvals, rejections and cancels.
//!
//! Invariant: a decision is made under a lock on its run, so each sees all those before it.

use crate::commit::append_log;
use crate::runs::find_run;
use crate::sql::{Tx, params};
use crate::statuses::append_statuses;
use crate::{Decided, Receipt, Result, RunRecord, Store, Topic};

impl Store {
    /// Stores what `decide` makes of the run, if anything, and gives the run as it then stands.
    pub async fn decide(
        &self,
        id: &str,
        receipt: Option<Receipt<RunRecord>>,
        decide: impl FnOnce(&RunRecord) -> Result<Option<Decided>> + Send + 'static,
    ) -> Result<RunRecord> {
        let id = id.to_owned();
        let holder = self.backend.database.holder().await?;
        self.backend
            .write_once(receipt, |tx| {
                Box::pin(async move {
                    tx.query("SELECT id FROM runs WHERE id = $1 FOR UPDATE", params![&id]).await?;
                    let run = find_run(tx, &id).await?;
                    let Some(decided) = decide(&run)? else { return Ok(run) };
                    write(tx, &run, decided, holder).await?;
                    find_run(tx, &id).await
                })
            })
            .await
    }
}

async fn write(tx: Tx<'_>, run: &RunRecord, decided: Decided, holder: String) -> Result<()> {
    let decisions = tx.seal("runs.decisions", params![&run.id], &decided.decisions)?;
    tx.execute("UPDATE runs SET decisions = $2 WHERE number = $1", params![run.number, &decisions]).await?;
    match decided.approval {
        Some(approval) => {
            let holder = if approval.pins && run.parked { Some(holder) } else { None };
            let statement = "UPDATE runs SET approved_round = $2, later_rounds_approved = later_rounds_approved | $3,
                                             woken = parked, holder = COALESCE($4, holder), pin = COALESCE($4, pin)
                             WHERE number = $1";
            tx.execute(statement, params![run.number, u64::from(approval.round), approval.later_rounds, &holder])
                .await?;
        }
        None if decided.stops => {
            tx.execute("UPDATE runs SET cancel_requested = 1 WHERE number = $1", params![run.number]).await?
        }
        None => {}
    }
    if let Some(logged) = decided.logged {
        append_log(tx, run.number, &logged.chunk).await?;
        let statement = "UPDATE runs SET last_sequence = $2, logged_decisions = $3, status = COALESCE($4, status)
                         WHERE number = $1";
        tx.execute(statement, params![run.number, logged.chunk.last, logged.decisions, &logged.status]).await?;
        append_statuses(tx, (run.number, &run.id), logged.status.as_slice()).await?;
        tx.notify(Topic::Log(run.id.clone()));
    }
    tx.notify(Topic::Control(run.id.clone()));
    tx.notify(Topic::Queue);
    Ok(())
}
