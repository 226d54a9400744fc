//! Lets tests write values and types in the language.

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::{Bindings, EmptyScope, TypeConstraint, evaluate, type_constraint};
use stackwire_hcl::functions::Environment;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::{STACK_SIZE, parse_expression};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

pub const SECRET: &str = "hunter2";

/// Evaluates with `secret`, the ephemeral `token`, and the unknowns `text`, `names` and `anything`.
pub fn run_in(environment: &Environment, source: &str) -> Result<Value, String> {
    let names = [
        ("secret".into(), Value::from(SECRET).with_marks(Marks::SENSITIVE)),
        ("token".into(), Value::from(SECRET).with_marks(Marks::EPHEMERAL)),
        ("text".into(), Value::unknown(Type::String)),
        ("names".into(), Value::unknown(Type::list(Type::String))),
        ("anything".into(), Value::DYNAMIC),
    ];
    let mut diagnostics = Diagnostics::new();
    let expr = parse_expression(&SourceFile::new("test", source), &mut diagnostics);
    let value = evaluate(&expr, &Bindings { parent: &EmptyScope(environment), names: &names }, &mut diagnostics);
    if diagnostics.has_errors() { Err(diagnostics.to_string()) } else { Ok(value) }
}

pub fn run(source: &str) -> Result<Value, String> {
    run_in(&Environment::default(), source)
}

#[track_caller]
pub fn value(source: &str) -> Value {
    run(source).unwrap()
}

#[track_caller]
pub fn constraint(source: &str) -> TypeConstraint {
    let mut diagnostics = Diagnostics::new();
    let expr = parse_expression(&SourceFile::new("test", source), &mut diagnostics);
    let constraint = type_constraint(&expr, &mut diagnostics);
    assert_eq!(diagnostics.to_string(), "");
    constraint
}

#[track_caller]
pub fn ty(source: &str) -> Type {
    constraint(source).ty
}

/// The rows of a table in which `=>` separates each line's input from what is expected.
pub fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.trim().lines().map(|line| line.trim().rsplit_once(" => ").expect(line))
}

/// Checks an outcome against a value as `Debug` shows it, or against `error: ` and a part of the message.
#[track_caller]
pub fn assert_outcome(input: &str, outcome: Result<Value, impl ToString>, expected: &str) {
    match (outcome.map_err(|error| error.to_string()), expected.strip_prefix("error: ")) {
        (Ok(value), _) => assert_eq!(format!("{value:?}"), expected, "{input}"),
        (Err(message), part) => assert!(part.is_some_and(|part| message.contains(part)), "{input}: {message}"),
    }
}

/// Checks a table of expressions.
#[track_caller]
pub fn check(table: &str) {
    for (source, expected) in rows(table) {
        assert_outcome(source, run(source), expected);
    }
}

/// Runs a test on a thread with the stack that the nesting limit needs.
pub fn with_deep_stack(test: fn()) {
    std::thread::Builder::new().stack_size(STACK_SIZE).spawn(test).unwrap().join().unwrap();
}
