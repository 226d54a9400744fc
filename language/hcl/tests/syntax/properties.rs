use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::Body;
use stackwire_hcl::value::{Marks, Value};

use crate::support::*;

const FRAGMENTS: &[&str] = &[
    "", "{", "}", "[", "]", "(", ")", "\"", "${", "%{", "~}", "\\", "\\u", "<<A\n", "<<-", "\n", "\r", "/*", "#", ".",
    "*", ",", ":", "=", "?", "for ", "é", "\u{301}", "😀", "\u{feff}", "1e", "...", "::",
];

/// Expressions by type, in which `N`, `B`, `S` and `L` stand for any number, bool, string or list.
const GRAMMAR: [(char, &[&str]); 4] = [
    ('N', &["x", "1", "(N + N)", "(N * N)", "-N", "(B ? N : N)", "L[N]", "{ a = N, b = N }[S]", "try(L[N], N)"]),
    ('B', &["p", "true", "!B", "(B && B)", "(B || B)", "(N < N)", "(N >= N)", "(S == S)", "(L != L)", "can(L[N])"]),
    (
        'S',
        &["s", "\"a\"", "\"a-${S}\"", "(B ? S : N)", "\"%{ if B }a%{ endif }\"", "\"%{ for v in L }${v}%{ endfor }\""],
    ),
    (
        'L',
        &["l", "[N, N]", "L[*]", "N[*]", "(B ? L : L)", "[for v in L : v + N if B]", "[for k, v in { (S) = N } : v]"],
    ),
];

/// Each input, with two values that it may have.
const INPUTS: [(&str, [&str; 2]); 4] =
    [("x", ["0", "1"]), ("p", ["true", "false"]), ("s", ["\"a\"", "\"b\""]), ("l", ["tolist([1])", "tolist([0, 2])"])];

/// Expands the symbols of a pattern, with a leaf once the choices run out.
fn generate(pattern: &str, choices: &mut std::slice::Iter<Index>) -> String {
    let expand = |symbol| match GRAMMAR.iter().find(|(name, _)| *name == symbol) {
        Some((_, forms)) => {
            generate(choices.next().map_or(forms[0], |choice| forms[choice.index(forms.len())]), choices)
        }
        None => String::from(symbol),
    };
    pattern.chars().map(expand).collect()
}

fn expressions() -> impl Strategy<Value = String> {
    (select(&["N", "B", "S", "L"][..]), prop::collection::vec(any::<Index>(), 1..10))
        .prop_map(|(symbol, choices)| generate(symbol, &mut choices.iter()))
}

/// The result, unless evaluation fails, with one input given its other value or changed by `alter`.
fn outcome(source: &str, varied: usize, variant: usize, alter: fn(Value) -> Value) -> Option<Value> {
    let mut names = INPUTS.map(|(name, values)| (name.into(), value(values[0])));
    names[varied].1 = alter(value(INPUTS[varied].1[variant]));
    let mut diagnostics = Diagnostics::new();
    let value = evaluate_with(&expr(source), &names, &mut diagnostics);
    if diagnostics.is_empty() { Some(value) } else { None }
}

/// Whether every known part of `forecast` is as in `actual`, and every unknown part allows for it.
fn is_consistent_with(forecast: &Value, actual: &Value) -> bool {
    match forecast {
        _ if !forecast.is_known() => forecast.admits(actual),
        _ if forecast.is_wholly_known() => forecast == actual,
        _ => {
            forecast.len() == actual.len()
                && forecast.elements().iter().zip(actual.elements()).all(|(a, b)| is_consistent_with(a, b))
        }
    }
}

fn spans(body: &Body, diagnostics: &mut Diagnostics, found: &mut Vec<Span>) {
    let content = body.content_as_written();
    for attribute in &content.attributes {
        value_of(&attribute.expr, diagnostics);
        found.extend([&attribute.span, &attribute.name_span, attribute.expr.span()].map(Span::clone));
        found.extend(attribute.expr.traversals().iter().map(|traversal| traversal.span.clone()));
    }
    for block in &content.blocks {
        found.extend([&block.header_span, block.body.span()].map(Span::clone));
        spans(&block.body, diagnostics, found);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_files_parse_with_spans_inside_them(
        sample in select(&[NATIVE_SAMPLE, JSON_SAMPLE][..]),
        edits in prop::collection::vec((any::<Index>(), 0..4_usize, select(FRAGMENTS)), 1..6),
    ) {
        let mut text = sample.to_owned();
        for (place, removed, inserted) in edits {
            let start = text.floor_char_boundary(place.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + removed), inserted);
        }
        let mut diagnostics = Diagnostics::new();
        let mut found = Vec::new();
        spans(&parse_file(&text, &mut diagnostics), &mut diagnostics, &mut found);
        found.extend(diagnostics.iter().map(|diagnostic| diagnostic.subject.clone().unwrap()));
        for span in found {
            prop_assert_eq!(text.get(span.range()), Some(span.text()));
            prop_assert!(span.start().line <= span.end().line);
        }
    }

    #[test]
    fn an_unknown_input_never_changes_a_known_result(source in expressions(), input in 0..4_usize, variant in 0..2_usize) {
        let forecast = outcome(&source, input, variant, |known| Value::unknown(known.ty().clone()));
        if let Some((forecast, actual)) = forecast.zip(outcome(&source, input, variant, |known| known)) {
            prop_assert!(is_consistent_with(&forecast, &actual), "{source}: {forecast:?}, then {actual:?}");
        }
    }

    /// `try` and `can` are exempt: whether something fails carries no marks.
    #[test]
    fn a_result_that_depends_on_a_marked_input_is_marked(source in expressions(), input in 0..4_usize) {
        let marked = |variant| outcome(&source, input, variant, |plain| plain.with_marks(Marks::SENSITIVE));
        if let Some((a, b)) = marked(0).zip(marked(1)) && !source.contains("try") && !source.contains("can") {
            prop_assert!(a == b || (a.deep_marks() | b.deep_marks()).is_sensitive(), "{source}: {a:?} or {b:?}");
        }
    }
}
