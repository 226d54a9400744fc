//! Reads the MessagePack of a wire value with no schema: its unknowns, and the pairs that carry a type.

use stackwire_common::msgpack::{self, TokenError, Tokenizer};

/// The bytes are not one MessagePack value of the kind that Terraform writes.
#[derive(Debug)]
pub struct Malformed;

impl From<TokenError> for Malformed {
    fn from(_: TokenError) -> Self {
        Self
    }
}

pub enum Token<'a> {
    Null,
    Unknown,
    Bool(bool),
    Integer(i128),
    Float(f64),
    String(&'a [u8]),
    /// This many values follow.
    Array(usize),
    /// This many keys follow, each with its value.
    Map(usize),
    /// One value follows, whose type is this JSON.
    Typed(&'a [u8]),
}

impl Token<'_> {
    /// How many values and keys follow as its members.
    pub fn members(&self) -> usize {
        match self {
            Self::Array(length) => *length,
            Self::Map(length) => length.saturating_mul(2),
            Self::Typed(_) => 1,
            _ => 0,
        }
    }
}

#[derive(Clone)]
pub struct Reader<'a> {
    tokens: Tokenizer<'a>,
    length: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { tokens: Tokenizer::new(bytes), length: bytes.len() }
    }

    pub fn position(&self) -> usize {
        self.length - self.tokens.remaining()
    }

    pub fn token(&mut self) -> Result<Token<'a>, Malformed> {
        Ok(match self.tokens.token()? {
            msgpack::Token::Nil => Token::Null,
            msgpack::Token::Bool(value) => Token::Bool(value),
            msgpack::Token::Unsigned(number) => Token::Integer(number.into()),
            msgpack::Token::Signed(number) => Token::Integer(number.into()),
            msgpack::Token::Float(number) => Token::Float(number),
            msgpack::Token::String(bytes) => Token::String(bytes),
            msgpack::Token::Array(2) => self.type_json()?.map_or(Token::Array(2), Token::Typed),
            msgpack::Token::Array(length) => Token::Array(length),
            msgpack::Token::Map(length) => Token::Map(length),
            // The payload holds refinements, which are not shown.
            msgpack::Token::Extension(..) => Token::Unknown,
            msgpack::Token::Binary(_) => return Err(Malformed),
        })
    }

    pub fn key(&mut self) -> Result<&'a str, Malformed> {
        match self.token()? {
            Token::String(bytes) => str::from_utf8(bytes).map_err(|_| Malformed),
            _ => Err(Malformed),
        }
    }

    /// Passes over one whole value.
    pub fn skip(&mut self) -> Result<(), Malformed> {
        let mut left = 1_usize;
        while left > 0 {
            left = (left - 1).saturating_add(self.token()?.members());
        }
        Ok(())
    }

    /// Binary data appears in one place only: as the type in the pair that wraps a dynamic value.
    fn type_json(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let mut ahead = self.tokens.clone();
        let msgpack::Token::Binary(json) = ahead.token()? else { return Ok(None) };
        self.tokens = ahead;
        Ok(Some(json))
    }
}
