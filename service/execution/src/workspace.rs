//! Gives a run the folder that it works in.
//!
//! Invariant: no two runs work in one folder at once.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stackwire_common::text;
use stackwire_model::DeploymentKey;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::{RunStatus, Upload};
use stackwire_workspace::{Folder, FolderKind, Layout, Workspace, WorkspaceError, mentions_any};
use tokio::task::spawn_blocking;

use crate::project::Providers;
use crate::{Error, Host, Job, Machine, Project, Stop};

const FOLDER_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// What gives a configuration the absolute path of its working folder.
const ABSOLUTE_PATHS: [&str; 2] = ["abspath(", "path.cwd"];
const CONFIGURATION_ENDINGS: [&str; 4] = [".tf", ".tf.json", ".hcl", ".tfcomponent.json"];

/// A workspace for async code. End with [`Self::close`].
pub(crate) struct RunWorkspace {
    workspace: Arc<Mutex<Workspace>>,
    pub(crate) kind: FolderKind,
    /// It is a local stack's folder or a copy of that, so its user can look at it.
    pub(crate) is_local: bool,
    /// The configuration can put the path of the working folder into a plan.
    pub(crate) uses_absolute_paths: bool,
}

impl RunWorkspace {
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Workspace) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let workspace = self.workspace.clone();
        spawn_blocking(move || work(&mut workspace.lock())).await?
    }

    pub(crate) async fn close(self) {
        _ = spawn_blocking(move || drop(self)).await;
    }
}

/// Gives the run's project, whose files are those of the workspace. `has_kept_files` if the store has generated ones.
pub(crate) async fn prepare(job: &Job, host: &dyn Host, has_kept_files: bool) -> Result<(Project, RunWorkspace), Stop> {
    match &job.project {
        Some(project) => prepare_local(job, host, project.clone(), has_kept_files).await,
        None => prepare_upload(job, host, host.upload().await?).await,
    }
}

async fn prepare_local(
    job: &Job,
    host: &dyn Host,
    project: Arc<Project>,
    has_kept_files: bool,
) -> Result<(Project, RunWorkspace), Stop> {
    let texts: Vec<_> = project.sources().map(|file| file.text().as_bytes()).collect();
    let uses_absolute_paths = mentions_any(&texts, &ABSOLUTE_PATHS);
    let is_alone = project.deployments.names().map(|name| &**name).eq([job.deployment.name.as_str()]);
    // Only an apply brings the files that a deployment generated elsewhere into the stack's own folder.
    let is_in_place = is_alone && !(has_kept_files && job.spec.plan_only);
    let stack = project.stack.files().base_dir().to_owned();
    let usual = move |machine: &Machine, DeploymentKey { stack: name, name: deployment }: &DeploymentKey| {
        if is_in_place { Folder::own(&stack) } else { Folder::usual(&machine.home, FolderKind::Copy, name, deployment) }
    };
    let folder = take_folder(job, host, uses_absolute_paths, usual).await?;
    let kind = folder.kind();
    let open = move || {
        let layout = Layout::of(project.stack.files().base_dir(), &project.stack.config, &project.deployments);
        Workspace::local(&layout, folder).map(|workspace| (project.with_files(workspace.files().clone()), workspace))
    };
    let (project, workspace) = spawn_blocking(open).await??;
    Ok((project, RunWorkspace { workspace: Arc::new(workspace.into()), kind, is_local: true, uses_absolute_paths }))
}

async fn prepare_upload(job: &Job, host: &dyn Host, upload: Upload) -> Result<(Project, RunWorkspace), Stop> {
    let sources = upload.files.iter().filter(|file| text::has_extension(&file.path, &CONFIGURATION_ENDINGS));
    let texts: Vec<_> = sources.flat_map(|file| text::decode(&file.content)).collect();
    let uses_absolute_paths = mentions_any(&Vec::from_iter(texts.iter().map(|it| it.as_bytes())), &ABSOLUTE_PATHS);
    let usual = |machine: &Machine, DeploymentKey { stack, name }: &DeploymentKey| {
        Folder::usual(&machine.home, FolderKind::Upload, stack, name)
    };
    let folder = take_folder(job, host, uses_absolute_paths, usual).await?;
    let kind = folder.kind();
    let machine = job.machine.clone();
    let (loaded, workspace) =
        spawn_blocking(move || Project::unpack(&upload, folder, &machine, Providers::With)).await??;
    let workspace = RunWorkspace { workspace: Arc::new(workspace.into()), kind, is_local: false, uses_absolute_paths };
    match loaded {
        Ok(project) => Ok((project, workspace)),
        Err(diagnostics) => {
            workspace.close().await;
            diagnostics.into_iter().for_each(|diagnostic| host.log(Event::Diagnostic(diagnostic).into()));
            Err(Stop::failed("The configuration has errors."))
        }
    }
}

/// The usual folder if it is free, or else a spare one. An apply that would store a spare one's path waits instead.
async fn take_folder(
    job: &Job,
    host: &dyn Host,
    uses_absolute_paths: bool,
    usual: impl Fn(&Machine, &DeploymentKey) -> Result<Option<Folder>, WorkspaceError> + Clone + Send + 'static,
) -> Result<Folder, Stop> {
    let needs_usual = uses_absolute_paths && !job.spec.plan_only;
    // A resumed run is past the phase in which it could say so.
    let mut has_said_why = job.status.round > 0;
    loop {
        let (machine, deployment, usual) = (job.machine.clone(), job.deployment.clone(), usual.clone());
        let take = move || match usual(&machine, &deployment) {
            Ok(None) | Err(WorkspaceError::Write(_)) if !needs_usual => Folder::spare(&machine.home).map(Some),
            taken => taken,
        };
        if let Some(folder) = spawn_blocking(take).await?? {
            return Ok(folder);
        }
        if !std::mem::replace(&mut has_said_why, true) {
            let reason = "Another run is using the working folder, whose absolute path the configuration reads.";
            host.log(Event::Status(RunStatus { reasons: vec![reason.to_owned()], ..job.status.clone() }).into());
        }
        if job.cancel.run_until_cancelled(tokio::time::sleep(FOLDER_POLL_INTERVAL)).await.is_none() {
            return Err(host.cancellation());
        }
    }
}
