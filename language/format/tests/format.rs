//! The formatter's rules by example, and its promises on seeded random files. `.ci/checks/fmt` compares it with Terraform.

use fastrand::Rng;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::{self, Body, Lexeme, STACK_SIZE, TokenKind};

fn format(text: &str) -> Result<String, String> {
    let mut diagnostics = Diagnostics::new();
    let formatted = stackwire_format::format(&SourceFile::new("a.tf", text), &mut diagnostics);
    formatted.ok_or_else(|| diagnostics.iter().next().unwrap().summary.clone())
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(format(text).as_deref(), Ok(*expected), "from {text:?}");
        assert_eq!(format(expected).as_deref(), Ok(*expected), "the second time");
    }
}

#[test]
fn lines_are_spaced_indented_and_aligned() {
    check(&[
        (
            "b {\n\ta=1 #x\nlong=[ 1,- 2 ]//y\n\nc={\nd=! e\n}\n}\n",
            "b {\n  a    = 1       #x\n  long = [1, -2] //y\n\n  c = {\n    d = !e\n  }\n}\n",
        ),
        ("a=f([{\nb=1\n}])\n", "a = f([{\n  b = 1\n}])\n"),
        ("a=[for x in[1]:p :: f (x ...)]\n", "a = [for x in [1] : p::f(x...)]\n"),
        ("a=<<-E\n\t${ x }  y \n  E\nbb=1\n", "a  = <<-E\n\t${x}  y \n  E\nbb = 1\n"),
        ("क्षत्रिय=1\n名前=2\n", "क्षत्रिय = 1\n名前    = 2\n"),
        ("\u{feff}a=1 \r\nb=2\t", "a = 1\r\nb = 2 "),
        ("", ""),
    ]);
}

#[test]
fn outdated_forms_are_replaced() {
    check(&[
        ("a = \"${x}\"\nb = [\"${x}\"]\nc = \"${x}${y}\"\n", "a = x\nb = [\"${x}\"]\nc = \"${x}${y}\"\n"),
        ("a = \"${\nx ?\n1 : 2\n}\"\n", "a = (x ?\n1 : 2)\n"),
        ("b one \"\\u0041\\u00a0\" {}\n", "b \"one\" \"A\\u00a0\" {}\n"),
        ("variable \"a\" { type = \"list\" }\n", "variable \"a\" { type = list(string) }\n"),
        ("variable \"a\" { type = set }\n", "variable \"a\" { type = set(any) }\n"),
        ("output \"a\" { type = set }\n", "output \"a\" { type = set }\n"),
    ]);
}

#[test]
fn what_terraform_would_break_is_kept() {
    let kept = [
        "a = x[true]\n",
        "a = x.0 .1\n",
        "b \"a$b\" \"$${c}\" {}\n",
        "b \"e\u{301}\" {}\n",
        "a = \"${a # c\n+ b}\"\n",
        "a = \"${(a)\n+ (b)}\"\n",
        "a = \"${<<E\nx\nE\n}\" # c\n",
        "b { a = \"${x # c\n}\" }\n",
    ];
    check(&kept.map(|text| (text, text)));
    check(&[("a = \"${\"${x}\"}\"\n", "a = x\n")]);
}

#[test]
fn extreme_files_are_formatted_or_refused() {
    let test = || {
        let wrapped = |depth| format!("a = {}x{}\n", "\"${".repeat(depth), "}\"".repeat(depth));
        assert_eq!(format(&wrapped(999)).unwrap(), "a = x\n");
        assert_eq!(format(&wrapped(100_000)).unwrap_err(), "Nesting is too deep");
        let blocks = format(&("b {\n".repeat(1000) + &"}\n".repeat(1000))).unwrap();
        assert!(blocks.contains(&format!("\n{}b {{\n", "  ".repeat(999))));
        let wide = format!("a = {{\n{} = 1\n{}}}\n", "k".repeat(100_000), "k = 1\n".repeat(1000));
        assert_eq!(format(&wide).unwrap_err(), "File is too large");
    };
    std::thread::Builder::new().stack_size(STACK_SIZE).spawn(test).unwrap().join().unwrap();
}

