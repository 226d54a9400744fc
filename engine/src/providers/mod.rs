//! The providers of one phase: their schemas, their configurations and their processes.
//!
//! Invariant: a process starts when something first needs it, and ends when the last reference to it is dropped.

mod configuration;
mod deferring;
mod pool;
mod process;
mod seats;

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
