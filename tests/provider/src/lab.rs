//! One instance of the provider: answers calls from the simulated cloud, and applies injected faults.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Step, Value};
use stackwire_providers::schema::{Kind, ProviderSchema};
use stackwire_providers::{
    ActionEvent, ApplyOutcome, ApplyReply, ApplyRequest, Deferrable, DeferralReason, FunctionError, ImportTarget,
    Lease, MoveRequest, Object, Opened, PlanRequest, Planned, Provider, ProviderDiagnostic, ProviderFactory, Reply,
    Stored,
};
use tokio::sync::watch;

use crate::changes::{self, from_json, name_of, text, to_json, with_extras};
use crate::cloud::TOKEN_PREFIX;
use crate::schema::{ECHO, LEGACY, SCHEMA, block};
use crate::{Cloud, Effect, Fault, Operation, VERSION};

const CRASHED: &str = "the provider crashed";

/// Starts instances of the provider in this process.
pub struct LabFactory(Cloud);

impl LabFactory {
    pub fn new(cloud: &Cloud) -> Self {
        Self(cloud.clone())
    }
}

#[async_trait]
impl ProviderFactory for LabFactory {
    fn version(&self) -> Option<&str> {
        Some(VERSION)
    }

    async fn schema(&self) -> Result<Arc<ProviderSchema>, Diagnostic> {
        Ok(SCHEMA.clone())
    }

    async fn start(&self) -> Result<Arc<dyn Provider>, Diagnostic> {
        Ok(Arc::new(Lab::new(self.0.clone(), || ())))
    }
}

pub(crate) struct Lab {
    cloud: Cloud,
    settings: OnceLock<Value>,
    /// Changes at each stop, which interrupts the changes in flight and no later one.
    stops: watch::Sender<()>,
    ended: AtomicBool,
    on_crash: fn(),
}

/// The text of a failure.
type Outcome<T> = Result<T, String>;

fn error(text: String) -> ProviderDiagnostic {
    ProviderDiagnostic::error(format!("lab: {text}"), "")
}

async fn reply<T>(call: impl Future<Output = Outcome<T>>) -> Reply<T> {
    call.await.map_err(error).into()
}

impl Lab {
    pub fn new(cloud: Cloud, on_crash: fn()) -> Self {
        cloud.with(|world| world.started += 1);
        Self {
            cloud,
            settings: OnceLock::new(),
            stops: watch::Sender::new(()),
            ended: AtomicBool::new(false),
            on_crash,
        }
    }

    fn crash(&self) -> String {
        (self.on_crash)();
        self.ended.store(true, Ordering::SeqCst);
        self.stops.send_replace(());
        CRASHED.to_owned()
    }

