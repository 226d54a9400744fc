//! A loaded configuration: the stack, its providers and its deployment files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stackwire_addrs::Address;
use stackwire_config::deployment::Deployments;
use stackwire_config::stack::find_stack_files;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::functions::{Files, StopCheck};
use stackwire_hcl::source::SourceFile;
use stackwire_proto::v1::configuration::Source;
use stackwire_proto::v1::{self, Upload};
use stackwire_rpcapi::diagnostics::{describe, describe_about, describe_unloaded};
use stackwire_rpcapi::operation::Stack;
use stackwire_sources::Locks;
use stackwire_workspace::{Folder, Workspace, local_files};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::Error;

/// The folders that projects use on this machine.
#[derive(Clone, Serialize, Deserialize)]
pub struct Machine {
    /// Holds the folders that runs work in.
    pub home: PathBuf,
    pub plugin_dirs: Vec<PathBuf>,
    /// The real paths that the file functions of an upload may read outside it.
    pub readable: Vec<PathBuf>,
}

pub struct Project {
    pub(super) stack: Stack,
    pub(super) deployments: Deployments,
    /// What loading warned of.
    pub(super) warnings: Diagnostics,
    /// Where a request's upload is unpacked. A run keeps its own workspace.
    unpacked: Option<Workspace>,
}

/// Why a configuration could not be loaded.
pub(crate) type Rejection = Vec<v1::Diagnostic>;

/// Whether an upload is loaded with its providers. Without them, none is installed or can be run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Providers {
    With,
    Without,
}

pub(crate) fn stop_check(token: &CancellationToken) -> StopCheck {
    let token = token.clone();
    StopCheck::new(move || token.is_cancelled())
}

impl Project {
    /// Loads the configuration of a request. End with [`Self::close`].
    pub(crate) async fn load(
        source: Source,
        machine: &Machine,
        providers: Providers,
    ) -> Result<Result<Self, Rejection>, Error> {
        let machine = machine.clone();
        let load = move || match source {
            Source::Directory(folder) => {
                Ok(Self::open(local_files(folder.as_ref()), Some(&machine.plugin_dirs), &Locks::default()))
            }
            Source::Upload(upload) => {
                let (loaded, workspace) = Self::unpack(&upload, Folder::spare(&machine.home)?, &machine, providers)?;
                Ok(loaded.map(|project| Self { unpacked: Some(workspace), ..project }))
            }
        };
        spawn_blocking(load).await?
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.unpacked.is_none()
    }

    /// Removes the unpacked files without blocking the caller's thread, as a plain drop would.
    pub(crate) async fn close(self) {
        if self.unpacked.is_some() {
            _ = spawn_blocking(move || drop(self)).await;
        }
    }

    /// Blocks.
    pub(crate) fn unpack(
        upload: &Upload,
        folder: Folder,
        machine: &Machine,
        providers: Providers,
    ) -> Result<(Result<Self, Rejection>, Workspace), Error> {
        let workspace = Workspace::unpack(upload, folder, &machine.readable)?;
        let plugin_dirs = if providers == Providers::With { Some(&machine.plugin_dirs[..]) } else { None };
        // A worker that was given folders of providers takes none from elsewhere.
        let mut installed = Locks::default();
        if plugin_dirs.is_some_and(<[_]>::is_empty) {
            let mut diagnostics = Diagnostics::new();
            installed =
                super::locked_providers::install(workspace.files().base_dir(), &mut diagnostics).unwrap_or_default();
            if diagnostics.has_errors() {
                return Ok((Err(diagnostics.iter().map(describe_unloaded).collect()), workspace));
            }
        }
        Ok((Self::open(workspace.files().clone(), plugin_dirs, &installed), workspace))
    }

    fn open(files: Files, plugin_dirs: Option<&[PathBuf]>, installed: &Locks) -> Result<Self, Rejection> {
        let folder = files.base_dir();
        if let Err(problem) = find_stack_files(folder) {
            let detail =
                format!("{}. An upload names the stack's folder in `stack_path`.", problem.describe("The folder"));
            return Err(vec![describe_unloaded(&Diagnostic::error("No stack", detail))]);
        }
        let (stack, mut diagnostics) = match plugin_dirs {
            Some(plugin_dirs) => Stack::open(folder, plugin_dirs, installed),
            None => Stack::open_without_providers(folder),
        };
        let sources = Deployments::read_files(folder, &mut diagnostics);
        let deployments = Deployments::decode(files.clone(), &sources, &mut diagnostics);
        match stack {
            Some(stack) if !diagnostics.has_errors() => {
                Ok(Self { stack: stack.with_files(files), deployments, warnings: diagnostics, unpacked: None })
            }
            _ => Err(diagnostics
                .iter()
                .map(|diagnostic| describe(diagnostic, stack.as_ref().map(|stack| &*stack.config)))
                .collect()),
        }
    }

    /// The same configuration, whose file functions and providers work with other files.
    pub(crate) fn with_files(&self, files: Files) -> Self {
        let mut deployments = self.deployments.clone();
        deployments.readable = files.clone();
        Self { stack: self.stack.with_files(files), deployments, warnings: Diagnostics::new(), unpacked: None }
    }

    /// The files of the stack, its modules and its deployments.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &Arc<SourceFile>> {
        self.stack.config.files.values().chain(&self.deployments.sources)
    }

    /// The digest of each of [`Self::sources`], by a name that does not depend on where they are.
    pub(crate) fn file_digests(&self) -> BTreeMap<String, Vec<u8>> {
        self.sources().map(|file| (file.name().to_owned(), Sha256::digest(file.text()).to_vec())).collect()
    }

    /// One digest for all of the source files, in hex.
    pub(crate) fn digest(&self) -> String {
        let mut hash = Sha256::new();
        for (name, digest) in self.file_digests() {
            hash.update([name.as_bytes(), b"\0", &digest].concat());
        }
        hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Blocks.
    pub(crate) fn providers_digest(&self) -> Vec<u8> {
        Sha256::digest(std::fs::read(self.stack.files().base_dir().join(".terraform.lock.hcl")).unwrap_or_default())
            .to_vec()
    }

    pub(super) fn describe(&self, diagnostic: &Diagnostic) -> v1::Diagnostic {
        describe(diagnostic, Some(&self.stack.config))
    }

    pub(super) fn describe_about(&self, diagnostic: &Diagnostic, about: Option<&Address>) -> v1::Diagnostic {
        describe_about(diagnostic, about, Some(&self.stack.config))
    }

    pub(super) fn describe_all(&self, mut diagnostics: Diagnostics) -> Vec<v1::Diagnostic> {
        diagnostics.deduplicate();
        diagnostics.iter().map(|diagnostic| self.describe(diagnostic)).collect()
    }
}
