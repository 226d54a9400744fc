use stackwire_hcl::syntax::{Body, BodySchema, Content};

use crate::support::*;

fn schema() -> BodySchema {
    let arguments = BodySchema::new().required("name").optional("size");
    arguments.block("rule", &[]).block("item", &["kind", "name"]).block("dynamic", &["type"])
}

/// The content on one line, with the arguments inside each block.
fn outline(content: &Content) -> String {
    let attributes = content.attributes.iter().map(|it| format!("{}={}", it.name, it.expr.span().text()));
    let blocks = content.blocks.iter().map(|block| {
        let labels: String = block.labels.iter().map(|label| format!(".{}", label.text)).collect();
        format!("{}{labels}{{{}}}", block.type_name, outline(&block.body.content_as_written()))
    });
    attributes.chain(blocks).collect::<Vec<_>>().join(" ")
}

fn read(body: &Body) -> String {
    outline(&cleanly(|diagnostics| body.content(&schema(), diagnostics)))
}

#[test]
fn both_syntaxes_give_the_same_content() {
    let native = "name = 1\nrule { a = 2 }\nrule {}\nitem x \"y\" {}\nitem x z { b = 3 }\n";
    let json =
        r#"{"//": "", "name": 1, "rule": [{"a": 2}, {}], "item": {"x": [{"y": {}}, {"z": {"b": 3}}]}, "rule": null}"#;
    for text in [native, json] {
        assert_eq!(read(&body(text)), "name=1 rule{a=2} rule{} item.x.y{} item.x.z{b=3}");
    }
}

#[test]
fn everything_unexpected_is_reported() {
    let mistakes = |text| reported(|diagnostics| body(text).content(&schema(), diagnostics));
    assert_reports(
        &mistakes("sise = 1\nrule = 2\nsize {}\nrules {}\nitem a {}\nrule b {}\n"),
        &[
            "f:5:1: Missing block label",
            "f:6:6: Extra block label",
            "`name` is required",
            "Did you mean `size`?",
            "without the equals sign",
            "with an equals sign",
            "Did you mean `rule`?",
        ],
    );
    assert_reports(
        &mistakes(r#"{"name": 1, "name": 2, "rule": 3, "item": {}, "sise": 4}"#),
        &["1:32: Wrong kind of JSON value", "1:43: Missing block label", "1:13: Duplicate", "Did you mean `size`?"],
    );
}

#[test]
fn partial_content_leaves_the_rest() {
    for text in ["name = 1\nother = 2\nrule {}\n", r#"{"name": 1, "other": 2, "rule": {}}"#] {
        let (content, rest) = cleanly(|diagnostics| body(text).partial_content(&schema(), diagnostics));
        assert_eq!(outline(&content), "name=1 rule{}");
        let attributes = cleanly(|diagnostics| rest.just_attributes(diagnostics));
        assert_eq!(outline(&Content { attributes, blocks: Vec::new() }), "other=2");
    }
}

#[test]
fn overrides_replace_arguments_and_whole_block_types() {
    let base = body("name = 1\nrule { a = 1 }\ndynamic rule {}\nitem a b {}\n");
    assert_eq!(read(&base.overridden_by(&body("size = 2\nrule {}\n"))), "name=1 size=2 item.a.b{} rule{}");
    let twice = base.overridden_by(&body(r#"{"name": 2, "dynamic": {"item": {}}}"#)).overridden_by(&body("name = 3"));
    assert_eq!(read(&twice), "name=3 rule{a=1} dynamic.rule{} dynamic.item{}");
}

#[test]
fn merged_bodies_read_as_one() {
    let first = body("size = 1\nrule {}\n");
    assert_eq!(read(&first.merged_with(&body("name = 2\nrule {}\n"))), "size=1 name=2 rule{} rule{}");
    let clashing = first.merged_with(&body("name = 2\nsize = 3\n"));
    assert_reports(&reported(|diagnostics| clashing.content(&schema(), diagnostics)), &["f:2:1: Duplicate"]);
}

#[test]
fn tells_blocks_from_arguments() {
    for (text, expected) in [
        ("rule {}", true),
        ("dynamic rule {}", true),
        ("rule = []", false),
        ("other {}", false),
        (r#"{"rule": []}"#, false),
        (r#"{"dynamic": {"rule": {}}}"#, true),
    ] {
        assert_eq!(body(text).is_written_as_block("rule"), expected, "{text}");
    }
}
