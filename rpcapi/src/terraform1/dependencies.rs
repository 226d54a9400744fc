//! The Dependencies service.

use std::path::PathBuf;
use std::sync::Arc;

use crate::threads::spawn_blocking;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_proto::terraform1::dependencies::dependencies_server::Dependencies;
use stackwire_proto::terraform1::dependencies::*;
use stackwire_proto::terraform1::{self, ProviderPackage, SourceAddress};
use stackwire_providers::{BuiltinFactory, ProviderFactory};
use stackwire_sources::{Bundle, Constraints, Location, Lock, Locks, ProviderCache, SourceAddr};
use tonic::{Request, Response, Status};

use super::delivery::EventStream;
use super::{Reply, Server, internal, invalid};
use crate::encoding::schema;
use crate::encoding::values::describe_diagnostic;
use crate::operation;

#[tonic::async_trait]
impl Dependencies for Server {
    async fn open_source_bundle(
        &self,
        request: Request<open_source_bundle::Request>,
    ) -> Reply<open_source_bundle::Response> {
        let folder = PathBuf::from(request.into_inner().local_path);
        let bundle = Bundle::open(&folder).map_err(|problem| Status::unknown(problem.to_string()))?;
        Ok(Response::new(open_source_bundle::Response { source_bundle_handle: self.handles.open(bundle, None) }))
    }

    async fn close_source_bundle(
        &self,
        request: Request<close_source_bundle::Request>,
    ) -> Reply<close_source_bundle::Response> {
        self.handles.close::<Bundle>(request.get_ref().source_bundle_handle)?;
        Ok(Response::new(close_source_bundle::Response {}))
    }

    async fn open_dependency_lock_file(
        &self,
        request: Request<open_dependency_lock_file::Request>,
    ) -> Reply<open_dependency_lock_file::Response> {
        let request = request.into_inner();
        let read = |_: &Bundle, file: &Location, diagnostics: &mut Diagnostics| Locks::read(file, diagnostics);
        let (locks, diagnostics) = self.load(request.source_bundle_handle, request.source_address, read).await?;
        let dependency_locks_handle = locks.map_or(0, |locks| self.handles.open(locks, None));
        Ok(Response::new(open_dependency_lock_file::Response { dependency_locks_handle, diagnostics }))
    }

    async fn create_dependency_locks(
        &self,
        request: Request<create_dependency_locks::Request>,
    ) -> Reply<create_dependency_locks::Response> {
        let mut locks = Locks::default();
        for ProviderPackage { source_addr, version, hashes } in request.into_inner().provider_selections {
            let lock = Lock { version: version.parse().map_err(invalid)?, constraints: Constraints::default(), hashes };
            locks.insert(source_addr.parse().map_err(invalid)?, lock).map_err(invalid)?;
        }
        Ok(Response::new(create_dependency_locks::Response { dependency_locks_handle: self.handles.open(locks, None) }))
    }

    async fn close_dependency_locks(
        &self,
        request: Request<close_dependency_locks::Request>,
    ) -> Reply<close_dependency_locks::Response> {
        self.handles.close::<Locks>(request.get_ref().dependency_locks_handle)?;
        Ok(Response::new(close_dependency_locks::Response {}))
    }

    async fn get_locked_provider_dependencies(
        &self,
        request: Request<get_locked_provider_dependencies::Request>,
    ) -> Reply<get_locked_provider_dependencies::Response> {
        let locks = self.handles.get::<Locks>(request.get_ref().dependency_locks_handle)?;
        let selected = locks.iter().map(|(provider, lock)| ProviderPackage {
            source_addr: provider.to_string(),
            version: lock.version.to_string(),
            hashes: lock.hashes.clone(),
        });
        Ok(Response::new(get_locked_provider_dependencies::Response { selected_providers: selected.collect() }))
    }

    type BuildProviderPluginCacheStream = EventStream<build_provider_plugin_cache::Event>;

    async fn build_provider_plugin_cache(
        &self,
        request: Request<build_provider_plugin_cache::Request>,
    ) -> Reply<Self::BuildProviderPluginCacheStream> {
        self.build_cache(request.into_inner()).map(Response::new)
    }

    async fn open_provider_plugin_cache(
        &self,
        request: Request<open_provider_plugin_cache::Request>,
    ) -> Reply<open_provider_plugin_cache::Response> {
        let open_provider_plugin_cache::Request { cache_dir, override_platform } = request.into_inner();
        let cache = ProviderCache::new([cache_dir.into()]);
        let cache = if override_platform.is_empty() { cache } else { cache.for_platform(platform(override_platform)?) };
        Ok(Response::new(open_provider_plugin_cache::Response {
            provider_cache_handle: self.handles.open(cache, None),
        }))
    }

