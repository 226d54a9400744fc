//! Reads a provider's schema from its replies.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::codec::json::decode_type;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::types::Type;

use super::method::Protocol;
use super::{convert, proto};
use crate::ProviderDiagnostic;
use crate::schema::{
    Attribute, Block, Capabilities, Docs, Field, IdentitySchema, Kind, Nested, Nesting, Parameter, ProviderSchema,
    Schema, Signature,
};

/// Attributes travel as bytes, so the protobuf decoder's own limit does not reach into them.
const DEEPEST_NESTING: usize = 100;

/// The replies that describe a provider, as they came.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct EncodedSchema {
    pub protocol: Protocol,
    pub schemas: Bytes,
    pub identities: Bytes,
}

type Decoded<T> = Result<T, String>;

impl EncodedSchema {
    /// The schemas of types are left encoded until they are used.
    pub fn decode(&self, address: &ProviderAddr) -> Result<ProviderSchema, Diagnostic> {
        self.try_decode().map_err(|problem| {
            Diagnostic::error("Cannot read provider schema", format!("The schema of {address} is unusable: {problem}"))
        })
    }

    fn try_decode(&self) -> Decoded<ProviderSchema> {
        let reply: proto::GetSchemaResponse = message(self.schemas.clone())?;
        let mut identities: proto::GetIdentitySchemasResponse = message(self.identities.clone())?;
        let diagnostics = convert::diagnostics([reply.diagnostics, identities.diagnostics].concat());
        if let Some(error) = diagnostics.into_iter().find(ProviderDiagnostic::is_error) {
            return Err(format!("{}. {}", error.summary, error.detail));
        }

        let reader = Reader { protocol: self.protocol, depth: 0 };
        let declared = reply.capabilities.unwrap_or_default();
        let capabilities = Capabilities {
            plans_destroys: declared.plan_destroy,
            schema_call_optional: declared.get_provider_schema_optional,
            moves_state: declared.move_resource_state,
        };
        let mut schema = ProviderSchema::new(reader.schema(reply.provider.unwrap_or_default())?, capabilities);
        schema.meta =
            reply.provider_meta.and_then(|meta| meta.block).map(|it| reader.block(it)).transpose()?.map(Arc::new);
        for (name, function) in reply.functions {
            schema.functions.insert(name, Arc::new(signature(function)?));
        }
        for (name, encoded) in reply.resources {
            let identity = identities.schemas.remove(&name);
            schema.insert_lazy(Kind::Managed, name, move || {
                Ok(Schema { identity: identity.map(identity_schema).transpose()?, ..reader.schema(message(encoded)?)? })
            });
        }
        for (kind, types) in [(Kind::Data, reply.data_sources), (Kind::Ephemeral, reply.ephemeral_resources)] {
            for (name, encoded) in types {
                schema.insert_lazy(kind, name, move || reader.schema(message(encoded)?));
            }
        }
        for (name, encoded) in reply.actions {
            let decode = move || reader.schema(message::<proto::ActionSchema>(encoded)?.schema.unwrap_or_default());
            schema.insert_lazy(Kind::Action, name, decode);
        }
        Ok(schema)
    }
}

#[derive(Clone, Copy)]
struct Reader {
    protocol: Protocol,
    depth: usize,
}

impl Reader {
    fn schema(self, schema: proto::Schema) -> Decoded<Schema> {
        Ok(Schema { version: version(schema.version)?, ..Schema::new(self.block(schema.block.unwrap_or_default())?) })
    }

    fn block(self, block: proto::Block) -> Decoded<Block> {
        if self.depth > DEEPEST_NESTING {
            return Err(format!("it is nested more than {DEEPEST_NESTING} deep"));
        }
        let inner = Self { depth: self.depth + 1, ..self };
        let attributes = block.attributes.into_iter().map(|encoded| inner.attribute(encoded));
        let blocks = block.blocks.into_iter().map(|nested| {
            let count = |items: i64| usize::try_from(items).unwrap_or(0);
            let min_items = count(nested.min_items);
            let max_items = count(nested.max_items);
            let computed = self.protocol == Protocol::V6 && nested.block.as_ref().is_some_and(|block| block.computed);
            let blocks = inner.nested(nested.nesting, nested.block.unwrap_or_default())?;
            let is_all_computed = || blocks.block.fields().all(|(_, field)| field.is_computed());
            if computed && (min_items > 0 || blocks.nesting == Nesting::Group || !is_all_computed()) {
                return Err(format!(
                    "the computed block `{}` is required, or has a part that is not computed",
                    nested.name
                ));
            }
            Ok((nested.name, Nested { min_items, max_items, computed, ..blocks }.into()))
        });
        let (names, fields): (Vec<String>, Vec<Field>) = attributes.chain(blocks).collect::<Decoded<_>>()?;
        let mut decoded = Block::new(names.iter().map(String::as_str).zip(fields));
        decoded.docs = docs(block.description, block.description_kind, block.deprecated, block.deprecation_message);
        Ok(decoded)
    }

