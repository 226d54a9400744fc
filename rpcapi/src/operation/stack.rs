//! A configuration together with the providers that it runs with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use stackwire_addrs::ProviderAddr;
use stackwire_config::Config;
use stackwire_hcl::functions::Files;
use stackwire_proto::terraform1::address;
use stackwire_proto::v1::TypeSchema;
use stackwire_providers::schema::Kind;
use stackwire_providers::{BuiltinFactory, PluginFactory, PluginPackage, ProviderFactory};
use stackwire_sources::{CachedProvider, Locks, ProviderCache, Version};

use crate::encoding::{Provenance, schema};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("version {version} of provider `{provider}` is selected, but is not installed")]
pub struct NotInstalled {
    pub provider: ProviderAddr,
    pub version: Version,
}

/// Cheap to clone. Its operations share what is learnt of each provider, such as its schema.
#[derive(Clone)]
pub struct Stack {
    pub config: Arc<Config>,
    pub(crate) providers: BTreeMap<ProviderAddr, Arc<PluginFactory>>,
    pub(super) provenance: Provenance,
    pub(super) files: Files,
    pub(super) config_dir: PathBuf,
}

impl Stack {
    /// No package is read or checked until it is needed. `work_dir` is where relative paths start.
    pub fn new(
        config: Arc<Config>,
        locks: &Locks,
        cache: &ProviderCache,
        work_dir: PathBuf,
    ) -> Result<Self, NotInstalled> {
        let providers = locks.iter().map(|(provider, lock)| match cache.find(provider, &lock.version) {
            Some(package) => Ok((provider.clone(), plugin(package, lock.hashes.clone()))),
            None => Err(NotInstalled { provider: provider.clone(), version: lock.version.clone() }),
        });
        let providers = providers.collect::<Result<_, _>>()?;
        let provenance = Provenance::new(&config.digest, locks);
        let files = Files::new(&work_dir);
        Ok(Stack { config, providers, provenance, files: files.clone(), config_dir: work_dir }.with_files(files))
    }

    /// The same stack with other files, such as those of a copy of its folder. Providers run in their base directory.
    pub fn with_files(&self, files: Files) -> Self {
        let providers = self.providers.iter().map(|(addr, it)| (addr.clone(), it.in_folder(files.base_dir()).into()));
        Stack { providers: providers.collect(), files, ..self.clone() }
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Ends the processes that were started only for their schemas.
    pub async fn release(&self) {
        futures::future::join_all(self.providers.values().map(|provider| provider.release())).await;
    }

    /// The schema of a resource type, a data source or an action type. Its provider is asked only once.
    pub async fn type_schema(&self, provider_addr: &str, kind: address::Kind, type_name: &str) -> Option<TypeSchema> {
        let provider: ProviderAddr = provider_addr.parse().ok()?;
        let schemas = match provider.is_built_in() {
            true => BuiltinFactory::new(self.files.base_dir()).schema().await,
            false => self.providers.get(&provider)?.schema().await,
        };
        let of_provider = match kind {
            address::Kind::Data => Kind::Data,
            address::Kind::Action => Kind::Action,
            _ => Kind::Managed,
        };
        let schema = schemas.ok()?.get(of_provider, type_name).ok()?.clone();
        Some(TypeSchema {
            provider_addr: provider_addr.to_owned(),
            kind: kind.into(),
            r#type: type_name.to_owned(),
            schema: Some(schema::outline(&schema.block)),
            version: schema.version,
        })
    }

    /// Whether it runs any program that could write a file during a plan.
    pub fn has_plugins(&self) -> bool {
        !self.providers.is_empty()
    }

    /// What a plan made now would be sealed with.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }
}

/// Runs a package only if its checksum is among `hashes`, or those are none.
pub fn plugin(package: CachedProvider, hashes: Vec<String>) -> Arc<PluginFactory> {
    Arc::new(PluginFactory::new(PluginPackage {
        address: package.addr.clone(),
        version: package.version.to_string(),
        path: package.folder.clone(),
        verify: Box::new(move || {
            let refusal = |problem| format!("Provider `{}` is not run: {problem}.", package.addr);
            package.verify(&hashes).map_err(refusal)
        }),
    }))
}
