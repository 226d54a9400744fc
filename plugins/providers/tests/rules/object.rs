//! The rules about objects.

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, Refinements, Value};
use stackwire_providers::object::*;

use crate::fixture::{SCHEMA, expression, object, shown, value};

fn path(text: &str) -> Path {
    check_ignored_path(&SCHEMA, &expression(text).as_traversal().unwrap(), &mut Diagnostics::new())
}

#[track_caller]
fn check_proposed(prior: &str, config: &str, expected: &str) {
    assert_eq!(proposed_new(&SCHEMA, &object(prior), &object(config)), object(expected));
}

#[test]
fn computed_attributes_left_null_keep_their_prior_values() {
    check_proposed("id = 1, name = 1, size = 1", "", "id = 1, size = 1");
    check_proposed("size = 1", "size = 2", "size = 2");
    check_proposed("spec = { ref = 1 }", "", "spec = { ref = 1 }");
    check_proposed("spec = { ref = 1, port = 1 }", "", "");
    check_proposed("single = { ref = 1 }", "", "");
    check_proposed("rule = [{ ref = 1 }]", "rule = unknown", "rule = unknown");
}

#[test]
fn members_pair_by_index_key_or_configured_attributes() {
    check_proposed("rule = [{ ref = 1 }]", "rule = [{ port = 5 }, {}]", "rule = [{ port = 5, ref = 1 }, {}]");
    check_proposed("keyed = { b = { ref = 1 } }", "keyed = { a = {}, b = {} }", "keyed = { a = {}, b = { ref = 1 } }");
    check_proposed(
        "member = [{ port = 1, ref = 1 }, { port = 2, ref = 2 }]",
        "member = [{ port = 2 }, { port = 3 }]",
        "member = [{ port = 2, ref = 2 }, { port = 3 }]",
    );
}

#[test]
fn what_is_not_read_yet_has_unknown_computed_attributes() {
    let expected = "id = unknown, size = 1, spec = unknown, rule = [{ ref = unknown }], group = { ref = unknown }";
    assert_eq!(planned_unread(&SCHEMA, &object("size = 1, rule = [{}]")), object(expected));
}

