//! The Packages service. A mistake in one of its requests is a diagnostic, as in Terraform.

use std::fmt::Display;
use std::path::Path;

use parking_lot::Mutex;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_install::{Event, Method, Network, ProviderInstaller, ProviderSource, Settings};
use stackwire_proto::terraform1::packages::packages_server::Packages;
use stackwire_proto::terraform1::packages::*;
use stackwire_proto::terraform1::{self, ProviderPackage};
use stackwire_sources::{RegistryPackage, SourceAddr, Version, current_platform};
use tonic::{Request, Response};

use super::dependencies::platform;
use super::{Reply, Server};
use crate::encoding::values::describe_diagnostic;

#[tonic::async_trait]
impl Packages for Server {
    async fn provider_package_versions(
        &self,
        request: Request<provider_package_versions::Request>,
    ) -> Reply<provider_package_versions::Response> {
        let source = request.into_inner().source_addr;
        let warnings = Mutex::new(Vec::new());
        let list = async {
            let provider = source.parse().map_err(bad_request)?;
            let network = self.network()?;
            let report = |event| {
                if let Event::Warning(text) = event {
                    warnings.lock().push(describe_diagnostic(&Diagnostic::warning("The registry warns", text)));
                }
            };
            let direct = [ProviderSource::Direct.into()];
            let installer = installer(&network, &direct, "", current_platform());
            installer.versions(&provider, &report).await.map_err(failed("list the versions of", &provider))
        };
        let (versions, mut diagnostics) = split(list.await);
        diagnostics.extend(warnings.into_inner());
        let versions = versions.iter().map(Version::to_string).collect();
        Ok(Response::new(provider_package_versions::Response { versions, diagnostics }))
    }

    async fn fetch_provider_package(
        &self,
        request: Request<fetch_provider_package::Request>,
    ) -> Reply<fetch_provider_package::Response> {
        let request = request.into_inner();
        let fetch_all = async {
            let provider: ProviderAddr = request.source_addr.parse().map_err(bad_request)?;
            let version: Version = request.version.parse().map_err(bad_request)?;
            let folder = folder(&request.cache_dir)?;
            let network = self.network()?;
            let direct = [ProviderSource::Direct.into()];
            let mut results = Vec::new();
            for name in &request.platforms {
                let fetch = async {
                    let platform = platform(name.clone()).map_err(|status| bad_request(status.message()))?;
                    let installer = installer(&network, &direct, folder, platform);
                    let hashes = installer.fetch(&provider, &version, &request.hashes, &|_| {}).await;
                    let hashes = hashes.map_err(failed("install", &provider))?;
                    Ok(Some(ProviderPackage {
                        source_addr: provider.to_string(),
                        version: version.to_string(),
                        hashes,
                    }))
                };
                let (provider, diagnostics) = split(fetch.await);
                results.push(fetch_provider_package::PlatformResult { provider, diagnostics });
            }
            Ok(results)
        };
        let (results, diagnostics) = split(fetch_all.await);
        Ok(Response::new(fetch_provider_package::Response { results, diagnostics }))
    }

    async fn module_package_versions(
        &self,
        request: Request<module_package_versions::Request>,
    ) -> Reply<module_package_versions::Response> {
        let list = async {
            let package = registry_package(&request.get_ref().source_addr)?;
            let network = self.network()?;
            network.module_versions(&package, &|_| {}).await.map_err(failed("list the versions of", &package))
        };
        let (versions, diagnostics) = split(list.await);
        let versions = versions.into_iter().map(|(_, spelling)| spelling).collect();
        Ok(Response::new(module_package_versions::Response { versions, diagnostics }))
    }

    async fn module_package_source_addr(
        &self,
        request: Request<module_package_source_addr::Request>,
    ) -> Reply<module_package_source_addr::Response> {
        let request = request.into_inner();
        let find = async {
            let package = registry_package(&request.source_addr)?;
            let network = self.network()?;
            network.module_source(&package, &request.version, &|_| {}).await.map_err(failed("locate", &package))
        };
        let (url, diagnostics) = split(find.await);
        Ok(Response::new(module_package_source_addr::Response { url, diagnostics }))
    }

    async fn fetch_module_package(
        &self,
        request: Request<fetch_module_package::Request>,
    ) -> Reply<fetch_module_package::Response> {
        let request = request.into_inner();
        let fetch = async {
            let SourceAddr::Remote { package, subfolder } = request.url.parse().map_err(bad_request)? else {
                return Err(bad_request("the address is not that of a repository or an archive"));
            };
            let folder = Path::new(folder(&request.cache_dir)?);
            let network = self.network()?;
            network
                .fetch_module(&package, &subfolder, None, folder, &|_| {})
                .await
                .map_err(failed("install", &package.url()))
        };
        let ((), diagnostics) = split(fetch.await.map(drop));
        Ok(Response::new(fetch_module_package::Response { diagnostics }))
    }
}

impl Server {
    /// The handshake's tokens win over those of the environment and the CLI configuration.
    pub(super) fn network(&self) -> Result<Network, Diagnostic> {
        let mut diagnostics = Diagnostics::new();
        let mut settings = Settings::load(&mut diagnostics);
        if let Some(error) = diagnostics.into_iter().find(Diagnostic::is_error) {
            return Err(error);
        }
        let config = self.client.get().and_then(|client| client.config.as_ref());
        for (host, credential) in config.iter().flat_map(|config| &config.credentials) {
            settings.set_token(host, &credential.token);
        }
        Ok(Network::new(&settings))
    }
}

/// The client's folder gets whole packages, and no links into a shared cache, since it may be moved elsewhere.
pub(super) fn installer<'a>(
    network: &'a Network,
    methods: &'a [Method],
    folder: &str,
    platform: String,
) -> ProviderInstaller<'a> {
    ProviderInstaller { network, methods, folder: folder.into(), shared: None, platform }
}

pub(super) fn failed<'a, E: Display>(verb: &'a str, package: &'a (dyn Display + Sync)) -> impl Fn(E) -> Diagnostic {
    move |problem| Diagnostic::error(format!("Cannot {verb} `{package}`"), format!("That failed: {problem}."))
}

fn bad_request(problem: impl Display) -> Diagnostic {
    Diagnostic::error("Invalid request", format!("It cannot be used: {problem}."))
}

fn folder(path: &str) -> Result<&str, Diagnostic> {
    Some(path).filter(|path| !path.is_empty()).ok_or_else(|| bad_request("it names no `cache_dir`"))
}

fn registry_package(source: &str) -> Result<RegistryPackage, Diagnostic> {
    match source.parse().map_err(bad_request)? {
        SourceAddr::Registry { package, .. } => Ok(package),
        _ => Err(bad_request("the address is not that of a module in a registry")),
    }
}

fn split<T: Default>(outcome: Result<T, Diagnostic>) -> (T, Vec<terraform1::Diagnostic>) {
    outcome.map_or_else(|error| (T::default(), vec![describe_diagnostic(&error)]), |answer| (answer, Vec::new()))
}
