//! The schemas that a log carries, as the types by which values are decoded.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use crate::terraform1::address::Kind;
use crate::terraform1::dependencies::schema::{Attribute, Block, nested_block, object};
use crate::v1::TypeSchema;

#[derive(Debug)]
pub struct Schema {
    /// As [`super::Kind`] describes it.
    pub ty: Json,
    pub version: u64,
}

/// By the name of a type, which few providers share.
#[derive(Debug, Default)]
pub struct Schemas(BTreeMap<String, Vec<(String, Kind, Arc<Schema>)>>);

impl Schemas {
    pub fn add(&mut self, given: &TypeSchema) {
        let Some(block) = given.schema.as_ref().and_then(|schema| schema.block.as_ref()) else { return };
        let schema = Arc::new(Schema { ty: json!(["attributes", fields(block)]), version: given.version });
        self.0.entry(given.r#type.clone()).or_default().push((given.provider_addr.clone(), given.kind(), schema));
    }

    pub fn find(&self, provider: &str, kind: Kind, type_name: &str) -> Option<Arc<Schema>> {
        let found = self.0.get(type_name)?.iter().find(|it| it.0 == provider && it.1 == kind);
        found.map(|(.., schema)| schema.clone())
    }
}

fn fields(block: &Block) -> Map<String, Json> {
    let mut all = attributes(&block.attributes);
    for nested in &block.block_types {
        let member = json!(["block", nested.block.as_ref().map(fields)]);
        let ty = match nested.nesting() {
            nested_block::NestingMode::List => json!(["list", member]),
            nested_block::NestingMode::Set => json!(["set", member]),
            nested_block::NestingMode::Map => json!(["map", member]),
            _ => member,
        };
        all.insert(nested.type_name.clone(), ty);
    }
    all
}

fn attributes(all: &[Attribute]) -> Map<String, Json> {
    let type_of = |attribute: &Attribute| {
        let Some(nested) = &attribute.nested_type else {
            return serde_json::from_slice(&attribute.r#type).unwrap_or_default();
        };
        let member = json!(["attributes", attributes(&nested.attributes)]);
        match nested.nesting() {
            object::NestingMode::List => json!(["list", member]),
            object::NestingMode::Set => json!(["set", member]),
            object::NestingMode::Map => json!(["map", member]),
            _ => member,
        }
    };
    all.iter().map(|attribute| (attribute.name.clone(), type_of(attribute))).collect()
}
