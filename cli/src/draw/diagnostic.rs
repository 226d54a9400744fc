//! Draws a diagnostic, with the source that it points at.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer};
use stackwire_common::strip_bom;
use stackwire_proto::terraform1::diagnostic::Severity;
use stackwire_proto::v1::{Diagnostic, Snippet};

use crate::terminal::text::{RED, Text, YELLOW, visible};

pub fn is_error(diagnostic: &Diagnostic) -> bool {
    diagnostic.diagnostic.as_ref().is_some_and(|inner| inner.severity() != Severity::Warning)
}

/// `prefix` goes before the summary. A blank line follows.
pub fn diagnostic(prefix: &str, diagnostic: &Diagnostic) -> Text {
    let mut text = Text::new();
    let Some(inner) = &diagnostic.diagnostic else { return text };
    let level = if is_error(diagnostic) { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(visible(&format!("{prefix}{}", inner.summary)).into_owned()));
    if let Some(snippet) = &diagnostic.snippet
        && let Some([before, subject, after]) = pieces(snippet)
    {
        let span = before.len()..before.len() + subject.len();
        group = group.element(
            annotate_snippets::Snippet::source([before, subject, after].concat())
                .path(visible(&snippet.path))
                .line_start(snippet.first_line as usize)
                .annotation(AnnotationKind::Primary.span(span)),
        );
    } else if let Some(subject) = &inner.subject {
        let mut origin = Origin::path(visible(&subject.source_addr));
        if let Some(start) = &subject.start {
            origin = origin.line(start.line.try_into().unwrap_or(0)).char_column(start.column.try_into().unwrap_or(0));
        }
        group = group.element(origin);
    }
    text.rendered(&Renderer::styled().render(&[group])).end().paragraph(2, &inner.detail).end();
    text
}

/// Like [`diagnostic`], but in one line if only its last paragraph, which names its object, tells it from `previous`.
/// One cause often affects every instance of a block.
pub fn diagnostic_after(prefix: &str, previous: Option<&Diagnostic>, this: &Diagnostic) -> Text {
    match (previous.and_then(split_last_paragraph), split_last_paragraph(this)) {
        (Some((before, _)), Some((common, object))) if before == common => {
            let (style, level) = if is_error(this) { (RED, "error") } else { (YELLOW, "warning") };
            let mut text = Text::new();
            text.push(style.bold(), level).plain(format!(": {prefix}The same again. {object}")).end();
            text
        }
        _ => diagnostic(prefix, this),
    }
}

/// All that a diagnostic says but its last paragraph, and that paragraph if it is one line.
fn split_last_paragraph(diagnostic: &Diagnostic) -> Option<(impl PartialEq, &str)> {
    let inner = diagnostic.diagnostic.as_ref()?;
    let (rest, last) = inner.detail.rsplit_once("\n\n").unwrap_or(("", &inner.detail));
    if last.contains('\n') {
        return None;
    }
    Some(((inner.severity, &inner.summary, inner.subject.as_ref()?, rest), last))
}

/// The source before, of and after the subject, safe to show.
fn pieces(snippet: &Snippet) -> Option<[String; 3]> {
    let text = &snippet.text;
    let start = snippet.highlight_start as usize;
    let end = snippet.highlight_end as usize;
    let shown =
        |piece: &str| piece.split('\n').map(|l| visible(l.trim_end_matches('\r'))).collect::<Vec<_>>().join("\n");
    Some([strip_bom(text.get(..start)?), text.get(start..end)?, text.get(end..)?].map(shown))
}
