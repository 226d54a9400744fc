use stackwire_hcl::syntax::{AddressStep, Expr};
use stackwire_hcl::value::Value;

use crate::support::*;

/// The text in the native syntax, and as a JSON string.
fn both(text: &str) -> [Expr; 2] {
    [expr(text), json_expr(&serde_json::to_string(text).unwrap())]
}

#[test]
fn traversals_and_keywords() {
    for written in both(r#"a.b["c"].0"#) {
        let traversal = written.as_traversal().unwrap();
        assert_eq!((&*traversal.root, &**traversal.attribute(0).unwrap()), ("a", "b"));
        assert_eq!([traversal.index(1), traversal.index(2)], [Some(&Value::from("c")), Some(&Value::int(0))]);
        assert_eq!(written.as_keyword(), None);
    }
    assert_eq!(both("all").map(|it| it.as_keyword()), [Some("all".into()), Some("all".into())]);
    assert_eq!(both("a.b.c").map(|it| it.as_traversal().unwrap().head_span(1).text().to_owned()), ["a.b", "a.b"]);
    for written in both("null.side") {
        let traversal = written.as_traversal().unwrap();
        assert_eq!((&*traversal.root, &**traversal.attribute(0).unwrap()), ("null", "side"));
    }
    for text in ["a[b]", "null[b]", "(a)", "a[*]", "\"a\"", "f()"] {
        assert!(both(text).iter().all(|written| written.as_traversal().is_none()), "{text}");
    }
    assert!(expr("\"a.b\"").string_as_expression().unwrap().as_traversal().is_some());
}

#[test]
fn addresses_may_compute_their_indices() {
    let interpolated = json_expr(r#""${a.b[each.key].c[0]}""#).without_interpolation().clone();
    for written in both("a.b[each.key].c[0]").iter().chain([&interpolated]) {
        let steps = written.as_address().unwrap().steps.into_iter().map(|step| match step {
            AddressStep::Attribute { name, .. } => name.to_string(),
            AddressStep::Index { key, .. } => key.span().text().to_owned(),
        });
        assert_eq!(steps.collect::<Vec<_>>(), ["b", "each.key", "c", "[0]"]);
    }
    assert!(expr("a[*].b").as_address().is_none());
}

#[test]
fn keys_of_maps_read_as_addresses() {
    for written in [expr("{ aws.east = [aws] }"), json_expr(r#"{"aws.east": ["aws"]}"#)] {
        let item = &written.as_map().unwrap()[0];
        assert_eq!(item.key.as_traversal().unwrap().span.text(), "aws.east");
        assert_eq!(item.value.as_list().unwrap()[0].as_keyword().as_deref(), Some("aws"));
    }
}

#[test]
fn references_leave_out_bound_names_and_keys() {
    let text = "{ k = [for k, v in v.a : f(k, b[v].c) if d[0]], (e) = provider::p::g(k) }";
    for written in [expr(text), json_expr(&format!("[\"${{{text}}}\"]"))] {
        let references: Vec<_> = written.traversals().iter().map(|it| it.span.text()).collect();
        assert_eq!(references, ["v.a", "b", "d[0]", "e", "k"]);
        assert_eq!(written.calls().iter().map(|call| &*call.name).collect::<Vec<_>>(), ["f", "provider::p::g"]);
    }
}

#[test]
fn the_type_given_to_convert_holds_no_references() {
    let written = expr("convert(a.b, list(string))");
    let references = [written.traversals(), written.traversals_with_type_names()];
    assert_eq!(references.map(|all| all.iter().map(|it| &*it.root).collect::<Vec<_>>().join(" ")), ["a", "a string"]);
}
