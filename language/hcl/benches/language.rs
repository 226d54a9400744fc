//! Measures parsing, evaluation and encoding: `cargo bench -p stackwire-hcl`.

use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use stackwire_hcl::codec::{json, msgpack};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::{Bindings, EmptyScope, evaluate};
use stackwire_hcl::functions::Environment;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::{parse_by_name, parse_expression};
use stackwire_hcl::value::Value;

const INSTANCES: usize = 10_000;

/// Runs a step, and refuses to measure one that fails.
fn cleanly<T>(step: impl FnOnce(&mut Diagnostics) -> T) -> T {
    let mut diagnostics = Diagnostics::new();
    let result = step(&mut diagnostics);
    assert!(diagnostics.is_empty(), "{diagnostics}");
    result
}

/// The value of a resource with `for_each`.
fn instances() -> Value {
    Value::object((0..INSTANCES).map(|number| {
        let tags = Value::object([("team", Value::from("platform")), ("zone", Value::from(number % 3))]);
        (format!("k{number}"), Value::object([("id", Value::string(format!("id-{number}"))), ("tags", tags)]))
    }))
}

fn parsing(criterion: &mut Criterion) {
    let wide: String = (0..100_000).map(|key| format!("  key{key} = \"value\"\n")).collect();
    let files = [
        ("module.tf", include_str!("../tests/syntax/sample.tf").repeat(200)),
        ("module.tf.json", format!("[{}]", [include_str!("../tests/syntax/sample.tf.json"); 200].join(","))),
        ("wide-object.tf", format!("a = {{\n{wide}}}\n")),
        ("long-chain.tf", format!("a = 0{}\n", " + local.term".repeat(10_000))),
    ];
    let mut group = criterion.benchmark_group("parse");
    for (name, text) in files {
        let file = SourceFile::new(name, text);
        group.throughput(Throughput::Bytes(file.text().len() as u64));
        group.bench_function(name, |bencher| {
            bencher.iter_with_large_drop(|| cleanly(|diagnostics| parse_by_name(&file, diagnostics)));
        });
    }
}

fn evaluation(criterion: &mut Criterion) {
    let names: [(Arc<str>, Value); 2] =
        [("all".into(), instances()), ("each".into(), Value::object([("key", Value::from("k5000"))]))];
    let environment = Environment::default();
    let scope = Bindings { parent: &EmptyScope(&environment), names: &names };
    let mut group = criterion.benchmark_group("evaluate");
    for (name, source) in [
        ("lookup", "all[each.key].id"),
        ("template", r#""name-${each.key}-${1 + 2}""#),
        ("conditional", r#"each.key != "" && all[each.key].tags.zone > 1 ? each.key : null"#),
        ("try", "try(all[each.key].missing, null)"),
        ("for", "{ for key, it in all : it.id => key if it.tags.zone == 1 }"),
    ] {
        let expr = cleanly(|diagnostics| parse_expression(&SourceFile::new(name, source), diagnostics));
        group.bench_function(name, |bencher| {
            bencher.iter(|| cleanly(|diagnostics| evaluate(&expr, &scope, diagnostics)))
        });
    }
}

fn encoding(criterion: &mut Criterion) {
    let value = instances();
    let ty = value.ty();
    let packed = msgpack::encode(&value, ty).unwrap();
    let text = json::encode(&value, ty).unwrap();
    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::Elements(INSTANCES as u64));
    group.bench_function("msgpack-encode", |bencher| bencher.iter(|| msgpack::encode(&value, ty).unwrap()));
    group.bench_function("msgpack-decode", |bencher| bencher.iter(|| msgpack::decode(&packed, ty).unwrap()));
    group.bench_function("json-encode", |bencher| bencher.iter(|| json::encode(&value, ty).unwrap()));
    group.bench_function("json-decode", |bencher| bencher.iter(|| json::decode(&text, ty).unwrap()));
}

criterion_group!(benches, parsing, evaluation, encoding);
criterion_main!(benches);
