//! The rules agree with each other on random objects.

use fastrand::Rng;
use stackwire_hcl::value::{Step, Value};
use stackwire_providers::object::*;
use stackwire_providers::schema::{Block, Field, Nested, Nesting};

use crate::fixture::SCHEMA;

/// Attributes of an object, from so few values that members of sets often nearly coincide.
fn attributes(rng: &mut Rng, block: &Block, is_config: bool) -> Value {
    let entries = block.fields().filter_map(|(name, field)| {
        let value = match (field, field.nested()) {
            _ if rng.u8(..3) == 0 => return None,
            (Field::Attribute(attribute), _) if is_config && attribute.is_computed_only() => return None,
            (_, Some(nested)) => members(rng, nested, is_config),
            (field, None) if field.implied_type().is_primitive() => Value::int(rng.i64(0..2)),
            _ => return None,
        };
        Some((name.clone(), value))
    });
    Value::object(entries.collect::<Vec<_>>())
}

fn members(rng: &mut Rng, nested: &Nested, is_config: bool) -> Value {
    let count = rng.usize(..4);
    let mut member = || attributes(rng, &nested.block, is_config);
    match nested.nesting {
        Nesting::Single | Nesting::Group => member(),
        Nesting::List | Nesting::Set => Value::tuple((0..count).map(|_| member())),
        Nesting::Map => Value::object((0..count).map(|key| (key.to_string(), member()))),
    }
}

/// Calls `check` with a prior object and a configuration.
fn for_random_objects(check: impl Fn(&mut Rng, &Value, &Value)) {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let [prior, config] =
            [false, true].map(|is_config| coerce(&SCHEMA, &attributes(rng, &SCHEMA, is_config)).unwrap());
        check(rng, &prior, &config);
    }
}

#[test]
fn a_proposal_is_a_valid_plan_and_proposing_again_changes_nothing() {
    for_random_objects(|_, prior, config| {
        let proposed = proposed_new(&SCHEMA, prior, config);
        assert_eq!(check_shape(&SCHEMA, &proposed), Ok(()));
        assert_eq!(check_plan(&SCHEMA, prior, config, &proposed, &[]), []);
        assert_eq!(proposed_new(&SCHEMA, &proposed, config), proposed, "from {prior} and {config}");
    });
}

#[test]
fn a_value_is_compatible_with_any_less_known_version_of_itself() {
    for_random_objects(|rng, actual, _| {
        let planned =
            actual.transform(|_, part| if rng.u8(..8) == 0 { Value::unknown(part.ty().clone()) } else { part });
        assert_eq!(check_compatible(&SCHEMA, &planned, actual, &[]), [], "from {planned} to {actual}");
    });
}

#[test]
fn known_values_are_compatible_only_if_equal() {
    for_random_objects(|_, prior, config| {
        for (name, part) in config.entries() {
            let changed = prior.with_attribute(name, part.clone());
            assert_eq!(check_compatible(&SCHEMA, prior, &changed, &[]).is_empty(), *prior == changed, "{name}");
        }
    });
}

#[test]
fn ignoring_every_field_gives_the_prior_object() {
    let paths: Vec<_> = SCHEMA.fields().map(|(name, _)| Step::Attribute(name.clone()).into()).collect();
    for_random_objects(|_, prior, config| assert_eq!(ignore_changes(prior, config, &paths), *prior));
}
