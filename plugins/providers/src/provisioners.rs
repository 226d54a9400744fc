//! What the engine needs from provisioners, so that it does not depend on how they connect.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use stackwire_hcl::value::Value;
use tokio_util::sync::CancellationToken;

use crate::schema::Block;

/// One run of a provisioner. The values are known and unmarked.
pub struct ProvisionRequest<'a> {
    pub type_name: &'a str,
    pub config: &'a Value,
    pub connection: Option<&'a Value>,
    /// Where relative paths start.
    pub work_dir: &'a Path,
    pub stop: &'a CancellationToken,
    /// Takes each line of output, without its ending.
    pub output: &'a (dyn Fn(&str) + Sync),
}

/// An error is the detail of a diagnostic. It repeats no command, script, output or credential.
#[async_trait]
pub trait Provisioners: Send + Sync {
    /// The schema of a provisioner's own arguments, if there is such a provisioner.
    fn schema(&self, type_name: &str) -> Option<Arc<Block>>;

    fn connection_schema(&self) -> Arc<Block>;

    /// Checks as much of the arguments as is known.
    fn validate(&self, type_name: &str, config: &Value, connection: Option<&Value>) -> Result<(), String>;

    /// Runs one provisioner to its end, or until it is stopped.
    async fn run(&self, request: ProvisionRequest<'_>) -> Result<(), String>;
}
