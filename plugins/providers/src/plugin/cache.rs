//! Keeps providers' schema replies on disk, named by the contents of the provider's package and by its environment.
//!
//! Invariant: the cache only saves time. A file that is missing, damaged or of another version is a miss, and a
//! failure to write is ignored. A file appears whole or not at all.
//!
//! A file holds [`MAGIC`], the SHA-256 of the rest, the protocol (one byte), the length of the schema reply (eight
//! bytes, big-endian), that reply, and the identity schema reply.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use bytes::{Buf, Bytes};
use sha2::{Digest, Sha256};

use super::method::Protocol;
use super::schema::EncodedSchema;

const MAGIC: &[u8] = b"stackwire schema 1\n";
const DIGEST_LENGTH: usize = 32;
/// These differ from one shell or job to the next, and configure no provider.
const SHELL_VARIABLES: [&str; 5] = ["_", "OLDPWD", "PWD", "SHLVL", "TMPDIR"];
/// How many environments' schemas are kept for one package.
const KEPT: usize = 4;

/// The user's cache folder for schemas, if there is one.
pub(super) fn default_folder() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(base.join("stackwire/schemas-v2"))
}

/// The file for the package with this content hash, when it runs with these variables. Providers often make an argument
/// optional if a variable is set, and nothing says which variables they read.
pub(super) fn file_in(
    folder: &Path,
    content_hash: &str,
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> PathBuf {
    let variables: BTreeMap<_, _> =
        variables.filter(|(name, _)| !SHELL_VARIABLES.iter().any(|it| name == it)).collect();
    let hex = |text: &str| String::from_iter(Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")));
    folder.join(hex(content_hash)).join(hex(&format!("{variables:?}")))
}

pub(super) fn load(file: &Path) -> Option<EncodedSchema> {
    let contents = Bytes::from(fs::read(file).ok()?);
    let (digest, rest) = contents.strip_prefix(MAGIC)?.split_at_checked(DIGEST_LENGTH)?;
    if Sha256::digest(rest).as_slice() != digest {
        return None;
    }
    let mut rest = contents.slice_ref(rest);
    let protocol = match rest.try_get_u8().ok()? {
        5 => Protocol::V5,
        6 => Protocol::V6,
        _ => return None,
    };
    let length = usize::try_from(rest.try_get_u64().ok()?).ok().filter(|length| *length <= rest.len())?;
    Some(EncodedSchema { protocol, schemas: rest.split_to(length), identities: rest })
}

pub(super) fn store(file: &Path, schema: &EncodedSchema) {
    if let Err(error) = write(file, schema) {
        tracing::debug!(%error, file = %file.display(), "cannot cache a provider's schema");
    }
}

fn write(file: &Path, schema: &EncodedSchema) -> io::Result<()> {
    let protocol = match schema.protocol {
        Protocol::V5 => [5],
        Protocol::V6 => [6],
    };
    let parts: [&[u8]; 4] =
        [&protocol, &(schema.schemas.len() as u64).to_be_bytes(), &schema.schemas, &schema.identities];
    let digest = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();

    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    [MAGIC, &digest].into_iter().chain(parts).try_for_each(|part| draft.write_all(part))?;
    draft.persist(file)?;

    let mut all: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(|it| it != file).collect();
    all.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
    all.iter().rev().skip(KEPT - 1).try_for_each(fs::remove_file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> EncodedSchema {
        EncodedSchema { protocol: Protocol::V5, schemas: "schemas".into(), identities: "identities".into() }
    }

    #[test]
    fn version_1_still_opens() {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/schema-cache-1");
        assert_eq!(load(&file), Some(example()));
    }

    #[test]
    fn each_environment_has_its_own_file_and_few_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, value: usize| {
            file_in(folder.path(), "h1:a", [(name.into(), value.to_string().into())].into_iter())
        };
        assert_eq!(file("OLDPWD", 1), file("OLDPWD", 2));
        for value in 0..10 {
            assert_eq!(load(&file("VAULT_ADDR", value)), None);
            store(&file("VAULT_ADDR", value), &example());
            assert_eq!(load(&file("VAULT_ADDR", value)), Some(example()));
        }
        assert_eq!(fs::read_dir(file("", 0).parent().unwrap()).unwrap().count(), KEPT);
    }

    #[test]
    fn any_damage_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let file = file_in(&folder.path().join("new"), "h1:abc/def=", std::iter::empty());
        assert_eq!(load(&file), None);
        store(&file, &example());
        assert_eq!(load(&file), Some(example()));

        let whole = fs::read(&file).unwrap();
        for position in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[position] ^= 1;
            for damaged in [&flipped, &whole[..position]] {
                fs::write(&file, damaged).unwrap();
                assert_eq!(load(&file), None, "at byte {position}");
            }
        }
    }
}
