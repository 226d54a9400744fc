//! Writes an upload's files into an empty folder.
//!
//! Invariant: an upload makes only plain files and folders, all inside that folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use stackwire_proto::v1::{File, Upload};

use crate::disk::write_new;
use crate::{MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES, WorkspaceError};

const DEEPEST_PATH: usize = 64;
/// How much of a refused path a message repeats.
const SHOWN_PATH_BYTES: usize = 300;

pub(crate) fn unpack(upload: &Upload, top: &Path) -> Result<(), WorkspaceError> {
    check(upload)?;
    let stack = top.join(&upload.stack_path);
    create_folders(&stack).map_err(WorkspaceError::writing(&stack))?;
    // The clock of a file system is coarse, and a write that follows at once must still show.
    let modified = SystemTime::now() - Duration::from_secs(2);
    upload.files.iter().try_for_each(|file| write(file, top, modified))
}

fn write(file: &File, top: &Path, modified: SystemTime) -> Result<(), WorkspaceError> {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, NotADirectory};
    let path = top.join(&file.path);
    let mode = match file.mode {
        0 if file.executable => 0o755,
        0 => 0o644,
        mode => mode,
    };
    let written =
        create_folders(path.parent().unwrap_or(top)).and_then(|()| write_new(&path, &file.content, mode, modified));
    written.map_err(|error| match error.kind() {
        AlreadyExists | NotADirectory => invalid(&file.path, "another file or folder of the upload has that name"),
        InvalidFilename => invalid(&file.path, "it is too long"),
        _ => WorkspaceError::writing(&path)(error),
    })
}

/// With the mode that a checkout has, whatever the server's umask. The folder above them all is private.
fn create_folders(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_folders)?;
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

fn check(upload: &Upload) -> Result<(), WorkspaceError> {
    let bytes: u64 = upload.files.iter().map(|file| file.content.len() as u64).sum();
    if bytes > MAX_UPLOAD_BYTES || upload.files.len() > MAX_UPLOAD_FILES {
        return Err(WorkspaceError::TooLarge);
    }
    let stack_path = Some(&upload.stack_path).filter(|path| !path.is_empty());
    for path in upload.files.iter().map(|file| &file.path).chain(stack_path) {
        if path.split('/').any(|name| matches!(name, "" | "." | "..") || name.contains('\0')) {
            return Err(invalid(path, "it must be relative, without `.`, `..` or an empty name"));
        }
        if path.split('/').count() > DEEPEST_PATH {
            return Err(invalid(path, &format!("it is more than {DEEPEST_PATH} folders deep")));
        }
    }
    Ok(())
}

fn invalid(path: &str, problem: &str) -> WorkspaceError {
    let path = path[..path.floor_char_boundary(SHOWN_PATH_BYTES)].to_owned();
    WorkspaceError::InvalidPath { path, problem: problem.to_owned() }
}
