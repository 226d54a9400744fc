//! The calls that read a deployment's state, and what a stack publishes.
//!
//! Invariant: a reader holds one page of values. Those of one version share its keys and its secrets.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use async_stream::try_stream;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use stackwire_execution::publish;
use stackwire_proto::in_batches;
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::*;
use stackwire_rpcapi::encoding::Key;
use stackwire_rpcapi::secrets::SensitiveAttributes;
use stackwire_rpcapi::state::{self, Exporter, Hiding, Selectors, StoredOutputs};
use stackwire_store::{self as store, DeploymentKey, PublishedValue, Store};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::catalog::check_name;
use crate::claimed::StoreRecords;
use crate::{Error, Place, Service};

const PAGE_BYTES: usize = 48 << 10;

type Entries = Vec<(String, Bytes)>;
type Shared<V> = Arc<OnceCell<Arc<V>>>;

/// Values that last for as long as someone uses them.
struct InUse<K, V>(Mutex<HashMap<K, Weak<OnceCell<Arc<V>>>>>);

impl<K, V> Default for InUse<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> InUse<K, V> {
    /// Without a key the value is the caller's alone. It is shared until the second result is dropped.
    async fn get(
        &self,
        key: Option<K>,
        make: impl Future<Output = Result<V, Error>>,
    ) -> Result<(Arc<V>, Shared<V>), Error> {
        let mut cell = Shared::default();
        if let Some(key) = key {
            let mut all = self.0.lock();
            all.retain(|_, it| it.strong_count() > 0);
            let known = all.entry(key).or_default();
            cell = known.upgrade().unwrap_or(cell);
            *known = Arc::downgrade(&cell);
        }
        Ok((cell.get_or_try_init(|| async { make.await.map(Arc::new) }).await?.clone(), cell))
    }
}

#[derive(Default)]
pub(crate) struct Readers {
    /// By the addresses that were asked for. An export has none, and every key.
    keys: InUse<(store::StateVersion, Option<Vec<String>>), Vec<String>>,
    hidings: InUse<(Vec<store::StateVersion>, SensitiveAttributes), Hiding>,
}

fn pages(
    store: Store,
    version: store::StateVersion,
    keys: Arc<Vec<String>>,
) -> impl Stream<Item = Result<Entries, Error>> {
    try_stream! {
        let (mut next, mut count) = (0, 8);
        while next < keys.len() {
            let wanted = keys[next..keys.len().min(next + count)].to_vec();
            next += wanted.len();
            let page = store.state_entries(version, wanted).await?;
            let bytes: usize = page.iter().map(|(key, value)| key.len() + value.len()).sum();
            count = (count * PAGE_BYTES / bytes.max(1)).clamp(1, count * 2).min(256);
            yield page;
        }
    }
}

async fn find_secrets(
    store: &Store,
    versions: &[store::StateVersion],
    attributes: SensitiveAttributes,
) -> Result<Hiding, Error> {
    let mut hiding = Hiding { attributes, ..Hiding::default() };
    for &version in versions {
        let mut keys = store.keys_to_search(version).await?;
        if let Some(filter) = hiding.attributes.key_filter() {
            keys.extend(store.state_keys(version, Arc::new(filter)).await?);
            keys.sort();
            keys.dedup();
        }
        let mut pages = std::pin::pin!(pages(store.clone(), version, keys.into()));
        while let Some(page) = pages.try_next().await? {
            let add = move || {
                hiding.add(&page);
                hiding
            };
            hiding = spawn_blocking(add).await?;
        }
    }
    Ok(hiding)
}

impl Service {
    /// Version 0 is the current one.
    async fn version(
        &self,
        names: (&str, &str),
        number: u64,
        secrets: Option<Action>,
    ) -> Result<(DeploymentKey, store::StateVersion), Error> {
        let key = self.readable_deployment(names, secrets).await?;
        let version = self.store().await?.state_version(&key, Some(number).filter(|it| *it > 0)).await?;
        Ok((key, version))
    }

    async fn entries_with(
        &self,
        key: &DeploymentKey,
        version: store::StateVersion,
        prefixes: &'static [&str],
    ) -> Result<Entries, Error> {
        match version.number {
            0 => Ok(Vec::new()),
            number => Ok(self.store().await?.read_part_of_state(key, Some(number), prefixes).await?.entries),
        }
    }

