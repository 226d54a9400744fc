//! Splits MessagePack into tokens, without copying.
//!
//! Invariant: a length that the input states never causes an allocation.

use rmp::Marker;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("the data ends in the middle of a value")]
    Truncated,
    #[error("the data is not valid MessagePack")]
    ReservedMarker,
}

/// A whole scalar, or the start of a container.
#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    /// Not checked to be UTF-8.
    String(&'a [u8]),
    Binary(&'a [u8]),
    /// This many values follow.
    Array(usize),
    /// This many keys follow, each with its value.
    Map(usize),
    Extension(i8, &'a [u8]),
}

#[derive(Clone)]
pub struct Tokenizer<'a> {
    rest: &'a [u8],
}

impl<'a> Tokenizer<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// How many bytes have not been read yet.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn token(&mut self) -> Result<Token<'a>, TokenError> {
        let marker = self.take(1)?[0];
        // Markers of one family are consecutive, and each doubles the width of the field that follows.
        let width = |first: Marker| 1usize << (marker - first.to_u8());
        Ok(match Marker::from_u8(marker) {
            Marker::Null => Token::Nil,
            Marker::True => Token::Bool(true),
            Marker::False => Token::Bool(false),
            Marker::FixPos(value) => Token::Unsigned(value.into()),
            Marker::FixNeg(value) => Token::Signed(value.into()),
            Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => Token::Unsigned(self.unsigned(width(Marker::U8))?),
            Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => {
                let unused_bits = 64 - 8 * width(Marker::I8);
                Token::Signed((self.unsigned(width(Marker::I8))? << unused_bits).cast_signed() >> unused_bits)
            }
            Marker::F32 => Token::Float(f32::from_bits(self.unsigned(4)? as u32).into()),
            Marker::F64 => Token::Float(f64::from_bits(self.unsigned(8)?)),
            Marker::FixStr(length) => Token::String(self.take(length.into())?),
            Marker::Str8 | Marker::Str16 | Marker::Str32 => Token::String(self.counted_bytes(width(Marker::Str8))?),
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => Token::Binary(self.counted_bytes(width(Marker::Bin8))?),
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
            Marker::Reserved => return Err(TokenError::ReservedMarker),
        })
    }

    #[inline]
    fn counted_bytes(&mut self, width: usize) -> Result<&'a [u8], TokenError> {
        let length = self.length(width)?;
        self.take(length)
    }

    fn extension(&mut self, length: usize) -> Result<Token<'a>, TokenError> {
        Ok(Token::Extension(self.take(1)?[0].cast_signed(), self.take(length)?))
    }

    #[inline]
    fn length(&mut self, width: usize) -> Result<usize, TokenError> {
        self.unsigned(width).map(|length| length as usize)
    }

    #[inline]
    fn unsigned(&mut self, width: usize) -> Result<u64, TokenError> {
        Ok(self.take(width)?.iter().fold(0, |all, byte| all << 8 | u64::from(*byte)))
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], TokenError> {
        self.rest.split_off(..length).ok_or(TokenError::Truncated)
    }
}
