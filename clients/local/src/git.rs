//! Asks git about the repository that a folder is in.

use std::path::Path;

use stackwire_common::git::{ANY_OWNER, output, repository_of};
use stackwire_proto::origin::normalize_remote;
use stackwire_proto::v1::Revision;
use tokio::task::spawn_blocking;

/// Absent outside a repository, before its first commit, and in one that git does not trust.
pub async fn revision(folder: &Path) -> Option<Revision> {
    let folder = tokio::fs::canonicalize(folder).await.ok()?;
    let arguments = ["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind"];
    let status = spawn_blocking(move || output(repository_of(&folder)?, &[], &arguments)).await.ok()??;
    // Where there is no commit or no branch, git prints a word in brackets.
    let header = |name| status.lines().find_map(|line| line.strip_prefix(name)).filter(|it| !it.starts_with('('));
    Some(Revision {
        commit: header("# branch.oid ")?.to_owned(),
        branch: header("# branch.head ").unwrap_or_default().to_owned(),
        dirty: status.lines().any(|line| !line.starts_with('#')),
    })
}

/// The repository's remote, and the folder's path inside it. `folder` is canonical.
pub(crate) fn remote_and_path(folder: &Path) -> Option<(String, String)> {
    let top = repository_of(folder)?;
    let listed = output(top, &ANY_OWNER, &["remote", "-v"])?;
    let fetched = listed.lines().filter_map(|line| line.split_once(" (fetch)")?.0.split_once('\t'));
    let (_, url) = fetched.min_by_key(|(name, _)| *name != "origin")?;
    let remote = match top.join(url).canonicalize() {
        Ok(on_this_machine) => normalize_remote(&on_this_machine.to_string_lossy()),
        Err(_) if url.starts_with('.') => normalize_remote(&top.join(url).to_string_lossy()),
        Err(_) => normalize_remote(url),
    };
    Some((remote, folder.strip_prefix(top).ok()?.to_string_lossy().into_owned()))
}
