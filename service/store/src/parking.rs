//! Runs that wait in the store, with no process behind them.
//!
//! Invariant: a parked run outlives every process. Only its pin goes with the process that it is pinned to.

use crate::runs::select_runs;
use crate::sql::{Tx, params};
use crate::{Park, Result, RunRecord, Store, Topic};

impl Store {
    /// The runs of one rollout, in no order.
    pub async fn rollout(&self, id: &str) -> Result<Vec<RunRecord>> {
        let id = id.to_owned();
        self.backend.read(|tx| Box::pin(async move { select_runs(tx, "r.rollout = $1", params![&id]).await })).await
    }

    /// The rollouts that have a parked run which is not woken.
    pub async fn waiting_rollouts(&self) -> Result<Vec<String>> {
        let statement = "SELECT DISTINCT rollout FROM runs
                         WHERE ended IS NULL AND parked = 1 AND woken = 0 AND rollout IS NOT NULL";
        let rows = self.backend.read(move |tx| Box::pin(async move { tx.query(statement, &[]).await })).await?;
        rows.into_iter().map(|mut row| row.take()).collect()
    }

    /// Lets a run be claimed again, if it is parked.
    pub async fn wake(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.backend.write(|tx| Box::pin(wake(tx, id))).await
    }
}

async fn wake(tx: Tx<'_>, id: String) -> Result<()> {
    let statement = "UPDATE runs SET woken = 1 WHERE id = $1 AND parked = 1 AND woken = 0 RETURNING id";
    if tx.first_row(statement, params![&id]).await?.is_some() {
        tx.notify(Topic::Queue);
    }
    Ok(())
}

pub(crate) async fn park(tx: Tx<'_>, run: u64, Park { withdraws_approval }: Park) -> Result<()> {
    if withdraws_approval {
        let statement = "UPDATE runs SET approved_round = 0, later_rounds_approved = 0, pin = NULL WHERE number = $1";
        tx.execute(statement, params![run]).await?;
    }
    tx.execute("UPDATE runs SET parked = 1, holder = pin WHERE number = $1", params![run]).await?;
    // It may have been cancelled already, or its turn may have come.
    tx.notify(Topic::Queue);
    tx.expect_idle();
    Ok(())
}
