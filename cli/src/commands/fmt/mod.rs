//! `stackwire fmt`.

mod diff;
mod find;

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::value::RawValue;
use stackwire_common::limits::MAX_BYTES;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::source::SourceFile;
use stackwire_recording::json;
use stackwire_rpcapi::diagnostics::describe_unloaded;
use tempfile::NamedTempFile;

use crate::context::Context;
use crate::failure::{CHANGES, Failure, Outcome};
use crate::terminal::text::{PLAIN, Text};

const STDIN: &str = "<stdin>";

#[derive(Args)]
#[command(after_help = "It prints the names of the files that change. A file with a syntax error is left as it is.

Examples:
  stackwire fmt
  stackwire fmt --check --diff
  stackwire fmt - < main.tf")]
pub struct FmtArgs {
    /// Files, folders with all that is below them, or `-` for stdin to stdout
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Write nothing, and exit with 2 if any file would change
    #[arg(long)]
    check: bool,
    /// Show the changes as a unified diff
    #[arg(long)]
    diff: bool,
}

/// What `--json` prints.
#[derive(Default, Serialize)]
struct Report {
    changed: Vec<Change>,
    /// Only for stdin.
    #[serde(skip_serializing_if = "Option::is_none")]
    formatted: Option<String>,
    diagnostics: Vec<Box<RawValue>>,
}

#[derive(Serialize)]
struct Change {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

pub fn run(context: &mut Context, args: FmtArgs) -> Outcome {
    let mut report = Report::default();
    let mut diagnostics = Diagnostics::new();
    if !args.paths.iter().any(|path| path == Path::new("-")) {
        for file in find::files(&context.directory()?, &args.paths, &mut diagnostics) {
            report.changed.extend(format_file(&file, &args, &mut diagnostics));
        }
    } else if args.paths.len() > 1 {
        return Err(Failure::new("`-` cannot be given with other paths"));
    } else if let Some((mut text, change)) = format(STDIN, Ok(io::stdin()), &args, &mut diagnostics) {
        // Terraform ends the last line here, though not in a file.
        if !text.ends_with('\n') {
            text.push('\n');
        }
        report.changed.extend(change);
        report.formatted = Some(text).filter(|_| !args.check && !args.diff);
    }
    let code = match diagnostics.has_errors() {
        true => ExitCode::FAILURE,
        false if args.check && !report.changed.is_empty() => CHANGES.into(),
        false => ExitCode::SUCCESS,
    };
    print(context, report, &diagnostics)?;
    Ok(code)
}

fn format_file(file: &find::Found, args: &FmtArgs, diagnostics: &mut Diagnostics) -> Option<Change> {
    let (text, change) = format(&file.name, File::open(&file.real_path), args, diagnostics)?;
    if change.is_some() && !args.check {
        diagnostics.report(replace(&file.real_path, &text).map_err(|error| cannot("write", &file.name, error)))?;
    }
    change
}

/// The formatted text, and the change if it differs from what was read.
fn format(
    name: &str,
    input: io::Result<impl Read>,
    args: &FmtArgs,
    diagnostics: &mut Diagnostics,
) -> Option<(String, Option<Change>)> {
    let mut bytes = Vec::new();
    let read = input.and_then(|input| input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    diagnostics.report(read.map_err(|error| cannot("read", name, error)))?;
    let file = diagnostics.report(SourceFile::from_bytes(name, bytes.clone()))?;
    let text = stackwire_format::format(&file, diagnostics)?;
    let change = (text.as_bytes() != bytes)
        .then(|| Change { path: name.to_owned(), diff: args.diff.then(|| diff::unified(name, file.text(), &text)) });
    Some((text, change))
}

/// Replaces the file whole or not at all.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    // Renaming alone would replace a read-only file too.
    let old = OpenOptions::new().write(true).open(path)?.metadata()?;
    // The error would name the temporary file.
    let mut new = NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(|error| error.kind())?;
    new.as_file_mut().write_all(text.as_bytes())?;
    // Only root may give a file away, but a member may still set its group.
    _ = fchown(&new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&new, None, Some(old.gid())));
    fs::set_permissions(&new, old.permissions())?;
    new.as_file().sync_all()?;
    new.persist(path).map(drop).map_err(|failed| failed.error)
}

fn cannot(verb: &str, name: &str, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("Cannot {verb} `{name}`: {cause}"), "")
}

fn print(context: &mut Context, mut report: Report, diagnostics: &Diagnostics) -> Result<(), Failure> {
    let diagnostics: Vec<_> = diagnostics.iter().map(describe_unloaded).collect();
    if context.options.json {
        for diagnostic in &diagnostics {
            report.diagnostics.push(RawValue::from_string(json::to_line("stackwire.v1.Diagnostic", diagnostic)?)?);
        }
        context.terminal.out_line(&serde_json::to_string(&report)?);
        return Ok(());
    }
    match &report.formatted {
        Some(text) => context.terminal.out_exactly(text),
        None => {
            for change in &report.changed {
                context.terminal.out(&Text::line(PLAIN, &change.path));
                context.terminal.out_exactly(change.diff.as_deref().unwrap_or_default());
            }
        }
    }
    context.print_diagnostics(&diagnostics);
    Ok(())
}
