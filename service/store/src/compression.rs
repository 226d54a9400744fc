//! Compresses a record before it is sealed.
//!
//! A compressed record is [`MAGIC`] and one Zstandard frame. That is a stored format.

use std::cell::RefCell;
use std::io::Cursor;

use bytes::Bytes;
use zstd::zstd_safe::{CCtx, DCtx, compress_bound, get_frame_content_size};

use crate::{Error, Result};

/// No protobuf message starts so.
const MAGIC: &[u8; 4] = b"\xffSWZ";
const FASTEST_LEVEL: i32 = 1;
/// A shorter record gains too little.
const SHORTEST: usize = 1024;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

/// A record that is compressed already stays as it is.
pub(crate) fn compress(content: &Bytes) -> Bytes {
    if content.len() < SHORTEST || content.starts_with(MAGIC) {
        return content.clone();
    }
    let mut record = Vec::with_capacity(MAGIC.len() + compress_bound(content.len()));
    record.extend(MAGIC);
    let mut frame = Cursor::new(&mut record);
    frame.set_position(MAGIC.len() as u64);
    match COMPRESSOR.with_borrow_mut(|it| it.compress(&mut frame, content, FASTEST_LEVEL)) {
        Ok(_) if record.len() < content.len() => {
            record.shrink_to_fit();
            record.into()
        }
        _ => content.clone(),
    }
}

pub(crate) fn decompress(stored: Bytes) -> Result<Bytes> {
    let Some(frame) = stored.strip_prefix(MAGIC) else { return Ok(stored) };
    let read = || {
        let mut content = Vec::new();
        content.try_reserve_exact(get_frame_content_size(frame).ok()??.try_into().ok()?).ok()?;
        DECOMPRESSOR.with_borrow_mut(|it| it.decompress(&mut content, frame)).ok().map(|_| content.into())
    };
    read().ok_or_else(|| Error::Database("a compressed record is damaged".to_owned()))
}
