//! A client of `Runs`, together with the service if that runs in this process.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackwire_client::{self as client, Client};
use stackwire_proto::v1::{Configuration, configuration};
use stackwire_rpcapi::threads::spawn_blocking;
use stackwire_runs::{LocalOptions, Location, Options, Service};
use stackwire_server::{Caller, in_process, status_of};
use stackwire_workspace::{pack, path_as_text};

use crate::Error;

/// Cheap to clone.
#[derive(Clone)]
pub struct Connection {
    client: Client,
    service: Option<Service>,
}

/// A client of a service in this process, with the rights of `caller`.
pub fn client_of(service: &Service, caller: Arc<Caller>) -> Client {
    Client::in_process(in_process(service.clone(), caller), service.store_location().to_string())
}

impl Connection {
    /// Runs stacks in this process. The store is opened by the first call that needs it. End with [`Self::close`].
    pub fn local(options: LocalOptions) -> Result<Self, client::Error> {
        let service = Service::new(Options::local(options).map_err(status_of)?);
        Ok(Self { client: client_of(&service, Caller::owner().into()), service: Some(service) })
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Absent for a server.
    pub(crate) fn store_location(&self) -> Option<&Location> {
        self.service.as_ref().map(Service::store_location)
    }

    /// Stops the runs of this process gracefully, and waits until all is stored.
    pub async fn close(&self) {
        if let Some(service) = &self.service {
            service.close().await;
        }
    }

    /// The stack in a folder: the folder itself in this process, or else its files and those of its local sources.
    pub async fn configuration(&self, directory: &Path) -> Result<Configuration, Error> {
        let directory = canonical(directory).await?;
        let source = if self.service.is_some() {
            configuration::Source::Directory(path_as_text(&directory)?.to_owned())
        } else {
            let max_bytes = self.get_server().await?.max_upload_bytes;
            configuration::Source::Upload(spawn_blocking(move || pack(&directory, max_bytes)).await??)
        };
        Ok(Configuration { source: Some(source) })
    }
}

/// A connection to a server.
impl From<Client> for Connection {
    fn from(client: Client) -> Self {
        Self { client, service: None }
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

pub(crate) async fn canonical(directory: &Path) -> Result<PathBuf, Error> {
    tokio::fs::canonicalize(directory).await.map_err(Error::unreadable(directory))
}
