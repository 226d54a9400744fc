//! Reads values from MessagePack.

use std::borrow::Cow;

use stackwire_common::msgpack::{Token, TokenError, Tokenizer};

use super::{REFINED_UNKNOWN, refinement};
use crate::codec::{attribute_position, decoded_map, element_constraint, json, mismatch, next_element_type};
use crate::limits::{self, Budget};
use crate::number::Number;
use crate::types::Type;
use crate::value::{Bound, PathError, Refinements, Step, Value};

type Decoded<T = Value> = Result<T, PathError>;

/// Decodes a value that conforms to `ty`, sharing that type wherever it can.
pub fn decode(bytes: &[u8], ty: &Type) -> Result<Value, PathError> {
    let mut reader = Reader { tokens: Tokenizer::new(bytes), budget: Budget::default() };
    let value = reader.value(ty, 0)?;
    if reader.tokens.remaining() == 0 { Ok(value) } else { Err(PathError::new("more data follows the value")) }
}

struct Reader<'a> {
    tokens: Tokenizer<'a>,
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
                let value =
                    Reader { tokens: Tokenizer::new(payload), budget: Budget::default() }.refined_unknown(ty)?;
                self.budget.spend(value.total_elements(), 0)?;
                Ok(value)
            }
            (Token::Extension(..), _) => Ok(Value::unknown(ty.clone())),
            (Token::Bool(flag), Type::Bool) => Ok(Value::bool(flag)),
            (Token::Unsigned(_) | Token::Signed(_) | Token::Float(_), Type::Number) => {
                number(token).map(Value::number).ok_or_else(|| PathError::new("NaN is not a valid number"))
            }
            (Token::String(bytes) | Token::Binary(bytes), Type::Number) => {
                Number::parse(&text(bytes)).map(Value::number).map_err(PathError::from)
            }
            (Token::String(bytes) | Token::Binary(bytes), Type::String) => Ok(Value::string(text(bytes))),
            _ => Err(mismatch(ty)),
        }
    }

    fn typed_value(&mut self, depth: usize) -> Decoded {
        let ty = json::decode_type(self.bytes()?)?;
        // A type-and-value pair counts toward the nesting limit only if it directly wraps another pair.
        self.value(&ty, depth + usize::from(ty.is_dynamic()))
    }

    fn sequence(&mut self, ty: &Type, length: usize, depth: usize) -> Decoded {
        let mut items = Vec::with_capacity(self.check_length(length)?);
        for position in 0..length {
            let item = self.value(next_element_type(ty, position)?, depth);
            items.push(item.map_err(|error| error.inside(Step::index(position)))?);
        }
        Value::from_elements(ty, items)
    }

    fn map(&mut self, ty: &Type, length: usize, depth: usize) -> Decoded {
        let mut entries = Vec::with_capacity(self.check_length(length)?);
        for position in 0..length {
            let key = text(self.bytes()?);
            let item = self.value(element_constraint(ty, position), depth).map_err(|e| e.inside(Step::key(&*key)))?;
            entries.push((key.into(), item));
        }
        decoded_map(ty, entries)
    }

    fn object(&mut self, ty: &Type, length: usize, depth: usize) -> Decoded {
        let types = ty.children();
        let mut items = vec![None; self.check_length(length)?.max(types.len())];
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
                (refinement::PREFIX, Token::String(prefix) | Token::Binary(prefix)) => {
                    range.prefix = text(prefix).into_owned()
                }
                (refinement::MIN, Token::Array(2)) => range.min = Some(self.bound().ok_or_else(malformed)?),
                (refinement::MAX, Token::Array(2)) => range.max = Some(self.bound().ok_or_else(malformed)?),
                (refinement::MIN_LENGTH, token) if let Some(length) = number(token) => {
                    range.min_length = length.to_usize().unwrap_or(0)
                }
                (refinement::MAX_LENGTH, token) if let Some(length) = number(token) => {
                    range.max_length = length.to_usize()
                }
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
    fn check_length(&mut self, length: usize) -> Decoded<usize> {
        self.budget.spend(length, 0)?;
        if length > self.tokens.remaining() { Err(malformed_data(TokenError::Truncated)) } else { Ok(length) }
    }

    fn bytes(&mut self) -> Decoded<&'a [u8]> {
        match self.token()? {
            Token::String(bytes) | Token::Binary(bytes) => Ok(bytes),
            _ => Err(mismatch(&Type::String)),
        }
    }

    fn token(&mut self) -> Decoded<Token<'a>> {
        self.tokens.token().map_err(malformed_data)
    }
}

/// Absent for NaN, and for a token that is not a number.
fn number(token: Token) -> Option<Number> {
    match token {
        Token::Unsigned(number) => Some(number.into()),
        Token::Signed(number) => Some(number.into()),
        Token::Float(number) => Number::from_f64(number),
        _ => None,
    }
}

/// Providers written in Go can return any bytes as a string. Refusing them would lose the object that they belong to.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

fn malformed_data(error: TokenError) -> PathError {
    PathError::new(error.to_string())
}
