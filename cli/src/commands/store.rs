//! `stackwire store`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use stackwire_rpcapi::state;
use stackwire_store::{Key, Location, Rekeyed, Store};
use tokio::task::spawn_blocking;

use crate::context::Context;
use crate::draw::words::counted;
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{PLAIN, Text};

#[derive(Args)]
#[command(after_help = "A key is 32 bytes in base64, in STACKWIRE_KEY, in the file that STACKWIRE_KEY_FILE names,
or printed by STACKWIRE_KEY_COMMAND.

Examples:
  STACKWIRE_KEY_FILE=store.key stackwire store rekey
  STACKWIRE_KEY_FILE=store.key STACKWIRE_NEW_KEY_FILE=next.key stackwire store rekey
  stackwire store backup /backups/monday.db && stackwire store check /backups/monday.db")]
pub struct StoreArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Encrypt the store with the given key, or give it the one in STACKWIRE_NEW_KEY, …_FILE or …_COMMAND
    Rekey,
    /// Copy the store as it is at one moment, while runs go on. Copying a backup restores it
    Backup {
        /// A new file that ends in .db, a folder, or the URL of an empty PostgreSQL database
        #[arg(value_name = "TO")]
        target: String,
    },
    /// Verify that a store or a backup is whole
    Check {
        /// A backup [default: the store]
        backup: Option<String>,
    },
}

pub async fn key_in(variable: &'static str) -> Result<Option<Key>, Failure> {
    Ok(spawn_blocking(|| Key::from_environment(variable)).await??)
}

pub fn no_key() -> Failure {
    Failure::new("no key is given")
        .hint("set STACKWIRE_KEY_FILE to a file that holds it. `openssl rand -base64 32` makes a new one")
}

pub async fn run(context: &mut Context, args: StoreArgs) -> Outcome {
    let location = match &args.command {
        Command::Check { backup: Some(backup) } => Location::parse(backup, &context.directory()?)?,
        _ => context.store_location()?,
    };
    let key = key_in(Key::VARIABLE).await?;
    let report = match args.command {
        Command::Rekey => {
            let new = key_in(Key::NEW_VARIABLE).await?.or(key.clone()).ok_or_else(no_key)?;
            match Store::rekey(&location, key, new).await? {
                Rekeyed::Encrypted => {
                    format!("Encrypted {location}. Restart its servers with the key, and replace its backups.")
                }
                Rekeyed::Rotated => {
                    format!(
                        "{location} now opens only with the new key. Earlier backups and encrypted exports still need the old one."
                    )
                }
                Rekeyed::Unchanged => format!("{location} has that key already."),
            }
        }
        Command::Backup { target } => {
            let target = Location::parse(&target, &context.directory()?)?;
            with_store(&location, key, async |store| Ok(store.copy_to(&target).await?)).await?;
            format!("Copied {location} to {target}.")
        }
        Command::Check { .. } => format!("{location} is sound: {}.", with_store(&location, key, check).await?),
    };
    if context.options.json {
        context.terminal.out_line(&serde_json::json!({"message": report}).to_string());
    } else {
        context.terminal.out(&Text::line(PLAIN, report));
    }
    Ok(ExitCode::SUCCESS)
}

async fn with_store<T>(
    location: &Location,
    key: Option<Key>,
    work: impl AsyncFnOnce(&Store) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let store = Store::open_to_read(location, key.as_ref()).await?;
    let result = work(&store).await;
    store.close().await;
    result
}

/// Says what it holds.
async fn check(store: &Store) -> Result<String, Failure> {
    let checked = store.check().await?;
    let deployments = store.deployments(None).await?;
    let mut objects = 0;
    for deployment in &deployments {
        let entries = store.read_state(&deployment.key, None).await?.entries;
        let read = spawn_blocking(move || state::decode(&entries)).await?;
        let read =
            read.map_err(|error| Failure::new(format!("the state of {} is not sound: {error}", deployment.key)))?;
        objects += read.state.components.values().map(|component| component.objects.len()).sum::<usize>();
    }
    let with_state = counted(deployments.iter().filter(|it| it.state_version > 0).count(), "deployment");
    let encrypted = if checked.is_encrypted { "encrypted" } else { "not encrypted" };
    Ok(format!(
        "{} in {with_state}, {}, {encrypted}",
        counted(objects, "object"),
        counted(checked.rows as usize, "record")
    ))
}
