//! The providers of one phase: their schemas, their configurations and their processes.
//!
//! Invariant: a process starts when something first needs it, and ends when its last holder lets go.

mod configuration;
mod pool;
mod process;
mod stand_in;

pub(crate) use configuration::{Configuration, Settings};
pub(crate) use pool::Pool;
pub(crate) use process::{Call, Process};
use stackwire_hooks::DeferredReason;
use stackwire_providers::DeferralReason;

pub(crate) fn deferred_reason(reason: DeferralReason) -> DeferredReason {
    match reason {
        DeferralReason::ResourceConfigUnknown => DeferredReason::ResourceConfigUnknown,
        DeferralReason::ProviderConfigUnknown => DeferredReason::ProviderConfigUnknown,
        DeferralReason::AbsentPrerequisite | DeferralReason::Unspecified => DeferredReason::AbsentPrerequisite,
    }
}
