//! `ignore_changes`: copies prior values into a configuration, so that the provider sees no change in them.
//!
//! Invariant: the values may have marks, and a prior value that is kept is as sensitive as it was.

use std::sync::Arc;

use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, Step, Value};

use super::normalize::null_attributes;
use crate::schema::{Attribute, Block};

/// `ignore_changes = all`: the prior object as a configuration could have written it.
///
/// A legacy SDK provider's plan is not passed through this: the prior object itself takes its place.
pub fn ignore_all_changes(block: &Block, prior: &Value, config: &Value) -> Value {
    if prior.is_null() || config.is_null() {
        return config.clone();
    }
    null_attributes(block, prior, Attribute::is_computed_only)
}

/// `config` with the prior value at each path, as [`check_ignored_path`](super::check_ignored_path) gives them.
/// It serves for a legacy SDK provider's plan too, in the place of `config`.
///
/// As in Terraform, a path that either value lacks does nothing, except for its last step if that is a map's key;
/// so does a path that says `.name` of a map, and one that ends at a map which is not known yet.
pub fn ignore_changes(prior: &Value, config: &Value, paths: &[Path]) -> Value {
    paths.iter().fold(config.clone(), |config, path| restore(prior, &config, path.steps()).unwrap_or(config))
}

/// `None` if nothing changes.
fn restore(prior: &Value, config: &Value, steps: &[Step]) -> Option<Value> {
    let is_map = matches!(config.ty(), Type::Map(_));
    match steps {
        _ if prior == config || (is_map && !config.is_known()) => None,
        [Step::Key(key)] if is_map => restore_key(prior, config, key),
        [] | [Step::Key(_)] => Some(prior.clone()),
        [step, rest @ ..] => {
            let position = position_in(config, step)?;
            let restored =
                restore(&prior_part(prior, config, position_in(prior, step))?, config.element(position)?, rest)?;
            if config.ty().is_collection() && config.len() > 1 && Some(restored.ty()) != config.ty().element_type() {
                return None;
            }
            let mut positions = 0..;
            let replace = |part: &Value| if positions.next() == Some(position) { &restored } else { part }.clone();
            Some(config.map_elements(replace))
        }
    }
}

/// An element of `prior`, with the marks that it would lose by moving into `config`.
fn prior_part(prior: &Value, config: &Value, position: Option<usize>) -> Option<Value> {
    Some(prior.element(position?)?.clone().with_marks(prior.marks().without(config.marks())))
}

fn position_in(container: &Value, step: &Step) -> Option<usize> {
    match (step, container.ty()) {
        (Step::Attribute(_), Type::Object(_))
        | (Step::Key(_), Type::Map(_))
        | (Step::Index(_), Type::List(_) | Type::Tuple(_)) => container.position_of(step),
        _ => None,
    }
}

fn restore_key(prior: &Value, config: &Value, key: &Arc<str>) -> Option<Value> {
    let element = config.ty().element_type()?;
    let kept = prior_part(prior, config, prior.position_of(&Step::Key(key.clone())));
    if kept.as_ref() == config.get(key) || kept.as_ref().is_some_and(|kept| !kept.ty().conforms_to(element)) {
        return None;
    }
    let others = config.entries().filter(|(other, _)| *other != key).map(|(key, value)| (key.clone(), value.clone()));
    Some(Value::map(element.clone(), others.chain(kept.map(|kept| (key.clone(), kept)))).with_marks(config.marks()))
}
