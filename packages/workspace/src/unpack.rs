//! Unpacks uploaded files into a private folder.
//!
//! Invariant: an upload makes only plain files and folders, all inside a folder that was empty.

use std::path::{Path, PathBuf};
use std::{fs, io};

use stackwire_proto::v1::{File, Upload};

use crate::home::{create_folder, write_new};
use crate::{MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES, WriteError, create_home};

const DEEPEST_PATH: usize = 64;
/// How much of a refused path a message repeats.
const SHOWN_PATH_BYTES: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error("an upload holds at most {} MiB in {MAX_UPLOAD_FILES} files", MAX_UPLOAD_BYTES >> 20)]
    TooLarge,
    #[error("cannot take the path {path:?}: {problem}")]
    InvalidPath { path: String, problem: String },
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// A folder of unpacked files, which is removed when this is dropped. Making it and dropping it both block.
pub struct Workspace {
    root: PathBuf,
    stack: PathBuf,
}

impl Workspace {
    /// Always the same folder for a deployment, since paths can end up in plans. The caller has locked the deployment.
    pub fn for_run(home: &Path, stack: &str, deployment: &str, upload: &Upload) -> Result<Self, UnpackError> {
        Self::unpack(home, Path::new("work").join(stack).join(deployment), upload)
    }

    pub fn temporary(home: &Path, upload: &Upload) -> Result<Self, UnpackError> {
        Self::unpack(home, Path::new("scratch").join(uuid::Uuid::new_v4().simple().to_string()), upload)
    }

    fn unpack(home: &Path, folder: PathBuf, upload: &Upload) -> Result<Self, UnpackError> {
        check(upload)?;
        create_home(home)?;
        let root = home.join(folder);
        match fs::remove_dir_all(&root) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(cannot_write(&root, error)),
            _ => {}
        }
        let workspace = Self { stack: root.join(&upload.stack_path).components().collect(), root };
        create_folder(&workspace.stack).map_err(|error| cannot_write(&workspace.stack, error))?;
        upload.files.iter().try_for_each(|file| workspace.write(file))?;
        Ok(workspace)
    }

    fn write(&self, file: &File) -> Result<(), UnpackError> {
        use io::ErrorKind::{AlreadyExists, InvalidFilename, NotADirectory};
        let path = self.root.join(&file.path);
        let mode = if file.executable { 0o700 } else { 0o600 };
        let written =
            create_folder(path.parent().unwrap_or(&self.root)).and_then(|()| write_new(&path, &file.content, mode));
        written.map_err(|error| match error.kind() {
            AlreadyExists | NotADirectory => invalid(&file.path, "another file or folder of the upload has that name"),
            InvalidFilename => invalid(&file.path, "it is too long"),
            _ => cannot_write(&path, error),
        })
    }

    /// The stack's folder.
    pub fn stack(&self) -> &Path {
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

fn check(upload: &Upload) -> Result<(), UnpackError> {
    let bytes: u64 = upload.files.iter().map(|file| file.content.len() as u64).sum();
    if bytes > MAX_UPLOAD_BYTES || upload.files.len() > MAX_UPLOAD_FILES {
        return Err(UnpackError::TooLarge);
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

fn invalid(path: &str, problem: &str) -> UnpackError {
    let path = path[..path.floor_char_boundary(SHOWN_PATH_BYTES)].to_owned();
    UnpackError::InvalidPath { path, problem: problem.to_owned() }
}

fn cannot_write(path: &Path, error: io::Error) -> UnpackError {
    WriteError::new(path, error).into()
}
