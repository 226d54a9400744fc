//! Reads the MessagePack of a wire value token by token, with no schema.
//!
//! Invariant: nothing is allocated on the word of a length that the input states.

use rmp::Marker;

/// The bytes are not one MessagePack value of the kind that Terraform writes.
#[derive(Debug)]
pub(crate) struct Malformed;

pub(crate) enum Token<'a> {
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

#[derive(Clone)]
pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn token(&mut self) -> Result<Token<'a>, Malformed> {
        Ok(match self.marker()? {
            Marker::Null => Token::Null,
            Marker::True => Token::Bool(true),
            Marker::False => Token::Bool(false),
            Marker::FixPos(n) => Token::Integer(n.into()),
            Marker::FixNeg(n) => Token::Integer(n.into()),
            Marker::U8 => Token::Integer(u8::from_be_bytes(self.array()?).into()),
            Marker::U16 => Token::Integer(u16::from_be_bytes(self.array()?).into()),
            Marker::U32 => Token::Integer(u32::from_be_bytes(self.array()?).into()),
            Marker::U64 => Token::Integer(u64::from_be_bytes(self.array()?).into()),
            Marker::I8 => Token::Integer(i8::from_be_bytes(self.array()?).into()),
            Marker::I16 => Token::Integer(i16::from_be_bytes(self.array()?).into()),
            Marker::I32 => Token::Integer(i32::from_be_bytes(self.array()?).into()),
            Marker::I64 => Token::Integer(i64::from_be_bytes(self.array()?).into()),
            Marker::F32 => Token::Float(f32::from_be_bytes(self.array()?).into()),
            Marker::F64 => Token::Float(f64::from_be_bytes(self.array()?)),
            Marker::FixStr(length) => Token::String(self.take(length.into())?),
            Marker::Str8 => Token::String(self.sized(1)?),
            Marker::Str16 => Token::String(self.sized(2)?),
            Marker::Str32 => Token::String(self.sized(4)?),
            Marker::FixArray(2) => self.type_json()?.map_or(Token::Array(2), Token::Typed),
            Marker::FixArray(length) => Token::Array(length.into()),
            Marker::Array16 => Token::Array(self.length(2)?),
            Marker::Array32 => Token::Array(self.length(4)?),
            Marker::FixMap(length) => Token::Map(length.into()),
            Marker::Map16 => Token::Map(self.length(2)?),
            Marker::Map32 => Token::Map(self.length(4)?),
            Marker::FixExt1 => self.extension(1)?,
            Marker::FixExt2 => self.extension(2)?,
            Marker::FixExt4 => self.extension(4)?,
            Marker::FixExt8 => self.extension(8)?,
            Marker::FixExt16 => self.extension(16)?,
            Marker::Ext8 => self.sized_extension(1)?,
            Marker::Ext16 => self.sized_extension(2)?,
            Marker::Ext32 => self.sized_extension(4)?,
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 | Marker::Reserved => return Err(Malformed),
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
            let inside = match self.token()? {
                Token::Array(length) => length,
                Token::Map(length) => length.saturating_mul(2),
                Token::Typed(_) => 1,
                _ => 0,
            };
            left = (left - 1).saturating_add(inside);
        }
        Ok(())
    }

    /// Binary data appears in one place only: as the type in the pair that wraps a dynamic value.
    fn type_json(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let width = match self.clone().marker()? {
            Marker::Bin8 => 1,
            Marker::Bin16 => 2,
            Marker::Bin32 => 4,
            _ => return Ok(None),
        };
        self.marker()?;
        self.sized(width).map(Some)
    }

    /// Every extension is an unknown. Its payload holds refinements, which are not shown.
    fn extension(&mut self, length: usize) -> Result<Token<'a>, Malformed> {
        self.take(1)?;
        self.take(length)?;
        Ok(Token::Unknown)
    }

    fn sized_extension(&mut self, width: usize) -> Result<Token<'a>, Malformed> {
        let length = self.length(width)?;
        self.extension(length)
    }

    fn marker(&mut self) -> Result<Marker, Malformed> {
        self.array().map(|[byte]| Marker::from_u8(byte))
    }

    fn length(&mut self, width: usize) -> Result<usize, Malformed> {
        Ok(self.take(width)?.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
    }

    fn sized(&mut self, width: usize) -> Result<&'a [u8], Malformed> {
        let length = self.length(width)?;
        self.take(length)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        let taken = self.bytes[self.position..].get(..length).ok_or(Malformed)?;
        self.position += length;
        Ok(taken)
    }
}
