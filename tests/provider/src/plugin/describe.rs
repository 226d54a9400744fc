//! Writes the provider's schema as the protocol has it.

use bytes::Bytes;
use prost::Message;
use stackwire_hcl::codec::json::encode_type;
use stackwire_providers::plugin::proto;
use stackwire_providers::schema::{Attribute, Block, Field, Kind, Nesting, Schema};

use crate::schema::SCHEMA;

fn types(kind: Kind) -> impl Iterator<Item = (String, &'static Schema)> {
    SCHEMA.type_names(kind).filter_map(move |name| Some((name.to_owned(), &**SCHEMA.get(kind, name).ok()?)))
}

pub(super) fn schemas(protocol: u32) -> proto::GetSchemaResponse {
    let schema =
        |it: &Schema| proto::Schema { version: it.version.cast_signed(), block: Some(block(&it.block, protocol)) };
    let encoded = |kind| types(kind).map(|(name, it)| (name, schema(it).encode_to_vec().into())).collect();
    let action = |it| proto::ActionSchema { schema: Some(schema(it)) }.encode_to_vec().into();
    let functions = SCHEMA.functions.iter().map(|(name, signature)| {
        let parameters = signature.parameters.iter().map(|parameter| proto::function::Parameter {
            name: parameter.name.clone(),
            r#type: encode_type(&parameter.ty).into(),
            ..Default::default()
        });
        let result = Some(proto::function::Return { r#type: encode_type(&signature.result).into() });
        (name.clone(), proto::Function { parameters: parameters.collect(), variadic_parameter: None, result })
    });
    proto::GetSchemaResponse {
        provider: Some(schema(&SCHEMA.config)),
        resources: encoded(Kind::Managed),
        data_sources: encoded(Kind::Data),
        ephemeral_resources: encoded(Kind::Ephemeral),
        actions: types(Kind::Action).map(|(name, it)| (name, action(it))).collect(),
        functions: functions.collect(),
        capabilities: Some(proto::ServerCapabilities {
            plan_destroy: protocol == 6,
            get_provider_schema_optional: protocol == 6,
            move_resource_state: true,
        }),
        ..Default::default()
    }
}

pub(super) fn identities() -> proto::GetIdentitySchemasResponse {
    let schemas = types(Kind::Managed).filter_map(|(name, schema)| {
        let attributes =
            schema.identity.as_ref()?.block.fields().map(|(name, field)| proto::identity_schema::Attribute {
                name: name.to_string(),
                r#type: encode_type(&field.implied_type()).into(),
                required_for_import: true,
                ..Default::default()
            });
        Some((name, proto::IdentitySchema { version: 0, attributes: attributes.collect() }))
    });
    proto::GetIdentitySchemasResponse { schemas: schemas.collect(), diagnostics: Vec::new() }
}

fn block(schema: &Block, protocol: u32) -> proto::Block {
    let mut described = proto::Block::default();
    for (name, field) in schema.fields() {
        match field {
            Field::Attribute(it) => described.attributes.push(attribute(name, it, protocol)),
            Field::Block(nested) => described.blocks.push(proto::NestedBlock {
                name: name.to_string(),
                block: Some(block(&nested.block, protocol)),
                nesting: nesting(nested.nesting),
                ..Default::default()
            }),
        }
    }
    described
}

/// Protocol 5 has no nested attributes, so there they are plain objects.
fn attribute(name: &str, attribute: &Attribute, protocol: u32) -> Bytes {
    let Attribute { required, optional, computed, sensitive, write_only, .. } = *attribute;
    let name = name.to_owned();
    let r#type = encode_type(&attribute.ty.without_optional()).into();
    let common = proto::Attribute { name, r#type, required, optional, computed, sensitive, ..Default::default() };
    let nested_type = attribute.nested.as_ref().map(|nested| proto::NestedType {
        attributes: block(&nested.block, protocol).attributes,
        nesting: nesting(nested.nesting),
    });
    let rest = match protocol {
        5 => proto::AttributeRest5 { write_only, ..Default::default() }.encode_to_vec(),
        _ => proto::AttributeRest6 { nested_type, write_only, ..Default::default() }.encode_to_vec(),
    };
    [common.encode_to_vec(), rest].concat().into()
}

fn nesting(nesting: Nesting) -> i32 {
    i32::from(match nesting {
        Nesting::Single => proto::Nesting::Single,
        Nesting::Group => proto::Nesting::Group,
        Nesting::List => proto::Nesting::List,
        Nesting::Set => proto::Nesting::Set,
        Nesting::Map => proto::Nesting::Map,
    })
}
