//! One module for each command, with its arguments and its help.

pub mod console;
pub mod deployments;
pub mod fmt;
pub mod init;
pub mod inputs;
pub mod migrate;
pub mod new;
pub mod output;
pub mod pack;
pub mod plan_file;
pub mod record;
pub mod replay;
pub mod run;
pub mod runs;
pub mod serve;
mod show_plan;
pub mod stacks;
pub mod state;
pub mod status;
pub mod store;
pub mod validate;
pub mod watch;
pub mod worker;
pub mod workers;
