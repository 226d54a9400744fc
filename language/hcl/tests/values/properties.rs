//! What holds for all values.

use proptest::prelude::*;
use proptest::sample::select;
use stackwire_hcl::codec::{json, msgpack};
use stackwire_hcl::convert::convert;
use stackwire_hcl::functions::{self, CallError, Context, Environment, TemplateRenderer};
use stackwire_hcl::number::Number;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

use crate::strategies::{numbers, partly_unknown, seeded, types, values};

struct Verbatim;

impl TemplateRenderer for Verbatim {
    fn render(&self, _: &str, source: &str, _: &Value) -> Result<Value, String> {
        Ok(source.into())
    }
}

fn call(name: &str, args: &[Value]) -> Result<Value, CallError> {
    let context = Context { environment: &Environment::default(), templates: &Verbatim };
    functions::lookup(name).unwrap().call(args.to_vec(), &context)
}

/// Every function that accepts some of the first of these arguments, with how many and its result.
fn successful_calls(args: &[Value]) -> impl Iterator<Item = (&'static str, usize, Value)> {
    let attempts = functions::names().flat_map(|name| (1..=args.len()).map(move |count| (name, count)));
    attempts.filter_map(|(name, count)| Some((name, count, call(name, &args[..count]).ok()?)))
}

/// Whether nothing that is known of `vague` contradicts `exact`.
fn may_become(vague: &Value, exact: &Value) -> bool {
    if !vague.is_known() {
        return vague.admits(exact) || vague.ty().has_dynamic();
    }
    if vague.is_wholly_known() || !exact.is_known() {
        return vague == exact;
    }
    let mut pairs = vague.elements().iter().zip(exact.elements());
    vague.ty().is_set()
        || (vague.len() == exact.len() && vague.keys() == exact.keys() && pairs.all(|(a, b)| may_become(a, b)))
}

fn has_set_of_unknowns(value: &Value) -> bool {
    (value.ty().is_set() && value.is_known() && !value.is_wholly_known())
        || value.elements().iter().any(has_set_of_unknowns)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn values_survive_messagepack(value in values(), choice: u32) {
        for value in [partly_unknown(&value, choice), value] {
            for ty in [value.ty(), &Type::Dynamic] {
                prop_assert_eq!(&msgpack::decode(&msgpack::encode(&value, ty)?, ty)?, &value);
            }
        }
    }

    #[test]
    fn values_survive_json(value in values()) {
        for ty in [value.ty(), &Type::Dynamic] {
            prop_assert_eq!(&json::decode(&json::encode(&value, ty)?, ty)?, &value);
        }
    }

    #[test]
    fn damaged_bytes_decode_to_the_type_or_fail(value in values(), place: prop::sample::Index, byte: u8) {
        let ty = value.ty();
        for (encoded, decode) in [
            (msgpack::encode(&value, ty)?, msgpack::decode as fn(&[u8], &Type) -> _),
            (json::encode(&value, ty)?, json::decode),
        ] {
            let mut damaged = encoded.clone();
            *place.get_mut(&mut damaged) = byte;
            for bytes in [&damaged, &encoded[..place.index(encoded.len())]] {
                prop_assert!(decode(bytes, ty).ok().is_none_or(|decoded| decoded.ty() == ty));
            }
        }
    }

    #[test]
    fn numbers_read_back_as_they_print(a in numbers(), b in numbers(), float: f64) {
        if let Ok(quotient) = a.divide(&b) {
            prop_assert_eq!(Number::parse(&quotient.to_string())?, quotient);
        }
        if let Some(number) = Number::from_f64(float) {
            prop_assert_eq!(number.to_exact_f64(), Some(float));
        }
    }

    #[test]
    fn conversion_conforms_and_is_idempotent(
        value in values(),
        constraints in prop::collection::vec(types(&[Type::String, Type::Number, Type::Dynamic]), 20),
    ) {
        for wanted in &constraints {
            let Ok(converted) = convert(&value, wanted) else { continue };
            prop_assert!(converted.ty().conforms_to(wanted));
            prop_assert_eq!(&convert(&converted, wanted)?, &converted);
        }
    }

    #[test]
    fn equality_of_unknowns_never_contradicts(a in values(), b in values(), first: u32, second: u32) {
        for b in [&a, &b] {
            let vague = partly_unknown(&a, first).equals(&partly_unknown(b, second));
            prop_assert!(may_become(&vague, &a.equals(b)));
        }
    }

    #[test]
    fn making_an_argument_unknown_never_changes_a_known_result(args in [values(), values(), values()], choice: u32) {
        let vague_args = args.each_ref().map(|arg| partly_unknown(arg, choice));
        for (name, count, exact) in successful_calls(&args) {
            // Like Terraform, `reverse` takes the order of a set for granted.
            if name == "reverse" && has_set_of_unknowns(&vague_args[0]) {
                continue;
            }
            // The type of an unknown `merge` assumes, as in Terraform, that no argument turns out to be null.
            let is_guess = |vague: &Value| name == "merge" && !vague.is_known();
            if let Some(vague) = call(name, &vague_args[..count]).ok().filter(|vague| !is_guess(vague)) {
                prop_assert!(may_become(&vague, &exact), "{name}{:?} is {vague:?}, not {exact:?}", &vague_args[..count]);
            }
        }
    }

    #[test]
    fn no_mark_is_lost(args in [values(), values(), values()], marks in select(&[Marks::SENSITIVE, Marks::EPHEMERAL][..])) {
        for (name, count, plain) in successful_calls(&args) {
            if ["nonsensitive", "issensitive", "ephemeralasnull"].contains(&name) {
                continue;
            }
            // A default that is not used has no bearing on the result.
            for index in (0..count).filter(|index| (name, *index) != ("lookup", 2)) {
                let mut marked_args = args[..count].to_vec();
                marked_args[index] = args[index].clone().with_marks(marks);
                let marked = call(name, &marked_args)?;
                prop_assert!(marked.marks().contains(marks), "{name}, argument {index}");
                prop_assert_eq!(marked.unmark_deep().0, plain.unmark_deep().0);
            }
        }
    }
}
