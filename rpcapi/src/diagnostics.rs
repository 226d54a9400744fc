//! Describes diagnostics for `stackwire.v1`, with the source lines that they are about.
//!
//! Invariant: no snippet shows a variable file, nor a deployment file of a stack that has secret variables.

use stackwire_addrs::Address;
use stackwire_config::Config;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_proto::v1::{self, Snippet};

use crate::encoding::values::describe_diagnostic_in_full;

const SNIPPET_LINES: usize = 20;
/// How much of a very long line is shown on each side of the start of the subject.
const SNIPPET_BYTES: usize = 2000;

/// Describes a diagnostic that came up before there was a stack.
pub fn describe_unloaded(diagnostic: &Diagnostic) -> v1::Diagnostic {
    describe(diagnostic, None)
}

pub fn describe(diagnostic: &Diagnostic, config: Option<&Config>) -> v1::Diagnostic {
    describe_about(diagnostic, None, config)
}

pub fn describe_about(diagnostic: &Diagnostic, about: Option<&Address>, config: Option<&Config>) -> v1::Diagnostic {
    let may_show = |span: &&Span| match config {
        Some(config) => {
            let has_secrets =
                || config.root.variables.values().any(|variable| variable.sensitive || variable.ephemeral);
            config.files.contains_key(span.file().name()) || (is_of_deployments(span) && !has_secrets())
        }
        None => !is_of_deployments(span),
    };
    let snippet = diagnostic.subject.as_ref().filter(may_show).and_then(snippet);
    v1::Diagnostic { diagnostic: Some(describe_diagnostic_in_full(diagnostic, about)), snippet }
}

fn is_of_deployments(span: &Span) -> bool {
    [".tfdeploy.hcl", ".tfdeploy.json"].iter().any(|ending| span.file().name().ends_with(ending))
}

fn snippet(subject: &Span) -> Option<Snippet> {
    let file = subject.file();
    let range = subject.range();
    let first_line = subject.start().line;
    let last_line = subject.end().line.min(first_line + SNIPPET_LINES - 1);
    let start = file.line_range(first_line)?.start;
    let end = file.line_range(last_line)?.end;
    let start = file.text().ceil_char_boundary(start.max(range.start.saturating_sub(SNIPPET_BYTES)));
    let end = file.text().floor_char_boundary(end.min(range.start + SNIPPET_BYTES)).max(start);
    let offset = |byte: usize| (byte.clamp(start, end) - start) as u32;
    Some(Snippet {
        path: file.name().trim_start_matches("./").to_owned(),
        text: file.text()[start..end].to_owned(),
        first_line: first_line as u32,
        highlight_start: offset(range.start),
        highlight_end: offset(range.end),
    })
}

/// An error that has no place.
pub fn describe_error(summary: &str, detail: &str) -> v1::Diagnostic {
    describe_unloaded(&Diagnostic::error(summary, detail))
}
