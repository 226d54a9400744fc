use crate::support::*;

#[test]
fn samples_parse() {
    assert_eq!(body(NATIVE_SAMPLE).content_as_written().blocks.len(), 3);
    assert_eq!(body(JSON_SAMPLE).content_as_written().attributes.len(), 2);
}

#[test]
fn unusual_forms_are_valid() {
    assert_same(&[
        ("{a = 1, a = 2}", "{a = 2}"),
        ("{\n  null: 1\n  \"b\" = 2,\n}", r#"{"null" = 1, b = 2}"#),
        ("1e400 / 1e399", "10"),
        ("[4, 5].01", "5"),
        ("(!\ntrue)", "false"),
        ("1 + 2 * 3 - 4 - -5 /* c */ % 3", "5"),
        ("false ? 1 : true ? 2 : 3", "2"),
        (r#""\u00e9\U0001F600$${a}%%{b}""#, r#""é😀\u0024{a}\u0025{b}""#),
    ]);
}

#[test]
fn heredocs_keep_and_strip_what_terraform_does() {
    assert_same(&[
        ("<<A\n a\\n\nA\n", r#"" a\\n\n""#),
        ("<<A\r\na\r\nA\r\n", r#""a\r\n""#),
        ("<<-A\n    a\n \n      b\n  A\n", r#""a\n \n  b\n""#),
        ("<<-A\n  %{ if true }\n    a\n  %{ endif }\n  A\n", r#""\n  a\n\n""#),
        ("<<-A\n  a\n${1}\n  A\n", r#""  a\n1\n""#),
        ("<<A\n%{ for x in [1, 2] ~}\n  ${x}\n%{ endfor ~}\nA\n", r#""  1\n  2\n""#),
        (r#""a \n ${~ 1 ~} \t b""#, r#""a1b""#),
    ]);
}

#[test]
fn mistakes_in_expressions_have_a_place_and_a_cause() {
    assert_fail(&[
        ("\"a\nb\"", "f:1:3: Unclosed string"),
        ("a.0.1", "f:1:3: Invalid index"),
        ("a.*.b.*.c", "f:1:7: Invalid splat"),
        (r#""a\qb""#, "f:1:3: Invalid escape"),
        (r#""%{ if true }a""#, "must end with `%{ endif }`"),
        (r#""%{ if true }%{ endfor }""#, "f:1:14: Unbalanced"),
        ("<<A\na\n", "heredoc that starts on line 1"),
        ("[1,\n2", "f:1:1: Unclosed bracket"),
        ("[1 2]", "Expected `,` or `]`, but found a number"),
        ("“a”", "straight double quotes"),
        ("1\u{a0}+ 2", "special space"),
        ("1 /* a", "never closed"),
        ("1e600000000", "limit"),
    ]);
}

#[test]
fn independent_mistakes_are_all_reported() {
    let text = "a = 1 +\nb {\n  c = [1 2,\n    3]\n  d = \"x\n  e = 1\n  e = 2\n  f = (1\n}\ng { h {} }\ni = 1, j = 2\nk = 3\n";
    let mistakes = reported(|diagnostics| {
        let content = parse_file(text, diagnostics).content_as_written();
        assert!(content.attribute("k").is_some());
        assert!(content.blocks[0].body.content_as_written().attribute("e").is_some());
    });
    assert_reports(&mistakes, &["f:1:8", "f:3:10", "f:5:9", "f:9:1", "f:7:3: Duplicate", "f:10:7", "f:11:6"]);
}

#[test]
fn mistakes_in_files_have_a_place_and_a_cause() {
    for (text, expected) in [
        ("a {\n  b = 1\n", "f:1:3: Unclosed block"),
        ("a = 1\n}\n", "f:2:1: Invalid syntax"),
        ("a \"${b}\" {}\n", "f:1:3: Invalid block label"),
        ("a = 1\rb = 2\nc = 3", "carriage return"),
        ("{\n\"a\": 1,\n}", "f.json:2:7: Invalid JSON: JSON allows no comma"),
        ("{\"a\": [1", "f.json:1:7: Invalid JSON: This bracket is never closed"),
        ("{\"a\": 01}", "f.json:1:7: Invalid JSON"),
        ("{\"a\": \"\\x\"}", "invalid escape"),
        ("{} {}", "the end of the file"),
    ] {
        assert_reports(&reported(|diagnostics| parse_file(text, diagnostics)), &[expected]);
    }
}