    /// What hides the secrets of some deployments: those of their current states, and those in `older`.
    async fn hiding(
        &self,
        keys: &[DeploymentKey],
        older: Option<store::StateVersion>,
    ) -> Result<(Arc<Hiding>, Shared<Hiding>), Error> {
        let store = self.store().await?;
        let (mut versions, mut attributes) = (Vec::from_iter(older), SensitiveAttributes::default());
        for key in keys {
            attributes.add(store.sensitive_attributes(key).await?);
            versions.push(store.state_version(key, None).await?);
        }
        versions.dedup();
        let key = versions.iter().all(|it| it.is_settled).then(|| (versions.clone(), attributes.clone()));
        self.0.readers.hidings.get(key, find_secrets(store, &versions, attributes)).await
    }

    pub async fn get_outputs(&self, request: GetOutputsRequest) -> Result<GetOutputsResponse, Error> {
        let secrets = request.show_sensitive.then_some(Action::ReadSecrets);
        let (key, version) = self.version((&request.stack, &request.deployment), request.version, secrets).await?;
        let entries = self.entries_with(&key, version, StoredOutputs::PREFIXES).await?;
        let is_hidden = !request.show_sensitive && !entries.is_empty();
        let hiding = if is_hidden { Some(self.hiding(&[key], Some(version)).await?.0) } else { None };
        let describe = move || state::describe_outputs(&entries, hiding.as_ref().map(|it| &it.secrets));
        Ok(GetOutputsResponse { outputs: spawn_blocking(describe).await??, omitted: None })
    }

    pub async fn get_published_outputs(
        &self,
        request: GetPublishedOutputsRequest,
    ) -> Result<GetPublishedOutputsResponse, Error> {
        let permission = if request.show_sensitive { Permission::ReadSecrets } else { Permission::Read };
        let stack = Place::SomewhereIn(&request.stack);
        self.require(permission, stack).await?;
        check_name("stack", &request.stack)?;
        if request.show_sensitive {
            self.note_reading(Action::ReadSecrets, stack.into()).await?;
        }
        let store = self.store().await?;
        let mut published = store.published(&request.stack).await?;
        let may_read = |name: &String| self.caller().may(permission, Place::Deployment(&request.stack, name));
        published.values.retain(|_, value| value.sources.iter().all(may_read));
        let keys: Vec<_> = store.deployments(Some(request.stack.clone())).await?.into_iter().map(|it| it.key).collect();
        if published.values.is_empty() && keys.is_empty() {
            return Err(Error::NoSuchStack(request.stack));
        }
        let mut users = publish::users(&StoreRecords(store), &request.stack, &published).await?;
        users.values_mut().for_each(|all| all.retain(|user| self.may_read(&user.stack, &user.deployment)));
        let is_hidden = !request.show_sensitive && !published.values.is_empty();
        let hiding = if is_hidden { Some(self.hiding(&keys, None).await?.0) } else { None };
        let secrets = hiding.as_ref().map(|it| &it.secrets);
        let describe = |(name, PublishedValue { value, sources }): (String, PublishedValue)| {
            Ok(PublishedOutput {
                output: Some(state::describe_output(&name, &state::unpack_value(&value)?, secrets)?),
                deployments: sources.into_iter().collect(),
                users: users.remove(&name).unwrap_or_default(),
            })
        };
        Ok(GetPublishedOutputsResponse {
            outputs: published.values.into_iter().map(describe).collect::<Result<_, Error>>()?,
            omitted: None,
        })
    }