    /// Waits for the delay of the fault that matches a call, and fails if the fault's effect is a plain failure.
    async fn fault(&self, operation: Operation, name: &str) -> Outcome<Option<Fault>> {
        let fault = self.cloud.with(|world| world.take_fault(operation, name));
        if let Some(fault) = fault.as_ref().filter(|fault| !fault.delay.is_zero()) {
            tokio::time::sleep(fault.delay).await;
        }
        if fault.as_ref().is_some_and(|fault| fault.effect == Effect::Hold) {
            self.cloud.with(|world| world.log.push(format!("hold {name}")));
            while self.cloud.with(|world| !world.faults.is_empty()) {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        }
        let is_change = matches!(operation, Operation::Create | Operation::Update | Operation::Delete);
        match fault {
            _ if self.has_ended() => Err(CRASHED.to_owned()),
            Some(Fault { effect: Effect::Error, message, .. }) => {
                Err(message.unwrap_or_else(|| format!("{} of {name} failed", format!("{operation:?}").to_lowercase())))
            }
            Some(Fault { effect: Effect::Crash, .. }) if !is_change => Err(self.crash()),
            fault => Ok(fault),
        }
    }

    /// Begins a call that needs the provider's settings. Returns the fault's effect, and any reason to defer.
    async fn begin(&self, operation: Operation, name: &str) -> Outcome<(Option<Effect>, Option<DeferralReason>)> {
        let effect = self.fault(operation, name).await?.map(|fault| fault.effect);
        let asked = if effect == Some(Effect::Defer) { Some(DeferralReason::AbsentPrerequisite) } else { None };
        Ok((effect, self.check_settings()?.or(asked)))
    }

    fn check_settings(&self) -> Outcome<Option<DeferralReason>> {
        match self.settings.get() {
            None => self.cloud.report_misuse("a provider was used before it was configured"),
            Some(settings) if !settings.is_wholly_known() => return Ok(Some(DeferralReason::ProviderConfigUnknown)),
            Some(settings) => self.cloud.check_token(text(settings, "token"))?,
        }
        Ok(None)
    }

    fn expect_known(&self, config: &Value, what: &str) {
        if !config.is_wholly_known() {
            self.cloud.report_misuse(format!("{what} with unknown values in its configuration"));
        }
    }

    fn expect_private(&self, value: &Value, private: &Bytes) {
        if *private != with_extras("", value.clone()).private {
            self.cloud.report_misuse(format!("the private data of {} was not handed back", name_of(value)));
        }
    }

    /// Makes a change. `result` is what exists at each moment.
    async fn change(&self, request: ApplyRequest<'_>, result: &mut Value) -> Outcome<()> {
        let prior = request.prior;
        let planned = &request.planned.value;
        let (operation, subject) = match (prior.is_null(), planned.is_null()) {
            (_, true) => (Operation::Delete, prior),
            (true, _) => (Operation::Create, planned),
            _ => (Operation::Update, planned),
        };
        self.expect_known(request.config, "a change was applied");
        if operation == Operation::Update {
            self.expect_private(prior, &request.planned.private);
        }
        let mut stops = self.stops.subscribe();
        let _change = self.cloud.begin_change(text(subject, "api"))?;
        let fault = self.fault(operation, name_of(subject)).await?;
        self.check_settings()?;
        if stops.has_changed().unwrap_or(true) {
            return Err("interrupted".to_owned());
        }
        *result = self.commit(request, fault.as_ref().is_some_and(|fault| fault.effect == Effect::Overwrite))?;

        let Some(Fault { effect, message, .. }) = fault else { return Ok(()) };
        match effect {
            Effect::Partial => return Err(message.unwrap_or_else(|| "it never became ready".to_owned())),
            Effect::Hang => {
                return Err(stops.changed().await.map_or(CRASHED, |()| "interrupted while waiting").to_owned());
            }
            Effect::Crash => return Err(self.crash()),
            Effect::Inconsistent => *result = result.with_attribute("value", "not what was planned".into()),
            Effect::Unknown => *result = result.with_attribute("value", Value::unknown(Type::String)),
            Effect::Null => *result = Value::null(result.ty().clone()),
            _ => {}
        }
        Ok(())
    }

    fn commit(&self, request: ApplyRequest, overwrites: bool) -> Outcome<Value> {
        let ApplyRequest { type_name, prior, planned, config, .. } = request;
        let planned = &planned.value;
        let password = text(config, "password");
        self.cloud.check_token(password)?;
        self.cloud.with(|world| {
            let (verb, id) = match text(prior, "id") {
                Some(id) if planned.is_null() => return world.delete(id).map(|()| planned.clone()),
                Some(id) => ("update", id.to_owned()),
                None => match world.objects.iter().find(|(_, object)| overwrites && object["name"] == name_of(planned))
                {
                    Some((id, _)) => ("create", id.clone()),
                    None => ("create", world.new_id(name_of(planned))),
                },
            };
            let region = self.settings.get().and_then(|settings| text(settings, "region"));
            let object =
                changes::complete(planned, prior, &id, &region.map_or(Value::null(Type::String), Value::string));
            world.put(verb, &id, to_json(block(Kind::Managed, type_name), &object)?)?;
            world.passwords.extend(password.map(|password| (id, password.to_owned())));
            Ok(object)
        })
    }

    /// Opens a lease. Its private data changes at each renewal, which is due after half its life.
    fn lease(&self, name: &str, ttl: f64) -> Lease {
        let life = Duration::try_from_secs_f64(ttl).ok().filter(|life| !life.is_zero());
        let private = self.cloud.with(|world| {
            let private = format!("{name}#{ttl}#{}", world.new_id("lease"));
            world.leases.insert(private.clone(), life.map(|life| self.cloud.now() + life));
            private
        });
        Lease { private: private.into(), renew_at: life.map(|life| SystemTime::now() + life / 2) }
    }

    /// Ends the lease with this private data, and returns whether it was open.
    fn end_lease(&self, private: &Bytes) -> bool {
        self.cloud.with(|world| world.leases.remove(&*String::from_utf8_lossy(private)).is_some())
    }
}

/// The name and the life of the lease with this private data.
fn parse_lease(private: &Bytes) -> (&str, f64) {
    let mut parts = std::str::from_utf8(private).unwrap_or_default().split('#');
    (parts.next().unwrap_or_default(), parts.next().and_then(|ttl| ttl.parse().ok()).unwrap_or(0.0))
}

#[async_trait]
impl Provider for Lab {
    fn schema(&self) -> &Arc<ProviderSchema> {
        &SCHEMA
    }

