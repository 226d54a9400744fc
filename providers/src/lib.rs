//! Provider schemas, the plugin client and the built-in provider.
//!
//! This crate is internal to Stackwire: its API may change in any release.

pub mod go_plugin;
