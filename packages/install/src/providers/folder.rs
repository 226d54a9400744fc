//! A filesystem mirror. Under `HOST/NAMESPACE/TYPE/`, a package is either the folder `VERSION/PLATFORM/` or the file
//! `terraform-provider-TYPE_VERSION_PLATFORM.zip`.

use std::path::Path;

use stackwire_addrs::ProviderAddr;
use stackwire_common::text;
use stackwire_sources::cache::{folders_of, names_in};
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
    let prefix = format!("terraform-provider-{}_", provider.type_name());
    let suffix = format!("_{platform}.zip");
    let files = folders_of(top, provider)
        .into_iter()
        .flat_map(|it| names_in(&it).into_iter().map(move |name| (it.join(&name), name)));
    let packed = files.filter_map(move |(path, name)| {
        let (start, rest) = name.split_at_checked(prefix.len())?;
        let version = text::stem(rest, &suffix)?.parse().ok()?;
        if start.to_lowercase() == prefix { Some((version, PackageLocation::Archive(path))) } else { None }
    });
    unpacked.into_iter().map(|found| (found.version, PackageLocation::Folder(found.folder))).chain(packed)
}
