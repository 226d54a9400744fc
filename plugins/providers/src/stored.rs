//! Stored objects on their way to an upgrade.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};
use stackwire_hcl::codec::json;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

use crate::ProviderDiagnostic;

/// An object or identity as state holds it.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    /// The version of the schema that wrote it.
    pub version: u64,
    pub json: &'a [u8],
}

impl<'a> Stored<'a> {
    /// Decodes it with the current schema, for a provider whose schema versions all have the same shape.
    pub fn decode(self, version: u64, ty: &Type) -> Result<Value, ProviderDiagnostic> {
        self.check_not_newer(version)?;
        json::decode(self.json, ty).or_else(|_| json::decode(&self.trimmed_to(ty), ty)).map_err(|error| {
            ProviderDiagnostic::error("Invalid stored object", format!("The state does not fit the schema: {error}."))
        })
    }

    /// The JSON to hand to a provider whose schema has this version and type.
    pub(crate) fn for_upgrade(self, version: u64, ty: &Type) -> Result<Cow<'a, [u8]>, ProviderDiagnostic> {
        self.check_not_newer(version)?;
        // Providers drop attributes without changing their schema version. An older version is passed on unchanged.
        Ok(if self.version == version { self.trimmed_to(ty) } else { self.json.into() })
    }

    fn check_not_newer(self, version: u64) -> Result<(), ProviderDiagnostic> {
        if self.version <= version {
            return Ok(());
        }
        let detail = format!(
            "It was stored with schema version {}, and this provider only knows versions up to {version}. \
             Select the newer provider that last managed it.",
            self.version
        );
        Err(ProviderDiagnostic::error("Object stored by a newer provider", detail))
    }

    fn trimmed_to(self, ty: &Type) -> Cow<'a, [u8]> {
        let trimmed = serde_json::from_slice(self.json).ok().and_then(|raw| trim(raw, ty));
        trimmed.map_or(self.json.into(), |raw| raw.get().as_bytes().to_vec().into())
    }
}

/// The JSON without the attributes that `ty` lacks, or `None` if it has none. What stays keeps its exact text.
fn trim(raw: &RawValue, ty: &Type) -> Option<Box<RawValue>> {
    let mut changed = false;
    let mut trim_part = |part: &mut Cow<RawValue>, ty: &Type| {
        if let Some(trimmed) = trim(part, ty) {
            *part = Cow::Owned(trimmed);
            changed = true;
        }
    };
    match ty {
        _ if ty.element_type().is_some_and(Type::is_primitive) => None,
        Type::List(element) | Type::Set(element) => {
            let parts: Vec<&RawValue> = serde_json::from_str(raw.get()).ok()?;
            let mut parts: Vec<_> = parts.into_iter().map(Cow::Borrowed).collect();
            parts.iter_mut().for_each(|part| trim_part(part, element));
            if changed { to_raw_value(&parts).ok() } else { None }
        }
        Type::Map(_) | Type::Object(_) => {
            let written: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get()).ok()?;
            let mut parts = BTreeMap::new();
            for (key, part) in &written {
                if let Some(ty) = ty.element_type().or_else(|| ty.attribute(key)) {
                    trim_part(parts.entry(key).or_insert(Cow::Borrowed(*part)), ty);
                }
            }
            if changed || parts.len() < written.len() { to_raw_value(&parts).ok() } else { None }
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = r#"{"any":{"value":{"x":1}},"gone":1,"rules":[{"gone":2,"port":0.10000000000000000000001}]}"#;

    fn upgraded(stored_version: u64) -> Result<String, String> {
        let ty = Type::object([("any", Type::Dynamic), ("rules", Type::list(Type::object([("port", Type::Number)])))]);
        let json = Stored { version: stored_version, json: JSON.as_bytes() }.for_upgrade(1, &ty);
        json.map(|json| String::from_utf8_lossy(&json).into_owned()).map_err(|error| error.summary)
    }

    #[test]
    fn attributes_are_dropped_only_at_an_equal_version() {
        assert_eq!(upgraded(0).unwrap(), JSON);
        assert_eq!(upgraded(1).unwrap(), r#"{"any":{"value":{"x":1}},"rules":[{"port":0.10000000000000000000001}]}"#);
        assert_eq!(upgraded(2).unwrap_err(), "Object stored by a newer provider");
    }
}
