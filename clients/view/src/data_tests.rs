use serde_json::{Value as Json, json};
use stackwire_hcl::codec;
use stackwire_hcl::types::Type;
use stackwire_proto::data::*;
use stackwire_proto::terraform1::stacks::attribute_path::Step;
use stackwire_proto::terraform1::stacks::attribute_path::step::Selector;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::planned_change::{ChangeDescription, ResourceInstance};
use stackwire_proto::terraform1::stacks::{AttributePath, DynamicValue, DynamicValueChange};

use crate::diff::Diff;

/// Steps are separated by dots; `*` selects nothing, and the empty path is the whole value.
pub fn path(text: &str) -> AttributePath {
    let selector = |step: &str| match step.parse() {
        Ok(index) => Some(Selector::ElementKeyInt(index)),
        Err(_) => {
            if step == "*" {
                None
            } else {
                Some(Selector::AttributeName(step.to_owned()))
            }
        }
    };
    AttributePath { steps: text.split_terminator('.').map(|step| Step { selector: selector(step) }).collect() }
}

pub fn wire(json: &Json, sensitive: &[&str], typed: bool) -> DynamicValue {
    let value = codec::json::decode_implied(json.to_string().as_bytes()).unwrap();
    let ty = if typed { Type::Dynamic } else { value.ty().clone() };
    let msgpack = codec::msgpack::encode(&value, &ty).unwrap().into();
    DynamicValue { msgpack, sensitive: sensitive.iter().copied().map(path).collect() }
}

fn shown(value: &DynamicValue) -> Json {
    serde_json::to_value(Data::decode(Some(value))).unwrap()
}

fn holds(value: &DynamicValue, secret: &str) -> bool {
    String::from_utf8_lossy(&value.msgpack).contains(secret)
}

#[test]
fn a_type_on_the_wire_tells_numbers_from_strings() {
    let json = json!({"n": [0.1, -3, 2.5], "s": "0.1", "b": true, "z": null});
    assert_eq!(shown(&wire(&json, &[], true)), json);
}

#[test]
fn a_path_that_cannot_be_followed_hides_what_encloses_it() {
    let json = json!({"set": ["hunter2"], "plain": "seen"});
    for sensitive in ["set", "set.*", "set.name"] {
        for typed in [false, true] {
            let mut value = wire(&json, &[sensitive], typed);
            assert_eq!(shown(&value), json!({"set": SENSITIVE, "plain": "seen"}));
            assert!(redact(&mut value));
            assert!(!holds(&value, "hunter2") && holds(&value, "seen"));
        }
    }
}

#[test]
fn a_redacted_change_has_the_same_diff() {
    let old = json!({"same": "hunter2", "changed": {"k": "hunter3"}, "set": null, "loses_mark": "hunter4", "n": 1});
    let new =
        json!({"same": "hunter2", "changed": {"k": "hunter5"}, "set": "hunter6", "loses_mark": "hunter4", "n": 2});
    let old = wire(&old, &["same", "changed", "set", "loses_mark"], false);
    let values = DynamicValueChange { old: Some(old), new: Some(wire(&new, &["same", "changed"], false)) };
    let diff = |values: &DynamicValueChange| {
        Diff::of_resource(&Data::decode(values.old.as_ref()), &Data::decode(values.new.as_ref()), &[])
    };
    let before = diff(&values);
    assert!(!format!("{before:?}").contains("hunter"));

    let resource = ResourceInstance { values: Some(values), ..Default::default() };
    let mut change = ChangeDescription { description: Some(Description::ResourceInstancePlanned(resource)) };
    assert!(redact_planned(&mut change));
    let Some(Description::ResourceInstancePlanned(ResourceInstance { values: Some(values), .. })) = change.description
    else {
        panic!("redaction changed the kind of description");
    };
    assert!(!values.old.iter().chain(&values.new).any(|value| holds(value, "hunter")));
    assert_eq!(diff(&values), before);
}

#[test]
fn the_known_prefix_of_a_secret_is_taken_out() {
    let mut value = DynamicValue { msgpack: b"\xc7\x06\x0c\x81\x02\xa3key".to_vec().into(), sensitive: vec![path("")] };
    redact(&mut value);
    assert!(!holds(&value, "key"));
    assert_eq!(Data::decode(Some(&value)).revealed(), Data::Unknown);
}

#[test]
fn damaged_bytes_never_panic_or_leak() {
    let whole = wire(&json!({"a": [1, {"b": "hunter2"}], "c": 1e300}), &["a.1.b"], true);
    for length in 0..whole.msgpack.len() {
        let mut value = DynamicValue { msgpack: whole.msgpack.slice(..length), ..whole.clone() };
        assert!(!shown(&value).to_string().contains("hunter"));
        redact(&mut value);
        assert!(!holds(&value, "hunter"));
    }
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2_000 {
        let mut bytes = whole.msgpack.to_vec();
        bytes[random.usize(..whole.msgpack.len())] = random.u8(..);
        let mut value = DynamicValue { msgpack: bytes.into(), ..whole.clone() };
        Data::decode(Some(&value));
        assert!(redact(&mut value));
    }
}

#[test]
fn a_secret_that_only_moves_hides_nothing_beside_it() {
    let redacted = |new: Json| {
        let old = Some(wire(&json!(["hunter2", "alice"]), &["0"], true));
        let values = Some(DynamicValueChange { old, new: Some(wire(&new, &["1"], true)) });
        let mut change = stackwire_proto::v1::StoredChange { values, ..Default::default() };
        redact_stored(&mut change);
        change.values.map(|values| [values.old.unwrap(), values.new.unwrap()]).unwrap()
    };
    let [old, new] = redacted(json!(["everyone", "hunter2"]));
    assert!(holds(&old, "alice") && holds(&new, "everyone") && !holds(&old, "hunter") && !holds(&new, "hunter"));
    // Here `alice` may be what the new secret was before it was marked.
    let [old, _] = redacted(json!(["everyone", "hunter3"]));
    assert!(!holds(&old, "alice"));
}