    pub async fn read_state(
        &self,
        request: ReadStateRequest,
    ) -> Result<impl Stream<Item = Result<ReadStateResponse, Error>> + use<>, Error> {
        let secrets = request.show_sensitive.then_some(Action::ReadSecrets);
        let (key, version) = self.version((&request.stack, &request.deployment), request.version, secrets).await?;
        let (store, selectors) = (self.store().await?.clone(), Arc::new(Selectors::parse(&request.addresses)?));
        let late = if request.version == 0 { self.late_results(&key).await? } else { Vec::new() };
        let notes =
            state::describe_pending(self.entries_with(&key, version, Key::PENDING_PREFIXES).await?, &late, &selectors)?;
        let list = async {
            let keys = store.state_keys(version, Arc::new(move |key| selectors.picks(key))).await?;
            Ok(spawn_blocking(|| state::sort_keys(keys)).await??)
        };
        let shared = version.is_settled.then(|| (version, Some(request.addresses.clone())));
        let (keys, shared_keys) = self.0.readers.keys.get(shared, list).await?;
        let is_hidden = request.include_values && !request.show_sensitive;
        // What an apply adds meanwhile may hold a secret that is new, so such a version is read before it is searched.
        let whole = if is_hidden && !version.is_settled {
            Some(store.state_entries(version, keys.to_vec()).await?)
        } else {
            None
        };
        let (hiding, shared_hiding) =
            if is_hidden { self.hiding(&[key], Some(version)).await? } else { Default::default() };
        let mut pages = whole_or(whole, pages(store, version, keys));
        let (request, empty) = (Arc::new(request), ReadStateResponse { version: version.number, ..Default::default() });
        Ok(try_stream! {
            let _shared = (shared_keys, shared_hiding);
            let mut has_answered = !notes.is_empty();
            while let Some(page) = pages.try_next().await? {
                let (request, hiding) = (request.clone(), hiding.clone());
                let (components, objects) = spawn_blocking(move || state::describe_entries(page, &request, &hiding)).await??;
                has_answered |= !(components.is_empty() && objects.is_empty());
                for components in in_batches(components) {
                    yield ReadStateResponse { components, ..empty.clone() };
                }
                for objects in in_batches(objects) {
                    yield ReadStateResponse { objects, ..empty.clone() };
                }
            }
            for notes in in_batches(notes) {
                yield ReadStateResponse { notes, ..empty.clone() };
            }
            if !has_answered {
                yield empty;
            }
        })
    }

    pub async fn export_state(
        &self,
        request: ExportStateRequest,
    ) -> Result<impl Stream<Item = Result<ExportStateResponse, Error>> + use<>, Error> {
        let (key, version) =
            self.version((&request.stack, &request.deployment), request.version, Some(Action::ExportState)).await?;
        let store = self.store().await?.clone();
        // An object that an apply moves meanwhile would be missed, so such a version is read at once.
        let is_changing = !version.is_settled && version.number > 0;
        let whole = if is_changing { Some(store.read_state(&key, Some(version.number)).await?.entries) } else { None };
        let mut exporter = match &whole {
            Some(entries) => Exporter::new(entries)?,
            None => Exporter::new(&self.entries_with(&key, version, Exporter::PREFIXES).await?)?,
        };
        let list = async {
            let mut keys = store.state_keys(version, Arc::new(|_| true)).await?;
            keys.sort();
            Ok(keys)
        };
        let (keys, shared_keys) = self.0.readers.keys.get(version.is_settled.then_some((version, None)), list).await?;
        let mut pages = whole_or(whole, pages(store, version, keys));
        let empty = ExportStateResponse { version: version.number, deployment: key.name, ..Default::default() };
        Ok(try_stream! {
            let (_shared, mut has_answered) = (shared_keys, false);
            while let Some(page) = pages.try_next().await? {
                for raw in in_batches(exporter.export(page)?) {
                    has_answered = true;
                    yield ExportStateResponse { raw, ..empty.clone() };
                }
            }
            if !has_answered {
                yield empty;
            }
        })
    }

    pub async fn list_state_versions(
        &self,
        request: ListStateVersionsRequest,
    ) -> Result<ListStateVersionsResponse, Error> {
        let key = self.readable_deployment((&request.stack, &request.deployment), None).await?;
        let records = self.store().await?.state_versions(&key).await?;
        let versions = records.into_iter().map(|record| StateVersion {
            version: record.version,
            time: Some(record.time.into()),
            run: record.run.unwrap_or_default(),
            summary: record.summary,
            author: record.author,
        });
        Ok(ListStateVersionsResponse { versions: versions.collect(), omitted: None })
    }
}

fn whole_or(
    whole: Option<Entries>,
    pages: impl Stream<Item = Result<Entries, Error>> + Send + 'static,
) -> BoxStream<'static, Result<Entries, Error>> {
    whole.map_or_else(|| pages.boxed(), |entries| stream::iter([Ok(entries)]).boxed())
}
