//! The `moved` blocks of `stackwire.hcl`, which give stacks, components and what is in them new addresses.

use stackwire_addrs::{Move, Pattern};
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{Block, BodySchema, Expr};

use crate::decode::{self, Report, Schema, sentence};

/// The most specific come first.
#[derive(Clone, Debug, Default)]
pub struct Moves(Vec<Moved>);

#[derive(Clone, Debug)]
pub struct Moved {
    pub pair: Move,
    pub span: Span,
}

impl Moves {
    pub(super) fn decode<'a>(blocks: impl Iterator<Item = &'a Block>, diagnostics: &mut Diagnostics) -> Self {
        let mut all: Vec<Moved> = Vec::new();
        for moved in blocks.filter_map(|block| moved(block, diagnostics)).collect::<Vec<_>>() {
            match all.iter().find(|other| other.pair.from() == moved.pair.from()) {
                Some(other) => {
                    let detail = format!("`{}` also moves on {}.", moved.pair.from(), decode::place(&other.span));
                    diagnostics.error(&moved.span, "Two moves from one address", detail);
                }
                None => all.push(moved),
            }
        }
        let keys = |it: &Pattern| it.0.iter().filter(|part| !part.has_any_key()).count();
        all.sort_by_key(|it| std::cmp::Reverse((it.pair.from().len(), keys(it.pair.from()))));
        Moves(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where a component instance or a resource instance ends up, and the last block that moves it.
    pub fn destination(&self, thing: &Pattern) -> Result<Option<(Pattern, &Moved)>, Diagnostic> {
        let mut used: Vec<&Moved> = Vec::new();
        let mut addr = thing.clone();
        'chain: loop {
            for block in &self.0 {
                let invalid = |detail| Diagnostic::error("Invalid move", detail).at(&block.span);
                let Some(moved) = block.pair.apply(&addr).map_err(|it| invalid(format!("The state's {it}.")))? else {
                    continue;
                };
                if used.iter().any(|other| other.span == block.span) {
                    return Err(invalid(format!("The `moved` blocks lead {thing} round in a circle.")));
                }
                used.push(block);
                addr = moved;
                continue 'chain;
            }
            return Ok(used.last().map(|block| (addr, *block)));
        }
    }

    /// An error if a declared instance would move: it would be created anew at its old address.
    pub fn check_declared(&self, thing: impl FnOnce() -> Pattern) -> Option<Diagnostic> {
        if self.is_empty() {
            return None;
        }
        let thing = thing();
        let block = self.0.iter().find(|block| matches!(block.pair.apply(&thing), Ok(Some(_))))?;
        let detail = format!(
            "This block moves `{}`, but the configuration still declares {thing}. Remove the old declaration, or this \
             block. To move it in one deployment only, use `stackwire state mv`.",
            block.pair.from()
        );
        Some(Diagnostic::error("Moved instance is still declared", detail).at(&block.span))
    }
}

fn moved(block: &Block, diagnostics: &mut Diagnostics) -> Option<Moved> {
    static BLOCK: Schema = Schema::new(|| BodySchema::new().required("from").required("to"));
    let content = block.body.content(&BLOCK, diagnostics);
    let [from, to] = ["from", "to"].map(|name| address(content.expr(name)?, diagnostics));
    let span = block.header_span.clone();
    let pair = match from.zip(to)? {
        (from, to) if from == to => Err("the two addresses are the same"),
        (from, to) => Move::new(from, to),
    };
    let pair = pair.map_err(|problem| Diagnostic::error("Invalid move", sentence(problem)).at(&span));
    Some(Moved { pair: diagnostics.report(pair)?, span })
}

/// The language reads `[*]` as a splat, so an address is taken from its text.
fn address(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<Pattern> {
    let parsed = expr.span().text().parse().map_err(|problem| {
        let detail = format!("{problem}. Write it without quotes, such as `component.app[*].aws_s3_bucket.logs`.");
        Diagnostic::error("Invalid address", detail).at(expr.span())
    });
    diagnostics.report(parsed)
}
