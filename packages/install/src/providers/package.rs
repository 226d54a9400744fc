//! Fetches a provider's package, checks it and puts it in place.
//!
//! Invariant: a package in the shared cache is never changed or removed, since another stack may be running it. It
//! arrives by one rename, so several processes can fill the cache at once without a lock.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use stackwire_addrs::ProviderAddr;
use stackwire_sources::{CacheError, CachedProvider, Version, checksum, files};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::{PackageLocation, PackageMeta, ProviderInstaller};
use crate::http::{Access, redacted_url};
use crate::{Event, InstallError, Report, archive};

impl ProviderInstaller<'_> {
    /// Installs one version from a local copy, if one matches `locked`, and gives its checksum.
    pub async fn reuse(
        &self,
        provider: &ProviderAddr,
        version: &Version,
        locked: &[String],
    ) -> Result<Option<String>, InstallError> {
        if locked.is_empty() { Ok(None) } else { self.job(provider, version, locked)?.run(Job::reuse).await }
    }

    /// Installs one version from its source. It has to match one of `locked`, if there are any. Gives the checksums
    /// that are known to be the package's or its publisher's.
    pub async fn fetch(
        &self,
        provider: &ProviderAddr,
        version: &Version,
        locked: &[String],
        report: Report<'_>,
    ) -> Result<Vec<String>, InstallError> {
        self.fetch_from(self.package_meta(provider, version, report).await?, provider, version, locked, report).await
    }

    pub(super) async fn fetch_from(
        &self,
        package_meta: PackageMeta,
        provider: &ProviderAddr,
        version: &Version,
        locked: &[String],
        report: Report<'_>,
    ) -> Result<Vec<String>, InstallError> {
        let mut job = Job { expected: package_meta.expected, ..self.job(provider, version, locked)? };
        if package_meta.signed.is_empty() {
            job.of_substitute = None;
        }
        let location = match &package_meta.place {
            PackageLocation::Url(url) => redacted_url(url),
            PackageLocation::Archive(path) | PackageLocation::Folder(path) => path.display().to_string(),
        };
        report(Event::Fetching { location });
        let reused = if job.expected.is_empty() { None } else { job.run(Job::reuse).await? };
        let hashes = match (reused, package_meta.place) {
            (Some(hash), _) => vec![hash],
            (None, PackageLocation::Folder(folder)) => job.run(move |job| job.link_mirror_folder(&folder)).await?,
            (None, PackageLocation::Archive(path)) => job.run(move |job| job.unpack(&path, &job.staging()?)).await?,
            (None, PackageLocation::Url(url)) => {
                let staging = job.run(Job::staging).await?;
                let path = staging.path().join("download");
                self.network.http.download(&url, Access::Link, &path, report).await?;
                job.run(move |job| job.unpack(&path, &staging)).await?
            }
        };
        report(Event::Installed(package_meta.trust));
        Ok([package_meta.signed, hashes].concat())
    }

    fn job(&self, provider: &ProviderAddr, version: &Version, locked: &[String]) -> Result<Job, InstallError> {
        let within = format!("{provider}/{version}/{}", self.platform);
        let absolute = |folder: &PathBuf| std::path::absolute(folder).map_err(InstallError::at(folder));
        let substitute = self.network.substitute_for(provider.host());
        Ok(Job {
            of_substitute: substitute.map(|host| within.replacen(provider.host(), host, 1).into()),
            package: CachedProvider { addr: provider.clone(), version: version.clone(), folder: within.into() },
            folder: absolute(&self.folder)?,
            shared: self.shared.as_ref().map(absolute).transpose()?,
            locked: locked.to_vec(),
            expected: Vec::new(),
        })
    }
}

/// The work on files for one package. Each way of installing it gives its `h1:` checksums.
#[derive(Clone)]
struct Job {
    /// Its folder is relative to a cache.
    package: CachedProvider,
    /// Its folder in the shared cache if another registry answers for it, since that may have its own build.
    of_substitute: Option<PathBuf>,
    folder: PathBuf,
    shared: Option<PathBuf>,
    locked: Vec<String>,
    expected: Vec<String>,
}

