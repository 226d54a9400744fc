//! The one way in which a run writes: its log, its status, its plan and state, together.
//!
//! Invariant: a log has no gap and no repeat, and nothing follows the commit that ends its run.

use std::time::SystemTime;

use crate::parking::park;
use crate::published::write_uses;
use crate::sql::{Param, Tx, params};
use crate::state::write_state;
use crate::statuses::append_statuses;
use crate::{Commit, Error, IsPlain, Lease, LogChunk, Result, Store, Topic, log_texts, tickets};

impl Store {
    /// Fails with [`Error::Fenced`] once the run has been parked or claimed again, or has ended.
    pub async fn commit(&self, lease: &Lease, commit: Commit) -> Result<()> {
        let lease = lease.clone();
        let ends = commit.ends;
        let is_plain = self.is_plain;
        let deployment = self.backend.write(move |tx| Box::pin(write(tx, lease, commit, is_plain))).await?;
        if ends {
            self.prune(deployment).await;
        }
        Ok(())
    }
}

pub(crate) async fn append_log(tx: Tx<'_>, run: u64, chunk: &LogChunk) -> Result<()> {
    for (placeholder, text) in &chunk.long_texts {
        log_texts::write(tx, run, placeholder, text).await?;
    }
    let statement =
        "INSERT INTO log_chunks (run, first_sequence, last_sequence, public, private) VALUES ($1, $2, $3, $4, $5)";
    let public = tx.seal("log_chunks.public", params![run, chunk.last], &chunk.public)?;
    let private = tx.seal_some("log_chunks.private", params![run, chunk.last], &chunk.private)?;
    tx.execute(statement, params![run, chunk.first, chunk.last, &public, &private]).await
}

/// Gives the id of the run's deployment.
async fn write(tx: Tx<'_>, lease: Lease, commit: Commit, is_plain: IsPlain) -> Result<u64> {
    let statement = "SELECT number, deployment, last_sequence, ended, parked, plan_only, rollout, last_commit FROM runs
                     WHERE id = $1 AND fence = $2 FOR UPDATE";
    let mut row = tx.first_row(statement, params![&lease.run, lease.fence]).await?.ok_or(Error::Fenced)?;
    let (run, deployment, stored): (u64, u64, u64) = (row.take()?, row.take()?, row.take()?);
    let ended: Option<SystemTime> = row.take()?;
    let (is_parked, plan_only): (bool, bool) = (row.take()?, row.take()?);
    let rollout: Option<String> = row.take()?;
    let last_commit: u64 = row.take()?;

    let has_chunk = commit.log.as_ref().is_some_and(|chunk| chunk.last == stored);
    if commit.number.map_or(has_chunk, |number| number <= last_commit) {
        // An earlier attempt was committed, though its caller did not hear so.
        return Ok(deployment);
    }
    if ended.is_some() || is_parked || (plan_only && commit.state.is_some()) {
        return Err(Error::Fenced);
    }

    let mut kept_bytes = 0;
    if let Some(chunk) = &commit.log {
        if chunk.first != stored + 1 {
            return Err(Error::LogGap { stored, first: chunk.first });
        }
        append_log(tx, run, chunk).await?;
        kept_bytes += chunk.public.len() + chunk.private.as_ref().map_or(0, |bytes| bytes.len());
        kept_bytes += chunk.long_texts.iter().map(|(_, text)| text.len()).sum::<usize>();
    }
    if let Some(state) = &commit.state {
        write_state(tx, deployment, Some(&lease.run), state, is_plain).await?;
    }
    if let Some(uses) = &commit.uses {
        write_uses(tx, deployment, uses).await?;
    }
    if let Some(plan) = &commit.plan {
        let statement = "INSERT INTO plans (run, content) VALUES ($1, $2)
                         ON CONFLICT (run) DO UPDATE SET content = excluded.content";
        let sealed = tx.seal("plans.content", params![run], plan)?;
        tx.execute(statement, params![run, &sealed]).await?;
        kept_bytes += if plan_only { plan.len() } else { 0 };
    }
    if let Some(files) = &commit.generated_files {
        let statement = "INSERT INTO generated_files (deployment, content) VALUES ($1, $2)
                         ON CONFLICT (deployment) DO UPDATE SET content = excluded.content";
        let sealed = tx.seal("generated_files.content", params![deployment], files)?;
        tx.execute(statement, params![deployment, &sealed]).await?;
    }
    if let Some(version) = commit.planned_from {
        let statement =
            "UPDATE runs SET planned_from = $2, version_before = COALESCE(version_before, $2) WHERE number = $1";
        tx.execute(statement, params![run, version]).await?;
    }
    if let Some(ticket) = &commit.takes_ticket {
        tickets::take(tx, run, deployment, ticket).await?;
    }
    if commit.ends || commit.park.is_some() {
        tickets::give_back(tx, run, None).await?;
    } else if commit.returns_ticket.is_some() {
        tickets::give_back(tx, run, commit.returns_ticket).await?;
    }

    let last = commit.log.as_ref().map_or(stored, |chunk| chunk.last);
    let statement = "UPDATE runs SET last_sequence = $2, kept_bytes = kept_bytes + $3, status = COALESCE($4, status),
                                     logged_decisions = COALESCE($5, logged_decisions), last_commit = $6
                     WHERE number = $1";
    let decisions = commit.logged_decisions.map_or(Param::Integer(None), Param::from);
    let (status, number) = (commit.statuses.last().cloned(), commit.number.unwrap_or(last_commit));
    tx.execute(statement, params![run, last, kept_bytes as u64, &status, decisions, number]).await?;
    if commit.ends {
        end(tx, run, plan_only).await?;
    } else if let Some(how) = commit.park {
        park(tx, run, how).await?;
    } else if rollout.is_some() && !commit.statuses.is_empty() {
        tx.notify(Topic::Queue);
    }
    append_statuses(tx, (run, &lease.run), &commit.statuses).await?;
    tx.notify(Topic::Log(lease.run));
    Ok(deployment)
}

async fn end(tx: Tx<'_>, run: u64, plan_only: bool) -> Result<()> {
    tx.execute("UPDATE runs SET ended = $2 WHERE number = $1", params![run, SystemTime::now()]).await?;
    if !plan_only {
        let statement =
            "UPDATE runs SET version_after = (SELECT state_version FROM deployments WHERE id = runs.deployment)
                         WHERE number = $1 AND version_before IS NOT NULL";
        tx.execute(statement, params![run]).await?;
        tx.execute("DELETE FROM plans WHERE run = $1", params![run]).await?;
    }
    tx.notify(Topic::Queue);
    tx.expect_idle();
    Ok(())
}
