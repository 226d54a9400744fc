//! Takes one run through its rounds of plan, approval and apply, and checks a request before it becomes runs.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! Invariant: all that outlasts a run is reached through [`Host`], so a run needs no store in its own process.

mod checks;
mod error;
mod evaluation;
mod graph;
mod host;
mod inputs;
mod locked_providers;
mod masking;
mod project;
pub mod publish;
mod request;
mod review;
mod round;
mod saved_plan;
mod seal;
mod targeting;
mod workspace;

pub use stackwire_engine::{Line, Turn, Turns};

pub use self::checks::{Check, Checked, CheckedStart, Checker, ImportCheck, StartCheck};
pub use self::error::{Error, Stop};
pub use self::evaluation::Evaluation;
pub use self::host::{Host, HostError, StackRecords, Stored};
pub use self::inputs::SplitInputs;
pub use self::masking::LogEntry;
pub use self::project::{Machine, Project};
pub use self::request::{Group, SelectedDeployment, Selection, check_adoptions};
pub use self::round::{Job, Outcome, execute};
pub use self::saved_plan::SavedPlanCheck;
pub use self::targeting::check_targeting;
