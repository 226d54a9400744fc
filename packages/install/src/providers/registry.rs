//! The provider registry protocol.

use serde::Deserialize;
use stackwire_addrs::ProviderAddr;
use stackwire_sources::Version;

use super::{Listing, PackageLocation, PackageMeta, Trust, found, signature};
use crate::http::{Access, Document};
use crate::registry_choice::OPENTOFU_HOST;
use crate::{InstallError, Network, Report};

/// The major versions of the plugin protocol that Stackwire speaks.
const PROTOCOLS: [&str; 2] = ["5", "6"];

#[derive(Deserialize)]
struct Versions {
    versions: Option<Vec<Release>>,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Release {
    version: String,
}

#[derive(Deserialize)]
struct Package {
    protocols: Option<Vec<String>>,
    filename: String,
    download_url: String,
    shasum: String,
    shasums_url: String,
    shasums_signature_url: Option<String>,
    signing_keys: Option<SigningKeys>,
}

#[derive(Deserialize)]
struct SigningKeys {
    gpg_public_keys: Option<Vec<SigningKey>>,
}

#[derive(Deserialize)]
struct SigningKey {
    ascii_armor: String,
}

pub(super) async fn versions(
    network: &Network,
    provider: &ProviderAddr,
    report: Report<'_>,
) -> Result<Option<Listing>, InstallError> {
    let Some(document) = ask(network, provider, &["versions"], report).await? else { return Ok(None) };
    let Versions { versions, warnings } = document.json()?;
    let versions = versions.iter().flatten().flat_map(|release| release.version.parse()).collect();
    Ok(Some(Listing { versions, warnings: warnings.unwrap_or_default() }))
}

/// A package, once its checksum is known to be in a list that its publisher signed.
pub(super) async fn package_meta(
    network: &Network,
    provider: &ProviderAddr,
    version: &Version,
    platform: &str,
    report: Report<'_>,
) -> Result<Option<PackageMeta>, InstallError> {
    let (system, processor) = platform.split_once('_').unwrap_or((platform, ""));
    let document = ask(network, provider, &[&version.to_string(), "download", system, processor], report).await?;
    let Some(document) = document else { return Ok(None) };
    let package: Package = document.json()?;
    let protocols = package.protocols.unwrap_or_default();
    if !protocols.is_empty() && !protocols.iter().any(|it| PROTOCOLS.contains(&it.split('.').next().unwrap_or(it))) {
        let problem = format!("version {version} speaks plugin protocol {}, and not 5 or 6", protocols.join(", "));
        return Err(InstallError::Unusable(problem));
    }

    let list = network.http.get(&document.link(&package.shasums_url)?, Access::Link, report).await?.body;
    let keys = package.signing_keys.and_then(|keys| keys.gpg_public_keys).unwrap_or_default();
    // OpenTofu's registry has no key for some publishers.
    let trust = if keys.is_empty()
        && (provider.host() == OPENTOFU_HOST || network.substitute_for(provider.host()).is_some())
    {
        Trust::Checksum
    } else {
        let url = package.shasums_signature_url.ok_or_else(|| document.invalid("it names no signature"))?;
        let signed = network.http.get(&document.link(&url)?, Access::Link, report).await?.body;
        signature::verify(&list, &signed, keys.iter().map(|key| &*key.ascii_armor)).map_err(InstallError::Signature)?
    };

    let list = String::from_utf8_lossy(&list);
    let listed: Vec<_> = list.lines().filter_map(parse_line).collect();
    let expected = format!("zh:{}", package.shasum.to_lowercase());
    if !listed.iter().any(|(hash, name)| *hash == expected && *name == package.filename) {
        return Err(InstallError::Signature("the publisher's list lacks the checksum that the registry gives".into()));
    }
    let signed = listed.into_iter().map(|(hash, _)| hash).collect();
    Ok(Some(PackageMeta {
        place: PackageLocation::Url(document.link(&package.download_url)?),
        expected: vec![expected],
        signed,
        trust,
    }))
}

async fn ask(
    network: &Network,
    provider: &ProviderAddr,
    steps: &[&str],
    report: Report<'_>,
) -> Result<Option<Document>, InstallError> {
    let steps = [&[provider.namespace(), provider.type_name()], steps].concat();
    found(network.ask(provider.host(), "providers.v1", &steps, report).await)
}

/// The checksum, as a lock file has it, and the file's name, from a line that `sha256sum` wrote.
fn parse_line(line: &str) -> Option<(String, &str)> {
    let (digest, name) = line.split_once(' ')?;
    let is_digest = digest.len() == 64 && digest.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_digest { Some((format!("zh:{}", digest.to_lowercase()), name.trim_start_matches([' ', '*']))) } else { None }
}