#[test]
fn a_plan_keeps_to_the_configuration() {
    let check =
        |prior, config, planned| shown(check_plan(&SCHEMA, &object(prior), &object(config), &object(planned), &[]));
    assert!(check("", "password = 1, rule = [{}]", "id = unknown, size = 3, rule = [{ ref = 1 }]").is_empty());
    assert!(check("name = 1", "name = 2", "name = 1").is_empty());
    assert_eq!(check("name = 1", "", "name = 1"), [r#"at .name: planned "1", but the configuration has null"#]);
    assert_eq!(
        check("", "size = 1", "size = unknown"),
        ["at .size: planned an unknown value, but the configuration has 1"]
    );
    assert_eq!(check("", "", "rule = [{}]"), ["at .rule: planned 1 members, but the configuration has 0"]);
    assert_eq!(
        check("", "spec = { port = 1 }", "spec = {}"),
        ["at .spec.port: planned null, but the configuration has 1"]
    );
    assert_eq!(check("", "rule = unknown", "").len(), 1);
    assert_eq!(check("", "keyed = { a = {} }", "keyed = { b = {} }").len(), 1);
    assert_eq!(check_plan(&SCHEMA, &object(""), &object(""), &SCHEMA.null_value(), &[]).len(), 1);
}

fn incompatible(planned: &str, actual: &str) -> Vec<String> {
    shown(check_compatible(&SCHEMA, &object(planned), &object(actual), &[path("tags")]))
}

#[test]
fn only_unknowns_may_change() {
    assert!(incompatible("id = unknown, rule = unknown, single = unknown", "id = 1, rule = [{}]").is_empty());
    assert_eq!(incompatible("size = 1", "size = 2"), ["at .size: was 1, and is now 2"]);
    assert_eq!(incompatible("size = 1", "size = unknown"), ["at .size: was 1, and is now an unknown value"]);
    assert_eq!(incompatible("rule = [{}]", ""), ["at .rule[0]: was planned, and is now gone"]);

    let prefixed = Value::refined(Type::String, Refinements { prefix: "db-".into(), ..Refinements::not_null() });
    let problems = |id| check_compatible(&SCHEMA, &object("").with_attribute("id", prefixed.clone()), &object(id), &[]);
    assert_eq!([r#"id = "db-1""#, r#"id = "web""#, ""].map(|id| problems(id).len()), [0, 1, 1]);
}

#[test]
fn a_set_may_shrink_but_not_grow() {
    let planned = "member = [{ port = 1, ref = unknown }, { port = unknown, ref = unknown }]";
    assert!(incompatible(planned, "member = [{ port = 1, ref = 1 }]").is_empty());
    assert!(incompatible(planned, "member = [{ port = 1, ref = 1 }, { port = 2 }]").is_empty());
    assert_eq!(incompatible(planned, "member = [{ port = 1 }, { port = 2 }, { port = 3 }]").len(), 1);
    assert_eq!(incompatible(planned, "member = [{ port = 2 }]").len(), 1);
    assert_eq!(incompatible(planned, "member = [{ port = 1 }, { note = 1 }]").len(), 1);
}

#[test]
fn problems_show_neither_values_nor_keys_that_are_secret() {
    for name in ["secrets", "tags"] {
        let problems = incompatible(&format!("{name} = {{ k = 1, gone = 1 }}"), &format!("{name} = {{ k = 2 }}"));
        assert_eq!(problems, [format!("at .{name}: a sensitive part differs")]);
    }
    assert_eq!(incompatible("password = 1", ""), ["at .password: was a sensitive value, and is now null"]);
}

#[test]
fn ignored_paths_take_their_prior_values() {
    let check = |paths: &[&str], prior, config, expected| {
        let paths: Vec<Path> = paths.iter().map(|text| path(text)).collect();
        assert_eq!(ignore_changes(&object(prior), &object(config), &paths), object(expected));
    };
    check(&["name"], "name = 1, size = 1", "name = unknown, size = 2", "name = 1, size = 2");
    let keys = [r#"tags["a"]"#, r#"tags["b"]"#];
    check(&keys, "tags = { a = 1, c = 1 }", "tags = { b = 2, c = 2 }", "tags = { a = 1, c = 2 }");
    check(&keys, "tags = { a = 1 }", "", "tags = { a = 1 }");
    check(&keys, "tags = { c = 1 }", "", "");
    check(&["rule[0].port", "rule[1].port"], "rule = [{ port = 1 }]", "rule = [{}, {}]", "rule = [{ port = 1 }, {}]");
    check(&["tags.a"], "tags = { a = 1 }", "tags = { a = 2 }", "tags = { a = 2 }");
    check(&["tags"], "tags = { a = 1 }", "tags = unknown", "tags = unknown");
    check(&["name"], "name = sensitive(1)", "name = 2", "name = sensitive(1)");
    check(&["name"], "name = 1", "name = sensitive(1)", "name = 1");
    check(&keys, "tags = sensitive({ a = 1 })", "tags = { a = 2 }", "tags = { a = sensitive(1) }");
    check(&keys, "tags = sensitive({ a = 1 })", "tags = sensitive({ a = 2 })", "tags = sensitive({ a = 1 })");

    let prior = object("id = 1, size = 1, rule = [{ port = 1, ref = 1 }]");
    assert_eq!(ignore_all_changes(&SCHEMA, &prior, &object("name = 2")), object("size = 1, rule = [{ port = 1 }]"));
}

#[test]
fn only_paths_that_change_force_a_replacement() {
    let prior = object("name = 1, size = 1");
    let planned = object("name = 1, size = unknown, rule = [{ port = 1 }]");
    let replacing = |paths: &[&str]| {
        replacing_paths(&SCHEMA, &prior, &planned, &paths.iter().map(|it| path(it)).collect::<Vec<_>>()).map(shown)
    };
    let named = ["name", "size", "password", "rule[0].port", "rule[0].note"];
    assert_eq!(replacing(&named).unwrap(), [".password", ".rule[0].port", ".size"]);
    assert!(replacing(&["rule[5]"]).is_err());
}

#[test]
fn the_schema_singles_out_sensitive_and_write_only_parts() {
    let full = object("password = 1, login = [{ key = 1 }, { key = 2 }]");
    assert_eq!(shown(sensitive_paths(&SCHEMA, &full)), [".login", ".secrets"]);
    assert_eq!(shown(sensitive_paths(&SCHEMA, &object(""))), [".secrets"]);
    assert!(mark_sensitive(&SCHEMA, &full).get("login").unwrap().marks().is_sensitive());
    assert_eq!(shown(write_only_paths(&SCHEMA, &full)), [".password"]);
    assert_eq!(check_write_only_is_null(&SCHEMA, &full).len(), 1);
    assert_eq!(null_write_only(&SCHEMA, &object("password = secret[0], name = 1")), object("name = 1"));
}

#[test]
fn null_blocks_become_empty() {
    let nulled = |value: Value, name| value.with_attribute(name, Value::null(value.get(name).unwrap().ty().clone()));
    let whole = object("rule = [{}]");
    let rules = whole.get("rule").unwrap().map_elements(|rule| nulled(rule.clone(), "inner"));
    let legacy = nulled(nulled(whole.with_attribute("rule", rules), "member"), "group");
    assert_eq!(check_shape(&SCHEMA, &legacy), Ok(()));
    assert_eq!(normalize_blocks(&SCHEMA, &legacy), whole);
}

#[test]
fn references_are_checked_against_the_schema() {
    let check = |text: &str| {
        let mut diagnostics = Diagnostics::new();
        check_traversal(&SCHEMA, &expression(text).as_traversal().unwrap().steps, &mut diagnostics);
        diagnostics.iter().map(|it| format!("{:?}: {}", it.severity, it.detail)).collect::<String>()
    };
    for valid in ["r.tags.any", "r.rule[0].inner[1].port", "r.keyed.a.port", "r.spec.port", "r.mixed[0].any.x"] {
        assert_eq!(check(valid), "", "{valid}");
    }
    for invalid in ["r[0]", "r.name.x", "r.rule.port", "r.member[0]", "r.spec.nope"] {
        assert!(check(invalid).starts_with("Error"), "{invalid}");
    }
    assert!(check("r.nane").contains("`name`"));
    assert_eq!(check("r.old"), "Warning: The provider has deprecated `old`. Use name.");
}

#[test]
fn coercion_names_what_does_not_fit() {
    let error = coerce(&SCHEMA, &value("{ rule = [{ nope = 1 }] }")).unwrap_err();
    assert_eq!(error.to_string(), r#"at .rule[0]: attribute "nope" is not expected"#);
}

#[test]
fn computed_blocks_that_are_not_written_are_the_providers() {
    use stackwire_providers::schema::{Attribute, Block, Nested, Nesting};

    let inner = Block::new([("ref", Attribute { computed: true, ..Attribute::optional(Type::String) }.into())]);
    let schema = Block::new([("rule", Nested { computed: true, ..Nested::new(Nesting::List, inner) }.into())]);
    let [none, one, unknown] = ["[]", "[{ ref = 1 }]", "unknown"]
        .map(|rule| coerce(&schema, &value(&format!("{{ rule = {rule} }}"))).unwrap());
    assert_eq!(proposed_new(&schema, &one, &none), one);
    for planned in [&one, &unknown] {
        assert_eq!(check_plan(&schema, &none, &none, planned, &[]), []);
    }
    assert_eq!(check_compatible(&schema, &unknown, &one, &[]), []);
    assert_eq!(check_plan(&schema, &none, &one, &none, &[]).len(), 1);
}
