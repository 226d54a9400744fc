//! The JSON form of types: `"string"`, `["list", T]`, `["tuple", [T…]]` and `["object", {name: T}, [optional…]]`.

use std::collections::HashSet;

use super::encode::push_string;
use super::reader::{Read, Reader, Token};
use crate::limits;
use crate::types::Type;
use crate::value::PathError;

/// An object or tuple type takes two levels of JSON, and so does a value together with its type.
pub(super) const LEVELS_PER_DEPTH: usize = 2;

pub fn encode_type(ty: &Type) -> Vec<u8> {
    let mut out = String::new();
    push_type(ty, &mut out);
    out.into_bytes()
}

pub fn decode_type(bytes: &[u8]) -> Result<Type, PathError> {
    let ty = Reader::document(bytes, LEVELS_PER_DEPTH, read_type)?;
    limits::check_depth(ty.depth())?;
    Ok(ty)
}

pub(super) fn push_type(ty: &Type, out: &mut String) {
    if ty.is_primitive() || ty.is_dynamic() {
        return push_string(if ty.is_dynamic() { "dynamic" } else { ty.keyword() }, out);
    }
    out.push('[');
    push_string(ty.keyword(), out);
    match ty {
        Type::Tuple(elements) => push_group(",[", elements.iter(), ']', out, push_type),
        Type::Object(object) => {
            push_group(",{", object.iter(), '}', out, |(name, ty), out| {
                push_string(name, out);
                out.push(':');
                push_type(ty, out);
            });
            let mut optional =
                object.names().iter().enumerate().filter(|(at, _)| object.is_optional_at(*at)).peekable();
            if optional.peek().is_some() {
                push_group(",[", optional, ']', out, |(_, name), out| push_string(name, out));
            }
        }
        _ => {
            out.push(',');
            ty.children().iter().for_each(|element| push_type(element, out));
        }
    }
    out.push(']');
}

fn push_group<T>(open: &str, items: impl Iterator<Item = T>, close: char, out: &mut String, push: fn(T, &mut String)) {
    out.push_str(open);
    for (position, item) in items.enumerate() {
        if position > 0 {
            out.push(',');
        }
        push(item, out);
    }
    out.push(close);
}

pub(super) fn read_type(reader: &mut Reader) -> Read<Type> {
    match reader.token()? {
        Token::String(name) if name == "string" => Ok(Type::String),
        Token::String(name) if name == "number" => Ok(Type::Number),
        Token::String(name) if name == "bool" => Ok(Type::Bool),
        Token::String(name) if name == "dynamic" => Ok(Type::Dynamic),
        Token::Array if reader.next_element(0)? => read_container_type(reader),
        _ => Err(reader.expected("a type")),
    }
}

fn read_container_type(reader: &mut Reader) -> Read<Type> {
    let (Token::String(kind), true) = (reader.token()?, reader.next_element(1)?) else {
        return Err(reader.expected("a kind of type and its argument"));
    };
    let ty = match &*kind {
        "list" => Type::list(read_type(reader)?),
        "set" => Type::set(read_type(reader)?),
        "map" => Type::map(read_type(reader)?),
        "tuple" => Type::tuple(read_array(reader, read_type)?),
        "object" => return read_object_type(reader),
        _ => return Err(reader.expected("a type")),
    };
    end_of_type(reader, ty)
}

fn read_object_type(reader: &mut Reader) -> Read<Type> {
    let Token::Object = reader.token()? else { return Err(reader.expected("the attributes of an object type")) };
    let mut attributes = Vec::new();
    while let Some(name) = reader.next_property(attributes.len())? {
        attributes.push((name, read_type(reader)?));
    }
    if !reader.next_element(2)? {
        return Ok(Type::object(attributes));
    }
    let read_name = |reader: &mut Reader| match reader.token()? {
        Token::String(name) => Ok(name.into_owned()),
        _ => Err(reader.expected("the name of an optional attribute")),
    };
    let optional: HashSet<String> = read_array(reader, read_name)?.into_iter().collect();
    let attributes = attributes.iter().map(|(name, ty)| (&**name, ty.clone(), optional.contains(&**name)));
    end_of_type(reader, Type::object_with_optional(attributes))
}

fn read_array<T>(reader: &mut Reader, read: fn(&mut Reader) -> Read<T>) -> Read<Vec<T>> {
    let mut items = Vec::new();
    match reader.token()? {
        Token::Array => {}
        // Go sometimes writes an empty array as `null`.
        Token::Null => return Ok(items),
        _ => return Err(reader.expected("an array")),
    }
    while reader.next_element(items.len())? {
        items.push(read(reader)?);
    }
    Ok(items)
}

fn end_of_type(reader: &mut Reader, ty: Type) -> Read<Type> {
    if reader.next_element(2)? { Err(reader.expected("the end of the type")) } else { Ok(ty) }
}
