//! The SQLite backend: one database file, shared by the processes of one machine.

mod connection;
mod files;
mod open;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use self::connection::AfterCommit;
pub(crate) use self::files::real_path;
use self::files::{Files, HolderLock};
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
    pub(crate) async fn open(path: PathBuf, signals: Arc<Signals>) -> Result<Self> {
        spawn_blocking(move || {
            let files = Files::at(&path)?;
            let (writer, reader) = if files.is_read_only() {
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
        let reader = self.reader.clone();
        spawn_blocking(move || {
            let mut reader = reader.lock();
            let connection = reader.as_mut().ok_or_else(closed)?;
            connection::command(connection, "BEGIN")?;
            let result = connection::run(connection, &mut AfterCommit::default(), job);
            let ended = connection::command(connection, "ROLLBACK");
            result.and_then(|value| ended.map(|()| value))
        })
        .await?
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
        let reader = self.reader.clone();
        spawn_blocking(move || {
            let mut reader = reader.lock();
            *reader = Some(open::changed_copy(reader.as_ref().ok_or_else(closed)?, job)?);
            Ok(())
        })
        .await?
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
        self.reader.lock().take();
        if let Some(writer) = &self.writer {
            writer.close().await;
        }
        if let Some(lock) = self.holder.get() {
            lock.release();
        }
    }
}
