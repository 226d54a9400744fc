//! Opens the stack in a folder, and selects the providers that it runs with.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackwire_addrs::ProviderAddr;
use stackwire_config::Config;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, Severity};
use stackwire_install::{Override, Settings};
use stackwire_providers::PluginFactory;
use stackwire_sources::{Bundle, Constraints, Lock, Locks, ProviderCache, StackLock};

use super::stack::{Stack, plugin};

impl Stack {
    /// Opens the stack in a user's own folder. It blocks, on a thread with the stack size that parsing needs.
    ///
    /// Providers come from `plugin_dirs` or else from those installed under the folder. One that the lock file does
    /// not select can only come from `plugin_dirs`, at the newest version that the configuration allows.
    /// `installed` has further checksums, of packages that have just been checked against the lock file.
    pub fn open(folder: &Path, plugin_dirs: &[PathBuf], installed: &Locks) -> (Option<Self>, Diagnostics) {
        let mut diagnostics = Diagnostics::new();
        let stack = Self::try_open(folder, Some(plugin_dirs), installed, &mut diagnostics);
        (stack, diagnostics)
    }

    /// The same, for a caller that only reads its configuration.
    pub fn open_without_providers(folder: &Path) -> (Option<Self>, Diagnostics) {
        let mut diagnostics = Diagnostics::new();
        let stack = Self::try_open(folder, None, &Locks::default(), &mut diagnostics);
        (stack, diagnostics)
    }

    fn try_open(
        folder: &Path,
        plugin_dirs: Option<&[PathBuf]>,
        installed: &Locks,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let bundle = diagnostics.report(Bundle::local(folder).map_err(unusable))?;
        let root = bundle.working_folder()?;
        let (config, found) = Config::load(&bundle, root);
        diagnostics.extend(found);
        let lock_file = root.child(Locks::FILE);
        let locked = if lock_file.path().exists() { Locks::read(&lock_file, diagnostics)? } else { Locks::default() };
        let config = Arc::new(config?);

        let stack_lock = StackLock::read(folder, diagnostics)?;
        if root.child(StackLock::FILE).path().exists() {
            check_modules(&bundle, &config, &stack_lock, diagnostics);
        }

        let mut required = if plugin_dirs.is_some() { config.requirements.providers() } else { Default::default() };
        let overridden = overridden(&mut required, diagnostics);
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
        let mut stack = diagnostics.report(Stack::new(config, &locks, &cache, root.path()).map_err(unusable))?;
        let installed = installed.iter().filter_map(|(provider, lock)| {
            Some((provider.clone(), plugin(cache.find(provider, &lock.version)?, lock.hashes.clone())))
        });
        stack.providers.extend(installed.chain(overridden));
        Some(stack.with_files(stack.files.clone()))
    }
}

fn unusable(problem: impl Display) -> Diagnostic {
    Diagnostic::error("Cannot open the stack", format!("Its folder cannot be used: {problem}."))
}

/// After a `git pull`, the lock may name other modules than those that are installed.
fn check_modules(bundle: &Bundle, config: &Config, lock: &StackLock, diagnostics: &mut Diagnostics) {
    let installed = bundle.as_lock();
    for source in config.requirements.sources.iter().filter(|source| source.location.is_some()) {
        if lock.select(&source.address, &source.versions) != installed.select(&source.address, &source.versions) {
            let detail = format!("The installed one is not what `{}` records. Run `stackwire init`.", StackLock::FILE);
            diagnostics.push(Diagnostic::error("Module is not installed", detail).at(&source.span));
        }
    }
}

/// Takes those that this machine's settings override out of `required`.
fn overridden(
    required: &mut BTreeMap<ProviderAddr, Constraints>,
    diagnostics: &mut Diagnostics,
) -> Vec<(ProviderAddr, Arc<PluginFactory>)> {
    if required.is_empty() {
        return Vec::new();
    }
    let mut found = Diagnostics::new();
    let overrides = Settings::load(&mut found).overrides;
    // The rest of the settings matters only to `init`.
    let mistakes = found.into_iter().filter(Diagnostic::is_error);
    diagnostics.extend(mistakes.map(|it| Diagnostic { severity: Severity::Warning, ..it }));
    let mut factories = Vec::new();
    for (provider, source) in overrides.into_iter().filter(|(provider, _)| required.remove(provider).is_some()) {
        diagnostics.push(source.warning(&provider));
        let factory = match source {
            Override::Folder(folder) => PluginFactory::in_development(provider.clone(), folder),
            Override::Running(handshake) => PluginFactory::running(provider.clone(), handshake),
        };
        factories.push((provider, Arc::new(factory)));
    }
    factories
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
