//! Finds what an expression needs from its scope: variables and functions.

use super::ast::{Access, ExprKind};
use super::{Call, Expr, Traversal};

pub struct IndexedTraversal<'a> {
    pub base: &'a Traversal,
    pub index: &'a Traversal,
    /// The name that follows the index.
    pub attribute: Option<&'a std::sync::Arc<str>>,
}

impl Expr {
    /// Every reference, in source order, but for those to names that a `for` inside the expression binds. The type
    /// in `convert(value, list(string))` holds no references.
    pub fn traversals(&self) -> Vec<&Traversal> {
        self.references(false)
    }

    /// As [`traversals`](Self::traversals), but the `string` of `convert(value, string)` counts as a reference, which
    /// is how Terraform reads it in stack files and template files.
    pub fn traversals_with_type_names(&self) -> Vec<&Traversal> {
        self.references(true)
    }

    fn references(&self, enters_types: bool) -> Vec<&Traversal> {
        let mut found = Vec::new();
        self.walk(enters_types, &mut Vec::new(), &mut |kind, bound| match kind {
            ExprKind::Reference(traversal) | ExprKind::DottedKey(traversal) if !bound.contains(&&*traversal.root) => {
                found.push(traversal);
            }
            _ => {}
        });
        found
    }

    /// Each reference that is indexed by another, as in `a.b[c.d].e`, where a `for` binds neither.
    pub fn indexed_traversals(&self) -> Vec<IndexedTraversal<'_>> {
        let mut found = Vec::new();
        self.walk(false, &mut Vec::new(), &mut |kind, bound| {
            if let ExprKind::Access(base, accesses) = kind
                && let [Access::Index { key, .. }, rest @ ..] = &accesses[..]
                && let (ExprKind::Reference(base), ExprKind::Reference(index)) = (base.kind(), key.kind())
                && ![base, index].iter().any(|it| bound.contains(&&*it.root))
            {
                let attribute = match rest.first() {
                    Some(Access::Step(super::TraversalStep::Attribute { name, .. })) => Some(name),
                    _ => None,
                };
                found.push(IndexedTraversal { base, index, attribute });
            }
        });
        found
    }

    /// Every function call, in source order.
    pub fn calls(&self) -> Vec<&Call> {
        let mut found = Vec::new();
        self.walk(false, &mut Vec::new(), &mut |kind, _| {
            if let ExprKind::Call(call) = kind {
                found.push(&**call);
            }
        });
        found
    }

    /// Visits each node, with the names that are bound around it.
    fn walk<'a>(
        &'a self,
        enters_types: bool,
        bound: &mut Vec<&'a str>,
        visit: &mut dyn FnMut(&'a ExprKind, &[&'a str]),
    ) {
        visit(self.kind(), bound);
        let mut walk = |child: &'a Expr| child.walk(enters_types, bound, visit);
        match self.kind() {
            ExprKind::Invalid
            | ExprKind::Literal(_)
            | ExprKind::Reference(_)
            | ExprKind::NameKey(_)
            | ExprKind::DottedKey(_) => {}
            ExprKind::Parentheses(inner)
            | ExprKind::Unary(_, inner)
            | ExprKind::Interpolation(inner)
            | ExprKind::Repetition(inner) => walk(inner),
            ExprKind::Access(base, accesses) => {
                walk(base);
                for access in accesses {
                    if let Access::Index { key, .. } = access {
                        walk(key);
                    }
                }
            }
            ExprKind::Tuple(parts) | ExprKind::Template(parts) => parts.iter().for_each(walk),
            ExprKind::Object(items) | ExprKind::JsonObject(items) => {
                items.iter().flat_map(|item| [&item.key, &item.value]).for_each(walk);
            }
            ExprKind::Call(call) => match (call.short_name(), &call.arguments[..]) {
                ("convert", [value, _]) if !enters_types && !call.expands_last => walk(value),
                (_, arguments) => arguments.iter().for_each(walk),
            },
            ExprKind::Binary(first, rest) => {
                walk(first);
                rest.iter().for_each(|(_, operand)| walk(operand));
            }
            ExprKind::Conditional(branches, fallback) => {
                branches.iter().flat_map(|branch| [&branch.condition, &branch.result]).chain([fallback]).for_each(walk);
            }
            ExprKind::JsonString(string) => walk(&string.template(self.span()).0),
            ExprKind::For(each) => {
                walk(&each.collection);
                let outer = bound.len();
                bound.extend(each.key_name.as_deref());
                bound.push(&each.value_name);
                for child in each.key.iter().chain([&each.value]).chain(&each.condition) {
                    child.walk(enters_types, bound, visit);
                }
                bound.truncate(outer);
            }
        }
    }
}
