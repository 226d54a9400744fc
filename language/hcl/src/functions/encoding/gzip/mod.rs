//! Gzip compression that gives the very bytes that Terraform's gives.
//!
//! Any compressor would do for the reader. But the result is kept in state, typically as a machine's user data, and
//! different bytes there would replace the machine. So every choice that DEFLATE (RFC 1951) leaves open is made as
//! Go's standard library makes it at its default level.

mod blocks;
mod huffman;
mod matcher;

use blocks::BitWriter;
use matcher::Matcher;

/// No name, no time, and an unknown operating system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

#[derive(Clone, Copy)]
enum Token {
    Literal(u8),
    Copy { length: usize, distance: usize },
}

pub(super) fn compress(input: &[u8]) -> Vec<u8> {
    let mut writer = BitWriter::after(HEADER.to_vec());
    Matcher::new(input).for_each_block(|tokens, raw| writer.block(tokens, raw));
    // Terraform flushes the stream and then closes it, and each adds an empty block.
    writer.stored_block(&[], false);
    writer.stored_block(&[], true);
    let mut bytes = writer.into_bytes();
    bytes.extend(crc32fast::hash(input).to_le_bytes());
    bytes.extend((input.len() as u32).to_le_bytes());
    bytes
}
