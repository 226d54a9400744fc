//! The two tokens of a server, and the role that a request's token gives it.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use stackwire_common::text;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::{Role, ServeError};

/// A token that someone wrote into a file by hand must be no easier to guess than this allows.
const SHORTEST_TOKEN: usize = 16;

pub struct Tokens {
    folder: PathBuf,
    operator: String,
    viewer: String,
}

impl Tokens {
    /// Reads `operator.token` and `viewer.token` in a folder, first making each that is missing.
    pub fn load(folder: &Path) -> Result<Self, ServeError> {
        let operator = load(&file(folder, Role::Operator))?;
        let viewer = load(&file(folder, Role::Viewer))?;
        if operator == viewer {
            return Err(ServeError::Token {
                path: file(folder, Role::Viewer),
                problem: "it is the same as the operator's",
            });
        }
        Ok(Self { folder: folder.to_owned(), operator, viewer })
    }

    /// Tokens that are in no file, and so end with this process.
    pub fn unsaved() -> Self {
        Self { folder: PathBuf::new(), operator: random(), viewer: random() }
    }

    /// The file that holds a role's token.
    pub fn path(&self, role: Role) -> PathBuf {
        file(&self.folder, role)
    }

    pub fn token(&self, role: Role) -> &str {
        if role == Role::Viewer { &self.viewer } else { &self.operator }
    }

    pub fn role_of(&self, token: &str) -> Option<Role> {
        [Role::Operator, Role::Viewer]
            .into_iter()
            .find(|role| self.token(*role).as_bytes().ct_eq(token.as_bytes()).into())
    }

    /// The role of `Authorization: Bearer TOKEN`, or a message that says why there is none.
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Role, &'static str> {
        self.role_of(bearer(headers)?).ok_or("the server does not know this token")
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Result<&str, &'static str> {
    match headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err("the server needs a token, sent as `authorization: Bearer TOKEN`"),
    }
}

fn file(folder: &Path, role: Role) -> PathBuf {
    folder.join(if role == Role::Viewer { "viewer.token" } else { "operator.token" })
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
