//! The messages and gRPC stubs of the wire, generated from `proto/`.
//!
//! Fields and `oneof` cases are added as the wire grows: build messages with `..Default::default()`, and give
//! each `match` a catch-all arm.

pub use stackwire_proto::{terraform1, v1};
