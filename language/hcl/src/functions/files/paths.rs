//! Paths as text, with `/` between their parts. Nothing here touches the file system.

use crate::functions::{CallError, Outcome};

/// The shortest path that means the same, if no part is a link.
pub(super) fn clean(path: &str) -> String {
    stackwire_common::paths::clean(path).to_string_lossy().into_owned()
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })
}

pub(super) fn directory_name(path: &str) -> String {
    clean(path.rfind('/').map_or("", |slash| &path[..=slash]))
}

pub(super) fn expand_home(path: &str) -> Outcome<String> {
    let Some(rest) = path.strip_prefix('~') else { return Ok(path.to_owned()) };
    if !rest.is_empty() && !rest.starts_with(['/', '\\']) {
        return Err(CallError::at(0, "`~` can stand only for the current user's home directory").safe_to_show());
    }
    let home =
        std::env::home_dir().ok_or_else(|| CallError::at(0, "the home directory is not known").safe_to_show())?;
    Ok(clean(&format!("{}/{rest}", home.display())))
}
