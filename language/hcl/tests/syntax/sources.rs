use stackwire_hcl::diagnostic::suggest;
use stackwire_hcl::eval::read_variables;
use stackwire_hcl::limits::MAX_BYTES;
use stackwire_hcl::source::{Position, SourceFile};
use stackwire_hcl::value::Value;

use crate::support::*;

fn variables(name: &str, text: &str) -> Value {
    let file = SourceFile::from_bytes(name, text.into()).unwrap();
    Value::object(cleanly(|diagnostics| read_variables(&file, diagnostics)).into_iter().map(|it| (it.name, it.value)))
}

#[test]
fn byte_order_marks_and_line_ends_change_nothing() {
    let native = "# note\nгород = \"東京\" // note\nb = {\n\tc = [1,\n2]\n}\n";
    let json = "{\n\"город\": \"東京\",\n\"b\": {\"c\": [1, 2]}\n}\n";
    for (name, text) in [("a.tfvars", native), ("a.tfvars.json", json)] {
        for saved in [text.to_owned(), format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.trim().to_owned()] {
            assert_eq!(variables(name, &saved), value(r#"{ город = "東京", b = { c = [1, 2] } }"#), "{saved:?}");
        }
    }
}

#[test]
fn lines_that_end_in_cr_alone_are_refused() {
    for text in ["# note\ra = 1\r", "# note\ra = 1\r\n", "a = 10\rb = 2"] {
        let mistakes = reported(|diagnostics| drop(read_variables(&SourceFile::new("f", text), diagnostics)));
        assert_reports(&mistakes, &["f:1:7: Unsupported line ends"]);
    }
    assert_eq!(variables("a.tfvars", "a = 1\r\n"), value("{ a = 1 }"));
    assert_eq!(variables("a.json", "{\r\"a\": 1\r}"), value("{ a = 1 }"));
}

#[test]
fn variable_files_are_constants() {
    assert_eq!(variables("a.json", r#"{"a": "${b}"}"#), value(r#"{ a = "$${b}" }"#));
    let file = SourceFile::new("f", "a = b\nc = upper(\"d\")\ne {}\n");
    let mistakes = reported(|diagnostics| assert!(read_variables(&file, diagnostics).is_empty()));
    assert_reports(
        &mistakes,
        &["f:3:1: Unexpected block", "f:1:5: References are not", "f:2:5: Function calls are not"],
    );
}

#[test]
fn mistakes_in_variable_files_quote_no_value() {
    let native =
        ["a = hunter22", "a = 1 hunter22", "a = hunter22()", "a = \"hunter22", "a = {}.hunter22", "a = -\"hunter22\""];
    let json = [r#"{"a": hunter22}"#, r#"{"a": 1 "hunter22"}"#, r#""hunter22""#];
    for (name, text) in native.map(|text| ("f", text)).into_iter().chain(json.map(|text| ("f.json", text))) {
        let mistakes = reported(|diagnostics| drop(read_variables(&SourceFile::new(name, text), diagnostics)));
        assert!(mistakes.has_errors(), "{text}");
        assert!(mistakes.iter().all(|mistake| !mistake.to_string().contains("hunter22")), "{mistakes:?}");
    }
}

#[test]
fn utf16_is_read_and_other_encodings_are_named() {
    let refusal = |bytes: &[u8]| SourceFile::from_bytes("f", bytes.to_vec()).unwrap_err().to_string();
    for bytes in [b"\xff\xfea\0", b"\xfe\xff\0a"] {
        assert_eq!(SourceFile::from_bytes("f", bytes.to_vec()).unwrap().text(), "a");
    }
    for bytes in [b"a\0=\0", b"\0a\0="] {
        assert!(refusal(bytes).contains("UTF-16"));
    }
    assert!(refusal(b"\xff\xfe\0\0a\0\0\0").contains("UTF-32"));
    assert!(refusal(b"a = 1\nb = \"caf\xe9\"").starts_with("f:2:9: File is not UTF-8"));
    assert!(refusal(&vec![b' '; MAX_BYTES + 1]).contains("limit"));
}

#[test]
fn columns_count_what_a_reader_sees() {
    let file = SourceFile::new("f", "\u{feff}a\r\ne\u{301}x");
    assert_eq!(file.position(3), Position { byte: 3, line: 1, column: 1 });
    assert_eq!(file.position(9), Position { byte: 9, line: 2, column: 2 });
    assert_eq!([0, 1, 2, 3].map(|line| file.line_range(line)), [None, Some(3..4), Some(6..10), None]);
    assert_eq!(file.span(8..99).text(), "\u{301}x");
}

#[test]
fn the_nearest_name_is_suggested() {
    assert_eq!(suggest("soruce", ["sources", "source", "force"]), Some("source"));
    assert_eq!(suggest("id", ["os", "region"]), None);
}
