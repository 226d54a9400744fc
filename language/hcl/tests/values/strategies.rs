//! Random types and values, from a fixed seed.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use stackwire_hcl::number::Number;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

const KEYS: [&str; 3] = ["a", "b", "é"];

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A type, which is a constraint if `leaves` has [`Type::Dynamic`].
pub fn types(leaves: &'static [Type]) -> impl Strategy<Value = Type> {
    select(leaves).prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(Type::list),
            inner.clone().prop_map(Type::set),
            inner.clone().prop_map(Type::map),
            prop::collection::vec(inner.clone(), 0..3).prop_map(Type::tuple),
            prop::collection::vec((select(&KEYS[..]), inner), 0..3).prop_map(Type::object),
        ]
    })
}

pub fn numbers() -> impl Strategy<Value = Number> {
    let decimal = |(digits, exponent): (i64, i8)| Number::parse(&format!("{digits}e{exponent}")).unwrap();
    prop_oneof![4 => (0..3i64).prop_map(Number::from), 1 => any::<(i64, i8)>().prop_map(decimal)]
}

fn values_of(ty: Type) -> BoxedStrategy<Value> {
    let own = ty.clone();
    let not_null = match &ty {
        Type::Number => numbers().prop_map(Value::from).boxed(),
        Type::Bool => any::<bool>().prop_map(Value::from).boxed(),
        Type::String | Type::Dynamic => {
            select(&["a", "b", "", "1", "true", "<é\n\"😀"][..]).prop_map(Value::from).boxed()
        }
        Type::Map(element) => prop::collection::vec((select(&KEYS[..]), values_of(Type::clone(element))), 0..3)
            .prop_map(move |entries| Value::map(own.children()[0].clone(), entries))
            .boxed(),
        Type::List(element) | Type::Set(element) => prop::collection::vec(values_of(Type::clone(element)), 0..4)
            .prop_map(move |items| Value::from_elements(&own, items).unwrap())
            .boxed(),
        Type::Tuple(_) | Type::Object(_) => Vec::from_iter(ty.children().iter().cloned().map(values_of))
            .prop_map(move |items| Value::from_elements(&own, items).unwrap())
            .boxed(),
    };
    prop_oneof![9 => not_null, 1 => Just(Value::null(ty))].boxed()
}

/// A wholly known value without marks.
pub fn values() -> impl Strategy<Value = Value> {
    types(&[Type::String, Type::String, Type::Number, Type::Bool]).prop_flat_map(values_of)
}

/// The value with the parts that the bits of `choice` pick made unknown.
pub fn partly_unknown(value: &Value, mut choice: u32) -> Value {
    value.transform(|_, part| {
        choice = choice.rotate_right(2);
        if choice & 3 == 0 { Value::unknown(part.ty().clone()) } else { part }
    })
}
