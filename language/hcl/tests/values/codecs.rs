//! The exact bytes of MessagePack and JSON, and what is refused.

use stackwire_hcl::codec::{json, msgpack};
use stackwire_hcl::types::Type;

use crate::support::{assert_outcome, rows, ty, value};

fn from_hex(hex: &str) -> Vec<u8> {
    hex.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

#[test]
fn messagepack_has_terraforms_bytes() {
    for (source, hex) in rows(
        r#"
        [1, -1, 200, -200] => 94 01 ff cc c8 d1 ff 38
        [1.5, 1 / 0] => 92 cb 3f f8 00 00 00 00 00 00 cb 7f f0 00 00 00 00 00 00
        0.1 => a3 30 2e 31
        { b = null, a = true } => 82 a1 61 c3 a1 62 c0
        text => d4 00 00
        "a-${text}" => c7 07 0c 82 01 c2 02 a2 61 2d
        anything ? 1 : 2 => c7 0b 0c 83 01 c2 03 92 01 c3 04 92 02 c3
        "#,
    ) {
        let value = value(source);
        assert_eq!(msgpack::encode(&value, value.ty()), Ok(from_hex(hex)), "{source}");
        assert_eq!(msgpack::decode(&from_hex(hex), value.ty()), Ok(value), "{source}");
    }
    assert_eq!(msgpack::encode(&value("1"), &Type::Dynamic).unwrap(), b"\x92\xc4\x08\"number\"\x01");
}

#[test]
fn malformed_messagepack_is_refused_with_its_place() {
    for (input, expected) in rows(
        r#"
        92 01 a1 78 as list(number) => error: at [1]: a number is required
        81 a1 62 01 as object({a = number}) => error: at .b: no such attribute
        80 as object({a = number}) => error: attribute "a" is required
        92 01 01 as tuple([number]) => error: tuple of length 1
        dc ff ff as list(number) => error: ends in the middle
        dd ff ff ff ff as list(number) => error: limit
        db ff ff ff ff as string => error: ends in the middle
        cb 7f f8 00 00 00 00 00 00 as number => error: NaN
        01 01 as number => error: more data
        c7 03 0c 81 63 00 as string => unknown(string)
        "#,
    ) {
        let (hex, wanted) = input.split_once(" as ").unwrap();
        assert_outcome(input, msgpack::decode(&from_hex(hex), &ty(wanted)), expected);
    }
}

#[test]
fn json_has_terraforms_bytes() {
    let value = value(r#"{ a = "<é\n", b = [1e21], c = null }"#);
    let ty = ty("object({a = string, b = any, c = any})");
    let text = r#"{"a":"\u003cé\n","b":{"value":[1000000000000000000000],"type":["tuple",["number"]]},"c":null}"#;
    assert_eq!(json::encode(&value, &ty).unwrap(), text.as_bytes());
    assert_eq!(json::decode(text.as_bytes(), &ty), Ok(value));
}

#[test]
fn json_is_read_as_leniently_as_stored_state_needs() {
    for (input, expected) in rows(
        r#"
        {"a": 1.50} as object({a = string, b = bool}) => {a = "1.50", b = null(bool)}
        ["2", 1] as set(number) => toset([1, 2])
        {"type": ["tuple", null], "value": []} as any => []
        {"b": 1} as object({a = number}) => error: at .b: no such attribute
        {"value": 1} as any => error: "value" and "type"
        [1 2] as list(number) => error: line 1, column 4
        {}} as map(string) => error: nothing more
        "#,
    ) {
        let (text, wanted) = input.split_once(" as ").unwrap();
        assert_outcome(input, json::decode(text.as_bytes(), &ty(wanted)), expected);
    }
}

#[test]
fn types_have_a_json_form() {
    let ty = ty("object({a = optional(list(any)), b = tuple([bool, map(number)])})");
    let text = br#"["object",{"a":["list","dynamic"],"b":["tuple",["bool",["map","number"]]]},["a"]]"#;
    assert_eq!(json::encode_type(&ty), text);
    assert_eq!(json::decode_type(text), Ok(ty));
    assert_eq!(json::implied_type(br#"{"a": [1, null]}"#).unwrap().to_string(), "object({a = tuple([number, any])})");
}

#[test]
fn what_a_format_cannot_hold_is_refused() {
    let failure =
        |encode: fn(_: &_, _: &_) -> Result<Vec<u8>, _>, source| encode(&value(source), &Type::Dynamic).unwrap_err();
    assert_eq!(failure(msgpack::encode, "{ a = [token] }").path.to_string(), ".a[0]");
    assert_eq!(failure(json::encode, "{ a = secret }").path.to_string(), ".a");
    assert_eq!(failure(json::encode, "[1, text]").path.to_string(), "[1]");
}
