//! Decides what a YAML scalar means, from its tag or else from its text, much as YAML 1.1 does.

use std::sync::LazyLock;

use libyaml_safer::ScalarStyle;
use regex::Regex;

use crate::functions::dates::OffsetDateTime;
use crate::functions::encoding::decode_base64;
use crate::functions::{CallError, Outcome};
use crate::number::{Number, NumberError};
use crate::types::Type;
use crate::value::Value;

/// `tag` is the name of a tag of the core schema, such as `int`.
pub(super) fn resolve(text: &str, style: ScalarStyle, tag: Option<&str>) -> Outcome {
    let unfit = || CallError::new(format!("{text:?} is not a valid !!{}", tag.unwrap_or_default()));
    match (tag, style) {
        (Some("binary"), _) => decode_base64(text).map(|_| text.into()),
        (Some(other), _) if !["str", "null", "bool", "int", "float", "timestamp"].contains(&other) => Err(unfit()),
        (Some("str"), _) => Ok(text.into()),
        (_, ScalarStyle::Literal | ScalarStyle::Folded) if text.is_empty() => Ok(Value::null(Type::String)),
        (_, style) if style != ScalarStyle::Plain => Ok(text.into()),
        (Some("null"), _) => Ok(Value::NULL),
        (Some(_), _) => recognize(text)?.ok_or_else(unfit),
        (None, _) => Ok(recognize(text)?.unwrap_or_else(|| text.into())),
    }
}

/// The value of a plain scalar that is not an ordinary string.
fn recognize(text: &str) -> Outcome<Option<Value>> {
    Ok(Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::NULL,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Number::INFINITY.into(),
        "-.inf" | "-.Inf" | "-.INF" => Number::NEG_INFINITY.into(),
        ".nan" | ".NaN" | ".NAN" => return Err(CallError::new("NaN is not a valid number").safe_to_show()),
        _ => return Ok(number(text)?.map(Value::from).or_else(|| timestamp(text))),
    }))
}

fn number(text: &str) -> Outcome<Option<Number>> {
    for (prefix, radix) in [("0x", 16), ("0o", 8)] {
        let is_number = |digits: &&str| !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix));
        if let Some(digits) = text.strip_prefix(prefix).filter(is_number) {
            let too_large = |_| CallError::new(format!("{text} does not fit in 64 bits"));
            return Ok(Some(u64::from_str_radix(digits, radix).map_err(too_large)?.into()));
        }
    }
    if !text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) {
        return Ok(None);
    }
    match Number::parse(text) {
        Err(NumberError::Syntax) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// A date, perhaps with a time, as an RFC 3339 string.
fn timestamp(text: &str) -> Option<Value> {
    const PATTERN: &str =
        r"(?-u)^(\d{4})-(\d\d?)-(\d\d?)(?:([Tt]| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,]\d+)?(Z|[+-]\d\d:\d\d)?)?$";
    static TIMESTAMP: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    text.get(4..5).filter(|fifth| *fifth == "-")?;
    let captures = TIMESTAMP.as_ref()?.captures(text)?;
    let [year, month, day, separator, hour, minute, second, zone] =
        std::array::from_fn(|group| captures.get(group + 1).map_or("", |found| found.as_str()));
    // A time after a `T` needs a zone, and one after a space must have none.
    if separator.eq_ignore_ascii_case("t") == zone.is_empty() {
        return None;
    }
    let zone = if zone.is_empty() { "Z" } else { zone };
    let date_time =
        OffsetDateTime::parse(&format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute:0>2}:{second:0>2}{zone}"))?;
    Some(date_time.to_string().into())
}
