//! Keeps this process's lease, ends the leases that others have let run out, and listens for their changes.
//!
//! Invariant: a process is alive while it has a row in `holders`. Only the database's clock says when that ends.
//! Invariant: an outage of the database ends no lease. A lease counts from the database's start at the earliest, and a
//! process that has just reconnected gives the others a whole lease to reconnect too.
//! Invariant: each renewal wakes all subscribers, so a notification only hastens what they would find anyway.
//! Invariant: this has a thread and a connection of its own, so no run, however busy, delays a renewal.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Notification;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::{APPLICATION, Connection, Connector};
use super::notifications;
use crate::signals::Signals;
use crate::{Error, Result};

const RENEWALS_PER_LEASE: u32 = 6;
const RECONNECT_DELAY: Duration = Duration::from_millis(250);
/// How long closing may take. A lease that is not given up runs out.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a call that needs the lease waits for its renewal.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(3);

const NOW: &str = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)";
const DATABASE_START: &str = "CAST(EXTRACT(EPOCH FROM pg_postmaster_start_time()) * 1000000 AS BIGINT)";

/// When the latest renewal was sent, or why the latest attempt failed.
type LastRenewal = std::result::Result<Instant, String>;

pub(super) struct ProcessLease {
    /// Some notification has arrived.
    pub(super) has_heard: CancellationToken,
    last_renewal: watch::Receiver<LastRenewal>,
    lease: Duration,
    stop: CancellationToken,
    _release_on_drop: DropGuard,
}

impl ProcessLease {
    /// Returns once this process is seen as alive. `timeouts` changes whenever the database has not answered in time.
    pub(super) async fn begin(
        connector: Arc<Connector>,
        signals: Arc<Signals>,
        timeouts: watch::Sender<()>,
    ) -> Result<Self> {
        let (report, mut last_renewal) = watch::channel(Err("it has not answered yet".to_owned()));
        let lease = connector.address.lease;
        let stop = CancellationToken::new();
        let has_heard = CancellationToken::new();
        let renewer = LeaseRenewer {
            connector,
            signals,
            has_heard: has_heard.clone(),
            timeouts,
            report,
            renewed: None,
            reconnected_at: None,
        };
        let left = stop.clone();
        let work = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                runtime.block_on(renewer.run(left));
                runtime.shutdown_background();
            }
            Err(error) => drop(renewer.report.send_replace(Err(error.to_string()))),
        };
        let spawned = std::thread::Builder::new().name("store".to_owned()).spawn(work);
        spawned.map_err(|error| Error::Database(format!("cannot start a thread: {error}")))?;
        let _release_on_drop = stop.clone().drop_guard();
        let _ = last_renewal.changed().await;
        last_renewal.borrow().clone().map_err(Error::Unavailable)?;
        Ok(Self { has_heard, last_renewal, lease, stop, _release_on_drop })
    }

    /// Fails unless the lease has time left, so that a run is not claimed only to be taken away.
    pub(super) async fn confirm(&self) -> Result<()> {
        let mut last_renewal = self.last_renewal.clone();
        let is_fresh =
            |last_renewal: &LastRenewal| last_renewal.as_ref().is_ok_and(|sent| sent.elapsed() < self.lease / 2);
        if timeout(RENEWAL_TIMEOUT, last_renewal.wait_for(is_fresh)).await.is_ok_and(|seen| seen.is_ok()) {
            return Ok(());
        }
        let reason = last_renewal.borrow().clone().err();
        Err(Error::Unavailable(reason.unwrap_or_else(|| "this process's lease is overdue".to_owned())))
    }

    /// Gives up the lease, and waits until that is done.
    pub(super) async fn end(&self) {
        self.stop.cancel();
        let mut last_renewal = self.last_renewal.clone();
        while last_renewal.changed().await.is_ok() {}
    }
}

struct LeaseRenewer {
    connector: Arc<Connector>,
    signals: Arc<Signals>,
    has_heard: CancellationToken,
    timeouts: watch::Sender<()>,
    report: watch::Sender<LastRenewal>,
    renewed: Option<Instant>,
    /// When this process last reconnected after a gap.
    reconnected_at: Option<Instant>,
}

