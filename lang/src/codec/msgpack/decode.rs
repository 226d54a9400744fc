//! Reads values from MessagePack.

use std::borrow::Cow;

use rmp::Marker;

use super::{REFINED_UNKNOWN, refinement};
use crate::codec::{attribute_position, decoded_map, element_constraint, json, mismatch, next_element_type};
use crate::limits::{self, Budget};
use crate::number::Number;
use crate::types::Type;
use crate::value::{Bound, PathError, Refinements, Step, Value};

type Decoded<T = Value> = Result<T, PathError>;

/// Decodes a value that conforms to `ty`, sharing that type wherever it can.
pub fn decode(bytes: &[u8], ty: &Type) -> Result<Value, PathError> {
    let mut reader = Reader { rest: bytes, budget: Budget::default() };
    let value = reader.value(ty, 0)?;
    if reader.rest.is_empty() { Ok(value) } else { Err(PathError::new("more data follows the value")) }
}

/// One item of the format: a whole scalar, or the head of a container.
enum Token<'a> {
    Nil,
    Bool(bool),
    Number(Number),
    Bytes(&'a [u8]),
    Array(usize),
    Map(usize),
    Extension(i8, &'a [u8]),
}

struct Reader<'a> {
    rest: &'a [u8],
    budget: Budget,
}

impl<'a> Reader<'a> {
    fn value(&mut self, ty: &Type, depth: usize) -> Decoded {
        limits::check_depth(depth)?;
        match (self.token()?, ty) {
            (Token::Array(2), Type::Dynamic) => self.typed_value(depth),
            (Token::Array(length), _) if ty.is_sequence() => self.sequence(ty, length, depth + 1),
            (Token::Map(length), Type::Map(_)) => self.map(ty, length, depth + 1),
            (Token::Map(length), Type::Object(_)) => self.object(ty, length, depth + 1),
            (token, _) => self.scalar(token, ty),
        }
    }

    fn scalar(&mut self, token: Token, ty: &Type) -> Decoded {
        match (token, ty) {
            (Token::Nil, _) => Ok(Value::null(ty.clone())),
            (Token::Extension(REFINED_UNKNOWN, payload), _) if payload.len() > 1 => {
                let value = Reader { rest: payload, budget: Budget::default() }.refined_unknown(ty)?;
                self.budget.spend(value.total_elements(), 0)?;
                Ok(value)
            }
            (Token::Extension(..), _) => Ok(Value::unknown(ty.clone())),
            (Token::Bool(flag), Type::Bool) => Ok(Value::bool(flag)),
            (Token::Number(number), Type::Number) => Ok(Value::number(number)),
            (Token::Bytes(bytes), Type::Number) => {
                Number::parse(&text(bytes)).map(Value::number).map_err(PathError::from)
            }
            (Token::Bytes(bytes), Type::String) => Ok(Value::string(text(bytes))),
            _ => Err(mismatch(ty)),
        }
    }

    fn typed_value(&mut self, depth: usize) -> Decoded {
        let ty = json::decode_type(self.bytes()?)?;
        // A pair adds no level to the value, unless it merely wraps another pair.
        self.value(&ty, depth + usize::from(ty.is_dynamic()))
    }

    fn sequence(&mut self, ty: &Type, length: usize, depth: usize) -> Decoded {
        let mut items = Vec::with_capacity(self.claim(length)?);
        for position in 0..length {
            let item = self.value(next_element_type(ty, position)?, depth);
            items.push(item.map_err(|error| error.inside(Step::index(position)))?);
        }
        Value::from_elements(ty, items)
    }

    fn map(&mut self, ty: &Type, length: usize, depth: usize) -> Decoded {
        let mut entries = Vec::with_capacity(self.claim(length)?);
        for position in 0..length {
            let key = text(self.bytes()?);
            let item = self.value(element_constraint(ty, position), depth).map_err(|e| e.inside(Step::key(&*key)))?;
            entries.push((key.into(), item));
        }
        decoded_map(ty, entries)
    }

    fn object(&mut self, ty: &Type, length: usize, depth: usize) -> Decoded {
        let types = ty.children();
        let mut items = vec![None; self.claim(length)?.max(types.len())];
        for expected in 0..length {
            let name = text(self.bytes()?);
            let position = attribute_position(ty, &name, expected)?;
            items[position] = Some(self.value(&types[position], depth).map_err(|e| e.inside(Step::attribute(name)))?);
        }
        let names = ty.as_object().map(|object| object.names()).unwrap_or_default();
        let missing = |name| PathError::new(format!("attribute {name:?} is required"));
        let items = items.into_iter().zip(names).map(|(item, name)| item.ok_or_else(|| missing(name)));
        Ok(Value::assemble(ty, None, items.collect::<Decoded<_>>()?))
    }

