use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::eval::{Scope, evaluate};
use stackwire_hcl::functions::{CallError, Environment};
use stackwire_hcl::syntax::Traversal;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

use crate::support::*;

#[test]
fn known_values() {
    assert_same(&[
        (r#""1" + 2 >= 3 && !false"#, "true"),
        (r#"true ? 1 : "a""#, r#""1""#),
        ("true ? [1] : []", "tolist([1])"),
        ("true ? null : 1", "tonumber(null)"),
        (r#""${[1]}""#, "[1]"),
        ("[for k, v in { b = 1, a = 2 } : k if v > 0]", r#"["a", "b"]"#),
        ("{ for v in [1, 2, 3] : v % 2 => v... }", "{ 0 = [2], 1 = [1, 3] }"),
        ("[{ a = [1] }, { a = [2] }][*].a[0]", "[1, 2]"),
        ("[{ a = [1] }, { a = [2] }].*.a[0]", "[1]"),
        ("[null[*], { a = 1 }[*].a]", "[[], [1]]"),
        ("core::tostring([1]...)", r#""1""#),
        ("convert([1], set(string))", r#"toset(["1"])"#),
    ]);
}

#[test]
fn mistakes_that_do_not_matter_are_forgiven() {
    assert_same(&[
        ("false && null.a", "false"),
        ("null.a || true", "true"),
        (r#"true ? 1 : "a${null.a}""#, r#""1""#),
        ("try(null.a, [][0], 3)", "3"),
        ("[can(null.a), can(1)]", "[false, true]"),
    ]);
    assert_fail(&[("try(nope, 1)", "Unknown variable"), ("true ? 1 : nope", "Unknown variable")]);
}

#[test]
fn unknowns_keep_what_is_certain() {
    assert_same(&[
        ("flag && false", "false"),
        ("(flag ? 1 : 2) < 3", "true"),
        (r#""id-${text}" == "other""#, "false"),
        ("names[*] == null", "false"),
        ("names[0]", "text"),
    ]);
    for source in ["try([text], 1)", "[for name in names : 1]", "{ (text) = 1 }", "text[*]", "tostring(names...)"] {
        assert_eq!(value(source), Value::DYNAMIC, "{source}");
    }
    assert_eq!(value("flag ? 1 : text"), Value::unknown(Type::String));
}

#[test]
fn marks_reach_whatever_depends_on_them() {
    for source in [
        "{ hunter2 = 1 }[secret]",
        "{ (secret) = 1 }",
        "[secret] == []",
        "true ? 1 : secret",
        "[for v in [1] : v if secret == 1]",
        r#""%{ for v in [secret] }${v}%{ endfor }""#,
    ] {
        assert!(value(source).marks().is_sensitive(), "{source}");
    }
}

#[test]
fn mistakes_have_a_place_and_a_cause() {
    assert_fail(&[
        (
            "{ name = 1 }.nmae",
            "f:1:13: Unsupported attribute: This object has no attribute `nmae`. Did you mean `name`?",
        ),
        ("[1, 2][2]", "from 0 to 1"),
        ("1 + [] + 2", "f:1:5: Invalid operand"),
        ("true ? { a = [] } : { a = 1 }", "in the attribute `a`"),
        ("[for v in [1, 2, 3] : v.a]", "f:1:24"),
        ("{ for v in [1, 1] : v => v }", "the key \"1\""),
        ("{ a.b = 1 }", "Ambiguous key"),
        ("tostrnig(1)", "Did you mean `tostring`?"),
        ("tonumber(\"a\")", "f:1:10: Invalid function argument"),
        ("try([][0], null.a)", "\n- This tuple is empty.\n- This value is null"),
    ]);
}

#[test]
fn diagnostics_show_no_secret() {
    for source in [
        "{}[secret]",
        "{ (secret) = 1 }.hunter",
        "secret + 1",
        "tonumber(secret)",
        "convert({ (secret) = [] }, map(string))",
        "true ? { (secret) = [] } : { a = 1 }",
        "{ for v in [1, 2] : secret => v }",
        "[for k, v in { (secret) = 1 } : {}[k]]",
        "[for k, v in { (secret) = 1 } : tonumber(k)]",
        "[for k, v in { (secret) = 1 } : { for n in [1, 2] : k => n }]",
        "try({}[secret])",
        r#"[for t in ["$${${secret}}"] : templatestring(t, {})]"#,
    ] {
        let mistakes = reported(|diagnostics| run(source, diagnostics));
        assert!(mistakes.has_errors() && !mistakes.to_string().contains(SECRET), "{source}: {mistakes}");
    }
}

#[test]
fn json_strings_are_templates() {
    let json = |text| cleanly(|diagnostics| value_of(&json_expr(text), diagnostics));
    assert_eq!(
        json(r#"{"${1}": ["${[2]}", "a\"${\"b\"}", 1.50, null]}"#),
        value(r#"{ 1 = [[2], "a\"b", 1.5, null] }"#)
    );
    for (text, expected) in [(r#"{"a": 1, "a": 2}"#, "Duplicate object key"), (r#""${1 +}""#, "f.json:1:12")] {
        assert_reports(&reported(|diagnostics| value_of(&json_expr(text), diagnostics)), &[expected]);
    }
}

#[test]
fn the_host_resolves_heads_and_adds_functions() {
    struct Host(Environment);
    impl Scope for Host {
        fn resolve(&self, _: &Traversal) -> Result<(Value, usize), Diagnostic> {
            Ok((value("{ id = 7 }"), 2))
        }
        fn environment(&self) -> &Environment {
            &self.0
        }
        fn call(&self, name: &str, arguments: Vec<Value>) -> Option<Result<Value, CallError>> {
            if name == "provider::p::list" { Some(Ok(Value::tuple(arguments))) } else { None }
        }
    }
    let host = Host(Environment::default());
    assert_eq!(
        cleanly(|diagnostics| evaluate(&expr("provider::p::list(data.a.b.id)"), &host, diagnostics)),
        value("[7]")
    );
    let mistakes = reported(|diagnostics| evaluate(&expr("provider::q::list()"), &host, diagnostics));
    assert_reports(&mistakes, &["`q` is in `required_providers`"]);
}

#[test]
fn a_result_is_reused_only_for_the_same_inputs() {
    use stackwire_hcl::eval::{Bindings, EmptyScope};

    let environment = Environment::default();
    let table = |start| value(&format!("{{ for i in range(40) : \"k${{i}}\" => {{ id = \"v${{i + {start}}}\" }} }}"));
    let (one, other) = (table(0), table(5));
    let source = expr(
        "[element(values(t)[*].id, n), index(keys(t), \"k${n}\"), contains(values(t)[*].id, \"v${n}\"), \
         try((n > 1 ? t : {})[\"k1\"].id, null), [for k, v in t : v.id if k == \"k${n}\"]]",
    );
    for (table, n) in [(&one, 1), (&one, 2), (&other, 2), (&one, 1), (&other, 7), (&one, 2)] {
        let names = [("t".into(), table.clone()), ("n".into(), Value::int(n))];
        let within = |environment| {
            cleanly(|found| evaluate(&source, &Bindings { parent: &EmptyScope(environment), names: &names }, found))
        };
        let fresh = Environment::default();
        assert_eq!(within(&environment), within(&fresh));
    }
}
