//! Functions on paths and files.
//!
//! Invariant: a relative path starts at the environment's base directory, and `..` is resolved as text.
//! Invariant: a file's content is read only up to the size limit.

mod access;
mod glob;
mod paths;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;

use base64::Engine;

pub use self::access::{FilePolicy, FileRead, Files, LeftOutKind, names_in};
use self::access::{open, require_regular};
use super::encoding::BASE64;
use super::{Call, CallError, Function, Outcome, Param, define, text_function};
use crate::limits;
use crate::types::Type;
use crate::value::Value;

pub(super) fn table() -> Vec<Function> {
    let path = || [Param::string("path")];
    vec![
        text_function("basename", |path| Ok(paths::base_name(path).to_owned())),
        text_function("dirname", |path| Ok(paths::directory_name(path))),
        text_function("pathexpand", paths::expand_home),
        define("abspath", path(), Type::String, abspath),
        define("file", path(), Type::String, |call| read_text(call).map(Value::from)),
        define("filebase64", path(), Type::String, |call| Ok(BASE64.encode(read_bytes(call)?).into())),
        define("fileexists", path(), Type::Bool, fileexists),
        define("fileset", ["path", "pattern"].map(Param::string), Type::set(Type::String), fileset),
    ]
}

/// The file that the first argument names. The call is recorded as that kind of read.
fn locate(call: &Call, read: fn(String) -> FileRead) -> Outcome<PathBuf> {
    let files = &call.context.environment.files;
    let path = files.normalize(&paths::expand_home(call.str(0))?);
    let located = files.locate(&path).map_err(CallError::file_refused)?;
    files.record(read(path));
    Ok(located)
}

fn unreadable(call: &Call, error: &io::Error) -> CallError {
    let path = call.str(0);
    match error.kind() {
        ErrorKind::NotFound => CallError::at(
            0,
            format!("there is no file at {path:?}; it must exist before the run starts, so a resource cannot make it"),
        ),
        _ => CallError::at(0, format!("cannot read {path:?}: {error}")),
    }
}

/// Opens the file that the first argument names, and hands it to `read`.
pub(super) fn with_file<T>(call: &Call, read: impl FnOnce(File) -> io::Result<T>) -> Outcome<T> {
    open(&locate(call, FileRead::Content)?).and_then(read).map_err(|error| unreadable(call, &error))
}

fn read_bytes(call: &Call) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    let most = limits::MAX_BYTES as u64 + 1;
    with_file(call, |file| {
        bytes.try_reserve_exact(file.metadata()?.len().min(most) as usize)?;
        file.take(most).read_to_end(&mut bytes)
    })?;
    limits::check_bytes(bytes.len())?;
    Ok(bytes)
}

pub(super) fn read_text(call: &Call) -> Outcome<String> {
    String::from_utf8(read_bytes(call)?).map_err(|error| {
        let advice = match error.as_bytes() {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it is UTF-16, so save it as UTF-8",
            _ => "use filebase64 for binary content, and with textdecodebase64 for text in another encoding",
        };
        CallError::at(0, format!("{:?} is not UTF-8 text; {advice}", call.str(0)))
    })
}

fn abspath(call: &Call) -> Outcome {
    let in_base_dir = call.context.environment.files.base_dir().join(paths::clean(call.str(0)));
    let path = std::path::absolute(in_base_dir).map_err(CallError::new)?;
    Ok(paths::clean(&path.to_string_lossy()).into())
}

fn fileexists(call: &Call) -> Outcome {
    match fs::metadata(locate(call, FileRead::Existence)?).and_then(require_regular) {
        Ok(()) => Ok(true.into()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false.into()),
        Err(error) => Err(unreadable(call, &error)),
    }
}

fn fileset(call: &Call) -> Outcome {
    let pattern = paths::clean(call.str(1).trim_start_matches('/'));
    let files = &call.context.environment.files;
    let folder = files.normalize(call.str(0));
    let found = glob::find_files(files, &folder, &pattern)?;
    files.record(FileRead::Listing { folder, pattern });
    Ok(Value::set(Type::String, found.into_iter().map(Value::string)))
}
