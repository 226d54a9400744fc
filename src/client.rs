//! A client of the `stackwire.v1.Runs` service, in this process or on a server.
//!
//! ```no_run
//! use futures::TryStreamExt;
//! use stackwire::client::{Client, LocalOptions};
//! use stackwire::proto::v1::{StartRunsRequest, WatchRunRequest};
//!
//! # #[cfg(feature = "full")]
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

#[cfg(feature = "full")]
use std::path::Path;

use futures::stream::BoxStream;
#[cfg(not(feature = "full"))]
use stackwire_client::Client as Connection;
pub use stackwire_client::{Error, ErrorKind, RemoteOptions};
#[cfg(feature = "full")]
pub use stackwire_local::LocalOptions;
#[cfg(feature = "full")]
use stackwire_local::{Checkout, Connection, StateSelection};

use crate::proto::terraform1::stacks::applied_change::RawChange;
use crate::proto::v1::*;

/// What to give Tokio's `Builder::thread_stack_size` for a runtime on which `Client::local` is used.
pub const THREAD_STACK_SIZE: usize = stackwire_common::limits::PLAIN_STACK_SIZE;

/// A handle on the service, cheap to clone. Its methods are the calls of `runs.proto`, which documents them, and need a
/// Tokio runtime. A request with a `request_id` is repeated when the connection is lost, for up to five minutes.
#[derive(Clone)]
pub struct Client(Connection);

macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident($request:ty) -> $response:ty;)*) => {$(
        $(#[$doc])*
        pub async fn $name(&self, request: $request) -> Result<$response, Error> {
            self.0.$name(request).await
        }
    )*};
}

#[cfg(feature = "full")]
impl Client {
    /// Runs stacks in this process. The store is opened by the first call that needs it. End with [`Self::close`].
    ///
    /// Runs evaluate on threads of their own. Values nested as deeply as is allowed need the caller's threads to have
    /// stacks of [`THREAD_STACK_SIZE`].
    pub fn local(options: LocalOptions) -> Result<Self, Error> {
        Connection::local(options).map(Self)
    }

    /// The stack in a folder: the folder itself in this process, or else its files and those of its local sources.
    pub async fn configuration(&self, directory: &Path) -> Result<Configuration, Error> {
        Ok(self.0.configuration(directory).await?)
    }

    /// The name that the stack in a folder goes by: the one in its `stackwire.hcl`, the one that its state is kept
    /// under, or else the folder's. Fails if that is in doubt, as in a folder that was copied with its state.
    pub async fn stack_name(&self, directory: &Path) -> Result<String, Error> {
        Ok(Checkout::open(&self.0, directory, StateSelection::for_library()).await?.stack().to_owned())
    }

    /// Where the stack in a folder comes from. With it in its requests, a program cannot take the state of another
    /// stack of the same name. Absent if the store is the folder's own.
    pub async fn origin(&self, directory: &Path) -> Result<Option<Origin>, Error> {
        Ok(Checkout::open(&self.0, directory, StateSelection::for_library()).await?.origin())
    }

    /// The git commit that a folder is checked out from. Absent outside a repository, or if git cannot read it.
    pub async fn revision(&self, directory: &Path) -> Option<Revision> {
        stackwire_local::revision(directory).await
    }
}

impl Client {
    /// Connects to a server, and checks that it takes the token.
    pub async fn connect(options: RemoteOptions) -> Result<Self, Error> {
        #[allow(clippy::useless_conversion, reason = "the two types differ only with the feature `full`")]
        stackwire_client::Client::connect(options).await.map(Connection::from).map(Self)
    }

    /// Stops the runs of this process gracefully, and waits until all is stored. Runs on a server go on.
    pub async fn close(&self) {
        #[cfg(feature = "full")]
        self.0.close().await;
    }

    /// The server's URL, or the store's path or URL, without credentials.
    pub fn address(&self) -> &str {
        self.0.address()
    }

    /// Says what the server is, and what this client may do.
    pub async fn get_server(&self) -> Result<Server, Error> {
        self.0.get_server().await
    }

    calls! {
        /// Checks a configuration.
        validate(ValidateRequest) -> ValidateResponse;
        /// Starts one run for each chosen deployment.
        start_runs(StartRunsRequest) -> StartRunsResponse;
        /// Lets a waiting run apply its plan.
        approve_run(ApproveRunRequest) -> Run;
        /// Refuses the plan of a round that waits.
        reject_run(RejectRunRequest) -> Run;
        /// Asks a run to stop.
        cancel_run(CancelRunRequest) -> Run;
        /// Reads one run.
        get_run(GetRunRequest) -> Run;
        /// Waits until a run needs an answer or has ended, or until a deadline.
        wait_run(WaitRunRequest) -> Run;
        /// Reads one page of what a round's plan changes.
        get_plan(GetPlanRequest) -> Plan;
        /// Lists runs, newest first.
        list_runs(ListRunsRequest) -> ListRunsResponse;
        /// Sets how much of each deployment's past is kept.
        update_retention(UpdateRetentionRequest) -> Retention;
        /// Lists the workers on other machines.
        list_workers(ListWorkersRequest) -> ListWorkersResponse;
        /// Makes a token for the workers of a pool.
        create_worker_token(CreateWorkerTokenRequest) -> CreateWorkerTokenResponse;
        /// Revokes all tokens of a pool.
        revoke_worker_tokens(RevokeWorkerTokensRequest) -> RevokeWorkerTokensResponse;
        /// Says what the server is, and what this client may do in one stack or deployment.
        get_server_for(GetServerRequest) -> Server;
        /// Makes a named token.
        create_token(CreateTokenRequest) -> CreateTokenResponse;
        /// Lists tokens and sign-ins.
        list_tokens(ListTokensRequest) -> ListTokensResponse;
        /// Revokes a token, or the sign-ins with a name.
        revoke_token(RevokeTokenRequest) -> RevokeTokenResponse;
        /// Reads what admins have set.
        get_settings(GetSettingsRequest) -> Settings;
        /// Replaces that.
        update_settings(UpdateSettingsRequest) -> Settings;
        /// Makes a new key for identity tokens.
        rotate_signing_key(RotateSigningKeyRequest) -> RotateSigningKeyResponse;
        /// Reads one page of the audit log.
        list_audit(ListAuditRequest) -> ListAuditResponse;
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
        /// Evaluates expressions against a deployment's stored state.
        evaluate(EvaluateRequest) -> EvaluateResponse;
        /// Lists the kept versions of a deployment's state.
        list_state_versions(ListStateVersionsRequest) -> ListStateVersionsResponse;
        /// Changes state without touching real objects.
        edit_state(EditStateRequest) -> EditStateResponse;
        /// Reads what a deployment's state holds, gathered into one message.
        read_state(ReadStateRequest) -> ReadStateResponse;
        /// Reads a deployment's raw state, gathered into one message.
        export_state(ExportStateRequest) -> ExportStateResponse;
    }

    /// Streams a run's events to its last, each once and in order. When the connection is lost it resumes by itself,
    /// and fails only after five minutes without one.
    pub fn watch(&self, request: WatchRunRequest) -> BoxStream<'static, Result<Event, Error>> {
        self.0.watch(request)
    }

    /// Streams the new statuses of all runs, and resumes as [`Self::watch`] does. The first message has only a token.
    pub fn watch_runs(&self, request: WatchRunsRequest) -> BoxStream<'static, Result<WatchRunsResponse, Error>> {
        self.0.watch_runs(request)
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
        self.0
            .import_state(ImportStateRequest { target: Some(target), raw, deployment_files, ..Default::default() })
            .await
    }
}
