//! Which environment variables are Stackwire's own, and so are kept from the programs and configurations that it runs.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

const OWN_PREFIX: &str = "STACKWIRE_";
/// A variable of this prefix reaches programs without it.
const PASS_PREFIX: &str = "STACKWIRE_PASS_";

/// How the names start of those that open a store or a server.
const CREDENTIAL_PREFIXES: [&str; 3] = ["STACKWIRE_KEY", "STACKWIRE_NEW_KEY", "STACKWIRE_TOKEN"];
const STORE: &str = "STACKWIRE_STORE";

static CLAIMED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// Counts another variable as Stackwire's own from now on, such as the password of its store.
pub fn claim(name: &'static str) {
    CLAIMED.lock().unwrap_or_else(PoisonError::into_inner).push(name);
}

pub fn is_own(name: &str) -> bool {
    name.starts_with(OWN_PREFIX) || is_claimed(name)
}

fn is_claimed(name: &str) -> bool {
    CLAIMED.lock().unwrap_or_else(PoisonError::into_inner).contains(&name)
}

/// Lets a run's process inherit all but what would open the store or the server.
pub fn inherit_without_credentials(command: &mut Command) {
    let is_credential =
        |name: &str| name == STORE || is_claimed(name) || CREDENTIAL_PREFIXES.iter().any(|it| name.starts_with(it));
    for (name, _) in env::vars_os().filter(|(name, _)| is_credential(&name.to_string_lossy())) {
        command.env_remove(name);
    }
}

/// Lets a provider or a provisioner inherit all but Stackwire's own variables.
pub fn inherit_without_own(command: &mut Command) {
    for (name, _) in env::vars_os().filter(|(name, _)| is_own(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    for (name, value) in env::vars_os() {
        if let Some(name) = name.as_bytes().strip_prefix(PASS_PREFIX.as_bytes()).filter(|name| !name.is_empty()) {
            command.env(OsStr::from_bytes(name), value);
        }
    }
}
