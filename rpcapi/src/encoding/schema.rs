//! A provider's schema as `GetProviderSchema` gives it, and one type's as a run's log has it.

use std::collections::BTreeMap;

use prost::Message;
use stackwire_hcl::codec::json;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_proto::terraform1::dependencies::schema::{self as wire, doc_string, nested_block, object};
use stackwire_proto::terraform1::dependencies::{self, ActionSchema, Schema};
use stackwire_providers::schema::{Attribute, Block, Docs, Field, Kind, Nested, Nesting, ProviderSchema};

/// The most that a schema takes in a log. A few types nest so many blocks that theirs have megabytes.
const MAX_LOGGED_BYTES: usize = 256 << 10;

/// Only what it takes to read and draw values.
pub(crate) fn outline(of: &Block) -> Schema {
    let mut described = block(of);
    let mut depth = trim(&mut described, usize::MAX);
    while described.encoded_len() > MAX_LOGGED_BYTES && depth > 0 {
        depth = trim(&mut described, depth - 1);
    }
    Schema { block: Some(described) }
}

/// Drops the descriptions, and the blocks that are nested more than `levels` deep. Returns how deep the rest are.
fn trim(block: &mut wire::Block, levels: usize) -> usize {
    fn drop_descriptions(attributes: &mut [wire::Attribute]) {
        for attribute in attributes {
            attribute.description = None;
            attribute.nested_type.iter_mut().for_each(|nested| drop_descriptions(&mut nested.attributes));
        }
    }
    block.description = None;
    drop_descriptions(&mut block.attributes);
    if levels == 0 {
        block.block_types.clear();
    }
    let nested = block.block_types.iter_mut().flat_map(|nested| &mut nested.block);
    nested.map(|block| 1 + trim(block, levels - 1)).max().unwrap_or(0)
}

pub(crate) fn describe(provider: &ProviderSchema) -> Result<dependencies::ProviderSchema, Diagnostic> {
    let schema = |of: &Block| Schema { block: Some(block(of)) };
    let all = |kind| -> Result<BTreeMap<_, _>, Diagnostic> {
        provider.type_names(kind).map(|name| Ok((name.to_owned(), schema(&provider.get(kind, name)?.block)))).collect()
    };
    let actions = all(Kind::Action)?.into_iter().map(|(name, schema)| (name, ActionSchema { schema: Some(schema) }));
    Ok(dependencies::ProviderSchema {
        provider_config: Some(schema(&provider.config.block)),
        managed_resource_types: all(Kind::Managed)?,
        data_resource_types: all(Kind::Data)?,
        action_types: actions.collect(),
    })
}

fn block(block: &Block) -> wire::Block {
    let mut described = wire::Block {
        description: description(&block.docs),
        deprecated: block.docs.deprecation.is_some(),
        ..Default::default()
    };
    for (name, field) in block.fields() {
        match field {
            Field::Attribute(found) => described.attributes.push(attribute(name, found)),
            Field::Block(nested) => described.block_types.push(nested_block(name, nested)),
        }
    }
    described
}

fn attribute(name: &str, attribute: &Attribute) -> wire::Attribute {
    wire::Attribute {
        name: name.to_owned(),
        r#type: if attribute.nested.is_some() { Vec::new() } else { json::encode_type(&attribute.ty) }.into(),
        nested_type: attribute.nested.as_ref().map(nested_type),
        description: description(&attribute.docs),
        required: attribute.required,
        optional: attribute.optional,
        computed: attribute.computed,
        sensitive: attribute.sensitive,
        deprecated: attribute.docs.deprecation.is_some(),
    }
}

fn nested_type(nested: &Nested) -> wire::Object {
    let nesting = match nested.nesting {
        Nesting::Single | Nesting::Group => object::NestingMode::Single,
        Nesting::List => object::NestingMode::List,
        Nesting::Set => object::NestingMode::Set,
        Nesting::Map => object::NestingMode::Map,
    };
    wire::Object { attributes: block(&nested.block).attributes, nesting: nesting.into() }
}

fn nested_block(name: &str, nested: &Nested) -> wire::NestedBlock {
    let nesting = match nested.nesting {
        Nesting::Single => nested_block::NestingMode::Single,
        Nesting::Group => nested_block::NestingMode::Group,
        Nesting::List => nested_block::NestingMode::List,
        Nesting::Set => nested_block::NestingMode::Set,
        Nesting::Map => nested_block::NestingMode::Map,
    };
    wire::NestedBlock { type_name: name.to_owned(), block: Some(block(&nested.block)), nesting: nesting.into() }
}

fn description(docs: &Docs) -> Option<wire::DocString> {
    let format = if docs.is_markdown { doc_string::Format::Markdown } else { doc_string::Format::Plain };
    let described = || wire::DocString { description: docs.description.clone(), format: format.into() };
    if docs.description.is_empty() { None } else { Some(described()) }
}
