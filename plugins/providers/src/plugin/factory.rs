//! Starts the processes of one installed provider, and finds its schema as cheaply as it can.
//!
//! Invariant: nothing in a package is run, and no cached schema is used, before the package has been verified.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::Diagnostic;
use tokio::sync::OnceCell;
use tokio::task::{JoinError, spawn_blocking};

use super::cache;
use super::client::PluginProvider;
use super::connection::Connection;
use crate::schema::ProviderSchema;
use crate::{Provider, ProviderFactory};

/// How long the process that was started for the schema waits to be put to use.
const SPARE_LIFETIME: Duration = Duration::from_secs(30);

/// An installed provider.
pub struct PluginPackage {
    pub address: ProviderAddr,
    /// Empty for one that is in development.
    pub version: String,
    /// The executable, or the folder that holds it.
    pub path: PathBuf,
    /// Returns a hash of the package's contents, or with why it must not be run. It is called on a blocking
    /// thread, when the package is first needed.
    pub verify: Box<dyn Fn() -> Result<String, String> + Send + Sync>,
}

pub struct PluginFactory {
    package: Arc<PluginPackage>,
    /// The handshake of a process that serves in place of the package.
    running: Option<String>,
    cache_folder: Option<PathBuf>,
    /// Where its processes run.
    work_dir: PathBuf,
    loaded: Arc<OnceCell<Loaded>>,
    /// Why loading failed in this phase, so that its many users do not each try again.
    failure: Mutex<Option<Diagnostic>>,
    spare: Arc<Mutex<Option<Connection>>>,
}

struct Loaded {
    executable: PathBuf,
    schema: Arc<ProviderSchema>,
}

impl PluginFactory {
    /// Caches the schema in the user's cache folder.
    pub fn new(package: PluginPackage) -> Self {
        Self::with_cache(package, cache::default_folder())
    }

    pub fn with_cache(package: PluginPackage, cache_folder: Option<PathBuf>) -> Self {
        Self {
            package: Arc::new(package),
            running: None,
            cache_folder,
            work_dir: ".".into(),
            loaded: Arc::default(),
            failure: Mutex::default(),
            spare: Arc::default(),
        }
    }

    /// Runs whatever program the folder holds, and asks it for its schema each time.
    pub fn in_development(address: ProviderAddr, path: PathBuf) -> Self {
        let verify = Box::new(|| Ok(String::new()));
        Self::with_cache(PluginPackage { address, version: String::new(), path, verify }, None)
    }

    /// Uses the one process that this handshake line describes.
    pub fn running(address: ProviderAddr, handshake: String) -> Self {
        Self { running: Some(handshake), ..Self::in_development(address, PathBuf::new()) }
    }

    /// A factory whose processes run in another folder. The two share the schema.
    pub fn in_folder(&self, work_dir: &Path) -> Self {
        Self {
            package: self.package.clone(),
            running: self.running.clone(),
            cache_folder: self.cache_folder.clone(),
            work_dir: work_dir.to_owned(),
            loaded: self.loaded.clone(),
            failure: Mutex::default(),
            spare: Arc::default(),
        }
    }

    async fn loaded(&self) -> Result<&Loaded, Diagnostic> {
        let load_once = || async {
            if let Some(failure) = self.failure.lock().clone() {
                return Err(failure);
            }
            self.load().await.inspect_err(|failure| *self.failure.lock() = Some(failure.clone()))
        };
        self.loaded.get_or_try_init(load_once).await
    }

