use stackwire_hcl::limits::{MAX_BYTES, MAX_DEPTH};
use stackwire_hcl::syntax::STACK_SIZE;
use stackwire_hcl::value::Value;

use crate::support::*;

/// What goes before and after the inner expression, for each way to nest.
const NESTINGS: [(&str, &str); 11] = [
    ("[", "]"),
    ("{a=", "}"),
    ("(", ")"),
    ("-", ""),
    ("\"a${", "}\""),
    ("tostring(", ")"),
    ("try(", ")"),
    ("true ? ", " : 0"),
    ("[for x in [0] : ", "]"),
    ("", "[*]"),
    ("false || true && 0 == 0 < 0 + 0 * [0][", "] ? 0 : 0"),
];

fn nested((before, after): (&str, &str), depth: usize) -> String {
    format!("{}0{}", before.repeat(depth), after.repeat(depth))
}

fn with_stack(size: usize, test: fn()) {
    std::thread::Builder::new().stack_size(size).spawn(test).unwrap().join().unwrap();
}

#[test]
fn nesting_up_to_the_limit_fits_half_the_stack() {
    with_stack(STACK_SIZE / 2, || {
        for nesting in &NESTINGS[..NESTINGS.len() - 1] {
            let deep = expr(&nested(*nesting, MAX_DEPTH - 1));
            assert!(deep.traversals().is_empty());
            assert!(cleanly(|diagnostics| value_of(&deep, diagnostics)).is_known());
        }
        let every_precedence = nested(NESTINGS[NESTINGS.len() - 1], MAX_DEPTH);
        assert!(
            reported(|diagnostics| run(&every_precedence, diagnostics))
                .iter()
                .all(|it| it.summary == "Invalid operand" || it.summary == "Invalid index")
        );
        assert_eq!(value(&nested(NESTINGS[0], MAX_DEPTH)).ty().depth(), MAX_DEPTH);
        let blocks = format!("{}{}", "a {\n".repeat(MAX_DEPTH), "}\n".repeat(MAX_DEPTH));
        assert_eq!(body(&blocks).content_as_written().blocks.len(), 1);
    });
}

#[test]
fn deeper_nesting_is_refused() {
    with_stack(STACK_SIZE, || {
        let expressions = NESTINGS.iter().map(|nesting| format!("a = {}", nested(*nesting, MAX_DEPTH + 1)));
        let others = [
            format!("a = {}", nested(NESTINGS[0], 2_000_000)),
            format!("a = \"{}\"", nested(("%{if true}", "%{endif}"), MAX_DEPTH + 1)),
            format!("{}{}", "a {\n".repeat(MAX_DEPTH + 1), "}\n".repeat(MAX_DEPTH + 1)),
            nested(("{\"a\":", "}"), MAX_DEPTH + 1),
        ];
        for text in expressions.chain(others) {
            assert_reports(&reported(|diagnostics| parse_file(&text, diagnostics)), &["limit"]);
        }
    });
}

#[test]
fn long_chains_are_not_nesting() {
    with_stack(256 << 10, || {
        assert_eq!(value(&format!("0{}", " + 2 * 3 - 5".repeat(10_000))), Value::int(10_000));
        assert_eq!(value(&format!("{}7", "false ? 0 : ".repeat(10_000))), Value::int(7));
        assert_eq!(value(&format!("try(text){}", ".a[0 + 0]".repeat(10_000))), Value::DYNAMIC);
        let keys: String = (0..100_000).map(|key| format!("k{key} = 0\n")).collect();
        assert_eq!(value(&format!("{{{keys}}}")).len(), 100_000);
    });
}

#[test]
fn oversized_values_are_refused_even_inside_try() {
    let names = [
        ("half".into(), Value::string("x".repeat(MAX_BYTES / 2 + 1))),
        ("many".into(), Value::tuple(vec![Value::NULL; 4_000])),
    ];
    for source in [
        r#""${half}${half}""#,
        "[half, half]",
        "{ a = half, b = half }",
        "[for x in many : many]",
        r#""%{ for x in many }${half}%{ endfor }""#,
        "try([half, half], 0)",
        r#"can(join("", [half, "a"], [half]))"#,
        "1e9999 * 1e9999",
    ] {
        assert_reports(&reported(|diagnostics| evaluate_with(&expr(source), &names, diagnostics)), &["limit"]);
    }
}
