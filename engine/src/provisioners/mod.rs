//! The provisioners `local-exec`, `remote-exec` and `file`: what they take, and how they run.
//!
//! Invariant: an error repeats no command, script, output or credential, any of which may be sensitive. Commands and
//! their output go only to `output`, where the caller can hide them.

mod arguments;
mod file;
mod lines;
mod local_exec;
mod remote_exec;
mod ssh;

use std::path::Path;

pub use arguments::{connection_schema, schema, validate};
pub use ssh::validate_connection;
use stackwire_lang::value::Value;
use tokio_util::sync::CancellationToken;

const STOPPED: &str = "the provisioner was stopped before it finished";

/// Takes one line, without its ending.
type Output<'a> = &'a (dyn Fn(&str) + Sync);

/// What every provisioner runs with.
#[derive(Clone, Copy)]
struct Context<'a> {
    /// Where relative paths start.
    work_dir: &'a Path,
    stop: &'a CancellationToken,
    output: Output<'a>,
}

impl Context<'_> {
    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        self.stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(STOPPED.to_owned()))
    }
}

/// Runs one provisioner to its end, or until `stop`. The values are known and unmarked.
pub async fn run(
    type_name: &str,
    config: &Value,
    connection: Option<&Value>,
    work_dir: &Path,
    stop: &CancellationToken,
    output: &(dyn Fn(&str) + Sync),
) -> Result<(), String> {
    validate(type_name, config)?;
    if stop.is_cancelled() {
        return Err(STOPPED.to_owned());
    }
    let context = Context { work_dir, stop, output };
    if type_name == arguments::LOCAL_EXEC {
        return local_exec::run(config, context).await;
    }
    let connection = connection
        .filter(|connection| !connection.is_null())
        .ok_or_else(|| format!("the `{type_name}` provisioner needs a `connection` block that names a `host`"))?;
    let settings = ssh::Settings::read(connection)?;
    // Boxed, so that the large futures of SSH do not weigh on every resource instance.
    if type_name == arguments::FILE {
        Box::pin(context.unless_stopped(file::run(config, &settings, context))).await
    } else {
        Box::pin(remote_exec::run(config, &settings, context)).await
    }
}

#[cfg(test)]
mod tests;
