//! The provider's schema.

use std::sync::{Arc, LazyLock};

use stackwire_hcl::types::Type;
use stackwire_providers::schema::{
    Attribute, Block, Capabilities, Field, IdentitySchema, Kind, Nested, Nesting, ProviderSchema, Schema, Signature,
};

pub(crate) const OBJECT: &str = "lab_object";
pub(crate) const LEGACY: &str = "lab_legacy";
pub(crate) const ECHO: &str = "lab_echo";

pub(crate) static SCHEMA: LazyLock<Arc<ProviderSchema>> = LazyLock::new(|| {
    let settings =
        Block::new([("region", optional(Type::String)), ("token", secret(Attribute::optional(Type::String)))]);
    let capabilities = Capabilities { plans_destroys: true, schema_call_optional: true, moves_state: true };
    let mut schema = ProviderSchema::new(Schema::new(settings), capabilities);

    let identity = IdentitySchema { version: 0, block: Arc::new(Block::new([("id", required(Type::String))])) };
    schema.insert(Kind::Managed, OBJECT, Schema { identity: Some(identity), ..Schema::new(object()) });
    schema.insert(Kind::Managed, "lab_item", Schema { version: 2, ..Schema::new(named([])) });
    schema.insert(Kind::Managed, LEGACY, Schema::new(named([])));
    schema.insert(Kind::Data, "lab_lookup", Schema::new(named([("value", computed(Type::String))])));
    let echo = Block::new([("input", optional(Type::Dynamic)), ("output", computed(Type::Dynamic))]);
    schema.insert(Kind::Data, ECHO, Schema::new(echo));
    let token = secret(Attribute::computed(Type::String));
    let lease = Block::new([("name", required(Type::String)), ("ttl", optional(Type::Number)), ("token", token)]);
    schema.insert(Kind::Ephemeral, "lab_lease", Schema::new(lease));
    schema.insert(Kind::Action, "lab_notify", Schema::new(Block::new([("message", required(Type::String))])));
    for (name, ty) in [("echo", Type::Dynamic), ("shout", Type::String)] {
        schema.functions.insert(name.to_owned(), Arc::new(Signature::unary("value", ty.clone(), ty)));
    }
    Arc::new(schema)
});

/// The block of a type that the provider is known to have.
pub(crate) fn block(kind: Kind, type_name: &str) -> &'static Block {
    &SCHEMA.get(kind, type_name).expect("the engine asks only about types in the schema").block
}

fn object() -> Block {
    let rule = Block::new([
        ("port", required(Type::Number)),
        ("note", optional(Type::String)),
        ("ref", computed(Type::String)),
    ]);
    let label = Block::new([("key", required(Type::String)), ("text", optional(Type::String))]);
    let spec = Block::new([("cpu", defaulted(Type::Number)), ("memory", optional(Type::Number))]);
    named([
        ("zone", optional(Type::String)),
        ("api", optional(Type::String)),
        ("needs", optional(Type::list(Type::String))),
        ("tags", optional(Type::map(Type::String))),
        ("data", optional(Type::Dynamic)),
        ("secret", secret(Attribute::optional(Type::String))),
        ("password", Attribute { write_only: true, ..Attribute::optional(Type::String) }.into()),
        ("size", defaulted(Type::Number)),
        ("region", computed(Type::String)),
        ("revision", computed(Type::Number)),
        ("spec", Attribute::nested(Nested::new(Nesting::Single, spec)).into()),
        ("rule", Nested::new(Nesting::List, rule).into()),
        ("label", Nested::new(Nesting::Set, label).into()),
    ])
}

/// A block with `id`, `name` and `value`, and these fields too or instead.
fn named<const N: usize>(more: [(&str, Field); N]) -> Block {
    let common = [("id", computed(Type::String)), ("name", required(Type::String)), ("value", optional(Type::String))];
    Block::new(common.into_iter().chain(more))
}

fn optional(ty: Type) -> Field {
    Attribute::optional(ty).into()
}

fn required(ty: Type) -> Field {
    Attribute::required(ty).into()
}

fn computed(ty: Type) -> Field {
    Attribute::computed(ty).into()
}

fn defaulted(ty: Type) -> Field {
    Attribute { computed: true, ..Attribute::optional(ty) }.into()
}

fn secret(attribute: Attribute) -> Field {
    Attribute { sensitive: true, ..attribute }.into()
}
