//! Keeps a provider from working with a folder that lacks some of its files.

use stackwire_common::paths::MAX_PATH_BYTES;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, Step};

use super::{Configured, ResourceContext};
use crate::run::Outcome;

/// No schema says which arguments are paths.
fn may_be_folder(argument: &Path, text: &str) -> bool {
    match argument.steps().last() {
        _ if text.len() > MAX_PATH_BYTES => false,
        // A program that is started in a folder reads little of it.
        Some(Step::Attribute(name)) if name.ends_with("dir") => !name.starts_with("work") && !text.is_empty(),
        _ => text.contains('/') && text.contains(char::is_alphanumeric),
    }
}

impl ResourceContext<'_> {
    pub fn require_whole_folders(&self, config: &Configured) -> Outcome {
        let Some(block) = self.block.filter(|_| self.provider.is_plugin()) else { return Ok(()) };
        let run = &self.walk.run;
        let mut errors = Vec::new();
        config.value.walk(|argument, part| {
            if let Some(text) = part.as_str()
                && may_be_folder(argument, text)
                && let Some(problem) = run.session.files.missing_in(text, &config.value)
            {
                let detail = format!(
                    "`{argument}` names a folder, but {problem}. To go without it, name it in `.terraformignore`."
                );
                errors.push(
                    Diagnostic::error("A folder lacks files on the server", detail).at(block.body.span_of(argument)),
                );
            }
            // Tags and other maps hold free text.
            !matches!(part.ty(), Type::Map(_))
        });
        run.check(errors)
    }
}
