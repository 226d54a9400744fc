//! Chooses a provider's version, and finds out where its package is and what vouches for it.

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
use stackwire_sources::{Constraints, Lock, Version};

use super::{Event, InstallError, Network, Report, choose};

/// What vouches for a package, besides a lock.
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

/// The versions that a source has, and what it has to say about the provider.
struct Listing {
    versions: Vec<Version>,
    warnings: Vec<String>,
}

/// One source's package of one version for one platform.
struct Offer {
    place: Place,
    /// It has to match one of these, if there are any.
    expected: Vec<String>,
    /// The publisher's checksums for all platforms, which a lock can take over.
    signed: Vec<String>,
    trust: Trust,
}

enum Place {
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
        let version = match locked.filter(|_| !upgrade) {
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

    /// What all the provider's sources have between them, oldest first.
    pub async fn versions(&self, provider: &ProviderAddr, report: Report<'_>) -> Result<Vec<Version>, InstallError> {
        let mut listings = Vec::new();
        for source in self.sources(provider) {
            listings.extend(match source {
                ProviderSource::Direct => found(registry::versions(self.network, provider, report).await)?,
                ProviderSource::NetworkMirror(url) => {
                    found(mirror::versions(self.network, url, provider, report).await)?
                }
                ProviderSource::Folder(top) => folder::versions(top, provider, &self.platform),
            });
        }
        if listings.is_empty() {
            return Err(InstallError::Unavailable(self.sources(provider).map(ToString::to_string).collect()));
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
    async fn offer(
        &self,
        provider: &ProviderAddr,
        version: &Version,
        report: Report<'_>,
    ) -> Result<Offer, InstallError> {
        let (network, platform) = (self.network, &self.platform);
        for source in self.sources(provider) {
            let offer = match source {
                ProviderSource::Direct => found(registry::offer(network, provider, version, platform, report).await)?,
                ProviderSource::NetworkMirror(url) => {
                    found(mirror::offer(network, url, provider, version, platform, report).await)?.flatten()
                }
                ProviderSource::Folder(top) => folder::offer(top, provider, version, platform),
            };
            if let Some(offer) = offer {
                return Ok(offer);
            }
        }
        Err(InstallError::NoPackage { version: Box::new(version.clone()), platform: platform.clone() })
    }

    fn sources(&self, provider: &ProviderAddr) -> impl Iterator<Item = &ProviderSource> {
        self.methods.iter().filter(|method| method.covers(provider)).map(|method| &method.source)
    }
}

/// What one source lacks, the next may have. Any other failure is no reason to take a package from elsewhere.
fn found<T>(answer: Result<T, InstallError>) -> Result<Option<T>, InstallError> {
    match answer {
        Err(InstallError::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
