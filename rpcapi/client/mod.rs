//! A client of the `stackwire.v1.Runs` service, in this process or on a server.
//!
//! ```no_run
//! use futures::TryStreamExt;
//! use stackwire::client::{Client, LocalOptions};
//! use stackwire::proto::v1::{StartRunsRequest, WatchRunRequest};
//!
//! # async fn example() -> Result<(), stackwire::client::Error> {
//! let folder = std::path::Path::new("examples/hello");
//! let client = Client::local(LocalOptions::new(folder))?;
//! let request = StartRunsRequest {
//!     stack: client.stack_name(folder).await?,
//!     origin: client.origin(folder).await?,
//!     configuration: Some(client.configuration(folder).await?),
//!     plan_only: true,
//!     ..Default::default()
//! };
//! for run in client.start_runs(request).await?.runs {
//!     let mut events = client.watch(WatchRunRequest { run: run.id, ..Default::default() });
//!     while let Some(event) = events.try_next().await? {
//!         println!("{event:?}");
//!     }
//! }
//! client.close().await;
//! # Ok(())
//! # }
//! ```

mod error;
mod transport;
mod upload;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::stream::BoxStream;
use tonic::Streaming;

pub use self::error::Error;
use self::transport::Stub;
use crate::checkout::{Checkout, Choice};
use crate::proto::terraform1::stacks::applied_change::RawChange;
use crate::proto::v1::*;
use crate::runs::{self, Role, Service};

/// What to give Tokio's `Builder::thread_stack_size` for a runtime that [runs stacks](Client::local).
pub const THREAD_STACK_SIZE: usize = stackwire_lang::syntax::STACK_SIZE;

/// How to run stacks in this process.
#[derive(Clone)]
#[non_exhaustive]
pub struct LocalOptions {
    /// The folder that holds `.stackwire/`, and that a relative `store` starts from.
    pub directory: PathBuf,
    /// Where state is kept instead of in `.stackwire/`: a folder, a SQLite file or a URL.
    pub store: Option<String>,
    /// Unpacked provider mirrors.
    pub plugin_dirs: Vec<PathBuf>,
}

impl LocalOptions {
    /// State in the folder's `.stackwire/`, and no mirrors.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), store: None, plugin_dirs: Vec::new() }
    }
}

/// How to reach a `stackwire serve`.
#[derive(Clone)]
#[non_exhaustive]
pub struct RemoteOptions {
    /// `https://HOST:PORT`, or `http://` for a loopback address.
    pub url: String,
    /// An operator's or a viewer's.
    pub token: String,
    /// Certificates in PEM form to trust instead of the system's.
    pub ca_certificate: Option<Vec<u8>>,
}

impl RemoteOptions {
    /// Trusts the system's certificates.
    pub fn new(url: impl Into<String>, token: impl Into<String>) -> Self {
        Self { url: url.into(), token: token.into(), ca_certificate: None }
    }
}

/// A handle on the service, cheap to clone. Its methods are the calls of `runs.proto`, which documents them, and need a Tokio runtime.
#[derive(Clone)]
pub struct Client {
    stub: Stub,
    local: Option<Service>,
    address: Arc<str>,
}

