//! Compresses a record before it is sealed.
//!
//! A compressed record is [`MAGIC`] and one Zstandard frame. That is a stored format.

use std::cell::RefCell;
use std::io::Cursor;

use bytes::Bytes;
use zstd::zstd_safe::CParameter::{CompressionLevel, EnableLongDistanceMatching};
use zstd::zstd_safe::{CCtx, DCtx, compress_bound, get_frame_content_size};

use crate::{Error, Result};

/// No protobuf message starts so.
const MAGIC: &[u8; 4] = b"\xffSWZ";
const FASTEST_LEVEL: i32 = 1;
/// A shorter record gains too little.
const SHORTEST: usize = 1024;
/// A longer one often has a large value twice, further apart than the usual search looks.
const SHORTEST_WITH_FAR_REPEATS: usize = 4 << 20;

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
    let compressed = if content.len() < SHORTEST_WITH_FAR_REPEATS {
        COMPRESSOR.with_borrow_mut(|it| it.compress(&mut frame, content, FASTEST_LEVEL))
    } else {
        let mut compressor = CCtx::create();
        let settings = [CompressionLevel(FASTEST_LEVEL), EnableLongDistanceMatching(true)];
        let set = settings.into_iter().try_for_each(|it| compressor.set_parameter(it).map(drop));
        set.and_then(|()| compressor.compress2(&mut frame, content))
    };
    match compressed {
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
