//! Source files and places in them.
//!
//! Invariant: a UTF-8 file's text is its bytes unchanged, so offsets match the file on disk. The parsers skip a byte
//! order mark and accept CRLF line ends.
//! Invariant: a span lies within its file, on character boundaries.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use stackwire_common::{strip_bom, strip_bom_bytes, text};
use unicode_segmentation::UnicodeSegmentation;

use crate::diagnostic::Diagnostic;
use crate::limits::MAX_BYTES;

/// The text of one file, under the name that diagnostics give it.
pub struct SourceFile {
    name: String,
    text: String,
    line_starts: OnceLock<Vec<u32>>,
}

impl SourceFile {
    /// Wraps text that is already decoded. The parsers refuse text longer than [`MAX_BYTES`].
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into(), line_starts: OnceLock::new() })
    }

    /// Decodes the content of a file, or says why it cannot be a source file.
    pub fn from_bytes(name: impl Into<String>, bytes: Vec<u8>) -> Result<Arc<Self>, Diagnostic> {
        let name = name.into();
        Self::check_size(&name, bytes.len() as u64)?;
        match text::decode(&bytes) {
            Ok(text) if strip_bom_bytes(&bytes).len() < bytes.len() => Ok(Self::new(name, format!("\u{feff}{text}"))),
            Ok(text) => Ok(Self::new(name, text)),
            Err(error) => {
                let detail = format!("`{name}` cannot be read: {error}.");
                let end = error.readable.len();
                Err(Diagnostic::error("File is not UTF-8", detail).at(&Self::new(name, error.readable).span(end..end)))
            }
        }
    }

    /// Refuses a file by its size, so that callers need not read it first.
    pub fn check_size(name: &str, bytes: u64) -> Result<(), Diagnostic> {
        if bytes <= MAX_BYTES as u64 {
            return Ok(());
        }
        let detail = format!("`{name}` is larger than the limit of {} MiB for one file.", MAX_BYTES >> 20);
        Err(Diagnostic::error("File is too large", detail).at(&Self::new(name, "").span(0..0)))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The offset of the first character after the byte order mark, if there is one.
    pub fn content_start(&self) -> usize {
        self.text.len() - strip_bom(&self.text).len()
    }

    /// The span of a byte range, adjusted to lie within the file and on character boundaries.
    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let boundary = |offset: usize| self.text.floor_char_boundary(offset.min(u32::MAX as usize)) as u32;
        let start = boundary(range.start);
        Span { file: Arc::clone(self), start, end: boundary(range.end).max(start) }
    }

    /// The line and column of a byte offset.
    pub fn position(&self, byte: usize) -> Position {
        let byte = self.text.floor_char_boundary(byte);
        let starts = self.line_starts();
        let line = self.line_of(byte);
        let before = &self.text[(starts[line - 1] as usize).max(self.content_start()).min(byte)..byte];
        let width = if before.is_ascii() { before.len() } else { before.graphemes(true).count() };
        Position { byte, line, column: width + 1 }
    }

    /// The bytes of a line, counted from 1, without its line end.
    pub fn line_range(&self, line: usize) -> Option<Range<usize>> {
        let starts = self.line_starts();
        let start = (*starts.get(line.checked_sub(1)?)? as usize).max(self.content_start());
        let end = starts.get(line).map_or(self.text.len(), |&next| next as usize);
        Some(start..start + self.text[start..end].trim_end_matches(['\r', '\n']).len())
    }

    fn line_of(&self, byte: usize) -> usize {
        self.line_starts().partition_point(|&start| start as usize <= byte)
    }

    fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            let after_newlines = self.text.match_indices('\n').map_while(|(at, _)| u32::try_from(at + 1).ok());
            std::iter::once(0).chain(after_newlines).collect()
        })
    }
}

impl fmt::Debug for SourceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SourceFile").field(&self.name).finish()
    }
}

/// A place in a file. Lines and columns count from 1, columns in grapheme clusters; bytes count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub byte: usize,
    pub line: usize,
    pub column: usize,
}

/// A stretch of a source file. It keeps the file alive, so it can always be shown.
#[derive(Clone)]
pub struct Span {
    file: Arc<SourceFile>,
    start: u32,
    end: u32,
}

impl Span {
    pub fn file(&self) -> &Arc<SourceFile> {
        &self.file
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn start(&self) -> Position {
        self.file.position(self.start as usize)
    }

    /// The line on which the span starts, without the cost of counting columns.
    pub fn line(&self) -> usize {
        self.file.line_of(self.start as usize)
    }

    pub fn end(&self) -> Position {
        self.file.position(self.end as usize)
    }

    pub fn text(&self) -> &str {
        &self.file.text[self.range()]
    }

    /// The smallest span that covers both, or this one if the other is in another file.
    pub fn to(&self, other: &Span) -> Span {
        if !Arc::ptr_eq(&self.file, &other.file) {
            return self.clone();
        }
        Span { file: Arc::clone(&self.file), start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    fn identity(&self) -> (u32, u32, &str) {
        (self.start, self.end, &self.file.name)
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Span {}

impl Hash for Span {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// Prints `FILE:LINE:COLUMN`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Position { line, column, .. } = self.start();
        write!(f, "{}:{line}:{column}", self.file.name)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
