//! Chooses a provider's version, and finds out where its package is and how it is authenticated.

mod folder;
mod method;
mod mirror;
mod package;
mod registry;
mod signature;

use std::path::PathBuf;

pub use method::{Method, ProviderSource};
use reqwest::Url;
use stackwire_addrs::ProviderAddr;
use stackwire_sources::{Constraints, Lock, Version, files};
use tokio::task::spawn_blocking;

use super::http::redacted_url;
use super::{Event, InstallError, Network, Report, choose};

/// How a package was authenticated, apart from the lock file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    None,
    /// It has the checksum that its source gives.
    Checksum,
    /// Its checksum is signed, by HashiCorp or else by a key that its registry lists.
    Signed {
        key_id: String,
        is_official: bool,
    },
}

/// The versions that a source has, and its warnings about the provider.
struct Listing {
    versions: Vec<Version>,
    warnings: Vec<String>,
}

/// One source's package of one version for one platform.
struct PackageMeta {
    place: PackageLocation,
    /// It has to match one of these, if there are any.
    expected: Vec<String>,
    /// The publisher's checksums for all platforms, which a lock can take over.
    signed: Vec<String>,
    trust: Trust,
}

enum PackageLocation {
    Url(Url),
    Archive(PathBuf),
    Folder(PathBuf),
}

/// Installs providers into a folder that a [`ProviderCache`](stackwire_sources::ProviderCache) can read.
pub struct ProviderInstaller<'a> {
    pub network: &'a Network,
    pub methods: &'a [Method],
    pub folder: PathBuf,
    /// Where packages are kept for all stacks, and linked from. Without it, they are unpacked in `folder`.
    pub shared: Option<PathBuf>,
    pub platform: String,
}

impl ProviderInstaller<'_> {
    /// Installs the locked version, or else the newest that is allowed, and gives its lock.
    pub async fn ensure(
        &self,
        provider: &ProviderAddr,
        constraints: &Constraints,
        locked: Option<&Lock>,
        upgrade: bool,
        report: Report<'_>,
    ) -> Result<Lock, InstallError> {
        let lock_to_keep = if upgrade { None } else { locked };
        let version = match lock_to_keep {
            Some(lock) if constraints.allows(&lock.version) => lock.version.clone(),
            Some(lock) => {
                let version = Box::new(lock.version.clone());
                return Err(InstallError::LockedVersion { version, constraints: constraints.clone() });
            }
            None => choose(&self.versions(provider, report).await?, constraints)?,
        };
        report(Event::Selected(version.clone()));
        let allowed = locked.filter(|lock| lock.version == version).map_or(&[][..], |lock| &lock.hashes);
        let hashes = match self.reuse(provider, &version, allowed).await? {
            Some(hash) => {
                report(Event::AlreadyInstalled);
                vec![hash]
            }
            None => self.fetch(provider, &version, allowed, report).await?,
        };
        Ok(Lock { version, constraints: constraints.clone(), hashes: [allowed, &hashes].concat() })
    }

    /// The checksums of the locked version's package for another platform, which is fetched and not kept.
    pub async fn checksums_for(
        &self,
        platform: &str,
        provider: &ProviderAddr,
        lock: &Lock,
        report: Report<'_>,
    ) -> Result<Vec<String>, InstallError> {
        let folder = self.folder.clone();
        let scratch = spawn_blocking(move || files::staging(&folder)).await?.map_err(InstallError::at(&self.folder))?;
        let other =
            ProviderInstaller { folder: scratch.path().into(), shared: None, platform: platform.into(), ..*self };
        let package_meta = other.package_meta(provider, &lock.version, report).await?;
        // Only a publisher's list covers other platforms, so only then can the lock vouch for this one.
        let is_covered = !package_meta.signed.is_empty() && lock.hashes.iter().any(|hash| hash.starts_with("zh:"));
        let locked = if is_covered { &lock.hashes[..] } else { &[] };
        other.fetch_from(package_meta, provider, &lock.version, locked, report).await
    }

    /// The versions available from any of the provider's sources, oldest first.
    pub async fn versions(&self, provider: &ProviderAddr, report: Report<'_>) -> Result<Vec<Version>, InstallError> {
        let mut listings = Vec::new();
        for source in self.sources(provider) {
            listings.extend(match source {
                ProviderSource::Direct => registry::versions(self.network, provider, report).await?,
                ProviderSource::NetworkMirror(url) => {
                    found(mirror::versions(self.network, url, provider, report).await)?
                }
                ProviderSource::Folder(top) => {
                    let top = top.clone();
                    let provider = provider.clone();
                    let platform = self.platform.clone();
                    spawn_blocking(move || folder::versions(&top, &provider, &platform)).await?
                }
            });
        }
        if listings.is_empty() {
            let place = |source: &ProviderSource| match source {
                ProviderSource::Direct => {
                    self.network.substitute_for(provider.host()).unwrap_or(provider.host()).into()
                }
                ProviderSource::Folder(top) => format!("`{}` (for {})", top.display(), self.platform),
                ProviderSource::NetworkMirror(url) => redacted_url(url),
            };
            let places: Vec<_> = self.sources(provider).map(place).collect();
            return Err(if places.is_empty() { InstallError::Excluded } else { InstallError::Unavailable(places) });
        }
        let mut versions = Vec::new();
        for listing in listings {
            versions.extend(listing.versions);
            listing.warnings.into_iter().map(Event::Warning).for_each(report);
        }
        versions.sort();
        versions.dedup();
        Ok(versions)
    }

    /// The package of the first source that has one.
    async fn package_meta(
        &self,
        provider: &ProviderAddr,
        version: &Version,
        report: Report<'_>,
    ) -> Result<PackageMeta, InstallError> {
        let network = self.network;
        let platform = &self.platform;
        for source in self.sources(provider) {
            let package_meta = match source {
                ProviderSource::Direct => registry::package_meta(network, provider, version, platform, report).await?,
                ProviderSource::NetworkMirror(url) => {
                    found(mirror::package_meta(network, url, provider, version, platform, report).await)?.flatten()
                }
                ProviderSource::Folder(top) => {
                    let top = top.clone();
                    let provider = provider.clone();
                    let version = version.clone();
                    let platform = platform.clone();
                    spawn_blocking(move || folder::package_meta(&top, &provider, &version, &platform)).await?
                }
            };
            if let Some(package_meta) = package_meta {
                return Ok(package_meta);
            }
        }
        // A folder lists only what it has for this platform, so it cannot tell what is missing.
        let is_listed = self.sources(provider).any(|source| matches!(source, ProviderSource::Folder(_)))
            || self.versions(provider, &|_| {}).await?.contains(version);
        let (version, platform) = (Box::new(version.clone()), platform.clone());
        Err(if is_listed { InstallError::NoPackage { version, platform } } else { InstallError::VersionGone(version) })
    }

    fn sources(&self, provider: &ProviderAddr) -> impl Iterator<Item = &ProviderSource> {
        self.methods.iter().filter(|method| method.covers(provider)).map(|method| &method.source)
    }
}

/// Turns "not found" into `None`, so that the next source is tried. Any other failure stops the installation.
fn found<T>(answer: Result<T, InstallError>) -> Result<Option<T>, InstallError> {
    match answer {
        Err(InstallError::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