/// `@` stands for an expression, and `_` for a gap.
const EXPRESSIONS: &[&str] = &[
    "x",
    "1",
    "in",
    "\"é $${a}\"",
    "x_._0_._e1",
    "x_._0_._1",
    "x_[_true_]",
    "<<E\n a\nE\n",
    "\"${_@_}\"",
    "\"${~_@_~}\"",
    "\"a${_@_}%{_if @_}b%{_endif_}\"",
    "<<-E\n ${_@_}\n E\n",
    "(_@_)",
    "(_@_)_+_(_@_)",
    "-_@",
    "!_@",
    "@_- @",
    "@_<_@",
    "@_?_@_:_@",
    "@_[_@_]",
    "@_._*_._a",
    "p_::_f_(_@_..._)",
    "[_@_,_@_]",
    "{_k_=_@\n_long_:_@_}",
    "{_for k_,_v in @_:_@_=>_@_}",
];
const GAPS: &[&str] = &["", "", "", "", "", "", " ", " ", " ", " ", "\t ", "\n", "\r\n", " /* c */", " # c\n"];
const ITEMS: &[&str] = &["a_=_@_\nlong_=_@_", "b one_\"t%o\"_{_a_=_@_}", "b_{\n_a_=_@_\n}_\n"];

fn expand(pattern: &str, depth: usize, rng: &mut Rng, text: &mut String) {
    for character in pattern.chars() {
        match character {
            '_' => text.push_str(GAPS[rng.usize(..GAPS.len())]),
            '@' => {
                // Often `"${…}"` at the top, since that is where it is rewritten.
                let choice = if depth < 2 && rng.bool() {
                    8
                } else {
                    rng.usize(..if depth < 3 { EXPRESSIONS.len() } else { 8 })
                };
                expand(EXPRESSIONS[choice], depth + 1, rng, text);
            }
            _ => text.push(character),
        }
    }
}

/// Names, labels and the tokens of each value, without the `"${…}"` or the parentheses around a whole value.
fn outline(body: &Body) -> Vec<String> {
    let content = body.content_as_written();
    let mut parts = Vec::new();
    for attribute in &content.attributes {
        let mut text = attribute.expr.span().text().to_owned();
        loop {
            let expr = syntax::parse_expression(&SourceFile::new("", text.clone() + "\n"), &mut Diagnostics::new());
            let whole = expr.span().text();
            let inner = expr.without_interpolation().span().text();
            let unwrapped = whole.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).filter(|rest| {
                let mut diagnostics = Diagnostics::new();
                syntax::parse_expression(&SourceFile::new("", *rest), &mut diagnostics);
                !diagnostics.has_errors()
            });
            text = unwrapped.unwrap_or(inner).to_owned();
            if text == whole {
                break;
            }
        }
        text.push('\n');
        let code = syntax::tokens(&text).filter(|(lexeme, _)| {
            !matches!(lexeme, Lexeme::Code(TokenKind::Newline) | Lexeme::LineComment | Lexeme::BlockComment)
        });
        parts.push(format!("{} = {:?}", attribute.name, code.map(|(_, range)| &text[range]).collect::<Vec<_>>()));
    }
    for block in &content.blocks {
        let labels: Vec<_> = block.labels.iter().map(|label| &label.text).collect();
        parts.push(format!("{} {labels:?} {:?}", block.type_name, outline(&block.body)));
    }
    parts
}

fn parse(text: &str) -> Option<Vec<String>> {
    let mut diagnostics = Diagnostics::new();
    let body = syntax::parse(&SourceFile::new("a.tf", text), &mut diagnostics);
    (!diagnostics.has_errors()).then(|| outline(&body))
}

#[test]
fn formatting_is_idempotent_and_never_changes_a_parse() {
    let mut valid = 0;
    for seed in 0..20_000 {
        let mut text = String::new();
        expand(ITEMS[seed % ITEMS.len()], 0, &mut Rng::with_seed(seed as u64), &mut text);
        let Some(parsed) = parse(&text) else {
            assert!(format(&text).is_err(), "{text:?}");
            continue;
        };
        valid += 1;
        let formatted = format(&text).unwrap();
        assert_eq!(parse(&formatted), Some(parsed), "{text:?} became {formatted:?}");
        assert_eq!(format(&formatted).as_ref(), Ok(&formatted), "from {text:?}");
    }
    assert!(valid > 2000, "only {valid} files were valid");
}