    async fn load(&self) -> Result<Loaded, Diagnostic> {
        let address = &self.package.address;
        if let Some(handshake) = &self.running {
            let schema = Connection::attach(address, handshake).await?.fetch_schema().await?.decode(address)?;
            return Ok(Loaded { executable: PathBuf::new(), schema: Arc::new(schema) });
        }
        let package = self.package.clone();
        let cache_folder = self.cache_folder.clone();
        let (executable, cache_file, cached) = spawn_blocking(move || {
            let content_hash = (package.verify)().map_err(|why| Diagnostic::error("Provider package refused", why))?;
            let executable = package.find_executable()?;
            let cache_folder = if is_script(&executable) { None } else { cache_folder };
            let cache_file = cache_folder.map(|folder| cache::file_in(&folder, &content_hash, std::env::vars_os()));
            let cached = cache_file.as_deref().and_then(cache::load);
            Ok::<_, Diagnostic>((
                executable,
                cache_file,
                cached.and_then(|encoded| encoded.decode(&package.address).ok()),
            ))
        })
        .await
        .map_err(task_failed)??;
        if let Some(schema) = cached {
            return Ok(Loaded { executable, schema: Arc::new(schema) });
        }

        let connection = Connection::open(address, &executable, &self.work_dir).await?;
        let encoded = connection.fetch_schema().await?;
        let address = address.clone();
        let schema = spawn_blocking(move || {
            let schema = encoded.decode(&address)?;
            cache_file.inspect(|file| cache::store(file, &encoded));
            Ok::<_, Diagnostic>(schema)
        })
        .await
        .map_err(task_failed)??;
        *self.spare.lock() = Some(connection);
        tokio::spawn(expire(Arc::downgrade(&self.spare)));
        Ok(Loaded { executable, schema: Arc::new(schema) })
    }
}

#[async_trait]
impl ProviderFactory for PluginFactory {
    fn version(&self) -> Option<&str> {
        if self.package.version.is_empty() { None } else { Some(&self.package.version) }
    }

    async fn schema(&self) -> Result<Arc<ProviderSchema>, Diagnostic> {
        Ok(self.loaded().await?.schema.clone())
    }

    async fn start(&self) -> Result<Arc<dyn Provider>, Diagnostic> {
        let Loaded { executable, schema } = self.loaded().await?;
        if let Some(handshake) = &self.running {
            let connection = Connection::attach(&self.package.address, handshake).await?;
            return Ok(Arc::new(PluginProvider::shared(connection, schema.clone())));
        }
        let spare = self.spare.lock().take().filter(|spare| !spare.plugin.has_ended());
        let connection = match spare {
            Some(connection) => connection,
            None => {
                let connection = Connection::open(&self.package.address, executable, &self.work_dir).await?;
                // Some providers set themselves up in this call.
                if !schema.capabilities.schema_call_optional {
                    connection.fetch_type_schemas().await?;
                }
                connection
            }
        };
        Ok(Arc::new(PluginProvider::new(connection, schema.clone())))
    }

    async fn release(&self) {
        *self.failure.lock() = None;
        close_spare(&self.spare).await;
    }
}

impl PluginPackage {
    /// As in Terraform, it is the first file named `terraform-provider-TYPE`, with or without a suffix.
    fn find_executable(&self) -> Result<PathBuf, Diagnostic> {
        let prefix = format!("terraform-provider-{}", self.address.type_name());
        let is_named_so = |file: &PathBuf| {
            let suffix = file.file_name().and_then(|name| name.to_str()?.strip_prefix(&prefix));
            suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with(['_', '.']))
        };
        let search = || {
            let path = std::path::absolute(&self.path)?;
            if path.is_file() {
                return Ok(path);
            }
            let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
            let found = entries.into_iter().filter(is_named_so).filter(|file| file.is_file()).min();
            found.ok_or_else(|| io::Error::other(format!("no file there is named `{prefix}…`")))
        };
        search().map_err(|error| {
            let detail = format!("The provider {} is not in `{}`: {error}.", self.address, self.path.display());
            Diagnostic::error("Provider executable not found", detail)
        })
    }
}

/// A script's contents do not identify the program that it starts, so its hash cannot be a schema cache key.
fn is_script(executable: &Path) -> bool {
    let mut start = [0; 2];
    File::open(executable).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

fn task_failed(error: JoinError) -> Diagnostic {
    Diagnostic::error("Cannot load provider", error.to_string())
}

async fn expire(spare: Weak<Mutex<Option<Connection>>>) {
    tokio::time::sleep(SPARE_LIFETIME).await;
    if let Some(spare) = spare.upgrade() {
        close_spare(&spare).await;
    }
}

async fn close_spare(spare: &Mutex<Option<Connection>>) {
    let connection = spare.lock().take();
    if let Some(connection) = connection {
        connection.plugin.close().await;
    }
}
