//! The schema's tables as data, for the work that goes through every row: encrypting, checking and copying.

use self::Column::{Blob, Integer, Sealed, Text};
use crate::Result;
use crate::sql::{Cell, Param, Tx};

#[derive(Clone, Copy)]
enum Column {
    Integer(&'static str),
    Text(&'static str),
    Blob(&'static str),
    /// A blob that an encrypted store seals.
    Sealed(&'static str),
}

pub(crate) struct Table {
    pub(crate) name: &'static str,
    /// How many of the first columns tell its rows apart. With none, it has at most one row.
    key: usize,
    /// How many rows to hold in memory at once.
    page: u64,
    columns: &'static [Column],
}

const fn table(name: &'static str, key: usize, page: u64, columns: &'static [Column]) -> Table {
    Table { name, key, page, columns }
}

/// Each comes after those that it refers to. `migrations` and `holders` belong to a database, not to its store.
#[rustfmt::skip]
pub(crate) const TABLES: &[Table] = &[
    table("store_id", 0, 1, &[Text("id")]),
    table("encryption", 0, 1, &[Blob("data_key"), Integer("scrubbed")]),
    table("retention", 0, 1, &[
        Integer("applies"), Integer("saved_plans"), Integer("plans"), Integer("bytes"), Integer("state_versions"),
    ]),
    table("deployments", 1, 1000, &[Integer("id"), Text("stack"), Text("name"), Integer("state_version")]),
    table("stack_origins", 1, 1000, &[Text("stack"), Blob("origin")]),
    table("configurations", 1, 1, &[Text("digest"), Sealed("content")]),
    table("runs", 1, 100, &[
        Text("id"), Integer("number"), Integer("deployment"), Text("configuration"), Integer("created"), Integer("ended"),
        Text("holder"), Integer("fence"), Integer("last_sequence"), Integer("kept_bytes"), Integer("approved_round"),
        Integer("later_rounds_approved"), Integer("cancel_requested"), Sealed("spec"), Blob("status"),
        Integer("plan_only"), Integer("waits_in_line"), Integer("parked"), Integer("woken"), Integer("version_before"),
        Integer("planned_from"), Integer("version_after"), Text("rollout"), Blob("details"), Sealed("decisions"),
        Integer("logged_decisions"), Text("pool"), Text("worker"), Text("worker_name"), Text("pin"), Integer("last_commit"),
        Integer("checks_drift"), Integer("remote_only"), Sealed("review"),
    ]),
    table("workers", 1, 1000, &[
        Text("id"), Text("name"), Text("pool"), Integer("max_runs"), Integer("lease"), Integer("renewals"), Integer("renewed"),
    ]),
    table("worker_tokens", 1, 1000, &[Text("digest"), Text("pool")]),
    table("settings", 1, 1, &[Integer("version"), Sealed("content")]),
    table("tokens", 1, 1000, &[Text("digest"), Text("name"), Integer("is_sign_in"), Integer("expires"), Sealed("content")]),
    table("signing_keys", 1, 100, &[Text("id"), Integer("begins"), Sealed("content")]),
    table("audit", 1, 500, &[Integer("number"), Integer("created"), Text("who"), Text("stack"), Sealed("content")]),
    table("audit_count", 0, 1, &[Integer("last")]),
    table("tickets", 2, 1000, &[Integer("run"), Integer("id"), Text("stack"), Text("line"), Integer("number")]),
    table("ticket_counts", 1, 1000, &[Text("stack"), Integer("last")]),
    table("statuses", 1, 500, &[Integer("number"), Integer("run"), Integer("created"), Sealed("status")]),
    table("status_count", 0, 1, &[Integer("last")]),
    table("answers", 1, 10, &[Text("id"), Integer("created"), Sealed("content")]),
    table("log_chunks", 2, 50, &[
        Integer("run"), Integer("last_sequence"), Integer("first_sequence"), Sealed("public"), Sealed("private"),
    ]),
    table("log_texts", 3, 20, &[Integer("run"), Text("placeholder"), Integer("piece"), Sealed("content")]),
    table("plans", 1, 1, &[Integer("run"), Sealed("content")]),
    table("state_versions", 2, 1000, &[
        Integer("deployment"), Integer("version"), Integer("created"), Text("run"), Text("summary"), Text("author"),
    ]),
    table("state_entries", 3, 500, &[
        Integer("deployment"), Text("key"), Integer("version"), Sealed("value"), Text("long_key"), Integer("plain"),
    ]),
    table("late_results", 2, 500, &[Integer("deployment"), Text("key"), Sealed("value"), Integer("lasts"), Text("long_key")]),
    table("generated_files", 1, 1, &[Integer("deployment"), Sealed("content")]),
    table("sensitive_attributes", 3, 1000, &[Integer("deployment"), Text("resource_type"), Text("attribute")]),
    table("publishers", 1, 1000, &[Text("stack"), Integer("version")]),
    table("published_outputs", 2, 500, &[Text("stack"), Text("name"), Sealed("value")]),
    table("published_sources", 3, 1000, &[Text("stack"), Text("name"), Integer("deployment")]),
    table("published_uses", 3, 1000, &[Integer("deployment"), Text("stack"), Text("name"), Sealed("digest")]),
];

impl Column {
    fn name(&self) -> &'static str {
        let (Integer(name) | Text(name) | Blob(name) | Sealed(name)) = self;
        name
    }

    fn param<'a>(&self, cell: &'a Cell) -> Param<'a> {
        match (cell, self) {
            (Cell::Integer(number), _) => Param::Integer(Some(*number)),
            (Cell::Text(text), _) => text.into(),
            (Cell::Blob(bytes), _) => bytes.into(),
            (Cell::Null, Integer(_)) => Param::Integer(None),
            (Cell::Null, Text(_)) => Param::Text(None),
            (Cell::Null, Blob(_) | Sealed(_)) => Param::Blob(None),
        }
    }
}

impl Table {
    /// Each with its position.
    pub(crate) fn sealed_columns(&self) -> impl Iterator<Item = (usize, &'static str)> + use<> {
        self.columns.iter().enumerate().filter_map(|(index, it)| matches!(it, Sealed(_)).then_some((index, it.name())))
    }

