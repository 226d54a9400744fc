//! Reads the first version of HCL, and JSON, which is one spelling of it.
//!
//! `a "b" { c = 1 }`, `a = { b = { c = 1 } }` and `{"a": {"b": {"c": 1}}}` give the same items.
//!
//! Invariant: no message quotes the text, which may hold tokens.

const MAX_DEPTH: usize = 64;

pub(super) struct Item {
    pub key: String,
    pub line: usize,
    pub value: Value,
}

pub(super) enum Value {
    Null,
    /// Also a number or a bool, as it is written.
    Text(String),
    List(Vec<Value>),
    Object(Vec<Item>),
}

pub(super) struct Mistake {
    pub line: usize,
    pub problem: String,
}

pub(super) type Parsed<T> = Result<T, Mistake>;

impl Item {
    pub fn mistake(&self, problem: impl Into<String>) -> Mistake {
        Mistake { line: self.line, problem: problem.into() }
    }

    /// Those of an object, or of a list of objects, which is how JSON repeats a block.
    pub fn items(&self) -> Parsed<Vec<&Item>> {
        let mut all = Vec::new();
        for value in self.values() {
            let Value::Object(items) = value else { return Err(self.mistake("This has to be a block.")) };
            all.extend(items);
        }
        Ok(all)
    }

    pub fn text(&self) -> Parsed<&str> {
        if let Value::Text(text) = &self.value { Ok(text) } else { Err(self.mistake("This has to be a string.")) }
    }

    pub fn texts(&self) -> Parsed<Vec<String>> {
        let text = |value: &Value| if let Value::Text(text) = value { Some(text.clone()) } else { None };
        let texts: Option<_> = self.values().iter().map(text).collect();
        texts.ok_or_else(|| self.mistake("This has to be a list of strings."))
    }

    /// The last of its items with that key, which matches in any case.
    pub fn get(&self, key: &str) -> Parsed<Option<&Item>> {
        Ok(self.items()?.into_iter().rfind(|item| item.key.eq_ignore_ascii_case(key)))
    }

    fn values(&self) -> &[Value] {
        if let Value::List(values) = &self.value { values } else { std::slice::from_ref(&self.value) }
    }
}

/// Leaves out the items that are null.
pub(super) fn parse(text: &str) -> Parsed<Vec<Item>> {
    let mut parser = Parser { rest: text, line: 1, is_json: false };
    parser.is_json = parser.eat("{");
    let items = parser.items(0)?;
    let is_closed = !parser.is_json || parser.eat("}");
    parser.skip_space();
    if is_closed && parser.rest.is_empty() {
        Ok(items)
    } else {
        Err(parser.expected("a name, or a closing brace for each opening one"))
    }
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
    is_json: bool,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Mistake {
        Mistake { line: self.line, problem: format!("Expected {what}.") }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|it| !keep(it)).unwrap_or(self.rest.len()))
    }

    fn skip_space(&mut self) {
        loop {
            self.take_while(char::is_whitespace);
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.take_while(|it| it != '\n');
            } else if let Some(length) = self.rest.strip_prefix("/*").and_then(|rest| rest.find("*/")) {
                self.take(length + "/**/".len());
            } else {
                return;
            }
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn items(&mut self, depth: usize) -> Parsed<Vec<Item>> {
        let mut items = Vec::new();
        while let Some(item) = self.item(depth)? {
            if !matches!(item.value, Value::Null) {
                items.push(item);
            }
            self.eat(",");
        }
        Ok(items)
    }

    fn item(&mut self, depth: usize) -> Parsed<Option<Item>> {
        self.skip_space();
        let line = self.line;
        let Some(key) = self.text()? else { return Ok(None) };
        let value = if self.eat(if self.is_json { ":" } else { "=" }) || self.rest.starts_with('{') || depth > MAX_DEPTH
        {
            self.value(depth + 1)?
        } else {
            Value::Object(vec![self.item(depth + 1)?.ok_or_else(|| self.expected("a value or a block"))?])
        };
        Ok(Some(Item { key, line, value }))
    }

    fn value(&mut self, depth: usize) -> Parsed<Value> {
        if depth > MAX_DEPTH {
            Err(self.expected(&format!("at most {MAX_DEPTH} levels of nesting")))
        } else if self.eat("{") {
            let items = self.items(depth)?;
            if self.eat("}") { Ok(Value::Object(items)) } else { Err(self.expected("a name or `}`")) }
        } else if self.eat("[") {
            let mut values = Vec::new();
            while !self.eat("]") {
                values.push(self.value(depth + 1)?);
                if !self.eat(",") && !self.rest.starts_with(']') {
                    return Err(self.expected("`,` or `]`"));
                }
            }
            Ok(Value::List(values))
        } else if self.eat("<<") {
            self.heredoc().map(Value::Text)
        } else if self.is_json && self.eat("null") {
            Ok(Value::Null)
        } else {
            let is_bare = !self.rest.starts_with(|it: char| it.is_ascii_digit() || "\"-.".contains(it));
            let text = self.text()?.filter(|text| !is_bare || text == "true" || text == "false");
            text.map(Value::Text).ok_or_else(|| self.expected("a value, with each string in double quotes"))
        }
    }

    /// A word or a string.
    fn text(&mut self) -> Parsed<Option<String>> {
        if self.is_json && self.rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter();
            let text = strings.next().and_then(Result::ok).ok_or_else(|| self.expected("a valid JSON string"))?;
            self.take(strings.byte_offset());
            Ok(Some(text))
        } else if self.eat("\"") {
            self.quoted().map(Some).ok_or_else(|| self.expected("a closing quote, and `\\\\` for each backslash"))
        } else {
            let word = self.take_while(|it| it.is_alphanumeric() || "_-.+".contains(it));
            Ok(if word.is_empty() { None } else { Some(word.to_owned()) })
        }
    }

    /// What is inside `${}` stays as it is written, quotes too.
    fn quoted(&mut self) -> Option<String> {
        let (mut text, mut braces) = (String::new(), 0_usize);
        let mut characters = self.rest.chars();
        loop {
            let mut next = characters.next()?;
            match next {
                '{' if braces > 0 || text.ends_with('$') => braces += 1,
                '}' if braces > 0 => braces -= 1,
                _ if braces > 0 => {}
                '"' => break,
                '\n' => return None,
                '\\' => next = unescape(&mut characters)?,
                _ => {}
            }
            text.push(next);
        }
        self.take(self.rest.len() - characters.as_str().len());
        Some(text)
    }

    fn heredoc(&mut self) -> Parsed<String> {
        let first = self.take_while(|it| it != '\n').trim_end();
        let (marker, is_indented) = first.strip_prefix('-').map_or((first, false), |marker| (marker, true));
        let mut lines = Vec::new();
        while !self.rest.is_empty() {
            self.take(1);
            let line = self.take_while(|it| it != '\n').trim_end_matches('\r');
            if line.trim_start() == marker {
                let indent = if is_indented { &line[..line.len() - marker.len()] } else { "" };
                return Ok(lines
                    .into_iter()
                    .flat_map(|it: &str| [it.strip_prefix(indent).unwrap_or(it), "\n"])
                    .collect());
            }
            lines.push(line);
        }
        Err(self.expected("the line that ends a heredoc"))
    }
}

