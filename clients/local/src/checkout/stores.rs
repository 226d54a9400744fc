//! Identifies the store that a connection uses, and reads what a folder's own store holds.

use std::path::Path;

use stackwire_proto::v1::{ListStacksRequest, Stack};
use stackwire_runs::{LocalOptions, Location};
use stackwire_workspace::HOME;

use super::record::{KnownState, StoreKind, StoreRef};
use super::{folder_name, holds_objects};
use crate::{Connection, Error};

pub(super) async fn store_of(client: &Connection, folder: &Path) -> Result<StoreRef, Error> {
    let own = Location::folder(&folder.join(HOME)).to_string();
    let (kind, address) = match client.store_location() {
        None => (StoreKind::Server, client.address()),
        Some(Location::Postgres(_)) => (StoreKind::Database, client.address()),
        Some(Location::Sqlite(_)) if client.address() == own => (StoreKind::Own, HOME),
        Some(Location::Sqlite(_)) => (StoreKind::File, client.address()),
    };
    let id = match client.store_location() {
        Some(Location::Sqlite(database)) if !exists(database).await => StoreRef::NEW.to_owned(),
        _ => client.get_server().await?.store_id,
    };
    Ok(StoreRef { kind, id, address: address.to_owned() })
}

/// What a folder without a record has in its `.stackwire/`, as after the applies of a program or an earlier release.
pub(super) async fn states_in_own_store(
    client: &Connection,
    chosen: &StoreRef,
    folder: &Path,
) -> Result<Vec<KnownState>, Error> {
    let list = async |client: &Connection| {
        let stacks = client.list_stacks(ListStacksRequest::default()).await?.stacks;
        Ok::<_, Error>((store_of(client, folder).await?, stacks))
    };
    let (store, mut stacks) = match Location::folder(&folder.join(HOME)) {
        _ if chosen.kind == StoreKind::Own && chosen.id != StoreRef::NEW => list(client).await?,
        Location::Sqlite(database) if exists(&database).await => {
            let own = Connection::local(LocalOptions::new(folder))?;
            let listed = list(&own).await;
            own.close().await;
            listed?
        }
        _ => return Ok(Vec::new()),
    };
    // A server that runs in this folder keeps the stacks of other folders here too.
    stacks.retain(|stack| stack.origin.is_none() && stack.deployments.iter().any(|it| it.state_version > 0));
    let usual_name = folder_name(folder);
    let count = stacks.len();
    let state = |stack: Stack| KnownState {
        store: store.clone(),
        named: count > 1 && stack.name != usual_name,
        imported: false,
        holds_objects: holds_objects(&stack),
        stack: stack.name,
    };
    Ok(stacks.into_iter().map(state).collect())
}

async fn exists(path: &Path) -> bool {
    tokio::fs::metadata(path).await.is_ok()
}