macro_rules! unary_calls {
    ($($(#[$doc:meta])* $name:ident($request:ty) -> $response:ty;)*) => {$(
        $(#[$doc])*
        pub async fn $name(&self, request: $request) -> Result<$response, Error> {
            Ok(self.stub.clone().$name(request).await?.into_inner())
        }
    )*};
}

impl Client {
    /// Runs stacks in this process. The store is opened by the first call that needs it. End with [`Self::close`].
    ///
    /// Runs execute on the caller's runtime. Configurations nested as deeply as is allowed need its threads to have
    /// stacks of [`THREAD_STACK_SIZE`].
    pub fn local(options: LocalOptions) -> Result<Self, Error> {
        Ok(Self::in_process(Service::new(runs::Options::local(options)?), Role::Owner))
    }

    /// Connects to a server, and checks that it takes the token.
    pub async fn connect(options: RemoteOptions) -> Result<Self, Error> {
        let address = transport::without_credentials(&options.url).into();
        let client = Self { stub: transport::remote(&options)?, local: None, address };
        client.get_server().await?;
        Ok(client)
    }

    #[doc(hidden)]
    pub fn in_process(service: Service, role: Role) -> Self {
        let address = service.store_location().to_string().into();
        Self { stub: transport::in_process(service.clone(), role), local: Some(service), address }
    }

    #[doc(hidden)]
    pub fn service(&self) -> Option<&Service> {
        self.local.as_ref()
    }

    /// Stops the runs of this process gracefully, and waits until all is stored. Runs on a server go on.
    pub async fn close(&self) {
        if let Some(service) = &self.local {
            service.close().await;
        }
    }

    /// The stack in a folder: the folder itself in this process, or else its files and those of its local sources.
    pub async fn configuration(&self, directory: &Path) -> Result<Configuration, Error> {
        let directory = canonical(directory)?;
        let source = if self.local.is_some() {
            configuration::Source::Directory(upload::text_of(&directory)?.to_owned())
        } else {
            let limit = self.get_server().await?.max_upload_bytes;
            configuration::Source::Upload(runs::blocking(move || upload::gather(&directory, limit)).await??)
        };
        Ok(Configuration { source: Some(source) })
    }

    /// The name that the stack in a folder goes by: the one in its `stackwire.hcl`, the one that its state is kept
    /// under, or else the folder's. Fails if that is in doubt, as in a folder that was copied with its state.
    pub async fn stack_name(&self, directory: &Path) -> Result<String, Error> {
        Ok(Checkout::open(self, directory, Choice::of_program()).await?.stack().to_owned())
    }

    /// Where the stack in a folder comes from. With it in its requests, a program cannot take the state of another
    /// stack of the same name. Absent if the store is the folder's own.
    pub async fn origin(&self, directory: &Path) -> Result<Option<Origin>, Error> {
        Ok(Checkout::open(self, directory, Choice::of_program()).await?.origin())
    }

    /// The server's URL, or the store's path or URL, without credentials.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Says what the server is, and what this client may do.
    pub async fn get_server(&self) -> Result<Server, Error> {
        Ok(self.stub.clone().get_server(GetServerRequest {}).await?.into_inner())
    }

    unary_calls! {
        /// Checks a configuration.
        validate(ValidateRequest) -> ValidateResponse;
        /// Starts one run for each chosen deployment.
        start_runs(StartRunsRequest) -> StartRunsResponse;
        /// Lets a waiting run apply its plan.
        approve_run(ApproveRunRequest) -> Run;
        /// Asks a run to stop.
        cancel_run(CancelRunRequest) -> Run;
        /// Reads one run.
        get_run(GetRunRequest) -> Run;
        /// Lists runs, newest first.
        list_runs(ListRunsRequest) -> ListRunsResponse;
        /// Lists stacks with their deployments.
        list_stacks(ListStacksRequest) -> ListStacksResponse;
        /// Binds a stack to another origin.
        rebind_stack(RebindStackRequest) -> RebindStackResponse;
        /// Gives a deployment another name.
        rename_deployment(RenameDeploymentRequest) -> RenameDeploymentResponse;
        /// Deletes a deployment that holds no objects.
        delete_deployment(DeleteDeploymentRequest) -> DeleteDeploymentResponse;
        /// Reads a deployment's outputs.
        get_outputs(GetOutputsRequest) -> GetOutputsResponse;
        /// Reads what a stack publishes, and who uses it.
        get_published_outputs(GetPublishedOutputsRequest) -> GetPublishedOutputsResponse;
        /// Lists the kept versions of a deployment's state.
        list_state_versions(ListStateVersionsRequest) -> ListStateVersionsResponse;
        /// Changes state without touching real objects.
        edit_state(EditStateRequest) -> EditStateResponse;
    }

    /// Streams a run's events to its last, each once and in order. When the connection is lost it resumes by itself,
    /// and fails only after five minutes without one.
    pub fn watch(&self, request: WatchRunRequest) -> BoxStream<'static, Result<Event, Error>> {
        Box::pin(watch::resuming(self.clone(), request))
    }

    /// Reads what a deployment's state holds, gathered into one message.
    pub async fn read_state(&self, request: ReadStateRequest) -> Result<ReadStateResponse, Error> {
        let parts = self.stub.clone().read_state(request).await?.into_inner();
        gather(parts, |whole, part| {
            whole.components.extend(part.components);
            whole.objects.extend(part.objects);
            whole.notes.extend(part.notes);
        })
        .await
    }

    /// Reads a deployment's raw state, gathered into one message.
    pub async fn export_state(&self, request: ExportStateRequest) -> Result<ExportStateResponse, Error> {
        let parts = self.stub.clone().export_state(request).await?.into_inner();
        gather(parts, |whole, part| whole.raw.extend(part.raw)).await
    }

    /// Replaces a deployment's state with raw state.
    pub async fn import_state(&self, target: StateTarget, raw: Vec<RawChange>) -> Result<EditStateResponse, Error> {
        self.import_state_with_files(target, raw, Vec::new()).await
    }

    /// The same, with the stack's deployment files, which give the published values that the state does not hold.
    pub async fn import_state_with_files(
        &self,
        target: StateTarget,
        raw: Vec<RawChange>,
        deployment_files: Vec<File>,
    ) -> Result<EditStateResponse, Error> {
        let mut parts = vec![ImportStateRequest { target: Some(target), deployment_files, ..Default::default() }];
        parts.extend(runs::in_batches(raw).into_iter().map(|raw| ImportStateRequest { raw, ..Default::default() }));
        parts.push(ImportStateRequest { last: true, ..Default::default() });
        Ok(self.stub.clone().import_state(tokio_stream::iter(parts)).await?.into_inner())
    }
}

async fn gather<T: Default>(mut parts: Streaming<T>, add: impl Fn(&mut T, T)) -> Result<T, Error> {
    let mut whole = parts.message().await?.unwrap_or_default();
    while let Some(part) = parts.message().await? {
        add(&mut whole, part);
    }
    Ok(whole)
}

pub(crate) fn canonical(directory: &Path) -> Result<PathBuf, Error> {
    directory.canonicalize().map_err(Error::unreadable(directory))
}
