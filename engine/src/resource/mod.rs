//! The steps in the life of one object, which planning and applying share.

pub(crate) mod actions;
mod configured;
mod context;
pub(crate) mod ephemeral;
mod fractions;
mod propose;
pub(crate) mod provision;
mod read;

pub(crate) use configured::Configured;
pub(crate) use context::ResourceContext;
pub(crate) use propose::Proposal;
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
