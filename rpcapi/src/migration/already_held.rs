//! Finds the objects of a classic state that a deployment already holds.
//!
//! An object's attributes change after it has moved, so a migration also records what it took from which workspace.

use std::collections::{BTreeSet, HashMap};

use prost::Message;
use prost_types::{Any, ListValue, value};
use sha2::{Digest, Sha256};
use stackwire_addrs::{ObjectAddr, ResourceMode};
use stackwire_engine::{StoredObject, is_same_object};
use stackwire_proto::terraform1::stacks::applied_change::RawChange;

use super::{ClassicState, Migration, Placed};
use crate::encoding::{StateError, StateReader};

/// Spelt so that a reader that does not know this kind of key keeps it.
const KIND: &str = "migR";
const TYPE_URL: &str = "type.googleapis.com/google.protobuf.ListValue";

fn key_of(classic: &ClassicState) -> Option<String> {
    let digest: String = Sha256::digest(&classic.lineage).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    if classic.lineage.is_empty() { None } else { Some(format!("{KIND}{digest}")) }
}

/// The classic addresses that a state has taken from this workspace.
fn recorded(classic: &ClassicState, raw: &[RawChange]) -> BTreeSet<String> {
    let key = key_of(classic);
    let entry = raw.iter().find(|entry| Some(&entry.key) == key.as_ref()).and_then(|entry| entry.value.as_ref());
    let list = entry.and_then(|any| ListValue::decode(&any.value[..]).ok()).unwrap_or_default();
    let text = |item: prost_types::Value| match item.kind {
        Some(value::Kind::StringValue(address)) => Some(address),
        _ => None,
    };
    list.values.into_iter().filter_map(text).collect()
}

fn id_of(object: &StoredObject) -> String {
    serde_json::from_slice::<serde_json::Value>(&object.json).map(|it| it["id"].to_string()).unwrap_or_default()
}

impl Migration {
    fn managed(&self) -> impl Iterator<Item = &Placed> {
        self.objects.iter().filter(|placed| placed.from.instance.resource.mode == ResourceMode::Managed)
    }

    /// Adds these objects to the record in a deployment's raw state.
    pub(super) fn record_source(&self, classic: &ClassicState, raw: &mut Vec<RawChange>) {
        let Some(key) = key_of(classic) else { return };
        let mut addresses = recorded(classic, raw);
        addresses.extend(self.managed().map(|placed| placed.from.to_string()));
        let list = ListValue { values: addresses.into_iter().map(Into::into).collect() };
        raw.retain(|entry| entry.key != key);
        raw.push(RawChange { key, value: Some(Any { type_url: TYPE_URL.to_owned(), value: list.encode_to_vec() }) });
    }

    /// The classic address of each object that another deployment's raw state holds, with its address there.
    pub fn held_by(
        &self,
        classic: &ClassicState,
        raw: Vec<RawChange>,
    ) -> Result<Vec<(ObjectAddr, String)>, StateError> {
        let migrated = recorded(classic, &raw);
        let other = StateReader::read_all(raw.into_iter().filter_map(|entry| Some((entry.key, entry.value?))))?.state;
        let mut held: HashMap<_, Vec<_>> = HashMap::new();
        for (component, state) in &other.components {
            for (addr, object) in
                state.objects.iter().filter(|(addr, _)| addr.instance.resource.mode == ResourceMode::Managed)
            {
                let key = (&addr.instance.resource.type_name, id_of(object));
                held.entry(key).or_default().push((format!("{component}.{addr}"), object));
            }
        }
        let holder = |placed: &Placed| {
            let alike = held.get(&(&placed.addr.instance.resource.type_name, id_of(&placed.object)))?;
            let was_migrated = migrated.contains(&placed.from.to_string());
            // Two deployments can give one provider configuration different aliases.
            let is_same = |held: &StoredObject| held.json == placed.object.json || is_same_object(held, &placed.object);
            let (address, _) = alike.iter().find(|(_, held)| was_migrated || is_same(held))?;
            Some((placed.from.clone(), address.clone()))
        };
        Ok(self.managed().filter_map(holder).collect())
    }
}
