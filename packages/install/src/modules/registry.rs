//! The module registry protocol.

use serde::Deserialize;
use stackwire_sources::{RegistryPackage, Version};

use super::remote;
use crate::http::Document;
use crate::{InstallError, Network, Report};

#[derive(Deserialize)]
struct Versions {
    modules: Vec<Module>,
}

#[derive(Deserialize)]
struct Module {
    versions: Option<Vec<Release>>,
}

#[derive(Deserialize)]
struct Release {
    version: String,
}

/// OpenTofu's registry gives the download location in the body, where others use a header.
#[derive(Deserialize)]
struct Download {
    location: String,
}

impl Network {
    /// Each version, and how the registry spells it.
    pub async fn module_versions(
        &self,
        package: &RegistryPackage,
        report: Report<'_>,
    ) -> Result<Vec<(Version, String)>, InstallError> {
        let Versions { modules } = self.ask_about_module(package, &["versions"], report).await?.json()?;
        // Any further entries are about the module's dependencies.
        let releases = modules.into_iter().next().and_then(|module| module.versions).unwrap_or_default();
        Ok(releases.into_iter().filter_map(|release| Some((release.version.parse().ok()?, release.version))).collect())
    }

    /// The source address where one version is really kept.
    pub async fn module_source(
        &self,
        package: &RegistryPackage,
        version: &str,
        report: Report<'_>,
    ) -> Result<String, InstallError> {
        let document = self.ask_about_module(package, &[version, "download"], report).await?;
        let location = match remote::source_redirect(&document) {
            Some(location) => location,
            None => document.json::<Download>().map_err(|_| document.invalid("it names no source"))?.location,
        };
        remote::absolute(&document, location)
    }

    async fn ask_about_module(
        &self,
        package: &RegistryPackage,
        steps: &[&str],
        report: Report<'_>,
    ) -> Result<Document, InstallError> {
        let steps = [&[&*package.namespace, &package.name, &package.system], steps].concat();
        self.ask(&package.host, "modules.v1", &steps, report).await
    }
}
