//! Asks the `git` program about a repository.

use std::path::Path;
use std::process::{Command, Stdio};

/// For a command that runs nothing of the repository's, and so is safe in one of another user, as CI jobs often have.
pub const ANY_OWNER: [&str; 2] = ["-c", "safe.directory=*"];

/// The top of the repository that a path is in.
pub fn repository_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// What git prints, if it is installed and succeeds.
pub fn output(repository: &Path, options: &[&str], arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    git.args(options).args(arguments).current_dir(repository).stdin(Stdio::null());
    let output = git.env("LC_ALL", "C").env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
