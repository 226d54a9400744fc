//! The body of a resource, data, ephemeral, action or provider block, read through its provider's schema.
//!
//! Invariant: mistakes of structure are reported once, when the body is compiled; evaluating it for an instance
//! looks only at what is written, however large the schema.
//! Invariant: as in Terraform, whether a required argument is null, or a computed one is set, is left to the provider.

mod compile;
mod evaluate;
mod place;

use std::sync::Arc;

use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{self, Call, Expr, Traversal};
use stackwire_hcl::types::Type;

use crate::schema::{Block, Nested};

#[derive(Debug)]
pub struct CompiledBody {
    schema: Arc<Block>,
    /// What is written, each with the position of its field in the schema.
    items: Vec<(usize, Item)>,
    /// The source range for a diagnostic that is about no particular argument.
    span: Span,
}

#[derive(Debug)]
enum Item {
    Argument(syntax::Attribute, Type),
    Blocks(Blocks),
}

/// All the blocks of one type.
#[derive(Debug)]
struct Blocks {
    name: Arc<str>,
    nested: Nested,
    /// The legacy SDK lets a list or set of objects be written as blocks. Without any, that attribute is null.
    stands_for_attribute: bool,
    written: Vec<WrittenBlock>,
}

#[derive(Debug)]
struct WrittenBlock {
    header: Span,
    /// The key, for a block in a map.
    label: Option<Expr>,
    /// Present for a `dynamic` block.
    repetition: Option<Repetition>,
    body: CompiledBody,
}

#[derive(Debug)]
struct Repetition {
    for_each: Expr,
    iterator: Arc<str>,
}

impl CompiledBody {
    pub fn schema(&self) -> &Arc<Block> {
        &self.schema
    }

    /// Every expression, at any depth. Some may refer to iterators; see [`traversals`](Self::traversals).
    pub fn expressions(&self) -> Vec<&Expr> {
        let mut found = Vec::new();
        self.visit(&mut Vec::new(), &mut |expr, _| found.push(expr));
        found
    }

    /// Every reference, but for those to the iterators of `dynamic` blocks.
    pub fn traversals(&self) -> Vec<&Traversal> {
        let mut found = Vec::new();
        self.visit(&mut Vec::new(), &mut |expr, iterators| {
            found.extend(expr.traversals().into_iter().filter(|traversal| !iterators.contains(&&*traversal.root)));
        });
        found
    }

    /// Every function call.
    pub fn calls(&self) -> Vec<&Call> {
        self.expressions().into_iter().flat_map(Expr::calls).collect()
    }

    /// Visits each expression, with the iterators that are in scope for it.
    fn visit<'a>(&'a self, iterators: &mut Vec<&'a str>, visit: &mut dyn FnMut(&'a Expr, &[&'a str])) {
        for (_, item) in &self.items {
            let blocks = match item {
                Item::Argument(argument, _) => {
                    visit(&argument.expr, iterators);
                    continue;
                }
                Item::Blocks(blocks) => &blocks.written,
            };
            for block in blocks {
                let outer = iterators.len();
                if let Some(repetition) = &block.repetition {
                    visit(&repetition.for_each, iterators);
                    iterators.push(&repetition.iterator);
                }
                block.label.iter().for_each(|label| visit(label, iterators));
                block.body.visit(iterators, visit);
                iterators.truncate(outer);
            }
        }
    }
}

impl Blocks {
    /// Checks the number of blocks, given the header of each. Too few blocks are reported at `parent`.
    fn check_count<'a>(
        &self,
        mut headers: impl ExactSizeIterator<Item = &'a Span>,
        parent: &Span,
    ) -> Result<(), Diagnostic> {
        let Self { name, nested, .. } = self;
        let count = headers.len();
        let blocks =
            |count| if count == 1 { format!("one `{name}` block") } else { format!("{count} `{name}` blocks") };
        if count < nested.min_items {
            let detail = format!("There must be at least {} here.", blocks(nested.min_items));
            return Err(Diagnostic::error("Missing required block", detail).at(parent));
        }
        let most = if nested.nesting.is_collection() { nested.max_items } else { 1 };
        let first_excess = if most > 0 { headers.nth(most) } else { None };
        match first_excess {
            Some(excess) => {
                let detail = format!("There can be at most {} here, not {count}.", blocks(most));
                Err(Diagnostic::error("Too many blocks", detail).at(excess))
            }
            None => Ok(()),
        }
    }

    fn has_dynamic(&self) -> bool {
        self.written.iter().any(|block| block.repetition.is_some())
    }
}
