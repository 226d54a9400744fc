//! Reads an object: from the state, from the cloud, by import, or as a data source.

use std::time::Duration;

use futures::future::OptionFuture;
use stackwire_addrs::ResourceInstance;
use stackwire_hcl::value::{Marks, Path, PathError, Value};
use stackwire_hooks::{DeferredReason, Event, ProviderCall, ResourceStatus, Step};
use stackwire_providers::object::{
    check_shape, check_write_only_is_null, mark_sensitive, normalize_blocks, null_write_only,
};
use stackwire_providers::schema::Schema;
use stackwire_providers::{
    self as providers, Deferrable, ImportTarget, MoveRequest, ProviderDiagnostic, Reply, Stored,
};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, sleep};

use super::fractions::has_fraction;
use super::{Configured, ResourceContext};
use crate::operations::Attempts;
use crate::providers::{Call, deferred_reason};
use crate::run::Outcome;
use crate::{Object, StoredObject};

const FIRST_SETTLE_DELAY: Duration = Duration::from_millis(250);
const LONGEST_SETTLE_DELAY: Duration = Duration::from_secs(10);

/// An object that may not exist, and why the provider deferred reading it, if it did.
pub(crate) type Found = (Option<Object>, Option<DeferredReason>);

/// The answers to calls that were made ahead of an object's turn. If one never comes, its call is made as usual.
pub(crate) struct EarlyRead {
    pub upgraded: oneshot::Receiver<Reply<providers::Object>>,
    pub read: oneshot::Receiver<Reply<Deferrable<providers::Object>>>,
    pub _memory: OwnedSemaphorePermit,
}

impl StoredObject {
    /// Its state and its identity.
    fn for_provider(&self) -> (Stored<'_>, Option<Stored<'_>>) {
        let identity = self.identity.as_ref().map(|it| Stored { version: it.version, json: &it.json });
        (Stored { version: self.meta.schema_version, json: &self.json }, identity)
    }
}

/// Has the provider bring a stored object and its identity to the current schema.
pub(crate) async fn upgrade(
    call: &Call,
    type_name: &str,
    schema: &Schema,
    stored: &StoredObject,
) -> Reply<providers::Object> {
    let (state, identity) = stored.for_provider();
    let Reply { result, mut diagnostics } = call.upgrade_state(type_name, state).await;
    let mut result =
        result.map(|value| providers::Object { value, private: stored.meta.private.clone(), identity: None });
    if let Some((stored, schema)) = identity.zip(schema.identity.as_ref()).filter(|_| result.is_some()) {
        let reply = match stored.version == schema.version {
            true => stored.decode(schema.version, schema.block.implied_type()).into(),
            false => call.upgrade_identity(type_name, stored).await,
        };
        diagnostics.extend(reply.diagnostics);
        result = result.zip(reply.result).map(|(object, it)| providers::Object { identity: Some(it), ..object });
    }
    Reply { result, diagnostics }
}

