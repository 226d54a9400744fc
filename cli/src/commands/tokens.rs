//! `stackwire tokens`.

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand};
use stackwire_proto::v1::{CreateTokenRequest, ListTokensRequest, RevokeTokenRequest, RotateSigningKeyRequest, Token};

use crate::context::Context;
use crate::draw::table::table;
use crate::draw::words::{self, counted};
use crate::failure::Outcome;
use crate::terminal::text::{PLAIN, Text};

#[derive(Args)]
#[command(after_help = "The roles are viewer, planner, approver, operator and admin.

Examples:
  stackwire tokens create ada --grant 'operator:shop/*' --grant 'viewer:*/*' >ada.token
  stackwire tokens list
  stackwire tokens revoke ada")]
pub struct TokensArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a new token. It cannot be shown again
    Create {
        name: String,
        /// A role in the deployments that match these globs; can be repeated
        #[arg(long = "grant", value_name = "ROLE:STACK/DEPLOYMENT", required = true)]
        grants: Vec<String>,
        /// How long it lasts, such as 12h or 30d, or `never` [default: 90d]
        #[arg(long, value_name = "DURATION", value_parser = parse_lifetime)]
        expires: Option<Duration>,
    },
    /// List the tokens, and who is signed in
    List,
    /// Revoke a token, or all the sign-ins of a person or a pipeline. Their streams end
    Revoke { name: String },
    /// Make a new key to sign identity tokens. It is published an hour before it signs
    RotateKey {
        /// Sign with it now, and withdraw the other keys
        #[arg(long)]
        at_once: bool,
    },
}

/// Such as `90m`, `12h` or `30d`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<jiff::Span>().and_then(|it| it.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    let positive = duration.ok().and_then(|it| Duration::try_from(it).ok()).filter(|it| !it.is_zero());
    positive.ok_or_else(|| "expected a duration in minutes, hours, days or weeks, such as 12h or 30d".to_owned())
}

fn parse_lifetime(text: &str) -> Result<Duration, String> {
    if text == "never" { Ok(Duration::ZERO) } else { parse_duration(text) }
}

pub async fn run(context: &mut Context, args: TokensArgs) -> Outcome {
    let (client, request_id, is_json) = (context.admin_client().await?, context.request_id(), context.options.json);
    let said = match args.command {
        Command::Create { name, grants, expires } => {
            let lifetime =
                expires.map(|it| it.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 }));
            let created = client.create_token(CreateTokenRequest { name, grants, lifetime }).await?;
            match is_json {
                true => context.print_json("CreateTokenResponse", &created)?,
                false => context.terminal.out_line(&created.secret),
            }
            format!("This token cannot be shown again. Expires: {}.", expiry(&created.token.unwrap_or_default()))
        }
        Command::List => match client.list_tokens(ListTokensRequest {}).await? {
            listed if is_json => return context.print_json("ListTokensResponse", &listed).map(|()| ExitCode::SUCCESS),
            listed if listed.tokens.is_empty() => "There are no tokens but those in the server's files.".to_owned(),
            listed => {
                let rows: Vec<_> = listed.tokens.into_iter().map(row).collect();
                context.terminal.out(&table(["NAME", "KIND", "CREATED", "BY", "EXPIRES", "GRANTS"], &rows));
                return Ok(ExitCode::SUCCESS);
            }
        },
        Command::Revoke { name } if name.is_empty() => return Err(crate::failure::Failure::new("name a token")),
        Command::Revoke { name } => {
            let answer = client.revoke_token(RevokeTokenRequest { name: name.clone(), request_id }).await?;
            if is_json {
                context.print_json("RevokeTokenResponse", &answer)?;
            }
            format!("Revoked {} of `{name}`.", counted(answer.revoked as usize, "token"))
        }
        Command::RotateKey { at_once } => {
            let answer = client.rotate_signing_key(RotateSigningKeyRequest { at_once, request_id }).await?;
            if is_json {
                context.print_json("RotateSigningKeyResponse", &answer)?;
            }
            format!("Key {} is published, and signs from {} on.", answer.key_id, words::time(answer.start_time))
        }
    };
    if !is_json {
        context.terminal.err(&Text::line(PLAIN, said));
    }
    Ok(ExitCode::SUCCESS)
}

fn expiry(token: &Token) -> String {
    match token.expire_time.and_then(|time| SystemTime::try_from(time).ok()) {
        None => "never".to_owned(),
        Some(time) if time < SystemTime::now() => format!("{} (expired)", words::time(token.expire_time)),
        Some(_) => words::time(token.expire_time),
    }
}

fn row(token: Token) -> [String; 6] {
    let (kind, expires) = (token.kind().as_str_name().to_lowercase(), expiry(&token));
    [token.name, kind, words::time(token.create_time), token.created_by, expires, token.grants.join(" ")]
}
