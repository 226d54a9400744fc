//! Gets the tokens of `identity_token` blocks from the server, and offers them as the environment would.
//!
//! Invariant: a token is written to a file only if `jwt_filename` is read, and that file ends with its phase.

use std::collections::HashMap;
use std::env;
use std::io::Write;
use std::sync::OnceLock;

use tempfile::NamedTempFile;

use super::Execution;
use crate::{Project, Stop};

/// By the name of the variable that each stands in for.
#[derive(Default)]
pub(super) struct IssuedTokens(HashMap<String, (String, OnceLock<Option<NamedTempFile>>)>);

impl IssuedTokens {
    /// A variable of this process, or else what stands in for it.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let file = || {
            let (token, file) = self.0.get(name.strip_suffix("_FILE")?)?;
            let write = || NamedTempFile::new().and_then(|mut file| file.write_all(token.as_bytes()).map(|()| file));
            Some(file.get_or_init(|| write().ok()).as_ref()?.path().to_str()?.to_owned())
        };
        env::var(name).ok().or_else(|| self.0.get(name).map(|(token, _)| token.clone())).or_else(file)
    }
}

impl Execution<'_> {
    /// Replaces those of the phase before.
    pub(super) async fn get_identity_tokens(&mut self, project: &Project, applies: bool) -> Result<(), Stop> {
        self.identity_tokens = IssuedTokens::default();
        for (variable, audience) in project.deployments.identity_tokens() {
            if env::var_os(&variable).or(env::var_os(format!("{variable}_FILE"))).is_none()
                && let Some(token) = self.host.identity_token(audience.to_vec(), applies).await?
            {
                self.masker.secrets.add_texts([&token]);
                self.identity_tokens.0.insert(variable, (token, OnceLock::new()));
            }
        }
        Ok(())
    }
}
