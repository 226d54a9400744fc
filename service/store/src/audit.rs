//! The audit log.
//!
//! Invariant: nothing changes or deletes an entry, and one about a write is in that write's commit.

use std::time::SystemTime;

use bytes::Bytes;

use crate::sql::{Param, Row, Tx, params};
use crate::{Error, Result, Store};

const CONTENT: &str = "audit.content";

#[derive(Clone, Debug)]
pub struct NewAuditRecord {
    pub who: String,
    pub stack: String,
    pub content: Bytes,
}

#[derive(Clone, Debug)]
pub struct AuditRecord {
    pub number: u64,
    pub time: SystemTime,
    pub content: Bytes,
}

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    pub who: Option<String>,
    pub stack: Option<String>,
    /// Only entries with a lower number.
    pub before: Option<u64>,
    pub limit: u32,
}

impl Store {
    /// For what writes nothing else.
    pub async fn add_to_audit(&self, record: NewAuditRecord) -> Result<()> {
        self.backend.write(|tx| Box::pin(append_audit(tx, vec![record]))).await
    }

    /// Newest first.
    pub async fn audit(&self, filter: AuditFilter) -> Result<Vec<AuditRecord>> {
        self.backend.read(|tx| Box::pin(list(tx, filter))).await
    }
}

pub(crate) async fn append_audit(tx: Tx<'_>, records: Vec<NewAuditRecord>) -> Result<()> {
    for NewAuditRecord { who, stack, content } in records {
        let number: Option<u64> = tx.scalar("UPDATE audit_count SET last = last + 1 RETURNING last", &[]).await?;
        let number = number.ok_or_else(|| Error::Database("the audit log has no count".to_owned()))?;
        let content = tx.seal(CONTENT, params![number], &content)?;
        let statement = "INSERT INTO audit (number, created, who, stack, content) VALUES ($1, $2, $3, $4, $5)";
        tx.execute(statement, params![number, SystemTime::now(), &who, &stack, &content]).await?;
    }
    Ok(())
}

async fn list(tx: Tx<'_>, AuditFilter { who, stack, before, limit }: AuditFilter) -> Result<Vec<AuditRecord>> {
    let mut statement = "SELECT number, created, content FROM audit WHERE number < $1".to_owned();
    let mut values = vec![Param::from(before.unwrap_or(u64::MAX)), u64::from(limit).into()];
    for (column, value) in [("who", &who), ("stack", &stack)].into_iter().filter(|(_, value)| value.is_some()) {
        values.push(value.into());
        statement += &format!(" AND {column} = ${}", values.len());
    }
    let rows = tx.query(&format!("{statement} ORDER BY number DESC LIMIT $2"), &values).await?;
    let record = |mut row: Row| {
        let number: u64 = row.take()?;
        Ok(AuditRecord { number, time: row.take()?, content: tx.open(CONTENT, params![number], row.take()?)? })
    };
    rows.into_iter().map(record).collect()
}