impl Job {
    async fn run<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Job) -> Result<T, InstallError> + Send + 'static,
    ) -> Result<T, InstallError> {
        let job = self.clone();
        spawn_blocking(move || step(&job)).await?
    }

    /// Takes a copy that is installed already or is in the shared cache, if it is the right package.
    fn reuse(&self) -> Result<Option<String>, InstallError> {
        let places = self.of_substitute.iter().chain([&self.package.folder]);
        let shared = places.filter_map(|place| Some(self.shared.as_ref()?.join(place)));
        for folder in [self.folder.join(&self.package.folder)].into_iter().chain(shared) {
            let Ok(hash) = self.checksum_of(&folder) else { continue };
            let origin = fs::read_to_string(checksum_file_of(&folder)).unwrap_or_default();
            let hashes = if origin.starts_with(&hash) { origin.split(' ').collect() } else { vec![&*hash] };
            if self.check(&hashes).is_ok() {
                self.link_to(&folder)?;
                return Ok(Some(hash));
            }
        }
        Ok(None)
    }

    /// Installs a package of an unpacked mirror by linking to its folder.
    fn link_mirror_folder(&self, folder: &Path) -> Result<Vec<String>, InstallError> {
        let hash = self.checksum_of(folder)?;
        self.check(&[&hash])?;
        self.link_to(folder)?;
        Ok(vec![hash])
    }

    fn unpack(&self, path: &Path, staging: &TempDir) -> Result<Vec<String>, InstallError> {
        let packed = checksum::of_archive(path).map_err(InstallError::at(path))?;
        // If the archive's own checksum is enough to refuse it, it is refused before it is opened.
        if self.expected.iter().all(|hash| hash.starts_with("zh:")) {
            check_against(&self.expected, &[&packed], FROM_SOURCE)?;
        }
        let unpacked = staging.path().join("package");
        archive::unpack(path, &unpacked)?;
        let program = self.at(&unpacked).executable().map_err(|_| self.no_program())?;
        fs::set_permissions(&program, Permissions::from_mode(0o755)).map_err(InstallError::at(&program))?;
        let hash = checksum::of_folder(&unpacked, None).map_err(InstallError::Archive)?;
        let mut hashes = vec![hash.clone()];
        hashes.extend(archive::checksum_with_folders(path, &unpacked).map_err(InstallError::Archive)?);
        let origin: Vec<_> = hashes.iter().chain([&packed]).map(String::as_str).collect();
        self.check(&origin)?;

        let Some(shared) = &self.shared else {
            let target = self.folder.join(&self.package.folder);
            return files::move_into_place(staging, &unpacked, &target)
                .map(|()| hashes)
                .map_err(InstallError::at(&target));
        };
        let target = shared.join(self.of_substitute.as_ref().unwrap_or(&self.package.folder));
        fs::create_dir_all(target.parent().unwrap_or(shared)).map_err(InstallError::at(&target))?;
        if fs::rename(&unpacked, &target).is_err() && !self.checksum_of(&target).is_ok_and(|found| found == hash) {
            // The cache holds another build of this version, or a damaged one, so this stack gets its own copy.
            let own = Job { shared: None, ..self.clone() };
            return own.unpack(path, &own.staging()?);
        }
        // A failure is harmless: without this file, a later stack that has no lock downloads the package again.
        let _ = files::replace_file(&checksum_file_of(&target), origin.join(" ").as_bytes());
        self.link_to(&target)?;
        Ok(hashes)
    }

    fn check(&self, hashes: &[&str]) -> Result<(), InstallError> {
        check_against(&self.expected, hashes, FROM_SOURCE)?;
        check_against(&self.locked, hashes, "that are locked for this version")
    }

    fn link_to(&self, package: &Path) -> Result<(), InstallError> {
        let target = self.folder.join(&self.package.folder);
        if target.canonicalize().ok() == Some(package.canonicalize().map_err(InstallError::at(package))?) {
            return Ok(());
        }
        let link = || {
            let staging = files::staging(&self.folder)?;
            let link = staging.path().join("link");
            symlink(std::path::absolute(package)?, &link)?;
            files::move_into_place(&staging, &link, &target)
        };
        link().map_err(InstallError::at(&target))
    }

    fn staging(&self) -> Result<TempDir, InstallError> {
        let folder = self.shared.as_ref().unwrap_or(&self.folder);
        files::staging(folder).map_err(InstallError::at(folder))
    }

    fn checksum_of(&self, folder: &Path) -> Result<String, InstallError> {
        let package = self.at(folder);
        let unusable = |problem: CacheError| InstallError::Unusable(problem.to_string());
        package.executable().and_then(|_| package.checksum()).map_err(unusable)
    }

    fn at(&self, folder: &Path) -> CachedProvider {
        CachedProvider { folder: folder.to_owned(), ..self.package.clone() }
    }

    fn no_program(&self) -> InstallError {
        let name = self.package.addr.type_name();
        InstallError::Unusable(format!("the package holds no program named `terraform-provider-{name}`"))
    }
}

const FROM_SOURCE: &str = "that its source gives";

fn check_against(allowed: &[String], hashes: &[&str], whose: &'static str) -> Result<(), InstallError> {
    let is_allowed = allowed.is_empty() || allowed.iter().any(|hash| hashes.contains(&&**hash));
    if is_allowed { Ok(()) } else { Err(InstallError::Checksum(whose)) }
}

/// The file beside a cached package that holds its checksum, and those of the archive that it came from.
fn checksum_file_of(package: &Path) -> PathBuf {
    package.with_extension("origin-v1")
}
