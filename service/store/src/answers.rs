//! Answers that are kept for a while, so that they can be given again by any process.
//!
//! Invariant: a write and its receipt are one commit, so of two writes with the same receipt only one is made.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::audit::{NewAuditRecord, append_audit};
use crate::backend::Backend;
use crate::runs::attachment;
use crate::sql::{Job, Tx, params};
use crate::{Error, Result, Store};

const CONTENT: &str = "answers.content";
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Has a write fail with [`Error::Repeated`] if an answer has this id. Otherwise the write's answer is kept under it.
pub struct Receipt<T> {
    /// If it is empty, no answer is kept.
    pub id: String,
    pub audit: Vec<NewAuditRecord>,
    /// Makes the answer from what the write gives.
    pub answer: Box<dyn FnOnce(&T) -> Bytes + Send>,
}

impl Backend {
    pub(crate) async fn write_once<T: Send + 'static>(
        &self,
        receipt: Option<Receipt<T>>,
        job: impl Job<T>,
    ) -> Result<T> {
        let Some(Receipt { id, audit, answer }) = receipt else { return self.write(job).await };
        self.write(|tx| {
            Box::pin(async move {
                // This waits for any other transaction that has the id.
                let statement = "INSERT INTO answers (id, created, content) VALUES ($1, $2, $3)
                                 ON CONFLICT (id) DO NOTHING RETURNING id";
                if !id.is_empty() {
                    let reserved = tx.first_row(statement, params![&id, SystemTime::now(), &Bytes::new()]).await?;
                    reserved.ok_or(Error::Repeated)?;
                }
                let result = job(tx).await?;
                if !id.is_empty() {
                    keep(tx, id, answer(&result)).await?;
                }
                append_audit(tx, audit).await?;
                Ok(result)
            })
        })
        .await
    }
}

impl Store {
    pub async fn answer(&self, id: &str) -> Result<Option<Bytes>> {
        let id = id.to_owned();
        let statement = "SELECT id, content FROM answers WHERE id = $1";
        self.backend
            .read(move |tx| Box::pin(async move { attachment(tx, CONTENT, statement, params![&id]).await }))
            .await
    }

    /// For a call that has had nothing else to write.
    pub async fn write_receipt(&self, receipt: Option<Receipt<()>>) -> Result<()> {
        self.backend.write_once(receipt, |_| Box::pin(async { Ok(()) })).await
    }

    /// For an id that stands for its content. Keeping it again only renews it.
    pub async fn keep_answer(&self, id: String, content: Bytes) -> Result<()> {
        self.backend
            .write(|tx| {
                Box::pin(async move {
                    let statement = "UPDATE answers SET created = $2 WHERE id = $1 RETURNING id";
                    let renewed = tx.first_row(statement, params![&id, SystemTime::now()]).await?;
                    if renewed.is_some() { Ok(()) } else { keep(tx, id, content).await }
                })
            })
            .await
    }
}

async fn keep(tx: Tx<'_>, id: String, content: Bytes) -> Result<()> {
    let now = SystemTime::now();
    let content = tx.seal(CONTENT, params![&id], &content)?;
    let statement = "INSERT INTO answers (id, created, content) VALUES ($1, $2, $3)
                     ON CONFLICT (id) DO UPDATE SET content = excluded.content";
    tx.execute(statement, params![&id, now, &content]).await
}

pub(crate) async fn drop_old_answers(tx: Tx<'_>) -> Result<()> {
    tx.execute("DELETE FROM answers WHERE created < $1", params![SystemTime::now() - KEPT_FOR]).await
}
