//! A client that keeps state itself, with a server, a bundle and a cloud of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use futures::{TryStreamExt, stream};
use hyper_util::rt::TokioIo;
use prost_types::Any;
use stackwire::proto::terraform1::dependencies::dependencies_client::DependenciesClient;
use stackwire::proto::terraform1::dependencies::{
    create_dependency_locks, open_provider_plugin_cache, open_source_bundle,
};
use stackwire::proto::terraform1::setup::setup_client::SetupClient;
use stackwire::proto::terraform1::setup::{ClientCapabilities, handshake};
use stackwire::proto::terraform1::stacks::applied_change::RawChange;
use stackwire::proto::terraform1::stacks::stacks_client::StacksClient;
use stackwire::proto::terraform1::stacks::*;
use stackwire::proto::terraform1::{ProviderPackage, SourceAddress};
use stackwire_hcl::value::Value;
use stackwire_rpcapi::encoding::values::Encoded;
use stackwire_rpcapi::terraform1::APPLICATION;
use stackwire_sources::ProviderCache;
use stackwire_test_provider::{Cloud, Installed, SOURCE, VERSION, install};
use stackwire_transport::{Address, Handshake};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming};

const PACKAGE: &str = "git::https://example.com/stack.git";
const REQUIRED_PROVIDERS: &str = "required_providers {\n  lab = { source = \"example/lab\", version = \"1.0.0\" }\n}\n";
const ONE_COMPONENT: &str = r#"
provider "lab" "main" {}
component "main" {
  source    = "./main"
  providers = { lab = provider.lab.main }
}
"#;

pub type PlanEvents = Vec<plan_stack_changes::Event>;
pub type ApplyEvents = Vec<apply_stack_changes::Event>;

pub fn command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stackwire"));
    command.arg("rpcapi").current_dir(folder).env("XDG_CACHE_HOME", folder).env("TMPDIR", folder).kill_on_drop(true);
    command
}

/// A server that has printed its handshake line.
pub struct Server {
    pub process: Child,
    pub socket: PathBuf,
    pub channel: Channel,
}

impl Server {
    pub async fn start(mut command: Command) -> Self {
        let mut process =
            command.env(APPLICATION.cookie.0, APPLICATION.cookie.1).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
        let Address::Unix(socket) = line.parse::<Handshake>().unwrap().address else { panic!("{line}") };
        Server { process, channel: connect(&socket, None), socket }
    }
}

/// `window` is how many bytes of a stream the client takes before they are read.
pub fn connect(socket: &Path, window: Option<u32>) -> Channel {
    let socket = socket.to_owned();
    let connector = tower::service_fn(move |_| {
        let socket = socket.clone();
        async move { UnixStream::connect(socket).await.map(TokioIo::new) }
    });
    Endpoint::from_static("http://localhost").initial_stream_window_size(window).connect_with_connector_lazy(connector)
}

pub struct Agent {
    pub server: Server,
    pub stacks: StacksClient<Channel>,
    pub dependencies: DependenciesClient<Channel>,
    pub lab: Installed,
    pub cloud: Cloud,
    pub config: i64,
    pub locks: i64,
    pub cache: i64,
    pub inputs: BTreeMap<String, DynamicValueWithSource>,
    pub state: BTreeMap<String, Any>,
    folder: TempDir,
}

impl Agent {
    /// See [`Agent::edit`] for the fixture.
    pub async fn new(fixture: &str) -> Self {
        Self::with_capabilities(fixture, ClientCapabilities::default()).await
    }

    pub async fn with_capabilities(fixture: &str, capabilities: ClientCapabilities) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let manifest =
            format!(r#"{{"terraform_source_bundle":1,"packages":[{{"source":"{PACKAGE}","local":"stack"}}]}}"#);
        fs::write(folder.path().join("terraform-sources.json"), manifest).unwrap();
        write_files(folder.path(), &format!("#- main.tfcomponent.hcl\n{ONE_COMPONENT}{fixture}"));
        Self::start(install(folder.path()), folder, capabilities).await
    }

    /// Kills the server, and goes on with the same state in a new one.
    pub async fn restarted(mut self) -> Self {
        self.server.process.kill().await.unwrap();
        Agent { state: self.state, ..Self::start(self.lab, self.folder, ClientCapabilities::default()).await }
    }

    async fn start(lab: Installed, folder: TempDir, capabilities: ClientCapabilities) -> Self {
        let server = Server::start(command(folder.path())).await;
        let request = handshake::Request { capabilities: Some(capabilities), config: None };
        SetupClient::new(server.channel.clone()).handshake(request).await.unwrap();
        let mut dependencies = DependenciesClient::new(server.channel.clone());
        let hashes = vec![ProviderCache::new([lab.mirror.clone()]).all()[0].checksum().unwrap()];
        let provider_selections = vec![ProviderPackage { source_addr: SOURCE.into(), version: VERSION.into(), hashes }];
        let locks =
            dependencies.create_dependency_locks(create_dependency_locks::Request { provider_selections }).await;
        let request = open_provider_plugin_cache::Request { cache_dir: text(&lab.mirror), ..Default::default() };
        let cache = dependencies.open_provider_plugin_cache(request).await;
        let mut agent = Agent {
            stacks: StacksClient::new(server.channel.clone()),
            cloud: lab.cloud.clone(),
            config: 0,
            locks: locks.unwrap().into_inner().dependency_locks_handle,
            cache: cache.unwrap().into_inner().provider_cache_handle,
            inputs: BTreeMap::new(),
            state: BTreeMap::new(),
            server,
            dependencies,
            lab,
            folder,
        };
        agent.edit("").await;
        agent
    }

