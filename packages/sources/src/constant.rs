//! Reads the files of settings and locks, whose arguments are plain values.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::evaluate_constant;
use stackwire_hcl::limits::MAX_BYTES;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::Expr;

pub fn read_file(path: &Path, name: &str) -> Result<Arc<SourceFile>, Diagnostic> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|cause| Diagnostic::error("Cannot read a file", format!("Reading `{name}` failed: {cause}.")))?;
    SourceFile::from_bytes(name, bytes)
}

/// Several people's `init` writes a lock file, so a merge is the usual way to break one.
pub(crate) fn read_lock(path: &Path, name: &str) -> Result<Arc<SourceFile>, Diagnostic> {
    let source = read_file(path, name)?;
    match source.text().lines().position(|line| line.starts_with("<<<<<<<")) {
        Some(index) => {
            let detail =
                format!("`{name}` has a merge conflict on line {}. Resolve it, and run `stackwire init`.", index + 1);
            Err(Diagnostic::error("Invalid lock file", detail))
        }
        None => Ok(source),
    }
}

pub fn string(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<String> {
    let value = evaluate_constant(expr, diagnostics);
    if value.is_known() && value.as_str().is_none() {
        diagnostics.push(Diagnostic::error("Invalid value", "This has to be a string.").at(expr.span()));
    }
    value.as_str().map(str::to_owned)
}

pub fn strings(expr: &Expr, diagnostics: &mut Diagnostics) -> Vec<String> {
    let Some(items) = expr.as_list() else {
        diagnostics.push(Diagnostic::error("Invalid value", "This has to be a list of strings.").at(expr.span()));
        return Vec::new();
    };
    items.iter().filter_map(|item| string(item, diagnostics)).collect()
}
