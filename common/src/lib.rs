//! The few rules about bytes, files and programs that several layers need.
//!
//! This crate is internal to Stackwire: its API may change in any release.

pub mod environment;
pub mod git;
pub mod limits;
pub mod msgpack;
pub mod paths;
pub mod private;
pub mod text;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The text without the byte order mark that some editors start a file with.
pub fn strip_bom(text: &str) -> &str {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// [`strip_bom`] for bytes that may not be UTF-8.
pub fn strip_bom_bytes(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes)
}