    /// Writes each `#- PATH` section with the provider's requirement on top, and opens the configuration again.
    /// Until it is replaced, the stack has one component, whose module is `main/`.
    pub async fn edit(&mut self, fixture: &str) {
        write_files(self.folder.path(), fixture);
        let request = open_source_bundle::Request { local_path: text(self.folder.path()) };
        let bundle = self.dependencies.open_source_bundle(request).await.unwrap().into_inner();
        let request = open_stack_configuration::Request {
            source_bundle_handle: bundle.source_bundle_handle,
            source_address: Some(SourceAddress { source: PACKAGE.into(), ..Default::default() }),
        };
        let opened = self.stacks.open_stack_configuration(request).await.unwrap().into_inner();
        assert_eq!(opened.diagnostics, []);
        self.config = opened.stack_config_handle;
    }

    pub fn set_input(&mut self, name: &str, value: Value) -> &mut DynamicValueWithSource {
        let input = self.inputs.entry(name.to_owned()).or_default();
        input.value = Some(Encoded::dynamic(&value).unwrap().described());
        input
    }

    pub async fn open_state(&mut self) -> Result<i64, Status> {
        let item = |(key, value)| open_stack_state::RequestItem { raw: Some(RawChange { key, value: Some(value) }) };
        let items: Vec<_> = self.state.clone().into_iter().map(item).collect();
        Ok(self.stacks.open_state(stream::iter(items)).await?.into_inner().state_handle)
    }

    pub async fn try_plan(&mut self, mode: PlanMode) -> Result<PlanEvents, Status> {
        let request = plan_stack_changes::Request {
            plan_mode: mode.into(),
            previous_state_handle: self.open_state().await?,
            stack_config_handle: self.config,
            dependency_locks_handle: self.locks,
            provider_cache_handle: self.cache,
            input_values: self.inputs.clone(),
            ..Default::default()
        };
        self.stacks.plan_stack_changes(request).await?.into_inner().try_collect().await
    }

    pub async fn plan(&mut self) -> PlanEvents {
        self.try_plan(PlanMode::Normal).await.unwrap()
    }

    pub async fn start_apply(&mut self, pieces: Vec<Any>) -> Result<Streaming<apply_stack_changes::Event>, Status> {
        let items = pieces.into_iter().map(|raw| open_stack_plan::RequestItem { raw: Some(raw) });
        let request = apply_stack_changes::Request {
            plan_handle: self.stacks.open_plan(stream::iter(items)).await?.into_inner().plan_handle,
            stack_config_handle: self.config,
            dependency_locks_handle: self.locks,
            provider_cache_handle: self.cache,
            input_values: self.inputs.clone(),
            ..Default::default()
        };
        Ok(self.stacks.apply_stack_changes(request).await?.into_inner())
    }

    /// Reads a stream until it ends or breaks, and stores its changes.
    pub async fn follow(&mut self, mut stream: Streaming<apply_stack_changes::Event>) -> ApplyEvents {
        let mut events = Vec::new();
        while let Ok(Some(event)) = stream.message().await {
            if let Some(apply_stack_changes::event::Event::AppliedChange(change)) = &event.event {
                for RawChange { key, value } in change.raw.clone() {
                    match value {
                        Some(value) => self.state.insert(key, value),
                        None => self.state.remove(&key),
                    };
                }
            }
            events.push(event);
        }
        events
    }

    pub async fn apply(&mut self, plan: &PlanEvents) -> ApplyEvents {
        let stream = self.start_apply(pieces(plan)).await.unwrap();
        self.follow(stream).await
    }

    pub async fn plan_and_apply(&mut self) -> ApplyEvents {
        let plan = self.plan().await;
        self.apply(&plan).await
    }

    pub fn keys(&self, kind: &str) -> Vec<&str> {
        self.state.keys().filter_map(|key| key.strip_prefix(kind)).collect()
    }
}

pub fn pieces(plan: &PlanEvents) -> Vec<Any> {
    let raw = |event: &plan_stack_changes::Event| match &event.event {
        Some(plan_stack_changes::event::Event::PlannedChange(change)) => change.raw.clone(),
        _ => Vec::new(),
    };
    plan.iter().flat_map(raw).collect()
}

pub async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

fn write_files(folder: &Path, fixture: &str) {
    for section in fixture.split("#- ").skip(1) {
        let (name, body) = section.split_once('\n').unwrap();
        let is_module = name.ends_with(".tf");
        let top = if is_module { &format!("terraform {{\n{REQUIRED_PROVIDERS}}}\n") } else { REQUIRED_PROVIDERS };
        let path = folder.join("stack").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{top}{body}")).unwrap();
    }
}
