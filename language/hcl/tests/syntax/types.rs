use stackwire_hcl::eval::{TypeSyntax, type_constraint};
use stackwire_hcl::syntax::Call;
use stackwire_hcl::types::Type;

use crate::support::*;

#[test]
fn defaults_fill_in_at_every_depth() {
    let text =
        "tuple([map(object({ a = optional(string, 1), b = optional(object({ c = optional(bool, true) }), {}) }))])";
    for written in [expr(text), json_expr(&format!("\"{text}\""))] {
        let constraint = cleanly(|diagnostics| type_constraint(&written, diagnostics));
        assert_eq!(
            constraint.convert(&value("[{ x = {} }]")),
            Ok(value(r#"[tomap({ x = { a = "1", b = { c = true } } })]"#))
        );
    }
}

#[test]
fn mistakes_in_types_are_explained() {
    for (text, expected) in [
        ("strnig", "Did you mean `string`?"),
        ("\"string\"", "without quotes"),
        ("set", "as in `set(string)`"),
        ("object(string)", "f:1:8: Invalid type"),
        ("list(optional(string))", "an object's attribute"),
        ("object({ a = bool, a = bool })", "declared twice"),
        ("object({ a = optional(number, \"x\") })", "f:1:31: Invalid default"),
    ] {
        assert_reports(&reported(|diagnostics| type_constraint(&expr(text), diagnostics)), &[expected]);
    }
}

#[test]
fn a_dialect_adds_constructors_and_refuses_any() {
    let syntax = TypeSyntax {
        allows_any: false,
        extension: &|call: &Call, _| if &*call.name == "id" { Some(Type::Number) } else { None },
    };
    assert_eq!(cleanly(|diagnostics| syntax.read(&expr("list(id())"), diagnostics)).ty, Type::list(Type::Number));
    assert_reports(&reported(|diagnostics| syntax.read(&expr("list(any)"), diagnostics)), &["exact type"]);
}
