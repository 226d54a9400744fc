//! Takes secrets out of the unmarked parts of wire values, wherever a search finds them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::{BARE_UNKNOWN, CHANGED, Malformed, Reader, SENSITIVE, Token, is_placeholder};
use crate::terraform1::stacks::attribute_path::step::Selector;
use crate::terraform1::stacks::{AttributePath, DynamicValue};

/// Gives the places of the secrets in a text, in order and apart.
pub type Find<'a> = &'a dyn Fn(&str) -> Vec<Range<usize>>;

/// The text with a placeholder for each of those places.
pub fn mask_text(text: &str, places: &[Range<usize>]) -> String {
    replace(text, places, |_| SENSITIVE.into())
}

fn replace(text: &str, places: &[Range<usize>], mut placeholder: impl FnMut(&str) -> Cow<'static, str>) -> String {
    let mut masked = String::new();
    let mut copied = 0;
    for place in places {
        masked.extend([&text[copied..place.start], &placeholder(&text[place.clone()])]);
        copied = place.end;
    }
    masked + &text[copied..]
}

/// Gives each secret in one thing a placeholder of its own, so that keys stay apart and every change still shows.
pub struct Masking<'a> {
    find: Find<'a>,
    placeholders: HashMap<String, Cow<'static, str>>,
    /// How many secrets the first value that had any has had, once a later value is being masked.
    of_first: usize,
}

impl<'a> Masking<'a> {
    pub fn new(find: Find<'a>) -> Self {
        Self { find, placeholders: HashMap::new(), of_first: 0 }
    }

    /// Masks successive values of the thing. Says whether that changed any.
    pub fn series(&mut self, values: Vec<&mut DynamicValue>) -> bool {
        let mut has_changed = false;
        for value in values.into_iter().filter(|value| !value.msgpack.is_empty()) {
            let has_schema_keys = matches!(Reader::new(&value.msgpack).token(), Ok(Token::Map(_)));
            let masked = self.value(&value.msgpack).unwrap_or_else(|Malformed| Some(BARE_UNKNOWN.to_vec()));
            if let Some(masked) = masked {
                value.msgpack = masked.into();
                has_changed = true;
            }
            has_changed |= self.paths(&mut value.sensitive, has_schema_keys);
            if self.of_first == 0 {
                self.of_first = self.placeholders.len();
            }
        }
        has_changed
    }

    /// Absent if the text holds no secret.
    pub fn text(&mut self, text: &str) -> Option<String> {
        let places = if is_placeholder(text) { Vec::new() } else { (self.find)(text) };
        let placeholder = |secret: &str| {
            let number = self.placeholders.len() - self.of_first + 1;
            let first = if self.of_first == 0 { SENSITIVE } else { CHANGED };
            let numbered = || format!("{} {number})", first.trim_end_matches(')')).into();
            let new = || if number == 1 { first.into() } else { numbered() };
            self.placeholders.entry(secret.to_owned()).or_insert_with(new).clone()
        };
        (!places.is_empty()).then(|| replace(text, &places, placeholder))
    }

    /// Masks the keys that paths go through. Says whether that changed any.
    pub fn paths(&mut self, paths: &mut [AttributePath], has_schema_keys: bool) -> bool {
        let mut has_changed = false;
        for step in paths.iter_mut().flat_map(|path| path.steps.iter_mut().skip(has_schema_keys.into())) {
            if let Some(Selector::AttributeName(key) | Selector::ElementKeyString(key)) = &mut step.selector
                && let Some(masked) = self.text(key)
            {
                (*key, has_changed) = (masked, true);
            }
        }
        has_changed
    }

    /// The bytes of a value, unless they stay as they are.
    fn value(&mut self, bytes: &[u8]) -> Result<Option<Vec<u8>>, Malformed> {
        let mut reader = Reader::new(bytes);
        let mut out = rmp::encode::ByteBuf::new();
        let mut copied = 0;
        // An object without a type in band is a resource's, whose own keys are those of its schema.
        let attributes =
            if let Token::Map(count) = reader.clone().token()? { reader.token().map(|_| Some(count))? } else { None };
        for _ in 0..attributes.unwrap_or(1) {
            attributes.map(|_| reader.key()).transpose()?;
            let mut left = 1_usize;
            while left > 0 {
                let start = reader.position();
                let token = reader.token()?;
                left = (left - 1).saturating_add(token.members());
                let masked = match token {
                    Token::String(text) | Token::Typed(text) => self.text(&String::from_utf8_lossy(text)),
                    Token::Integer(number) => self.text(&number.to_string()),
                    Token::Float(number) => self.text(&number.to_string()),
                    Token::Unknown => self.text(&String::from_utf8_lossy(&bytes[start..reader.position()])),
                    Token::Null | Token::Bool(_) | Token::Array(_) | Token::Map(_) => None,
                };
                let Some(masked) = masked else { continue };
                out.as_mut_vec().extend(&bytes[copied..start]);
                copied = reader.position();
                // Writing to memory cannot fail.
                match token {
                    Token::Unknown => out.as_mut_vec().extend(BARE_UNKNOWN),
                    Token::Typed(_) => {
                        _ = rmp::encode::write_array_len(&mut out, 2);
                        _ = rmp::encode::write_bin(&mut out, masked.as_bytes());
                    }
                    _ => _ = rmp::encode::write_str(&mut out, &masked),
                }
            }
        }
        Ok((copied > 0).then(|| [out.as_slice(), &bytes[copied..]].concat()))
    }
}
