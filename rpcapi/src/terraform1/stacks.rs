//! The Stacks service.

use std::sync::Arc;

use crate::threads::spawn_blocking;
use stackwire_addrs::StackInstance;
use stackwire_config::Config;
use stackwire_engine::{Inputs, State};
use stackwire_hcl::codec::json;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax;
use stackwire_hcl::value::PathError;
use stackwire_proto::terraform1::stacks::stacks_server::Stacks;
use stackwire_proto::terraform1::stacks::*;
use stackwire_sources::{Bundle, Location, Locks, ProviderCache};
use stackwire_transport::server::Flushes;
use tonic::{Request, Response, Status, Streaming};

use super::delivery::{self, EventStream};
use super::inputs::{self, InputRanges};
use super::{Reply, Server, internal, invalid, outline};
use crate::encoding::values::{Encoded, describe_diagnostic};
use crate::encoding::{PlanReader, RawState, SavedPlan, StateReader, describe};
use crate::migration::ClassicState;
use crate::operation::{ApplyRequest, Event, Events, PlanRequest, Stack};

/// What an inspector's expressions are evaluated against.
pub(super) struct Inspector {
    stack: Stack,
    state: RawState,
    inputs: Inputs,
    ranges: InputRanges,
}

#[tonic::async_trait]
impl Stacks for Server {
    async fn open_stack_configuration(
        &self,
        request: Request<open_stack_configuration::Request>,
    ) -> Reply<open_stack_configuration::Response> {
        let open_stack_configuration::Request { source_bundle_handle: bundle, source_address } = request.into_inner();
        let read = |bundle: &Bundle, folder: &Location, diagnostics: &mut Diagnostics| {
            let (config, found) = Config::load(bundle, folder);
            diagnostics.extend(found);
            config
        };
        let (config, diagnostics) = self.load(bundle, source_address, read).await?;
        let stack_config_handle = config.map_or(0, |config| self.handles.open(config, Some(bundle)));
        Ok(Response::new(open_stack_configuration::Response { stack_config_handle, diagnostics }))
    }

    async fn close_stack_configuration(
        &self,
        request: Request<close_stack_configuration::Request>,
    ) -> Reply<close_stack_configuration::Response> {
        self.handles.close::<Config>(request.get_ref().stack_config_handle)?;
        Ok(Response::new(close_stack_configuration::Response {}))
    }

    async fn validate_stack_configuration(
        &self,
        request: Request<validate_stack_configuration::Request>,
    ) -> Reply<validate_stack_configuration::Response> {
        let request = request.into_inner();
        let stack =
            self.stack(request.stack_config_handle, request.dependency_locks_handle, request.provider_cache_handle)?;
        let diagnostics = stack.validate(self.options()).await.iter().map(describe_diagnostic).collect();
        Ok(Response::new(validate_stack_configuration::Response { diagnostics }))
    }

    async fn find_stack_configuration_components(
        &self,
        request: Request<find_stack_configuration_components::Request>,
    ) -> Reply<find_stack_configuration_components::Response> {
        let config = self.handles.get::<Config>(request.get_ref().stack_config_handle)?;
        let config = Some(outline::describe(&config.root, ""));
        Ok(Response::new(find_stack_configuration_components::Response { config }))
    }

    async fn open_state(
        &self,
        request: Request<Streaming<open_stack_state::RequestItem>>,
    ) -> Reply<open_stack_state::Response> {
        let mut items = request.into_inner();
        let mut reader = StateReader::default();
        while let Some(item) = items.message().await? {
            let Some(applied_change::RawChange { key, value: Some(value) }) = item.raw else {
                return Err(invalid("an entry of the state has no value"));
            };
            reader.add(&key, value).map_err(invalid)?;
        }
        Ok(Response::new(open_stack_state::Response { state_handle: self.handles.open(reader.finish(), None) }))
    }

    async fn close_state(&self, request: Request<close_stack_state::Request>) -> Reply<close_stack_state::Response> {
        self.handles.close::<RawState>(request.get_ref().state_handle)?;
        Ok(Response::new(close_stack_state::Response {}))
    }

    type PlanStackChangesStream = EventStream<plan_stack_changes::Event>;