impl ResourceContext<'_> {
    /// Brings a stored object to the current schema, or over from the type that it has been moved from.
    pub async fn load(
        &self,
        stored: &StoredObject,
        moved_from: Option<&ResourceInstance>,
        early: Option<&mut EarlyRead>,
    ) -> Outcome<Object> {
        let reply = match OptionFuture::from(early.map(|it| &mut it.upgraded)).await {
            Some(Ok(reply)) => {
                self.walk.run.proceed().map(|()| reply).inspect(|_| self.provider.report(&self.walk.run))?
            }
            _ => self.ask_to_load(stored, moved_from).await?,
        };
        let object = self.answer(reply)?;
        if object.value.is_null() {
            self.fail_on_protocol_violation(
                "Provider lost an object in upgrading it",
                vec![PathError::new("the result is null")],
            )?;
        }
        self.accept(object, &stored.sensitive_paths, stored.meta.clone())
    }

    async fn ask_to_load(
        &self,
        stored: &StoredObject,
        moved_from: Option<&ResourceInstance>,
    ) -> Outcome<Reply<providers::Object>> {
        let _permit = self.walk.permit().await?;
        let call = self.connect().await?;
        let source = &stored.meta.provider.provider;
        let is_foreign =
            |from: &&ResourceInstance| *from.resource.type_name != *self.type_name() || *source != self.slot.provider;
        Ok(if let Some(from) = moved_from.filter(is_foreign) {
            let (state, identity) = stored.for_provider();
            let request = MoveRequest {
                source_provider: source.as_str(),
                source_type_name: &from.resource.type_name,
                state,
                private: &stored.meta.private,
                identity,
                target_type_name: self.type_name(),
            };
            call.move_state(request).await
        } else {
            upgrade(&call, self.type_name(), &self.schema, stored).await
        })
    }

    /// Reads the object again. If the provider defers that, the object is returned as it was.
    pub async fn refresh(&self, object: &Object, early: Option<EarlyRead>) -> Outcome<Found> {
        let current = object.unmarked();
        let mut began = false;
        let found = self.read_until_settled(&current, early, &mut began).await.and_then(|read| match read {
            Deferrable { deferred: Some(reason), .. } => Ok((Some(object.clone()), Some(deferred_reason(reason)))),
            Deferrable { value, .. } if value.value.is_null() => Ok((None, None)),
            Deferrable { value: read, .. } if read.value == current.value && !has_fraction(&read.value) => {
                let read = providers::Object { identity: read.identity.or(current.identity), ..read };
                Ok((Some(self.object(object.value.clone(), read, object.meta.clone())), None))
            }
            Deferrable { value: read, .. } => {
                let value = normalize_blocks(self.schema_block(), &read.value);
                let read =
                    providers::Object { value, identity: read.identity.or(current.identity), private: read.private };
                Ok((Some(self.accept(read, &object.value.marked_paths(Marks::SENSITIVE), object.meta.clone())?), None))
            }
        });
        if began { self.end_status(ResourceStatus::Refreshed, found) } else { found }
    }

    async fn read_until_settled(
        &self,
        current: &providers::Object,
        mut early: Option<EarlyRead>,
        began: &mut bool,
    ) -> Outcome<Deferrable<providers::Object>> {
        let mut begin = || {
            if !std::mem::replace(began, true) {
                self.status(ResourceStatus::Refreshing);
            }
        };
        let mut missing_since = None;
        let mut delay = FIRST_SETTLE_DELAY;
        let mut attempts = Attempts::new(&self.policy);
        loop {
            let mut reply = None;
            if let Some(early) = early.take() {
                begin();
                reply = self.watch(ProviderCall::Read, early.read).await.ok();
            }
            let reply = match reply {
                Some(reply) => reply,
                None => {
                    let _permit = self.walk.permit().await?;
                    let call = self.connect().await?;
                    begin();
                    self.watch(ProviderCall::Read, call.read(self.type_name(), current, self.provider_meta())).await
                }
            };
            let is_missing =
                reply.result.as_ref().is_some_and(|read| read.deferred.is_none() && read.value.value.is_null());
            if is_missing || reply.result.is_none() {
                self.release_statuses();
            }
            let wait = match self.policy.settle() {
                Some(settle) if is_missing => {
                    if missing_since.is_none() && !settle.is_zero() {
                        self.walk.run.hook(Event::Settling { object: self.object_ref(), settle });
                    }
                    let left = settle.saturating_sub(missing_since.get_or_insert_with(Instant::now).elapsed());
                    let wait = delay.min(left);
                    delay = (delay * 2).min(LONGEST_SETTLE_DELAY);
                    if left.is_zero() { None } else { Some(wait) }
                }
                _ => attempts.next(&self.walk.run, self.object_ref(), &reply.diagnostics),
            };
            match wait {
                Some(wait) => self.walk.run.unless_stopped(sleep(wait)).await?,
                None => return self.answer(reply),
            }
        }
    }

    /// Finds the object that an import names. There is one, unless the provider defers.
    pub async fn import(&self, target: ImportTarget<'_>) -> Outcome<Found> {
        let Deferrable { value: found, deferred } = {
            let _permit = self.walk.permit().await?;
            let call = self.connect().await?;
            self.answer(self.watch(ProviderCall::Import, call.import(self.type_name(), target)).await)?
        };
        if let Some(reason) = deferred {
            return Ok((None, Some(deferred_reason(reason))));
        }
        let mut found: Vec<_> = found.into_iter().filter(|(type_name, _)| type_name == self.type_name()).collect();
        if found.len() > 1 {
            return Err(self.fail("Cannot import several objects at once", "The provider found more than one object."));
        }
        let missing = || self.fail("Cannot import a missing object", "The provider found no such object.");
        let (_, object) = found.pop().filter(|(_, object)| !object.value.is_null()).ok_or_else(missing)?;
        let object = providers::Object { value: normalize_blocks(self.schema_block(), &object.value), ..object };
        let (object, deferred) = self.refresh(&self.accept(object, &[], self.fresh_meta())?, None).await?;
        Ok((Some(object.ok_or_else(missing)?), deferred))
    }

    /// Reads a data source. With `lenient`, the provider's errors are only warnings, and there is then no result.
    pub async fn read_data(
        &self,
        config: &Configured,
        lenient: bool,
    ) -> Outcome<Option<(Object, Option<DeferredReason>)>> {
        self.begin_step(Step::Read);
        let read = self.ask_for_data(config).await.and_then(|mut reply| {
            if lenient && reply.result.is_none() {
                let soften = |it: ProviderDiagnostic| ProviderDiagnostic {
                    path: it.path,
                    ..ProviderDiagnostic::warning(it.summary, it.detail)
                };
                return self.check(reply.diagnostics.drain(..).map(soften).collect()).map(|()| None);
            }
            let Deferrable { value, deferred } = self.answer(reply)?;
            if deferred.is_some() {
                let value = if value.is_null() { config.value.clone() } else { value };
                let object = self.object(
                    config.mark(self.schema_block(), &value),
                    providers::Object::new(value),
                    self.fresh_meta(),
                );
                return Ok(Some((object, deferred.map(deferred_reason))));
            }
            if value.is_null() {
                self.fail_on_protocol_violation(
                    "Provider returned no data",
                    vec![PathError::new("the result is null")],
                )?;
            }
            Ok(Some((self.accept(providers::Object::new(value), &config.sensitive, self.fresh_meta())?, None)))
        });
        self.status(if matches!(read, Ok(Some(_))) { ResourceStatus::Applied } else { ResourceStatus::Errored });
        read
    }

    async fn ask_for_data(&self, config: &Configured) -> Outcome<Reply<Deferrable<Value>>> {
        self.require_whole_folders(config)?;
        let mut attempts = Attempts::new(&self.policy);
        loop {
            let reply = {
                let _permit = self.walk.permit().await?;
                let call = self.connect().await?;
                self.validate(&call, config).await?;
                self.watch(ProviderCall::Read, call.read_data(self.type_name(), &config.value, self.provider_meta()))
                    .await
            };
            match attempts.next(&self.walk.run, self.object_ref(), &reply.diagnostics) {
                Some(delay) => self.walk.run.unless_stopped(sleep(delay)).await?,
                None => return Ok(reply),
            }
        }
    }

    /// What keeps a value that a provider has returned from being stored.
    pub fn storage_problems(&self, value: &Value) -> Vec<PathError> {
        let mut problems: Vec<_> = check_shape(self.schema_block(), value).err().into_iter().collect();
        problems.extend(check_write_only_is_null(self.schema_block(), value));
        if !value.is_wholly_known() {
            value.walk(|path, part| {
                if !part.is_known() {
                    problems.push(PathError::at(path.clone(), "is unknown"));
                }
                !part.is_wholly_known()
            });
        }
        problems
    }

    /// The nearest value that can be stored, with its marks.
    pub fn storable(&self, value: &Value, sensitive: &[Path]) -> Value {
        let value = null_write_only(self.schema_block(), &value.unknown_as_null());
        self.walk.run.noted(mark_sensitive(self.schema_block(), &value.mark_paths(sensitive, Marks::SENSITIVE)))
    }

    fn accept(&self, object: providers::Object, sensitive: &[Path], meta: crate::ObjectMeta) -> Outcome<Object> {
        self.fail_on_protocol_violation("Provider returned an invalid object", self.storage_problems(&object.value))?;
        Ok(self.object(self.storable(&object.value, sensitive), object, meta))
    }
}
