//! `stackwire init`.

mod installation;
mod progress;

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use stackwire_config::operations::Operations;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_install::{Network, ProviderSource, Settings, registry_host};
use stackwire_rpcapi::diagnostics::describe_unloaded;
use stackwire_sources::StackLock;

use self::installation::{Installation, Registry};
use self::progress::InstallProgress;
use crate::context::{Context, require_stack};
use crate::failure::{Failure, Outcome};
use crate::signals::stop_on_signal;
use crate::terminal::text::{GREEN, PLAIN, Text};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(
    after_help = "With --plugin-dir, providers come only from there. Commit .terraform.lock.hcl and stackwire.lock.

Examples:
  stackwire init
  stackwire init --upgrade
  stackwire init --platform linux_arm64 --platform darwin_arm64"
)]
pub struct InitArgs {
    /// Take the newest versions that are allowed, instead of those that are locked or installed
    #[arg(long)]
    upgrade: bool,
    /// The registry for addresses that name none: a host, or `opentofu` [env: STACKWIRE_REGISTRY]
    #[arg(long, value_name = "HOST")]
    registry: Option<String>,
    /// Also lock the providers' checksums for this platform, such as linux_arm64; can be repeated
    #[arg(long = "platform", value_name = "OS_ARCH", value_parser = platform)]
    platforms: Vec<String>,
}

fn platform(text: &str) -> Result<String, &'static str> {
    let is_word =
        |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    let is_platform = text.split_once('_').is_some_and(|(system, processor)| is_word(system) && is_word(processor));
    if is_platform { Ok(text.to_owned()) } else { Err("expected a platform such as `linux_amd64`") }
}

pub async fn run(context: &mut Context, args: InitArgs) -> Outcome {
    let folder = context.directory()?;
    let plugin_dirs = context.local_options()?.plugin_dirs;
    require_stack(&folder)?;
    let stop = stop_on_signal()?;
    let progress = InstallProgress::default();
    let mut diagnostics = Diagnostics::new();
    let mut settings = Settings::load(&mut diagnostics);
    let locked = StackLock::read(&folder, &mut diagnostics).unwrap_or_default();
    let chosen = args.registry.or(settings.registry.take()).or(Operations::registry(&folder, &mut diagnostics));
    let registry =
        Registry { chosen: chosen.as_deref().map(registry_host), present: settings.present_registry(&folder, &locked) };
    settings.registry = Some(registry.host().to_owned());
    let network = Network::new(&settings);
    let methods = match plugin_dirs.is_empty() {
        true => settings.methods(&folder),
        false => plugin_dirs.into_iter().map(|mirror| ProviderSource::Folder(mirror).into()).collect(),
    };
    let installation = Installation {
        folder: &folder,
        network,
        methods,
        settings,
        registry,
        locked,
        upgrade: args.upgrade,
        platforms: args.platforms,
        progress: &progress,
    };
    let outcome = {
        let mut work = std::pin::pin!(installation.install(&mut diagnostics));
        let mut frames = tokio::time::interval(FRAME_INTERVAL);
        loop {
            tokio::select! {
                outcome = &mut work => break outcome,
                () = stop.cancelled() => break Err(Failure::new("stopped; the lock files are as they were")),
                _ = frames.tick() => progress.draw(&mut context.terminal),
            }
        }
    };
    progress.draw(&mut context.terminal);
    diagnostics.deduplicate();
    context.print_diagnostics(&diagnostics.iter().map(describe_unloaded).collect::<Vec<_>>());
    let Some(written) = outcome? else { return Ok(ExitCode::FAILURE) };
    if context.options.json {
        context.terminal.out_line(&progress.to_json());
        return Ok(ExitCode::SUCCESS);
    }
    for file in written {
        context.terminal.err(&Text::line(PLAIN, format!("Wrote {file}. Commit it with the stack.")));
    }
    context.terminal.out(&Text::line(GREEN.bold(), format!("The stack is ready: {}.", progress.totals())));
    Ok(ExitCode::SUCCESS)
}
