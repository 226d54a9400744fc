//! Packs a stack's files into an upload, and unpacks an upload into a private folder.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod home;
mod pack;
mod unpack;

pub use self::home::{HOME, WriteError, create_home, create_home_in};
pub use self::pack::{PackError, pack, path_as_text};
pub use self::unpack::{UnpackError, Workspace};

pub const MAX_UPLOAD_BYTES: u64 = 50 << 20;
const MAX_UPLOAD_FILES: usize = 20_000;
