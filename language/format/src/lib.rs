//! Formats HCL's native syntax as `terraform fmt` does.
//!
//! Invariant: formatting keeps the meaning of a file, and its result is formatted. Where `terraform fmt` breaks either
//! rule, we differ from it; docs/formatting.md lists the cases.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod layout;
mod rewrite;
mod spacing;
mod token;

use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::limits::MAX_BYTES;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax;

/// The formatted text of a file, or `None` if the file has errors.
///
/// The thread needs a stack of [`STACK_SIZE`](syntax::STACK_SIZE).
pub fn format(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Option<String> {
    let errors = diagnostics.error_count();
    let body = syntax::parse(file, diagnostics);
    if diagnostics.error_count() > errors {
        return None;
    }
    let tokens = token::read(file);
    // Terraform keeps what follows the last token, as one space for each byte.
    let last_spaces = file.text().len() - tokens.last().map_or(0, |last| last.start + last.text.len());
    let tokens = rewrite::apply(tokens, &body);
    let spaces = layout::spaces_before(&tokens);
    let size = tokens.iter().zip(&spaces).fold(last_spaces, |size, (token, spaces)| size + spaces + token.text.len());
    // One long name can widen every line beside it.
    if size > MAX_BYTES {
        let detail =
            format!("Formatted, `{}` would pass the limit of {} MiB for one file.", file.name(), MAX_BYTES >> 20);
        diagnostics.push(Diagnostic::error("File is too large", detail));
        return None;
    }
    let mut text = String::with_capacity(size);
    for (token, spaces) in tokens.iter().zip(spaces) {
        text.extend(std::iter::repeat_n(' ', spaces));
        text.push_str(&token.text);
    }
    text.extend(std::iter::repeat_n(' ', last_spaces));
    Some(text)
}
