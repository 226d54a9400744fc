//! The calls of the Stacks service that migrate a classic state.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use crate::threads::spawn_blocking;
use futures::StreamExt;
use stackwire_addrs::ProviderAddr;
use stackwire_config::Config;
use stackwire_engine::StateChange;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::value::{Marks, PathError};
use stackwire_proto::terraform1::stacks::applied_change::change_description::Description;
use stackwire_proto::terraform1::stacks::applied_change::{ChangeDescription, RawChange, ResourceInstance};
use stackwire_proto::terraform1::stacks::migrate_terraform_state::{self, Event, event, request};
use stackwire_proto::terraform1::stacks::{AppliedChange, DynamicValue, open_terraform_state};
use stackwire_providers::schema::ProviderSchema;
use stackwire_providers::{BuiltinFactory, ProviderFactory, Stored};
use stackwire_sources::{Locks, ProviderCache};
use tonic::Status;

use super::delivery::EventStream;
use super::{Server, internal, invalid};
use crate::encoding::values::{Encoded, describe_diagnostic};
use crate::encoding::{Entry, Key, StateWriter, describe};
use crate::migration::{ClassicState, Mapping, Migration, Part, Placed};
use crate::operation;

type Schemas = BTreeMap<ProviderAddr, Arc<ProviderSchema>>;

impl Server {
    pub(super) async fn open_classic(
        &self,
        request: open_terraform_state::Request,
    ) -> Result<open_terraform_state::Response, Status> {
        use open_terraform_state::request::State;

        let mut diagnostics = Diagnostics::new();
        let state = match request.state.ok_or_else(|| invalid("the request names no state"))? {
            State::ConfigPath(folder) => {
                diagnostics.report(spawn_blocking(move || read_folder(folder.as_ref())).await.map_err(internal)?)
            }
            State::Raw(bytes) => {
                let state = spawn_blocking(move || ClassicState::read(&bytes)).await.map_err(internal)?;
                Some(state.map_err(|problem| invalid(format_args!("the state cannot be read: {problem}")))?)
            }
        };
        Ok(open_terraform_state::Response {
            state_handle: state.map_or(0, |state| self.handles.open(state, None)),
            diagnostics: diagnostics.iter().map(describe_diagnostic).collect(),
        })
    }

    pub(super) async fn migrate(
        &self,
        request: migrate_terraform_state::Request,
    ) -> Result<EventStream<Event>, Status> {
        let state = self.handles.get::<ClassicState>(request.state_handle)?;
        let config = self.handles.get::<Config>(request.config_handle)?;
        let locks = self.handles.get::<Locks>(request.dependency_locks_handle)?;
        let cache = self.handles.get::<ProviderCache>(request.provider_cache_handle)?;
        let request::MappingOneOf::Simple(rules) =
            request.mapping.ok_or_else(|| invalid("the request has no mapping"))?;

        let mut diagnostics = Diagnostics::new();
        let mapping = read_mapping(rules, &mut diagnostics);
        let migration =
            spawn_blocking(move || Migration::new(&state, &config, |it| mapping.place(it))).await.map_err(internal)?;
        let mut schemas = Schemas::new();
        let providers: BTreeSet<_> = migration.objects.iter().map(|it| &it.object.meta.provider.provider).collect();
        for provider in providers {
            schemas.extend(diagnostics.report(schema(provider, &locks, &cache).await).map(|it| (provider.clone(), it)));
        }
        let events = spawn_blocking(move || events(migration, &schemas, diagnostics))
            .await
            .map_err(internal)?
            .map_err(invalid)?;
        Ok(futures::stream::iter(events).map(|result| Ok(Event { result: Some(result) })).boxed())
    }
}

/// As in Terraform, a folder with no state file has an empty state. One whose state is elsewhere is refused instead.
fn read_folder(folder: &Path) -> Result<ClassicState, Diagnostic> {
    let refuse = |path: &Path, problem: String| {
        Diagnostic::error("Cannot read the state", format!("`{}` cannot be used: {problem}.", path.display()))
    };
    let read = |path: &Path| match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        other => other.map_err(|cause| refuse(path, cause.to_string())),
    };
    let data_dir = folder.join(".terraform");
    let settings: serde_json::Value =
        serde_json::from_slice(&read(&data_dir.join(ClassicState::FILE))?).unwrap_or_default();
    let setting = |name, default| settings["backend"]["config"][name].as_str().unwrap_or(default);
    if let Some(backend) = settings["backend"]["type"].as_str().filter(|backend| *backend != "local") {
        let problem = format!("its state is in the backend `{backend}`; send what `terraform state pull` prints");
        return Err(refuse(folder, problem));
    }
    let selected = read(&data_dir.join("environment"))?;
    let selected = std::env::var("TF_WORKSPACE").unwrap_or_else(|_| String::from_utf8_lossy(&selected).into_owned());
    let file = match selected.trim() {
        "" | "default" => folder.join(setting("path", ClassicState::FILE)),
        name => folder.join(setting("workspace_dir", "terraform.tfstate.d")).join(name).join(ClassicState::FILE),
    };
    match &read(&file)?[..] {
        [] => Ok(ClassicState::default()),
        bytes => ClassicState::read(bytes).map_err(|problem| refuse(&file, problem.to_string())),
    }
}

