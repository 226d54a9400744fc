//! Unpacked provider packages on disk, laid out as `HOST/NAMESPACE/TYPE/VERSION/PLATFORM/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use stackwire_addrs::ProviderAddr;

use crate::{Version, checksum};

#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    #[error("cannot read the provider package in `{}`: {source}", folder.display())]
    Read { folder: PathBuf, source: io::Error },
    #[error("`{}` holds no program named `{name}`", folder.display())]
    NoProgram { folder: PathBuf, name: String },
    #[error("the package in `{}` has the checksum `{found}`, which is not among the locked ones; if the lock was made on \
         another platform, run `stackwire init --platform {}`", folder.display(), current_platform())]
    Mismatch { folder: PathBuf, found: String },
}

/// This machine, as provider packages name it: `linux_amd64`.
pub fn current_platform() -> String {
    let system = match std::env::consts::OS {
        "macos" => "darwin",
        other => other,
    };
    let processor = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{system}_{processor}")
}

/// Folders of provider packages, of which the first that has a package wins. They are read again at each lookup.
#[derive(Clone, Debug)]
pub struct ProviderCache {
    folders: Vec<PathBuf>,
    platform: String,
}

impl ProviderCache {
    /// Where, under a stack's own folder, its installed providers are kept.
    pub const INSTALLED: &str = ".stackwire/providers";

    pub fn new(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let folders = folders.into_iter().map(|folder| std::path::absolute(&folder).unwrap_or(folder)).collect();
        ProviderCache { folders, platform: current_platform() }
    }

    pub fn for_platform(self, platform: String) -> Self {
        ProviderCache { platform, ..self }
    }

    pub fn find(&self, provider: &ProviderAddr, version: &Version) -> Option<CachedProvider> {
        self.versions(provider).into_iter().find(|found| found.version == *version)
    }

    /// The packages of one provider, oldest first.
    pub fn versions(&self, provider: &ProviderAddr) -> Vec<CachedProvider> {
        let mut found = BTreeMap::new();
        for folder in self.folders.iter().flat_map(|top| folders_of(top, provider)) {
            for name in names_in(&folder) {
                let package = folder.join(&name).join(&self.platform);
                if let Ok(version) = name.parse::<Version>()
                    && package.is_dir()
                {
                    found.entry(version).or_insert(package);
                }
            }
        }
        found.into_iter().map(|(version, folder)| CachedProvider { addr: provider.clone(), version, folder }).collect()
    }

    /// Every package, by address and then by version.
    pub fn all(&self) -> Vec<CachedProvider> {
        let mut providers: Vec<_> = self.folders.iter().flat_map(|folder| providers_in(folder)).collect();
        providers.sort();
        providers.dedup();
        providers.iter().flat_map(|provider| self.versions(provider)).collect()
    }
}

/// A provider's folders under `top`, in whatever case their names are.
pub fn folders_of(top: &Path, provider: &ProviderAddr) -> Vec<PathBuf> {
    provider.as_str().split('/').fold(vec![top.to_owned()], |folders, part| {
        let inner = |folder: PathBuf| {
            let names = names_in(&folder).into_iter().rev().filter(|name| name.to_lowercase() == part);
            names.map(move |name| folder.join(name))
        };
        folders.into_iter().flat_map(inner).collect()
    })
}

/// The providers that have a folder under `top`.
pub fn providers_in(top: &Path) -> Vec<ProviderAddr> {
    let mut providers = Vec::new();
    for host in names_in(top) {
        for namespace in names_in(&top.join(&host)) {
            let types = names_in(&top.join(&host).join(&namespace));
            providers
                .extend(types.iter().flat_map(|name| format!("{host}/{namespace}/{name}").parse::<ProviderAddr>()));
        }
    }
    providers
}

/// Sorted. What cannot be listed holds no packages.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
    names.sort();
    names
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedProvider {
    pub addr: ProviderAddr,
    pub version: Version,
    pub folder: PathBuf,
}

impl CachedProvider {
    /// The program to run, whose name may go on with a version or an extension.
    pub fn executable(&self) -> Result<PathBuf, CacheError> {
        let name = format!("terraform-provider-{}", self.addr.type_name());
        names_in(&self.folder)
            .iter()
            .filter(|file| file.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.'])))
            .map(|file| self.folder.join(file))
            .find(|path| path.is_file())
            .ok_or_else(|| CacheError::NoProgram { folder: self.folder.clone(), name })
    }

    /// The package's `h1:` checksum. Unless it is remembered, this blocks while every file is read.
    pub fn checksum(&self) -> Result<String, CacheError> {
        checksum::of_folder(&self.folder, checksum::default_cache_folder().as_deref())
            .map_err(|source| CacheError::Read { folder: self.folder.clone(), source })
    }

    /// The package's checksum. Fails unless `allowed` is empty or contains it.
    pub fn verify(&self, allowed: &[String]) -> Result<String, CacheError> {
        let found = self.checksum()?;
        if allowed.is_empty() || allowed.contains(&found) {
            Ok(found)
        } else {
            Err(CacheError::Mismatch { folder: self.folder.clone(), found })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install(top: &Path, package: &str, files: &[&str]) {
        fs::create_dir_all(top.join(package)).unwrap();
        for file in files {
            fs::write(top.join(package).join(file), file).unwrap();
        }
    }

    #[test]
    fn packages_are_found_for_one_platform_and_verified() {
        let top = tempfile::tempdir().unwrap();
        let files = ["LICENSE", "terraform-provider-a-b", "terraform-provider-a_v1.10.0"];
        install(top.path(), "example.com/x/a/1.10.0/plan9_arm", &files);
        install(top.path(), "example.com/x/a/1.9.0/plan9_arm", &[]);
        install(top.path(), "example.com/x/a/2.0.0/aix_ppc", &files);
        install(top.path(), "example.com/x/a/latest/plan9_arm", &files);
        let cache = ProviderCache::new([top.path().to_owned()]).for_platform("plan9_arm".into());

        let [old, new] = &cache.all()[..] else { panic!("{:?}", cache.all()) };
        assert!(matches!(old.executable(), Err(CacheError::NoProgram { .. })));
        assert!(new.executable().unwrap().ends_with("1.10.0/plan9_arm/terraform-provider-a_v1.10.0"));

        let locked = ["zh:00".to_owned(), new.checksum().unwrap()];
        assert!(new.verify(&locked).is_ok());
        fs::write(new.executable().unwrap(), "altered").unwrap();
        assert!(matches!(new.verify(&locked), Err(CacheError::Mismatch { .. })));
    }
}
