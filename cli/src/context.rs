//! What every command works with: the common options, the terminal, and a client of `Runs`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Args;
use prost::Message;
use stackwire_client as client;
use stackwire_client::{Client, RemoteOptions};
use stackwire_config::deployment::DEFAULT;
use stackwire_config::stack::find_stack_files;
use stackwire_local::{Checkout, Connection, LocalOptions, StateSelection};
use stackwire_proto::v1::ErrorReason;
use stackwire_proto::v1::{Configuration, Diagnostic, StateTarget};
use stackwire_recording::json;
use stackwire_store::Location;

use crate::draw::diagnostic::diagnostic;
use crate::failure::Failure;
use crate::files::read_text;
use crate::sign_ins;
use crate::terminal::Terminal;
use crate::ui::Page;

const DEFAULT_STORE: &str = ".stackwire";
pub const TOKEN_VARIABLE: &str = "STACKWIRE_TOKEN";

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Change to DIR first. Other paths are then relative to it
    #[arg(short = 'C', long = "directory", value_name = "DIR", global = true)]
    pub directory: Option<PathBuf>,
    /// Print JSON. A run prints one event a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Use a `stackwire serve`, with --token-file, STACKWIRE_TOKEN or a sign-in [env: STACKWIRE_SERVER]
    #[arg(long, value_name = "URL", global = true)]
    pub server: Option<String>,
    /// Read the server's token from FILE
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file for the server
    #[arg(long, value_name = "FILE", env = "STACKWIRE_CA_CERT", global = true)]
    pub ca_cert: Option<PathBuf>,
    /// Keep state here instead of in .stackwire/: a folder, a SQLite file or a URL [env: STACKWIRE_STORE]
    #[arg(long, value_name = "URL", global = true)]
    store: Option<String>,
    /// The stack's name [env: STACKWIRE_STACK] [default: `stack` in stackwire.hcl, or its folder's name]
    #[arg(long, value_name = "NAME", global = true)]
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
    /// Plans go to stdout in another format once their runs have ended, so nothing else may.
    pub prints_plans_later: bool,
    connection: Option<Connection>,
    /// The store and the stack that the options select.
    pub selection: StateSelection,
    checkout: Option<Checkout>,
}

