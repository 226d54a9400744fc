//! Reads JSON text a token at a time, keeping numbers as they are written.
//!
//! Invariant: nesting and the number of elements are counted here, so no caller can exceed their limits.

use std::borrow::Cow;

use crate::codec::LONG_BYTES;
use crate::limits::{self, Budget};
use crate::value::{PathError, Value};

pub(super) type Read<T> = Result<T, PathError>;

/// A whole scalar, or the opening of a container.
pub(super) enum Token<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    Array,
    Object,
}

pub(super) struct Reader<'a> {
    text: &'a str,
    /// May be set back to an earlier value, to read the same part again.
    pub offset: usize,
    depth: usize,
    /// How many levels of JSON may stand for one level of what it describes.
    levels_per_depth: usize,
    budget: Budget,
    long_strings: Vec<Value>,
}

impl<'a> Reader<'a> {
    /// Reads a whole document with `read`.
    pub fn document<T>(bytes: &[u8], levels_per_depth: usize, read: impl FnOnce(&mut Reader) -> Read<T>) -> Read<T> {
        let text = std::str::from_utf8(bytes).map_err(|_| PathError::new("the JSON text is not valid UTF-8"))?;
        let mut reader =
            Reader { text, offset: 0, depth: 0, levels_per_depth, budget: Budget::default(), long_strings: Vec::new() };
        let result = read(&mut reader)?;
        if reader.peek().is_some() { Err(reader.expected("nothing more")) } else { Ok(result) }
    }

    pub fn token(&mut self) -> Read<Token<'a>> {
        match self.peek() {
            Some(b'"') => self.string().map(Token::String),
            Some(b'-' | b'0'..=b'9') => self.number().map(Token::Number),
            _ if self.eat("[") => Ok(Token::Array),
            _ if self.eat("{") => Ok(Token::Object),
            _ if self.eat("null") => Ok(Token::Null),
            _ if self.eat("true") => Ok(Token::Bool(true)),
            _ if self.eat("false") => Ok(Token::Bool(false)),
            _ => Err(self.expected("a value")),
        }
    }

    /// After [`Token::Array`], moves to the element at `position`. False once the array has ended.
    pub fn next_element(&mut self, position: usize) -> Read<bool> {
        self.next_item(position, "]")
    }

    /// After [`Token::Object`], moves to the value of the property at `position` and gives its name.
    pub fn next_property(&mut self, position: usize) -> Read<Option<Cow<'a, str>>> {
        if !self.next_item(position, "}")? {
            return Ok(None);
        }
        if self.peek() != Some(b'"') {
            return Err(self.expected("a property name in double quotes"));
        }
        let name = self.string()?;
        self.peek();
        if self.eat(":") { Ok(Some(name)) } else { Err(self.expected("`:`")) }
    }

    fn next_item(&mut self, position: usize, close: &str) -> Read<bool> {
        if position == 0 {
            self.depth += 1;
            limits::check_depth(self.depth / self.levels_per_depth)?;
        }
        self.peek();
        if self.eat(close) {
            self.depth -= 1;
            return Ok(false);
        }
        self.budget.spend(1, 0)?;
        if position == 0 || self.eat(",") { Ok(true) } else { Err(self.expected(&format!("`,` or `{close}`"))) }
    }

    /// Moves past one value, checking only that its brackets and strings end. It is checked when read again.
    pub fn skip(&mut self) -> Read<()> {
        let mut open = 0usize;
        loop {
            if open > 0 && matches!(self.peek(), Some(b',' | b':' | b']' | b'}')) {
                open -= usize::from(self.rest().starts_with([']', '}']));
                self.offset += 1;
            } else if self.peek() == Some(b'"') {
                self.offset += 1;
                self.offset += self.rest_of_string();
                if !self.eat("\"") {
                    return Err(self.expected("the end of the string"));
                }
            } else {
                open += usize::from(matches!(self.token()?, Token::Array | Token::Object));
            }
            if open == 0 {
                return Ok(());
            }
        }
    }

    pub fn stop_at_closing_bracket(&mut self) {
        if matches!(self.peek(), Some(b']' | b'}')) {
            self.offset = self.text.len();
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Skips white space, and gives the byte after it.
    fn peek(&mut self) -> Option<u8> {
        self.eat_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.rest().bytes().next()
    }

    fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        self.offset += if found { expected.len() } else { 0 };
        found
    }

    fn eat_while(&mut self, test: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().position(|byte| !test(byte)).unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }

    fn number(&mut self) -> Read<&'a str> {
        let start = self.offset;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        Ok(&self.text[start..self.offset])
    }

    fn digits(&mut self) -> Read<()> {
        if self.eat_while(|byte| byte.is_ascii_digit()).is_empty() { Err(self.expected("a digit")) } else { Ok(()) }
    }

    fn string(&mut self) -> Read<Cow<'a, str>> {
        let is_plain = |byte| !matches!(byte, ..b' ' | b'"' | b'\\');
        self.eat("\"");
        let mut text = Cow::Borrowed(self.eat_while(is_plain));
        if self.rest().starts_with('\\') {
            let mut unescaped = String::with_capacity(text.len() + self.rest_of_string());
            unescaped.push_str(&text);
            text = Cow::Owned(unescaped);
        }
        while self.eat("\\") {
            text.to_mut().push(self.escape()?);
            text.to_mut().push_str(self.eat_while(is_plain));
        }
        if self.eat("\"") { Ok(text) } else { Err(self.expected("the end of the string")) }
    }

    /// How many bytes there are before the closing quote, or else the end of the text.
    fn rest_of_string(&self) -> usize {
        let mut is_escaped = false;
        let is_end = |byte: u8| {
            let is_end = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        };
        self.rest().bytes().position(is_end).unwrap_or(self.rest().len())
    }

    /// A long string shares the memory of an equal one that came before it.
    pub fn string_value(&mut self, text: &str) -> Value {
        if text.len() < LONG_BYTES {
            return Value::string(text);
        }
        if let Some(earlier) = self.long_strings.iter().find(|earlier| earlier.as_str() == Some(text)) {
            return earlier.clone();
        }
        self.long_strings.push_mut(Value::string(text)).clone()
    }

    fn escape(&mut self) -> Read<char> {
        if self.eat("u") {
            return self.unicode_escape();
        }
        let character = match self.rest().chars().next() {
            Some(same @ ('"' | '\\' | '/')) => same,
            Some('b') => '\x08',
            Some('f') => '\x0c',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            _ => return Err(self.expected("an escape sequence")),
        };
        self.offset += 1;
        Ok(character)
    }

    /// Half a surrogate pair reads as the replacement character.
    fn unicode_escape(&mut self) -> Read<char> {
        let first = code_unit(self.rest()).ok_or_else(|| self.expected("four hexadecimal digits"))?;
        let second = self.rest()[4..].strip_prefix("\\u").and_then(code_unit);
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next().and_then(Result::ok);
        let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
        self.offset += if character.len_utf16() == 2 { 10 } else { 4 };
        Ok(character)
    }

    pub fn expected(&self, what: &str) -> PathError {
        let before = &self.text[..self.offset];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|character| *character != '\n').count() + 1;
        let found = match self.rest().chars().next() {
            None => ", but the text ends",
            Some('\u{feff}') => ", but found a byte order mark",
            Some(_) => "",
        };
        PathError::new(format!("invalid JSON at line {line}, column {column}: expected {what}{found}"))
    }
}

fn code_unit(text: &str) -> Option<u16> {
    text.get(..4).filter(|hex| !hex.starts_with('+')).and_then(|hex| u16::from_str_radix(hex, 16).ok())
}