    async fn plan_stack_changes(
        &self,
        request: Request<plan_stack_changes::Request>,
    ) -> Reply<Self::PlanStackChangesStream> {
        use plan_stack_changes::event::Event as Case;

        let flushes = flushes(&request)?;
        let request = request.into_inner();
        refuse_policies(request.tfpolicy_plugin_path(), &request.policy_paths)?;
        let stack =
            self.stack(request.stack_config_handle, request.dependency_locks_handle, request.provider_cache_handle)?;
        let mode = request.plan_mode.try_into().map_err(|_| invalid("the plan mode is not a known one"))?;
        let inline = request.previous_state;
        let state = match self.handles.get_optional::<RawState>(request.previous_state_handle)? {
            None => StateReader::read_all(inline).map_err(invalid)?,
            Some(state) if inline.is_empty() => RawState::clone(&state),
            Some(_) => return Err(invalid("the request has both a state handle and an inline state")),
        };
        let (inputs, ranges) = inputs::read(request.input_values)?;
        let events = stack.plan(PlanRequest { mode, state, inputs, ..PlanRequest::default() }, self.options());
        let is_extended = self.options().audience.is_extended();
        Ok(self.stream(events, flushes, move |event| {
            let event = match event {
                Event::Change(change) => Case::PlannedChange(change),
                Event::Progress(progress) => Case::Progress(progress),
                Event::Diagnostic(diagnostic, about) => {
                    Case::Diagnostic(ranges.describe_about(&diagnostic, about, is_extended))
                }
            };
            plan_stack_changes::Event { event: Some(event) }
        }))
    }

    async fn open_plan(
        &self,
        request: Request<Streaming<open_stack_plan::RequestItem>>,
    ) -> Reply<open_stack_plan::Response> {
        let mut items = request.into_inner();
        let mut reader = PlanReader::default();
        while let Some(item) = items.message().await? {
            reader.add(item.raw.unwrap_or_default()).map_err(invalid)?;
        }
        let plan_handle = self.handles.open(reader.finish().map_err(invalid)?, None);
        Ok(Response::new(open_stack_plan::Response { plan_handle }))
    }

    async fn close_plan(&self, request: Request<close_stack_plan::Request>) -> Reply<close_stack_plan::Response> {
        self.handles.close::<SavedPlan>(request.get_ref().plan_handle)?;
        Ok(Response::new(close_stack_plan::Response {}))
    }

    type ApplyStackChangesStream = EventStream<apply_stack_changes::Event>;

    async fn apply_stack_changes(
        &self,
        request: Request<apply_stack_changes::Request>,
    ) -> Reply<Self::ApplyStackChangesStream> {
        use apply_stack_changes::event::Event as Case;

        let flushes = flushes(&request)?;
        let request = request.into_inner();
        refuse_policies(request.tfpolicy_plugin_path(), &request.policy_paths)?;
        let stack =
            self.stack(request.stack_config_handle, request.dependency_locks_handle, request.provider_cache_handle)?;
        let (inputs, ranges) = inputs::read(request.input_values)?;
        #[expect(deprecated, reason = "older clients send the plan inline")]
        let inline = request.planned_changes;
        let plan = match (request.plan_handle, inline.is_empty()) {
            (0, false) => PlanReader::read_all(inline).map_err(invalid)?,
            (_, false) => return Err(invalid("the request has both a plan handle and an inline plan")),
            (handle, true) => {
                Arc::into_inner(self.handles.close(handle)?).ok_or_else(|| invalid("the plan is already in use"))?
            }
        };
        let known_description_keys = request.known_description_keys;
        let events = stack.apply(ApplyRequest { plan, inputs, known_description_keys }, self.options());
        let is_extended = self.options().audience.is_extended();
        Ok(self.stream(events, flushes, move |event| {
            let event = match event {
                Event::Change(change) => Case::AppliedChange(change),
                Event::Progress(progress) => Case::Progress(progress),
                Event::Diagnostic(diagnostic, about) => {
                    Case::Diagnostic(ranges.describe_about(&diagnostic, about, is_extended))
                }
            };
            apply_stack_changes::Event { event: Some(event) }
        }))
    }

    async fn open_stack_inspector(
        &self,
        request: Request<open_stack_inspector::Request>,
    ) -> Reply<open_stack_inspector::Response> {
        let request = request.into_inner();
        let stack =
            self.stack(request.stack_config_handle, request.dependency_locks_handle, request.provider_cache_handle)?;
        let state = StateReader::read_all(request.state).map_err(invalid)?;
        let (inputs, ranges) = inputs::read(request.input_values)?;
        let stack_inspector_handle = self.handles.open(Inspector { stack, state, inputs, ranges }, None);
        Ok(Response::new(open_stack_inspector::Response { stack_inspector_handle, diagnostics: Vec::new() }))
    }

