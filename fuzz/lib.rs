//! What the fuzz targets share.

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::{Bindings, EmptyScope, evaluate, type_constraint};
use stackwire_hcl::functions::Environment;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::{Body, BodySchema, Expr, STACK_SIZE, parse_by_name};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

/// Runs `work` with the stack that the engine's threads have.
pub fn with_stack(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work).unwrap();
    });
}

/// Parses a file in the syntax that its name says, and reads everything in it in every way.
pub fn read_file(name: &str, bytes: &[u8]) {
    let Ok(file) = SourceFile::from_bytes(name, bytes.to_vec()) else { return };
    with_stack(|| {
        let mut diagnostics = Diagnostics::new();
        read_body(&parse_by_name(&file, &mut diagnostics), &mut diagnostics);
        for diagnostic in &diagnostics {
            let subject = diagnostic.subject.as_ref().expect("a diagnostic has a place");
            assert!(subject.start().byte <= subject.end().byte && subject.end().byte <= bytes.len());
        }
    });
}

fn read_body(body: &Body, diagnostics: &mut Diagnostics) {
    let schema =
        BodySchema::new().block("locals", &[]).block("variable", &["name"]).block("resource", &["type", "name"]);
    let (content, rest) = body.partial_content(&schema, diagnostics);
    let rest = rest.content_as_written();
    content.blocks.iter().chain(&rest.blocks).for_each(|block| read_body(&block.body, diagnostics));
    rest.attributes.iter().for_each(|attribute| read_expression(&attribute.expr, diagnostics));
}

fn read_expression(expr: &Expr, diagnostics: &mut Diagnostics) {
    expr.as_address();
    type_constraint(expr, diagnostics);
    // Fuzzed expressions must not read the file system.
    if expr.calls().iter().any(|call| call.name.contains("file")) {
        return;
    }
    let names = [
        ("var".into(), Value::DYNAMIC),
        ("u".into(), Value::unknown(Type::list(Type::String))),
        ("s".into(), Value::from("a").with_marks(Marks::SENSITIVE)),
    ];
    evaluate(expr, &Bindings { parent: &EmptyScope(&Environment::default()), names: &names }, diagnostics);
}
