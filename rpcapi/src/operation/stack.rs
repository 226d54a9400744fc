//! A configuration together with the providers that it runs with.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackwire_addrs::ProviderAddr;
use stackwire_config::Config;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::functions::Files;
use stackwire_proto::terraform1::address;
use stackwire_proto::v1::TypeSchema;
use stackwire_providers::schema::Kind;
use stackwire_providers::{BuiltinFactory, PluginFactory, PluginPackage, ProviderFactory};
use stackwire_sources::{Bundle, CachedProvider, Constraints, Lock, Locks, ProviderCache, Version};

use crate::encoding::{Provenance, schema};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("version {version} of provider `{provider}` is selected, but is not installed")]
pub struct NotInstalled {
    pub provider: ProviderAddr,
    pub version: Version,
}

/// Cheap to clone. Its operations share what is learnt of each provider, such as its schema.
#[derive(Clone)]
pub struct Stack {
    pub config: Arc<Config>,
    pub(crate) providers: BTreeMap<ProviderAddr, Arc<PluginFactory>>,
    pub(super) provenance: Provenance,
    pub(super) files: Files,
    pub(super) config_dir: PathBuf,
}

impl Stack {
    /// No package is read or checked until it is needed. `work_dir` is where relative paths start.
    pub fn new(
        config: Arc<Config>,
        locks: &Locks,
        cache: &ProviderCache,
        work_dir: PathBuf,
    ) -> Result<Self, NotInstalled> {
        let providers = locks.iter().map(|(provider, lock)| match cache.find(provider, &lock.version) {
            Some(package) => Ok((provider.clone(), plugin(package, lock.hashes.clone()))),
            None => Err(NotInstalled { provider: provider.clone(), version: lock.version.clone() }),
        });
        let providers = providers.collect::<Result<_, _>>()?;
        let provenance = Provenance::new(&config.digest, locks);
        let files = Files::new(&work_dir);
        Ok(Stack { config, providers, provenance, files: files.clone(), config_dir: work_dir }.with_files(files))
    }

