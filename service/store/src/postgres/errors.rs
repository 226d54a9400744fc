//! Tells transient failures, such as a restart of the database, from permanent ones.

use std::error::Error as _;
use std::io;

use tokio_postgres::error::SqlState;

use crate::Error;

/// Classes of SQLSTATE: lost connections, deadlocks, exhausted resources and an administrator's interventions.
const TRANSIENT_CLASSES: [&str; 4] = ["08", "40", "53", "57"];
/// A primary that has just become a standby answers with the first.
const TRANSIENT_STATES: [SqlState; 3] =
    [SqlState::READ_ONLY_SQL_TRANSACTION, SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT, SqlState::LOCK_NOT_AVAILABLE];
/// A prepared statement belongs to one session.
const LOST_SESSION_STATES: [SqlState; 2] = [SqlState::DUPLICATE_PSTATEMENT, SqlState::INVALID_SQL_STATEMENT_NAME];

pub(super) const POOLER: &str = "its connections do not keep their sessions, as behind a pooler in transaction mode; \
                                 use the pooler's session mode, or connect directly";

/// Leaves out the server's detail, which can quote rows.
pub(super) fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) if LOST_SESSION_STATES.contains(refusal.code()) => POOLER.to_owned(),
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => stackwire_tls::explain(error, "`sslrootcert`").unwrap_or(format!("{error}: {cause}")),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let is_transient = match error.code() {
            Some(&SqlState::DISK_FULL) => return Self::Full,
            Some(state) => {
                TRANSIENT_STATES.contains(state)
                    || TRANSIENT_CLASSES.iter().any(|class| state.code().starts_with(class))
            }
            None => error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>()),
        };
        if is_transient { Self::Unavailable(explain(&error)) } else { Self::Database(explain(&error)) }
    }
}
