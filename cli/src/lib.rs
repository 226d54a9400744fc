//! The `stackwire` command: a client of the `Runs` service, in this process or on a server.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod args;
mod commands;
mod context;
mod draw;
mod failure;
mod files;
mod follow;
mod rpcapi;
mod sign_ins;
mod signals;
mod telemetry;
mod terminal;
mod ui;

use std::io::Write;
use std::process::ExitCode;
use std::{env, io, thread};

use clap::CommandFactory;
use stackwire_common::limits::{PLAIN_STACK_SIZE, STACK_SIZE};
use tokio::runtime::Builder;

use self::args::{Cli, Command};
use self::context::Context;
use self::failure::{Failure, Outcome, exit_code};
use self::telemetry::Telemetry;

/// `version` is what `--version` prints.
pub fn main(version: &'static str) -> ExitCode {
    // Agents start one of these for each plan and each apply, so it does without building the parser.
    if env::args_os().skip(1).eq(["rpcapi"]) {
        // It has one client, and evaluates on other threads. More threads here would only wake each other.
        return on_runtime(Builder::new_multi_thread().worker_threads(1), rpcapi::run);
    }
    if env::args_os().skip(1).eq([stackwire_worker::process::COMMAND]) {
        return on_runtime(&mut Builder::new_multi_thread(), commands::worker::run_process);
    }
    match Cli::read(version) {
        Ok(cli) => on_runtime(&mut Builder::new_multi_thread(), move || run(cli, version)),
        // Not clap's own exit code for a mistake, 2, which here means that there are changes.
        Err(error) => {
            _ = error.print();
            if error.use_stderr() && env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json") {
                _ = writeln!(io::stdout(), "{}", Failure::from_usage(&error).json());
            }
            exit_code(!error.use_stderr())
        }
    }
}

/// Runs a command on a thread whose stack is large enough to parse at the nesting limit. The main thread's is not.
fn on_runtime<F: Future<Output = ExitCode>>(
    builder: &mut Builder,
    command: impl FnOnce() -> F + Send + 'static,
) -> ExitCode {
    let runtime = builder.enable_all().thread_stack_size(PLAIN_STACK_SIZE).build();
    let body = || {
        let runtime = runtime?;
        let telemetry = Telemetry::start(runtime.handle());
        let code = runtime.block_on(command());
        drop(telemetry);
        // Each command has waited for whatever matters. A shutdown that does not wait would detach threads as they
        // exit, which can crash in glibc when their stacks are this large.
        std::mem::forget(runtime);
        Ok(code)
    };
    let spawned = thread::Builder::new().name("command".to_owned()).stack_size(STACK_SIZE).spawn(body);
    spawned.and_then(|thread| thread.join().unwrap_or(Ok(ExitCode::FAILURE))).unwrap_or_else(|error: io::Error| {
        eprintln!("error: cannot start: {error}");
        ExitCode::FAILURE
    })
}

async fn run(cli: Cli, version: &'static str) -> ExitCode {
    let mut context = Context::new(cli.common);
    let outcome = dispatch(&mut context, cli.command, version).await;
    context.terminal.flush();
    if let Some(page) = context.page.take()
        && outcome.is_ok()
    {
        page.serve_until_stopped(&mut context.terminal).await;
    }
    context.close().await;
    let lost_output =
        context.terminal.take_error().map(|error| Failure::new(format!("cannot write to stdout: {error}")));
    outcome.and_then(|code| lost_output.map_or(Ok(code), Err)).unwrap_or_else(|failure| {
        if context.options.json {
            context.terminal.out_line(&failure.json());
        }
        context.terminal.err(&failure.text());
        context.terminal.flush();
        ExitCode::FAILURE
    })
}

async fn dispatch(context: &mut Context, command: Command, version: &'static str) -> Outcome {
    if let Some(directory) = &context.options.directory {
        env::set_current_dir(directory).map_err(Failure::cannot("change to", directory))?;
    }
    match command {
        Command::New(args) => commands::new::run(context, args),
        Command::Init(args) => commands::init::run(context, args).await,
        Command::Fmt(args) => commands::fmt::run(context, args),
        Command::Validate => commands::validate::run(context).await,
        Command::Plan(args) => commands::run::plan(context, args).await,
        Command::Apply(args) => commands::run::apply(context, args).await,
        Command::Destroy(args) => commands::run::destroy(context, args).await,
        Command::Status(args) => commands::status::run(context, args).await,
        Command::Drift(args) => commands::run::drift(context, args).await,
        Command::Console(args) => commands::console::run(context, args).await,
        Command::Output(args) => commands::output::run(context, args).await,
        Command::State(args) => commands::state::run(context, args).await,
        Command::Stacks(args) => commands::stacks::run(context, args).await,
        Command::Deployments(args) => commands::deployments::run(context, args).await,
        Command::Runs(args) => commands::runs::run(context, args).await,
        Command::Store(args) => commands::store::run(context, args).await,
        Command::Watch(args) => commands::watch::run(context, args).await,
        Command::Record(args) => commands::record::run(context, args).await,
        Command::Replay(args) => commands::replay::run(context, args).await,
        Command::Migrate(args) => commands::migrate::run(context, args).await,
        Command::Pack(args) => commands::pack::run(context, args).await,
        Command::Serve(args) => commands::serve::run(context, args).await,
        Command::Worker(args) => commands::worker::run(context, args).await,
        Command::Workers(args) => commands::workers::run(context, args).await,
        Command::Login => commands::login::login(context).await,
        Command::Logout => commands::login::logout(context).await,
        Command::Tokens(args) => commands::tokens::run(context, args).await,
        Command::Settings(args) => commands::settings::run(context, args).await,
        Command::Audit(args) => commands::audit::run(context, args).await,
        Command::Rpcapi => Ok(rpcapi::run().await),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command().version(version), "stackwire", &mut script);
            context.terminal.out_exactly(&String::from_utf8_lossy(&script));
            Ok(ExitCode::SUCCESS)
        }
    }
}
