//! Decodes the literal text of templates.

use std::borrow::Cow;
use std::ops::Range;

/// The text up to the next thing that is not text, and the bytes that it takes in the source.
///
/// A quoted string stops before its quote or a line end, and has backslash escapes. Other text stops after each line
/// end. Both stop before `${` and `%{`. An error is the place of an invalid escape.
pub(super) fn literal(source: &str, quoted: bool) -> Result<(Cow<'_, str>, usize), Range<usize>> {
    let bytes = source.as_bytes();
    let mut decoded = String::new();
    let mut copied = 0;
    let mut at = 0;
    loop {
        let is_special = |byte: &u8| matches!(byte, b'$' | b'%' | b'\\' | b'"' | b'\n' | b'\r');
        at += bytes[at..].iter().position(is_special).unwrap_or(bytes.len() - at);
        let (character, length) = match bytes[at..] {
            [] | [b'$' | b'%', b'{', ..] => break,
            [b'"' | b'\n' | b'\r', ..] if quoted => break,
            [b'\n', ..] => {
                at += 1;
                break;
            }
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => (char::from(bytes[at]), 2),
            [b'\\', ..] if quoted => escape(&source[at..]).ok_or_else(|| at..source.ceil_char_boundary(at + 2))?,
            _ => {
                at += 1;
                continue;
            }
        };
        decoded.push_str(&source[copied..at]);
        decoded.push(character);
        at += length;
        copied = at;
    }
    Ok((if copied == 0 { Cow::Borrowed(&source[..at]) } else { Cow::Owned(decoded + &source[copied..at]) }, at))
}

/// The character that a backslash escape stands for, and the length of the escape.
fn escape(source: &str) -> Option<(char, usize)> {
    let length = match source.as_bytes().get(1)? {
        b'n' => return Some(('\n', 2)),
        b'r' => return Some(('\r', 2)),
        b't' => return Some(('\t', 2)),
        b'"' => return Some(('"', 2)),
        b'\\' => return Some(('\\', 2)),
        b'u' => 6,
        b'U' => 10,
        _ => return None,
    };
    let digits = source.get(2..length).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
    Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, length))
}
