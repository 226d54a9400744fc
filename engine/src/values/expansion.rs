//! `count` and `for_each`: which instances a block has.

use stackwire_addrs::InstanceKey;
use stackwire_config::Repetition;
use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::syntax::Expr;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

use super::Names;
use crate::run::Outcome;

/// The instances of one block, in the order of their keys.
#[derive(Clone, Debug)]
pub(crate) enum Expansion {
    Single,
    Count(usize),
    /// A known map, object or set of strings.
    ForEach(Value),
    /// One wildcard instance stands for those that are not known yet.
    Unknown,
}

/// What `count.index`, `each.key` and `each.value` are for one instance.
#[derive(Clone, Debug)]
pub(crate) struct Each {
    pub key: InstanceKey,
    pub value: Value,
}

impl Each {
    pub const NONE: Each = Each { key: InstanceKey::None, value: Value::DYNAMIC };
    pub const UNKNOWN: Each = Each { key: InstanceKey::Wildcard, value: Value::DYNAMIC };

    /// For an instance that is known only by its key.
    pub fn of(key: &InstanceKey) -> Each {
        Each { key: key.clone(), value: Value::DYNAMIC }
    }

    /// `ty` is the type of the key where it is unknown.
    pub fn key_value(&self, ty: Type) -> Value {
        match &self.key {
            InstanceKey::Int(index) => Value::int(*index),
            InstanceKey::Str(key) => Value::string(key.clone()),
            InstanceKey::None | InstanceKey::Wildcard => Value::unknown_not_null(ty),
        }
    }
}

impl Expansion {
    pub fn is_known(&self) -> bool {
        !matches!(self, Expansion::Unknown)
    }

    pub fn len(&self) -> usize {
        match self {
            Expansion::Single | Expansion::Unknown => 1,
            Expansion::Count(count) => *count,
            Expansion::ForEach(collection) => collection.len(),
        }
    }

