//! Which folders and files on this machine belong to a stack.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use stackwire_common::paths::clean;
use stackwire_config::deployment::Deployments;
use stackwire_config::{Config, Footprint};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_sources::Bundle;

pub(crate) const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// All its paths are absolute, and have no `..`.
#[derive(Clone)]
pub struct Layout {
    pub(crate) stack: PathBuf,
    /// Of the stack and its modules. Installed modules count as one.
    pub(crate) folders: BTreeSet<PathBuf>,
    /// Those that the configuration is read from.
    pub(crate) config_files: BTreeSet<PathBuf>,
    /// As `stackwire.hcl` writes them.
    pub(crate) upload: Vec<String>,
    /// The real paths of the files that `store` blocks read.
    pub(crate) secrets: BTreeSet<PathBuf>,
    /// How far above its folders a path in the configuration can lead.
    pub(crate) levels_up: usize,
}

impl Layout {
    /// `stack` is the folder that both were loaded from.
    pub fn of(stack: &Path, config: &Config, deployments: &Deployments) -> Self {
        let lines = config.files.values().chain(&deployments.sources).flat_map(|file| file.text().lines());
        let levels_up = lines.map(|line| line.matches("..").count() - line.matches("...").count()).max();
        Self { levels_up: levels_up.unwrap_or(0), ..Self::new(stack, &config.footprint, deployments) }
    }

    /// Works for a configuration with mistakes too, so that a server can report them.
    pub(crate) fn discover(stack: &Path) -> Self {
        let bundle = Bundle::local(stack).unwrap_or_else(|_| Bundle::only(stack.to_owned()));
        let footprint = bundle.working_folder().map(|folder| Footprint::discover(&bundle, folder));
        Self::new(stack, &footprint.unwrap_or_default(), &Deployments::load(stack, &mut Diagnostics::new()))
    }

    fn new(stack: &Path, footprint: &Footprint, deployments: &Deployments) -> Self {
        let installed = stack.join(Bundle::INSTALLED);
        let own = |paths: &[PathBuf]| paths.iter().map(clean).filter(|path| !path.starts_with(&installed)).collect();
        let mut folders: BTreeSet<_> = own(&footprint.folders);
        let mut config_files = own(&footprint.files);
        config_files.extend(Deployments::file_names(stack).iter().map(|name| stack.join(name)));
        folders.insert(stack.to_owned());
        if installed.is_dir() {
            folders.insert(installed);
        }
        let secrets = deployments.secret_files().filter_map(|path| path.canonicalize().ok()).collect();
        Self { stack: stack.to_owned(), folders, config_files, upload: footprint.upload.clone(), secrets, levels_up: 0 }
    }

    /// Each entry of `upload` up to its first wildcard.
    pub(crate) fn named_paths(&self) -> impl Iterator<Item = PathBuf> {
        let is_literal = |part: &Component| !part.as_os_str().to_string_lossy().contains(WILDCARDS);
        let literal = move |pattern: &String| clean(pattern).components().take_while(is_literal).collect::<PathBuf>();
        self.upload.iter().map(move |pattern| clean(self.stack.join(literal(pattern))))
    }

    /// The innermost folder that holds the stack's and all of these.
    pub(crate) fn common_folder<'a>(&self, paths: impl Iterator<Item = &'a PathBuf> + Clone) -> &Path {
        let holds_all = |folder: &&Path| paths.clone().all(|path| path.starts_with(folder));
        self.stack.ancestors().find(holds_all).unwrap_or(&self.stack)
    }
}
