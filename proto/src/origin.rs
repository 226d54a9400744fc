//! Compares the origins of stacks: a git remote with a path inside the repository, or else a folder.
//!
//! Invariant: a remote is stored and shown only as [`normalize_remote`] gives it, so without credentials.

use std::fmt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use crate::v1::Origin;

/// `HOST/PATH`, which is the same for the ssh and https spellings of one repository.
pub fn normalize_remote(url: &str) -> String {
    let url = url.trim();
    match url.split_once("::") {
        // The rest is a command line, which can hold anything.
        Some(("ext", command)) => {
            return format!("ext/{}", BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(command)[..9]));
        }
        Some(("codecommit", rest)) if let Some((region, repository)) = rest.split_once("://") => {
            return format!("codecommit/{region}/{}", without_credentials(repository));
        }
        _ => {}
    }
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    if scheme == "file" || rest.starts_with('/') {
        return without_git_suffix(rest).to_owned();
    }
    let rest = without_credentials(rest).split(['?', '#']).next().unwrap_or_default();
    let host_end = if rest.starts_with('[') { rest.find(']').map(|at| at + 1) } else { rest.find([':', '/']) };
    let (host, mut path) = rest.split_at(host_end.unwrap_or(rest.len()));
    if !scheme.is_empty() {
        // The port differs between ssh and https.
        path = path.find('/').map_or("", |at| &path[at..]);
    }
    let host = host.to_lowercase();
    let mut names: Vec<&str> = without_git_suffix(path.trim_start_matches(':')).split('/').collect();
    // Azure DevOps and Bitbucket put one more name into the path of one spelling.
    names.retain(|name| !matches!(*name, "" | "_git"));
    let extra = if host == "ssh.dev.azure.com" { "v3" } else { "scm" };
    if names.len() > 2 && names[0] == extra {
        names.remove(0);
    }
    names.insert(0, host.trim_start_matches("ssh.").trim_start_matches("altssh."));
    names.join("/")
}

fn without_credentials(rest: &str) -> &str {
    match rest.split_once('@') {
        // A password can hold any character, so all before the last `@` goes.
        Some((user, _)) if user.split('/').next().is_some_and(|start| start.contains(':')) => {
            rest.rsplit('@').next().unwrap_or_default()
        }
        _ => rest.split('/').next().and_then(|start| start.rfind('@')).map_or(rest, |at| &rest[at + 1..]),
    }
}

fn without_git_suffix(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/')
}

/// A caller from one origin has asked for a stack that is bound to another.
#[derive(Clone, Debug, thiserror::Error)]
pub struct OtherOrigin {
    stack: String,
    bound: Origin,
    caller: Origin,
}

impl fmt::Display for OtherOrigin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stack, bound, caller } = self;
        if caller.to_string() == bound.to_string() {
            writeln!(out, "stack `{stack}` belongs to {bound}, and this is a new folder at that path")?;
        } else {
            writeln!(out, "stack `{stack}` belongs to {bound}, and this is {caller}")?;
        }
        writeln!(
            out,
            "If this is another stack, give it a name of its own: `stack = \"NAME\"` in stackwire.hcl, or `--stack NAME`."
        )?;
        if both_have_remotes(caller, bound) {
            write!(out, "If the stack has moved here, run `stackwire stacks rebind`.")
        } else {
            write!(
                out,
                "If this is the same stack, say so with `--stack {stack}`, or move it here with `stackwire stacks rebind`."
            )
        }
    }
}

pub fn normalize(origin: &Origin) -> Origin {
    Origin {
        remote: normalize_remote(&origin.remote),
        path: origin.path.trim_matches('/').to_owned(),
        ..origin.clone()
    }
}

/// Whether both are one place in one repository or, where a remote is missing, one folder.
pub fn is_same(one: &Origin, other: &Origin) -> bool {
    if both_have_remotes(one, other) {
        one.remote.eq_ignore_ascii_case(&other.remote) && one.path == other.path
    } else {
        !one.folder_id.is_empty() && one.folder_id == other.folder_id
    }
}

fn both_have_remotes(one: &Origin, other: &Origin) -> bool {
    !one.remote.is_empty() && !other.remote.is_empty()
}

/// Refuses a caller unless it may use a stack that is bound to `bound`.
pub fn check(caller: &Origin, bound: &Origin, stack: &str) -> Result<(), Box<OtherOrigin>> {
    if is_same(caller, bound) || (caller.named && !both_have_remotes(caller, bound)) {
        return Ok(());
    }
    Err(Box::new(OtherOrigin { stack: stack.to_owned(), bound: bound.clone(), caller: caller.clone() }))
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.remote.as_str(), self.path.as_str()) {
            ("", _) => write!(out, "the folder {}", self.folder),
            (remote, "") => out.write_str(remote),
            (remote, path) => write!(out, "{remote}//{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_gives_one_text_without_credentials() {
        let spellings: [(&str, &[&str]); 8] = [
            (
                "git.example.com/acme/shop",
                &[
                    "https://git.example.com/acme/shop.git",
                    "https://ci:hu/sh@h#ush@Git.Example.com:8443/acme/shop.git/",
                    "https://git.example.com/acme/shop?token=hush",
                    "https://git.example.com/scm/acme/shop.git",
                    "git@git.example.com:acme/shop.git",
                    "git.example.com:/acme/shop",
                    "ssh://git@ssh.git.example.com:443/acme/shop.git",
                ],
            ),
            (
                "dev.azure.com/acme/web/shop",
                &["https://acme@dev.azure.com/acme/web/_git/shop", "git@ssh.dev.azure.com:v3/acme/web/shop"],
            ),
            ("[::1]/shop", &["ssh://git@[::1]:2222/shop.git", "git@[::1]:shop"]),
            ("/srv/git/shop", &["/srv/git/shop.git", "file:///srv/git/shop/.git"]),
            ("git.example.com/shop@v1", &["https://hush@git.example.com/shop@v1"]),
            ("codecommit/eu-west-1/shop", &["codecommit::eu-west-1://profile@shop"]),
            (&normalize_remote("ext::sshpass -p hush ssh host"), &[]),
            ("", &["", " "]),
        ];
        for (expected, urls) in spellings {
            for url in urls.iter().chain([&expected]) {
                assert_eq!(normalize_remote(url), expected, "{url}");
                assert!(!expected.contains("hush"));
            }
        }
    }
}
