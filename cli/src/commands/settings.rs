//! `stackwire settings`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use stackwire_proto::v1::{GetSettingsRequest, Settings, UpdateSettingsRequest};
use stackwire_recording::json;

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::files::read_text;
use crate::terminal::text::{PLAIN, Text};

const TYPE: &str = "stackwire.v1.Settings";

#[derive(Args)]
#[command(
    after_help = "The settings hold protections, policies, what stacks share, who signs in, and identity tokens' claims.

Examples:
  stackwire settings show >settings.json
  stackwire settings set settings.json"
)]
pub struct SettingsArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the settings as JSON
    Show,
    /// Replace all of them with those in a JSON file. If it has a `version`, that has to be the current one
    Set { file: PathBuf },
}

pub async fn run(context: &mut Context, args: SettingsArgs) -> Outcome {
    let client = context.admin_client().await?;
    let settings = match &args.command {
        Command::Show => client.get_settings(GetSettingsRequest {}).await?,
        Command::Set { file } => {
            let settings = json::from_text::<Settings>(TYPE, &read_text(file)?)
                .map_err(|error| Failure::new(format!("cannot use `{}`: {error}", file.display())))?;
            client
                .update_settings(UpdateSettingsRequest { settings: Some(settings), request_id: context.request_id() })
                .await?
        }
    };
    match args.command {
        _ if context.options.json => context.print_json("Settings", &settings)?,
        Command::Show => context.terminal.out_line(&json::to_text(TYPE, &settings)?),
        Command::Set { .. } => {
            context.terminal.err(&Text::line(PLAIN, format!("The settings are now at version {}.", settings.version)))
        }
    }
    Ok(ExitCode::SUCCESS)
}
