//! The steps in the life of one object, which planning and applying share.

pub(crate) mod actions;
mod configured;
mod context;
pub(crate) mod ephemeral;
mod folders;
mod fractions;
mod propose;
pub(crate) mod provision;
mod read;

use stackwire_addrs::ObjectAddr;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Marks;
use stackwire_providers::Stored;
use stackwire_providers::object::mark_sensitive;

use crate::run::Run;
use crate::{Identity, Object, StoredObject};
pub(crate) use configured::Configured;
pub(crate) use context::ResourceContext;
pub(crate) use propose::Proposal;
pub(crate) use read::{EarlyRead, upgrade};
use stackwire_addrs::InstanceKey;
use stackwire_config::Repetition;
use stackwire_hcl::value::Value;

/// The value of a block that may lack some of its instances, from those that exist. `absent` fills the gaps in a `count`.
pub(crate) fn gather_existing(repetition: &Repetition, instances: Vec<(InstanceKey, Value)>, absent: &Value) -> Value {
    let mut instances = instances.into_iter();
    match repetition {
        Repetition::Single => instances.find(|(key, _)| *key == InstanceKey::None).map_or(Value::DYNAMIC, |it| it.1),
        Repetition::ForEach(_) => Value::object(instances.filter_map(|(key, value)| match key {
            InstanceKey::Str(key) => Some((key, value)),
            _ => None,
        })),
        Repetition::Count(_) => {
            let mut values = Vec::new();
            for (key, value) in instances {
                let InstanceKey::Int(index) = key else { continue };
                let Some(index) = usize::try_from(index).ok().filter(|&index| index < crate::run::MAX_INSTANCES) else {
                    continue;
                };
                values.resize(values.len().max(index + 1), absent.clone());
                values[index] = value;
            }
            Value::tuple(values)
        }
    }
}

/// A stored object as its provider's schema reads it, without a call to the provider. Nothing if that needs an upgrade.
pub(crate) async fn decode_stored(run: &Run, addr: &ObjectAddr, stored: &StoredObject) -> Option<Object> {
    let resource = &addr.instance.resource;
    let schemas = run.providers.schema(&stored.meta.provider.provider).await.ok()?;
    let schema = schemas.get(resource.mode.into(), &resource.type_name).ok()?;
    let decode = |json: &[u8], version: u64, current: u64, ty: &Type| {
        if version == current { Stored { version, json }.decode(version, ty).ok() } else { None }
    };
    let ty = schema.block.implied_type();
    let value = decode(&stored.json, stored.meta.schema_version, schema.version, ty).filter(|it| !it.is_null())?;
    let identity = stored.identity.as_ref().zip(schema.identity.as_ref()).and_then(|(it, schema)| {
        Some(Identity {
            value: decode(&it.json, it.version, schema.version, schema.block.implied_type())?,
            version: it.version,
        })
    });
    let value = run.noted(mark_sensitive(&schema.block, &value.mark_paths(&stored.sensitive_paths, Marks::SENSITIVE)));
    Some(Object { value, ty: ty.clone(), identity, meta: stored.meta.clone() })
}
