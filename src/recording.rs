//! Recordings: a run, or an agent's session with an rpcapi server, kept as JSON Lines.
//!
//! A [`Recorder`] writes the events of a run. A [`Recording`] reads either kind, gives its events at once or at
//! their recorded pace, and compares itself with another. `docs/recordings.md` describes the format.
//!
//! ```
//! use stackwire::proto::v1::{Event, Run, RunStatus, event, run_status::Phase};
//! use stackwire::recording::{Ending, Recorder, Recording, Secrets};
//!
//! let status = RunStatus { phase: Phase::Succeeded.into(), ..Default::default() };
//! let mut recorder = Recorder::new(Vec::new(), &Run::default(), Secrets::LeftOut)?;
//! recorder.record(&Event { event: Some(event::Event::Status(status)), ..Default::default() })?;
//! let bytes = recorder.finish()?;
//!
//! let recording = Recording::read(&bytes[..])?;
//! assert_eq!(recording.ending(), Ending::Complete);
//! assert_eq!(recording.events().len(), 1);
//! assert!(recording.compare(&recording).is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use stackwire_recording::{Difference, Ending, ReadError, Recorder, Recording, Secrets};
