//! Fills a stack's own bundle with the remote modules that it names.
//!
//! Invariant: what was installed stays as it is until [`ModuleInstaller::commit`].

mod git;
mod registry;
mod remote;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use sha2::{Digest, Sha256};
use stackwire_sources::cache::names_in;
use stackwire_sources::{
    Bundle, Constraints, LockedModule, Pin, RegistryPackage, RemotePackage, SourceAddr, StackLock, Version, checksum,
    files,
};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::{Event, InstallError, Network, PARALLEL_DOWNLOADS, Report, Trust, choose};

/// A package that a stack's files name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleRequest {
    Registry(RegistryPackage, Constraints),
    Remote(RemotePackage),
}

impl ModuleRequest {
    /// `None` for a local source, which needs no installation.
    pub fn of(source: &SourceAddr, versions: &Constraints) -> Option<Self> {
        match source {
            SourceAddr::Local(_) => None,
            SourceAddr::Registry { package, .. } => Some(Self::Registry(package.clone(), versions.clone())),
            SourceAddr::Remote { package, .. } => Some(Self::Remote(package.clone())),
        }
    }
}

/// It leaves out a URL's query, unless that only picks a revision.
impl std::fmt::Display for ModuleRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Registry(package, _) => package.fmt(f),
            Self::Remote(package) if remote::arguments(package).all(|(name, _)| name == "ref") => package.fmt(f),
            Self::Remote(package) => f.write_str(package.url()),
        }
    }
}

/// Reports the progress of the request at an index.
type ReportEach<'a> = &'a (dyn Fn(usize, Event) + Sync);

/// Where a request leads.
struct Resolved {
    remote: RemotePackage,
    /// The registry's version that stands for a subfolder of `remote`.
    release: Option<(RegistryPackage, Version, String)>,
    /// What its content has to be.
    pin: Option<Pin>,
}

pub struct ModuleInstaller<'a> {
    network: &'a Network,
    folder: PathBuf,
    staging: Option<TempDir>,
    /// The modules installed earlier, which can be reused instead of fetched.
    earlier: Bundle,
    locked: StackLock,
    bundle: Bundle,
}

impl<'a> ModuleInstaller<'a> {
    /// Starts with no modules for the stack in `stack`. With a lock, installed ones are taken over as they are asked
    /// for, if it agrees. Without one, this is an upgrade. Does blocking I/O.
    pub fn new(network: &'a Network, stack: &Path, locked: Option<&StackLock>) -> Result<Self, InstallError> {
        let stack = std::path::absolute(stack).map_err(InstallError::at(stack))?;
        let folder = stack.join(Bundle::INSTALLED);
        // A manifest that cannot be read is simply made again.
        let mut earlier = if locked.is_none() { Bundle::default() } else { Bundle::open(&folder).unwrap_or_default() };
        earlier.packages.retain(|_, folder| folder.is_dir());
        let locked = locked.cloned().unwrap_or_default();
        Ok(ModuleInstaller { network, folder, staging: None, earlier, locked, bundle: Bundle::only(stack) })
    }

    /// For when another registry answers for `host`: it has to have the installed modules too.
    pub fn ask_again(&mut self, host: &str) {
        self.earlier.registry.retain(|package, _| package.host != host);
    }