    fn nested(self, nesting: i32, block: proto::Block) -> Decoded<Nested> {
        let nesting = match proto::Nesting::try_from(nesting).unwrap_or_default() {
            proto::Nesting::Single => Nesting::Single,
            proto::Nesting::Group => Nesting::Group,
            proto::Nesting::List => Nesting::List,
            proto::Nesting::Set => Nesting::Set,
            proto::Nesting::Map => Nesting::Map,
            proto::Nesting::Invalid => return Err(format!("there is no nesting mode {nesting}")),
        };
        Ok(Nested::new(nesting, self.block(block)?))
    }

    fn attribute(self, encoded: Bytes) -> Decoded<(String, Field)> {
        let common: proto::Attribute = message(encoded.clone())?;
        let rest = match self.protocol {
            Protocol::V6 => message(encoded)?,
            Protocol::V5 => {
                let proto::AttributeRest5 { write_only, deprecation_message } = message(encoded)?;
                proto::AttributeRest6 { nested_type: None, write_only, deprecation_message }
            }
        };
        let shape = match rest.nested_type {
            Some(proto::NestedType { attributes, nesting }) => {
                Attribute::nested(self.nested(nesting, proto::Block { attributes, ..Default::default() })?)
            }
            None => Attribute::optional(ty(&common.name, &common.r#type)?),
        };
        let attribute = Attribute {
            required: common.required,
            optional: common.optional,
            computed: common.computed,
            sensitive: common.sensitive,
            write_only: rest.write_only,
            docs: docs(common.description, common.description_kind, common.deprecated, rest.deprecation_message),
            ..shape
        };
        Ok((common.name, attribute.into()))
    }
}

fn identity_schema(schema: proto::IdentitySchema) -> Decoded<IdentitySchema> {
    let fields = schema.attributes.iter().map(|attribute| {
        let shape = if attribute.required_for_import { Attribute::required } else { Attribute::optional };
        let docs = Docs { description: attribute.description.clone(), ..Docs::default() };
        Ok((attribute.name.as_str(), Attribute { docs, ..shape(ty(&attribute.name, &attribute.r#type)?) }.into()))
    });
    let block = Block::new(fields.collect::<Decoded<Vec<_>>>()?);
    Ok(IdentitySchema { version: version(schema.version)?, block: Arc::new(block) })
}

fn signature(function: proto::Function) -> Decoded<Signature> {
    let parameter = |it: proto::function::Parameter| {
        let ty = ty(&it.name, &it.r#type)?;
        Ok(Parameter { name: it.name, ty, allows_null: it.allow_null, allows_unknown: it.allow_unknown })
    };
    Ok(Signature {
        parameters: function.parameters.into_iter().map(parameter).collect::<Decoded<_>>()?,
        variadic: function.variadic_parameter.map(parameter).transpose()?,
        result: ty("return", &function.result.unwrap_or_default().r#type)?,
    })
}

fn docs(description: String, kind: i32, deprecated: bool, why: String) -> Docs {
    let deprecation = if deprecated { Some(why) } else { None };
    Docs { description, is_markdown: kind == proto::TextKind::Markdown as i32, deprecation }
}

fn version(version: i64) -> Decoded<u64> {
    version.try_into().map_err(|_| format!("its version is {version}"))
}

fn ty(name: &str, json: &[u8]) -> Decoded<Type> {
    decode_type(json).map_err(|error| format!("the type of `{name}` is invalid: {error}"))
}

fn message<M: Message + Default>(encoded: Bytes) -> Decoded<M> {
    M::decode(encoded).map_err(|error| error.to_string())
}
