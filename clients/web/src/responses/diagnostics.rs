//! Diagnostics, with their source cut where the highlight begins and ends.

use serde_json::{Value as Json, json};
use stackwire_proto::terraform1::diagnostic::Severity;
use stackwire_proto::v1::{Diagnostic, Snippet};
use stackwire_view::{Object, object_label};

use super::{Search, Window, objects};
use crate::log::RoundSnapshot;

pub fn is_error(diagnostic: &Diagnostic) -> bool {
    diagnostic.diagnostic.as_ref().is_some_and(|inner| inner.severity() != Severity::Warning)
}

/// Errors come first.
pub fn list(snapshot: &RoundSnapshot<'_>, search: &Search, window: Window) -> Json {
    let is_found = |diagnostic: &&Diagnostic| {
        let path = diagnostic.snippet.as_ref().map_or("", |snippet| &snippet.path);
        diagnostic.diagnostic.as_ref().is_some_and(|inner| {
            let address = inner.address.as_ref().map_or("", |address| &address.text);
            search.finds(&[&inner.summary, &inner.detail, address, path])
        })
    };
    let mut all: Vec<_> = snapshot.diagnostics.iter().filter(is_found).collect();
    all.sort_by_key(|diagnostic| !is_error(diagnostic));
    window.show(&all, |diagnostic| describe(snapshot, diagnostic))
}

/// Those about an object, or about the old one that its replacement has left deposed.
pub fn about<'s>(snapshot: &RoundSnapshot<'s>, object: &'s Object) -> impl Iterator<Item = &'s Diagnostic> {
    let left_deposed = object.outcome.as_ref().map(|it| &it.left_deposed_key).filter(|key| !key.is_empty());
    snapshot.diagnostics.iter().filter(move |diagnostic| {
        diagnostic.diagnostic.as_ref().and_then(|inner| inner.address.as_ref()).is_some_and(|address| {
            let key = &address.deposed_key;
            address.text == object.address && (*key == object.deposed_key || Some(key) == left_deposed)
        })
    })
}

pub fn describe(snapshot: &RoundSnapshot<'_>, diagnostic: &Diagnostic) -> Json {
    let inner = diagnostic.diagnostic.clone().unwrap_or_default();
    let label = inner.address.as_ref().map(|address| object_label(&address.text, &address.deposed_key));
    let snippet = diagnostic.snippet.as_ref();
    let subject = inner.subject.as_ref();
    json!({
        "isError": is_error(diagnostic),
        "summary": inner.summary,
        "detail": inner.detail,
        "about": label.map(|label| objects::reference(snapshot, &label)),
        "path": snippet.map(|snippet| &snippet.path).or(subject.map(|subject| &subject.source_addr)),
        "line": subject.and_then(|subject| subject.start).map(|start| start.line),
        "source": snippet.and_then(source),
    })
}

fn source(snippet: &Snippet) -> Option<Json> {
    let text = &snippet.text;
    let start = snippet.highlight_start as usize;
    let end = snippet.highlight_end as usize;
    let pieces = [text.get(..start)?, text.get(start..end)?, text.get(end..)?];
    Some(json!({"firstLine": snippet.first_line, "pieces": pieces}))
}
