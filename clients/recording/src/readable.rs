//! Spells out the MessagePack in a message's JSON form, so that a recording can be read, searched and diffed.
//!
//! `"msgpack": BASE64` becomes `"$value": JSON`, in which `{"$unknown": BASE64}` is an unknown and
//! `{"$type": TYPE, "$is": JSON}` a dynamically typed value.
//!
//! Invariant: nothing is lost. A value that would not encode to the same bytes again stays in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmp::encode;
use serde_json::{Value as Json, json};
use stackwire_proto::data::msgpack::{Reader, Token};

const PACKED: &str = "msgpack";
const SPELLED: &str = "$value";
/// Keeps a line within the nesting that JSON parsers accept.
const MAX_DEPTH: usize = 32;

pub(super) fn expand(message: &mut Json) {
    match message {
        Json::Array(items) => items.iter_mut().for_each(expand),
        Json::Object(fields) => match fields.get(PACKED).and_then(Json::as_str).and_then(spelled_out) {
            Some(value) => {
                fields.remove(PACKED);
                fields.insert(SPELLED.to_owned(), value);
            }
            None => fields.values_mut().for_each(expand),
        },
        _ => {}
    }
}

pub(super) fn contract(message: &mut Json) {
    match message {
        Json::Array(items) => items.iter_mut().for_each(contract),
        Json::Object(fields) => match fields.remove(SPELLED) {
            // A value that cannot be packed becomes `[]`, which fails to decode, so its line is reported as damaged.
            Some(value) => drop(fields.insert(PACKED.to_owned(), packed(&value).map_or(json!([]), Json::String))),
            None => fields.values_mut().for_each(contract),
        },
        _ => {}
    }
}

fn spelled_out(base64: &str) -> Option<Json> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let value = unpack(&bytes, &mut Reader::new(&bytes), 0)?;
    // Going through text also catches a number that does not read back as itself.
    let reread: Json = serde_json::from_str(&value.to_string()).ok()?;
    if packed(&reread)? == base64 { Some(value) } else { None }
}

fn packed(value: &Json) -> Option<String> {
    let mut bytes = Vec::new();
    pack(value, &mut bytes)?;
    Some(BASE64_STANDARD.encode(bytes))
}

fn unpack(bytes: &[u8], reader: &mut Reader<'_>, depth: usize) -> Option<Json> {
    if depth > MAX_DEPTH {
        return None;
    }
    let start = reader.position();
    let member = |reader: &mut Reader<'_>| unpack(bytes, reader, depth + 1);
    Some(match reader.token().ok()? {
        Token::Null => Json::Null,
        Token::Bool(value) => value.into(),
        Token::Integer(value) => serde_json::Number::from_i128(value)?.into(),
        Token::Float(value) => serde_json::Number::from_f64(value)?.into(),
        Token::String(text) => str::from_utf8(text).ok()?.into(),
        Token::Unknown => json!({"$unknown": BASE64_STANDARD.encode(&bytes[start..reader.position()])}),
        Token::Typed(ty) => json!({"$type": str::from_utf8(ty).ok()?, "$is": member(reader)?}),
        Token::Array(length) => Json::Array((0..length).map(|_| member(reader)).collect::<Option<_>>()?),
        Token::Map(length) => {
            let entry = |_| Some((reader.key().ok()?.to_owned(), member(reader)?));
            Json::Object((0..length).map(entry).collect::<Option<_>>()?)
        }
    })
}

fn pack(value: &Json, out: &mut Vec<u8>) -> Option<()> {
    match value {
        Json::Null => encode::write_nil(out).ok(),
        Json::Bool(value) => encode::write_bool(out, *value).ok(),
        Json::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(number), _) => encode::write_uint(out, number).ok().map(drop),
            (_, Some(number)) => encode::write_sint(out, number).ok().map(drop),
            _ => encode::write_f64(out, number.as_f64()?).ok(),
        },
        Json::String(text) => encode::write_str(out, text).ok(),
        Json::Array(items) => {
            encode::write_array_len(out, items.len().try_into().ok()?).ok()?;
            items.iter().try_for_each(|item| pack(item, out))
        }
        Json::Object(entries) => {
            if let Some(unknown) = entries.get("$unknown") {
                return BASE64_STANDARD.decode_vec(unknown.as_str()?, out).ok();
            }
            if let Some(ty) = entries.get("$type") {
                encode::write_array_len(out, 2).ok()?;
                encode::write_bin(out, ty.as_str()?.as_bytes()).ok()?;
                return pack(entries.get("$is")?, out);
            }
            encode::write_map_len(out, entries.len().try_into().ok()?).ok()?;
            entries.iter().try_for_each(|(key, value)| encode::write_str(out, key).ok().and_then(|()| pack(value, out)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(bytes: &[u8]) -> Json {
        let original = json!({"values": [{PACKED: BASE64_STANDARD.encode(bytes)}]});
        let mut expanded = original.clone();
        expand(&mut expanded);
        let mut contracted = expanded.clone();
        contract(&mut contracted);
        assert_eq!(contracted, original);
        expanded["values"][0].take()
    }

    #[test]
    fn values_are_spelled_out() {
        assert_eq!(
            round_trip(b"\x83\xa1a\xd4\0\0\xa1b\x92\xc4\x06\"bool\"\xc3\xa1c\x92\xff\xc0"),
            json!({SPELLED: {"a": {"$unknown": "1AAA"}, "b": {"$type": "\"bool\"", "$is": true}, "c": [-1, null]}})
        );
    }

    #[test]
    fn what_would_change_stays_packed() {
        for bytes in
            [&b"\xcd\0\x01"[..], b"\x81\xa5$type\x01", b"\x82\xa1b\x01\xa1a\x02", b"\xc1", b"\xdd\xff\xff\xff\xff"]
        {
            assert!(round_trip(bytes).get(PACKED).is_some(), "{bytes:?}");
        }
    }
}
