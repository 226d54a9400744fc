//! The messages and gRPC stubs of the wire, and the rules for reading, summing and redacting them.
//!
//! The `stackwire` library exports [`terraform1`] and [`v1`]. The rest is internal, and may change in any release.

// Generated `oneof` enums hold their messages inline.
#![allow(clippy::large_enum_variant)]

mod additions;
mod batches;
pub mod data;
pub mod decisions;
mod encoded_events;
mod extensions;
mod filters;
pub mod origin;
mod output_users;
pub mod plan;
pub mod refusal;
pub mod serde_protobuf;
mod totals;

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

/// The parts of Terraform's raw state and raw plans.
pub mod tfplan {
    tonic::include_proto!("tfplan");
}

pub mod tfstackdata1 {
    tonic::include_proto!("tfstackdata1");
}

/// Stackwire's own packages.
mod stackwire {
    /// The `Runs` service: deployments, their runs and their state.
    pub mod v1 {
        tonic::include_proto!("stackwire.v1");
        pub use crate::encoded_events::WatchRunResponse;
    }

    /// What a worker on another machine calls.
    pub mod workers {
        tonic::include_proto!("stackwire.workers");
    }

    pub mod raw {
        tonic::include_proto!("stackwire.raw");
    }
}

pub use self::batches::{BATCH_BYTES, in_batches};
pub use self::encoded_events::EncodedEvents;
pub use self::filters::EventFilter;
pub use self::stackwire::{raw, v1, workers};

/// The header by which a caller says that it takes replies of any size.
pub const WHOLE_REPLIES: &str = "stackwire-whole-replies";

/// An encoded `FileDescriptorSet` of every `.proto` file here, for reflection and for protobuf's JSON form.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
