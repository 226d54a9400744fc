//! `BuildProviderPluginCache`: installs locked providers, several at a time, and streams how each is going.

use futures::StreamExt;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_install::{
    self as install, InstallError, Method, PARALLEL_DOWNLOADS, ProviderInstaller, ProviderSource, Trust,
};
use stackwire_proto::terraform1::dependencies::build_provider_plugin_cache::event::fetch_complete::AuthResult;
use stackwire_proto::terraform1::dependencies::build_provider_plugin_cache::event::{Event as Case, *};
use stackwire_proto::terraform1::dependencies::build_provider_plugin_cache::request::{InstallMethod, install_method};
use stackwire_proto::terraform1::dependencies::build_provider_plugin_cache::{Event, Request};
use stackwire_sources::{Lock, Locks, current_platform};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::delivery::EventStream;
use super::dependencies::platform;
use super::packages::{failed, installer};
use super::{Server, invalid};
use crate::encoding::values::describe_diagnostic;

type Emit<'a> = &'a (dyn Fn(Case) + Sync);

impl Server {
    pub(super) fn build_cache(&self, request: Request) -> Result<EventStream<Event>, Status> {
        let locks = self.handles.get::<Locks>(request.dependency_locks_handle)?;
        let methods = request.installation_methods.into_iter().map(method).collect::<Result<Vec<_>, _>>()?;
        let wanted = request.override_platform;
        let platform = if wanted.is_empty() { current_platform() } else { platform(wanted)? };
        if request.cache_dir.is_empty() {
            return Err(invalid("the request names no `cache_dir`"));
        }
        let network = self.network();
        let stop = self.options().stop;
        let (sender, events) = mpsc::unbounded_channel();
        self.running.spawn(async move {
            let emit = |event| drop(sender.send(Ok(Event { event: Some(event) })));
            let build = async {
                let network = network?;
                install_all(&installer(&network, &methods, &request.cache_dir, platform), &locks, &emit).await;
                Ok(())
            };
            let outcome = tokio::select! {
                outcome = build => outcome,
                () = stop.cancelled() => Err(Diagnostic::error("Stopped", "Not all of the providers are installed.")),
                () = sender.closed() => Ok(()),
            };
            if let Err(error) = outcome {
                emit(Case::Diagnostic(describe_diagnostic(&error)));
            }
        });
        Ok(UnboundedReceiverStream::new(events).boxed())
    }
}

fn method(method: InstallMethod) -> Result<Method, Status> {
    let source = match method.source.ok_or_else(|| invalid("an installation method has no source"))? {
        install_method::Source::Direct(_) => ProviderSource::Direct,
        install_method::Source::LocalMirrorDir(folder) => ProviderSource::Folder(folder.into()),
        install_method::Source::NetworkMirrorUrl(url) => ProviderSource::network_mirror(&url).map_err(invalid)?,
    };
    Method::new(source, &method.include, &method.exclude).map_err(invalid)
}

async fn install_all(installer: &ProviderInstaller<'_>, locks: &Locks, emit: Emit<'_>) {
    emit(Case::Pending(Pending { expected: locks.iter().map(|(provider, _)| any_version(provider)).collect() }));
    let mut jobs = Vec::new();
    for (provider, lock) in locks.iter() {
        jobs.push(async move {
            if let Err(problem) = install_one(installer, provider, lock, emit).await {
                emit(Case::Diagnostic(describe_diagnostic(&failed("install", provider)(problem))));
            }
        });
    }
    futures::stream::iter(jobs).buffer_unordered(PARALLEL_DOWNLOADS).count().await;
}

async fn install_one(
    installer: &ProviderInstaller<'_>,
    provider: &ProviderAddr,
    Lock { version, hashes, .. }: &Lock,
    emit: Emit<'_>,
) -> Result<(), InstallError> {
    let selected = || ProviderVersion { source_addr: provider.to_string(), version: version.to_string() };
    let report = |event| match event {
        install::Event::Warning(text) => {
            emit(Case::QueryWarnings(ProviderWarnings { source_addr: provider.to_string(), warnings: vec![text] }));
        }
        install::Event::Fetching { location } => {
            emit(Case::FetchBegin(FetchBegin { provider_version: Some(selected()), location }));
        }
        install::Event::Installed(trust) => emit(Case::FetchComplete(completion(selected(), trust))),
        _ => {}
    };
    emit(Case::QueryBegin(any_version(provider)));
    if installer.reuse(provider, version, hashes).await?.is_some() {
        emit(Case::QuerySuccess(selected()));
        emit(Case::AlreadyInstalled(selected()));
        return Ok(());
    }
    if !installer.versions(provider, &report).await?.contains(version) {
        return Err(InstallError::VersionGone(Box::new(version.clone())));
    }
    emit(Case::QuerySuccess(selected()));
    installer.fetch(provider, version, hashes, &report).await.map(drop)
}

fn any_version(provider: &ProviderAddr) -> ProviderConstraints {
    ProviderConstraints { source_addr: provider.to_string(), versions: String::new() }
}

/// Of the results that the protocol has, Terraform only ever reports HashiCorp's own signature.
fn completion(selected: ProviderVersion, trust: Trust) -> FetchComplete {
    let (key_id_for_display, is_official) = match trust {
        Trust::Signed { key_id, is_official } => (key_id, is_official),
        Trust::Checksum | Trust::None => Default::default(),
    };
    let auth_result = if is_official { AuthResult::OfficialSigned } else { AuthResult::Unknown }.into();
    FetchComplete { provider_version: Some(selected), auth_result, key_id_for_display }
}
