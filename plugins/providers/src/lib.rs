//! Provider schemas, the plugin client and the built-in provider.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod body;
mod builtin;
mod calls;
pub mod object;
pub mod plugin;
mod provider;
mod provisioners;
pub mod schema;
mod stored;

pub use body::CompiledBody;
pub use builtin::BuiltinFactory;
pub use calls::{
    ActionEvent, ApplyOutcome, ApplyReply, ApplyRequest, Deferrable, DeferralReason, FunctionError, ImportTarget,
    Lease, MoveRequest, Object, Opened, PlanRequest, Planned, ProviderDiagnostic, Reply,
};
pub use plugin::{PluginFactory, PluginPackage};
pub use provider::{Provider, ProviderFactory};
pub use provisioners::{ProvisionRequest, Provisioners};
pub use stored::Stored;
