//! The rule for whether two objects are the same.
//!
//! They are if their provider configuration, their type and their identity agree. Without an identity, their `id` and
//! all attributes that both have set must agree, since ids repeat. Values are compared by their hashes, so that a plan
//! need not keep every object until its end.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use stackwire_addrs::{ObjectAddr, ProviderAddr};
use stackwire_hcl::codec::json;
use stackwire_hcl::value::{Kind, Value};

use crate::{Object, StoredObject};

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The hash of a path in an object, and the hash of what is set there.
pub(super) type Attribute = (u64, u64);

/// Stands for a provider and one of its resource types.
pub(super) type TypeKey = u64;

pub(super) fn type_key(provider: &ProviderAddr, type_name: &str) -> TypeKey {
    hash_of((provider, type_name))
}

/// All that the rule looks at in an object, but for the configuration of its provider.
#[derive(Clone, Debug)]
pub(super) struct Fingerprint {
    pub type_key: TypeKey,
    /// The version of the identity's schema, and the hash of its value.
    pub identity: Option<(u64, u64)>,
    pub id: Option<u64>,
    /// Sorted. What is null, empty or unknown is left out.
    pub attributes: Arc<[Attribute]>,
}

impl Fingerprint {
    pub fn new(type_key: TypeKey, value: &Value, identity: Option<(u64, &Value)>) -> Self {
        let mut attributes = Vec::new();
        add_attributes(0, value, &mut attributes);
        attributes.sort_unstable();
        let identity = identity.filter(|(_, it)| it.is_wholly_known() && it.elements().iter().any(is_set));
        Fingerprint {
            type_key,
            identity: identity.map(|(version, value)| (version, hash_of(value))),
            id: value.get("id").filter(|id| is_set(id)).map(hash_of),
            attributes: attributes.into(),
        }
    }

    pub fn of(addr: &ObjectAddr, object: &Object) -> Self {
        let type_key = type_key(&object.meta.provider.provider, &addr.instance.resource.type_name);
        Self::new(type_key, &object.value, object.identity.as_ref().map(|it| (it.version, &it.value)))
    }

    pub fn is_same(&self, other: &Fingerprint) -> bool {
        if self.type_key != other.type_key {
            return false;
        }
        match (self.identity, other.identity) {
            (Some((version, one)), Some((other_version, other))) if version == other_version => one == other,
            _ => self.id == other.id && self.agreeing_attributes(other).is_some_and(|count| count > 0),
        }
    }

    /// Whether the create that has this planned value may turn out to make `other`. `names` are the attributes
    /// that repeat the other's identity.
    pub fn may_become(&self, other: &Fingerprint, names: &[Attribute]) -> bool {
        let has_identity = self.identity.is_some() && self.identity == other.identity;
        let has_names = !names.is_empty() && names.iter().all(|name| self.attributes.binary_search(name).is_ok());
        self.type_key == other.type_key && (has_identity || has_names || self.agreeing_attributes(other).is_some())
    }

    /// How many attributes both have set, unless one of those differs.
    fn agreeing_attributes(&self, other: &Fingerprint) -> Option<usize> {
        let mut count = 0;
        for (path, value) in self.attributes.iter() {
            let Ok(found) = other.attributes.binary_search_by_key(path, |(path, _)| *path) else { continue };
            if other.attributes[found].1 != *value {
                return None;
            }
            count += 1;
        }
        Some(count)
    }
}

/// The attributes of an object that are named like a part of its identity.
pub(super) fn identity_attributes(object: &Object) -> Vec<Attribute> {
    let mut attributes = Vec::new();
    for name in object.identity.iter().flat_map(|identity| identity.value.keys()) {
        if let Some(value) = object.value.get(name) {
            add_attributes(path_to(0, &**name), value, &mut attributes);
        }
    }
    attributes
}

/// An absent block is an empty collection, and providers do not tell an empty map from null.
fn is_set(value: &Value) -> bool {
    value.is_known() && !value.is_null() && !(value.is_container() && value.is_empty())
}

fn path_to(parent: u64, step: impl Hash) -> u64 {
    hash_of((parent, step))
}

