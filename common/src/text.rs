//! Turns the bytes of a file that a person has saved into text, and reads the extension of its name.

use std::borrow::Cow;

use encoding_rs::UTF_8;

#[derive(Debug, thiserror::Error)]
#[error("it is not UTF-8, nor UTF-16 with a byte order mark; if it is Windows-1252 or UTF-32, save it as UTF-8")]
pub struct NotText {
    /// The text up to the first fault.
    pub readable: String,
}

impl From<NotText> for std::io::Error {
    fn from(error: NotText) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}

/// UTF-8, unless a byte order mark says UTF-16. The text is without that mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, _, has_faults) = UTF_8.decode(bytes);
    // A wider encoding decodes without a fault, to text that is half zeroes.
    if has_faults || text.chars().take(2).any(|it| it == '\0') {
        let readable = text.split([char::REPLACEMENT_CHARACTER, '\0']).next().unwrap_or_default();
        return Err(NotText { readable: readable.to_owned() });
    }
    Ok(text)
}

pub fn read(path: &std::path::Path) -> std::io::Result<String> {
    Ok(decode(&std::fs::read(path)?)?.into_owned())
}

/// What comes before an extension such as `.tf.json`, which matches in any case.
pub fn stem<'a>(name: &'a str, extension: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(extension.len())?)?;
    if end.eq_ignore_ascii_case(extension) { Some(stem) } else { None }
}

pub fn has_extension(name: &str, extensions: &[&str]) -> bool {
    extensions.iter().any(|extension| stem(name, extension).is_some())
}