/// Go's escape sequences.
fn unescape(characters: &mut std::str::Chars) -> Option<char> {
    const LETTERS: &str = "abfnrtv\\\"";
    const MEANINGS: &[u8] = b"\x07\x08\x0c\n\r\t\x0b\\\"";

    let first = characters.next()?;
    let (mut digits, length, radix) = match first {
        'x' => (String::new(), 2, 16),
        'u' => (String::new(), 4, 16),
        'U' => (String::new(), 8, 16),
        '0'..='7' => (first.to_string(), 2, 8),
        _ => return LETTERS.find(first).map(|index| MEANINGS[index].into()),
    };
    digits.extend(characters.take(length));
    char::from_u32(u32::from_str_radix(&digits, radix).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn show(value: &Value) -> String {
        match value {
            Value::Null => "null".to_owned(),
            Value::Text(text) => format!("{text:?}"),
            Value::List(values) => format!("[{}]", Vec::from_iter(values.iter().map(show)).join(" ")),
            Value::Object(items) => items.iter().map(|it| format!("{}({})", it.key, show(&it.value))).collect(),
        }
    }

    fn read(text: &str) -> Result<String, usize> {
        parse(text).map(|items| show(&Value::Object(items))).map_err(|mistake| mistake.line)
    }

    #[test]
    fn all_spellings_give_the_same_items() {
        for text in [
            "a \"b\" { c = \"é\\n\", d = [1, true,] }",
            "# x\n\"a\" b /* y */ {\n\"c\" = \"\\u00e9\\012\" // z\n d = [1,true] },",
            "a = { b = { c = <<-END\r\n  é\r\n  END\r\nd = [\n1,\ntrue\n] } }",
            r#"{"a": {"b": {"c": "\u00e9\n", "e": null, "d": [1, true]}}}"#,
        ] {
            assert_eq!(read(text).as_deref(), Ok(r#"a(b(c("é\n")d(["1" "true"])))"#), "{text}");
        }
        assert_eq!(read(r#"a = "${f("x")}/y""#).as_deref(), Ok(r#"a("${f(\"x\")}/y")"#));
    }

    #[test]
    fn a_mistake_has_its_line() {
        let (nested, labelled) = (format!("\na = {}", "[".repeat(100_000)), format!("\n{}", "a ".repeat(100_000)));
        for text in [
            "\na = b",
            "a {\n",
            "\n}",
            "\na = \"b",
            "\na = \"\\q\"",
            "\na = [1 2]",
            "a = <<E\n",
            "{\n",
            &nested,
            &labelled,
        ] {
            assert_eq!(read(text), Err(2), "{text:.20}");
        }
    }
}
