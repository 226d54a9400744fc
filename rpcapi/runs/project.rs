//! A loaded configuration: the stack, its providers and its deployment files.
//!
//! Invariant: no snippet shows a file of values, such as a deployment file, for a stack that has secret variables.

use std::path::{Path, PathBuf};

use stackwire_config::deployment::Deployments;
use stackwire_config::stack::find_stack_files;
use stackwire_lang::diagnostic::{Diagnostic, Diagnostics};
use stackwire_lang::source::Span;
use tonic::Status;

use super::workspace::Workspace;
use crate::encoding::values::describe_diagnostic;
use crate::operation::Stack;
use crate::proto::v1::{self, Snippet};

const SNIPPET_LINES: usize = 20;
/// How much of a very long line is shown on each side of the start of the subject.
const SNIPPET_BYTES: usize = 2000;

pub(super) struct Project {
    pub(super) stack: Stack,
    pub(super) deployments: Deployments,
    /// What loading warned of.
    pub(super) warnings: Diagnostics,
    _workspace: Option<Workspace>,
}

/// Why a configuration could not be loaded.
pub(super) type Rejection = Vec<v1::Diagnostic>;

impl Project {
    /// This and [`Project::unpacked`] block.
    pub(super) fn in_place(folder: &Path, plugin_dirs: &[PathBuf]) -> Result<Self, Rejection> {
        if let Err(problem) = find_stack_files(folder) {
            let detail =
                format!("{}. An upload names the stack's folder in `stack_path`.", problem.describe("The folder"));
            return Err(vec![describe_unloaded(&Diagnostic::error("No stack", detail))]);
        }
        let (stack, mut diagnostics) = Stack::open(folder, plugin_dirs);
        let deployments = Deployments::load(folder, &mut diagnostics);
        match stack {
            Some(stack) if !diagnostics.has_errors() => {
                Ok(Self { stack, deployments, warnings: diagnostics, _workspace: None })
            }
            _ => Err(diagnostics.iter().map(|diagnostic| describe(diagnostic, stack.as_ref())).collect()),
        }
    }

    pub(super) fn unpacked(workspace: Workspace, plugin_dirs: &[PathBuf]) -> Result<Self, Rejection> {
        // A server that was given folders of providers takes none from elsewhere.
        if plugin_dirs.is_empty() {
            let diagnostics = super::locked_providers::install(workspace.stack());
            if diagnostics.has_errors() {
                return Err(diagnostics.iter().map(describe_unloaded).collect());
            }
        }
        let project = Self::in_place(workspace.stack(), plugin_dirs)?;
        Ok(Self { _workspace: Some(workspace), ..project })
    }

    pub(super) fn describe(&self, diagnostic: &Diagnostic) -> v1::Diagnostic {
        describe(diagnostic, Some(&self.stack))
    }

    pub(super) fn describe_all(&self, mut diagnostics: Diagnostics) -> Vec<v1::Diagnostic> {
        diagnostics.deduplicate();
        diagnostics.iter().map(|diagnostic| self.describe(diagnostic)).collect()
    }
}

pub(super) fn missing_configuration() -> Status {
    Status::invalid_argument("the request has no configuration")
}

/// Describes a diagnostic that came up before there was a stack.
pub fn describe_unloaded(diagnostic: &Diagnostic) -> v1::Diagnostic {
    describe(diagnostic, None)
}

fn describe(diagnostic: &Diagnostic, stack: Option<&Stack>) -> v1::Diagnostic {
    let may_show = |span: &&Span| match stack.map(|stack| &stack.config) {
        Some(config) => {
            let has_secrets =
                || config.root.variables.values().any(|variable| variable.sensitive || variable.ephemeral);
            config.files.contains_key(span.file().name()) || !has_secrets()
        }
        None => !span.file().name().contains(".tfdeploy."),
    };
    let snippet = diagnostic.subject.as_ref().filter(may_show).and_then(snippet);
    v1::Diagnostic { diagnostic: Some(describe_diagnostic(diagnostic)), snippet }
}

fn snippet(subject: &Span) -> Option<Snippet> {
    let (file, range) = (subject.file(), subject.range());
    let first_line = subject.start().line;
    let last_line = subject.end().line.min(first_line + SNIPPET_LINES - 1);
    let (start, end) = (file.line_range(first_line)?.start, file.line_range(last_line)?.end);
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
