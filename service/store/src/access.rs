//! What admins keep for all servers: settings, tokens and signing keys.

use std::time::SystemTime;

use bytes::Bytes;

use crate::runs::attachment;
use crate::sql::{Param, Row, Tx, params};
use crate::{Error, Lease, Receipt, Result, Store, Topic};

const SETTINGS: &str = "settings.content";
const TOKEN: &str = "tokens.content";
const KEY: &str = "signing_keys.content";

#[derive(Clone, Debug)]
pub struct NewToken {
    pub digest: String,
    pub name: String,
    /// Any number of these can have one name, and they are dropped once they have expired.
    pub is_sign_in: bool,
    pub expires: Option<SystemTime>,
    pub content: Bytes,
}

pub enum Revoked {
    Named(String),
    WithDigest(String),
}

#[derive(Clone, Debug)]
pub struct SigningKey {
    pub id: String,
    pub begins: SystemTime,
    pub content: Bytes,
}

impl Store {
    /// Absent until they are first set.
    pub async fn settings(&self) -> Result<Option<Bytes>> {
        let statement = "SELECT version, content FROM settings ORDER BY version DESC LIMIT 1";
        self.backend.read(move |tx| Box::pin(attachment(tx, SETTINGS, statement, &[]))).await
    }

    /// Fails unless `base` is their version, which is 0 at first.
    pub async fn write_settings(&self, base: u64, content: Bytes, receipt: Option<Receipt<()>>) -> Result<()> {
        self.backend.write_once(receipt, move |tx| Box::pin(write_settings(tx, base, content))).await
    }

    pub async fn add_token(&self, token: NewToken, receipt: Option<Receipt<()>>) -> Result<()> {
        self.backend.write_once(receipt, |tx| Box::pin(add_token(tx, token))).await
    }

    pub async fn token(&self, digest: String) -> Result<Option<Bytes>> {
        let statement = "SELECT digest, content FROM tokens WHERE digest = $1";
        self.backend
            .read(move |tx| Box::pin(async move { attachment(tx, TOKEN, statement, params![&digest]).await }))
            .await
    }

    pub async fn tokens(&self) -> Result<Vec<Bytes>> {
        let list = self.backend.read(|tx| {
            Box::pin(async move {
                let rows = tx.query("SELECT digest, content FROM tokens", &[]).await?;
                rows.into_iter().map(|mut row| tx.open(TOKEN, params![&row.take::<String>()?], row.take()?)).collect()
            })
        });
        list.await
    }

    /// Gives how many there were, and fails if there were none.
    pub async fn revoke_tokens(&self, which: Revoked, receipt: Option<Receipt<usize>>) -> Result<usize> {
        let revoke = self.backend.write_once(receipt, |tx| {
            Box::pin(async move {
                let (column, value) = match which {
                    Revoked::Named(name) => ("name", name),
                    Revoked::WithDigest(digest) => ("digest", digest),
                };
                let statement = format!("DELETE FROM tokens WHERE {column} = $1 RETURNING name");
                tx.notify(Topic::Access);
                Some(tx.query(&statement, params![&value]).await?.len()).filter(|it| *it > 0).ok_or(Error::NoSuchToken)
            })
        });
        revoke.await
    }

    /// In the order in which they begin.
    pub async fn signing_keys(&self) -> Result<Vec<SigningKey>> {
        let list = self.backend.read(|tx| {
            Box::pin(async move {
                let rows = tx.query("SELECT id, begins, content FROM signing_keys ORDER BY begins, id", &[]).await?;
                let key = |mut row: Row| {
                    let id: String = row.take()?;
                    Ok(SigningKey { begins: row.take()?, content: tx.open(KEY, params![&id], row.take()?)?, id })
                };
                rows.into_iter().map(key).collect()
            })
        });
        list.await
    }

    /// Also drops the keys with these ids.
    pub async fn add_signing_key(&self, key: SigningKey, old: Vec<String>, receipt: Option<Receipt<()>>) -> Result<()> {
        let add = self.backend.write_once(receipt, move |tx| {
            Box::pin(async move {
                for id in &old {
                    tx.execute("DELETE FROM signing_keys WHERE id = $1", params![id]).await?;
                }
                let content = tx.seal(KEY, params![&key.id], &key.content)?;
                let statement = "INSERT INTO signing_keys (id, begins, content) VALUES ($1, $2, $3)";
                tx.execute(statement, params![&key.id, key.begins, &content]).await
            })
        });
        add.await
    }

    /// Does nothing if the lease is no longer the latest.
    pub async fn keep_review(&self, lease: Lease, review: Bytes) -> Result<()> {
        let keep = self.backend.write(move |tx| {
            Box::pin(async move {
                let review = tx.seal("runs.review", params![&lease.run], &review)?;
                let statement = "UPDATE runs SET review = $3 WHERE id = $1 AND fence = $2";
                tx.notify(Topic::Control(lease.run.clone()));
                tx.execute(statement, params![&lease.run, lease.fence, &review]).await
            })
        });
        keep.await
    }
}

async fn write_settings(tx: Tx<'_>, base: u64, content: Bytes) -> Result<()> {
    let replaced: Option<u64> =
        tx.scalar("DELETE FROM settings WHERE version = $1 RETURNING version", params![base]).await?;
    let other: Option<u64> = tx.scalar("SELECT version FROM settings", &[]).await?;
    if other.is_some() || replaced.unwrap_or(0) != base {
        return Err(Error::SettingsChanged);
    }
    let content = tx.seal(SETTINGS, params![base + 1], &content)?;
    let statement = "INSERT INTO settings (version, content) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING version";
    tx.first_row(statement, params![base + 1, &content]).await?.ok_or(Error::SettingsChanged)?;
    tx.notify(Topic::Access);
    Ok(())
}

async fn add_token(tx: Tx<'_>, NewToken { digest, name, is_sign_in, expires, content }: NewToken) -> Result<()> {
    let statement = "DELETE FROM tokens WHERE expires < $1 AND (is_sign_in = 1 OR name = $2)";
    tx.execute(statement, params![SystemTime::now(), &name]).await?;
    let content = tx.seal(TOKEN, params![&digest], &content)?;
    let statement = "INSERT INTO tokens (digest, name, is_sign_in, expires, content) VALUES ($1, $2, $3, $4, $5)
                     ON CONFLICT DO NOTHING RETURNING name";
    let expires = expires.map_or(Param::Integer(None), Param::from);
    let added = tx.first_row(statement, params![&digest, &name, is_sign_in, expires, &content]).await?;
    added.map(drop).ok_or(Error::TokenExists(name))
}
