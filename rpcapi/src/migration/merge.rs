//! Adds a migration to a deployment's raw state.
//!
//! Invariant: nothing that the state holds is replaced.

use std::collections::BTreeSet;

use stackwire_addrs::ResourceMode;
use stackwire_config::Config;
use stackwire_hcl::value::{Marks, PathError};
use stackwire_proto::terraform1::stacks::applied_change::RawChange;

use super::{ClassicState, Migration};
use crate::encoding::{Entry, Key, StateError};

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error("the deployment already holds `{address}`, so nothing was migrated")]
    AlreadyHeld { address: String },
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    Encoding(#[from] PathError),
}

impl Migration {
    /// The state with the objects added, and with whatever it lacks of their components and of the outputs.
    pub fn merge_into(
        self,
        mut raw: Vec<RawChange>,
        classic: &ClassicState,
        config: &Config,
    ) -> Result<Vec<RawChange>, MergeError> {
        self.record_source(classic, &mut raw);
        let existing = raw.iter().map(|entry| entry.key.parse()).collect::<Result<BTreeSet<Key>, _>>()?;
        let objects = self.objects.into_iter().map(|placed| {
            (Key::Object { component: placed.component, addr: placed.addr }, Entry::Object(placed.object))
        });
        let records = self.records.into_iter().map(|(addr, record)| (Key::Component(addr), Entry::Component(record)));
        let outputs = classic.outputs.iter().filter_map(|(name, value)| {
            let declared = config.root.outputs.get(name).filter(|output| !output.ephemeral)?;
            let value = if declared.sensitive { value.clone().with_marks(Marks::SENSITIVE) } else { value.clone() };
            Some((Key::Output(name.clone()), Entry::Value(value)))
        });
        for (key, entry) in objects.chain(records).chain(outputs) {
            match &key {
                _ if !existing.contains(&key) => {
                    raw.push(RawChange { key: key.to_string(), value: Some(entry.into_raw()?) })
                }
                Key::Object { component, addr } if addr.instance.resource.mode == ResourceMode::Managed => {
                    return Err(MergeError::AlreadyHeld { address: format!("{component}.{addr}") });
                }
                _ => {}
            }
        }
        Ok(raw)
    }
}
