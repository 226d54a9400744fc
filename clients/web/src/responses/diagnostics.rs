//! Diagnostics, with their source cut where the highlight begins and ends.

use serde_json::{Value as Json, json};
use stackwire_proto::terraform1::diagnostic::Severity;
use stackwire_proto::v1::{Diagnostic, Snippet};

use crate::log::RoundSnapshot;

pub fn is_error(diagnostic: &Diagnostic) -> bool {
    diagnostic.diagnostic.as_ref().is_some_and(|inner| inner.severity() != Severity::Warning)
}

pub fn errors_first<'s>(snapshot: &RoundSnapshot<'s>) -> Vec<&'s Diagnostic> {
    let mut all: Vec<_> = snapshot.view.diagnostics.iter().collect();
    all.sort_by_key(|diagnostic| !is_error(diagnostic));
    all
}

pub fn describe(diagnostic: &&Diagnostic) -> Json {
    let inner = diagnostic.diagnostic.clone().unwrap_or_default();
    let snippet = diagnostic.snippet.as_ref();
    let subject = inner.subject.as_ref();
    json!({
        "isError": is_error(diagnostic),
        "summary": inner.summary,
        "detail": inner.detail,
        "address": inner.address.as_ref().map(|address| &address.text),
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
