//! The values that stacks publish, and which deployments were applied with them.
//!
//! Invariant: a published value changes only in the transaction that changes its deployment's state.

use std::collections::BTreeSet;

use crate::sql::{Param, Row, Tx, lists, params};
use crate::{DeploymentKey, Error, PublishWrite, Published, PublishedValue, Result, Store, Use, UsesWrite};

const VALUE: &str = "published_outputs.value";
/// A weak secret could be guessed from its digest.
const DIGEST: &str = "published_uses.digest";

/// With more names, all values are read.
const MAX_NAMES: usize = 16;

impl Store {
    pub async fn published(&self, stack: &str) -> Result<Published> {
        let stack = stack.to_owned();
        self.backend.read(|tx| Box::pin(read_published(tx, stack, None))).await
    }

    /// At least the values with these names, and those that were made from the deployment or from none that is recorded.
    pub async fn published_by(&self, deployment: &DeploymentKey, names: Vec<String>) -> Result<Published> {
        let DeploymentKey { stack, name } = deployment.clone();
        let part = Some((name, names)).filter(|(_, names)| names.len() <= MAX_NAMES);
        self.backend.read(|tx| Box::pin(read_published(tx, stack, part))).await
    }

    /// The deployments that were applied with a stack's values, in order.
    pub async fn users(&self, stack: &str) -> Result<Vec<(DeploymentKey, Use)>> {
        let stack = stack.to_owned();
        self.backend.read(|tx| Box::pin(read_users(tx, stack))).await
    }
}

async fn read_published(tx: Tx<'_>, stack: String, part: Option<(String, Vec<String>)>) -> Result<Published> {
    let version = tx.scalar("SELECT version FROM publishers WHERE stack = $1", params![&stack]).await?;
    let mut published = Published { version: version.unwrap_or(0), ..Published::default() };
    let mut values = vec![Param::from(&stack)];
    let mut condition = String::new();
    if let Some((source, names)) = &part {
        values.extend([source].into_iter().chain(names).map(Param::from));
        let named: String = (3..=values.len()).map(|number| format!("OR o.name = ${number} ")).collect();
        condition = format!(
            "AND (o.name IN (SELECT name FROM published_sources WHERE stack = $1
                             AND deployment = (SELECT id FROM deployments WHERE stack = $1 AND name = $2)) {named}
                  OR NOT EXISTS (SELECT 1 FROM published_sources WHERE stack = $1 AND name = o.name))"
        );
    }
    let statement = format!("SELECT o.name, o.value FROM published_outputs o WHERE o.stack = $1 {condition}");
    for mut row in tx.query(&statement, &values).await? {
        let name: String = row.take()?;
        let value = tx.open(VALUE, params![&stack, &name], row.take()?)?;
        published.values.insert(name, PublishedValue { value, sources: BTreeSet::new() });
    }
    let statement = "SELECT s.name, d.name FROM published_sources s JOIN deployments d ON d.id = s.deployment
                     WHERE s.stack = $1";
    let mut sources = Vec::new();
    if part.is_some() && published.values.len() <= MAX_NAMES {
        for name in published.values.keys() {
            sources.extend(tx.query(&format!("{statement} AND s.name = $2"), params![&stack, name]).await?);
        }
    } else {
        sources = tx.query(statement, params![&stack]).await?;
    }
    for mut row in sources {
        if let Some(value) = published.values.get_mut(&row.take::<String>()?) {
            value.sources.insert(row.take()?);
        }
    }
    Ok(published)
}

async fn read_users(tx: Tx<'_>, stack: String) -> Result<Vec<(DeploymentKey, Use)>> {
    let statement = "SELECT d.stack, d.name, d.id, u.name, u.digest
                     FROM published_uses u JOIN deployments d ON d.id = u.deployment WHERE u.stack = $1";
    let rows = tx.query(statement, params![&stack]).await?;
    let user = |mut row: Row| {
        let key = DeploymentKey { stack: row.take()?, name: row.take()? };
        let (deployment, name): (u64, String) = (row.take()?, row.take()?);
        let digest = tx.open(DIGEST, params![deployment, &stack, &name], row.take()?)?;
        Ok((key, Use { stack: stack.clone(), name, digest }))
    };
    let mut users = rows.into_iter().map(user).collect::<Result<Vec<_>>>()?;
    users.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(users)
}

pub(crate) async fn write_published(tx: Tx<'_>, deployment: u64, write: &PublishWrite) -> Result<()> {
    let stack: Option<String> = tx.scalar("SELECT stack FROM deployments WHERE id = $1", params![deployment]).await?;
    // This also locks the row, so the publishers of one stack take turns.
    let statement = "INSERT INTO publishers (stack, version) VALUES ($1, 1)
                     ON CONFLICT (stack) DO UPDATE SET version = publishers.version + 1 RETURNING version";
    let version: Option<u64> = tx.scalar(statement, params![&stack]).await?;
    if write.expected_version.is_some_and(|expected| version != Some(expected + 1)) {
        return Err(Error::PublishedMeanwhile);
    }
    for (name, published) in &write.changes {
        for table in ["published_outputs", "published_sources"] {
            tx.execute(&format!("DELETE FROM {table} WHERE stack = $1 AND name = $2"), params![&stack, name]).await?;
        }
        let Some(PublishedValue { value, sources }) = published else { continue };
        let statement = "INSERT INTO published_outputs (stack, name, value) VALUES ($1, $2, $3)";
        let value = tx.seal(VALUE, params![&stack, name], value)?;
        tx.execute(statement, params![&stack, name, &value]).await?;
        let rows: Vec<[Param; 3]> =
            sources.iter().map(|source| [(&stack).into(), name.into(), source.into()]).collect();
        let statement = "INSERT INTO published_sources (stack, name, deployment)
                         SELECT stack, $2, id FROM deployments WHERE stack = $1 AND name = $3";
        tx.execute_each(statement, &lists(&rows)).await?;
    }
    Ok(())
}

pub(crate) async fn write_uses(tx: Tx<'_>, deployment: u64, write: &UsesWrite) -> Result<()> {
    let (UsesWrite::Add(uses) | UsesWrite::Replace(uses)) = write;
    if let UsesWrite::Replace(_) = write {
        tx.execute("DELETE FROM published_uses WHERE deployment = $1", params![deployment]).await?;
    }
    let seal = |it: &Use| tx.seal(DIGEST, params![deployment, &it.stack, &it.name], &it.digest);
    let digests = uses.iter().map(seal).collect::<Result<Vec<_>>>()?;
    let rows: Vec<[Param; 4]> = (uses.iter().zip(&digests))
        .map(|(it, digest)| [deployment.into(), (&it.stack).into(), (&it.name).into(), digest.into()])
        .collect();
    let statement = "INSERT INTO published_uses (deployment, stack, name, digest) VALUES ($1, $2, $3, $4)
                     ON CONFLICT (deployment, stack, name) DO NOTHING";
    tx.execute_each(statement, &lists(&rows)).await
}