/// Looks into objects and lists, since an import may leave a nested attribute unset too.
fn add_attributes(path: u64, value: &Value, attributes: &mut Vec<Attribute>) {
    if !is_set(value) {
        return;
    }
    match value.kind() {
        Kind::Object(entries) => entries.for_each(|(name, it)| add_attributes(path_to(path, &**name), it, attributes)),
        Kind::List(items) | Kind::Tuple(items) => {
            attributes.push((path, hash_of(items.len())));
            items.iter().enumerate().for_each(|(index, it)| add_attributes(path_to(path, index), it, attributes));
        }
        _ if value.is_wholly_known() => attributes.push((path, hash_of(value))),
        _ => {}
    }
}

/// The settings of a provider configuration. Two blocks with equal settings reach the same objects.
#[derive(Clone, Debug, Default)]
pub(crate) struct SettingsFingerprint(
    /// Absent if it is not known which configuration is meant. A setting that is not known has no hash.
    Option<Arc<[Option<u64>]>>,
);

impl SettingsFingerprint {
    pub fn of(settings: &Value) -> Self {
        let hash = |setting: &Value| if setting.is_wholly_known() { Some(hash_of(setting)) } else { None };
        SettingsFingerprint(Some(settings.elements().iter().map(hash).collect()))
    }

    /// Whether two configurations of one provider agree, or `None` if that is not known yet.
    pub fn agrees_with(&self, other: &SettingsFingerprint) -> Option<bool> {
        let mut answer = Some(true);
        for pair in self.0.as_ref()?.iter().zip(other.0.as_ref()?.iter()) {
            match pair {
                (Some(one), Some(other)) if one != other => return Some(false),
                (Some(_), Some(_)) => {}
                _ => answer = None,
            }
        }
        answer
    }
}

/// Whether two stored objects of one resource type, in one component instance, are the same object.
pub fn is_same_object(one: &StoredObject, other: &StoredObject) -> bool {
    let fingerprint = |object: &StoredObject| {
        let identity = object.identity.as_ref().and_then(|it| Some((it.version, json::decode_implied(&it.json).ok()?)));
        let value = json::decode_implied(&object.json).ok()?;
        Some(Fingerprint::new(0, &value, identity.as_ref().map(|(version, value)| (*version, value))))
    };
    one.meta.provider == other.meta.provider
        && fingerprint(one).zip(fingerprint(other)).is_some_and(|(one, other)| one.is_same(&other))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(attributes: &str, identity: Option<&str>) -> Fingerprint {
        let read = |text: &str| json::decode_implied(text.as_bytes()).unwrap();
        Fingerprint::new(0, &read(attributes), identity.map(read).as_ref().map(|identity| (0, identity)))
    }

    #[test]
    fn without_an_identity_the_id_and_all_that_both_have_set_must_agree() {
        let stored = fingerprint(r#"{"id":"a","size":1,"disk":[{"type":"ssd","iops":3}],"rules":[1]}"#, None);
        for (other, is_same) in [
            (r#"{"id":"a","size":null,"disk":[{"type":"ssd","iops":null}],"rules":[]}"#, true),
            (r#"{"id":"a","size":2}"#, false),
            (r#"{"id":"a","disk":[{"type":"hdd"}]}"#, false),
            (r#"{"id":"a","rules":[1,2]}"#, false),
            (r#"{"id":"b","size":1}"#, false),
            (r#"{"id":null,"size":1}"#, false),
        ] {
            assert_eq!(stored.is_same(&fingerprint(other, None)), is_same, "{other}");
            assert_eq!(fingerprint(other, None).is_same(&stored), is_same, "{other}");
        }
        assert!(fingerprint(r#"{"name":"a"}"#, None).is_same(&fingerprint(r#"{"name":"a"}"#, None)));
        assert!(!fingerprint(r#"{"name":"a"}"#, None).is_same(&fingerprint(r#"{"path":"a"}"#, None)));
    }

    #[test]
    fn identities_decide_if_both_objects_have_one() {
        let stored = fingerprint(r#"{"id":"a","size":1}"#, Some(r#"{"name":"x"}"#));
        assert!(stored.is_same(&fingerprint(r#"{"id":"b","size":2}"#, Some(r#"{"name":"x"}"#))));
        assert!(!stored.is_same(&fingerprint(r#"{"id":"a","size":1}"#, Some(r#"{"name":"y"}"#))));
        assert!(stored.is_same(&fingerprint(r#"{"id":"a","size":1}"#, None)));
        let blank = |id: &str| fingerprint(&format!(r#"{{"id":"{id}"}}"#), Some(r#"{"name":null}"#));
        assert!(!blank("a").is_same(&blank("b")));
    }
}