    async fn inspect_expression_result(
        &self,
        request: Request<inspect_expression_result::Request>,
    ) -> Reply<inspect_expression_result::Response> {
        let request = request.into_inner();
        let inspector = self.handles.get::<Inspector>(request.stack_inspector_handle)?;
        let within: StackInstance = request.stack_addr.parse().map_err(invalid)?;
        let (expr, mut diagnostics) = spawn_blocking(move || {
            let mut diagnostics = Diagnostics::new();
            let file = diagnostics.report(SourceFile::from_bytes("<expression>", request.expression_src.into()));
            (file.map(|file| syntax::parse_expression(&file, &mut diagnostics)), diagnostics)
        })
        .await
        .map_err(internal)?;
        let mut result = None;
        if let Some(expr) = expr
            && !diagnostics.has_errors()
        {
            let Inspector { stack, state, inputs, .. } = &*inspector;
            let (inspected, found) =
                stack.inspect(state, inputs.clone(), ((&within).into(), vec![expr]), self.options()).await;
            let value = inspected.and_then(|mut it| it.values.pop()?);
            diagnostics.extend(found);
            // An ephemeral value is for the run that made it alone, so it shows as null.
            let value = if diagnostics.has_errors() { None } else { value.map(|value| Encoded::dynamic(&value)) };
            result = value.transpose().map_err(invalid)?.as_ref().map(Encoded::described);
        }
        let diagnostics = diagnostics.iter().map(|diagnostic| inspector.ranges.describe(diagnostic)).collect();
        Ok(Response::new(inspect_expression_result::Response { result, diagnostics }))
    }

    async fn open_terraform_state(
        &self,
        request: Request<open_terraform_state::Request>,
    ) -> Reply<open_terraform_state::Response> {
        self.open_classic(request.into_inner()).await.map(Response::new)
    }

    async fn close_terraform_state(
        &self,
        request: Request<close_terraform_state::Request>,
    ) -> Reply<close_terraform_state::Response> {
        self.handles.close::<ClassicState>(request.get_ref().state_handle)?;
        Ok(Response::new(close_terraform_state::Response {}))
    }

    type MigrateTerraformStateStream = EventStream<migrate_terraform_state::Event>;

    async fn migrate_terraform_state(
        &self,
        request: Request<migrate_terraform_state::Request>,
    ) -> Reply<Self::MigrateTerraformStateStream> {
        self.migrate(request.into_inner()).await.map(Response::new)
    }

    async fn list_resource_identities(
        &self,
        request: Request<list_resource_identities::Request>,
    ) -> Reply<list_resource_identities::Response> {
        let request = request.into_inner();
        self.handles.get_optional::<Locks>(request.dependency_locks_handle)?;
        self.handles.get_optional::<ProviderCache>(request.provider_cache_handle)?;
        let resource = identities(&self.handles.get::<RawState>(request.state_handle)?.state)
            .map_err(|problem| invalid(format_args!("an identity in the state is damaged: {problem}")))?;
        Ok(Response::new(list_resource_identities::Response { resource }))
    }
}

impl Server {
    /// With no locks, only the built-in provider is available.
    fn stack(&self, config: i64, locks: i64, cache: i64) -> Result<Stack, Status> {
        let config = self.handles.get::<Config>(config)?;
        let locks = self.handles.get_optional::<Locks>(locks)?.unwrap_or_default();
        let cache = self.handles.get_optional(cache)?.unwrap_or_else(|| Arc::new(ProviderCache::new([])));
        let work_dir = std::env::current_dir()
            .map_err(|cause| Status::failed_precondition(format!("the working folder cannot be found: {cause}")))?;
        Stack::new(config, &locks, &cache, work_dir).map_err(invalid)
    }

    fn stream<E: Send + 'static, M: Send + 'static>(
        &self,
        events: Events<E>,
        flushes: Flushes,
        message: impl Fn(E) -> M + Send + Sync + 'static,
    ) -> Response<EventStream<M>> {
        self.running.spawn(events.ended());
        delivery::respond(events, message, flushes, self.running.token())
    }
}

fn flushes<T>(request: &Request<T>) -> Result<Flushes, Status> {
    request.extensions().get().cloned().ok_or_else(|| Status::internal("the call came by no known connection"))
}

/// An identity holds only primitives and lists of them, so its JSON says enough to encode it with no schema.
fn identities(state: &State) -> Result<Vec<list_resource_identities::Resource>, PathError> {
    let mut found = Vec::new();
    for (component, stored) in &state.components {
        for (addr, object) in stored.objects.iter().filter(|(addr, _)| addr.deposed.is_none()) {
            let Some(identity) = &object.identity else { continue };
            let identity = json::decode_implied(&identity.json)?;
            let component = describe::component(component).unwrap_or_default();
            found.push(list_resource_identities::Resource {
                component_addr: component.component_addr,
                component_instance_addr: component.component_instance_addr,
                resource_instance_addr: addr.instance.to_string(),
                resource_identity: Some(Encoded::new(&identity, identity.ty())?.described()),
            });
        }
    }
    Ok(found)
}

/// Ignoring them would let through what they are there to stop.
fn refuse_policies(plugin: &str, policies: &[String]) -> Result<(), Status> {
    if plugin.is_empty() && policies.is_empty() {
        return Ok(());
    }
    Err(Status::unimplemented(
        "Stackwire cannot check policies, so it refuses `tfpolicy_plugin_path` and `policy_paths`",
    ))
}
