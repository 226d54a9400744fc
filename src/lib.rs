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
//!
//! The default feature `full` adds the `stackwire` command, and the methods of [`client::Client`] that run stacks in this
//! process or read a stack's folder. An agent that only calls a server builds much less with `default-features = false`.

#![warn(missing_docs)]

pub mod client;
pub mod proto;
pub mod recording;
