//! `csvdecode`: RFC 4180 text whose first record names the columns.

use super::{Call, CallError, Function, Outcome, Param, define};
use crate::limits::Budget;
use crate::types::Type;
use crate::value::Value;
use crate::value::text::normalize;

pub(super) fn table() -> Vec<Function> {
    vec![define("csvdecode", [Param::string("str")], Type::Dynamic, csvdecode)]
}

fn csvdecode(call: &Call) -> Outcome {
    let text = call.str(0).replace("\r\n", "\n");
    let text = text.strip_suffix('\r').unwrap_or(&text);
    let mut reader = Reader { text, rest: text, budget: Budget::default() };
    let header = reader.record()?.ok_or_else(|| CallError::at(0, "the header line is missing").safe_to_show())?;
    let mut columns: Vec<usize> = (0..header.len()).collect();
    columns.sort_by_cached_key(|column| normalize(&header[*column]));
    let row_type = Type::object(header.iter().map(|name| (name.as_str(), Type::String)));
    if row_type.children().len() < header.len() {
        return Err(reader.error("two columns have the same name"));
    }
    let mut rows = Vec::new();
    while let Some(fields) = reader.record()? {
        if fields.len() != header.len() {
            return Err(reader.error(&format!("there are {} fields, but {} columns", fields.len(), header.len())));
        }
        let items = columns.iter().map(|column| Value::string(fields[*column].as_str()));
        rows.push(Value::assemble(&row_type, None, items.collect()));
    }
    Ok(Value::list(row_type, rows))
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    budget: Budget,
}

impl Reader<'_> {
    /// The next record, after any blank lines.
    fn record(&mut self) -> Outcome<Option<Vec<String>>> {
        self.rest = self.rest.trim_start_matches('\n');
        if self.rest.is_empty() {
            return Ok(None);
        }
        let mut fields = Vec::new();
        loop {
            self.budget.spend(1, 0)?;
            fields.push(if self.rest.starts_with('"') { self.quoted_field()? } else { self.bare_field() });
            match self.rest.chars().next() {
                None | Some('\n') => return Ok(Some(fields)),
                Some(',') => self.rest = &self.rest[1..],
                Some(_) => return Err(self.error("a field with a quote in it must be quoted, and that quote doubled")),
            }
        }
    }

    fn bare_field(&mut self) -> String {
        let field;
        (field, self.rest) = self.rest.split_at(self.rest.find([',', '\n', '"']).unwrap_or(self.rest.len()));
        field.to_owned()
    }

    fn quoted_field(&mut self) -> Outcome<String> {
        let mut parts = Vec::new();
        while let Some(inside) = self.rest.strip_prefix('"') {
            let (part, rest) = inside.split_once('"').ok_or_else(|| self.error("a quoted field is never closed"))?;
            parts.push(part);
            self.rest = rest;
        }
        Ok(parts.join("\""))
    }

    fn error(&self, problem: &str) -> CallError {
        let line = self.text[..self.text.len() - self.rest.len()].matches('\n').count() + 1;
        CallError::at(0, format!("invalid CSV on line {line}: {problem}")).safe_to_show()
    }
}