fn read_mapping(rules: request::Mapping, diagnostics: &mut Diagnostics) -> Mapping {
    let resources = rules.resource_address_map.iter().map(|(from, to)| (from, from.parse().map(Part::Resource), to));
    let modules = rules
        .module_address_map
        .iter()
        .map(|(name, to)| (name, format!("module.{name}").parse().map(Part::Module), to));
    let mut mapping = Mapping::default();
    for (name, from, to) in resources.chain(modules) {
        let problem = from.map_err(|problem| problem.to_string()).and_then(|from| mapping.insert(from, to)).err();
        diagnostics.extend(problem.map(|problem| {
            Diagnostic::error("Invalid mapping", format!("The entry for `{name}` cannot be used: {problem}."))
        }));
    }
    mapping
}

async fn schema(
    provider: &ProviderAddr,
    locks: &Locks,
    cache: &ProviderCache,
) -> Result<Arc<ProviderSchema>, Diagnostic> {
    if *provider == ProviderAddr::built_in() {
        return BuiltinFactory::default().schema().await;
    }
    let package = locks.get(provider).and_then(|lock| Some((cache.find(provider, &lock.version)?, lock)));
    let (package, lock) = package.ok_or_else(|| {
        Diagnostic::error("Provider is not available", format!("The cache has no locked version of `{provider}`."))
    })?;
    let factory = operation::plugin(package, lock.hashes.clone());
    let schema = factory.schema().await;
    factory.release().await;
    schema
}

fn events(
    migration: Migration,
    schemas: &Schemas,
    mut diagnostics: Diagnostics,
) -> Result<Vec<event::Result>, PathError> {
    diagnostics.extend(migration.diagnostics);
    diagnostics.extend(migration.unmapped.iter().map(|addr| {
        Diagnostic::error(
            "Object is not mapped",
            format!("The state holds `{addr}`, which no entry of the mapping covers."),
        )
    }));
    let mut changes = Vec::new();
    for placed in migration.objects {
        let schema = schemas.get(&placed.object.meta.provider.provider);
        let value = schema.and_then(|schema| diagnostics.report(described_value(&placed, schema)));
        changes.push(object_change(placed, value)?);
    }
    for (addr, record) in migration.records {
        changes.push(StateWriter::default().write(vec![StateChange::Component { addr, record: Some(record) }])?);
    }
    let diagnostics = diagnostics.iter().map(describe_diagnostic).map(event::Result::Diagnostic);
    Ok(diagnostics.chain(changes.into_iter().map(event::Result::AppliedChange)).collect())
}

/// The raw object needs no schema, so one that awaits its upgrade is migrated all the same.
fn described_value(
    Placed { addr, object, from, .. }: &Placed,
    schema: &ProviderSchema,
) -> Result<DynamicValue, Diagnostic> {
    let resource = &addr.instance.resource;
    let schema = schema.get(resource.mode.into(), &resource.type_name)?;
    let ty = schema.block.implied_type();
    let value = Stored { version: object.meta.schema_version, json: &object.json }.decode(schema.version, ty).ok();
    let encoded = value.and_then(|it| Encoded::new(&it.mark_paths(&object.sensitive_paths, Marks::SENSITIVE), ty).ok());
    encoded.map(|encoded| encoded.described()).ok_or_else(|| {
        let detail = format!(
            "`{from}` does not fit the schema of the locked provider. It is stored as it is, for a plan to upgrade, \
             and its description has no value."
        );
        Diagnostic::warning("Object is of another schema", detail)
    })
}

fn object_change(placed: Placed, new_value: Option<DynamicValue>) -> Result<AppliedChange, PathError> {
    let Placed { component, addr, object, .. } = placed;
    let description = Description::ResourceInstance(ResourceInstance {
        new_value,
        ..describe::stored_object(&component, &addr, &object.meta)
    });
    let key = Key::Object { component, addr }.to_string();
    Ok(AppliedChange {
        raw: vec![RawChange { key: key.clone(), value: Some(Entry::Object(object).into_raw()?) }],
        descriptions: vec![ChangeDescription { key, description: Some(description) }],
    })
}
