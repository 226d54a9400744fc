//! Sharing, marks, paths, refinements and the order of sets.

use std::sync::Arc;

use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Path, Step, Value};

use crate::support::{SECRET, check, ty, value};

fn shown(paths: &[Path]) -> Vec<String> {
    paths.iter().map(Path::to_string).collect()
}

#[test]
fn objects_of_one_type_share_it() {
    let ty = ty("object({id = string, size = number})");
    let object = Value::object_of(&ty, |_, ty| Value::null(ty.clone()));
    let (Type::Object(given), Type::Object(kept)) = (&ty, object.ty()) else { panic!("not objects") };
    assert!(Arc::ptr_eq(given, kept));
}

#[test]
fn marks_come_off_with_their_paths_and_go_back_on() {
    let marked = value(r#"{ a = [1, secret], b = tomap({ k = token }), c = toset([secret]) }"#);
    let (plain, sensitive, ephemeral) = marked.unmark_with_paths();
    assert_eq!(plain.deep_marks(), Marks::NONE);
    assert_eq!(shown(&sensitive), [".a[1]", ".c"]);
    assert_eq!(shown(&ephemeral), [r#".b["k"]"#]);
    assert_eq!(plain.mark_paths(&sensitive, Marks::SENSITIVE).mark_paths(&ephemeral, Marks::EPHEMERAL), marked);
}

#[test]
fn a_path_into_a_set_marks_the_set_and_one_to_nowhere_nothing() {
    let paths = [vec![Step::attribute("a"), Step::Index(7)].into(), Step::attribute("absent").into()];
    let marked = value("{ a = toset([1]) }").mark_paths(&paths, Marks::SENSITIVE);
    assert_eq!(shown(&marked.marked_paths(Marks::ALL)), [".a"]);
}

#[test]
fn a_part_has_the_marks_around_it_and_is_unknown_inside_an_unknown() {
    let path = Path::from(vec![Step::attribute("a"), Step::Index(0)]);
    assert_eq!(value("sensitive({ a = [1] })").at(&path), Some(value("sensitive(1)")));
    assert_eq!(value("{ a = names }").at(&path), Some(value("text")));
    assert_eq!(value("{ a = null }").at(&path), None);
}

#[test]
fn marked_values_are_never_shown() {
    let marked = value("{ a = [secret], b = token, c = 1 }");
    assert_eq!(marked.to_string(), "{a = [(sensitive value)], b = (ephemeral value), c = 1}");
    assert!(!format!("{marked:?}").contains(SECRET));
}

#[test]
fn unknown_and_ephemeral_parts_can_become_null() {
    assert_eq!(value("[1, { a = text }]").unknown_as_null(), value("[1, { a = tostring(null) }]"));
    assert_eq!(value("[token, secret]").ephemeral_as_null(), value("[tostring(null), secret]"));
}

#[test]
fn an_unknown_admits_only_what_its_refinements_allow() {
    for (unknown, admitted, refused) in [
        (r#""id-${text}""#, r#""id-1""#, r#""x""#),
        ("upper(text)", r#""""#, "tostring(null)"),
        ("anything ? 1 : 5", "5", "5.5"),
        (r#"anything ? tolist(["a"]) : tolist(["a", "b"])"#, r#"tolist(["x"])"#, r#"tolist(["x", "y", "z"])"#),
        ("names", "null", "tolist([1])"),
    ] {
        assert!(value(unknown).admits(&value(admitted)), "{unknown} and {admitted}");
        assert!(!value(unknown).admits(&value(refused)), "{unknown} and {refused}");
    }
}

#[test]
fn conformance_names_the_first_mismatch() {
    let mismatch = |given, wanted| ty(given).check_conforms_to(&ty(wanted)).unwrap_err().to_string();
    assert!(ty("object({a = list(string)})").conforms_to(&ty("object({a = list(any)})")));
    assert_eq!(
        mismatch("object({a = tuple([bool])})", "object({a = tuple([number])})"),
        "at .a[0]: number required, but have bool"
    );
    assert_eq!(mismatch("object({})", "object({a = any})"), r#"attribute "a" is required"#);
}

#[test]
fn sets_are_in_terraforms_order() {
    check(
        r#"
        toset(["b", null, text, "B", "b"]) => toset(["B", "b", unknown(string), null(string)])
        toset([10, 9, 0.5]) => toset([0.5, 9, 10])
        toset([{ a = 9 }, { a = 10 }, { a = 100 }, { a = 9 }]) => toset([{a = 100}, {a = 10}, {a = 9}])
        toset([["x"], ["x!"], ["x-"]]) => toset([["x!"], ["x"], ["x-"]])
        toset([[17000000002], [17000000001]]) == toset([[17000000001], [17000000002]]) => true
        "#,
    );
}

#[test]
fn strings_and_keys_are_normalised() {
    assert_eq!(Value::object([("e\u{301}", Value::from("e\u{301}"))]).get("é"), Some(&Value::from("é")));
}
