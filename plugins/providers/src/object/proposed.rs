//! Merges a configuration with what the provider computed earlier, as the starting point of a plan.

use stackwire_hcl::value::Value;

use super::pairing::Candidates;
use super::{NULL, counterpart, element, equal_ignoring_refinements};
use crate::schema::{Block, Field, Nested, Nesting};

/// The configured value wins, except that a computed attribute left null keeps its prior value.
///
/// If that changes nothing the result is `prior` itself, so that later comparisons with it take no time.
pub fn proposed_new(block: &Block, prior: &Value, config: &Value) -> Value {
    let proposed = propose(block, prior, config);
    if proposed == *prior { prior.clone() } else { proposed }
}

/// What stands for a data source or an ephemeral resource that has not been read: its configuration, with the
/// computed attributes unknown.
pub fn planned_unread(block: &Block, config: &Value) -> Value {
    propose(block, &Value::unknown(block.implied_type().clone()), config)
}

fn propose(block: &Block, prior: &Value, config: &Value) -> Value {
    if prior.is_null() || !config.is_container() || !block.holds().computed {
        return config.clone();
    }
    block.object(block.fields().enumerate().map(|(position, (_, field))| {
        let config = element(config, position);
        let prior = match prior.element(position) {
            Some(prior) => prior,
            None => &Value::unknown(field.implied_type()),
        };
        match (field, field.nested()) {
            (Field::Attribute(attribute), nested) if attribute.computed && config.is_null() => {
                let was_configured = attribute.optional && nested.is_some_and(|it| holds_configured(it, prior));
                if was_configured { config.clone() } else { prior.clone() }
            }
            _ if field.is_left_to_provider(config) => prior.clone(),
            (_, Some(nested)) => propose_nested(nested, prior, config),
            (_, None) => config.clone(),
        }
    }))
}

fn propose_nested(nested: &Nested, prior: &Value, config: &Value) -> Value {
    let block = &*nested.block;
    match nested.nesting {
        _ if config.is_empty() || !block.holds().computed => config.clone(),
        Nesting::Single | Nesting::Group => propose(block, prior, config),
        Nesting::List | Nesting::Map => {
            let mut position = 0;
            config.map_elements(|member| {
                let partner = if prior.is_known() { counterpart(config, position, prior) } else { Some(prior) };
                position += 1;
                propose(block, partner.unwrap_or(&NULL), member)
            })
        }
        Nesting::Set => {
            let is_plain = |field: &Field| field.as_attribute().is_some_and(|it| !it.computed && it.nested.is_none());
            let plain = block.fields().enumerate().filter(|(_, (_, field))| is_plain(field));
            let positions: Vec<usize> = plain.map(|(position, _)| position).collect();
            let mut candidates = Candidates::new(prior.elements(), &positions);
            let members = config.elements().iter().map(|member| {
                let partner = candidates.take(member, |candidate| differs_only_in_computed(block, candidate, member));
                propose(block, partner.unwrap_or(&NULL), member)
            });
            Value::set(config.ty().element_type().unwrap_or(block.implied_type()).clone(), members)
        }
    }
}

/// Whether a nested value has a part that only a configuration can have set.
fn holds_configured(nested: &Nested, value: &Value) -> bool {
    nested.objects(value).iter().any(|object| {
        nested.block.fields().zip(object.elements()).any(|((_, field), part)| {
            !part.is_null()
                && (!field.is_computed() || field.nested().is_some_and(|nested| holds_configured(nested, part)))
        })
    })
}

/// Whether `prior` differs from `config` only in computed attributes that `config` leaves null.
fn differs_only_in_computed(block: &Block, prior: &Value, config: &Value) -> bool {
    if !prior.is_container() || equal_ignoring_refinements(prior, config) {
        return true;
    }
    !config.is_null()
        && block.fields().zip(prior.elements()).enumerate().all(|(position, ((_, field), prior))| {
            let config = config.element(position).unwrap_or(config);
            match field.nested() {
                _ if prior == config => true,
                _ if field.as_attribute().is_none() && field.is_left_to_provider(config) => true,
                // Members of inner sets cannot be paired.
                _ if config.ty().is_set() => false,
                None => config.is_null() && field.as_attribute().is_some_and(|attribute| attribute.computed),
                Some(nested) if !nested.nesting.is_collection() => {
                    differs_only_in_computed(&nested.block, prior, config)
                }
                Some(nested) => prior.elements().iter().enumerate().all(|(position, member)| {
                    counterpart(prior, position, config)
                        .is_some_and(|it| differs_only_in_computed(&nested.block, member, it))
                }),
            }
        })
}
