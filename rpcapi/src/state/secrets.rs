//! Finds the secrets that a state holds.

use bytes::Bytes;
use stackwire_engine::State;

use super::{StoredOutputs, unpack, value};
use crate::encoding::StateReader;
use crate::secrets::{Secrets, SensitiveAttributes};

/// What keeps a state's secrets out of its description.
#[derive(Default)]
pub struct Hiding {
    pub secrets: Secrets,
    pub attributes: SensitiveAttributes,
}

impl Hiding {
    /// Adds the secrets of a stored state. An entry that is damaged cannot be shown either.
    pub fn add(&self, entries: &[(String, Bytes)]) {
        let mut reader = StateReader::default();
        entries.iter().for_each(|(key, bytes)| _ = unpack(bytes).map(|raw| reader.add(key, raw)));
        add_secrets(&self.secrets, &reader.finish().state, entries, &self.attributes);
    }
}

/// `state` is what `entries` decode to.
pub fn add_secrets(secrets: &Secrets, state: &State, entries: &[(String, Bytes)], attributes: &SensitiveAttributes) {
    secrets.add_texts(&StoredOutputs::read(entries).unwrap_or_default().hidden);
    let records = state.components.values().flat_map(|component| &component.record);
    let values = records.flat_map(|record| [&record.inputs, &record.outputs]).chain([&state.variables, &state.outputs]);
    values.flat_map(|values| values.values()).for_each(|value| secrets.add(value));
    for (addr, object) in state.components.values().flat_map(|component| &component.objects) {
        let patterns = attributes.of(addr, object);
        if !(object.sensitive_paths.is_empty() && patterns.is_empty())
            && let Ok(value) = value::of_object(object, &patterns)
        {
            secrets.add(&value);
        }
    }
}
