//! What every command works with: the common options, the terminal, and a client of `Runs`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Args;
use prost::Message;
use stackwire::client::{Client, LocalOptions, RemoteOptions};
use stackwire::proto::v1::{Configuration, Diagnostic};
use stackwire::recording::json;

use crate::draw::diagnostic::diagnostic;
use crate::failure::Failure;
use crate::files::read_text;
use crate::terminal::Terminal;
use crate::ui::Page;

const DEFAULT_STORE: &str = ".stackwire";
const TOKEN_VARIABLE: &str = "STACKWIRE_TOKEN";

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Change to DIR first. Other paths are then relative to it
    #[arg(short = 'C', long = "directory", value_name = "DIR", global = true)]
    pub directory: Option<PathBuf>,
    /// Print JSON. A run prints one event a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Use a `stackwire serve`, with the token in STACKWIRE_TOKEN or --token-file
    #[arg(long, value_name = "URL", env = "STACKWIRE_SERVER", global = true)]
    pub server: Option<String>,
    /// Read the server's token from FILE
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file for the server
    #[arg(long, value_name = "FILE", env = "STACKWIRE_CA_CERT", global = true)]
    ca_cert: Option<PathBuf>,
    /// Keep state here instead of in .stackwire/: a folder, a SQLite file or a URL
    #[arg(long, value_name = "URL", env = "STACKWIRE_STORE", hide_env_values = true, global = true)]
    store: Option<String>,
    /// The stack's name in a shared store [default: its folder's name]
    #[arg(long, value_name = "NAME", env = "STACKWIRE_STACK", global = true)]
    pub stack: Option<String>,
    /// Take providers from this unpacked mirror; can be repeated
    #[arg(long = "plugin-dir", value_name = "DIR", global = true)]
    pub plugin_dirs: Vec<PathBuf>,
}

pub struct Context {
    pub options: Common,
    pub terminal: Terminal,
    /// The web page of `--ui`, which outlasts the command.
    pub page: Option<Page>,
    client: Option<Client>,
}

impl Context {
    pub fn new(mut options: Common) -> Self {
        // An empty variable in the environment means none.
        for option in [&mut options.server, &mut options.store, &mut options.stack] {
            option.take_if(|value| value.is_empty());
        }
        Self { options, terminal: Terminal::new(), page: None, client: None }
    }

    /// The stack's folder, which is the working directory.
    pub fn directory(&self) -> Result<PathBuf, Failure> {
        env::current_dir().map_err(Failure::cannot("find the folder", Path::new(".")))
    }

    pub fn local_options(&self) -> Result<LocalOptions, Failure> {
        let mut options = LocalOptions::new(self.directory()?);
        options.store.clone_from(&self.options.store);
        for folder in &self.options.plugin_dirs {
            options.plugin_dirs.push(folder.canonicalize().map_err(Failure::cannot("use the plugin folder", folder))?);
        }
        Ok(options)
    }

    pub async fn client(&mut self) -> Result<Client, Failure> {
        let client = match (&self.client, &self.options.server) {
            (Some(client), _) => client.clone(),
            (None, Some(url)) => Client::connect(self.remote_options(url)?).await?,
            (None, None) => {
                // A command in the wrong folder is not to start a store there, and then find it empty.
                if self.options.store.is_none() && !Path::new(DEFAULT_STORE).exists() {
                    require_stack(&self.directory()?)?;
                }
                Client::local(self.local_options()?)?
            }
        };
        Ok(self.client.insert(client).clone())
    }

    /// The stack's files, as a request names or carries them.
    pub async fn configuration(&mut self) -> Result<Configuration, Failure> {
        let directory = self.directory()?;
        require_stack(&directory)?;
        Ok(self.client().await?.configuration(&directory).await?)
    }

    pub async fn stack(&mut self) -> Result<String, Failure> {
        match self.options.stack.clone() {
            Some(stack) => Ok(stack),
            None => Ok(self.client().await?.stack_name(&self.directory()?).await?),
        }
    }

    /// Prints a message of the `stackwire.v1` type `name` in protobuf's JSON form.
    pub fn print_json(&mut self, name: &str, message: &impl Message) -> Result<(), Failure> {
        self.terminal.out_line(&json::to_line(&format!("stackwire.v1.{name}"), message)?);
        Ok(())
    }

    pub fn print_diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        diagnostics.iter().for_each(|each| self.terminal.err(&diagnostic("", each)));
    }

    /// Waits until this process's runs have stopped and all is stored.
    pub async fn close(&mut self) {
        if let Some(client) = self.client.take() {
            client.close().await;
        }
    }

    fn remote_options(&self, url: &str) -> Result<RemoteOptions, Failure> {
        if self.options.store.is_some() || !self.options.plugin_dirs.is_empty() {
            return Err(Failure::new("`--store` and `--plugin-dir` do not go with `--server`")
                .hint("a server uses those that `stackwire serve` was started with"));
        }
        let token = match &self.options.token_file {
            Some(path) => read_text(path)?,
            None => env::var(TOKEN_VARIABLE).map_err(|_| {
                Failure::new("the server needs a token")
                    .hint(format!("set {TOKEN_VARIABLE} or pass `--token-file`; `stackwire serve` says where its are"))
            })?,
        };
        let mut options = RemoteOptions::new(url, &token);
        if let Some(path) = &self.options.ca_cert {
            options.ca_certificate = Some(fs::read(path).map_err(Failure::cannot("read", path))?);
        }
        Ok(options)
    }
}

/// To the engine, an empty folder is a valid stack. To a user it is the wrong folder.
pub fn require_stack(directory: &Path) -> Result<(), Failure> {
    let entries = fs::read_dir(directory).map_err(Failure::cannot("read", directory))?;
    let names: Vec<_> = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    // Loading explains the outdated `.tfstack.` itself.
    if names.iter().any(|name| name.contains(".tfcomponent.") || name.contains(".tfstack.")) {
        return Ok(());
    }
    let hint = if names.iter().any(|name| name.ends_with(".tf")) {
        "this is a module; go to the stack that has it as a `component`, or name that folder with `-C`"
    } else {
        "go to a stack's folder, or name it with `-C`"
    };
    Err(Failure::new(format!("`{}` has no `*.tfcomponent.hcl` files", directory.display())).hint(hint))
}