    async fn validate_provider(&self, _config: &Value) -> Vec<ProviderDiagnostic> {
        Vec::new()
    }

    async fn validate(&self, kind: Kind, _type_name: &str, config: &Value) -> Vec<ProviderDiagnostic> {
        let diagnostic = match (kind, text(config, "value")) {
            (Kind::Managed, Some("invalid")) => ProviderDiagnostic::error("lab: value is invalid", ""),
            (Kind::Managed, Some("dubious")) => ProviderDiagnostic::warning("lab: value is dubious", ""),
            _ => return Vec::new(),
        };
        vec![diagnostic.about(Step::attribute("value").into())]
    }

    async fn configure(&self, config: &Value) -> Vec<ProviderDiagnostic> {
        if self.settings.set(config.clone()).is_err() {
            self.cloud.report_misuse("one provider instance was configured twice");
        }
        reply(self.fault(Operation::Configure, "")).await.diagnostics
    }

    async fn stop(&self) -> Vec<ProviderDiagnostic> {
        self.stops.send_replace(());
        Vec::new()
    }

    async fn close(&self) {
        self.ended.store(true, Ordering::SeqCst);
        self.stops.send_replace(());
        self.cloud.with(|world| world.closed += 1);
    }

    fn has_ended(&self) -> bool {
        self.ended.load(Ordering::SeqCst)
    }

    async fn upgrade_state(&self, type_name: &str, stored: Stored<'_>) -> Reply<Value> {
        let schema = SCHEMA.get(Kind::Managed, type_name).map_err(ProviderDiagnostic::from);
        schema.and_then(|schema| stored.decode(schema.version, schema.block.implied_type())).into()
    }

    async fn upgrade_identity(&self, _type_name: &str, stored: Stored<'_>) -> Reply<Value> {
        stored.decode(0, &Type::object([("id", Type::String)])).into()
    }

    async fn read(&self, type_name: &str, current: &Object, _meta: Option<&Value>) -> Reply<Deferrable<Object>> {
        reply(async {
            self.expect_private(&current.value, &current.private);
            let (effect, deferred) = self.begin(Operation::Read, name_of(&current.value)).await?;
            let block = block(Kind::Managed, type_name);
            let id = text(&current.value, "id").unwrap_or_default();
            let value = match self.cloud.with(|world| world.objects.get(id).map(ToString::to_string)) {
                _ if deferred.is_some() => current.value.clone(),
                Some(found) if effect != Some(Effect::Invisible) => from_json(block, found.as_bytes())?,
                _ => block.null_value(),
            };
            Ok(Deferrable { value: with_extras(type_name, value), deferred })
        })
        .await
    }

    async fn plan(&self, request: PlanRequest<'_>) -> Reply<Deferrable<Planned>> {
        reply(async {
            let subject = if request.proposed.is_null() { &request.prior.value } else { request.proposed };
            let (effect, deferred) = self.begin(Operation::Plan, name_of(subject)).await?;
            let mut planned = changes::plan(request.type_name, request.prior, request.proposed);
            if !request.planned_private.is_empty() {
                self.cloud.with(|world| world.repeated_plans += 1);
            }
            if effect == Some(Effect::Inconsistent) {
                planned.object.value = planned.object.value.with_attribute("value", "not what was configured".into());
            }
            Ok(Deferrable { value: planned, deferred })
        })
        .await
    }

    async fn apply(&self, request: ApplyRequest<'_>) -> ApplyReply {
        if self.has_ended() {
            return ApplyReply { outcome: ApplyOutcome::NotSent, diagnostics: vec![error(CRASHED.to_owned())] };
        }
        let mut result = request.prior.clone();
        let failure = self.change(request, &mut result).await.err();
        if self.has_ended() {
            return ApplyReply { outcome: ApplyOutcome::Unknown, diagnostics: vec![error(CRASHED.to_owned())] };
        }
        let object = with_extras(request.type_name, result);
        let legacy_type_system = request.type_name == LEGACY;
        let diagnostics = failure.map(error).into_iter().collect();
        ApplyReply { outcome: ApplyOutcome::Returned { object, legacy_type_system }, diagnostics }
    }

