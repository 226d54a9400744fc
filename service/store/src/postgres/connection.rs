//! Runs the store's statements on a PostgreSQL connection.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Client, Config, Notification, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::errors::explain;
use super::notifications;
use crate::sql::{Cell, Job, Param, Row, Transaction};
use crate::{Error, Result, Topic};

/// How many statements are sent before the first is answered.
const PIPELINE_DEPTH: usize = 256;
/// Any number would do, if every release uses the same.
const SCHEMA_LOCK: i64 = 0x7374_6163_6b77_6972;
/// A connection's `application_name` is this, the name of its holder, and any that the user gives.
pub(super) const APPLICATION: &str = "stackwire ";

/// Makes this process's connections.
pub(super) struct Connector {
    pub(super) holder: String,
    pub(super) address: Address,
    config: Config,
    tls: MakeRustlsConnect,
}

impl Connector {
    pub(super) fn new(address: Address) -> Result<Self> {
        let holder = uuid::Uuid::new_v4().simple().to_string();
        let mut config = address.config.clone();
        let users_name = address.config.get_application_name().unwrap_or_default();
        config.application_name(format!("{APPLICATION}{holder} {users_name}").trim_end());
        let mut tls = address.tls.client_config().map_err(|error| Error::Database(error.to_string()))?;
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self { tls: MakeRustlsConnect::new(tls), holder, address, config })
    }

    /// Every failure counts as transient, so that a run keeps its results while someone corrects a password.
    pub(super) async fn connect(&self, on_notification: impl Fn(Notification) + Send + 'static) -> Result<Connection> {
        let attempt = async {
            let (client, mut socket) = self.config.connect(self.tls.clone()).await?;
            let driver = AbortOnDropHandle::new(tokio::spawn(async move {
                while let Some(Ok(message)) = std::future::poll_fn(|context| socket.poll_message(context)).await {
                    if let AsyncMessage::Notification(notification) = message {
                        on_notification(notification);
                    }
                }
            }));
            let answers = client.simple_query(&self.settings()).await?;
            let backend = answers.iter().rev().find_map(|answer| match answer {
                SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
                _ => None,
            });
            Ok(Connection {
                client,
                backend: backend.unwrap_or_default(),
                statements: HashMap::new(),
                topics: Vec::new(),
                driver,
            })
        };
        // The driver's own timeout does not cover a server that accepts the connection and then says nothing.
        let hosts = u32::try_from(self.config.get_hosts().len()).unwrap_or(u32::MAX);
        let timeout = self.config.get_connect_timeout().copied().unwrap_or_default().saturating_mul(hosts);
        let problem = match tokio::time::timeout(timeout, attempt).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => explain(&error),
            Err(_) => "it does not answer".to_owned(),
        };
        let also = self.address.unread_passwords.as_ref().map(|why| format!("; {why}")).unwrap_or_default();
        Err(Error::Unavailable(format!("cannot connect to {}: {problem}{also}", self.address)))
    }

    /// Resolves once the database has twice been seen with no transaction in that backend. Whoever still waits for it
    /// then waits on a connection that has been dropped on the way.
    pub(super) async fn sees_no_transaction(&self, backend: i32) {
        let has_none = async || {
            tokio::time::sleep(self.address.lease / 6).await;
            let connection = self.connect(drop).await?;
            let statement = "SELECT FROM pg_stat_activity WHERE pid = $1 AND state IS DISTINCT FROM 'idle'";
            let rows = connection.client.query(statement, &[&backend]).await?;
            connection.close().await;
            Ok::<_, Error>(rows.is_empty())
        };
        while !(has_none().await.unwrap_or(false) && has_none().await.unwrap_or(false)) {}
    }

    /// A paused process loses its locks with its lease. Tables grow far faster than their statistics are renewed, so
    /// a plan that scans one whole is never the safe choice.
    fn settings(&self) -> String {
        let lease = self.address.lease.as_millis();
        format!(
            "SET idle_in_transaction_session_timeout = {lease}; SET lock_timeout = {lease};
             SET default_transaction_isolation = 'read committed'; SET enable_seqscan = off; SET jit = off;
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
             SELECT pg_backend_pid()"
        )
    }
}

