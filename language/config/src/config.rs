//! A whole configuration: the root stack with all that it reaches.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::{SourceFile, Span};
use stackwire_sources::{Bundle, Constraints, Location, SourceAddr};

use crate::ProviderRequirement;
use crate::load::Loader;
use crate::operations::Operations;
use crate::stack::Stack;

/// A root stack, its embedded stacks and the modules of their components.
#[derive(Debug)]
pub struct Config {
    pub root: Arc<Stack>,
    /// What `stackwire.hcl` says, or the defaults.
    pub operations: Operations,
    pub requirements: Requirements,
    /// Every file that was parsed, by the name that diagnostics give it.
    pub files: BTreeMap<String, Arc<SourceFile>>,
    pub footprint: Footprint,
    /// A hash of the files' names and contents. It does not depend on where the files are on disk.
    pub digest: [u8; 32],
    /// The diagnostics about modules and references, which validating and planning report before they start.
    ///
    /// As in Terraform, these do not keep a configuration from being opened. Nothing may be planned if there are
    /// errors; validation can go on, skipping each module that [is broken](crate::module::Module::is_broken).
    pub deferred_diagnostics: Diagnostics,
}

impl Config {
    /// Reads the stack in `folder` and everything that it calls. Returns `None` if there are errors, and `diagnostics`
    /// then also gets those that would have been in `deferred_diagnostics`.
    ///
    /// The thread needs a stack of [`STACK_SIZE`](stackwire_hcl::syntax::STACK_SIZE).
    pub fn load(bundle: &Bundle, folder: &Location) -> (Option<Config>, Diagnostics) {
        let mut loader = Loader::new(bundle);
        let mut diagnostics = Diagnostics::new();
        let root = loader.root_stack(folder, &mut diagnostics);
        let operations = Operations::load(&mut loader, folder, &mut diagnostics);
        let mut deferred_diagnostics = std::mem::take(&mut loader.deferred_diagnostics);
        if !diagnostics.has_errors() {
            operations.check_against(&loader.modules(), &mut deferred_diagnostics);
        }
        if diagnostics.has_errors() {
            diagnostics.extend(deferred_diagnostics);
            return (None, in_source_order(diagnostics));
        }
        let deferred_diagnostics = in_source_order(deferred_diagnostics);
        let footprint = loader.footprint(&operations);
        let Loader { requirements, files, .. } = loader;
        (
            Some(Config {
                root,
                operations,
                requirements,
                digest: digest(&files),
                files,
                footprint,
                deferred_diagnostics,
            }),
            diagnostics,
        )
    }
}

fn in_source_order(mut diagnostics: Diagnostics) -> Diagnostics {
    diagnostics.deduplicate();
    let mut sorted: Vec<_> = diagnostics.into_iter().collect();
    sorted.sort_by_cached_key(|it| it.subject.as_ref().map(|span| (span.file().name().to_owned(), span.range().start)));
    sorted.into_iter().collect()
}

fn digest(files: &BTreeMap<String, Arc<SourceFile>>) -> [u8; 32] {
    let mut hash = Sha256::new();
    for part in files.values().flat_map(|file| [file.name(), file.text()]) {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

/// The places on disk that a configuration is read from.
#[derive(Debug, Default)]
pub struct Footprint {
    /// Of every stack and module.
    pub folders: Vec<PathBuf>,
    /// Also those that could not be read or parsed.
    pub files: Vec<PathBuf>,
    /// [`Operations::upload`].
    pub upload: Vec<String>,
}

impl Footprint {
    /// Follows the stack in `folder` as far as its mistakes allow.
    pub fn discover(bundle: &Bundle, folder: &Location) -> Self {
        let mut loader = Loader::new(bundle);
        loader.root_stack(folder, &mut Diagnostics::new());
        let operations = Operations::load(&mut loader, folder, &mut Diagnostics::new());
        loader.footprint(&operations)
    }
}

/// The providers and remote modules that a configuration requires.
#[derive(Debug, Default)]
pub struct Requirements {
    /// The `required_providers` entries of every stack.
    pub in_stacks: Vec<ProviderRequirement>,
    /// Those of every module.
    pub in_modules: Vec<ProviderRequirement>,
    /// Every `source` that is not a relative path.
    pub sources: Vec<RemoteSource>,
}

#[derive(Clone, Debug)]
pub struct RemoteSource {
    pub address: SourceAddr,
    pub versions: Constraints,
    /// What it resolves to, if the bundle holds it.
    pub location: Option<Location>,
    pub span: Span,
}

impl Requirements {
    /// Follows the stack in `folder` as far as the bundle allows. Install the sources that have no location and ask
    /// again, until all have one: only then do the diagnostics mean that something is wrong.
    pub fn discover(bundle: &Bundle, folder: &Location) -> (Requirements, Diagnostics) {
        let mut loader = Loader::new(bundle);
        let mut diagnostics = Diagnostics::new();
        loader.root_stack(folder, &mut diagnostics);
        diagnostics.extend(loader.loading_errors());
        (loader.requirements, diagnostics)
    }

    /// The providers to install. As in Terraform, the stacks' constraints decide; those of modules count only for a
    /// provider that no stack requires.
    pub fn providers(&self) -> BTreeMap<ProviderAddr, Constraints> {
        let combine = |requirements: &[ProviderRequirement]| {
            let mut combined = BTreeMap::<_, Constraints>::new();
            for requirement in requirements.iter().filter(|requirement| !requirement.provider.is_built_in()) {
                combined.entry(requirement.provider.clone()).or_default().narrow(&requirement.version);
            }
            combined
        };
        combine(&self.in_modules).into_iter().chain(combine(&self.in_stacks)).collect()
    }
}
