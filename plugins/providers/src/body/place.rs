//! Finds where a part of a configuration is written.

use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::Expr;
use stackwire_hcl::value::{Path, Step};

use super::{Blocks, CompiledBody, Item, WrittenBlock};
use crate::ProviderDiagnostic;
use crate::schema::Nesting;

impl CompiledBody {
    /// The closest place to the value at a path: its expression if it is written, or else the block around it.
    pub fn span_of(&self, path: &Path) -> &Span {
        self.span_at(path.steps())
    }

    /// Puts a provider's diagnostic on the argument that it is about, or else on the block.
    pub fn place(&self, diagnostic: ProviderDiagnostic) -> Diagnostic {
        let span = diagnostic.path.as_ref().map_or(&self.span, |path| self.span_of(path));
        Diagnostic::from(diagnostic).at(span)
    }

    fn span_at(&self, steps: &[Step]) -> &Span {
        let [Step::Attribute(name) | Step::Key(name), rest @ ..] = steps else { return &self.span };
        let found = self.items.iter().find_map(|(_, item)| match item {
            Item::Argument(argument, _) if argument.name == *name => Some(span_inside(&argument.expr, rest)),
            Item::Blocks(blocks) if blocks.name == *name => blocks.span_at(rest),
            _ => None,
        });
        found.unwrap_or(&self.span)
    }
}

impl Blocks {
    fn span_at(&self, steps: &[Step]) -> Option<&Span> {
        let first = self.written.first()?;
        if !self.nested.nesting.is_collection() {
            return Some(first.body.span_at(steps));
        }
        let chosen = steps.split_first().and_then(|(step, rest)| Some(self.source_of(step)?.body.span_at(rest)));
        Some(chosen.unwrap_or(&first.header))
    }

    /// The block that made the member at `step`, if that can be told.
    fn source_of(&self, step: &Step) -> Option<&WrittenBlock> {
        match (self.written.as_slice(), step) {
            ([only], _) => Some(only),
            (blocks, Step::Index(index)) if self.nested.nesting == Nesting::List => {
                let first_dynamic = blocks.iter().position(|block| block.repetition.is_some());
                blocks.get(usize::try_from(*index).ok()?.min(first_dynamic.unwrap_or(usize::MAX)))
            }
            (blocks, Step::Attribute(key) | Step::Key(key)) => {
                blocks.iter().find(|block| block.label.as_ref().is_some_and(|label| is_written_as(label, key)))
            }
            _ => None,
        }
    }
}

/// Follows steps into literal lists and objects, as far as they are written out.
fn span_inside<'a>(expr: &'a Expr, steps: &[Step]) -> &'a Span {
    let inner = steps.first().and_then(|step| match step {
        Step::Index(index) => expr.as_list()?.get(usize::try_from(*index).ok()?),
        Step::Attribute(key) | Step::Key(key) => {
            Some(&expr.as_map()?.iter().rfind(|item| is_written_as(&item.key, key))?.value)
        }
    });
    inner.map_or(expr.span(), |inner| span_inside(inner, &steps[1..]))
}

fn is_written_as(expr: &Expr, key: &str) -> bool {
    expr.span().text().trim_matches('"') == key
}
