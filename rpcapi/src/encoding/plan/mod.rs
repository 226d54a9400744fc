//! The raw plan: a sequence of pieces that holds all that an apply needs, besides the configuration and providers.
//! One that a run keeps beside its state leaves out the objects that are as the state has them.
//!
//! Invariant: a plan is accepted whole or not at all. The last piece seals a digest of all the others, of which
//! the first records the configuration and the provider selections.

mod descriptions;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;

use bytes::Bytes;
pub use reader::PlanReader;
use sha2::{Digest, Sha256};
use stackwire_engine::Plan;
use stackwire_sources::Locks;
pub use writer::{PlanWriter, RawPlan};

use super::{Malformed, StateWriter};
use crate::secrets::ResourceTypes;

/// Raised whenever an older reader could misread a plan.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("the plan was made by Terraform, and only Terraform can apply it")]
    FromTerraform,
    #[error("the plan has format version {0}, and this version of Stackwire reads only version {FORMAT_VERSION}")]
    Version(u32),
    #[error("the plan is damaged: {0}")]
    Damaged(#[from] Malformed),
    #[error("the plan is incomplete: its end is missing")]
    Incomplete,
    #[error("the plan cannot be applied, because planning did not succeed")]
    NotApplyable,
    #[error("the configuration has changed since the plan was made")]
    ConfigChanged,
    #[error("the selection of provider `{0}` has changed since the plan was made")]
    ProviderChanged(String),
}

/// What a plan is made from, and so what it may be applied with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provenance {
    config_digest: Bytes,
    providers: BTreeMap<String, Bytes>,
}

impl Provenance {
    pub fn new(config_digest: &[u8], locks: &Locks) -> Self {
        let providers = locks.iter().map(|(provider, lock)| {
            let selection = format!("{}\n{}", lock.version, lock.hashes.join("\n"));
            (provider.to_string(), Bytes::copy_from_slice(&Sha256::digest(selection)))
        });
        Provenance { config_digest: Bytes::copy_from_slice(config_digest), providers: providers.collect() }
    }
}

/// A plan that was read whole.
#[derive(Debug)]
pub struct SavedPlan {
    plan: Plan,
    provenance: Provenance,
    is_applyable: bool,
    state: StateWriter,
}

impl SavedPlan {
    pub fn resource_types(&self) -> ResourceTypes {
        let objects = self.plan.components.values().flat_map(|component| &component.objects);
        objects.map(|object| (&object.provider, &object.addr)).collect()
    }

    /// Whether the plan may be applied with the given configuration and providers.
    pub fn check(&self, now: &Provenance) -> Result<(), PlanError> {
        let then = &self.provenance.providers;
        let now_selected = &now.providers;
        if !self.is_applyable {
            Err(PlanError::NotApplyable)
        } else if self.provenance.config_digest != now.config_digest {
            Err(PlanError::ConfigChanged)
        } else if let Some(changed) =
            then.keys().chain(now_selected.keys()).find(|p| then.get(*p) != now_selected.get(*p))
        {
            Err(PlanError::ProviderChanged(changed.clone()))
        } else {
            Ok(())
        }
    }

    /// The plan, and the writer for the state that it was made from.
    pub fn into_parts(self, now: &Provenance) -> Result<(Plan, StateWriter), PlanError> {
        self.check(now).map(|()| (self.plan, self.state))
    }
}

/// The running digest of a plan's pieces.
#[derive(Default)]
struct Sealer(Sha256);

impl Sealer {
    fn add(&mut self, piece: &[u8]) {
        self.0.update((piece.len() as u64).to_le_bytes());
        self.0.update(piece);
    }

    fn digest(&self, is_applyable: bool) -> Bytes {
        Bytes::copy_from_slice(&self.0.clone().chain_update([u8::from(is_applyable)]).finalize())
    }
}