    /// The stack's folder and the modules so far.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// Adds packages, several at a time. Gives the index of each request that failed, and why.
    pub async fn add(&mut self, requests: &[ModuleRequest], report: ReportEach<'_>) -> Vec<(usize, InstallError)> {
        let mut failures = Vec::new();
        let mut resolved = Vec::new();
        let answers = in_parallel(
            requests
                .iter()
                .enumerate()
                .map(async |(index, request)| (index, self.resolve(request, &|event| report(index, event)).await)),
        );
        for (index, answer) in answers.await {
            match answer {
                Ok(answer) => resolved.push((index, answer)),
                Err(error) => failures.push((index, error)),
            }
        }
        let fetched = match self.fetch_missing(&resolved, report, &mut failures).await {
            Ok(fetched) => fetched,
            Err(error) => return vec![(0, error)],
        };
        for (index, Resolved { remote, release, .. }) in resolved {
            let Some(top) = self.bundle.packages.get(&remote) else { continue };
            if let Some((package, version, subfolder)) = release {
                let top = top.clone();
                let found = spawn_blocking(move || remote::find_subfolder(&top, &subfolder)).await;
                match found.unwrap_or_else(|error| Err(error.into())) {
                    Ok(found) => {
                        if let ModuleRequest::Registry(_, constraints) = &requests[index] {
                            self.bundle.selections.insert((package.clone(), constraints.to_string()), version.clone());
                        }
                        self.bundle.registry.entry(package).or_default().insert(version, (remote.clone(), found))
                    }
                    Err(error) => {
                        failures.push((index, error));
                        continue;
                    }
                };
            }
            report(
                index,
                if fetched.contains(&remote) { Event::Installed(Trust::None) } else { Event::AlreadyInstalled },
            );
        }
        failures
    }

    /// Makes the added modules the stack's installed ones, and removes all others. Does blocking I/O.
    pub fn commit(mut self) -> Result<(), InstallError> {
        if self.bundle.packages.is_empty() && !self.folder.exists() {
            return Ok(());
        }
        let mut kept = BTreeSet::from([self.folder.join(Bundle::MANIFEST)]);
        for path in self.bundle.packages.values_mut() {
            let target = self.folder.join(path.file_name().unwrap_or_default());
            if let Some(staging) = self.staging.as_ref()
                && *path != target
            {
                files::move_into_place(staging, path, &target).map_err(InstallError::at(&target))?;
            }
            kept.insert(target);
        }
        let manifest = self.folder.join(Bundle::MANIFEST);
        files::replace_file(&manifest, self.bundle.manifest().as_bytes()).map_err(InstallError::at(&manifest))?;
        for path in names_in(&self.folder).iter().map(|name| self.folder.join(name)).filter(|it| !kept.contains(it)) {
            // A folder that cannot be removed only wastes disk space.
            let _ = fs::remove_dir_all(path);
        }
        Ok(())
    }

    async fn resolve(&self, request: &ModuleRequest, report: Report<'_>) -> Result<Resolved, InstallError> {
        let (package, constraints) = match request {
            ModuleRequest::Remote(remote) => {
                let pin = self.locked.modules.get(&LockedModule::Remote(remote.clone())).cloned();
                return Ok(Resolved { remote: remote.clone(), release: None, pin });
            }
            ModuleRequest::Registry(package, constraints) => (package, constraints),
        };
        let source = SourceAddr::Registry { package: package.clone(), subfolder: String::new() };
        let installed = self.earlier.registry.get(package);
        let (kept, pin) = match self.locked.select(&source, constraints) {
            Some((LockedModule::Registry(_, version), pin)) => (Some(version), Some(pin.clone())),
            _ => {
                let selected = self.earlier.selections.get(&(package.clone(), constraints.to_string()));
                (selected.or_else(|| constraints.newest(installed?.keys())), None)
            }
        };
        let reusable = kept.and_then(|version| installed?.get_key_value(version));
        let (version, (remote, subfolder)) = match reusable {
            Some((version, source)) if self.installed(&source.0, pin.as_ref()).is_some() => {
                (version.clone(), source.clone())
            }
            _ => {
                let spellings = BTreeMap::from_iter(self.network.module_versions(package, report).await?);
                let newest = || choose(&Vec::from_iter(spellings.keys().cloned()), constraints);
                let version = kept.cloned().map_or_else(newest, Ok)?;
                let spelling =
                    spellings.get(&version).ok_or_else(|| InstallError::VersionGone(version.clone().into()))?;
                let source = self.network.module_source(package, spelling, report).await?;
                (version, remote::parse_source_redirect(&source)?)
            }
        };
        report(Event::Selected(version.clone()));
        Ok(Resolved { remote, release: Some((package.clone(), version, subfolder)), pin })
    }

