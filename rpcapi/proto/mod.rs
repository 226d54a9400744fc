//! The messages and gRPC stubs of the wire, generated from `proto/`.
//!
//! Fields and `oneof` cases are added as the wire grows: build messages with `..Default::default()`, and give
//! each `match` a catch-all arm.

// Generated `oneof` enums hold their messages inline.
#![allow(clippy::large_enum_variant)]

/// The protocol of `terraform rpcapi`, with Stackwire's additions.
pub mod terraform1 {
    tonic::include_proto!("terraform1");

    /// The handshake, and stopping.
    pub mod setup {
        tonic::include_proto!("terraform1.setup");
    }

    /// Source bundles, dependency locks and provider caches.
    pub mod dependencies {
        tonic::include_proto!("terraform1.dependencies");
    }

    /// Registries and downloads.
    pub mod packages {
        tonic::include_proto!("terraform1.packages");
    }

    /// Validating, planning and applying, and the changes and progress that they stream.
    pub mod stacks {
        tonic::include_proto!("terraform1.stacks");
    }
}

/// Stackwire's own packages.
mod stackwire {
    /// The `Runs` service: deployments, their runs and their state.
    pub mod v1 {
        tonic::include_proto!("stackwire.v1");
        pub use crate::proto::runs::WatchRunResponse;
    }
}

mod runs;

pub use self::stackwire::v1;

/// An encoded `FileDescriptorSet` of everything under `proto/`, for reflection and for protobuf's JSON form.
#[doc(hidden)]
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
