//! `stackwire worker`, and the process that it or a server starts for each run.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use stackwire_server::{DEFAULT_DRAIN, DEFAULT_MAX_RUNS, prepare_machine};
use stackwire_worker::pool::{Notice, Servers, Worker};
use stackwire_worker::process::{self, Launcher, Size, default_limit};
use stackwire_worker::protocol::{Ending, Identity};

use crate::context::Context;
use crate::draw::words::counted;
use crate::failure::{Failure, Outcome, exit_code};
use crate::signals::stop_on_signal;

/// What a server with local workers and a worker both take.
#[derive(Args)]
pub struct ExecutionArgs {
    /// Let the file functions of uploads read this file or folder of this machine; can be repeated
    #[arg(long = "allow-read", value_name = "PATH")]
    pub readable: Vec<PathBuf>,
    /// The most memory for one run's process, such as 4GiB [default: half of the machine's]
    #[arg(long, value_name = "SIZE")]
    run_memory: Option<Size>,
    /// How long runs may go on after SIGTERM before they are cancelled [default: 20]
    #[arg(long, value_name = "SECONDS")]
    drain: Option<u32>,
}

impl ExecutionArgs {
    pub fn memory(&self) -> Size {
        self.run_memory.unwrap_or_else(default_limit)
    }

    pub fn drain(&self) -> Duration {
        self.drain.map_or(DEFAULT_DRAIN, |seconds| Duration::from_secs(seconds.into()))
    }
}

#[derive(Args)]
#[command(after_help = "It needs a token from `stackwire workers token POOL`, and works in .stackwire/ of its folder.
Runs get this process's environment, and so its cloud credentials.

Examples:
  stackwire worker --server https://stacks.example.com:7420 --pool production --token-file production.token
  stackwire worker --server https://one.example.com:7420,https://two.example.com:7420 --pool default")]
pub struct WorkerArgs {
    /// The pool whose runs it takes
    #[arg(long, value_name = "NAME")]
    pool: String,
    /// What `workers list` and runs call it [default: the machine's name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// How many runs plan or apply at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_RUNS as u16, value_parser = clap::value_parser!(u16).range(1..))]
    max_runs: u16,
    #[command(flatten)]
    execution: ExecutionArgs,
}

pub async fn run(context: &mut Context, args: WorkerArgs) -> Outcome {
    let WorkerArgs { pool, name, max_runs, execution } = args;
    let urls = context.options.server.clone().ok_or_else(|| {
        Failure::new("a worker needs a server, and uses no store").hint("name it with `--server`, without `--store`")
    })?;
    let servers = urls.split(',').map(|url| context.remote_options(url.trim())).collect::<Result<Vec<_>, _>>()?;
    let name = name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
    let servers = Servers::new(Identity::new(name, pool.clone(), max_runs), &servers)?;
    let (memory, drain) = (execution.memory(), execution.drain());
    let machine = prepare_machine(context.local_options()?, execution.readable)?.machine;
    let say = move |notice: Notice| {
        let line = match notice {
            Notice::Connected { url } => format!("Working for pool `{pool}` of {url}"),
            Notice::Unreachable { reason } => format!("Trying again to reach the server: {reason}"),
            Notice::Took(claim) => format!("Took run {} of {}", claim.lease.run, claim.deployment),
            Notice::Left { run, ending: Ending::LetGo } => format!("Done with run {run}"),
            Notice::Left { run, ending: Ending::Lost } => format!("Lost run {run}, since the lease had run out"),
            Notice::Left { run, ending: Ending::NotStored } => format!("Gave up on storing the end of run {run}"),
            Notice::Draining { runs } => format!("Stopping, with {} under way", counted(runs, "run")),
        };
        _ = writeln!(io::stderr(), "{}", line.replace(char::is_control, " "));
    };
    let worker = Worker::new(servers, max_runs, Launcher { machine, memory, observer: |_| () }, say);
    worker.run(&stop_on_signal()?, drain).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn run_process() -> ExitCode {
    let served = async { process::serve(stop_on_signal()?.cancelled_owned()).await };
    exit_code(served.await.inspect_err(|error| _ = writeln!(io::stderr(), "error: {error}")).is_ok())
}
