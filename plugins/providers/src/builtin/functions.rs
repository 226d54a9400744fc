//! `encode_expr`, `encode_tfvars` and `decode_tfvars`.
//!
//! Invariant: the text is laid out exactly as Terraform's formatter does it, since it ends up in resources' arguments.

use std::sync::Arc;

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::read_variables;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hcl::value::text::{AttributeName, is_identifier};
use unicode_segmentation::UnicodeSegmentation;

use crate::FunctionError;
use crate::schema::Signature;

pub(super) fn signatures() -> impl Iterator<Item = (String, Arc<Signature>)> {
    [
        ("decode_tfvars", Signature::unary("src", Type::String, Type::Dynamic)),
        ("encode_expr", Signature::unary("value", Type::Dynamic, Type::String)),
        ("encode_tfvars", Signature::unary("value", Type::Dynamic, Type::String)),
    ]
    .into_iter()
    .map(|(name, signature)| (name.to_owned(), Arc::new(signature)))
}

pub(super) fn call(name: &str, arguments: &[Value]) -> Result<Value, FunctionError> {
    let result = match (name, arguments) {
        ("decode_tfvars", [source]) => decode_tfvars(source.as_str().unwrap_or_default()),
        ("encode_expr", [value]) => Ok(encode_expr(value)),
        ("encode_tfvars", [value]) => encode_tfvars(value),
        _ => return Err(FunctionError::unknown(name)),
    };
    result.map_err(|message| FunctionError { message, argument: Some(0) })
}

fn decode_tfvars(source: &str) -> Result<Value, String> {
    let mut diagnostics = Diagnostics::new();
    let assignments = read_variables(&SourceFile::new("the text", source), &mut diagnostics);
    match diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        Some(error) => Err(format!("this is not valid in a `.tfvars` file: {error}")),
        None => Ok(Value::object(assignments.into_iter().map(|assignment| (assignment.name, assignment.value)))),
    }
}

fn encode_expr(value: &Value) -> Value {
    let mut layout = Layout::default();
    layout.value(value);
    Value::string(layout.finish())
}

fn encode_tfvars(variables: &Value) -> Result<Value, String> {
    if !variables.ty().is_mapping() {
        return Err("an object or a map of variables is required".to_owned());
    }
    if let Some(name) = variables.keys().iter().find(|name| !is_identifier(name)) {
        return Err(format!("{name:?} is not a valid name for a variable"));
    }
    let mut layout = Layout::default();
    layout.entries(variables);
    Ok(Value::string(layout.finish()))
}

#[derive(Default)]
struct Layout {
    lines: Vec<Line>,
    current: Line,
}

#[derive(Default)]
struct Line {
    /// What stands before the equals sign, if there is one.
    name: Option<String>,
    text: String,
    /// Brackets opened, less those closed.
    opened: isize,
}

impl Line {
    /// The width of the name, if this line is aligned with its neighbours: one that starts a longer value is not.
    fn aligned_width(&self) -> Option<usize> {
        if self.opened != 0 {
            return None;
        }
        Some(self.name.as_ref()?.graphemes(true).count())
    }
}

impl Layout {
    fn value(&mut self, value: &Value) {
        if !value.is_container() {
            self.current.text.push_str(&value.to_string());
        } else if value.ty().is_mapping() {
            self.bracket('{', 1);
            if !value.is_empty() {
                self.end_line();
                self.entries(value);
            }
            self.bracket('}', -1);
        } else {
            self.bracket('[', 1);
            for (position, element) in value.elements().iter().enumerate() {
                self.current.text.push_str(if position > 0 { ", " } else { "" });
                self.value(element);
            }
            self.bracket(']', -1);
        }
    }

    fn entries(&mut self, mapping: &Value) {
        for (name, value) in mapping.entries() {
            self.current.name = Some(AttributeName(name).to_string());
            self.value(value);
            self.end_line();
        }
    }

    fn bracket(&mut self, bracket: char, opens: isize) {
        self.current.text.push(bracket);
        self.current.opened += opens;
    }

    fn end_line(&mut self) {
        self.lines.push(std::mem::take(&mut self.current));
    }

    fn finish(mut self) -> String {
        self.end_line();
        let mut text = Vec::with_capacity(self.lines.len());
        // How many brackets are still open from each line that began a level of indentation.
        let mut levels = Vec::new();
        for run in self.lines.chunk_by(|a, b| a.aligned_width().is_some() && b.aligned_width().is_some()) {
            let widest = run.iter().filter_map(Line::aligned_width).max().unwrap_or(0);
            for line in run {
                close_levels(&mut levels, -line.opened);
                let padding = " ".repeat(line.aligned_width().map_or(0, |width| widest - width));
                let head = line.name.as_ref().map(|name| format!("{name}{padding} = ")).unwrap_or_default();
                text.push(format!("{}{head}{}", "  ".repeat(levels.len()), line.text));
                if line.opened > 0 {
                    levels.push(line.opened);
                }
            }
        }
        text.join("\n")
    }
}

fn close_levels(levels: &mut Vec<isize>, mut closed: isize) {
    while closed > 0
        && let Some(open) = levels.pop()
    {
        if open > closed {
            levels.push(open - closed);
        }
        closed -= open;
    }
}
