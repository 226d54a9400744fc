//! The thread that writes. Jobs that wait together share one transaction, and so one sync of the disk.
//!
//! Invariant: a job's caller hears of success only after the commit, and a job that fails does not undo the others.
//! Invariant: while the store is idle, the database file holds every commit, so a copy of it alone is a backup.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::connection::{AfterCommit, command, run};
use crate::backend::closed;
use crate::signals::Signals;
use crate::sql::Job;
use crate::{Error, Result};

/// How often to look for what other processes have written, since SQLite does not say.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs a job, unless no transaction could be begun, and gives the means to answer its caller.
type Task = Box<dyn FnOnce(Result<&mut Connection>, &mut AfterCommit) -> Reply + Send>;
/// Takes the failure of the shared transaction, if it failed.
type Reply = Box<dyn FnOnce(Option<&Error>)>;

enum Message {
    Task(Task),
    Close(oneshot::Sender<()>),
}

pub(super) struct Writer {
    messages: mpsc::Sender<Message>,
}

impl Writer {
    pub(super) fn start(connection: Connection, signals: Arc<Signals>) -> Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let seen_version = data_version(&connection);
        let worker = Worker { connection, signals, seen_version, needs_checkpoint: true };
        let spawned = std::thread::Builder::new().name("store".to_owned()).spawn(move || worker.serve(&inbox));
        spawned.map_err(|error| Error::Database(format!("cannot start a thread: {error}")))?;
        Ok(Self { messages })
    }

    pub(super) async fn submit<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let task: Task = Box::new(move |connection, after| {
            let result = connection.and_then(|connection| run_in_savepoint(connection, after, job));
            Box::new(move |failure| {
                let _ = answer.send(result.and_then(|value| failure.map_or(Ok(value), |error| Err(copy_of(error)))));
            })
        });
        self.messages.send(Message::Task(task)).map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }

    pub(super) async fn close(&self) {
        let (done, wait) = oneshot::channel();
        if self.messages.send(Message::Close(done)).is_ok() {
            let _ = wait.await;
        }
    }
}

/// Runs a job so that its failure undoes only its own work.
fn run_in_savepoint<T>(connection: &mut Connection, after: &mut AfterCommit, job: impl Job<T>) -> Result<T> {
    command(connection, "SAVEPOINT job")?;
    let result = run(connection, after, job).and_then(|value| command(connection, "RELEASE job").map(|()| value));
    if result.is_err() && command(connection, "ROLLBACK TO job").is_err() {
        // Half a job must not be committed. This fails only if SQLite has rolled back by itself.
        let _ = command(connection, "ROLLBACK");
    }
    result
}

fn copy_of(error: &Error) -> Error {
    match error {
        Error::Full => Error::Full,
        Error::Unavailable(reason) => Error::Unavailable(reason.clone()),
        Error::Database(reason) => Error::Database(reason.clone()),
        other => Error::Database(other.to_string()),
    }
}

/// A number that changes when another connection commits.
fn data_version(connection: &Connection) -> Option<i64> {
    connection.prepare_cached("PRAGMA data_version").ok()?.query_row([], |row| row.get(0)).ok()
}

struct Worker {
    connection: Connection,
    signals: Arc<Signals>,
    seen_version: Option<i64>,
    /// The write-ahead log may hold commits that the database file lacks.
    needs_checkpoint: bool,
}

impl Worker {
    fn serve(mut self, inbox: &mpsc::Receiver<Message>) {
        let mut closers = Vec::new();
        while closers.is_empty() {
            let first = match inbox.recv_timeout(POLL_INTERVAL) {
                Ok(message) => Some(message),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let mut tasks = Vec::new();
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Task(task) => tasks.push(task),
                    Message::Close(done) => closers.push(done),
                }
            }
            if !tasks.is_empty() {
                self.commit_together(tasks);
            } else if self.needs_checkpoint && closers.is_empty() {
                self.checkpoint();
            }
            self.notify_if_others_wrote();
        }
        // Those who asked for the close learn of it when `closers` is dropped, after the connection.
        drop(self);
    }

    fn commit_together(&mut self, tasks: Vec<Task>) {
        let mut failure = command(&self.connection, "BEGIN IMMEDIATE").err();
        let mut after = AfterCommit::default();
        let mut replies = Vec::new();
        for task in tasks {
            let connection = failure.as_ref().map_or(Ok(&mut self.connection), |error| Err(copy_of(error)));
            replies.push(task(connection, &mut after));
            if failure.is_none() && self.connection.is_autocommit() {
                failure = Some(Error::Unavailable("a write beside this one failed".to_owned()));
            }
        }
        let failure = failure.or_else(|| command(&self.connection, "COMMIT").err());
        if failure.is_some() {
            let _ = command(&self.connection, "ROLLBACK");
        } else {
            self.needs_checkpoint = true;
            if after.checkpoint {
                self.checkpoint();
            }
            after.topics.iter().for_each(|topic| self.signals.notify(topic));
        }
        for reply in replies {
            reply(failure.as_ref());
        }
    }

    /// Copies the write-ahead log into the database file. A reader can hold that up, and it is then tried again.
    fn checkpoint(&mut self) {
        let is_complete =
            |row: &rusqlite::Row| Ok(!row.get::<_, bool>(0)? && row.get::<_, i64>(1)? == row.get::<_, i64>(2)?);
        let result = self.connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], is_complete);
        self.needs_checkpoint = !result.unwrap_or(false);
    }

    fn notify_if_others_wrote(&mut self) {
        let version = data_version(&self.connection);
        if version != self.seen_version {
            self.seen_version = version;
            // The process that wrote may die before its own checkpoint.
            self.needs_checkpoint = true;
            self.signals.notify_all();
        }
    }
}
