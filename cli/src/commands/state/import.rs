//! `stackwire state import`.
//!
//! Invariant: an import gives objects a second owner only if a flag says so. `--auto-approve` is not that flag.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use stackwire_config::deployment::{DEFAULT, Deployments};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::SourceFile;
use stackwire_proto::v1::{File, ImportStateRequest, StateTarget};

use super::edit::show_then_do;
use super::file::{Source, StateFile};
use super::{ConfirmArgs, Target};
use crate::commands::deployments::declared;
use crate::context::Context;
use crate::failure::{Failure, Outcome};

#[derive(Args)]
pub struct ImportArgs {
    file: PathBuf,
    /// Take the export of another stack or deployment
    #[arg(long)]
    allow_other_source: bool,
    /// Import into a deployment that the stack does not declare
    #[arg(long)]
    allow_undeclared: bool,
    #[command(flatten)]
    confirm: ConfirmArgs,
}

pub async fn run(context: &mut Context, mut target: Target, args: ImportArgs) -> Outcome {
    let file = StateFile::open(&args.file).await?;
    let known = match declared(context).await? {
        Some(declared) => declared,
        // Without the stack's files, only the store can say which deployments there are.
        None => {
            let stack = context.checkout().await?.listed().await?.unwrap_or_default();
            stack.deployments.into_iter().map(|deployment| deployment.name).collect()
        }
    };
    if target.deployment.is_empty() {
        target.deployment = match (&known[..], &file.source.deployment) {
            ([only], _) | (_, Some(only)) => only.clone(),
            ([], None) => DEFAULT.to_owned(),
            _ => {
                return Err(Failure::new("name a deployment with `--deployment`")
                    .hint(format!("the stack has {}", known.join(", "))));
            }
        };
    }
    if !args.allow_undeclared && !known.contains(&target.deployment) {
        let others = if known.is_empty() { String::new() } else { format!("; it has {}", known.join(", ")) };
        let Target { stack, deployment } = &target;
        return Err(Failure::new(format!("stack `{stack}` declares no deployment `{deployment}`{others}"))
            .hint("declare it first, or pass `--allow-undeclared`"));
    }
    let repository = context.checkout().await?.repository().await?;
    if let (false, Some(difference)) = (args.allow_other_source, difference(&file.source, &target, repository)) {
        return Err(Failure::new(format!("`{}` is the state of {difference}", args.file.display())).hint(
            "two deployments that hold one object can each delete it; if this one is to be its only owner, pass \
             `--allow-other-source`",
        ));
    }

    let raw = file.into_raw().map_err(Failure::cannot("use", &args.file))?;
    let client = context.client().await?;
    let files = Deployments::read_files(&context.directory()?, &mut Diagnostics::new());
    let file = |file: &Arc<SourceFile>| File {
        path: file.name().to_owned(),
        content: file.text().to_owned().into(),
        ..File::default()
    };
    let deployment_files: Vec<_> = files.iter().map(file).collect();
    // Only its providers' schemas are wanted, and an import can do without them.
    let configuration = context.configuration().await.ok();
    let call = async |target: StateTarget| {
        let configuration = configuration.clone().filter(|_| !target.dry_run);
        let (target, raw, deployment_files) = (Some(target), raw.clone(), deployment_files.clone());
        client
            .import_state(ImportStateRequest {
                target,
                raw,
                deployment_files,
                configuration,
                last: true,
                ..Default::default()
            })
            .await
    };
    show_then_do(context, target, args.confirm, call).await?;
    if !args.confirm.dry_run {
        context.checkout().await?.after_import().await?;
    }
    Ok(ExitCode::SUCCESS)
}

fn difference(source: &Source, target: &Target, repository: Option<String>) -> Option<String> {
    let differ = |what, exported: &Option<String>, here: &str| match exported {
        Some(exported) if exported != here => Some(format!("{what} `{exported}`, not of `{here}`")),
        _ => None,
    };
    let exported_from = source.repository.as_ref().map(|remote| remote.to_lowercase());
    differ("stack", &source.stack, &target.stack)
        .or_else(|| differ("deployment", &source.deployment, &target.deployment))
        .or_else(|| differ("a stack of", &exported_from, &repository?.to_lowercase()))
}
