//! Stackwire plans and applies Terraform Stacks, and streams what it is doing.

mod metrics;

pub mod client;
pub mod proto;
pub mod recording;

// What follows serves the `stackwire` command alone, and may change in any release.
#[doc(hidden)]
pub mod encoding;
#[doc(hidden)]
pub mod migration;
#[doc(hidden)]
pub mod operation;
#[doc(hidden)]
pub mod progress;
#[doc(hidden)]
pub mod runs;
#[doc(hidden)]
pub mod serve;
#[doc(hidden)]
pub mod terraform1;
#[doc(hidden)]
pub mod view;
#[doc(hidden)]
pub mod web;
