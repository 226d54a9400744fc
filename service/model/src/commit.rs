//! What the holder of a run writes.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{StateWrite, UsesWrite};

/// The right to write a run. Each claim of the run has a higher fencing number, which voids those before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    pub run: String,
    pub fence: u64,
}

/// Consecutive events of a run's log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogChunk {
    pub first: u64,
    pub last: u64,
    /// The events as anyone may see them.
    pub public: Bytes,
    /// The same events with their secrets, if they have any.
    pub private: Option<Bytes>,
    /// The long strings that the events are the first to name, by their placeholders. Reading a log leaves them out.
    pub long_texts: Vec<(String, Bytes)>,
}

impl LogChunk {
    pub fn fullest_form(&self) -> &[u8] {
        self.private.as_ref().unwrap_or(&self.public)
    }
}

/// What became of a change whose run was fenced before it could say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LateResult {
    /// The key of state that says the change has begun.
    pub key: String,
    pub value: Option<Bytes>,
    /// Whether it is kept even after that key has left the state.
    pub lasts: bool,
}

/// What a run writes in one step: all of it, or none. Making the same commit again changes nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Commit {
    /// Grows with each commit of one claim, so that a copy which was held up on its way cannot undo a later one.
    pub number: Option<u64>,
    pub log: Option<LogChunk>,
    /// Those among the events of `log`.
    pub statuses: Vec<Bytes>,
    /// How many of the run's decisions the log then has.
    pub logged_decisions: Option<u64>,
    pub state: Option<StateWrite>,
    /// It goes when the run ends, unless that only plans.
    pub plan: Option<Bytes>,
    /// The version of state that the run has begun to plan from.
    pub planned_from: Option<u64>,
    /// Takes the place of the deployment's generated files.
    pub generated_files: Option<Bytes>,
    pub park: Option<Park>,
    pub uses: Option<UsesWrite>,
    /// Joins the end of a line.
    pub takes_ticket: Option<Ticket>,
    /// The id of a ticket that the run is done with.
    pub returns_ticket: Option<u64>,
    /// Ends the run, and lets go of its deployment.
    pub ends: bool,
}

/// Lets go of a run until it is woken. It still holds its deployment.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Park {
    /// Takes back the approval of its latest round.
    pub withdraws_approval: bool,
}

/// A place in one of the lines that a stack's runs share. A run that ends or is parked loses all of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    /// Tells it from the run's others.
    pub id: u64,
    pub line: String,
}