impl Context {
    pub fn new(mut options: Common) -> Self {
        // An empty value means none, so `--server ''` also overrides the variable.
        let variable = |name| env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let is_given = |option: &Option<String>| option.as_ref().is_some_and(|value| !value.is_empty());
        let stack_is_flag = is_given(&options.stack);
        let store_is_flag = is_given(&options.server) || is_given(&options.store);
        options.stack = options.stack.or_else(|| variable("STACKWIRE_STACK"));
        // Either flag wins over both variables.
        if !store_is_flag {
            options.server = options.server.or_else(|| variable("STACKWIRE_SERVER"));
            options.store = options.store.or_else(|| variable("STACKWIRE_STORE"));
        }
        for option in [&mut options.server, &mut options.store, &mut options.stack] {
            option.take_if(|value| value.is_empty());
        }
        let arguments = env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect();
        let selection =
            StateSelection { stack: options.stack.clone(), stack_is_flag, store_is_flag, rebinds: false, arguments };
        Self {
            options,
            terminal: Terminal::new(),
            page: None,
            prints_plans_later: false,
            connection: None,
            selection,
            checkout: None,
        }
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

    /// The store that the options name, for a command that opens it itself.
    pub fn store_location(&self) -> Result<Location, Failure> {
        if self.options.server.is_some() {
            return Err(Failure::new("this works on a store itself, and not through a server")
                .hint("run it in the server's folder with `--server ''`, or name the store with `--store`"));
        }
        Ok(Location::parse(self.options.store.as_deref().unwrap_or(DEFAULT_STORE), &self.directory()?)?)
    }

    pub async fn client(&mut self) -> Result<Client, Failure> {
        Ok(self.connection().await?.client())
    }

    /// For a command that is about a server, or else about a store that one uses.
    pub async fn admin_client(&mut self) -> Result<Client, Failure> {
        let has_store = self.options.store.is_some() || Path::new(DEFAULT_STORE).exists();
        if self.options.server.is_none() && !has_store {
            return Err(Failure::new("there is no store here").hint("name the server with `--server`"));
        }
        self.client().await
    }

    async fn connection(&mut self) -> Result<Connection, Failure> {
        let connection = match (&self.connection, &self.options.server) {
            (Some(connection), _) => connection.clone(),
            (None, Some(_)) if !self.options.plugin_dirs.is_empty() => return Err(not_with_server()),
            (None, Some(url)) => Client::connect(self.remote_options(url)?).await?.on_retry(say_retry).into(),
            (None, None) => {
                // A command in the wrong folder must not create an empty store there.
                if self.options.store.is_none() && !Path::new(DEFAULT_STORE).exists() {
                    require_stack(&self.directory()?)?;
                }
                Connection::local(self.local_options()?)?
            }
        };
        Ok(self.connection.insert(connection).clone())
    }

    /// The stack's files, as a request names or carries them.
    pub async fn configuration(&mut self) -> Result<Configuration, Failure> {
        let directory = self.directory()?;
        require_stack(&directory)?;
        Ok(self.connection().await?.configuration(&directory).await?)
    }

    /// The store and the stack that the command uses. Fails if they are ambiguous.
    pub async fn checkout(&mut self) -> Result<&mut Checkout, Failure> {
        let checkout = match self.checkout.take() {
            Some(checkout) => checkout,
            None => Checkout::open(&self.connection().await?, &self.directory()?, self.selection.clone()).await?,
        };
        Ok(self.checkout.insert(checkout))
    }

    pub async fn stack(&mut self) -> Result<String, Failure> {
        Ok(self.checkout().await?.stack().to_owned())
    }

    /// The state that an edit is for. An empty `deployment` means the stack's only one.
    pub async fn state_target(&mut self, deployment: String) -> Result<StateTarget, Failure> {
        let checkout = self.checkout().await?;
        Ok(StateTarget {
            stack: checkout.stack().to_owned(),
            origin: checkout.origin(),
            deployment,
            ..Default::default()
        })
    }

    /// Prints a message of the `stackwire.v1` type `name` in protobuf's JSON form.
    pub fn print_json(&mut self, name: &str, message: &impl Message) -> Result<(), Failure> {
        self.terminal.out_line(&json::to_line(&format!("stackwire.v1.{name}"), message)?);
        Ok(())
    }

    /// With one, a call to a server is repeated when its answer is lost.
    pub fn request_id(&self) -> String {
        if self.options.server.is_some() { uuid::Uuid::new_v4().to_string() } else { String::new() }
    }

    /// The folder's own stack has nothing until its first run. One that was named is more likely misspelt.
    pub fn or_empty<T: Default>(&self, deployment: &str, read: Result<T, client::Error>) -> Result<T, client::Error> {
        let is_unnamed = self.options.stack.is_none() && ["", DEFAULT].contains(&deployment);
        read.or_else(|error| {
            if is_unnamed && error.reason() == ErrorReason::StackNotFound { Ok(T::default()) } else { Err(error) }
        })
    }

    pub fn print_diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        diagnostics.iter().for_each(|each| self.terminal.err(&diagnostic("", each)));
    }

    /// Waits until this process's runs have stopped and all is stored.
    pub async fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.close().await;
        }
    }

    pub fn remote_options(&self, url: &str) -> Result<RemoteOptions, Failure> {
        if self.options.store.is_some() && !self.selection.store_is_flag {
            return Err(Failure::new("STACKWIRE_SERVER and STACKWIRE_STORE are both set")
                .hint("unset one, or say which is meant with `--server` or `--store`"));
        }
        if self.options.store.is_some() {
            return Err(not_with_server());
        }
        let token = match &self.options.token_file {
            Some(path) => read_text(path)?,
            None => {
                env::var(TOKEN_VARIABLE).map_or_else(|_| sign_ins::find(url), |it| Ok(Some(it)))?.ok_or_else(|| {
                    Failure::new("the server needs a token")
                        .hint(format!("run `stackwire login`, set {TOKEN_VARIABLE} or pass `--token-file`"))
                })?
            }
        };
        self.remote_options_with(url, token)
    }

    pub fn remote_options_with(&self, url: &str, token: String) -> Result<RemoteOptions, Failure> {
        let mut options = RemoteOptions::new(url, &token);
        if let Some(path) = &self.options.ca_cert {
            options.ca_certificate = Some(fs::read(path).map_err(Failure::cannot("read", path))?);
        }
        Ok(options)
    }
}

fn say_retry(error: &client::Error) {
    _ = writeln!(io::stderr(), "Trying again: {}", error.message().replace(char::is_control, " "));
}

fn not_with_server() -> Failure {
    Failure::new("`--store` and `--plugin-dir` do not go with `--server`")
        .hint("a server uses those that `stackwire serve` was started with")
}

pub fn require_stack(directory: &Path) -> Result<(), Failure> {
    find_stack_files(directory).map_err(|problem| Failure::from_no_stack(problem, directory))
}

/// Who is running the command, such as `ada@laptop`.
pub fn caller() -> String {
    let user = env::var("USER").or_else(|_| env::var("LOGNAME")).map(|user| user + "@").unwrap_or_default();
    user + &rustix::system::uname().nodename().to_string_lossy()
}
