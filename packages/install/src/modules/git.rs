//! Checks out a repository with the user's own `git`, and so with their credentials and settings.
//!
//! Invariant: no part of a source address can be read by git as an option or as a command to run.

use std::path::Path;
use std::process::Stdio;

use stackwire_sources::RemotePackage;
use tokio::process::Command;

use super::remote::arguments;
use crate::InstallError;

const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];

/// Git sets these when it runs a hook. Inherited, they would point our git at that hook's repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

/// Makes the folder `target`, with no history and the files of `commit`, or else of the package's `ref`. Gives their commit.
pub(super) async fn check_out(
    package: &RemotePackage,
    commit: Option<&str>,
    target: &Path,
) -> Result<String, InstallError> {
    let unusable = |problem: &str| Err(InstallError::Unusable(problem.to_owned()));
    let (scheme, rest) = package.url().split_once("://").unwrap_or_default();
    if !SCHEMES.contains(&scheme) || rest.starts_with('-') {
        return unusable("a git URL starts with `https://`, `http://`, `ssh://`, `git://` or `file://`, and a host");
    }
    let mut revision = None;
    let mut depth = None;
    for (name, value) in arguments(package) {
        match &*name {
            "ref" if value.starts_with('-') => return unusable("a `ref` cannot start with a dash"),
            "ref" => revision = Some(value).filter(|value| !value.is_empty()),
            "depth" if value.parse::<u32>().is_err() => return unusable("`depth` has to be a whole number"),
            "depth" => depth = Some(value).filter(|value| value != "0"),
            _ => return unusable(&format!("a git address takes `ref` and `depth`, and not `{name}`")),
        }
    }

    // The `ref` may have moved on, or be gone.
    revision.take_if(|_| commit.is_some());

    tokio::fs::create_dir(target).await.map_err(InstallError::at(target))?;
    let mut options = Vec::from_iter(depth.as_ref().map(|depth| format!("--depth={depth}")));
    if depth.is_some()
        && let Some(branch) = revision.take()
    {
        options.push(format!("--branch={branch}"));
    }
    let options: Vec<_> = options.iter().map(String::as_str).collect();
    git(target, &[&["clone", "--quiet"], &options[..], &["--", package.url(), "."]].concat()).await?;
    if let Some(commit) = commit
        && git(target, &["cat-file", "-e", commit]).await.is_err()
    {
        let fetched = git(target, &[&["fetch", "--quiet"], &options[..], &["origin", commit]].concat()).await;
        let gone = format!("its locked commit {commit} is gone; `stackwire init --upgrade` takes the present one");
        fetched.map_err(|_| InstallError::Unusable(gone))?;
    }
    if let Some(revision) = commit.or(revision.as_deref()) {
        git(target, &["checkout", "--quiet", revision, "--"]).await?;
    }
    let commit = git(target, &["rev-parse", "HEAD"]).await?;
    if tokio::fs::try_exists(target.join(".gitmodules")).await.unwrap_or(false) {
        git(target, &["submodule", "--quiet", "update", "--init", "--recursive"]).await?;
    }
    tokio::fs::remove_dir_all(target.join(".git")).await.map_err(InstallError::at(target))?;
    Ok(commit)
}

async fn git(folder: &Path, arguments: &[&str]) -> Result<String, InstallError> {
    let mut command = Command::new("git");
    // Several run at once under a progress display, where a prompt would go unseen.
    command.args(arguments).current_dir(folder).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null()).kill_on_drop(true);
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    let output = command.output().await.map_err(|cause| InstallError::Git(format!("it cannot be run: {cause}")))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(InstallError::Git(stderr.split_whitespace().collect::<Vec<_>>().join(" ")))
}