    /// The earlier copy of a package, if its content is known and is what the lock says.
    fn installed(&self, remote: &RemotePackage, locked: Option<&Pin>) -> Option<(&PathBuf, &Pin)> {
        let pin = self.earlier.pins.get(remote).filter(|pin| locked.is_none_or(|locked| locked == *pin))?;
        Some((self.earlier.packages.get(remote)?, pin))
    }

    /// Brings each remote package into the bundle, once. Gives those that had to be fetched.
    async fn fetch_missing(
        &mut self,
        resolved: &[(usize, Resolved)],
        report: ReportEach<'_>,
        failures: &mut Vec<(usize, InstallError)>,
    ) -> Result<BTreeSet<RemotePackage>, InstallError> {
        let mut missing = BTreeMap::new();
        for (index, resolved @ Resolved { remote, .. }) in resolved {
            if self.bundle.packages.contains_key(remote) || missing.contains_key(remote) {
                continue;
            }
            if let Some((folder, pin)) = self.installed(remote, resolved.pin.as_ref()) {
                let (folder, pin) = (folder.clone(), pin.clone());
                self.bundle.packages.insert(remote.clone(), folder);
                self.bundle.pins.insert(remote.clone(), pin);
            } else {
                let taken = self.bundle.packages.values().chain(missing.values().map(|(_, _, target)| target));
                let name = resolved.folder_name(taken);
                missing.insert(remote, (*index, resolved.pin.as_ref(), self.staging().await?.join(name)));
            }
        }
        let network = self.network;
        let outcomes = in_parallel(missing.into_iter().map(async |(remote, (index, pin, target))| {
            let outcome = match remote.path() {
                Some(folder) if !remote::is_archive(remote) => link(folder, &target).await.map(|()| None),
                _ => network.fetch_module(remote, "", pin, &target, &|event| report(index, event)).await.map(Some),
            };
            (outcome, remote, index, target)
        }));
        let mut fetched = BTreeSet::new();
        for (outcome, remote, index, target) in outcomes.await {
            match outcome {
                Ok(pin) => {
                    self.bundle.pins.extend(pin.map(|pin| (remote.clone(), pin)));
                    self.bundle.packages.insert(remote.clone(), target);
                    fetched.insert(remote.clone());
                }
                Err(error) => failures.push((index, error)),
            }
        }
        Ok(fetched)
    }

    async fn staging(&mut self) -> Result<&Path, InstallError> {
        let staging = match self.staging.take() {
            Some(staging) => staging,
            None => {
                let folder = self.folder.clone();
                spawn_blocking(move || files::staging(&folder).map_err(InstallError::at(&folder))).await??
            }
        };
        Ok(self.staging.insert(staging).path())
    }
}

impl Resolved {
    /// The name is the same on every machine, since `path.module` can end up in state. A registry's download link may
    /// expire or be signed, so the name comes from the package and version, unless another package has that name.
    fn folder_name<'a>(&self, mut taken: impl Iterator<Item = &'a PathBuf>) -> String {
        let name = |address: String| checksum::hex(&Sha256::digest(address)[..12]);
        let of_release = self.release.as_ref().map(|(package, version, _)| name(format!("{package}@{version}")));
        of_release
            .filter(|name| !taken.any(|path| path.ends_with(name)))
            .unwrap_or_else(|| name(self.remote.to_string()))
    }
}

/// As in Terraform, a folder on this machine is not copied, so that edits to it count at once.
async fn link(folder: &Path, target: &Path) -> Result<(), InstallError> {
    tokio::fs::read_dir(folder).await.map(drop).map_err(InstallError::at(folder))?;
    tokio::fs::symlink(folder, target).await.map_err(InstallError::at(target))
}

async fn in_parallel<T>(work: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
    futures::stream::iter(work).buffered(PARALLEL_DOWNLOADS).collect().await
}
