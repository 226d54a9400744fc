//! The layouts of `formatdate`, in which a run of one letter stands for a part of the date.

use super::Moment;
use crate::functions::{CallError, Outcome};

pub(super) fn format(layout: &str, moment: &Moment) -> Outcome<String> {
    let (mut out, mut rest) = (String::new(), layout);
    while let Some(first) = rest.chars().next() {
        let (run, after) = rest.split_at(rest.find(|character| character != first).unwrap_or(rest.len()));
        rest = if first == '\'' {
            copy_quoted(&rest[1..], &mut out)?
        } else if first.is_ascii_alphabetic() {
            let invalid = || format!("{run:?} stands for no part of a date; put literal letters in single quotes");
            out.push_str(&part(run, moment).ok_or_else(|| CallError::at(0, invalid()))?);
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
            rest.split_once('\'').ok_or_else(|| CallError::at(0, "a quote is never closed").discreet())?;
        out.push_str(text);
        let Some(more) = after.strip_prefix('\'') else { return Ok(after) };
        out.push('\'');
        rest = more;
    }
}

fn part(run: &str, moment: &Moment) -> Option<String> {
    let conversion = match run {
        "ZZZZZ" => return Some(moment.offset(":")),
        "ZZZ" if moment.offset_minutes == 0 => return Some("UTC".to_owned()),
        "ZZZZ" | "ZZZ" => return Some(moment.offset("")),
        "Z" => return Some(moment.zone()),
        "YY" => return Some(format!("{:02}", moment.local.year() % 100)),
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
    jiff::fmt::strtime::format(conversion, moment.local).ok()
}
