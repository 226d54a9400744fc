//! The SQLite backend: one database file, shared by the processes of one machine.

mod connection;
mod files;
mod open;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::{Mutex, OnceCell};
use tokio::task::spawn_blocking;

use self::connection::AfterCommit;
use self::files::{Files, HolderLock};
pub(crate) use self::files::{create_private_folder, real_path};
use self::writer::Writer;
use crate::backend::closed;
use crate::signals::Signals;
use crate::sql::Job;
use crate::{Error, Result};

pub(crate) struct Sqlite {
    files: Files,
    /// Absent if the store is read-only.
    writer: Option<Writer>,
    /// Readers have a connection of their own, so that they never wait for the disk to sync.
    reader: Arc<Mutex<Option<Connection>>>,
    holder: OnceCell<HolderLock>,
}

impl Sqlite {
    /// With `only_reads`, a file that no process has opened, such as a backup, is left exactly as it is.
    pub(crate) async fn open(path: PathBuf, signals: Arc<Signals>, only_reads: bool) -> Result<Self> {
        spawn_blocking(move || {
            let files = Files::at(&path)?;
            let (writer, reader) = if files.is_read_only() || (only_reads && !files.has_been_opened()) {
                (None, open::read_only(&files)?)
            } else {
                let (writer, reader) = open::read_write(&files)?;
                (Some(Writer::start(writer, signals)?), reader)
            };
            Ok(Self { files, writer, reader: Arc::new(Mutex::new(Some(reader))), holder: OnceCell::new() })
        })
        .await?
    }

    pub(crate) async fn read<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        self.on_reader(|connection| {
            connection::command(connection, "BEGIN")?;
            let result = connection::run(connection, &mut AfterCommit::default(), job);
            let ended = connection::command(connection, "ROLLBACK");
            result.and_then(|value| ended.map(|()| value))
        })
        .await
    }

    pub(crate) async fn write<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        let result = self.writer()?.submit(job).await;
        if let Err(Error::Full) = result {
            self.files.release_reserve();
        }
        result
    }

    pub(crate) async fn migrate(&self, job: impl Job<()>) -> Result<()> {
        if self.writer.is_some() {
            return self.write(job).await;
        }
        self.on_reader(|connection| open::changed_copy(connection, job).map(|copy| *connection = copy)).await
    }

    /// Rewrites the file and empties its log, so that neither holds what was deleted.
    pub(crate) async fn scrub(&self) -> Result<()> {
        self.on_reader(|connection| {
            // The copy that this makes can be larger than memory.
            connection.execute_batch("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")?;
            // SQLite waits for readers, but not for another connection's checkpoint.
            let deadline = std::time::Instant::now() + open::BUSY_TIMEOUT;
            while connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
                if std::time::Instant::now() > deadline {
                    return Err(Error::Unavailable("another process keeps reading it".to_owned()));
                }
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            Ok(())
        })
        .await
    }

    pub(crate) async fn check(&self) -> Result<()> {
        self.on_reader(|connection| {
            match connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
                verdict if verdict != "ok" => Err(Error::Unsound(verdict)),
                _ if connection.prepare("PRAGMA foreign_key_check")?.exists([])? => {
                    Err(Error::Unsound("a row refers to one that is missing".to_owned()))
                }
                _ => Ok(()),
            }
        })
        .await
    }

    async fn on_reader<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Taken here, so that the reads in line hold no thread each.
        let mut reader = self.reader.clone().lock_owned().await;
        spawn_blocking(move || work(reader.as_mut().ok_or_else(closed)?)).await?
    }

    fn writer(&self) -> Result<&Writer> {
        self.writer.as_ref().ok_or_else(|| Error::ReadOnly(self.files.database().to_owned()))
    }

    pub(crate) async fn holder(&self) -> Result<String> {
        self.writer()?;
        let files = self.files.clone();
        let lock = self.holder.get_or_try_init(async || spawn_blocking(move || files.become_holder()).await?).await?;
        Ok(lock.name().to_owned())
    }

    pub(crate) fn is_dead(&self, holder: &str) -> Result<bool> {
        self.files.is_dead(holder)
    }

    pub(crate) async fn close(&self) {
        self.reader.lock().await.take();
        if let Some(writer) = &self.writer {
            writer.close().await;
        }
        if let Some(lock) = self.holder.get() {
            lock.release();
        }
    }
}
