//! Finds the git repository that a folder is in.

use std::path::Path;
use std::process::{Command, Stdio};

use stackwire_proto::origin::normalize_remote;

/// The repository's remote, and the folder's path inside it. `folder` is canonical.
pub(super) fn remote_and_path(folder: &Path) -> Option<(String, String)> {
    let top = folder.ancestors().find(|ancestor| ancestor.join(".git").exists())?;
    let mut git = Command::new("git");
    // Listing remotes runs nothing of the repository's, so it is safe in one of another user, as CI jobs often have.
    git.args(["-c", "safe.directory=*", "remote", "-v"]).current_dir(top).env("LC_ALL", "C");
    let listed = git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").stdin(Stdio::null()).output().ok()?;
    let listed = String::from_utf8_lossy(&listed.stdout);
    let fetched = listed.lines().filter_map(|line| line.split_once(" (fetch)")?.0.split_once('\t'));
    let (_, url) = fetched.min_by_key(|(name, _)| *name != "origin")?;
    let remote = match top.join(url).canonicalize() {
        Ok(on_this_machine) => normalize_remote(&on_this_machine.to_string_lossy()),
        Err(_) if url.starts_with('.') => normalize_remote(&top.join(url).to_string_lossy()),
        Err(_) => normalize_remote(url),
    };
    Some((remote, folder.strip_prefix(top).ok()?.to_string_lossy().into_owned()))
}
