//! The two tokens that a server keeps in files.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackwire_common::text;
use stackwire_runs::Caller;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::ServeError;

/// A token that someone wrote into a file by hand must be no easier to guess than this allows.
const SHORTEST_TOKEN: usize = 16;
const FILES: [(&str, &str); 2] = [("operator.token", "admin"), ("viewer.token", "viewer")];

pub struct TokenFile {
    pub path: PathBuf,
    pub token: String,
    caller: Arc<Caller>,
}

pub struct TokenFiles {
    /// An admin's.
    pub operator: TokenFile,
    /// A viewer's of everything.
    pub viewer: TokenFile,
}

impl TokenFiles {
    /// Reads both in a folder, first making each that is missing.
    pub(crate) fn load(folder: &Path) -> Result<Self, ServeError> {
        let [operator, viewer] = FILES.map(|(name, role)| {
            let path = folder.join(name);
            load(&path).map(|token| TokenFile { path, token, caller: Caller::of_file(name, role).into() })
        });
        let (operator, viewer) = (operator?, viewer?);
        if operator.token == viewer.token {
            return Err(ServeError::Token { path: viewer.path, problem: "it is the same as the operator's" });
        }
        Ok(Self { operator, viewer })
    }

    /// They are in no file, and so end with this process.
    pub(crate) fn unsaved() -> Self {
        let [operator, viewer] = FILES.map(|(name, role)| TokenFile {
            path: PathBuf::new(),
            token: random(),
            caller: Caller::of_file(name, role).into(),
        });
        Self { operator, viewer }
    }

    pub(crate) fn caller_of(&self, token: &str) -> Option<Arc<Caller>> {
        let is_it = |file: &&TokenFile| file.token.as_bytes().ct_eq(token.as_bytes()).into();
        [&self.operator, &self.viewer].into_iter().find(is_it).map(|file| file.caller.clone())
    }
}

fn load(path: &Path) -> Result<String, ServeError> {
    let text = match text::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => create(path).and_then(|()| text::read(path)),
        read => read,
    };
    let text = text.map_err(|source| ServeError::File { path: path.to_owned(), source })?;
    let token = text.trim();
    if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(ServeError::Token {
            path: path.to_owned(),
            problem: "it needs 16 or more ASCII characters, and no spaces",
        });
    }
    Ok(token.to_owned())
}

fn random() -> String {
    format!("sw_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

/// The file appears whole and private. If another server is first, its token stands.
fn create(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", random())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}
