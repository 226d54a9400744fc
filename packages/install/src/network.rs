//! Finds the services of a registry's host.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use reqwest::Url;
use stackwire_sources::source::DEFAULT_HOST;
use tokio::sync::OnceCell;

use super::credentials::Credentials;
use super::http::{Access, Document, Http, below};
use super::settings::{Services, Settings, normal_host};
use super::{InstallError, Report, registry_host};

/// The connections, tokens and discovered services that all downloads share.
pub struct Network {
    pub(super) http: Http,
    services: Mutex<HashMap<String, Arc<OnceCell<Services>>>>,
    substitute: Option<String>,
    has_asked_default: AtomicBool,
}

impl Network {
    pub fn new(settings: &Settings) -> Self {
        let configured = settings.services.iter().map(|(host, them)| (host.clone(), Arc::new(them.clone().into())));
        Network {
            http: Http::new(Credentials::new(settings)),
            services: Mutex::new(configured.collect()),
            substitute: settings.registry.as_deref().map(registry_host).filter(|host| host != DEFAULT_HOST),
            has_asked_default: AtomicBool::new(false),
        }
    }

    /// The host that answers in place of `host`, if another does.
    pub(super) fn substitute_for(&self, host: &str) -> Option<&str> {
        if host == DEFAULT_HOST { self.substitute.as_deref() } else { None }
    }

    /// Whether the default registry, or its substitute, has been asked for anything.
    pub fn has_asked_default(&self) -> bool {
        self.has_asked_default.load(Ordering::Relaxed)
    }

    /// Gets what is at `steps` in a registry's service, such as `providers.v1`.
    pub(super) async fn ask(
        &self,
        host: &str,
        name: &str,
        steps: &[&str],
        report: Report<'_>,
    ) -> Result<Document, InstallError> {
        self.has_asked_default.fetch_or(host == DEFAULT_HOST, Ordering::Relaxed);
        let host = self.substitute_for(host).unwrap_or(host);
        let host = normal_host(host).ok_or_else(|| InstallError::Unusable(format!("`{host}` is not a host name")))?;
        let cell =
            self.services.lock().unwrap_or_else(PoisonError::into_inner).entry(host.clone()).or_default().clone();
        let services = cell.get_or_try_init(|| self.discover(&host, report)).await?;
        let missing = || InstallError::Unusable(format!("the host {host} does not offer the service `{name}`"));
        let url = below(services.get(name).ok_or_else(missing)?, steps.iter().copied());
        self.http.get(&url, Access::Service(&host), report).await
    }

    async fn discover(&self, host: &str, report: Report<'_>) -> Result<Services, InstallError> {
        let url = format!("https://{host}/.well-known/terraform.json");
        let url = Url::parse(&url).map_err(|problem| InstallError::Request { url, problem: problem.to_string() })?;
        let document = match self.http.get(&url, Access::Service(host), report).await {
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
