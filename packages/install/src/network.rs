//! Finds the services of a registry's host.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use reqwest::Url;
use stackwire_sources::source::DEFAULT_HOST;
use tokio::sync::OnceCell;

use super::http::{Access, Http};
use super::settings::{Services, Settings, normal_host};
use super::{InstallError, Report};

const OPENTOFU_HOST: &str = "registry.opentofu.org";

/// The connections, tokens and discovered services that all downloads share.
pub struct Network {
    pub(super) http: Http,
    services: Mutex<HashMap<String, Arc<OnceCell<Services>>>>,
    substitute: Option<String>,
}

impl Network {
    pub fn new(settings: &Settings) -> Self {
        let configured = settings.services.iter().map(|(host, them)| (host.clone(), Arc::new(them.clone().into())));
        Network {
            http: Http::new(settings.tokens.clone()),
            services: Mutex::new(configured.collect()),
            substitute: settings.registry.as_deref().and_then(substitute),
        }
    }

    /// The host that answers in place of `host`, if another does.
    pub(super) fn substitute_for(&self, host: &str) -> Option<&str> {
        if host == DEFAULT_HOST { self.substitute.as_deref() } else { None }
    }

    /// The base URL of a service, such as `providers.v1`.
    pub(super) async fn service(&self, host: &str, name: &str, report: Report<'_>) -> Result<Url, InstallError> {
        let host = self.substitute_for(host).unwrap_or(host);
        let host = normal_host(host).ok_or_else(|| InstallError::Unusable(format!("`{host}` is not a host name")))?;
        let cell =
            self.services.lock().unwrap_or_else(PoisonError::into_inner).entry(host.clone()).or_default().clone();
        let services = cell.get_or_try_init(|| self.discover(&host, report)).await?;
        let missing = || InstallError::Unusable(format!("the host {host} does not offer the service `{name}`"));
        services.get(name).cloned().ok_or_else(missing)
    }

    async fn discover(&self, host: &str, report: Report<'_>) -> Result<Services, InstallError> {
        let url = format!("https://{host}/.well-known/terraform.json");
        let url = Url::parse(&url).map_err(|problem| InstallError::Request { url, problem: problem.to_string() })?;
        let document = match self.http.get(&url, Access::WithToken, report).await {
            Err(InstallError::NotFound { .. }) => return Ok(Services::new()),
            other => other?,
        };
        let listed: BTreeMap<String, serde_json::Value> = document.json()?;
        Ok(listed
            .into_iter()
            .filter_map(|(name, target)| Some((name, document.link(target.as_str()?).ok()?)))
            .collect())
    }
}

fn substitute(registry: &str) -> Option<String> {
    let host = if registry == "opentofu" { OPENTOFU_HOST } else { registry };
    if normal_host(host).as_deref() != Some(DEFAULT_HOST) { Some(host.to_owned()) } else { None }
}
