//! Keeps a provider from working with a folder that lacks some of its files.

use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Step;

use super::{Configured, ResourceContext};
use crate::run::Outcome;

/// No path is longer.
const MAX_PATH_BYTES: usize = 4096;

impl ResourceContext<'_> {
    /// No schema says which arguments are paths. Any text with a slash may be one, but for those in tags and other maps.
    pub fn require_whole_folders(&self, config: &Configured) -> Outcome {
        let Some(block) = self.block.filter(|_| self.provider.is_plugin()) else { return Ok(()) };
        let files = &self.walk.run.session.files;
        let mut missing = Vec::new();
        config.value.walk(|argument, part| {
            let is_named_as_folder =
                matches!(argument.steps().last(), Some(Step::Attribute(name)) if name.ends_with("dir"));
            if let Some(path) = part.as_str()
                && path.len() <= MAX_PATH_BYTES
                && (is_named_as_folder || path.contains('/'))
            {
                missing.extend(files.missing_in(path).into_iter().map(|file| (argument.clone(), file)));
            }
            !matches!(part.ty(), Type::Map(_))
        });
        if missing.is_empty() {
            return Ok(());
        }
        // A file that another argument names is one that the provider writes, or is told to leave out.
        let texts = crate::model::strings_in([&config.value]);
        let is_named = |name: &str| texts.iter().any(|text| text.split('/').any(|part| part == name));
        let errors = missing.iter().filter(|(_, file)| !is_named(&file.name)).take(1).map(|(argument, file)| {
            let detail = format!(
                "`{argument}` names a folder, but {}. To go without it, name it in `.terraformignore`.",
                file.problem
            );
            Diagnostic::error("A folder lacks files on the server", detail).at(block.body.span_of(argument))
        });
        self.walk.run.check(errors)
    }
}
