//! Stackwire plans and applies Terraform Stacks, and streams what it is doing.
//!
//! | Module | For |
//! |---|---|
//! | [`client`] | Starting, approving and watching runs and reading state, in this process or on a `stackwire serve`. |
//! | [`recording`] | Writing, reading, playing and comparing recordings, with no engine or store. |
//! | [`proto`] | The messages that both use, and gRPC stubs of the `stackwire.v1` and `terraform1` services. |
//!
//! These three are the whole public API, and programs written against them keep working in later releases. The
//! `stackwire-*` crates that this one is built on are internal.

mod metrics;
mod origin;

#[warn(missing_docs)]
pub mod client;
pub mod proto;
#[warn(missing_docs)]
pub mod recording;

// What follows serves the `stackwire` command alone, and may change in any release.
#[doc(hidden)]
pub mod checkout;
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
