//! The order in which addresses are listed.

use std::cmp::Ordering;

/// Compares text with each run of digits read as a number, so that `web[2]` comes before `web[10]`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn pieces(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { b'0' } else { run[0] }, run.len(), run))
    }
    pieces(a).cmp(pieces(b))
}
