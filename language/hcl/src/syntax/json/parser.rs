//! Parses JSON text into an expression. Unlike a JSON library, it keeps spans, repeated keys and exact numbers.

use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::limits::MAX_DEPTH;
use crate::syntax::ast::{ExprKind, JsonString};
use crate::syntax::native::{Input, Parsed, mistake, number, too_deep};
use crate::syntax::{Expr, ObjectItem};
use crate::value::Value;

pub(super) fn parse(input: Input<'_>) -> Parsed<Expr> {
    input.check_size()?;
    let mut parser = Parser { input, at: 0, depth: 0 };
    let root = parser.value()?;
    if parser.peek().is_some() { Err(parser.expected("the end of the file")) } else { Ok(root) }
}

struct Parser<'a> {
    input: Input<'a>,
    at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.input.text()[self.at..]
    }

    /// Skips white space, and returns the byte after it.
    fn peek(&mut self) -> Option<u8> {
        self.at += self.rest().bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n')).count();
        self.rest().bytes().next()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expected(&self, description: &str) -> Box<Diagnostic> {
        let next = self.rest().chars().next();
        let found = next.map_or_else(|| "the end of the file".to_owned(), |found| format!("{found:?}"));
        let span = self.input.span(self.at..self.at + next.map_or(0, char::len_utf8));
        mistake("Invalid JSON", format!("Expected {description}, but found {found}."), &span)
    }

    fn value(&mut self) -> Parsed<Expr> {
        let next = self.peek();
        let start = self.at;
        let kind = match next {
            Some(b'{') => ExprKind::JsonObject(self.sequence(b'}', Self::property)?),
            Some(b'[') => ExprKind::Tuple(self.sequence(b']', Self::value)?),
            Some(b'"') => ExprKind::JsonString(Box::new(JsonString::new(self.string()?))),
            _ => ExprKind::Literal(self.word()?),
        };
        Ok(Expr::new(kind, self.input.span(start..self.at)))
    }

    fn sequence<T>(&mut self, closer: u8, element: fn(&mut Self) -> Parsed<T>) -> Parsed<Box<[T]>> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep(&self.input.span(self.at..self.at + 1)));
        }
        let opener = self.at..self.at + 1;
        self.depth += 1;
        self.at += 1;
        let mut elements = Vec::new();
        while !self.eat(closer) {
            if self.rest().is_empty() {
                return Err(mistake("Invalid JSON", "This bracket is never closed.", &self.input.span(opener)));
            }
            if !elements.is_empty() {
                self.comma(closer)?;
            }
            elements.push(element(self)?);
        }
        self.depth -= 1;
        Ok(elements.into())
    }

    fn comma(&mut self, closer: u8) -> Parsed<()> {
        let comma = self.at..self.at + 1;
        if !self.eat(b',') {
            return Err(self.expected(&format!("`,` or `{}`", char::from(closer))));
        }
        if self.peek() == Some(closer) {
            return Err(mistake("Invalid JSON", "JSON allows no comma after the last item.", &self.input.span(comma)));
        }
        Ok(())
    }

    fn property(&mut self) -> Parsed<ObjectItem> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("the name of a property, in double quotes"));
        }
        let key = self.value()?;
        if self.eat(b':') { Ok(ObjectItem { key, value: self.value()? }) } else { Err(self.expected("`:`")) }
    }

    fn string(&mut self) -> Parsed<Arc<str>> {
        let rest = self.rest();
        let start = self.at;
        let mut length = 1;
        let mut has_escapes = false;
        loop {
            match rest.as_bytes().get(length) {
                Some(b'"') => break,
                Some(b'\\') => (length, has_escapes) = (length + 2, true),
                Some(b' '..) => length += 1,
                _ => {
                    let detail = r"This string is not closed on its line, or has a raw tab. Write those as \n and \t.";
                    return Err(mistake("Invalid JSON", detail, &self.input.span(start..start + length)));
                }
            }
        }
        self.at += length + 1;
        if !has_escapes {
            return Ok(rest[1..length].into());
        }
        serde_json::from_str::<String>(&rest[..=length]).map(Arc::from).map_err(|_| {
            mistake("Invalid JSON", "This string has an invalid escape sequence.", &self.input.span(start..self.at))
        })
    }

    /// Parses a number or a keyword.
    fn word(&mut self) -> Parsed<Value> {
        let rest = self.rest();
        let length = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let value = match &rest[..length] {
            "true" => Value::from(true),
            "false" => Value::from(false),
            "null" => Value::NULL,
            word if serde_json::from_str::<&serde_json::value::RawValue>(word).is_ok() => {
                number(word, &self.input.span(self.at..self.at + length))?
            }
            _ => return Err(self.expected("a JSON value")),
        };
        self.at += length;
        Ok(value)
    }
}