    pub(crate) fn values_of<'a>(&self, row: &'a [Cell]) -> Vec<Param<'a>> {
        self.columns.iter().zip(row).map(|(column, cell)| column.param(cell)).collect()
    }

    pub(crate) fn key_of<'a>(&self, row: &'a [Cell]) -> Vec<Param<'a>> {
        self.values_of(&row[..self.key])
    }

    /// Takes [`Self::values_of`].
    pub(crate) fn insert(&self) -> String {
        let all = self.columns.len();
        format!("INSERT INTO {} ({}) VALUES ({})", self.name, self.names(all), placeholders(all))
    }

    /// Takes [`Self::key_of`], and then the column's value.
    pub(crate) fn update(&self, column: &str) -> String {
        let (name, key) = (self.name, self.key);
        format!("UPDATE {name} SET {column} = ${} WHERE ({}) = ({})", key + 1, self.names(key), placeholders(key))
    }

    fn names(&self, count: usize) -> String {
        self.columns[..count].iter().map(Column::name).collect::<Vec<_>>().join(", ")
    }
}

fn placeholders(count: usize) -> String {
    (1..=count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

/// Goes through a table in the order of its key.
pub(crate) struct Pages {
    table: &'static Table,
    /// The key of the last row so far.
    after: Option<Vec<Cell>>,
}

impl Pages {
    pub(crate) fn of(table: &'static Table) -> Self {
        Self { table, after: None }
    }

    pub(crate) async fn next(&mut self, tx: Tx<'_>) -> Result<Option<Vec<Vec<Cell>>>> {
        let table @ Table { name, key, page, columns } = self.table;
        let order = format!("ORDER BY {} LIMIT {page}", table.names(*key));
        let rest = match (&self.after, key) {
            (Some(_), 0) => return Ok(None),
            (None, 0) => String::new(),
            (None, _) => order,
            (Some(_), _) => format!("WHERE ({}) > ({}) {order}", table.names(*key), placeholders(*key)),
        };
        let after = self.after.as_deref().map(|row| table.key_of(row)).unwrap_or_default();
        let rows = tx.query(&format!("SELECT {} FROM {name} {rest}", table.names(columns.len())), &after).await?;
        let rows: Vec<_> = rows.into_iter().map(|row| row.into_cells()).collect();
        self.after = rows.last().map(|row| row[..*key].to_vec());
        Ok(Some(rows).filter(|rows| !rows.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{Location, Store};

    #[tokio::test]
    async fn they_are_all_that_the_schema_has() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&Location::folder(folder.path()), None).await.unwrap();
        let statement = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                         WHERE t.type = 'table' AND t.name NOT IN ('migrations', 'holders')";
        let rows = store.backend.read(move |tx| Box::pin(tx.query(statement, &[]))).await.unwrap();
        let found: BTreeSet<String> = rows.into_iter().map(|mut row| row.take().unwrap()).collect();
        let listed =
            TABLES.iter().flat_map(|it| it.columns.iter().map(|column| format!("{}.{}", it.name, column.name())));
        assert_eq!(found, listed.collect());
    }
}
