//! Finds a host's token: in the settings, or else from the credentials helper.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::Stdio;

use serde::Deserialize;
use stackwire_sources::cache::names_in;
use stackwire_sources::source::DEFAULT_HOST;
use stackwire_sources::{Version, current_platform};
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::registry_choice::OPENTOFU_HOST;
use crate::settings::token_variable;
use crate::{InstallError, Settings};

/// A `credentials_helper` block.
#[derive(Clone)]
pub(super) struct Helper {
    pub name: String,
    pub arguments: Vec<String>,
    /// The program is in this folder, or in the one for this platform inside it.
    pub folder: PathBuf,
}

pub(super) struct Credentials {
    tokens: BTreeMap<String, String>,
    helper: Option<Helper>,
    /// Locked while the helper runs, since it may ask the user to unlock a keychain.
    answers: Mutex<HashMap<String, Option<String>>>,
}

impl Credentials {
    pub fn new(settings: &Settings) -> Self {
        Self { tokens: settings.tokens.clone(), helper: settings.helper.clone(), answers: Mutex::default() }
    }

    /// Without asking the helper anew.
    pub async fn known(&self, host: &str) -> Option<String> {
        match self.tokens.get(host) {
            Some(token) => Some(token.clone()),
            None => self.answers.lock().await.get(host).cloned().flatten(),
        }
    }

    pub async fn find(&self, host: &str) -> Result<Option<String>, InstallError> {
        if let Some(helper) = self.helper.as_ref().filter(|_| !self.tokens.contains_key(host)) {
            let mut answers = self.answers.lock().await;
            if !answers.contains_key(host) {
                let failed = |why| InstallError::Unusable(format!("the credentials helper `{}` {why}", helper.name));
                answers.insert(host.to_owned(), helper.ask(host).await.map_err(failed)?);
            }
        }
        Ok(self.known(host).await)
    }
}

/// Where a token for a registry or a mirror goes, unless it is one that takes none.
pub(super) fn hint(host: &str) -> String {
    match host {
        DEFAULT_HOST | OPENTOFU_HOST => String::new(),
        _ => format!("; it takes a valid token in a `credentials \"{host}\"` block or in `{}`", token_variable(host)),
    }
}

impl Helper {
    async fn ask(&self, host: &str) -> Result<Option<String>, String> {
        #[derive(Deserialize)]
        struct Answer {
            token: Option<String>,
        }

        let mut command = Command::new(self.program()?);
        stackwire_common::environment::inherit_without_own(command.as_std_mut());
        command.args(&self.arguments).args(["get", host]).stdin(Stdio::null()).kill_on_drop(true);
        let output = command.output().await.map_err(|cause| format!("cannot be run: {cause}"))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(format!("failed for {host} with {}: {}", output.status, said.trim().trim_end_matches('.')));
        }
        // The cause could quote the token.
        let answer = serde_json::from_slice(&output.stdout).map_err(|_| "did not print a JSON object")?;
        let Answer { token } = answer;
        Ok(token.filter(|token| !token.is_empty()))
    }

    /// The newest, if their names have versions.
    fn program(&self) -> Result<PathBuf, String> {
        let wanted = format!("terraform-credentials-{}", self.name);
        let mut found = Vec::new();
        for folder in [self.folder.clone(), self.folder.join(current_platform())] {
            for name in names_in(&folder) {
                let Some(rest) = name.strip_prefix(&wanted) else { continue };
                let version: Option<Version> =
                    rest.strip_prefix("_v").and_then(|it| it.split('_').next()?.parse().ok());
                if rest.is_empty() || version.is_some() {
                    found.push((version, folder.join(name)));
                }
            }
        }
        let missing = || format!("is not installed: there is no `{wanted}` in `{}`", self.folder.display());
        found.into_iter().max().map(|(_, path)| path).ok_or_else(missing)
    }
}