#[derive(Clone, Copy)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) struct Connection {
    pub(super) client: Client,
    /// The id of its process in the database.
    pub(super) backend: i32,
    statements: HashMap<String, Statement>,
    /// What the open transaction notifies.
    topics: Vec<Topic>,
    driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub(super) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub(super) async fn closed(&mut self) {
        let _ = (&mut self.driver).await;
    }

    /// Closes the connection properly, which keeps the database from logging a lost connection.
    pub(super) async fn close(self) {
        drop((self.statements, self.client));
        let _ = self.driver.await;
    }

    /// The outer error says that the connection's state is unknown, so it must not be used again.
    pub(super) async fn transact<T>(
        &mut self,
        access: Access,
        holder: &str,
        job: impl Job<T>,
    ) -> Result<Result<(T, Vec<Topic>)>> {
        let begin = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Access::Write => "BEGIN",
        };
        self.client.batch_execute(begin).await?;
        let result = job(self).await;
        let topics = std::mem::take(&mut self.topics);
        if result.is_ok() {
            for topic in &topics {
                let payload = notifications::payload(holder, topic);
                let params = [Param::Text(Some(notifications::CHANNEL)), Param::from(&payload)];
                self.execute_each("SELECT pg_notify($1, $2)", &[&params]).await?;
            }
        }
        self.client.batch_execute(if result.is_ok() { "COMMIT" } else { "ROLLBACK" }).await?;
        Ok(result.map(|value| (value, topics)))
    }

    async fn prepare(&mut self, text: &str, params: &[Param<'_>]) -> Result<Statement> {
        if let Some(statement) = self.statements.get(text) {
            return Ok(statement.clone());
        }
        let type_of = |param: &Param| match param {
            Param::Integer(_) => Type::INT8,
            Param::Text(_) => Type::TEXT,
            Param::Blob(_) => Type::BYTEA,
        };
        let statement = self.client.prepare_typed(text, &params.iter().map(type_of).collect::<Vec<_>>()).await?;
        self.statements.insert(text.to_owned(), statement.clone());
        Ok(statement)
    }
}

#[async_trait]
impl Transaction for Connection {
    async fn query(&mut self, statement: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let statement = self.prepare(statement, params).await?;
        let rows = self.client.query_raw(&statement, bound(params)).await?;
        Ok(rows.and_then(|row| std::future::ready(cells(&row).map(Row::new))).try_collect().await?)
    }

    async fn execute_each(&mut self, statement: &str, lists: &[&[Param<'_>]]) -> Result<()> {
        let Some(first) = lists.first() else { return Ok(()) };
        let statement = self.prepare(statement, first).await?;
        let client = &self.client;
        let calls = stream::iter(0..lists.len()).map(|index| client.execute_raw(&statement, bound(lists[index])));
        Ok(calls.buffered(PIPELINE_DEPTH).try_for_each(|_| std::future::ready(Ok(()))).await?)
    }

    async fn lock_table(&mut self, table: &str) -> Result<()> {
        Ok(self.client.batch_execute(&format!("LOCK TABLE {table} IN ACCESS EXCLUSIVE MODE")).await?)
    }

    async fn continue_keys(&mut self, table: &str, column: &str) -> Result<()> {
        let statement =
            format!("SELECT setval(pg_get_serial_sequence('{table}', '{column}'), MAX({column})) FROM {table}");
        Ok(self.client.batch_execute(&statement).await?)
    }

    async fn define(&mut self, script: &str) -> Result<()> {
        let script = script.replace("SERIAL_KEY", "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY");
        // Of servers that start together, one migrates. The others wait here, however long, and find it done.
        let turn = format!("SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({SCHEMA_LOCK})");
        self.client.batch_execute(&turn).await?;
        Ok(self.client.batch_execute(&script).await?)
    }

    fn notify(&mut self, topic: Topic) {
        self.topics.push(topic);
    }
}

fn cells(row: &tokio_postgres::Row) -> std::result::Result<Vec<Cell>, tokio_postgres::Error> {
    let cell = |(index, column): (usize, &tokio_postgres::Column)| {
        let cell = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(Cell::Integer),
            Type::BYTEA => row.try_get::<_, Option<&[u8]>>(index)?.map(Bytes::copy_from_slice).map(Cell::Blob),
            _ => row.try_get::<_, Option<&str>>(index)?.map(unescape).map(Cell::Text),
        };
        Ok(cell.unwrap_or(Cell::Null))
    };
    row.columns().iter().enumerate().map(cell).collect()
}

/// PostgreSQL's text cannot hold a NUL.
fn escape(text: &str) -> Cow<'_, str> {
    if text.contains(['\0', '\x01']) {
        text.replace('\x01', "\x011").replace('\0', "\x010").into()
    } else {
        text.into()
    }
}

fn unescape(text: &str) -> String {
    text.replace("\x010", "\0").replace("\x011", "\x01")
}

/// A parameter that does not show itself, since the driver logs parameters.
struct Bound<'a>(Param<'a>);

fn bound<'a>(params: &[Param<'a>]) -> Vec<Bound<'a>> {
    params.iter().copied().map(Bound).collect()
}

impl fmt::Debug for Bound<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("_")
    }
}

type Encoded = std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>>;

impl ToSql for Bound<'_> {
    fn to_sql(&self, ty: &Type, out: &mut BytesMut) -> Encoded {
        match self.0 {
            Param::Integer(number) => number.to_sql_checked(ty, out),
            Param::Text(text) => text.map(escape).to_sql_checked(ty, out),
            Param::Blob(bytes) => bytes.to_sql_checked(ty, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
