//! The provisioners `local-exec`, `remote-exec` and `file`: what they take, and how they run.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! Invariant: an error repeats no command, script, output or credential, any of which may be sensitive. Commands and
//! their output go only to `output`, where the caller can hide them.

mod arguments;
mod excerpt;
mod file;
mod lines;
mod local_exec;
mod remote_exec;
mod ssh;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_hcl::value::Value;
use stackwire_providers::schema::Block;
use stackwire_providers::{ProvisionRequest, Provisioners};
use tokio_util::sync::CancellationToken;

use self::arguments::{connection_schema, schema, validate};
use self::excerpt::Excerpt;
use self::ssh::validate_connection;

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

/// The provisioners that Terraform has built in.
pub struct BuiltinProvisioners;

#[async_trait]
impl Provisioners for BuiltinProvisioners {
    fn schema(&self, type_name: &str) -> Option<Arc<Block>> {
        schema(type_name)
    }

    fn connection_schema(&self) -> Arc<Block> {
        connection_schema()
    }

    fn validate(&self, type_name: &str, config: &Value, connection: Option<&Value>) -> Result<(), String> {
        validate(type_name, config)?;
        connection.map_or(Ok(()), validate_connection)
    }

    async fn run(&self, request: ProvisionRequest<'_>) -> Result<(), String> {
        let ProvisionRequest { type_name, config, connection, work_dir, stop, output } = request;
        let excerpt = Mutex::new(Excerpt::new(output));
        run(type_name, config, connection, work_dir, stop, &|line| excerpt.lock().push(line)).await
    }
}

async fn run(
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
    if type_name == arguments::FILE {
        context.unless_stopped(file::run(config, &settings, context)).await
    } else {
        remote_exec::run(config, &settings, context).await
    }
}

#[cfg(test)]
mod tests;
