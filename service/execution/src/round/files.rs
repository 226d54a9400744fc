//! Carries the files that providers and provisioners generate from a plan to its apply, and on to the next plan.
//!
//! Invariant: a plan that has waited is applied only with the files that it was made from.

use std::time::{Duration, Instant};

use bytes::Bytes;
use prost::Message;
use stackwire_workspace::{
    Collected, FolderKind, Generated, MAX_GENERATED_BYTES, MAX_GENERATED_FILES, Restored, mentions_any,
};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Execution;
use crate::saved_plan::StoredPlan;
use crate::seal::Seal;
use crate::{Error, Project, Stop};

/// How often an apply looks for generated files, unless that would take more than one part in so many of its time.
const KEEP_INTERVAL: Duration = Duration::from_millis(200);
const KEEP_COST_FACTOR: u32 = 10;

impl Execution<'_> {
    /// Puts back what the deployment's applies have generated.
    pub(super) async fn restore_applied_files(&self, project: &Project) -> Result<(), Stop> {
        if self.workspace.kind == FolderKind::Spare && self.workspace.uses_absolute_paths {
            let detail = "Another run is using this deployment's working folder, so this plan is made in a spare one. \
                          Values from `abspath` or `path.cwd` can show as changes that an apply would not make.";
            self.warn("The plan is made in another folder", detail.to_owned());
        }
        let generated = Generated::decode(self.generated.lock().clone()).map_err(Error::DamagedFiles)?;
        // Watching a stack's own folder costs a walk through it, and only a plan that waits has a use for that.
        let may_wait = if self.spec.plan_only { self.spec.save_plan } else { !self.spec.auto_approve };
        let watches = self.workspace.kind == FolderKind::Own && may_wait && project.stack.has_plugins();
        let restored = self.workspace.with(move |workspace| {
            let restored = workspace.restore_applied(&generated)?;
            if watches {
                workspace.watch();
            }
            Ok(restored)
        });
        let restored = restored.await?;
        if let [first, more @ ..] = &restored.written[..] {
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            let detail =
                format!("This deployment generated `{first}`{more} in a copy, and now works in the stack's folder.");
            self.warn("Generated files were put into the stack's folder", detail);
        }
        self.warn_of_moves(restored);
        Ok(())
    }

    fn warn_of_moves(&self, restored: Restored) {
        for aside in restored.moved_aside {
            let detail = format!("A generated file has taken its place, and it is now `{}`.", aside.display());
            self.warn("A file was moved aside", detail);
        }
    }

    /// Records what the plan has read through `project`. If it `leaves` this workspace, it takes its generated files along.
    pub(super) async fn seal(&self, project: &Project, plan: &mut StoredPlan, leaves: bool) -> Result<(), Stop> {
        if plan.seal.is_some() {
            return Ok(());
        }
        let (sources, files) = (project.file_digests(), project.stack.files().clone());
        let uses_absolute_paths = self.workspace.uses_absolute_paths;
        let raw = std::mem::take(&mut plan.raw);
        let sealed = self.workspace.with(move |workspace| {
            let texts: Vec<_> = raw.iter().map(|part| &part.value[..]).collect();
            let collected = if workspace.is_watched() { workspace.collect(&texts)? } else { Collected::default() };
            let mut seal = Seal::new(sources, &files, &collected.kept);
            let root = workspace.root().to_string_lossy().into_owned();
            seal.folder = Some(root).filter(|root| uses_absolute_paths && mentions_any(&texts, &[root]));
            Ok((seal, collected, raw))
        });
        let (seal, Collected { kept, lost }, raw) = sealed.await?;
        if leaves && let Some(first) = lost.first() {
            return Err(Stop::failed(format!("The plan cannot be kept: {}", over_limit(first))));
        }
        plan.secrets = self.masker.secrets.storable();
        (plan.raw, plan.seal, plan.generated) = (raw, Some(seal), Some(kept).filter(|_| leaves));
        Ok(())
    }

    /// Puts back what a plan from elsewhere generated, unless it was made from other files.
    pub(super) async fn restore_planned_files(&self, project: &Project, plan: &StoredPlan) -> Result<(), Stop> {
        if let Some(seal) = plan.seal.clone() {
            let files = project.stack.files().clone();
            refuse_change(seal.changed_source(project))?;
            let root = self.workspace.with(|workspace| Ok(workspace.root().to_string_lossy().into_owned())).await?;
            let moved = seal.folder.as_ref().filter(|folder| **folder != root);
            refuse_change(moved.map(|folder| {
                format!("it holds absolute paths in `{folder}`, from `abspath` or `path.cwd`, but this run works in `{root}`")
            }))?;
            // First without them, so that a plan that is refused leaves a stack's own folder as it was.
            refuse_change(spawn_blocking(move || seal.changed_read(&files, false)).await?)?;
        }
        let Some(generated) = plan.generated.clone().filter(|generated| !generated.is_empty()) else { return Ok(()) };
        let restored = self.workspace.with(move |workspace| match workspace.edited_since(&generated) {
            Some(path) => Ok(Err(format!("`{path}` has changed since it was made"))),
            None => Ok(Ok(workspace.restore_planned(&generated)?)),
        });
        match restored.await? {
            Ok(restored) => self.warn_of_moves(restored),
            Err(change) => return refuse_change(Some(change)),
        }
        self.check_seal(project, plan).await
    }

    /// Fails if a file function would no longer give what it gave the plan.
    pub(super) async fn check_seal(&self, project: &Project, plan: &StoredPlan) -> Result<(), Stop> {
        let (seal, files) = (plan.seal.clone().unwrap_or_default(), project.stack.files().clone());
        refuse_change(spawn_blocking(move || seal.changed_read(&files, true)).await?)
    }

    /// Stores the generated files as they change, so that a crash loses few, and once more when `applied` is cancelled.
    pub(super) async fn keep_applied_files(&self, applied: &CancellationToken) {
        let mut pause = KEEP_INTERVAL;
        while self.workspace.kind != FolderKind::Own && applied.run_until_cancelled(sleep(pause)).await.is_some() {
            let began = Instant::now();
            if self.workspace.with(|workspace| Ok(workspace.has_changed_again())).await.unwrap_or_default() {
                // The last attempt reports what is wrong.
                _ = self.keep_files().await;
            }
            pause = KEEP_INTERVAL.max(began.elapsed() * KEEP_COST_FACTOR);
        }
        applied.cancelled().await;
        let problem = match self.keep_files().await {
            Ok(None) => return,
            Ok(Some(first_lost)) => over_limit(&first_lost),
            Err(error) => format!("{error}."),
        };
        self.warn("Generated files are not kept", format!("Later runs may not find them all: {problem}"));
    }

    /// Gives the first file that is past the limit. A stack's own folder keeps its files itself.
    async fn keep_files(&self) -> Result<Option<String>, Error> {
        let mut collected = Collected::default();
        if self.workspace.kind != FolderKind::Own {
            collected = self.workspace.with(|workspace| Ok(workspace.collect(&[])?)).await?;
        }
        let encoded = Bytes::from(collected.kept.encode_to_vec());
        if *self.generated.lock() != encoded {
            self.host.keep_generated_files(encoded.clone()).await?;
            *self.generated.lock() = encoded;
        }
        Ok(collected.lost.into_iter().next())
    }

    /// A sentence for the user of a local stack whose providers wrote files somewhere else than in its folder.
    pub(super) async fn say_where_files_are(&self) -> Option<String> {
        let is_kept = self.workspace.kind == FolderKind::Copy || !self.spec.plan_only;
        if !self.workspace.is_local || self.workspace.kind == FolderKind::Own || !is_kept {
            return None;
        }
        let found = self.workspace.with(|it| Ok(it.has_new_files().then(|| it.files().base_dir().to_owned())));
        let folder = found.await.ok()??;
        Some(match self.workspace.kind {
            FolderKind::Copy => {
                format!("The files that this run wrote are in the deployment's own copy, {}.", folder.display())
            }
            _ => "This run worked in a spare folder. The next one gets the files that it wrote.".to_owned(),
        })
    }
}

fn refuse_change(change: Option<String>) -> Result<(), Stop> {
    change.map_or(Ok(()), |change| Err(Stop::stale(format!("The plan is stale: {change}. Make a new plan."))))
}

fn over_limit(first_lost: &str) -> String {
    let mebibytes = MAX_GENERATED_BYTES >> 20;
    format!("`{first_lost}` is past the limit for generated files, {mebibytes} MiB in {MAX_GENERATED_FILES} files.")
}
