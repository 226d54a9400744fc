//! Checks references into an object against its schema, before any value exists.

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use stackwire_hcl::eval::{get_attribute, index};
use stackwire_hcl::syntax::{Traversal, TraversalStep};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, Step, Value};

use crate::schema::{Block, Docs, Field, Nesting};

/// Checks the steps that follow an instance in a reference. Warns of deprecated attributes.
pub fn check_traversal(block: &Block, steps: &[TraversalStep], diagnostics: &mut Diagnostics) {
    let Some((first, rest)) = steps.split_first() else { return };
    let TraversalStep::Attribute { name, span } = first else {
        let detail = "This object has attributes, not elements: write `.name` instead of an index.";
        return diagnostics.push(Diagnostic::error("Invalid index", detail).at(first.span()));
    };
    let Some(field) = block.field(name) else {
        let hint = did_you_mean(name, block.fields().map(|(name, _)| name));
        let detail = format!("This object has no argument, block or attribute named `{name}`.{hint}");
        return diagnostics.push(Diagnostic::error("Unsupported attribute", detail).at(span));
    };
    match field {
        Field::Attribute(attribute) => {
            diagnostics.extend(deprecation(name, &attribute.docs).map(|warning| warning.at(span)));
            diagnostics.report(check_steps_in(&attribute.ty, rest));
        }
        Field::Block(nested) => match (nested.nesting, rest) {
            (Nesting::Single | Nesting::Group, rest)
            | (Nesting::List, [TraversalStep::Index { .. }, rest @ ..])
            | (Nesting::Map, [_, rest @ ..]) => check_traversal(&nested.block, rest, diagnostics),
            (_, []) => {}
            (nesting, [step, ..]) => {
                let detail = if nesting == Nesting::Set {
                    format!("The `{name}` blocks form a set, whose members have no index. Use a `for` expression.")
                } else {
                    format!("The `{name}` blocks form a list. Choose one first, as in `{name}[0]`.")
                };
                diagnostics.push(Diagnostic::error("Invalid access to nested blocks", detail).at(step.span()));
            }
        },
    }
}

/// Checks an entry of `ignore_changes`, whose root is an attribute's name, and turns it into a path.
pub fn check_ignored_path(block: &Block, entry: &Traversal, diagnostics: &mut Diagnostics) -> Path {
    let root = TraversalStep::Attribute { name: entry.root.clone(), span: entry.head_span(0) };
    let steps: Vec<TraversalStep> = [root].into_iter().chain(entry.steps.iter().cloned()).collect();
    let mut found = Diagnostics::new();
    check_traversal(block, &steps, &mut found);
    diagnostics.extend(found.into_iter().filter(Diagnostic::is_error));

    let path: Path = steps.iter().map(to_step).collect();
    if block.attributes_along(path.steps()).last().is_some_and(|attribute| attribute.is_computed_only()) {
        let detail = format!("Only the provider sets `{}`, so there is no change to ignore.", entry.span.text());
        diagnostics.push(Diagnostic::warning("Redundant ignore_changes entry", detail).at(&entry.span));
    }
    path
}

fn to_step(step: &TraversalStep) -> Step {
    match step {
        TraversalStep::Attribute { name, .. } => Step::Attribute(name.clone()),
        TraversalStep::Index { key, .. } => match key.as_shared_str() {
            Some(key) => Step::Key(key.clone()),
            // No element is at a position that is not a whole number.
            None => Step::Index(key.as_i64().unwrap_or(-1)),
        },
    }
}

fn check_steps_in(ty: &Type, steps: &[TraversalStep]) -> Result<Value, Diagnostic> {
    steps.iter().try_fold(Value::unknown(ty.clone()), |value, step| {
        let part = match step {
            TraversalStep::Attribute { name, .. } => get_attribute(&value, name),
            TraversalStep::Index { key, .. } => index(&value, key),
        };
        part.map_err(|error| error.at(step.span()))
    })
}

fn deprecation(name: &str, docs: &Docs) -> Option<Diagnostic> {
    let detail = format!("The provider has deprecated `{name}`. {}", docs.deprecation.as_ref()?);
    Some(Diagnostic::warning("Deprecated attribute", detail.trim_end()))
}
