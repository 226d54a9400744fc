//! The spellings in which a secret can turn up.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::SHORTEST_SECRET;

/// A longer secret is searched for only as it is, since each form is a copy of it.
const LONGEST_ENCODED: usize = 1 << 20;
/// The lengths of line that programs wrap base64 at.
const BASE64_LINES: [usize; 2] = [64, 76];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// What the usual encoders escape: for a query, a path, a segment of one, a user's password, and in JavaScript.
const URL_ESCAPES: [&AsciiSet; 5] = [
    RESERVED,
    &RESERVED.remove(b'/'),
    &RESERVED.remove(b'$').remove(b'&').remove(b'+').remove(b'=').remove(b':').remove(b'@'),
    &RESERVED.remove(b'$').remove(b'&').remove(b'+').remove(b'=').remove(b',').remove(b';'),
    &RESERVED.remove(b'!').remove(b'\'').remove(b'(').remove(b')').remove(b'*'),
];

/// Gives each form, with whether it is only one line of one.
pub(super) fn each(secret: &str, found: &mut dyn FnMut(&str, bool)) {
    if secret.len() < SHORTEST_SECRET {
        return;
    }
    found(secret, false);
    if secret.len() > LONGEST_ENCODED {
        return;
    }
    // A file's last newline is often lost on the way.
    if secret.trim() != secret {
        each(secret.trim(), found);
    } else if secret.contains('\n') {
        secret.lines().for_each(|line| found(line.trim(), true));
    }
    in_base64(secret, found);
    if !secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte)) {
        let mut escaped = escaped(secret);
        escaped.sort();
        escaped.dedup();
        escaped.iter().filter(|form| *form != secret).for_each(|form| found(form, false));
    }
}

/// Inside longer data a secret can start at any of three offsets, and its ends share characters with its neighbours.
fn in_base64(secret: &str, found: &mut dyn FnMut(&str, bool)) {
    let padded = [b"\0\0", secret.as_bytes()].concat();
    let mut encoded = String::with_capacity(padded.len().div_ceil(3) * 4);
    for offset in 0..3_usize {
        encoded.clear();
        BASE64_STANDARD.encode_string(&padded[2 - offset..], &mut encoded);
        let own = &encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6];
        found(own, false);
        if own.contains('+') || own.contains('/') {
            found(&own.replace('+', "-").replace('/', "_"), false);
        }
        if offset == 0 && own != encoded {
            found(&encoded, false);
        }
        for width in BASE64_LINES.into_iter().filter(|width| offset == 0 && own.len() > *width) {
            (0..own.len()).step_by(width).for_each(|start| found(&own[start..own.len().min(start + width)], true));
        }
    }
}

fn escaped(secret: &str) -> Vec<String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let json = unquoted(serde_json::Value::from(secret).to_string());
    let with_escapes = |is_escaped: fn(char) -> bool| {
        let escape = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        json.chars().map(|c| if is_escaped(c) { escape(c) } else { c.to_string() }).collect::<String>()
    };
    let of_go = with_escapes(|c| matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}'));
    let mut forms = vec![of_go, with_escapes(|c| !c.is_ascii()), unquoted(format!("{secret:?}")), json.clone()];
    forms.extend(URL_ESCAPES.map(|escapes| utf8_percent_encode(secret, escapes).to_string()));
    forms.push(utf8_percent_encode(secret, RESERVED).to_string().replace("%20", "+"));
    forms
}