    pub fn each(&self, position: usize) -> Each {
        match self {
            Expansion::Single => Each::NONE,
            Expansion::Unknown => Each::UNKNOWN,
            Expansion::Count(_) => Each::of(&InstanceKey::Int(position as i64)),
            Expansion::ForEach(collection) => {
                let value = collection.elements()[position].clone();
                let key = collection.keys().get(position).or(value.as_shared_str()).cloned();
                Each { key: key.map_or(InstanceKey::Wildcard, InstanceKey::Str), value }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Each> + Send {
        (0..self.len()).map(|position| self.each(position))
    }

    /// Whether the key is of the kind that its keys are.
    pub fn could_have(&self, key: &InstanceKey) -> bool {
        matches!((self, key), (Expansion::Count(_), InstanceKey::Int(_)) | (Expansion::ForEach(_), InstanceKey::Str(_)))
    }

    pub fn position(&self, key: &InstanceKey) -> Option<usize> {
        match (self, key) {
            (Expansion::Single, InstanceKey::None) | (Expansion::Unknown, InstanceKey::Wildcard) => Some(0),
            (Expansion::Count(count), InstanceKey::Int(index)) => usize::try_from(*index).ok().filter(|it| it < count),
            (Expansion::ForEach(set), InstanceKey::Str(key)) if set.ty().is_set() => {
                set.elements().binary_search_by(|element| element.as_str().cmp(&Some(key))).ok()
            }
            (Expansion::ForEach(map), InstanceKey::Str(key)) => map.keys().binary_search(key).ok(),
            _ => None,
        }
    }

    pub fn find(&self, key: &InstanceKey) -> Option<Each> {
        self.position(key).map(|position| self.each(position))
    }

    /// The block as a whole, given the value of each instance in order.
    pub fn gather(&self, values: impl IntoIterator<Item = Value>) -> Value {
        let mut values = values.into_iter();
        match self {
            Expansion::Single => values.next().unwrap_or(Value::DYNAMIC),
            Expansion::Count(_) => Value::tuple(values),
            Expansion::ForEach(_) => {
                Value::object(self.iter().zip(values).filter_map(|(each, value)| match each.key {
                    InstanceKey::Str(key) => Some((key, value)),
                    _ => None,
                }))
            }
            Expansion::Unknown => Value::DYNAMIC,
        }
    }
}

pub(crate) async fn expand(scope: &impl Names, repetition: &Repetition) -> Outcome<Expansion> {
    match repetition {
        Repetition::Single => Ok(Expansion::Single),
        Repetition::ForEach(expr) => expand_for_each(scope, Some(expr)).await,
        Repetition::Count(expr) => {
            let count = from_count(&scope.evaluate(expr).await?);
            finish(scope, expr, count.map_err(|problem| Diagnostic::error("Invalid count argument", problem)))
        }
    }
}

pub(crate) async fn expand_for_each(scope: &impl Names, for_each: Option<&Expr>) -> Outcome<Expansion> {
    let Some(expr) = for_each else { return Ok(Expansion::Single) };
    let collection = from_collection(scope.evaluate(expr).await?);
    finish(scope, expr, collection.map_err(|problem| Diagnostic::error("Invalid for_each argument", problem)))
}

fn finish(scope: &impl Names, expr: &Expr, expansion: Result<Expansion, Diagnostic>) -> Outcome<Expansion> {
    scope.recover_with(expansion.map_err(|error| error.at(expr.span())), Expansion::Unknown)
}

fn from_count(value: &Value) -> Result<Expansion, String> {
    let (value, marks) = value.unmark_deep();
    if marks.is_ephemeral() {
        return Err("`count` cannot be ephemeral: the instances must be the same in the plan and the apply.".into());
    }
    let number =
        convert(&value, &Type::Number).map_err(|_| format!("`count` must be a number, not {}.", value.ty()))?;
    match number.as_number() {
        _ if number.is_null() => Err("`count` must be a number, not null.".into()),
        None => Ok(Expansion::Unknown),
        Some(count) if count.is_negative() || !count.is_integer() => {
            Err("`count` must be a whole number, from zero up.".into())
        }
        Some(count) => Ok(Expansion::Count(count.to_usize().unwrap_or(usize::MAX))),
    }
}

fn from_collection(value: Value) -> Result<Expansion, String> {
    let ty = value.ty();
    if value.marks().is_sensitive() {
        let hint = "If they are no secret, wrap it in `nonsensitive`.";
        Err(format!("`for_each` cannot be sensitive, because its keys appear in addresses. {hint}"))
    } else if value.marks().is_ephemeral() {
        Err("`for_each` cannot be ephemeral, because its keys are stored in addresses.".into())
    } else if value.is_null() {
        Err("`for_each` must be a map or a set of strings, not null.".into())
    } else if !(ty.is_dynamic() || ty.is_mapping() || ty.is_set()) {
        let hint = if ty.is_sequence() { " To use a list's elements as keys, wrap it in `toset`." } else { "" };
        Err(format!("`for_each` must be a map or a set of strings, not {ty}.{hint}"))
    } else if !value.is_known() || (ty.is_set() && !value.is_wholly_known()) {
        Ok(Expansion::Unknown)
    } else if ty.is_set() && value.elements().iter().any(Value::is_null) {
        Err("A set given to `for_each` must not contain null.".into())
    } else if ty.is_set() && !value.is_empty() && ty.element_type() != Some(&Type::String) {
        Err(format!("`for_each` must be a map or a set of strings, not {ty}."))
    } else {
        Ok(Expansion::ForEach(value))
    }
}

/// The key in an address such as `web[each.key]`: a wildcard if it is not known yet.
pub(crate) async fn instance_key(scope: &impl Names, key: Option<&Expr>) -> Outcome<InstanceKey> {
    let Some(expr) = key else { return Ok(InstanceKey::None) };
    let value = scope.evaluate(expr).await?;
    let key = match (value.as_shared_str(), value.as_i64()) {
        _ if !value.marks().is_empty() => Err("An instance key cannot be sensitive or ephemeral."),
        _ if !value.is_known() => Ok(InstanceKey::Wildcard),
        (Some(key), _) => Ok(InstanceKey::Str(key.clone())),
        (_, Some(index @ 0..)) => Ok(InstanceKey::Int(index)),
        _ => Err("An instance key must be a string, or a whole number from zero up."),
    };
    let key = key.map_err(|problem| Diagnostic::error("Invalid instance key", problem).at(expr.span()));
    scope.recover_with(key, InstanceKey::Wildcard)
}
