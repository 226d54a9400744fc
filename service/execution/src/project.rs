//! A loaded configuration: the stack, its providers and its deployment files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackwire_config::deployment::Deployments;
use stackwire_config::stack::find_stack_files;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_model::DeploymentKey;
use stackwire_proto::v1::configuration::Source;
use stackwire_proto::v1::{self, Upload};
use stackwire_rpcapi::diagnostics::{describe, describe_unloaded};
use stackwire_rpcapi::operation::Stack;
use stackwire_workspace::Workspace;
use tokio::task::spawn_blocking;

use crate::Error;

/// The folders that projects use on this machine.
#[derive(Clone)]
pub struct Machine {
    /// Holds the folders that uploads are unpacked in.
    pub home: PathBuf,
    pub plugin_dirs: Vec<PathBuf>,
}

pub struct Project {
    pub(super) stack: Stack,
    pub(super) deployments: Deployments,
    /// What loading warned of.
    pub(super) warnings: Diagnostics,
    workspace: Option<Workspace>,
}

/// Why a configuration could not be loaded.
pub type Rejection = Vec<v1::Diagnostic>;

impl Project {
    /// Loads the configuration of a request. End with [`Self::close`].
    pub async fn load(source: Source, machine: &Machine) -> Result<Result<Self, Rejection>, Error> {
        let Machine { home, plugin_dirs } = machine.clone();
        let load = move || match source {
            Source::Directory(folder) => Ok(Self::in_place(folder.as_ref(), &plugin_dirs)),
            Source::Upload(upload) => Ok(Self::unpacked(Workspace::temporary(&home, &upload)?, &plugin_dirs)),
        };
        spawn_blocking(load).await?
    }

    /// Loads an upload in the folder of a deployment, which the caller holds.
    pub(crate) async fn load_for_run(
        upload: Upload,
        deployment: &DeploymentKey,
        machine: &Machine,
    ) -> Result<Result<Self, Rejection>, Error> {
        let Machine { home, plugin_dirs } = machine.clone();
        let DeploymentKey { stack, name } = deployment.clone();
        spawn_blocking(move || Ok(Self::unpacked(Workspace::for_run(&home, &stack, &name, &upload)?, &plugin_dirs)))
            .await?
    }

    /// Removes the unpacked files without blocking the caller's thread, as a plain drop would.
    pub async fn close(self: Arc<Self>) {
        if self.workspace.is_some() {
            _ = spawn_blocking(move || drop(self)).await;
        }
    }

    fn in_place(folder: &Path, plugin_dirs: &[PathBuf]) -> Result<Self, Rejection> {
        if let Err(problem) = find_stack_files(folder) {
            let detail =
                format!("{}. An upload names the stack's folder in `stack_path`.", problem.describe("The folder"));
            return Err(vec![describe_unloaded(&Diagnostic::error("No stack", detail))]);
        }
        let (stack, mut diagnostics) = Stack::open(folder, plugin_dirs);
        let deployments = Deployments::load(folder, &mut diagnostics);
        match stack {
            Some(stack) if !diagnostics.has_errors() => {
                Ok(Self { stack, deployments, warnings: diagnostics, workspace: None })
            }
            _ => Err(diagnostics
                .iter()
                .map(|diagnostic| describe(diagnostic, stack.as_ref().map(|stack| &*stack.config)))
                .collect()),
        }
    }

    fn unpacked(workspace: Workspace, plugin_dirs: &[PathBuf]) -> Result<Self, Rejection> {
        // A server that was given folders of providers takes none from elsewhere.
        if plugin_dirs.is_empty() {
            let diagnostics = super::locked_providers::install(workspace.stack());
            if diagnostics.has_errors() {
                return Err(diagnostics.iter().map(describe_unloaded).collect());
            }
        }
        let project = Self::in_place(workspace.stack(), plugin_dirs)?;
        Ok(Self { workspace: Some(workspace), ..project })
    }

    pub(super) fn describe(&self, diagnostic: &Diagnostic) -> v1::Diagnostic {
        describe(diagnostic, Some(&self.stack.config))
    }

    pub(super) fn describe_all(&self, mut diagnostics: Diagnostics) -> Vec<v1::Diagnostic> {
        diagnostics.deduplicate();
        diagnostics.iter().map(|diagnostic| self.describe(diagnostic)).collect()
    }
}
