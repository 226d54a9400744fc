//! The arguments of each provisioner and of a connection, and the rules between them.

use std::sync::{Arc, LazyLock};

use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_providers::schema::{Attribute, Block};

pub(super) const LOCAL_EXEC: &str = "local-exec";
pub(super) const REMOTE_EXEC: &str = "remote-exec";
pub(super) const FILE: &str = "file";

/// The schema of a provisioner's own arguments, if there is such a provisioner.
pub fn schema(type_name: &str) -> Option<Arc<Block>> {
    static SCHEMAS: LazyLock<[(&str, Arc<Block>); 3]> = LazyLock::new(|| {
        let strings = || Type::list(Type::String);
        let local = [
            ("interpreter", strings()),
            ("working_dir", Type::String),
            ("environment", Type::map(Type::String)),
            ("quiet", Type::Bool),
        ];
        [
            (LOCAL_EXEC, block(Some("command"), local)),
            (REMOTE_EXEC, block(None, [("inline", strings()), ("script", Type::String), ("scripts", strings())])),
            (FILE, block(Some("destination"), [("source", Type::String), ("content", Type::String)])),
        ]
    });
    SCHEMAS.iter().find(|(name, _)| *name == type_name).map(|(_, schema)| schema.clone())
}

/// Every argument that Terraform knows, so that those we do not support can be refused by name.
pub fn connection_schema() -> Arc<Block> {
    const STRINGS: &str = "type user password timeout script_path target_platform private_key certificate host_key \
        agent_identity proxy_scheme proxy_host proxy_user_name proxy_user_password bastion_host bastion_host_key \
        bastion_user bastion_password bastion_private_key bastion_certificate cacert";
    static SCHEMA: LazyLock<Arc<Block>> = LazyLock::new(|| {
        let strings = STRINGS.split(' ').map(|name| (name, Type::String));
        let numbers = ["port", "proxy_port", "bastion_port"].map(|name| (name, Type::Number));
        let flags = ["agent", "insecure", "https", "use_ntlm"].map(|name| (name, Type::Bool));
        block(Some("host"), strings.chain(numbers).chain(flags))
    });
    SCHEMA.clone()
}

fn block<'a>(required: Option<&'a str>, optional: impl IntoIterator<Item = (&'a str, Type)>) -> Arc<Block> {
    let required = required.map(|name| (name, Attribute::required(Type::String).into()));
    let optional = optional.into_iter().map(|(name, ty)| (name, Attribute::optional(ty).into()));
    Arc::new(Block::new(optional.chain(required)))
}

/// Checks as much of a provisioner's arguments as is known.
pub fn validate(type_name: &str, config: &Value) -> Result<(), String> {
    match type_name {
        LOCAL_EXEC => not_empty(config, "command").and(no_nulls(config, "interpreter")),
        REMOTE_EXEC => exactly_one(config, &["inline", "script", "scripts"])
            .and(no_nulls(config, "inline"))
            .and(no_nulls(config, "scripts")),
        FILE if text(config, "source") == Some("") => not_empty(config, "source"),
        FILE => exactly_one(config, &["source", "content"]).and(not_empty(config, "destination")),
        _ => Err(format!("there is no `{type_name}` provisioner, only `{LOCAL_EXEC}`, `{REMOTE_EXEC}` and `{FILE}`")),
    }
}

fn not_empty(config: &Value, name: &str) -> Result<(), String> {
    match given(config, name) {
        Some(value) if value.as_str() != Some("") => Ok(()),
        _ => Err(format!("`{name}` must not be null or empty")),
    }
}

fn no_nulls(config: &Value, name: &str) -> Result<(), String> {
    match given(config, name) {
        Some(list) if list.elements().iter().any(Value::is_null) => Err(format!("`{name}` must not hold a null")),
        _ => Ok(()),
    }
}

/// An unknown argument may turn out to be null or set, so it causes no error yet.
fn exactly_one(config: &Value, names: &[&str]) -> Result<(), String> {
    let set: Vec<_> = names.iter().filter_map(|name| given(config, name)).collect();
    if set.is_empty() || set.iter().filter(|value| value.is_known()).count() > 1 {
        return Err(format!("exactly one of `{}` must be set", names.join("`, `")));
    }
    Ok(())
}

/// An argument, unless it is null.
pub(super) fn given<'a>(config: &'a Value, name: &str) -> Option<&'a Value> {
    config.get(name).filter(|value| !value.is_null())
}

pub(super) fn text<'a>(config: &'a Value, name: &str) -> Option<&'a str> {
    config.get(name)?.as_str()
}

pub(super) fn texts<'a>(config: &'a Value, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    config.get(name).map_or(&[][..], Value::elements).iter().filter_map(Value::as_str)
}

pub(super) fn flag(config: &Value, name: &str) -> Option<bool> {
    config.get(name)?.as_bool()
}
