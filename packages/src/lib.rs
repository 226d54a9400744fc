//! Source addresses, bundles, lock files, registries and mirrors.
//!
//! This crate is internal to Stackwire: its API may change in any release.
