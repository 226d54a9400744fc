//! The only place where these tests wire the parser to the evaluator.

use std::sync::Arc;

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::{Bindings, EmptyScope, evaluate};
use stackwire_hcl::functions::Environment;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::{Body, Expr, parse_by_name, parse_expression};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

pub const NATIVE_SAMPLE: &str = include_str!("sample.tf");
pub const JSON_SAMPLE: &str = include_str!("sample.tf.json");
pub const SECRET: &str = "hunter2";

/// Runs a step that must report nothing.
#[track_caller]
pub fn cleanly<T>(step: impl FnOnce(&mut Diagnostics) -> T) -> T {
    let mut diagnostics = Diagnostics::new();
    let result = step(&mut diagnostics);
    assert_eq!(diagnostics.to_string(), "");
    result
}

/// What a step reports.
pub fn reported<T>(step: impl FnOnce(&mut Diagnostics) -> T) -> Diagnostics {
    let mut diagnostics = Diagnostics::new();
    step(&mut diagnostics);
    diagnostics
}

/// Checks that each diagnostic, printed with its place, has the next of the `expected` texts in it.
#[track_caller]
pub fn assert_reports(diagnostics: &Diagnostics, expected: &[&str]) {
    let matches = diagnostics.iter().zip(expected).all(|(found, wanted)| found.to_string().contains(wanted));
    assert!(matches && diagnostics.len() == expected.len(), "wanted {expected:?}, got:\n{diagnostics}");
}

/// Parses a file as JSON if it starts with a brace.
pub fn parse_file(text: &str, diagnostics: &mut Diagnostics) -> Body {
    parse_by_name(&SourceFile::new(if text.starts_with('{') { "f.json" } else { "f" }, text), diagnostics)
}

#[track_caller]
pub fn body(text: &str) -> Body {
    cleanly(|diagnostics| parse_file(text, diagnostics))
}

#[track_caller]
pub fn expr(text: &str) -> Expr {
    cleanly(|diagnostics| parse_expression(&SourceFile::new("f", text), diagnostics))
}

#[track_caller]
pub fn json_expr(text: &str) -> Expr {
    body(&format!(r#"{{"x":{text}}}"#)).content_as_written().attributes.remove(0).expr
}

pub fn evaluate_with(expr: &Expr, names: &[(Arc<str>, Value)], diagnostics: &mut Diagnostics) -> Value {
    evaluate(expr, &Bindings { parent: &EmptyScope(&Environment::default()), names }, diagnostics)
}

/// Evaluates with `secret`, and the unknowns `flag`, `text` and `names`.
pub fn value_of(expr: &Expr, diagnostics: &mut Diagnostics) -> Value {
    let names = [
        ("secret".into(), Value::from(SECRET).with_marks(Marks::SENSITIVE)),
        ("flag".into(), Value::unknown(Type::Bool)),
        ("text".into(), Value::unknown(Type::String)),
        ("names".into(), Value::unknown(Type::list(Type::String))),
    ];
    evaluate_with(expr, &names, diagnostics)
}

pub fn run(text: &str, diagnostics: &mut Diagnostics) -> Value {
    value_of(&parse_expression(&SourceFile::new("f", text), diagnostics), diagnostics)
}

#[track_caller]
pub fn value(text: &str) -> Value {
    cleanly(|diagnostics| run(text, diagnostics))
}

/// Checks that each expression has exactly the value, type and marks of the simpler one beside it.
#[track_caller]
pub fn assert_same(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(value(source), value(expected), "{source}");
    }
}

/// Checks that each expression draws one error, which has the text beside it.
#[track_caller]
pub fn assert_fail(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_reports(&reported(|diagnostics| run(source, diagnostics)), &[expected]);
    }
}
