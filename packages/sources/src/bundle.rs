//! The packages on disk, and how a source address resolves to a folder among them. Nothing here uses the network.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use serde_json::json;
use stackwire_common::strip_bom_bytes;

use crate::cache::names_in;
use crate::location::Package;
use crate::stack_lock::{Selections, constraints_of};
use crate::{Constraints, Location, LockedModule, Pin, RegistryPackage, RemotePackage, SourceAddr, StackLock, Version};

const FORMAT_VERSION: u64 = 1;

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("cannot read `{}`: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("`{}` is not a valid bundle manifest: {problem}", path.display())]
    Manifest { path: PathBuf, problem: String },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResolveError {
    #[error("`{path}` leads out of the package that holds `{from}`")]
    LeavesPackage { path: String, from: String },
    #[error("`{0}` is a relative path, and there is nothing for it to be relative to")]
    NoBase(String),
    #[error("the source bundle does not hold {0}")]
    NotBundled(String),
    #[error("{0} is not installed; run `stackwire init`")]
    NotInstalled(String),
}

/// Remote packages on disk, and the registry versions that stand for them.
#[derive(Clone, Debug, Default)]
pub struct Bundle {
    /// The user's own folder, if the stack is there and not in one of the packages.
    working: Option<Location>,
    pub packages: BTreeMap<RemotePackage, PathBuf>,
    pub registry: BTreeMap<RegistryPackage, BTreeMap<Version, (RemotePackage, String)>>,
    /// Of the packages that `stackwire init` has fetched.
    pub pins: BTreeMap<RemotePackage, Pin>,
    pub selections: Selections,
    /// It has been read from a manifest, so no further version will be added.
    is_complete: bool,
}

impl Bundle {
    /// The file that lists a bundle's packages.
    pub const MANIFEST: &str = "terraform-sources.json";
    /// Where, under a stack's own folder, its installed modules are kept as a bundle.
    pub const INSTALLED: &str = ".stackwire/modules";

    /// Opens a folder that holds a manifest.
    pub fn open(folder: &Path) -> Result<Self, BundleError> {
        let folder = absolute(folder)?;
        let path = folder.join(Self::MANIFEST);
        let text = fs::read(&path).map_err(|source| BundleError::Read { path: path.clone(), source })?;
        Self::from_manifest(&folder, &text).map_err(|problem| BundleError::Manifest { path, problem })
    }

    /// Opens a stack's own folder, with whatever modules are installed under it. The address `./` names it.
    pub fn local(folder: &Path) -> Result<Self, BundleError> {
        let folder = absolute(folder)?;
        let installed = folder.join(Self::INSTALLED);
        let bundle = if installed.join(Self::MANIFEST).exists() { Self::open(&installed)? } else { Self::default() };
        Ok(Bundle { working: Self::only(folder).working, ..bundle })
    }

    /// A stack's own folder, with no modules.
    pub fn only(folder: PathBuf) -> Self {
        Bundle { working: Some(Location::new(Package::Working, folder, "")), ..Self::default() }
    }

    /// The folder of a bundle that [`Bundle::local`] opened.
    pub fn working_folder(&self) -> Option<&Location> {
        self.working.as_ref()
    }

    /// Finds what `source` names when it is written in the folder `from`. Only a registry address heeds `versions`.
    pub fn resolve(
        &self,
        from: Option<&Location>,
        source: &SourceAddr,
        versions: &Constraints,
    ) -> Result<Location, ResolveError> {
        match source {
            SourceAddr::Local(path) => {
                let from = from.or(self.working.as_ref()).ok_or_else(|| ResolveError::NoBase(path.clone()))?;
                from.follow(path)
                    .ok_or_else(|| ResolveError::LeavesPackage { path: path.clone(), from: from.to_string() })
            }
            SourceAddr::Remote { package, subfolder } => {
                let top = self.folder_of(package)?;
                Ok(Location::new(Package::Remote(package.clone()), top.clone(), &expand_subfolder(top, subfolder)))
            }
            SourceAddr::Registry { package, subfolder } => {
                let known = self.registry.get(package).ok_or_else(|| self.missing(format!("`{package}`")))?;
                let selected = self.select(package, versions).and_then(|version| known.get_key_value(version));
                let (version, (remote, top)) = selected.ok_or_else(|| {
                    self.missing(format!("a version of `{package}` that meets the constraint `{versions}`"))
                })?;
                let top: PathBuf = self.folder_of(remote)?.join(top).components().collect();
                let subfolder = expand_subfolder(&top, subfolder);
                Ok(Location::new(Package::Registry(package.clone(), version.clone()), top, &subfolder))
            }
        }
    }

    fn select(&self, package: &RegistryPackage, versions: &Constraints) -> Option<&Version> {
        if let Some(selected) = self.selections.get(&(package.clone(), versions.to_string())) {
            return Some(selected);
        }
        let mut allowed = self.registry.get(package)?.keys().filter(|version| versions.allows(version));
        let newest = allowed.next_back();
        // Terraform's bundles record no selections. In ours, an edited constraint must not guess between versions.
        if self.is_complete && (self.selections.is_empty() || allowed.next().is_none()) { newest } else { None }
    }

    /// What it holds, as a lock would have it. A registry's package is also there under its own address.
    pub fn as_lock(&self) -> StackLock {
        let releases = self.registry.iter().flat_map(|(package, versions)| {
            versions
                .iter()
                .map(|(version, (remote, _))| (LockedModule::Registry(package.clone(), version.clone()), remote))
        });
        let all = releases.chain(self.packages.keys().map(|remote| (LockedModule::Remote(remote.clone()), remote)));
        let modules = all.filter_map(|(module, remote)| Some((module, self.pins.get(remote)?.clone()))).collect();
        StackLock { registry: None, modules, selections: self.selections.clone() }
    }

    fn folder_of(&self, package: &RemotePackage) -> Result<&PathBuf, ResolveError> {
        self.packages.get(package).ok_or_else(|| self.missing(format!("`{package}`")))
    }

    fn missing(&self, what: String) -> ResolveError {
        if self.working.is_some() { ResolveError::NotInstalled(what) } else { ResolveError::NotBundled(what) }
    }

    /// The text of a manifest for a folder that holds all the packages.
    pub fn manifest(&self) -> String {
        let packages = self.packages.iter().map(|(package, folder)| {
            let local = folder.file_name().unwrap_or_default().to_string_lossy();
            json!({ "source": package.to_string(), "local": local, "stackwire_pin": self.pins.get(package) })
        });
        let registry = self.registry.iter().map(|(package, versions)| {
            let versions = versions.iter().map(|(version, (remote, subfolder))| {
                let source = SourceAddr::Remote { package: remote.clone(), subfolder: subfolder.clone() };
                let constraints = Vec::from_iter(constraints_of(&self.selections, package, version));
                (version.to_string(), json!({ "source": source.to_string(), "stackwire_constraints": constraints }))
            });
            json!({ "source": package.to_string(), "versions": BTreeMap::from_iter(versions) })
        });
        let packages = Vec::from_iter(packages);
        let registry = Vec::from_iter(registry);
        format!(
            "{:#}\n",
            json!({ "terraform_source_bundle": FORMAT_VERSION, "packages": packages, "registry": registry })
        )
    }

    fn from_manifest(folder: &Path, text: &[u8]) -> Result<Self, String> {
        let text = strip_bom_bytes(text);
        let manifest: Manifest = serde_json::from_slice(text).map_err(|problem| problem.to_string())?;
        if manifest.terraform_source_bundle != FORMAT_VERSION {
            return Err(format!("its format version is {}, not {FORMAT_VERSION}", manifest.terraform_source_bundle));
        }
        let mut bundle = Bundle { is_complete: true, ..Bundle::default() };
        for entry in manifest.packages.into_iter().flatten() {
            if !matches!(Path::new(&entry.local).components().collect::<Vec<_>>()[..], [Component::Normal(_)]) {
                return Err(format!("`{}` is not the name of a folder beside it", entry.local));
            }
            let (package, subfolder) = remote_address(&entry.source)?;
            if !subfolder.is_empty() {
                return Err(format!("`{}` names a subfolder, not a whole package", entry.source));
            }
            bundle.pins.extend(entry.stackwire_pin.map(|pin| (package.clone(), pin)));
            bundle.packages.insert(package, folder.join(entry.local));
        }
        for entry in manifest.registry.into_iter().flatten() {
            let package = RegistryPackage::parse(&entry.source)
                .ok_or_else(|| format!("`{}` is not the address of a registry package", entry.source))?;
            let versions = bundle.registry.entry(package.clone()).or_default();
            for (version, real) in entry.versions.into_iter().flatten() {
                let version = version.parse::<Version>().map_err(|problem| problem.to_string())?;
                let selections = real.stackwire_constraints.into_iter().map(|it| (package.clone(), it));
                bundle.selections.extend(selections.map(|it| (it, version.clone())));
                versions.insert(version, remote_address(&real.source)?);
            }
        }
        Ok(bundle)
    }
}

/// Replaces each step that is a glob, such as `*` for the top of a forge's archive, by the one folder that it matches.
pub fn expand_subfolder(top: &Path, subfolder: &str) -> String {
    let mut found = PathBuf::new();
    for step in subfolder.split('/') {
        let folder = top.join(&found);
        let glob = if step.contains(['*', '?', '[']) { globset::Glob::new(step).ok() } else { None };
        let mut matching = Vec::new();
        if let Some(glob) = glob.map(|glob| glob.compile_matcher()) {
            matching.extend(names_in(&folder).into_iter().filter(|it| glob.is_match(it) && folder.join(it).is_dir()));
        }
        found.push(if let [only] = &matching[..] { only } else { step });
    }
    found.to_string_lossy().into_owned()
}

fn absolute(folder: &Path) -> Result<PathBuf, BundleError> {
    std::path::absolute(folder).map_err(|source| BundleError::Read { path: folder.to_owned(), source })
}

fn remote_address(text: &str) -> Result<(RemotePackage, String), String> {
    match text.parse::<SourceAddr>().map_err(|problem| problem.to_string())? {
        SourceAddr::Remote { package, subfolder } => Ok((package, subfolder)),
        other => Err(format!("`{other}` is not a remote address")),
    }
}

#[derive(Deserialize)]
struct Manifest {
    terraform_source_bundle: u64,
    packages: Option<Vec<PackageEntry>>,
    registry: Option<Vec<RegistryEntry>>,
}

#[derive(Deserialize)]
struct PackageEntry {
    source: String,
    local: String,
    stackwire_pin: Option<Pin>,
}

#[derive(Deserialize)]
struct RegistryEntry {
    source: String,
    versions: Option<BTreeMap<String, VersionEntry>>,
}

#[derive(Deserialize)]
struct VersionEntry {
    source: String,
    #[serde(default)]
    stackwire_constraints: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = r#"{
      "terraform_source_bundle": 1,
      "packages": [
        { "source": "git::https://example.com/a.git?ref=v1", "local": "a" },
        { "source": "https://example.com/q.tgz", "local": "q" }
      ],
      "registry": [{ "source": "acme/q/lab", "versions": {
        "1.2.0": { "source": "https://example.com/q.tgz//old" },
        "1.10.0": { "source": "https://example.com/q.tgz//new" }
      } }]
    }"#;

    fn bundle() -> Bundle {
        Bundle::from_manifest(Path::new("/b"), MANIFEST.as_bytes()).unwrap()
    }

    /// Follows each source from the one before it.
    fn follow(bundle: &Bundle, sources: &[&str], versions: &str) -> Result<(String, PathBuf), ResolveError> {
        let mut at = None;
        for source in sources {
            at = Some(bundle.resolve(at.as_ref(), &source.parse().unwrap(), &versions.parse().unwrap())?);
        }
        let file = at.unwrap().child("main.tf");
        Ok((file.to_string(), file.path()))
    }

    #[test]
    fn a_relative_source_stays_in_its_package() {
        let top = "git::https://example.com/a.git//x/y?ref=v1";
        let expected = ("git::https://example.com/a.git//z/main.tf?ref=v1".into(), "/b/a/z/main.tf".into());
        assert_eq!(follow(&bundle(), &[top, "../../z"], ""), Ok(expected));
        assert!(matches!(follow(&bundle(), &[top, "../../../q"], ""), Err(ResolveError::LeavesPackage { .. })));
    }

    #[test]
    fn a_registry_source_takes_the_newest_allowed_version() {
        let expected = ("registry.terraform.io/acme/q/lab@1.10.0//m/main.tf".into(), "/b/q/new/m/main.tf".into());
        assert_eq!(follow(&bundle(), &["acme/q/lab//m"], "~> 1.2"), Ok(expected));
        assert!(matches!(follow(&bundle(), &["acme/q/lab"], "2.0.0"), Err(ResolveError::NotBundled(_))));
    }

    #[test]
    fn a_working_folder_can_be_left_and_has_installed_modules() {
        let folder = tempfile::tempdir().unwrap();
        let bundle = Bundle::local(folder.path()).unwrap();
        assert_eq!(follow(&bundle, &["./a", "../../m"], "").unwrap().0, "../m/main.tf");
        assert!(matches!(follow(&bundle, &["acme/q/lab"], ""), Err(ResolveError::NotInstalled(_))));

        let installed = folder.path().join(Bundle::INSTALLED);
        fs::create_dir_all(&installed).unwrap();
        fs::write(installed.join(Bundle::MANIFEST), MANIFEST).unwrap();
        let found = follow(&Bundle::local(folder.path()).unwrap(), &["acme/q/lab"], "1.2.0").unwrap();
        assert_eq!(found.1, installed.join("q/old/main.tf"));
    }

    #[test]
    fn a_manifest_cannot_point_outside_its_folder() {
        for local in ["..", "../a", "/a", "", "."] {
            let text = MANIFEST.replace(r#""local": "a""#, &format!(r#""local": "{local}""#));
            assert!(Bundle::from_manifest(Path::new("/b"), text.as_bytes()).is_err(), "{local}");
        }
    }
}
