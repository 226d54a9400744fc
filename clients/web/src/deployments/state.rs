//! What a version of a deployment's state holds, and how two versions differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_client::{Client, Error};
use stackwire_proto::data::Data;
use stackwire_proto::v1::{GetOutputsRequest, ListStateVersionsRequest, Output, ReadStateRequest, StateObject, Value};
use stackwire_view::diff::{Diff, Edit, Line, Tone, entry_lines};
use stackwire_view::{natural_order, object_label};

use super::Place;
use crate::call::{ApiResult, Caller, JsonBody, reply, reply_off_thread};
use crate::responses::{Search, Window, since_epoch};

const OUTPUT_PREFIX: &str = "output.";

impl Place {
    fn state(&self, version: u64, include_values: bool) -> ReadStateRequest {
        let Self { stack, deployment } = self.clone();
        ReadStateRequest { stack, deployment, version, include_values, ..Default::default() }
    }

    async fn outputs(&self, client: &Client, version: u64) -> Result<Vec<Output>, Error> {
        let Self { stack, deployment } = self.clone();
        Ok(client.get_outputs(GetOutputsRequest { stack, deployment, version, show_sensitive: false }).await?.outputs)
    }
}

pub async fn outputs(caller: Caller, JsonBody(place): JsonBody<Place>) -> ApiResult {
    let lines_of = |output: &Output| {
        let data = if output.unknown { Data::Unknown } else { Data::stored(output.value.as_ref(), false) };
        let mut lines = entry_lines(&[(output.name.clone(), Diff::whole(&data).cut_short())]);
        if let Some(first) = lines.first_mut().filter(|_| output.stale) {
            first.notes.push((Tone::Warn, "stale".to_owned()));
        }
        lines
    };
    reply(&json!(place.outputs(caller.client()?, 0).await?.iter().flat_map(lines_of).collect::<Vec<Line>>()))
}

#[derive(Deserialize)]
pub struct Listing {
    #[serde(flatten)]
    place: Place,
    /// 0 for the current one.
    version: u64,
    search: Search,
    window: Window,
}

pub async fn objects(caller: Caller, JsonBody(listing): JsonBody<Listing>) -> ApiResult {
    let (client, Listing { place, version, search, window }) = (caller.client()?, listing);
    // Only a search needs the values of objects that are not on the screen.
    let mut state = client.read_state(place.state(version, !search.is_empty())).await?;
    let json_of = |object: &StateObject| object.value.as_ref().map(|it| it.json.clone()).unwrap_or_default();
    state.objects.retain(|object| search.finds(&[&object.address, &json_of(object)]));
    let addresses: Vec<_> = window.of(&state.objects).1.iter().map(|object| object.address.clone()).collect();
    let mut values = HashMap::new();
    if !addresses.is_empty() {
        let shown = client.read_state(ReadStateRequest { addresses, ..place.state(state.version, true) }).await?;
        values.extend(shown.objects.into_iter().map(|object| (label(&object), object.value)));
    }
    let mut shown = window.show(&state.objects, |object| {
        let value = values.get(&label(object)).and_then(Option::as_ref);
        json!({
            "label": label(object),
            "provider": object.provider_addr,
            "isTainted": object.tainted,
            "lines": Diff::whole(&attributes(value)).cut_short().body_lines(),
        })
    });
    shown["version"] = state.version.into();
    reply(&shown)
}

pub async fn versions(caller: Caller, JsonBody(Place { stack, deployment }): JsonBody<Place>) -> ApiResult {
    let listed = caller.client()?.list_state_versions(ListStateVersionsRequest { stack, deployment }).await?;
    reply(&Json::from_iter(listed.versions.iter().map(
        |it| json!({"version": it.version, "time": it.time.map(since_epoch), "run": it.run, "summary": it.summary, "author": it.author}),
    )))
}

#[derive(Deserialize)]
pub struct Comparison {
    #[serde(flatten)]
    place: Place,
    /// 0 for the empty state before the first version.
    from: u64,
    to: u64,
    window: Window,
}

#[derive(Default, PartialEq)]
struct Entry {
    value: Option<Value>,
    is_tainted: bool,
}

pub async fn difference(caller: Caller, JsonBody(comparison): JsonBody<Comparison>) -> ApiResult {
    let (client, Comparison { place, from, to, window }) = (caller.client()?, comparison);
    let (old, new) = futures::try_join!(entries(client, &place, from), entries(client, &place, to))?;
    reply_off_thread(move || {
        let changed: BTreeSet<_> = old.keys().chain(new.keys()).filter(|it| old.get(*it) != new.get(*it)).collect();
        let mut changed = Vec::from_iter(changed);
        changed.sort_by(|a, b| natural_order(a, b));
        window.show(&changed, |&label| change(label, old.get(label), new.get(label)))
    })
    .await
}

/// The objects and outputs of a version, by label.
async fn entries(client: &Client, place: &Place, version: u64) -> Result<BTreeMap<String, Entry>, Error> {
    if version == 0 {
        return Ok(BTreeMap::new());
    }
    let objects = client.read_state(place.state(version, true)).await?.objects.into_iter();
    let objects = objects.map(|it| (label(&it), Entry { value: it.value, is_tainted: it.tainted }));
    let outputs = place.outputs(client, version).await?.into_iter();
    let outputs =
        outputs.map(|it| (format!("{OUTPUT_PREFIX}{}", it.name), Entry { value: it.value, is_tainted: false }));
    Ok(objects.chain(outputs).collect())
}

fn change(label: &str, old: Option<&Entry>, new: Option<&Entry>) -> Json {
    let edit = match (old, new) {
        (None, _) => Edit::Add,
        (_, None) => Edit::Remove,
        _ => Edit::Update,
    };
    let [before, after] = [old, new].map(|side| side.and_then(|entry| entry.value.as_ref()));
    let lines = match label.strip_prefix(OUTPUT_PREFIX) {
        Some(name) => {
            let diff = Diff::of_value(&Data::stored(before, false), &Data::stored(after, false));
            entry_lines(&[(name.to_owned(), diff.cut_short())])
        }
        None => Diff::of_value(&attributes(before), &attributes(after)).cut_short().body_lines(),
    };
    let [was_tainted, is_tainted] = [old, new].map(|side| side.is_some_and(|entry| entry.is_tainted));
    json!({"label": label, "edit": edit, "wasTainted": was_tainted, "isTainted": is_tainted, "lines": lines})
}

/// Those that are set. State has no schema, so a null or an empty list further in may be a value, and stays.
fn attributes(value: Option<&Value>) -> Data {
    let mut data = Data::stored(value, false);
    if let Data::Map(attributes) = &mut data {
        attributes.retain(|_, attribute| *attribute != Data::Null);
    }
    data
}

fn label(object: &StateObject) -> String {
    object_label(&object.address, &object.deposed_key)
}
