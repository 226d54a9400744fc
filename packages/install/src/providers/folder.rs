//! A filesystem mirror. Under `HOST/NAMESPACE/TYPE/`, a package is either the folder `VERSION/PLATFORM/` or the file
//! `terraform-provider-TYPE_VERSION_PLATFORM.zip`.

use std::path::Path;

use stackwire_addrs::ProviderAddr;
use stackwire_sources::cache::names_in;
use stackwire_sources::{ProviderCache, Version};

use super::{Listing, Offer, Place, Trust};

pub(super) fn versions(top: &Path, provider: &ProviderAddr, platform: &str) -> Option<Listing> {
    let versions: Vec<_> = packages(top, provider, platform).map(|(version, _)| version).collect();
    (!versions.is_empty()).then(|| Listing { versions, warnings: Vec::new() })
}

pub(super) fn offer(top: &Path, provider: &ProviderAddr, version: &Version, platform: &str) -> Option<Offer> {
    let (_, place) = packages(top, provider, platform).find(|(found, _)| found == version)?;
    Some(Offer { place, expected: Vec::new(), signed: Vec::new(), trust: Trust::None })
}

fn packages(top: &Path, provider: &ProviderAddr, platform: &str) -> impl Iterator<Item = (Version, Place)> + use<> {
    let unpacked = ProviderCache::new([top.to_owned()]).for_platform(platform.to_owned()).versions(provider);
    let folder = top.join(provider.as_str());
    let (prefix, suffix) = (format!("terraform-provider-{}_", provider.type_name()), format!("_{platform}.zip"));
    let packed = names_in(&folder).into_iter().filter_map(move |name| {
        let version = name.strip_prefix(&prefix)?.strip_suffix(&suffix)?.parse().ok()?;
        Some((version, Place::Archive(folder.join(name))))
    });
    unpacked.into_iter().map(|found| (found.version, Place::Folder(found.folder))).chain(packed)
}
