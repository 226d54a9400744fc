//! Which attributes providers' schemas call sensitive, in a form that needs no provider to apply.
//!
//! An object that the engine stored has these among its sensitive paths. One that was migrated or imported may not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use stackwire_addrs::{ObjectAddr, ProviderAddr, ResourceMode};
use stackwire_engine::{State, StoredObject};
use stackwire_hcl::value::{Path, Value};
use stackwire_providers::ProviderFactory;
use stackwire_providers::schema::{Block, Kind};

use crate::encoding::Key;
use crate::operation::Stack;

/// In place of an attribute: the type's schema has been read.
const KNOWN: &str = "";
/// In place of an attribute: objects of the type were imported without it.
const UNKNOWN: &str = "?";
/// In place of a type or of a step: any.
const ANY: &str = "*";

/// For each resource type, attributes such as `rule.*.password`. It is stored as those pairs, and only ever grows.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SensitiveAttributes(BTreeMap<String, BTreeSet<String>>);

impl FromIterator<(String, String)> for SensitiveAttributes {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let mut attributes = Self::default();
        attributes.add(pairs);
        attributes
    }
}

fn type_key(provider: &ProviderAddr, mode: ResourceMode, type_name: &str) -> String {
    format!("{provider} {}{type_name}", if mode == ResourceMode::Data { "data." } else { "" })
}

/// The types of some objects, but for the built-in ones, which have no sensitive attributes.
pub struct ResourceTypes(BTreeSet<(ProviderAddr, ResourceMode, Arc<str>)>);

impl<'a> FromIterator<(&'a ProviderAddr, &'a ObjectAddr)> for ResourceTypes {
    fn from_iter<I: IntoIterator<Item = (&'a ProviderAddr, &'a ObjectAddr)>>(objects: I) -> Self {
        let mut types = BTreeSet::new();
        for (provider, addr) in objects.into_iter().filter(|(provider, _)| !provider.is_built_in()) {
            types.insert((provider.clone(), addr.instance.resource.mode, addr.instance.resource.type_name.clone()));
        }
        Self(types)
    }
}

impl ResourceTypes {
    pub fn of_state(state: &State) -> Self {
        let objects = state.components.values().flat_map(|component| &component.objects);
        objects.map(|(addr, object)| (&object.meta.provider.provider, addr)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Their pairs for [`SensitiveAttributes`]. Without the stack's provider, a type is only noted as unknown.
    pub async fn pairs(self, stack: Option<&Stack>) -> Vec<(String, String)> {
        let of_type = async |(provider, mode, type_name): (ProviderAddr, ResourceMode, Arc<str>)| {
            let read = async {
                let schema = stack?.providers.get(&provider)?.schema().await.ok()?;
                let kind = if mode == ResourceMode::Data { Kind::Data } else { Kind::Managed };
                let mut attributes = vec![KNOWN.to_owned()];
                list(&schema.get(kind, &type_name).ok()?.block, "", &mut attributes);
                Some(attributes)
            };
            let key = type_key(&provider, mode, &type_name);
            let attributes = read.await.unwrap_or_else(|| vec![UNKNOWN.to_owned()]);
            attributes.into_iter().map(|attribute| (key.clone(), attribute)).collect::<Vec<_>>()
        };
        join_all(Vec::from_iter(self.0.into_iter().map(of_type))).await.concat()
    }
}

impl SensitiveAttributes {
    /// Gives the pairs that are new.
    pub fn add(&mut self, pairs: impl IntoIterator<Item = (String, String)>) -> Vec<(String, String)> {
        pairs
            .into_iter()
            .filter(|(key, attribute)| self.0.entry(key.clone()).or_default().insert(attribute.clone()))
            .collect()
    }

    /// Whether a pair says that a schema is missing.
    pub fn is_unknown((_, attribute): &(String, String)) -> bool {
        attribute == UNKNOWN
    }

    /// Says of a raw key whether its entry may have patterns. Nothing if none can.
    pub fn key_filter(&self) -> Option<impl Fn(&str) -> bool + Send + Sync + use<>> {
        let has_patterns = |(_, all): &(_, &BTreeSet<String>)| {
            !all.contains(KNOWN) || all.iter().any(|it| ![KNOWN, UNKNOWN].contains(&it.as_str()))
        };
        let name = |(key, _): (&String, _)| key.rsplit([' ', '.']).next().map(str::to_owned);
        let names: BTreeSet<_> = self.0.iter().filter(has_patterns).filter_map(name).collect();
        (!names.is_empty()).then_some(move |raw_key: &str| match raw_key.parse() {
            Ok(Key::Object { addr, .. }) => names.contains(ANY) || names.contains(&*addr.instance.resource.type_name),
            _ => false,
        })
    }

    /// The patterns for an object. Every attribute matches if its schema is wanted and has never been read.
    pub(crate) fn of(&self, addr: &ObjectAddr, object: &StoredObject) -> Vec<&str> {
        let (provider, resource) = (&object.meta.provider.provider, &addr.instance.resource);
        if self.0.is_empty() || provider.is_built_in() {
            return Vec::new();
        }
        match self.0.get(&type_key(provider, resource.mode, &resource.type_name)) {
            Some(attributes) if attributes.contains(KNOWN) => {
                attributes.iter().map(String::as_str).filter(|it| ![KNOWN, UNKNOWN].contains(it)).collect()
            }
            attributes if attributes.is_some() || self.0.contains_key(ANY) => vec![ANY],
            _ => Vec::new(),
        }
    }

    /// The paths in a value that patterns match, but for nulls.
    pub(crate) fn paths(patterns: &[&str], value: &Value) -> Vec<Path> {
        let mut paths = Vec::new();
        for pattern in patterns {
            follow(&pattern.split('.').collect::<Vec<_>>(), value, &mut Path::new(), &mut paths);
        }
        paths
    }
}

fn list(block: &Block, prefix: &str, attributes: &mut Vec<String>) {
    for (name, field) in block.fields() {
        if field.as_attribute().is_some_and(|attribute| attribute.sensitive) {
            attributes.push(format!("{prefix}{name}"));
        } else if let Some(nested) = field.nested() {
            let members = if nested.nesting.is_collection() { "*." } else { "" };
            list(&nested.block, &format!("{prefix}{name}.{members}"), attributes);
        }
    }
}

fn follow(steps: &[&str], value: &Value, path: &mut Path, paths: &mut Vec<Path>) {
    let Some((step, rest)) = steps.split_first() else { return paths.extend((!value.is_null()).then(|| path.clone())) };
    for (position, member) in value.elements().iter().enumerate() {
        if *step == ANY || value.keys().get(position).is_some_and(|key| **key == **step) {
            path.push(value.step_to(position));
            follow(rest, member, path, paths);
            path.pop();
        }
    }
}
