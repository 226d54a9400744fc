//! The steps of reading and checking a reference that modules and stacks share.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, did_you_mean};
use stackwire_hcl::syntax::Traversal;

/// A reference, and how many steps after the traversal's root it takes up.
pub type Parsed<T> = Result<(T, usize), Diagnostic>;

pub(crate) fn invalid(traversal: &Traversal, detail: impl Into<String>) -> Diagnostic {
    Diagnostic::error("Invalid reference", detail).at(&traversal.span)
}

pub(crate) fn no_each(traversal: &Traversal) -> Diagnostic {
    invalid(traversal, "`each` can be used only inside a block that sets `for_each`.")
}

/// The names that must follow the root, as `form` shows them.
pub(crate) fn names<'a, const N: usize>(traversal: &'a Traversal, form: &str) -> Result<[&'a Arc<str>; N], Diagnostic> {
    let mut names = [&traversal.root; N];
    for (step, name) in names.iter_mut().enumerate() {
        *name = traversal.attribute(step).ok_or_else(|| {
            let root = &traversal.root;
            invalid(traversal, format!("A reference that starts with `{root}` has the form `{root}.{form}`."))
        })?;
    }
    Ok(names)
}

/// One of the fixed attributes of a symbol such as `each`.
pub(crate) fn member<T: Copy>(traversal: &Traversal, members: &[(&str, T)]) -> Parsed<T> {
    let written = traversal.attribute(0).map_or("", |name| name);
    members.iter().find(|(name, _)| *name == written).map(|(_, member)| (*member, 1)).ok_or_else(|| {
        let root = &traversal.root;
        let forms: Vec<_> = members.iter().map(|(name, _)| format!("`{root}.{name}`")).collect();
        invalid(traversal, format!("`{root}` can be used only as {}.", forms.join(" or ")))
    })
}

/// An error that has no source range yet.
pub(crate) fn undeclared(what: &str, name: &str, hint: &str) -> Diagnostic {
    Diagnostic::error(format!("Reference to undeclared {what}"), format!("No {what} `{name}` is declared here.{hint}"))
}

/// The candidates for a "did you mean" suggestion. Their number is bounded, so that many errors take linear time.
pub(crate) fn nearby<'a, K: Ord, T>(declarations: &'a BTreeMap<K, T>, name: &K) -> impl Iterator<Item = &'a K> {
    const EACH_WAY: usize = 200;
    let before = declarations.range(..name).rev();
    let after = declarations.range(name..);
    before.take(EACH_WAY).chain(after.take(EACH_WAY)).map(|(name, _)| name)
}

pub(crate) fn declared<T>(
    traversal: &Traversal,
    what: &str,
    name: &Arc<str>,
    declarations: &BTreeMap<Arc<str>, T>,
) -> Result<(), Diagnostic> {
    if declarations.contains_key(name) {
        return Ok(());
    }
    Err(undeclared(what, name, &did_you_mean(name, nearby(declarations, name))).at(&traversal.span))
}
