//! One schema with a field of every kind, and values written in the language.

use std::sync::{Arc, LazyLock};

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::{Bindings, EmptyScope, Scope, evaluate};
use stackwire_hcl::functions::{Environment, Phase};
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::{Expr, parse_expression};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};
use stackwire_providers::object::coerce;
use stackwire_providers::schema::{Attribute, Block, Docs, Field, Nested, Nesting};

pub static SCHEMA: LazyLock<Arc<Block>> = LazyLock::new(|| {
    let text = || Attribute::optional(Type::String);
    let members = || -> [(&str, Field); 3] {
        let port = Attribute::optional(Type::Number);
        [("port", port.into()), ("ref", Attribute::computed(Type::String).into()), ("note", text().into())]
    };
    let blocks = |nesting| Nested::new(nesting, Block::new(members()));
    let rule = Block::new(members().into_iter().chain([("inner", blocks(Nesting::List).into())]));
    let login = Block::new([("key", Attribute { sensitive: true, ..text() }.into())]);
    let route = Type::object([("to", Type::String), ("via", Type::String)]);
    Arc::new(Block::new([
        ("id", Attribute::computed(Type::String).into()),
        ("name", text().into()),
        ("old", Attribute { docs: Docs { deprecation: Some("Use name.".into()), ..Docs::default() }, ..text() }.into()),
        ("size", Attribute { computed: true, ..Attribute::optional(Type::Number) }.into()),
        ("tags", Attribute::optional(Type::map(Type::String)).into()),
        ("secrets", Attribute { sensitive: true, ..Attribute::optional(Type::map(Type::String)) }.into()),
        ("password", Attribute { write_only: true, ..text() }.into()),
        ("route", Attribute::optional(Type::list(route)).into()),
        ("spec", Attribute { computed: true, ..Attribute::nested(blocks(Nesting::Single)) }.into()),
        ("rule", Nested { max_items: 3, ..Nested::new(Nesting::List, rule) }.into()),
        ("member", blocks(Nesting::Set).into()),
        ("keyed", blocks(Nesting::Map).into()),
        ("single", blocks(Nesting::Single).into()),
        ("group", blocks(Nesting::Group).into()),
        ("login", Nested::new(Nesting::Set, login).into()),
        ("mixed", Nested::new(Nesting::List, Block::new([("any", Attribute::optional(Type::Dynamic).into())])).into()),
    ]))
});

pub fn environment() -> Environment {
    Environment { phase: Phase::Plan, ..Environment::default() }
}

/// Runs `act` in a scope with the names `unknown` and `secret`, a sensitive list.
pub fn in_scope<T>(act: impl FnOnce(&dyn Scope) -> T) -> T {
    let secret = Value::tuple([Value::int(22)]).with_marks(Marks::SENSITIVE);
    let names = [("unknown".into(), Value::DYNAMIC), ("secret".into(), secret)];
    act(&Bindings { parent: &EmptyScope(&environment()), names: &names })
}

pub fn expression(text: &str) -> Expr {
    parse_expression(&SourceFile::new("test", text), &mut Diagnostics::new())
}

#[track_caller]
pub fn value(text: &str) -> Value {
    let mut diagnostics = Diagnostics::new();
    let value = in_scope(|scope| evaluate(&expression(text), scope, &mut diagnostics));
    assert!(diagnostics.is_empty(), "{diagnostics}");
    value
}

/// An object of [`SCHEMA`] with these attributes.
#[track_caller]
pub fn object(attributes: &str) -> Value {
    coerce(&SCHEMA, &value(&format!("{{ {attributes} }}"))).unwrap()
}

pub fn shown<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