    /// The same stack with other files, such as those of a copy of its folder. Providers run in their base directory.
    pub fn with_files(&self, files: Files) -> Self {
        let providers = self.providers.iter().map(|(addr, it)| (addr.clone(), it.in_folder(files.base_dir()).into()));
        Stack { providers: providers.collect(), files, ..self.clone() }
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Ends the processes that were started only for their schemas.
    pub async fn release(&self) {
        futures::future::join_all(self.providers.values().map(|provider| provider.release())).await;
    }

    /// The schema of a resource type, a data source or an action type. Its provider is asked only once.
    pub async fn type_schema(&self, provider_addr: &str, kind: address::Kind, type_name: &str) -> Option<TypeSchema> {
        let provider: ProviderAddr = provider_addr.parse().ok()?;
        let schemas = match provider.is_built_in() {
            true => BuiltinFactory::new(self.files.base_dir()).schema().await,
            false => self.providers.get(&provider)?.schema().await,
        };
        let of_provider = match kind {
            address::Kind::Data => Kind::Data,
            address::Kind::Action => Kind::Action,
            _ => Kind::Managed,
        };
        let schema = schemas.ok()?.get(of_provider, type_name).ok()?.clone();
        Some(TypeSchema {
            provider_addr: provider_addr.to_owned(),
            kind: kind.into(),
            r#type: type_name.to_owned(),
            schema: Some(schema::outline(&schema.block)),
            version: schema.version,
        })
    }

    /// Whether it runs any program that could write a file during a plan.
    pub fn has_plugins(&self) -> bool {
        !self.providers.is_empty()
    }

    /// Opens the stack in a user's own folder. It blocks, on a thread with the stack size that parsing needs.
    ///
    /// Providers come from `plugin_dirs` or else from those installed under the folder. One that the lock file does
    /// not select can only come from `plugin_dirs`, at the newest version that the configuration allows.
    pub fn open(folder: &Path, plugin_dirs: &[PathBuf]) -> (Option<Self>, Diagnostics) {
        let mut diagnostics = Diagnostics::new();
        let stack = Self::try_open(folder, Some(plugin_dirs), &mut diagnostics);
        (stack, diagnostics)
    }

    /// The same, for a caller that only reads its configuration.
    pub fn open_without_providers(folder: &Path) -> (Option<Self>, Diagnostics) {
        let mut diagnostics = Diagnostics::new();
        let stack = Self::try_open(folder, None, &mut diagnostics);
        (stack, diagnostics)
    }

    /// What a plan made now would be sealed with.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    fn try_open(folder: &Path, plugin_dirs: Option<&[PathBuf]>, diagnostics: &mut Diagnostics) -> Option<Self> {
        let bundle = diagnostics.report(Bundle::local(folder).map_err(unusable))?;
        let root = bundle.working_folder()?;
        let (config, found) = Config::load(&bundle, root);
        diagnostics.extend(found);
        let lock_file = root.child(Locks::FILE);
        let locked = if lock_file.path().exists() { Locks::read(&lock_file, diagnostics)? } else { Locks::default() };
        let config = Arc::new(config?);

        let required = if plugin_dirs.is_some() { config.requirements.providers() } else { Default::default() };
        let plugin_dirs = plugin_dirs.unwrap_or_default();
        let offered = ProviderCache::new(plugin_dirs.iter().cloned());
        let cache = ProviderCache::new(plugin_dirs.iter().cloned().chain([root.path().join(ProviderCache::INSTALLED)]));
        let mut locks = Locks::default();
        for (provider, constraints) in required {
            let selected = match locked.get(&provider) {
                Some(lock) if !constraints.allows(&lock.version) => Err(format!(
                    "a version that meets `{constraints}`; `--upgrade` replaces the locked {}",
                    lock.version
                )),
                Some(lock) if cache.find(&provider, &lock.version).is_some() => Ok(lock.clone()),
                Some(lock) => Err(format!("version {}, which `{}` selects", lock.version, Locks::FILE)),
                None => newest(&offered, &provider, constraints),
            };
            let selected = selected.map_err(|wanted| not_installed(&config, &provider, &wanted));
            diagnostics.report(selected.and_then(|lock| locks.insert(provider, lock).map_err(unusable)));
        }
        if diagnostics.has_errors() {
            diagnostics.extend(config.deferred_diagnostics.iter().cloned());
            return None;
        }
        diagnostics.report(Stack::new(config, &locks, &cache, root.path()).map_err(unusable))
    }
}

fn unusable(problem: impl Display) -> Diagnostic {
    Diagnostic::error("Cannot open the stack", format!("Its folder cannot be used: {problem}."))
}

/// Runs a package only if its checksum is among `hashes`, or those are none.
pub fn plugin(package: CachedProvider, hashes: Vec<String>) -> Arc<PluginFactory> {
    Arc::new(PluginFactory::new(PluginPackage {
        address: package.addr.clone(),
        version: package.version.to_string(),
        path: package.folder.clone(),
        verify: Box::new(move || {
            let refusal = |problem| format!("Provider `{}` is not run: {problem}.", package.addr);
            package.verify(&hashes).map_err(refusal)
        }),
    }))
}

/// The error says what was wanted.
fn newest(cache: &ProviderCache, provider: &ProviderAddr, constraints: Constraints) -> Result<Lock, String> {
    match cache.versions(provider).into_iter().rfind(|package| constraints.allows(&package.version)) {
        Some(package) => Ok(Lock { version: package.version, constraints, hashes: Vec::new() }),
        None if constraints.is_empty() => Err("any version".to_owned()),
        None => Err(format!("a version that meets `{constraints}`")),
    }
}

fn not_installed(config: &Config, provider: &ProviderAddr, wanted: &str) -> Diagnostic {
    let detail = format!(
        "The stack needs provider `{}` ({wanted}). Run `stackwire init`, or name a folder that has it with \
         `--plugin-dir`.",
        provider.short()
    );
    let mut requirements = config.requirements.in_stacks.iter().chain(&config.requirements.in_modules);
    let subject = requirements.find(|requirement| requirement.provider == *provider).map(|it| it.span.clone());
    Diagnostic { subject, ..Diagnostic::error("Provider is not installed", detail) }
}
