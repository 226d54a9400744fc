//! Recordings: a run, or an agent's session with an rpcapi server, kept as JSON Lines.
//!
//! `stackwire::recording` exports the types of this page. The modules are internal, and may change in any release.

mod compare;
mod format;
pub mod json;
mod pace;
mod read;
mod readable;
#[cfg(feature = "serving")]
pub mod serving;
mod session;
mod stable;
mod unchanged;
mod write;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::SystemTime;

use futures::Stream;
use stackwire_proto::data::{redact_applied, redact_planned, redact_stored};
use stackwire_proto::v1::{Event, Run, event};

pub use self::compare::Difference;
use self::pace::Pace;
use self::session::Call;
pub use self::stable::write_stable;
pub use self::write::{Recorder, Secrets};

/// A recording, read into memory.
#[derive(Debug)]
pub struct Recording {
    run: Option<Run>,
    events: Vec<Event>,
    /// Empty in the recording of a run.
    calls: Vec<Call>,
    /// What times count from.
    start: Option<SystemTime>,
    ending: Ending,
}

/// Whether a recording holds all that was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It has its closing line.
    Complete,
    /// It stops early. Everything before the cut is there.
    CutOff {
        /// How many whole lines there are.
        lines: usize,
    },
}

/// Why a recording cannot be read. One that merely stops early can be: see [`Ending`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// Reading the bytes failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The first line is not the header of a recording.
    #[error("it is not a Stackwire recording, or is not in UTF-8")]
    NotARecording,
    /// A later Stackwire wrote it.
    #[error("it is in version {0} of the format, and this Stackwire reads up to version {max}", max = format::VERSION)]
    NewerVersion(u32),
    /// A whole line makes no sense.
    #[error("line {line} is damaged: {problem}")]
    Damaged {
        /// From 1.
        line: usize,
        /// What is wrong with it, for a person.
        problem: String,
    },
}

impl Recording {
    /// Reads the recording in a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Self::read(BufReader::new(File::open(path)?))
    }

    /// Reads a recording to its end.
    pub fn read(input: impl BufRead) -> Result<Self, ReadError> {
        read::read(input)
    }

    /// Whether it is whole.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// The run that was recorded, or nothing for an agent's session.
    pub fn run(&self) -> Option<&Run> {
        self.run.as_ref()
    }

    /// The events in order. A session reads as a run in which each plan starts a round.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The events, `speed` times as fast as they happened. A `speed` of zero or infinity never waits.
    pub fn play(&self, speed: f64) -> impl Stream<Item = Event> + Send + '_ {
        async_stream::stream! {
            let pace = Pace::start(speed);
            let origin = self.events.first().map_or(SystemTime::UNIX_EPOCH, time_of);
            for event in &self.events {
                pace.until(time_of(event).duration_since(origin).unwrap_or_default()).await;
                yield event.clone();
            }
        }
    }

    /// How `other` differs. Times, the order of concurrent work and randomly chosen keys do not count.
    pub fn compare(&self, other: &Self) -> Vec<Difference> {
        compare::compare(&self.events, &other.events)
    }
}

/// What is left of an event for a client of Terraform, if anything.
fn without_extensions(event: event::Event) -> Option<event::Event> {
    Some(match event {
        event::Event::Progress(mut progress) => {
            progress.event = Some(progress.event?.without_extensions()?);
            event::Event::Progress(progress)
        }
        event::Event::PlannedChange(change) => event::Event::PlannedChange(change.without_extensions()),
        event::Event::Diagnostic(mut diagnostic) => {
            diagnostic.diagnostic = diagnostic.diagnostic.map(|inner| inner.without_extensions());
            event::Event::Diagnostic(diagnostic)
        }
        other => other,
    })
}

/// Replaces each sensitive value by a placeholder.
fn redact(event: &mut event::Event) {
    match event {
        event::Event::PlannedChange(change) => _ = redact_planned(change),
        event::Event::AppliedChange(change) => _ = redact_applied(change),
        event::Event::StoredChange(change) => _ = redact_stored(change),
        _ => {}
    }
}

fn time_of(event: &Event) -> SystemTime {
    event.time.and_then(|time| time.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}
