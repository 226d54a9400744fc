//! The `h1:` checksum of a folder, and the checksums of archives.
//!
//! A provider can be over a gigabyte, so a checksum is remembered, in memory and on disk, under a fingerprint of
//! the files. The fingerprint includes each inode's change time, which any write moves and no user can set.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

/// A file changed this recently could change again without its coarse timestamp moving.
const MIN_AGE_SECONDS: i64 = 2;

/// The fingerprint and checksum of each folder, as on disk.
static CACHED_CHECKSUMS: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

/// The folder for remembered checksums, in the user's cache.
pub fn default_cache_folder() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?;
    Some(cache.join("stackwire/checksums-v1"))
}

pub fn of_folder(folder: &Path, cache_folder: Option<&Path>) -> io::Result<String> {
    let folder = folder.canonicalize()?;
    let listing = Listing::read(&folder)?;
    let fingerprint = listing.fingerprint();
    let cache_file =
        cache_folder.map(|cache_folder| cache_folder.join(hex(&Sha256::digest(folder.as_os_str().as_bytes()))));
    let remembered = || CACHED_CHECKSUMS.lock().unwrap_or_else(PoisonError::into_inner);
    let recall = |line: &str| Some(line.strip_prefix(&fingerprint)?.strip_suffix('\n')?.to_owned());

    let known = remembered().get(&folder).and_then(|line| recall(line));
    if let Some(checksum) = known.or_else(|| recall(&fs::read_to_string(cache_file.as_ref()?).ok()?)) {
        return Ok(checksum);
    }
    let is_old_enough_to_cache = listing.is_old_enough_to_cache();
    let checksum = listing.checksum(&folder)?;
    if is_old_enough_to_cache && Listing::read(&folder)?.fingerprint() == fingerprint {
        let line = format!("{fingerprint}{checksum}\n");
        if let (Some(cache_folder), Some(cache_file)) = (cache_folder, cache_file) {
            // A failed write only costs time later, and a partly written entry is ignored because it lacks its newline.
            let _ = fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(cache_folder)
                .and(fs::write(cache_file, &line));
        }
        remembered().insert(folder, line);
    }
    Ok(checksum)
}

/// Every file under a folder, sorted by the bytes of its relative path.
struct Listing(Vec<(PathBuf, Metadata)>);

impl Listing {
    fn read(top: &Path) -> io::Result<Self> {
        let mut files = Vec::new();
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(top.join(&folder))? {
                let entry = entry?;
                let name = folder.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    pending.push(name);
                    continue;
                }
                let metadata = fs::metadata(entry.path())?;
                if !metadata.is_file() {
                    return Err(io::Error::other(format!("`{}` is not a regular file", name.display())));
                }
                files.push((name, metadata));
            }
        }
        files.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        Ok(Listing(files))
    }

    fn fingerprint(&self) -> String {
        let mut digest = Sha256::new();
        for (name, file) in &self.0 {
            let times = (file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec());
            digest.update(format!("{:?}\n", (name, file.dev(), file.ino(), file.len(), times)));
        }
        hex(&digest.finalize()) + " "
    }

    fn is_old_enough_to_cache(&self) -> bool {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        self.0.iter().all(|(_, file)| now - file.ctime() > MIN_AGE_SECONDS)
    }

    fn checksum(&self, top: &Path) -> io::Result<String> {
        Ok(of_digests(self.digests(top)?))
    }

    fn digests(&self, top: &Path) -> io::Result<Digests> {
        self.0.iter().map(|(name, _)| Ok((name.into(), of_file::<Sha256>(&top.join(name))?))).collect()
    }
}

/// Of each file, by its relative path.
type Digests = BTreeMap<OsString, String>;

/// The digest of a list in the format of `sha256sum`.
fn of_digests(digests: Digests) -> String {
    let mut list = Sha256::new();
    for (name, digest) in digests {
        list.update([digest.as_bytes(), b"  ", name.as_bytes(), b"\n"].concat());
    }
    format!("h1:{}", STANDARD.encode(list.finalize()))
}

/// The `h1:` checksum that `top` would have with empty files of these names.
pub fn with_folders(top: &Path, names: Vec<String>) -> io::Result<String> {
    let mut digests = Listing::read(top)?.digests(top)?;
    digests.extend(names.into_iter().map(|name| (name.into(), hex(&Sha256::digest([])))));
    Ok(of_digests(digests))
}

/// The `h1:` checksum of a module. A link counts by where it points, as that may be a folder.
pub fn of_module(top: &Path) -> io::Result<String> {
    let mut digests = Digests::new();
    for entry in walkdir::WalkDir::new(top) {
        let entry = entry?;
        let digest = match entry.file_type() {
            kind if kind.is_dir() => continue,
            kind if kind.is_symlink() => format!("link:{}", hex(fs::read_link(entry.path())?.as_os_str().as_bytes())),
            _ => of_file::<Sha256>(entry.path())?,
        };
        digests.insert(entry.path().strip_prefix(top).unwrap_or(entry.path()).into(), digest);
    }
    Ok(of_digests(digests))
}

/// The `zh:` checksum.
pub fn of_archive(path: &Path) -> io::Result<String> {
    Ok(format!("zh:{}", of_file::<Sha256>(path)?))
}

/// Whether a file has the checksum `[ALGORITHM:]HEX`. Its length is enough to tell the algorithm.
pub fn file_matches(path: &Path, expected: &str) -> io::Result<bool> {
    let expected = expected.rsplit(':').next().unwrap_or(expected);
    let found = match expected.len() {
        32 => of_file::<md5::Md5>(path)?,
        40 => of_file::<sha1::Sha1>(path)?,
        64 => of_file::<Sha256>(path)?,
        128 => of_file::<sha2::Sha512>(path)?,
        _ => return Err(io::Error::other("its `checksum` is not an MD5, SHA-1, SHA-256 or SHA-512 digest")),
    };
    Ok(found.eq_ignore_ascii_case(expected))
}

fn of_file<D: Digest>(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut digest = D::new();
    let mut buffer = vec![0; 1 << 17];
    while let length @ 1.. = file.read(&mut buffer)? {
        digest.update(&buffer[..length]);
    }
    Ok(hex(&digest.finalize()))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_covers_names_and_contents_in_byte_order() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("a")).unwrap();
        fs::write(folder.path().join("a/b"), "1").unwrap();
        fs::write(folder.path().join("a.txt"), "2").unwrap();
        assert_eq!(of_folder(folder.path(), None).unwrap(), "h1:eR7g+DzImrNPcwAMvTMCcGEN0FlmByE21QNxtXIksL4=");
    }

    #[test]
    fn a_note_counts_only_while_the_files_are_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let cache_folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        fs::write(path.join("program"), "1").unwrap();
        let cache_file = cache_folder.path().join(hex(&Sha256::digest(path.as_os_str().as_bytes())));
        fs::write(cache_file, Listing::read(&path).unwrap().fingerprint() + "h1:noted\n").unwrap();
        assert_eq!(of_folder(&path, Some(cache_folder.path())).unwrap(), "h1:noted");

        fs::write(path.join("program"), "22").unwrap();
        assert_ne!(of_folder(&path, Some(cache_folder.path())).unwrap(), "h1:noted");
    }
}
