//! Cuts a stream of bytes into lines of text, in bounded memory.

use super::Output;

/// A longer line is passed on in pieces.
const LONGEST: usize = 16 * 1024;

/// Passes on its last, unfinished line when it is dropped.
pub(super) struct Lines<'a> {
    pending: Vec<u8>,
    output: Output<'a>,
}

impl<'a> Lines<'a> {
    pub fn new(output: Output<'a>) -> Self {
        Lines { pending: Vec::new(), output }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if byte == b'\n' {
                self.flush();
                continue;
            }
            // A cut waits for the end of a character, which is at most three bytes away.
            let continues_character = byte & 0xc0 == 0x80;
            if self.pending.len() >= LONGEST + if continues_character { 3 } else { 0 } {
                self.flush();
            }
            self.pending.push(byte);
        }
    }

    fn flush(&mut self) {
        (self.output)(String::from_utf8_lossy(&self.pending).trim_end_matches('\r'));
        self.pending.clear();
    }
}

impl Drop for Lines<'_> {
    fn drop(&mut self) {
        if !self.pending.is_empty() {
            self.flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    fn lines_of(chunks: &[&[u8]]) -> Vec<String> {
        let seen = Mutex::new(Vec::new());
        let output = |line: &str| seen.lock().push(line.to_owned());
        let mut lines = Lines::new(&output);
        chunks.iter().for_each(|chunk| lines.push(chunk));
        drop(lines);
        seen.into_inner()
    }

    #[test]
    fn lines_and_characters_may_span_chunks() {
        assert_eq!(lines_of(&[b"a\r", b"\n\nb\xc3", b"\xa9\n\xffc"]), ["a", "", "bé", "\u{fffd}c"]);
    }

    #[test]
    fn an_endless_line_comes_in_pieces_that_keep_characters_whole() {
        let text = "€".repeat(LONGEST);
        let pieces = lines_of(&[text.as_bytes()]);
        assert_eq!((pieces.len(), pieces.concat()), (3, text));
        assert_eq!(lines_of(&[&[0x80; 2 * LONGEST]]).len(), 2);
    }
}