    async fn import(&self, type_name: &str, target: ImportTarget<'_>) -> Reply<Deferrable<Vec<(String, Object)>>> {
        reply(async {
            let id = match target {
                ImportTarget::Id(id) => id,
                ImportTarget::Identity(identity) => text(identity, "id").unwrap_or_default(),
            };
            let name = self.cloud.with(|world| world.objects.get(id).map(|object| object["name"].clone()));
            let stub = serde_json::json!({ "id": id, "name": name }).to_string();
            let object = with_extras(type_name, from_json(block(Kind::Managed, type_name), stub.as_bytes())?);
            let deferred = self.check_settings()?;
            Ok(Deferrable {
                value: if deferred.is_none() { vec![(type_name.to_owned(), object)] } else { Vec::new() },
                deferred,
            })
        })
        .await
    }

    async fn move_state(&self, request: MoveRequest<'_>) -> Reply<Object> {
        let moved = from_json(block(Kind::Managed, request.target_type_name), request.state.json);
        moved.map(|value| with_extras(request.target_type_name, value)).map_err(error).into()
    }

    async fn read_data(&self, type_name: &str, config: &Value, _meta: Option<&Value>) -> Reply<Deferrable<Value>> {
        reply(async {
            self.expect_known(config, "a data source was read");
            let name = name_of(config);
            let (_, deferred) = self.begin(Operation::ReadData, name).await?;
            let value = if deferred.is_some() {
                config.clone()
            } else if type_name == ECHO {
                config.with_attribute("output", config.get("input").cloned().unwrap_or(Value::NULL))
            } else {
                let found = self.cloud.with(|world| world.objects.values().find(|it| it["name"] == name).cloned());
                let found = found.ok_or_else(|| format!("no object is named {name}"))?;
                from_json(block(Kind::Data, type_name), found.to_string().as_bytes())?
            };
            Ok(Deferrable { value, deferred })
        })
        .await
    }

    async fn open_ephemeral(&self, _type_name: &str, config: &Value) -> Reply<Deferrable<Opened>> {
        reply(async {
            self.expect_known(config, "a lease was opened");
            let name = name_of(config);
            let (effect, deferred) = self.begin(Operation::Open, name).await?;
            let value = match effect {
                Some(Effect::Null) => Value::null(config.ty().clone()),
                Some(Effect::Unknown) => config.with_attribute("token", Value::unknown(Type::String)),
                _ if deferred.is_some() => config.with_attribute("token", Value::unknown(Type::String)),
                _ => config.with_attribute("token", format!("{TOKEN_PREFIX}{name}").into()),
            };
            let ttl = config.get("ttl").and_then(Value::as_number).map_or(0.0, |ttl| ttl.to_f64());
            let lease = if deferred.is_some() { Lease::default() } else { self.lease(name, ttl) };
            Ok(Deferrable { value: Opened { value, lease }, deferred })
        })
        .await
    }

    async fn renew_ephemeral(&self, _type_name: &str, private: &Bytes) -> Reply<Lease> {
        reply(async {
            let (name, ttl) = parse_lease(private);
            self.fault(Operation::Renew, name).await?;
            let renewed = self.lease(name, ttl);
            if !self.end_lease(private) {
                self.cloud.report_misuse(format!("lease {name} was renewed with stale private data"));
            }
            Ok(renewed)
        })
        .await
    }

    async fn close_ephemeral(&self, _type_name: &str, private: &Bytes) -> Vec<ProviderDiagnostic> {
        if !self.has_ended() {
            self.end_lease(private);
        }
        reply(self.fault(Operation::Close, parse_lease(private).0)).await.diagnostics
    }

    async fn plan_action(&self, _type_name: &str, _config: &Value) -> Reply<Option<DeferralReason>> {
        reply(async { Ok(self.begin(Operation::PlanAction, "").await?.1) }).await
    }

    fn invoke_action<'a>(&'a self, _type_name: &'a str, config: &'a Value) -> BoxStream<'a, ActionEvent> {
        let message = text(config, "message").unwrap_or_default();
        Box::pin(async_stream::stream! {
            yield ActionEvent::Progress(format!("sending {message}"));
            let Reply { result, diagnostics } = reply(self.fault(Operation::Invoke, message)).await;
            self.cloud.with(|world| world.log.extend(result.map(|_| format!("notify {message}"))));
            yield ActionEvent::Completed(diagnostics);
        })
    }

    async fn call_function(&self, name: &str, arguments: &[Value]) -> Result<Value, FunctionError> {
        let argument = arguments.first().cloned().unwrap_or(Value::NULL);
        match (name, argument.as_str()) {
            ("shout", Some("")) => {
                Err(FunctionError { message: "lab: nothing to shout".to_owned(), argument: Some(0) })
            }
            ("shout", Some(text)) => Ok(text.to_uppercase().into()),
            _ => Ok(argument),
        }
    }
}
