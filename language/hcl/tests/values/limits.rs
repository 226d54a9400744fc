//! Too much is refused before memory is spent on it.

use stackwire_hcl::codec::{json, msgpack};
use stackwire_hcl::limits::{self, LimitError, MAX_DEPTH};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

use crate::support::{run, with_deep_stack};

fn nested(depth: usize) -> Value {
    (0..depth).fold(Value::int(1), |inner, _| Value::tuple([inner]))
}

#[test]
fn a_shared_subtree_counts_each_time() {
    let doubled = |leaf: Value, times| (0..times).fold(leaf, |half: Value, _| Value::tuple([half.clone(), half]));
    assert_eq!(limits::check(&doubled(Value::int(1), 20)), Ok(()));
    assert_eq!(limits::check(&doubled(Value::int(1), 80)), Err(LimitError::Elements));
    assert_eq!(limits::check(&doubled("x".repeat(1 << 10).into(), 17)), Err(LimitError::Bytes));
    assert_eq!(limits::check(&doubled(run("1e9999").unwrap(), 17)), Err(LimitError::Bytes));
}

#[test]
fn functions_refuse_to_build_too_much() {
    for source in [
        "setproduct(range(1000), range(1000), range(1000))",
        "range(1e15)",
        r#"indent(1e15, "a\nb")"#,
        r#"indent(1e6, replace(format("%1000s", ""), " ", "\n"))"#,
        r#"format("%99999999999999999999s", "")"#,
        r#"format("%.999999999f", 1)"#,
        r#"replace(format("%10000s", ""), " ", format("%10000s", ""))"#,
        r#"replace(format("%100s", ""), "/ /", format("%1000000s", ""))"#,
        r#"join(format("%1000000s", ""), range(1000))"#,
        r#"tonumber("1e10001")"#,
        r#"tonumber("1e-99999999999")"#,
        r#"jsondecode("1e999999999")"#,
        r#"parseint(format("1%050000d", 0), 10)"#,
        "1e9999 * 1e9999",
        r#"yamldecode("a0: &a0 [x]\n%{ for i in range(40) }a${i + 1}: &a${i + 1} [*a${i}, *a${i}]\n%{ endfor }")"#,
    ] {
        assert!(run(source).is_err_and(|message| message.contains("limit")), "{source}");
    }
}

#[test]
fn the_deepest_value_survives_both_codecs() {
    with_deep_stack(|| {
        let deepest = nested(MAX_DEPTH);
        let through_messagepack = msgpack::decode(&msgpack::encode(&deepest, &Type::Dynamic).unwrap(), &Type::Dynamic);
        let through_json = json::decode(&json::encode(&deepest, &Type::Dynamic).unwrap(), &Type::Dynamic);
        assert!(through_messagepack.unwrap() == deepest && through_json.unwrap() == deepest);
        assert_eq!(limits::check(&nested(MAX_DEPTH + 1)), Err(LimitError::Depth));
    });
}

#[test]
fn deeper_input_is_refused() {
    with_deep_stack(|| {
        let errors = [
            json::decode_implied("[".repeat(100_000).as_bytes()).err(),
            json::decode_type(r#"["list","#.repeat(100_000).as_bytes()).err(),
            msgpack::decode(&b"\x92\xc4\x09\"dynamic\"".repeat(100_000), &Type::Dynamic).err(),
        ];
        for (number, error) in errors.into_iter().enumerate() {
            assert_eq!(error.and_then(|error| error.limit), Some(LimitError::Depth), "input {number}");
        }
        let yaml = run(r#"yamldecode(replace(format("%5000s", ""), " ", "- "))"#);
        assert!(yaml.is_err_and(|message| message.contains("limit")));
    });
}
