//! A stack, its state and its cloud, and short ways to plan and apply.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_addrs::{Address, ComponentInstanceAddr, ResourceInstance};
use stackwire_config::Config;
use stackwire_engine::{
    DEFAULT_PARALLELISM, Inputs, Journal, JournalError, Mode, Plan, PlanItem, PlanRequest, PlanSink, Reporter, Session,
    StateChange,
};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hooks::{ComponentStatus, Event, Hooks, ResourceStatus};
use stackwire_providers::ProviderFactory;
use stackwire_sources::Bundle;
use stackwire_test_provider::{Cloud, LabFactory, address};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::store::{self, Store};
use crate::stream::Stream;

const ONE_COMPONENT: &str = r#"
#- main.tfcomponent.hcl
@lab
provider "lab" "main" {}
component "main" {
  source    = "./main"
  providers = { lab = provider.lab.main }
}
#- main/main.tf
@lab
"#;

pub const NOTHING: [&str; 0] = [];

/// A `lab_object` that has the name of its block.
pub fn object(name: &str, arguments: &str) -> String {
    format!("resource \"lab_object\" \"{name}\" {{\nname = \"{name}\"\n{arguments}\n}}\n")
}

pub struct Fixture {
    pub cloud: Cloud,
    pub store: Arc<Store>,
    pub stop: CancellationToken,
    pub graceful_stop: CancellationToken,
    /// Of the latest plan and its apply.
    pub events: Arc<EventLog>,
    /// For the plans from now on.
    pub targeting: stackwire_engine::Targeting,
    pub replace: Vec<stackwire_addrs::Pattern>,
    pub refresh: stackwire_engine::Refresh,
    config: Option<Arc<Config>>,
}

impl Fixture {
    pub fn new() -> Self {
        let cloud = Cloud::in_memory();
        let stop = CancellationToken::new();
        Fixture {
            cloud,
            store: Arc::default(),
            stop,
            graceful_stop: CancellationToken::new(),
            events: Arc::new(EventLog::new()),
            targeting: Default::default(),
            replace: Vec::new(),
            refresh: Default::default(),
            config: None,
        }
    }

    /// Each file starts with a line `#- PATH`. A line `@lab` stands for the `required_providers` block.
    pub fn configure(&mut self, files: &str) {
        let folder = tempfile::tempdir().unwrap();
        for file in files.split("\n#- ").skip(1) {
            let (name, text) = file.split_once('\n').unwrap_or((file, ""));
            let required = match name.ends_with(".tf") {
                true => "terraform {\nrequired_providers {\nlab = { source = \"example/lab\" }\n}\n}",
                false => "required_providers {\nlab = { source = \"example/lab\", version = \"1.0.0\" }\n}",
            };
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text.replace("@lab", required) + "\n").unwrap();
        }
        let bundle = Bundle::local(folder.path()).unwrap();
        let (config, diagnostics) = Config::load(&bundle, bundle.working_folder().unwrap());
        self.config = Some(Arc::new(config.unwrap_or_else(|| panic!("{diagnostics}{files}"))));
    }

    /// A stack of one component. The text starts with its module, and other files may follow.
    pub fn configure_module(&mut self, text: &str) {
        self.configure(&format!("{ONE_COMPONENT}{text}"));
    }

    fn session(&self) -> Session {
        let factory: Arc<dyn ProviderFactory> = Arc::new(LabFactory::new(&self.cloud));
        Session {
            config: self.config.clone().unwrap(),
            providers: BTreeMap::from([(address(), factory)]),
            provisioners: Arc::new(stackwire_provisioners::BuiltinProvisioners),
            hooks: self.events.clone(),
            reporter: self.events.clone(),
            stop: self.stop.clone(),
            graceful_stop: self.graceful_stop.clone(),
            turns: None,
            parallelism: DEFAULT_PARALLELISM,
            files: stackwire_hcl::functions::Files::new(std::env::temp_dir()),
            config_dir: std::env::temp_dir(),
        }
    }

    pub async fn plan(&mut self, mode: Mode) -> Option<Plan> {
        self.events = Arc::new(EventLog::new());
        let request = PlanRequest {
            mode,
            state: Arc::new(self.store.state.lock().clone()),
            targeting: self.targeting.clone(),
            replace: self.replace.clone(),
            refresh: self.refresh,
            ..Default::default()
        };
        let succeeded = stackwire_engine::plan(self.session(), request, self.events.clone()).await;
        if succeeded { Some(std::mem::take(&mut *self.events.plan.lock())) } else { None }
    }

    /// Whether the latest plan leaves nothing for a later round.
    pub fn is_complete(&self, plan: &Plan) -> bool {
        let mut summaries = plan.components.values().flat_map(|component| &component.summary);
        self.events.timeline("unknown keys").is_empty() && summaries.all(|it| it.complete)
    }

    pub async fn apply(&self, plan: Plan) -> bool {
        *self.events.stream.lock() = Stream::default();
        let journal = Arc::new(LoggedStore { store: self.store.clone(), events: self.events.clone() });
        stackwire_engine::apply(self.session(), plan, Inputs::new(), journal).await
    }

    /// One plan and its apply. Says whether both succeeded.
    pub async fn round(&mut self, mode: Mode) -> bool {
        match self.plan(mode).await {
            Some(plan) => self.apply(plan).await,
            None => false,
        }
    }

    /// Whether a plan fails, and says all of these words.
    pub async fn refuses(&mut self, words: &[&str]) -> bool {
        self.plan(Mode::Normal).await.is_none() && words.iter().all(|words| self.events.contains_text(words))
    }

    /// One round that has to succeed. Returns what it did to the cloud.
    pub async fn changes(&mut self) -> Vec<String> {
        self.changes_in(Mode::Normal).await
    }

    pub async fn changes_in(&mut self, mode: Mode) -> Vec<String> {
        self.cloud.take_log();
        assert!(self.round(mode).await, "{:#?}", self.events.diagnostics());
        assert_eq!(self.cloud.world().misuse, [""; 0]);
        self.cloud.take_log()
    }

    /// Each stored object as `ADDRESS = ID`.
    pub fn owners(&self) -> Vec<String> {
        store::objects(&self.store.state.lock())
            .map(|(id, component, addr)| format!("{component}.{addr} = {id}"))
            .collect()
    }

    pub fn stored_ids(&self) -> Vec<String> {
        let mut ids: Vec<_> = store::objects(&self.store.state.lock()).map(|(id, ..)| id.to_owned()).collect();
        ids.sort();
        ids
    }
}

