//! Reads values from JSON, either by a type constraint or by the types that the text implies.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reader::{Read, Reader, Token};
use super::types::{LEVELS_PER_DEPTH, read_type};
use crate::codec::{attribute_position, decoded_map, element_constraint, mismatch, next_element_type};
use crate::convert::convert;
use crate::limits;
use crate::number::Number;
use crate::types::Type;
use crate::value::{PathError, Step, Value};

/// Decodes a value that conforms to `ty`. Absent attributes are null, and primitives are converted.
pub fn decode(bytes: &[u8], ty: &Type) -> Result<Value, PathError> {
    let value = Reader::document(bytes, LEVELS_PER_DEPTH, |reader| read_value(reader, ty))?;
    limits::check_depth(value.ty().depth())?;
    Ok(value)
}

/// Decodes any JSON: arrays become tuples, objects objects, and `null` a null without a type.
pub fn decode_implied(bytes: &[u8]) -> Result<Value, PathError> {
    Reader::document(bytes, 1, read_implied)
}

/// As [`decode_implied`], but like Terraform's `jsondecode` it ignores everything from an extra closing bracket on.
pub(crate) fn decode_implied_leniently(bytes: &[u8]) -> Result<Value, PathError> {
    Reader::document(bytes, 1, |reader| read_implied(reader).inspect(|_| reader.stop_at_closing_bracket()))
}

/// The type of what [`decode_implied`] gives.
pub fn implied_type(bytes: &[u8]) -> Result<Type, PathError> {
    decode_implied(bytes).map(|value| value.ty().clone())
}

fn read_value(reader: &mut Reader, ty: &Type) -> Read<Value> {
    match (reader.token()?, ty) {
        (Token::Array, _) if ty.is_sequence() => read_sequence(reader, ty),
        (Token::Object, Type::Map(_)) => read_map(reader, ty),
        (Token::Object, Type::Object(_)) => read_object(reader, ty),
        (Token::Object, Type::Dynamic) => read_typed_value(reader),
        (Token::String(text), Type::String) => Ok(reader.string_value(&text)),
        (token, _) => scalar(token, ty),
    }
}

fn scalar(token: Token, ty: &Type) -> Read<Value> {
    match (token, ty) {
        (Token::Null, _) => Ok(Value::null(ty.clone())),
        (Token::Number(text), Type::Number) => number(text),
        (Token::Number(text), Type::String) => Ok(Value::string(text)),
        (Token::Bool(flag), _) if ty.is_primitive() => convert(&Value::bool(flag), ty),
        (Token::String(text), _) if ty.is_primitive() => convert(&Value::string(text), ty),
        (_, Type::Dynamic) => Err(malformed_typed_value()),
        _ => Err(mismatch(ty)),
    }
}

fn number(text: &str) -> Read<Value> {
    Number::parse(text).map(Value::number).map_err(PathError::from)
}

fn read_sequence(reader: &mut Reader, ty: &Type) -> Read<Value> {
    let mut items = Vec::new();
    while reader.next_element(items.len())? {
        let item = read_value(reader, next_element_type(ty, items.len())?);
        items.push(item.map_err(|error| error.inside(Step::index(items.len())))?);
    }
    Value::from_elements(ty, items)
}

fn read_map(reader: &mut Reader, ty: &Type) -> Read<Value> {
    let mut entries = Vec::new();
    while let Some(key) = reader.next_property(entries.len())? {
        let item = read_value(reader, element_constraint(ty, 0)).map_err(|error| error.inside(Step::key(&*key)))?;
        entries.push((key.into(), item));
    }
    decoded_map(ty, entries)
}

fn read_object(reader: &mut Reader, ty: &Type) -> Read<Value> {
    let types = ty.children();
    let mut items: Vec<Value> = types.iter().cloned().map(Value::null).collect();
    for count in 0.. {
        let Some(name) = reader.next_property(count)? else { break };
        let position = attribute_position(ty, &name, count)?;
        items[position] = read_value(reader, &types[position]).map_err(|error| error.inside(Step::attribute(name)))?;
    }
    Ok(Value::assemble(ty, None, items))
}

/// The value usually comes before its type, so it is skipped and then read again.
fn read_typed_value(reader: &mut Reader) -> Read<Value> {
    let mut ty = None;
    let mut value_offset = None;
    let mut value = None;
    for count in 0.. {
        match reader.next_property(count)?.as_deref() {
            None => break,
            Some("type") if ty.is_none() => ty = Some(read_type(reader)?),
            Some("value") if value_offset.is_none() => {
                value_offset = Some(reader.offset);
                reader.skip()?;
            }
            Some(_) => return Err(malformed_typed_value()),
        }
        if let (Some(ty), Some(offset)) = (&ty, value_offset) {
            let resume = std::mem::replace(&mut reader.offset, offset);
            value = Some(read_value(reader, ty)?);
            reader.offset = resume;
        }
    }
    value.ok_or_else(malformed_typed_value)
}

fn malformed_typed_value() -> PathError {
    PathError::new("a value of any type must be an object with exactly the properties \"value\" and \"type\"")
}

fn read_implied(reader: &mut Reader) -> Read<Value> {
    match reader.token()? {
        Token::Null => Ok(Value::NULL),
        Token::Bool(flag) => Ok(Value::bool(flag)),
        Token::Number(text) => number(text),
        Token::String(text) => Ok(Value::string(text)),
        Token::Array => read_implied_tuple(reader),
        Token::Object => read_implied_object(reader),
    }
}

fn read_implied_tuple(reader: &mut Reader) -> Read<Value> {
    let mut items = Vec::new();
    while reader.next_element(items.len())? {
        items.push(read_implied(reader)?);
    }
    Ok(Value::tuple(items))
}

/// Of two properties with one name the last wins, provided that they have one type.
fn read_implied_object(reader: &mut Reader) -> Read<Value> {
    let mut attributes = BTreeMap::<Arc<str>, Value>::new();
    for count in 0.. {
        let Some(name) = reader.next_property(count)? else { break };
        let item = read_implied(reader)?;
        if attributes.insert(Arc::from(&*name), item.clone()).is_some_and(|earlier| earlier.ty() != item.ty()) {
            return Err(PathError::new(format!("the property {name:?} appears twice, with different types")));
        }
    }
    Ok(Value::object(attributes))
}
