//! Installs a stack's modules and providers, and writes its lock files.
//!
//! Invariant: the stack's modules and its lock files change only once every package has been installed.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::Path;

use futures::StreamExt;
use stackwire_addrs::ProviderAddr;
use stackwire_config::Requirements;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_install::{
    InstallError, Method, ModuleInstaller, ModuleRequest, Network, PARALLEL_DOWNLOADS, ProviderInstaller, Report,
    Settings,
};
use stackwire_sources::source::DEFAULT_HOST;
use stackwire_sources::{Bundle, Constraints, Location, Lock, Locks, ProviderCache, StackLock, current_platform};
use stackwire_workspace::create_home_in;

use super::progress::{InstallProgress, Kind};
use crate::failure::Failure;

/// The host that answers for addresses that name none.
pub(super) struct Registry {
    pub chosen: Option<String>,
    /// What the stack has had so far, or gets as a new one.
    pub present: String,
}

impl Registry {
    pub fn host(&self) -> &str {
        self.chosen.as_ref().unwrap_or(&self.present)
    }
}

pub(super) struct Installation<'a> {
    pub folder: &'a Path,
    pub network: Network,
    pub methods: Vec<Method>,
    pub settings: Settings,
    pub registry: Registry,
    pub locked: StackLock,
    pub upgrade: bool,
    pub platforms: Vec<String>,
    pub progress: &'a InstallProgress,
}

