//! A filesystem mirror. Under `HOST/NAMESPACE/TYPE/`, a package is either the folder `VERSION/PLATFORM/` or the file
//! `terraform-provider-TYPE_VERSION_PLATFORM.zip`.

use std::path::Path;

use stackwire_addrs::ProviderAddr;
use stackwire_sources::cache::names_in;
use stackwire_sources::{ProviderCache, Version};

use super::{Listing, PackageLocation, PackageMeta, Trust};

pub(super) fn versions(top: &Path, provider: &ProviderAddr, platform: &str) -> Option<Listing> {
    let versions: Vec<_> = packages(top, provider, platform).map(|(version, _)| version).collect();
    if versions.is_empty() { None } else { Some(Listing { versions, warnings: Vec::new() }) }
}

pub(super) fn package_meta(
    top: &Path,
    provider: &ProviderAddr,
    version: &Version,
    platform: &str,
) -> Option<PackageMeta> {
    let (_, place) = packages(top, provider, platform).find(|(found, _)| found == version)?;
    Some(PackageMeta { place, expected: Vec::new(), signed: Vec::new(), trust: Trust::None })
}

fn packages(
    top: &Path,
    provider: &ProviderAddr,
    platform: &str,
) -> impl Iterator<Item = (Version, PackageLocation)> + use<> {
    let unpacked = ProviderCache::new([top.to_owned()]).for_platform(platform.to_owned()).versions(provider);
    let folder = top.join(provider.as_str());
    let prefix = format!("terraform-provider-{}_", provider.type_name());
    let suffix = format!("_{platform}.zip");
    let packed = names_in(&folder).into_iter().filter_map(move |name| {
        let version = name.strip_prefix(&prefix)?.strip_suffix(&suffix)?.parse().ok()?;
        Some((version, PackageLocation::Archive(folder.join(name))))
    });
    unpacked.into_iter().map(|found| (found.version, PackageLocation::Folder(found.folder))).chain(packed)
}