    async fn close_provider_plugin_cache(
        &self,
        request: Request<close_provider_plugin_cache::Request>,
    ) -> Reply<close_provider_plugin_cache::Response> {
        self.handles.close::<ProviderCache>(request.get_ref().provider_cache_handle)?;
        Ok(Response::new(close_provider_plugin_cache::Response {}))
    }

    async fn get_cached_providers(
        &self,
        request: Request<get_cached_providers::Request>,
    ) -> Reply<get_cached_providers::Response> {
        let cache = self.handles.get::<ProviderCache>(request.get_ref().provider_cache_handle)?;
        let list = move || {
            let packages = cache.all().into_iter().map(|package| ProviderPackage {
                source_addr: package.addr.to_string(),
                version: package.version.to_string(),
                hashes: package.checksum().into_iter().collect(),
            });
            packages.collect()
        };
        Ok(Response::new(get_cached_providers::Response {
            available_providers: spawn_blocking(list).await.map_err(internal)?,
        }))
    }

    async fn get_built_in_providers(
        &self,
        _: Request<get_built_in_providers::Request>,
    ) -> Reply<get_built_in_providers::Response> {
        let package = ProviderPackage { source_addr: ProviderAddr::built_in().to_string(), ..Default::default() };
        Ok(Response::new(get_built_in_providers::Response { available_providers: vec![package] }))
    }

    async fn get_provider_schema(
        &self,
        request: Request<get_provider_schema::Request>,
    ) -> Reply<get_provider_schema::Response> {
        let factory = self.factory(request.into_inner())?;
        let found = factory.schema().await;
        factory.release().await;
        let described = spawn_blocking(move || schema::describe(&*found?)).await.map_err(internal)?;
        let schema = described.map_err(|problem| Status::internal(problem.to_string()))?;
        Ok(Response::new(get_provider_schema::Response { schema: Some(schema) }))
    }
}

impl Server {
    /// Reads something from the place in a bundle that a request names.
    pub(super) async fn load<T: Send + 'static>(
        &self,
        bundle: i64,
        address: Option<SourceAddress>,
        read: impl FnOnce(&Bundle, &Location, &mut Diagnostics) -> Option<T> + Send + 'static,
    ) -> Result<(Option<T>, Vec<terraform1::Diagnostic>), Status> {
        let bundle = self.handles.get::<Bundle>(bundle)?;
        let address = address.ok_or_else(|| invalid("the request has no source address"))?;
        let source: SourceAddr = address.source.parse().map_err(invalid)?;
        let versions: Constraints = address.versions.parse().map_err(invalid)?;
        spawn_blocking(move || {
            let mut diagnostics = Diagnostics::new();
            let place = bundle.resolve(None, &source, &versions).map_err(|problem| {
                Diagnostic::error("Cannot find the source", format!("It cannot be opened: {problem}."))
            });
            let thing = diagnostics.report(place).and_then(|place| read(&bundle, &place, &mut diagnostics));
            (thing, diagnostics.iter().map(describe_diagnostic).collect())
        })
        .await
        .map_err(internal)
    }

    /// The statuses are Terraform's.
    fn factory(&self, request: get_provider_schema::Request) -> Result<Arc<dyn ProviderFactory>, Status> {
        let provider: ProviderAddr = request.provider_addr.parse().map_err(invalid)?;
        let version = if request.provider_version.is_empty() { None } else { Some(request.provider_version.parse()) };
        let version = version.transpose().map_err(invalid)?;
        let missing = || Status::internal(format!("provider `{provider}` is not available in that version"));
        if !provider.is_built_in() {
            let cache = self.handles.get::<ProviderCache>(request.provider_cache_handle)?;
            let package = version.and_then(|version| cache.find(&provider, &version)).ok_or_else(missing)?;
            Ok(operation::plugin(package, Vec::new()))
        } else if version.is_some() {
            Err(invalid("a built-in provider has no version"))
        } else if provider == ProviderAddr::built_in() {
            Ok(Arc::new(BuiltinFactory::default()))
        } else {
            Err(missing())
        }
    }
}

pub(super) fn platform(text: String) -> Result<String, Status> {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match text.split_once('_') {
        Some((system, processor)) if is_word(system) && is_word(processor) => Ok(text),
        _ => Err(invalid(format_args!("`{text}` is not a platform; one looks like `linux_amd64`"))),
    }
}