    fn refined_unknown(&mut self, ty: &Type) -> Decoded {
        let malformed = || PathError::new("the refinements of an unknown value are malformed");
        let Token::Map(count) = self.token()? else { return Err(malformed()) };
        let mut range = Refinements::default();
        for _ in 0..count {
            let key = self.value(&Type::Number, 0)?.as_i64().ok_or_else(malformed)?;
            match (key, self.token()?) {
                (refinement::IS_NULL, Token::Bool(true)) => return Ok(Value::null(ty.clone())),
                (refinement::IS_NULL, Token::Bool(false)) => range.not_null = true,
                (refinement::PREFIX, Token::Bytes(prefix)) => range.prefix = text(prefix).into_owned(),
                (refinement::MIN, Token::Array(2)) => range.min = Some(self.bound().ok_or_else(malformed)?),
                (refinement::MAX, Token::Array(2)) => range.max = Some(self.bound().ok_or_else(malformed)?),
                (refinement::MIN_LENGTH, Token::Number(length)) => range.min_length = length.to_usize().unwrap_or(0),
                (refinement::MAX_LENGTH, Token::Number(length)) => range.max_length = length.to_usize(),
                (refinement::IS_NULL..=refinement::MAX_LENGTH, _) => return Err(malformed()),
                // A refinement from a later version: leaving it and the rest out is safe.
                _ => break,
            }
        }
        Ok(Value::refined(ty.clone(), range))
    }

    fn bound(&mut self) -> Option<Bound> {
        let token = self.token().ok().filter(|token| !matches!(token, Token::Extension(..)))?;
        let number = self.scalar(token, &Type::Number).ok()?.as_number()?.clone();
        let Token::Bool(inclusive) = self.token().ok()? else { return None };
        Some(Bound { number, inclusive })
    }

    /// Checks that a container can really be as long as it says.
    fn claim(&mut self, length: usize) -> Decoded<usize> {
        self.budget.spend(length, 0)?;
        if length > self.rest.len() { Err(truncated()) } else { Ok(length) }
    }

    fn bytes(&mut self) -> Decoded<&'a [u8]> {
        match self.token()? {
            Token::Bytes(bytes) => Ok(bytes),
            _ => Err(mismatch(&Type::String)),
        }
    }

    fn token(&mut self) -> Decoded<Token<'a>> {
        let marker = self.take(1)?[0];
        // Markers of one family are consecutive, and each doubles the width of the field that follows.
        let width = |first: Marker| 1usize << (marker - first.to_u8());
        Ok(match Marker::from_u8(marker) {
            Marker::Null => Token::Nil,
            Marker::True => Token::Bool(true),
            Marker::False => Token::Bool(false),
            Marker::FixPos(value) => Token::Number(i64::from(value).into()),
            Marker::FixNeg(value) => Token::Number(i64::from(value).into()),
            Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
                Token::Number(self.unsigned(width(Marker::U8))?.into())
            }
            Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => {
                let unused_bits = 64 - 8 * width(Marker::I8);
                Token::Number(((self.unsigned(width(Marker::I8))? << unused_bits).cast_signed() >> unused_bits).into())
            }
            Marker::F32 => float(f32::from_bits(self.unsigned(4)? as u32).into())?,
            Marker::F64 => float(f64::from_bits(self.unsigned(8)?))?,
            Marker::FixStr(length) => Token::Bytes(self.take(length.into())?),
            Marker::Str8 | Marker::Str16 | Marker::Str32 => self.counted_bytes(width(Marker::Str8))?,
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => self.counted_bytes(width(Marker::Bin8))?,
            Marker::FixArray(length) => Token::Array(length.into()),
            Marker::Array16 | Marker::Array32 => Token::Array(self.length(2 * width(Marker::Array16))?),
            Marker::FixMap(length) => Token::Map(length.into()),
            Marker::Map16 | Marker::Map32 => Token::Map(self.length(2 * width(Marker::Map16))?),
            Marker::FixExt1 | Marker::FixExt2 | Marker::FixExt4 | Marker::FixExt8 | Marker::FixExt16 => {
                self.extension(width(Marker::FixExt1))?
            }
            Marker::Ext8 | Marker::Ext16 | Marker::Ext32 => {
                let length = self.length(width(Marker::Ext8))?;
                self.extension(length)?
            }
            Marker::Reserved => return Err(PathError::new("the data is not valid MessagePack")),
        })
    }

    fn counted_bytes(&mut self, width: usize) -> Decoded<Token<'a>> {
        let length = self.length(width)?;
        self.take(length).map(Token::Bytes)
    }

    fn extension(&mut self, length: usize) -> Decoded<Token<'a>> {
        Ok(Token::Extension(self.take(1)?[0].cast_signed(), self.take(length)?))
    }

    fn length(&mut self, width: usize) -> Decoded<usize> {
        self.unsigned(width).map(|length| length as usize)
    }

    fn unsigned(&mut self, width: usize) -> Decoded<u64> {
        Ok(self.take(width)?.iter().fold(0, |all, byte| all << 8 | u64::from(*byte)))
    }

    fn take(&mut self, length: usize) -> Decoded<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(truncated)
    }
}

fn float(number: f64) -> Decoded<Token<'static>> {
    Number::from_f64(number).map(Token::Number).ok_or_else(|| PathError::new("NaN is not a valid number"))
}

/// Providers written in Go can return any bytes as a string. Refusing them would lose the object that they belong to.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

fn truncated() -> PathError {
    PathError::new("the data ends in the middle of a value")
}
