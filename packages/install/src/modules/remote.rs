//! Fetches a remote package: a repository, an archive, or a web page that points to one of those.

use std::path::Path;
use std::{fs, io};

use percent_encoding::percent_decode_str;
use reqwest::Url;
use stackwire_common::text::has_extension;
use stackwire_sources::cache::names_in;
use stackwire_sources::{Pin, RemotePackage, SourceAddr, checksum, expand_subfolder, files};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::git;
use crate::http::{Access, Document};
use crate::{Event, InstallError, Network, Report, archive};

const ARCHIVE_ENDINGS: [&str; 8] = [".zip", ".tgz", ".tar.gz", ".tar", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"];
const MAX_SOURCE_REDIRECTS: usize = 5;

impl Network {
    /// Makes the folder `target` hold what a remote address names. If it exists, its other entries stay.
    pub async fn fetch_module(
        &self,
        package: &RemotePackage,
        subfolder: &str,
        locked: Option<&Pin>,
        target: &Path,
        report: Report<'_>,
    ) -> Result<Pin, InstallError> {
        let target = std::path::absolute(target).map_err(InstallError::at(target))?;
        let parent = target.parent().unwrap_or(&target).to_owned();
        let staging = spawn_blocking(move || files::staging(&parent)).await?.map_err(InstallError::at(&target))?;
        let fetched = staging.path().join("package");
        let mut package = package.clone();
        let mut subfolder = subfolder.to_owned();
        for _ in 0..=MAX_SOURCE_REDIRECTS {
            report(Event::Fetching { location: package.url().to_owned() });
            let pin = match package.kind() {
                "git" => {
                    let commit = if let Some(Pin::Commit(commit)) = locked { Some(&**commit) } else { None };
                    Pin::Commit(git::check_out(&package, commit, &fetched).await?)
                }
                "http" | "https" | "file" if is_archive(&package) => {
                    self.fetch_archive(&package, &fetched, report).await?
                }
                "http" | "https" => {
                    let (next, within) = self.follow(&package, report).await?;
                    (package, subfolder) = (next, stackwire_sources::source::join(&within, &subfolder));
                    continue;
                }
                other => {
                    let problem = format!("`{other}` sources are not supported, only git and archives over HTTP");
                    return Err(InstallError::Unusable(problem));
                }
            };
            if locked.is_some_and(|locked| *locked != pin) {
                return Err(InstallError::ModuleChanged);
            }
            return spawn_blocking(move || {
                let wanted = fetched.join(find_subfolder(&fetched, &subfolder)?).canonicalize();
                let moved = wanted.and_then(|wanted| move_folder(&staging, &wanted, &target));
                moved.map(|()| pin).map_err(InstallError::at(&target))
            })
            .await?;
        }
        Err(InstallError::Unusable("its source address is redirected too many times".to_owned()))
    }

    async fn fetch_archive(
        &self,
        package: &RemotePackage,
        target: &Path,
        report: Report<'_>,
    ) -> Result<Pin, InstallError> {
        let path = package.path().map_or_else(|| target.with_extension("download"), Path::to_owned);
        let target = target.to_owned();
        if package.path().is_none() {
            self.http.download(&url_of(package, None)?, Access::Anonymous, &path, report).await?;
        }
        let expected = arguments(package).find(|(name, _)| name == "checksum");
        spawn_blocking(move || {
            if let Some((_, expected)) = expected
                && !checksum::file_matches(&path, &expected).map_err(InstallError::Archive)?
            {
                return Err(InstallError::Checksum("that its address gives"));
            }
            archive::unpack(&path, &target)?;
            checksum::of_module(&target).map(Pin::Checksum).map_err(InstallError::at(&target))
        })
        .await?
    }

    async fn follow(&self, page: &RemotePackage, report: Report<'_>) -> Result<(RemotePackage, String), InstallError> {
        let document = self.http.get(&url_of(page, Some("terraform-get=1"))?, Access::Anonymous, report).await?;
        let missing =
            || document.invalid("it points to no source; for an archive, add `?archive=zip` or `?archive=tgz`");
        parse_source_redirect(&absolute(&document, source_redirect(&document).ok_or_else(missing)?)?)
    }
}

fn move_folder(staging: &TempDir, new: &Path, target: &Path) -> io::Result<()> {
    if !target.exists() {
        return fs::rename(new, target);
    }
    names_in(new).iter().try_for_each(|name| files::move_into_place(staging, &new.join(name), &target.join(name)))
}

/// The source address in an answer's header, or in its `<meta name="terraform-get">`.
pub(super) fn source_redirect(document: &Document) -> Option<String> {
    if let Some(header) = document.headers.get("x-terraform-get") {
        return header.to_str().ok().map(str::to_owned);
    }
    let page = String::from_utf8_lossy(&document.body).replace('\'', "\"");
    let tag = page.split('<').find(|tag| tag.starts_with("meta") && tag.contains("name=\"terraform-get\""))?;
    Some(tag.split_once("content=\"")?.1.split_once('"')?.0.replace("&amp;", "&"))
}

pub(super) fn absolute(document: &Document, address: String) -> Result<String, InstallError> {
    let is_relative = ["/", "./", "../"].iter().any(|start| address.starts_with(start));
    Ok(if is_relative { document.link(&address)?.into() } else { address })
}

/// Parses an address that a server gave. It must not refer to local files.
pub(super) fn parse_source_redirect(address: &str) -> Result<(RemotePackage, String), InstallError> {
    match address.parse() {
        Ok(SourceAddr::Remote { package, subfolder }) if !package.is_on_this_machine() => Ok((package, subfolder)),
        Ok(_) => Err(InstallError::Unusable("the server points to a source that is not remote".to_owned())),
        Err(problem) => Err(InstallError::Unusable(format!("the server points elsewhere, but {problem}"))),
    }
}

/// The path of a subfolder that exists.
pub(super) fn find_subfolder(top: &Path, subfolder: &str) -> Result<String, InstallError> {
    let missing = || {
        let what =
            if subfolder.contains(['*', '?', '[']) { "not exactly one folder that matches" } else { "no folder" };
        InstallError::Unusable(format!("the package has {what} `{subfolder}`"))
    };
    let found = expand_subfolder(top, subfolder);
    let real = |path: &Path| fs::canonicalize(path).map_err(|_| missing());
    let folder = real(&top.join(&found))?;
    if folder.is_dir() && folder.starts_with(real(top)?) { Ok(found) } else { Err(missing()) }
}

/// The decoded names and values of the address's query.
pub(super) fn arguments(package: &RemotePackage) -> impl Iterator<Item = (String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = package.query().split('&').filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).map(move |(name, value)| (decode(name), decode(value)))
}

pub(super) fn is_archive(package: &RemotePackage) -> bool {
    has_extension(package.url(), &ARCHIVE_ENDINGS) || arguments(package).any(|(name, _)| name == "archive")
}

/// The URL to ask for: without the arguments that are meant for us, and with the others untouched, as they may be
/// signed.
fn url_of(package: &RemotePackage, extra: Option<&str>) -> Result<Url, InstallError> {
    let mut url =
        Url::parse(package.url()).map_err(|problem| InstallError::Unusable(format!("it is not a URL: {problem}")))?;
    let is_ours = |pair: &str| matches!(pair.split('=').next(), Some("" | "archive" | "checksum"));
    let query = package.query().split('&').filter(|pair| !is_ours(pair)).chain(extra).collect::<Vec<_>>().join("&");
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    Ok(url)
}
