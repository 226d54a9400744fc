//! Gets the tokens of `identity_token` blocks from the server, and offers them as the environment would.
//!
//! Invariant: a token is written to a file only if `jwt_filename` is read, and that file ends with its phase.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs};

use stackwire_hcl::value::{Marks, Value};
use stackwire_workspace::Folder;

use super::Execution;
use crate::{Project, Stop};

pub(super) struct IssuedTokens {
    /// By the name of the variable that each stands in for.
    tokens: HashMap<String, String>,
    home: PathBuf,
    /// Private. If its process is killed, the next start of a server or a worker removes it.
    folder: OnceLock<Option<Folder>>,
}

impl IssuedTokens {
    pub(super) fn new(home: PathBuf) -> Self {
        Self { tokens: HashMap::new(), home, folder: OnceLock::new() }
    }

    /// A variable of this process, or else what stands in for it.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let file = || {
            let token = self.tokens.get(name.strip_suffix("_FILE")?)?;
            let path = self.folder.get_or_init(|| Folder::spare(&self.home).ok()).as_ref()?.path().join(name);
            fs::write(&path, token).ok().and(path.to_str().map(String::from))
        };
        env::var(name).ok().or_else(|| self.tokens.get(name).cloned()).or_else(file)
    }
}

impl Execution<'_> {
    /// Replaces those of the phase before.
    pub(super) async fn get_identity_tokens(&mut self, project: &Project, applies: bool) -> Result<(), Stop> {
        self.identity_tokens = IssuedTokens::new(self.identity_tokens.home.clone());
        for (variable, audience) in project.deployments.identity_tokens() {
            if env::var_os(&variable).or(env::var_os(format!("{variable}_FILE"))).is_none()
                && let Some(token) = self.host.identity_token(audience.to_vec(), applies).await?
            {
                self.masker.secrets.add(&Value::string(token.as_str()).with_marks(Marks::EPHEMERAL));
                self.identity_tokens.tokens.insert(variable, token);
            }
        }
        Ok(())
    }
}