/// As under `Runs`, the events that come with a record are seen only if it is kept.
struct LoggedStore {
    store: Arc<Store>,
    events: Arc<EventLog>,
}

#[async_trait]
impl Journal for LoggedStore {
    async fn record(&self, changes: Vec<StateChange>, progress: &[Event<'_>]) -> Result<(), JournalError> {
        self.store.record(changes).await.map(|()| progress.iter().for_each(|event| self.events.on(*event)))
    }
}

pub struct EventLog {
    /// Of the plan until its apply begins, and then of that.
    pub stream: Mutex<Stream>,
    began: Instant,
    plan: Mutex<Plan>,
    diagnostics: Mutex<Vec<Diagnostic>>,
    waits: Mutex<Vec<(Duration, String)>>,
    /// By component instance and object, how many statuses have begun and not ended.
    open: Mutex<BTreeMap<(ComponentInstanceAddr, Option<ResourceInstance>), i32>>,
}

impl EventLog {
    fn new() -> Self {
        let (stream, plan, diagnostics, waits, open) = Default::default();
        EventLog { stream, began: Instant::now(), plan, diagnostics, waits, open }
    }

    pub fn diagnostics(&self) -> Vec<String> {
        self.diagnostics.lock().iter().map(|it| format!("{}: {}", it.summary, it.detail)).collect()
    }

    pub fn contains_text(&self, words: &str) -> bool {
        self.diagnostics().iter().any(|diagnostic| diagnostic.contains(words))
    }

    /// The errors, and the events about whatever has to wait or be kept alive, that start with these words. Each
    /// comes with its time since the plan began.
    pub fn timeline(&self, words: &str) -> Vec<(Duration, String)> {
        self.waits.lock().iter().filter(|(_, line)| line.starts_with(words)).cloned().collect()
    }

    pub fn unended_statuses(&self) -> Vec<String> {
        self.open.lock().iter().filter(|(_, open)| **open > 0).map(|(addr, _)| format!("{addr:?}")).collect()
    }

    fn count(&self, component: &ComponentInstanceAddr, instance: Option<&ResourceInstance>, begins: bool) {
        *self.open.lock().entry((component.clone(), instance.cloned())).or_default() += if begins { 1 } else { -1 };
    }

    fn pending(&self, line: String) {
        self.waits.lock().push((self.began.elapsed(), line));
    }
}

impl Hooks for EventLog {
    fn on(&self, event: Event<'_>) {
        self.stream.lock().fold(event);
        match event {
            Event::ComponentStatus { status: ComponentStatus::Pending, .. } => {}
            Event::ComponentStatus { component, status } => {
                self.count(component, None, matches!(status, ComponentStatus::Planning | ComponentStatus::Applying))
            }
            Event::ResourceStatus { object, status, .. } => {
                use ResourceStatus::{Applying, Planning, Refreshing};
                self.count(object.component, Some(object.instance), matches!(status, Refreshing | Planning | Applying))
            }
            Event::StillWorking { object, call, elapsed } => {
                self.pending(format!("working {} {} {elapsed:?}", call.as_str(), object.instance))
            }
            Event::Retrying { object, attempt, attempts, error, .. } => {
                self.pending(format!("retrying {} {attempt}/{attempts} {error}", object.instance))
            }
            Event::WaitingForLimit { object, key, .. } => self.pending(format!(
                "waiting {}.{} for {}",
                object.component,
                object.instance,
                key.unwrap_or("a turn")
            )),
            Event::Settling { object, settle } => self.pending(format!("settling {} {settle:?}", object.instance)),
            Event::ExpansionUnknown { .. } => self.pending("unknown keys".into()),
            Event::Ephemeral { status, .. } => self.pending(format!("lease {status:?}")),
            _ => {}
        }
    }
}

impl Reporter for EventLog {
    fn report(&self, diagnostic: Diagnostic, _about: Option<Arc<Address>>) {
        if diagnostic.is_error() {
            self.pending(format!("error {}", diagnostic.summary));
        }
        self.diagnostics.lock().push(diagnostic);
    }
}

#[async_trait]
impl PlanSink for EventLog {
    async fn add(&self, item: PlanItem) {
        self.plan.lock().add(item);
    }
}
