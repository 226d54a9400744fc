//! The network mirror protocol: `HOST/NAMESPACE/TYPE/index.json`, and a `VERSION.json` beside it for each version.

use std::collections::BTreeMap;

use reqwest::Url;
use serde::Deserialize;
use serde::de::IgnoredAny;
use stackwire_addrs::ProviderAddr;
use stackwire_sources::Version;

use super::{Listing, PackageLocation, PackageMeta, Trust};
use crate::http::{Access, below, host_of};
use crate::{InstallError, Network, Report};

#[derive(Deserialize)]
struct Index {
    versions: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Release {
    archives: BTreeMap<String, Archive>,
}

#[derive(Deserialize)]
struct Archive {
    url: String,
    hashes: Option<Vec<String>>,
}

pub(super) async fn versions(
    network: &Network,
    base: &Url,
    provider: &ProviderAddr,
    report: Report<'_>,
) -> Result<Listing, InstallError> {
    let url = below(base, provider.as_str().split('/').chain(["index.json"]));
    let index: Index = network.http.get(&url, Access::Service(&host_of(base)), report).await?.json()?;
    Ok(Listing { versions: index.versions.keys().flat_map(|version| version.parse()).collect(), warnings: Vec::new() })
}

pub(super) async fn package_meta(
    network: &Network,
    base: &Url,
    provider: &ProviderAddr,
    version: &Version,
    platform: &str,
    report: Report<'_>,
) -> Result<Option<PackageMeta>, InstallError> {
    let url = below(base, provider.as_str().split('/').chain([&*format!("{version}.json")]));
    let document = network.http.get(&url, Access::Service(&host_of(base)), report).await?;
    let Some(archive) = document.json::<Release>()?.archives.remove(platform) else { return Ok(None) };
    let expected = archive.hashes.unwrap_or_default();
    let trust = if expected.is_empty() { Trust::None } else { Trust::Checksum };
    Ok(Some(PackageMeta {
        place: PackageLocation::Url(document.link(&archive.url)?),
        expected,
        signed: Vec::new(),
        trust,
    }))
}
