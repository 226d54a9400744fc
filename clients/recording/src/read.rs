//! Reads a recording.
//!
//! Invariant: any prefix of a recording that holds the header can be read, and says that it is cut off.

use std::error::Error;
use std::io::BufRead;
use std::time::{Duration, SystemTime};

use prost::Message;
use prost_types::Timestamp;
use stackwire_common::strip_bom_bytes;
use stackwire_proto::v1::{Event, Run};

use super::format::{self, Entry, Header};
use super::session::{self, Call};
use super::{Ending, ReadError, Recording, json};

type Problem = Box<dyn Error>;

pub(super) fn read(mut input: impl BufRead) -> Result<Recording, ReadError> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    let header = serde_json::from_slice::<Header>(strip_bom_bytes(&line));
    let header = header.ok().filter(|header| header.format == format::NAME).ok_or(ReadError::NotARecording)?;
    if header.version > format::VERSION {
        return Err(ReadError::NewerVersion(header.version));
    }
    let damaged = |line, problem: Problem| ReadError::Damaged { line, problem: problem.to_string() };
    let run = header.run.map(|run| message::<Run>(json::RUN, run)).transpose().map_err(|error| damaged(1, error))?;

    let mut recording =
        Recording { run, events: Vec::new(), calls: Vec::new(), start: None, ending: Ending::CutOff { lines: 1 } };
    for number in 2.. {
        line.clear();
        if input.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        let entry = match serde_json::from_slice::<Entry>(&line) {
            Ok(entry) => entry,
            Err(_) if !line.ends_with(b"\n") => break,
            Err(error) => return Err(damaged(number, error.into())),
        };
        recording.ending = if entry.complete { Ending::Complete } else { Ending::CutOff { lines: number } };
        recording.add(entry).map_err(|problem| damaged(number, problem))?;
    }
    if recording.run.is_none() {
        recording.events = session::events(&recording.calls, recording.ending);
    }
    Ok(recording)
}

impl Recording {
    fn add(&mut self, entry: Entry) -> Result<(), Problem> {
        let at = Duration::try_from_secs_f64(entry.at.unwrap_or_default())?;
        if let Some(start) = entry.start {
            self.start = Some(start.parse::<Timestamp>()?.try_into()?);
        }
        if let (Some(event), Some(run)) = (entry.event, &self.run) {
            let created = run.create_time.map_or(Ok(SystemTime::UNIX_EPOCH), SystemTime::try_from)?;
            let origin = self.start.unwrap_or(created);
            self.events.push(Event {
                run: run.id.clone(),
                sequence: self.events.len() as u64 + 1,
                time: Some(origin.checked_add(at).ok_or("its time is out of range")?.into()),
                ..message(json::EVENT, event)?
            });
        }
        if let Some(method) = entry.method {
            self.calls.push(Call::new(method, at));
        }
        let Some(number) = entry.call else { return Ok(()) };
        let call = number.checked_sub(1).and_then(|index| self.calls.get_mut(index)).ok_or("its call never began")?;
        if let (Some(reply), Some(method)) = (entry.reply, json::method(&call.method)) {
            call.replies.push((at, json::from_recorded(method.output(), reply)?.encode_to_vec().into()));
        }
        if entry.request.is_some() {
            call.request = entry.request;
        }
        if let Some(status) = entry.status {
            call.end = Some((at, status));
        }
        Ok(())
    }
}

fn message<M: Message + Default>(name: &str, recorded: serde_json::Value) -> Result<M, Problem> {
    Ok(json::from_recorded(json::descriptor(name)?, recorded)?.transcode_to()?)
}
