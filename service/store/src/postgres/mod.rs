//! The PostgreSQL backend: one database, shared by the processes of any number of machines.

mod address;
mod connection;
mod errors;
mod notifications;
mod parameters;
mod password_file;
mod process_lease;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub use self::address::Address;
use self::connection::{Access, Connection, Connector};
use self::process_lease::{CLOSE_TIMEOUT, ProcessLease};
use crate::backend::closed;
use crate::signals::Signals;
use crate::sql::Job;
use crate::tables::TABLES;
use crate::{Error, Result};

/// Readers and writers have connections of their own, so that no number of watchers holds back a run.
const READERS: usize = 4;
const WRITERS: usize = 8;
/// How often a notification is sent to this process itself, and how long each may take, before it counts as lost.
const ECHO_ATTEMPTS: usize = 5;
const ECHO_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Postgres {
    shared: Arc<Shared>,
    process_lease: OnceCell<ProcessLease>,
}

struct Shared {
    connector: Arc<Connector>,
    signals: Arc<Signals>,
    /// Changes when a renewal of the lease has timed out. Connections from before may then never answer.
    timeouts: watch::Sender<()>,
    readers: Semaphore,
    writers: Semaphore,
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    connection: Connection,
    timed_out: watch::Receiver<()>,
    since: Instant,
}

impl Postgres {
    pub(crate) async fn open(address: Address, signals: Arc<Signals>) -> Result<Self> {
        let connector = Arc::new(spawn_blocking(|| Connector::new(address)).await??);
        let readers = Semaphore::new(READERS);
        let writers = Semaphore::new(WRITERS);
        let shared =
            Shared { connector, signals, timeouts: watch::Sender::new(()), readers, writers, idle: Mutex::default() };
        let postgres = Self { shared: Arc::new(shared), process_lease: OnceCell::new() };

        let encoding = postgres.read(|tx| Box::pin(tx.scalar::<String>("SHOW server_encoding", &[]))).await?;
        match encoding.filter(|name| name != "UTF8" && name != "SQL_ASCII") {
            Some(name) => Err(Error::Database(format!("its database has the encoding {name}, but needs UTF8"))),
            None => Ok(postgres),
        }
    }

    /// Refuses a pooler in transaction mode, which would also lose the settings that make a commit durable.
    pub(crate) async fn join(&self) -> Result<()> {
        let process_lease = self.process_lease().await?;
        for _ in 0..ECHO_ATTEMPTS {
            let echo = format!("NOTIFY {}", notifications::own_channel(&self.shared.connector.holder));
            self.read(|tx| Box::pin(async move { tx.query(&echo, &[]).await })).await?;
            if timeout(ECHO_TIMEOUT, process_lease.has_heard.cancelled()).await.is_ok() {
                return Ok(());
            }
        }
        process_lease.confirm().await?;
        process_lease.end().await;
        Err(Error::Database(errors::POOLER.to_owned()))
    }

    async fn process_lease(&self) -> Result<&ProcessLease> {
        let Shared { connector, signals, timeouts, .. } = &*self.shared;
        self.process_lease
            .get_or_try_init(|| ProcessLease::begin(connector.clone(), signals.clone(), timeouts.clone()))
            .await
    }

    pub(crate) async fn read<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        self.run(Access::Read, job).await
    }

    pub(crate) async fn write<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        self.run(Access::Write, job).await
    }

    /// On a task of its own, so that a caller who leaves cannot leave a transaction open.
    async fn run<T: Send + 'static>(&self, access: Access, job: impl Job<T>) -> Result<T> {
        let shared = self.shared.clone();
        tokio::spawn(async move { shared.run(access, job).await }).await.map_err(|_| closed())?
    }

    /// Rewrites the tables, and the samples of them that its statistics hold.
    pub(crate) async fn scrub(&self) -> Result<()> {
        let connection = self.shared.connector.connect(drop).await?;
        for table in TABLES {
            connection.client.batch_execute(&format!("VACUUM (FULL, ANALYZE) {}", table.name)).await?;
        }
        connection.close().await;
        Ok(())
    }

    pub(crate) async fn holder(&self) -> Result<String> {
        self.process_lease().await?.confirm().await?;
        Ok(self.shared.connector.holder.clone())
    }

    /// Whether a holder that has no lease is dead. This process may only have been paused.
    pub(crate) fn is_dead(&self, holder: &str) -> bool {
        holder != self.shared.connector.holder
    }

    pub(crate) async fn close(&self) {
        self.shared.readers.close();
        self.shared.writers.close();
        if let Some(process_lease) = self.process_lease.get() {
            process_lease.end().await;
        }
        let idle = std::mem::take(&mut *self.shared.idle.lock());
        let closing = futures::future::join_all(idle.into_iter().map(|idle| idle.connection.close()));
        let _ = timeout(CLOSE_TIMEOUT, closing).await;
    }
}

impl Shared {
    async fn run<T>(&self, access: Access, job: impl Job<T>) -> Result<T> {
        let permits = match access {
            Access::Read => &self.readers,
            Access::Write => &self.writers,
        };
        let _turn = permits.acquire().await.map_err(|_| closed())?;
        let (mut connection, mut timed_out) = match self.take_idle() {
            Some(idle) => (idle.connection, idle.timed_out),
            None => (self.connector.connect(drop).await?, self.timeouts.subscribe()),
        };
        let backend = connection.backend;
        let outcome = tokio::select! {
            biased;
            outcome = connection.transact(access, &self.connector.holder, job) => outcome?,
            _ = timed_out.changed() => return Err(no_answer()),
            () = self.connector.sees_no_transaction(backend) => {
                self.idle.lock().clear();
                return Err(no_answer());
            }
        };
        // A new connection may reach a new primary.
        if !matches!(outcome, Err(Error::Unavailable(_))) && !permits.is_closed() {
            self.idle.lock().push(Idle { connection, timed_out, since: Instant::now() });
        }
        let (value, topics) = outcome?;
        topics.iter().for_each(|topic| self.signals.notify(topic));
        Ok(value)
    }

    fn take_idle(&self) -> Option<Idle> {
        // A NAT drops a silent connection without a word.
        let is_stale = |idle: &mut Idle| {
            idle.connection.is_closed()
                || !matches!(idle.timed_out.has_changed(), Ok(false))
                || idle.since.elapsed() > self.connector.address.lease / 4
        };
        let mut idle = self.idle.lock();
        for stale in idle.extract_if(.., is_stale) {
            tokio::spawn(timeout(CLOSE_TIMEOUT, stale.connection.close()));
        }
        idle.pop()
    }
}

fn no_answer() -> Error {
    Error::Unavailable("the database does not answer".to_owned())
}
