//! The layouts of `formatdate`, in which a run of one letter stands for a part of the date.

use super::OffsetDateTime;
use crate::functions::{CallError, Outcome};

pub(super) fn format(layout: &str, date_time: &OffsetDateTime) -> Outcome<String> {
    let mut out = String::new();
    let mut rest = layout;
    while let Some(first) = rest.chars().next() {
        let (run, after) = rest.split_at(rest.find(|character| character != first).unwrap_or(rest.len()));
        rest = if first == '\'' {
            copy_quoted(&rest[1..], &mut out)?
        } else if first.is_ascii_alphabetic() {
            let invalid = || format!("{run:?} is not a date format sequence; put literal letters in single quotes");
            out.push_str(&part(run, date_time).ok_or_else(|| CallError::at(0, invalid()))?);
            after
        } else {
            out.push_str(run);
            after
        };
    }
    Ok(out)
}

/// Copies what follows an opening quote, and returns what follows the closing one. Two quotes stand for one.
fn copy_quoted<'a>(mut rest: &'a str, out: &mut String) -> Outcome<&'a str> {
    if let Some(after) = rest.strip_prefix('\'') {
        out.push('\'');
        return Ok(after);
    }
    loop {
        let (text, after) =
            rest.split_once('\'').ok_or_else(|| CallError::at(0, "a quote is never closed").safe_to_show())?;
        out.push_str(text);
        let Some(more) = after.strip_prefix('\'') else { return Ok(after) };
        out.push('\'');
        rest = more;
    }
}

fn part(run: &str, date_time: &OffsetDateTime) -> Option<String> {
    let conversion = match run {
        "ZZZZZ" => return Some(date_time.offset(":")),
        "ZZZ" if date_time.offset_minutes == 0 => return Some("UTC".to_owned()),
        "ZZZZ" | "ZZZ" => return Some(date_time.offset("")),
        "Z" => return Some(date_time.zone()),
        "YY" => return Some(format!("{:02}", date_time.local.year() % 100)),
        "YYYY" => "%Y",
        "MMMM" => "%B",
        "MMM" => "%b",
        "MM" => "%m",
        "M" => "%-m",
        "DD" => "%d",
        "D" => "%-d",
        "EEEE" => "%A",
        "EEE" => "%a",
        "hh" => "%H",
        "h" => "%-H",
        "HH" => "%I",
        "H" => "%-I",
        "AA" => "%p",
        "aa" => "%P",
        "mm" => "%M",
        "m" => "%-M",
        "ss" => "%S",
        "s" => "%-S",
        _ => return None,
    };
    jiff::fmt::strtime::format(conversion, date_time.local).ok()
}
