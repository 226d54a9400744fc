//! Writes the recording of a run.

use std::io::{self, Write};
use std::time::SystemTime;

use prost::Message;
use serde::Serialize;
use serde_json::Value as Json;
use stackwire_proto::v1::{Event, Run};

use super::format::{self, Entry, Header};
use super::{json, redact, time_of};

/// What becomes of sensitive values in a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Secrets {
    /// Each is replaced by a placeholder, which still tells whether the value changed.
    LeftOut,
    /// They are written as they come. So is a session's raw plan and raw state, which hold them too.
    Kept,
}

/// Writes the events of one run as a recording. Unless it is [finished](Self::finish), that reads as cut off.
#[derive(Debug)]
pub struct Recorder<W> {
    out: W,
    secrets: Secrets,
    /// What times count from, once there is an event.
    origin: Option<SystemTime>,
}

impl<W: Write> Recorder<W> {
    /// Writes the header. Many small writes follow, so `out` is best buffered.
    pub fn new(mut out: W, run: &Run, secrets: Secrets) -> io::Result<Self> {
        // The rest is in the events, and would be stale for a run that has not ended.
        let run = Run {
            status: None,
            end_time: None,
            last_sequence: 0,
            cancel_requested: false,
            decisions: Vec::new(),
            ..run.clone()
        };
        let recorded = json::to_recorded(json::descriptor(json::RUN)?, &run.encode_to_vec())?;
        out.write_all(&line(&header(Some(recorded), secrets))?)?;
        Ok(Self { out, secrets, origin: None })
    }

    /// Writes the run's next event.
    pub fn record(&mut self, event: &Event) -> io::Result<()> {
        let time = time_of(event);
        if self.origin.is_none() && event.time.is_some() {
            let start = event.time.map(|time| time.to_string());
            self.out.write_all(&line(&Entry { start, at: Some(0.0), ..Entry::default() })?)?;
        }
        let at = time.duration_since(*self.origin.get_or_insert(time)).unwrap_or_default();
        let mut bare = Event { event: event.event.clone(), round: event.round, stage: event.stage, ..Event::default() };
        if self.secrets == Secrets::LeftOut {
            bare.event.iter_mut().for_each(redact);
        }
        let recorded = json::to_recorded(json::descriptor(json::EVENT)?, &bare.encode_to_vec())?;
        self.out.write_all(&line(&Entry { at: Some(at.as_secs_f64()), event: Some(recorded), ..Entry::default() })?)
    }

    /// Writes the closing line, flushes, and gives the writer back.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(&line(&Entry::closing())?)?;
        self.out.flush()?;
        Ok(self.out)
    }
}

pub(super) fn header(run: Option<Json>, secrets: Secrets) -> Header {
    Header { format: format::NAME.to_owned(), version: format::VERSION, sensitive: secrets == Secrets::Kept, run }
}

pub(super) fn line(content: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(content)?;
    line.push(b'\n');
    Ok(line)
}
