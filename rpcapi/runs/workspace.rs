//! Unpacks uploaded files into a private folder.
//!
//! Invariant: an upload makes only plain files and folders, all inside a folder that was empty.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use stackwire_store::DeploymentKey;
use tonic::Status;

use crate::proto::v1::{File, Upload};

pub(super) const MAX_UPLOAD_BYTES: u64 = 50 << 20;
pub(crate) const MAX_UPLOAD_FILES: usize = 20_000;
const DEEPEST_PATH: usize = 64;

/// Makes the folder for what Stackwire keeps, private and out of Git's sight.
pub(super) fn create_home(home: &Path) -> Result<(), Status> {
    create_folder(home).map_err(|error| cannot_write(home, &error))?;
    // The store works without this file, so a failure to write it is no reason to stop.
    let _ = write_new(&home.join(".gitignore"), b"*\n", 0o600);
    Ok(())
}

/// Makes that folder beside a stack, and gives its path.
pub fn create_home_in(folder: &Path) -> Result<PathBuf, Status> {
    let home = folder.join(super::HOME);
    create_home(&home).map(|()| home)
}

/// A folder of unpacked files, which goes when this is dropped.
pub(super) struct Workspace {
    root: PathBuf,
    stack: PathBuf,
}

impl Workspace {
    /// Always the same folder for a deployment, since paths find their way into plans. The caller holds the deployment.
    pub(super) fn for_run(home: &Path, key: &DeploymentKey, upload: &Upload) -> Result<Self, Status> {
        Self::unpack(home, Path::new("work").join(&key.stack).join(&key.name), upload)
    }

    pub(super) fn temporary(home: &Path, upload: &Upload) -> Result<Self, Status> {
        Self::unpack(home, Path::new("scratch").join(uuid::Uuid::new_v4().simple().to_string()), upload)
    }

    fn unpack(home: &Path, folder: PathBuf, upload: &Upload) -> Result<Self, Status> {
        check(upload)?;
        create_home(home)?;
        let root = home.join(folder);
        match fs::remove_dir_all(&root) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(cannot_write(&root, &error)),
            _ => {}
        }
        let workspace = Self { stack: root.join(&upload.stack_path).components().collect(), root };
        create_folder(&workspace.stack).map_err(|error| cannot_write(&workspace.stack, &error))?;
        upload.files.iter().try_for_each(|file| workspace.write(file))?;
        Ok(workspace)
    }

    fn write(&self, file: &File) -> Result<(), Status> {
        use io::ErrorKind::{AlreadyExists, InvalidFilename, NotADirectory};
        let (path, mode) = (self.root.join(&file.path), if file.executable { 0o700 } else { 0o600 });
        let written =
            create_folder(path.parent().unwrap_or(&self.root)).and_then(|()| write_new(&path, &file.content, mode));
        written.map_err(|error| match error.kind() {
            AlreadyExists | NotADirectory => invalid(&file.path, "another file or folder of the upload has that name"),
            InvalidFilename => invalid(&file.path, "it is too long"),
            _ => cannot_write(&path, &error),
        })
    }

    /// The stack's folder.
    pub(super) fn stack(&self) -> &Path {
        &self.stack
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.root) {
            tracing::debug!(%error, folder = %self.root.display(), "cannot remove a workspace");
        }
    }
}

fn check(upload: &Upload) -> Result<(), Status> {
    let bytes: u64 = upload.files.iter().map(|file| file.content.len() as u64).sum();
    if bytes > MAX_UPLOAD_BYTES || upload.files.len() > MAX_UPLOAD_FILES {
        let limit = format!("{} MiB in {MAX_UPLOAD_FILES} files", MAX_UPLOAD_BYTES >> 20);
        return Err(Status::invalid_argument(format!("an upload holds at most {limit}")));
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

fn invalid(path: &str, problem: &str) -> Status {
    Status::invalid_argument(format!("cannot take the path {:?}: {problem}", &path[..path.floor_char_boundary(300)]))
}

fn cannot_write(path: &Path, error: &io::Error) -> Status {
    Status::failed_precondition(format!("cannot write `{}`: {error}", path.display()))
}

fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn write_new(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(content)
}