impl Installation<'_> {
    /// Gives the lock files that have changed, unless there are errors among the diagnostics.
    pub async fn install(&self, diagnostics: &mut Diagnostics) -> Result<Option<Vec<&'static str>>, Failure> {
        let bare = Bundle::only(self.folder.to_owned());
        let root = bare.working_folder().ok_or_else(|| Failure::new("there is no stack here"))?;
        // With no modules to install, installing cannot fix an error, so stop before changing the folder.
        let (requirements, found) = Requirements::discover(&bare, root);
        if requirements.sources.is_empty() {
            diagnostics.extend(found);
        }
        if diagnostics.has_errors() {
            return Ok(None);
        }
        let _lock = self.lock_folder().await?;
        let lock_file = root.child(Locks::FILE);
        let old = if lock_file.path().exists() { Locks::read(&lock_file, diagnostics) } else { Some(Locks::default()) };
        let Some(old) = old else { return Ok(None) };

        let mut modules =
            ModuleInstaller::new(&self.network, self.folder, if self.upgrade { None } else { Some(&self.locked) })?;
        if self.registry.host() != self.registry.present {
            modules.ask_again(DEFAULT_HOST);
        }
        let Some(requirements) = self.install_modules(&mut modules, root, diagnostics).await else { return Ok(None) };
        let mut locks = Locks::default();
        for (provider, lock) in self.install_providers(&requirements, &old, diagnostics).await {
            locks.insert(provider, lock)?;
        }
        if diagnostics.has_errors() {
            return Ok(None);
        }
        let stack_lock = self.stack_lock(modules.bundle(), &requirements, &locks);
        modules.commit()?;
        let mut written = Vec::new();
        // First, since the other file on its own would choose HashiCorp's registry.
        if stack_lock != self.locked {
            stack_lock.write(self.folder).map_err(Failure::cannot("write", Path::new(StackLock::FILE)))?;
            written.push(StackLock::FILE);
        }
        if locks != old {
            locks.write(self.folder).map_err(Failure::cannot("write", &lock_file.path()))?;
            written.push(Locks::FILE);
        }
        Ok(Some(written))
    }

    fn stack_lock(&self, bundle: &Bundle, requirements: &Requirements, locks: &Locks) -> StackLock {
        let installed = bundle.as_lock();
        let used = requirements.sources.iter().filter_map(|it| installed.select(&it.address, &it.versions));
        let modules: BTreeMap<_, _> = used.map(|(module, pin)| (module.clone(), pin.clone())).collect();
        let has_packages = !modules.is_empty() || locks.iter().next().is_some();
        // Which registry has the builds of a mirror is not known.
        let is_of_mirror = locks.iter().any(|(provider, _)| provider.host() == DEFAULT_HOST)
            && self.registry.chosen.is_none()
            && !self.network.has_asked_default();
        let is_recorded = self.locked.registry.is_some() || has_packages && !is_of_mirror;
        let registry = if is_recorded { Some(self.registry.host().to_owned()) } else { None };
        StackLock { registry, modules, selections: installed.selections }
    }

    /// Waits for any other `init` in this folder.
    async fn lock_folder(&self) -> Result<File, Failure> {
        let folder = self.folder.to_owned();
        let lock = move || {
            let path = create_home_in(&folder)?.join("init.lock");
            File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(Failure::cannot("lock", &path))
        };
        tokio::task::spawn_blocking(lock).await?
    }

    /// Each round installs what the modules of the round before name.
    async fn install_modules(
        &self,
        installer: &mut ModuleInstaller<'_>,
        root: &Location,
        diagnostics: &mut Diagnostics,
    ) -> Option<Requirements> {
        let mut asked = HashSet::new();
        loop {
            let (requirements, found) = Requirements::discover(installer.bundle(), root);
            let missing = requirements.sources.iter().filter(|source| source.location.is_none());
            let (requests, places): (Vec<_>, Vec<_>) = missing
                .filter_map(|source| Some((ModuleRequest::of(&source.address, &source.versions)?, &source.span)))
                .filter(|(request, _)| asked.insert(request.clone()))
                .unzip();
            if requests.is_empty() {
                diagnostics.extend(found);
                return if diagnostics.has_errors() { None } else { Some(requirements) };
            }
            let rows: Vec<_> =
                requests.iter().map(|request| self.progress.add(Kind::Module, request.to_string())).collect();
            let failures = installer.add(&requests, &|index, event| self.progress.report(rows[index], event)).await;
            for (index, problem) in &failures {
                self.progress.mark_failed(rows[*index]);
                diagnostics.push(failure("module", &requests[*index].to_string(), problem).at(places[*index]));
            }
            if !failures.is_empty() {
                return None;
            }
        }
    }

    async fn install_providers(
        &self,
        requirements: &Requirements,
        old: &Locks,
        diagnostics: &mut Diagnostics,
    ) -> Vec<(ProviderAddr, Lock)> {
        let installer = ProviderInstaller {
            network: &self.network,
            methods: &self.methods,
            folder: self.folder.join(ProviderCache::INSTALLED),
            shared: self.settings.cache.clone(),
            platform: current_platform(),
        };
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for requirement in requirements.in_stacks.iter().chain(&requirements.in_modules) {
            if !requirement.provider.is_built_in() {
                wanted.entry(&requirement.provider).or_default().push(requirement);
            }
        }
        let mut kept = Vec::new();
        for (provider, source) in &self.settings.overrides {
            if wanted.remove(provider).is_some() {
                diagnostics.push(source.warning(provider));
                kept.extend(old.get(provider).map(|lock| (provider.clone(), lock.clone())));
            }
        }
        let jobs = wanted.into_iter().map(async |(provider, requirements)| {
            let mut constraints = Constraints::default();
            requirements.iter().for_each(|requirement| constraints.narrow(&requirement.version));
            let row = self.progress.add(Kind::Provider, provider.short().to_owned());
            let report = |event| self.progress.report(row, event);
            let lock = self.install_provider(&installer, provider, &constraints, old.get(provider), &report).await;
            lock.map(|lock| (provider.clone(), lock)).map_err(|problem| {
                self.progress.mark_failed(row);
                let mut error = failure("provider", provider.short(), &problem).at(&requirements[0].span);
                if matches!(problem, InstallError::NoVersion { .. } | InstallError::LockedVersion { .. }) {
                    for it in requirements.iter().filter(|requirement| !requirement.version.is_empty()) {
                        error.detail +=
                            &format!("\n{}:{} asks for `{}`.", it.span.file().name(), it.span.line(), it.version);
                    }
                }
                if matches!(problem, InstallError::Checksum(_)) && self.changes_registry(provider) {
                    error.detail += &format!(" The lock is of {}; `--upgrade` replaces it.", self.registry.present);
                }
                error
            })
        });
        let outcomes: Vec<_> = futures::stream::iter(jobs).buffer_unordered(PARALLEL_DOWNLOADS).collect().await;
        outcomes.into_iter().filter_map(|outcome| diagnostics.report(outcome)).chain(kept).collect()
    }

    fn changes_registry(&self, provider: &ProviderAddr) -> bool {
        provider.host() == DEFAULT_HOST && self.registry.host() != self.registry.present
    }

    async fn install_provider(
        &self,
        installer: &ProviderInstaller<'_>,
        provider: &ProviderAddr,
        constraints: &Constraints,
        mut locked: Option<&Lock>,
        report: Report<'_>,
    ) -> Result<Lock, InstallError> {
        // Another registry may have its own builds, so a copy that is at hand proves nothing.
        if let Some(lock) = locked.filter(|_| self.changes_registry(provider)) {
            if self.upgrade {
                locked = None;
            } else {
                installer.fetch(provider, &lock.version, &lock.hashes, &|_| {}).await?;
            }
        }
        let mut lock = installer.ensure(provider, constraints, locked, self.upgrade, report).await?;
        for platform in self.platforms.iter().filter(|platform| **platform != installer.platform) {
            let hashes = installer.checksums_for(platform, provider, &lock, &|_| {}).await?;
            lock.hashes.extend(hashes);
        }
        Ok(lock)
    }
}

fn failure(kind: &str, name: &str, problem: &InstallError) -> Diagnostic {
    Diagnostic::error(format!("Cannot install {kind} `{name}`"), format!("That failed: {problem}."))
}
