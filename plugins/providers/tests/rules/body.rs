//! Bodies become the values that Terraform makes of them, and mistakes are found where they are.

use std::sync::Arc;

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::parse_by_name;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Path, Step, Value};
use stackwire_providers::CompiledBody;
use stackwire_providers::schema::{Attribute, Block, Nested, Nesting};

use crate::fixture::{SCHEMA, in_scope, object, shown};

fn compile(schema: &Arc<Block>, text: &str, diagnostics: &mut Diagnostics) -> CompiledBody {
    let name = if text.starts_with('{') { "main.tf.json" } else { "main.tf" };
    CompiledBody::new(&parse_by_name(&SourceFile::new(name, text), diagnostics), schema, diagnostics)
}

/// The value, and each diagnostic as `LINE: SUMMARY`.
fn run(schema: &Arc<Block>, text: &str) -> (Value, Vec<String>) {
    let mut diagnostics = Diagnostics::new();
    let body = compile(schema, text, &mut diagnostics);
    let value = in_scope(|scope| body.evaluate(scope, &mut diagnostics));
    assert!(value.ty().conforms_to(schema.implied_type()), "{value:?}");
    let brief = diagnostics.iter().map(|it| format!("{}: {}", it.subject.as_ref().unwrap().start().line, it.summary));
    (value, brief.collect())
}

#[track_caller]
fn check(text: &str, expected: &str) {
    assert_eq!(run(&SCHEMA, text), (object(expected), Vec::new()));
}

#[track_caller]
fn check_error(text: &str, expected: &str) {
    assert_eq!(run(&SCHEMA, text).1, [expected]);
}

fn dynamic(name: &str, for_each: &str, content: &str) -> String {
    format!("dynamic \"{name}\" {{\n for_each = {for_each}\n content {{\n {content}\n }}\n}}\n")
}

#[test]
fn arguments_are_converted_and_the_rest_is_empty() {
    assert_eq!(run(&SCHEMA, "").0, *SCHEMA.empty_value());
    check("name = 1\nspec = { port = \"2\" }", r#"name = "1", spec = { port = 2 }"#);
    check_error("\ntags = { a = [] }", "2: Incorrect argument type");
}

#[test]
fn every_nesting_mode_has_its_shape() {
    check("rule { port = 2 }\nrule { port = 1 }", "rule = [{ port = 2 }, { port = 1 }]");
    check("member { port = 1 }\nmember { port = 1 }", "member = [{ port = 1 }]");
    check("keyed \"a\" { port = 1 }", "keyed = { a = { port = 1 } }");
    check("single { port = 1 }\ngroup { port = 2 }", "single = { port = 1 }, group = { port = 2 }");
    check("mixed { any = 1 }\nmixed { any = [] }", "mixed = [{ any = 1 }, { any = [] }]");
    check(r#"{"keyed": {"a": {"port": "${1 + 1}"}}, "rule": [{}]}"#, "keyed = { a = { port = 2 } }, rule = [{}]");
}

#[test]
fn dynamic_blocks_expand_in_place_and_nest() {
    let inner = dynamic("inner", "rule.value", "port = inner.value + inner.key\nnote = rule.key");
    check(
        &format!("rule {{}}\n{}rule {{ port = 9 }}", dynamic("rule", "{ a = [10, 20] }", &inner)),
        r#"rule = [{}, { inner = [{ port = 10, note = "a" }, { port = 21, note = "a" }] }, { port = 9 }]"#,
    );
    check(
        "dynamic \"keyed\" {\n for_each = [5]\n iterator = it\n labels = [it.key]\n content { port = it.value }\n}",
        "keyed = { 0 = { port = 5 } }",
    );
    check(&dynamic("single", "[]", ""), "");
}

#[test]
fn an_unknown_collection_makes_all_blocks_of_the_type_unknown() {
    check(&format!("rule {{}}\n{}", dynamic("rule", "unknown", "port = rule.value")), "rule = unknown");
    check(&dynamic("rule", "[unknown]", "port = rule.value"), "rule = [{ port = unknown }]");
}

#[test]
fn a_sensitive_collection_marks_what_is_made_of_it() {
    let marked = |name| shown(run(&SCHEMA, &dynamic(name, "secret", "port = 1")).0.marked_paths(Marks::SENSITIVE));
    assert_eq!(marked("rule"), [".rule[0]", ".rule[0].port"]);
    assert_eq!(marked("member"), [".member"]);
}

#[test]
fn a_list_of_objects_can_be_written_as_blocks() {
    check("route { to = \"a\" }", r#"route = [{ to = "a", via = null }]"#);
    check("route = []", "route = []");
    check(&dynamic("route", "[1]", "via = route.value"), r#"route = [{ to = null, via = "1" }]"#);
    check(&dynamic("route", "[]", ""), "route = null");
}

#[test]
fn mistakes_are_reported_once_at_their_place() {
    check_error("\nrule = []", "2: Unsupported argument");
    check_error("single {}\nsingle {}", "2: Too many blocks");
    check_error("keyed \"a\" {}\nkeyed \"a\" {}", "2: Duplicate block");
    check_error(&dynamic("rule", "[1, 2, 3, 4]", ""), "1: Too many blocks");
    check_error(&dynamic("rule", "null", ""), "2: Invalid dynamic for_each value");
    check_error(&dynamic("rule", "[1, 2]", "port = \"x\""), "4: Incorrect argument type");
    check_error(&dynamic("rule", "[]", "nope = 1"), "4: Unsupported argument");
    check_error(&dynamic("name", "[]", ""), "1: Unsupported block type");
    check_error(&dynamic("keyed", "[]", ""), "1: Missing required argument");
    check_error("dynamic \"rule\" { for_each = [] }", "1: Invalid dynamic block");
}

#[test]
fn required_parts_must_be_there() {
    let part = Nested { min_items: 1, ..Nested::new(Nesting::List, Block::default()) };
    let schema = Arc::new(Block::new([("name", Attribute::required(Type::String).into()), ("part", part.into())]));
    assert_eq!(run(&schema, "").1, ["1: Missing required argument", "1: Missing required block"]);
    assert_eq!(run(&schema, &format!("name = 1\n{}", dynamic("part", "[]", ""))).1, ["1: Missing required block"]);
    assert!(run(&schema, &format!("name = 1\n{}", dynamic("part", "unknown", ""))).1.is_empty());
}

#[test]
fn iterators_are_not_references() {
    let text = format!("name = f(rule.x)\n{}", dynamic("rule", "rule.y", "port = g(rule.value, var.z)"));
    let body = compile(&SCHEMA, &text, &mut Diagnostics::new());
    assert_eq!(shown(body.traversals().iter().map(|it| it.span.text())), ["rule.x", "rule.y", "var.z"]);
    assert_eq!(shown(body.calls().iter().map(|call| &call.name)), ["f", "g"]);
}

#[test]
fn paths_lead_to_the_closest_source() {
    let body = compile(&SCHEMA, "tags = { a = 1, \"b\" = 2 }\nrule {}\nrule { port = 3 }", &mut Diagnostics::new());
    let text = |steps: &[Step]| body.span_of(&Path::from(steps.to_vec())).text().to_owned();
    assert_eq!(text(&[Step::attribute("tags"), Step::key("b")]), "2");
    assert_eq!(text(&[Step::attribute("rule"), Step::Index(1), Step::attribute("port")]), "3");
    assert_eq!(text(&[Step::attribute("rule"), Step::Index(7)]), "rule");
    assert_eq!(text(&[Step::attribute("name")]), text(&[]));
}