impl LeaseRenewer {
    async fn run(mut self, stop: CancellationToken) {
        let mut connection = None;
        stop.run_until_cancelled(self.keep_renewing(&mut connection)).await;
        let release = async {
            let connection = match connection {
                Some(connection) => connection,
                None => self.connector.connect(drop).await?,
            };
            connection.client.execute("DELETE FROM holders WHERE name = $1", &[&self.connector.holder]).await?;
            connection.close().await;
            Ok::<_, Error>(())
        };
        if !matches!(timeout(CLOSE_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::debug!("cannot give up the lease, so it is left to run out");
        }
    }

    async fn keep_renewing(&mut self, connection: &mut Option<Connection>) {
        let lease = self.connector.address.lease;
        loop {
            // If only this connection has been dropped, a new one can still renew in time.
            let is_reused = connection.is_some();
            let patience = if is_reused { lease / 3 } else { lease };
            let renewal = timeout(patience, self.renew(connection)).await.unwrap_or_else(|_| {
                if !is_reused {
                    self.timeouts.send_replace(());
                }
                Err(super::no_answer())
            });
            if let Err(error) = &renewal {
                tracing::warn!(%error, "cannot renew the lease");
            }
            self.report.send_modify(|last_renewal| {
                *last_renewal = renewal.map_err(|error| match error {
                    Error::Unavailable(reason) => reason,
                    other => other.to_string(),
                });
            });
            match connection {
                Some(open) => {
                    if timeout(lease / RENEWALS_PER_LEASE, open.closed()).await.is_ok() {
                        *connection = None;
                    }
                }
                None => sleep(RECONNECT_DELAY).await,
            }
        }
    }

    /// Leaves a connection in the slot only if all went well.
    async fn renew(&mut self, slot: &mut Option<Connection>) -> Result<Instant> {
        let connection = match slot.take() {
            Some(connection) => connection,
            None => self.listen().await?,
        };
        let lease = self.connector.address.lease;
        let sent = Instant::now();
        let statement = format!(
            "INSERT INTO holders (name, renewed, lease) VALUES ($1, {NOW}, $2)
             ON CONFLICT (name) DO UPDATE SET renewed = excluded.renewed"
        );
        let micros = i64::try_from(lease.as_micros()).unwrap_or(i64::MAX);
        connection.client.execute(&statement, &[&self.connector.holder, &micros]).await?;
        if self.renewed.replace(sent).is_some_and(|before| before.elapsed() > lease / 2) {
            self.reconnected_at = Some(Instant::now());
        }
        self.expire_others(&connection).await?;
        *slot = Some(connection);
        self.signals.notify_all();
        Ok(sent)
    }

    async fn listen(&self) -> Result<Connection> {
        let holder = self.connector.holder.clone();
        let listen = format!("LISTEN {}; LISTEN {}", notifications::CHANNEL, notifications::own_channel(&holder));
        let (signals, has_heard) = (self.signals.clone(), self.has_heard.clone());
        let on_notification = move |notification: Notification| {
            has_heard.cancel();
            notifications::deliver(notification.payload(), &holder, &signals);
        };
        let connection = self.connector.connect(on_notification).await?;
        connection.client.batch_execute(&listen).await?;
        Ok(connection)
    }

    async fn expire_others(&self, connection: &Connection) -> Result<()> {
        let connected_for = self.reconnected_at.and_then(|since| i64::try_from(since.elapsed().as_micros()).ok());
        let statement = format!(
            "DELETE FROM holders WHERE name <> $1 AND lease < $2
             AND GREATEST(renewed, {DATABASE_START}) + lease < {NOW} RETURNING name"
        );
        for row in
            connection.client.query(&statement, &[&self.connector.holder, &connected_for.unwrap_or(i64::MAX)]).await?
        {
            let holder: &str = row.try_get(0)?;
            tracing::warn!(holder, "another process has let its lease run out");
            // A transaction that it was paused in would keep its runs locked.
            let statement = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                             WHERE starts_with(application_name, $1) AND usename = session_user AND xact_start IS NOT NULL";
            connection.client.execute(statement, &[&format!("{APPLICATION}{holder}")]).await?;
        }
        Ok(())
    }
}
