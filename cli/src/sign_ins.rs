//! The tokens that `stackwire login` has got, by server, in a file that only their user can read.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use crate::failure::Failure;
use crate::files::{read_text, write_private};

fn path() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config")))?.join("stackwire/sign-ins.json"))
}

fn read() -> Result<BTreeMap<String, String>, Failure> {
    let Some(path) = path().filter(|path| path.exists()) else { return Ok(BTreeMap::new()) };
    // The parser's own message could quote a token.
    serde_json::from_str(&read_text(&path)?)
        .map_err(|_| Failure::new(format!("`{}` is damaged", path.display())).hint("delete it, and sign in again"))
}

pub fn find(server: &str) -> Result<Option<String>, Failure> {
    Ok(read()?.remove(server.trim_end_matches('/')))
}

/// Without a token, the server's is forgotten.
pub fn keep(server: &str, token: Option<String>) -> Result<(), Failure> {
    let path = path().ok_or_else(|| Failure::new("there is no folder to keep a sign-in in").hint("set HOME"))?;
    let (mut all, server) = (read()?, server.trim_end_matches('/'));
    all.remove(server);
    all.extend(token.map(|token| (server.to_owned(), token)));
    let folder = path.parent().unwrap_or(&path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Failure::cannot("create", folder))?;
    write_private(&path, &serde_json::to_string_pretty(&all)?)
}
