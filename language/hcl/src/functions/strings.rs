//! Functions on text. Positions count grapheme clusters, and case changes map one character to one character.

use super::lists::strings_of;
use super::{Call, Function, Outcome, Param, define, string_list, text_function};
use crate::limits::{self, Budget};
use crate::types::Type;
use crate::value::Value;
use crate::value::text::graphemes;

pub(super) fn table() -> Vec<Function> {
    let text = || Param::string("str");
    let trimming = |name, part, trim: for<'a> fn(&'a str, &str) -> &'a str| {
        define(name, [text(), Param::string(part)], Type::String, move |call| Ok(trim(call.str(0), call.str(1)).into()))
    };
    let list = || Param::list("list", Type::String).wholly_known();
    vec![
        text_function("chomp", |text| Ok(text.trim_end_matches(['\r', '\n']).to_owned())),
        text_function("lower", |text| Ok(text.chars().map(lower_case).collect())),
        text_function("upper", |text| Ok(text.chars().map(upper_case).collect())),
        text_function("title", |text| Ok(title(text))),
        text_function("strrev", |text| Ok(Vec::from_iter(graphemes(text)).into_iter().rev().collect())),
        text_function("trimspace", |text| Ok(text.trim().to_owned())),
        trimming("trim", "cutset", |text, cutset| text.trim_matches(|character| cutset.contains(character))),
        trimming("trimprefix", "prefix", |text, prefix| text.strip_prefix(prefix).unwrap_or(text)),
        trimming("trimsuffix", "suffix", |text, suffix| text.strip_suffix(suffix).unwrap_or(text)),
        define("startswith", [text().allow_unknown(), Param::string("prefix")], Type::Bool, startswith),
        define("endswith", [text(), Param::string("suffix")], Type::Bool, |call| {
            Ok(call.str(0).ends_with(call.str(1)).into())
        }),
        Function::new("strcontains", [text(), Param::string("substr")], Type::Bool, |call| {
            Ok(call.str(0).contains(call.str(1)).into())
        }),
        define("indent", [Param::number("spaces"), text()], Type::String, indent),
        define("join", [Param::string("separator"), list()], Type::String, join).variadic(list()),
        define("split", [Param::string("separator"), text()], Type::list(Type::String), split),
        define("substr", [text(), Param::number("offset"), Param::number("length")], Type::String, substr),
    ]
}

fn lower_case(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn upper_case(character: char) -> char {
    let shifted = |by: u32| char::from_u32(u32::from(character) + by).unwrap_or(character);
    let mut full = character.to_uppercase();
    match character {
        _ if full.len() == 1 => full.next().unwrap_or(character),
        // Greek letters with a subscript iota have a single capital besides their full one.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(8),
        'ᾳ' | 'ῃ' | 'ῳ' => shifted(9),
        _ => character,
    }
}

fn title_case(character: char) -> char {
    match character {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but does not begin words with them.
        'ა'..='ჿ' => character,
        _ => upper_case(character),
    }
}

fn title(text: &str) -> String {
    let separates = |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    let with_previous = [' '].into_iter().chain(text.chars()).zip(text.chars());
    with_previous.map(|(previous, next)| if separates(previous) { title_case(next) } else { next }).collect()
}

fn startswith(call: &Call) -> Outcome {
    let text = &call.args[0];
    let prefix = call.str(1);
    let known_part = text.as_str().unwrap_or(&text.refinements().prefix);
    let is_certain = text.is_known() || known_part.len() >= prefix.len();
    Ok(if is_certain { known_part.starts_with(prefix).into() } else { call.unknown() })
}

/// Replaces every occurrence of `old`, refusing beforehand if the result would be too long.
pub(super) fn replace_text(text: &str, old: &str, new: &str) -> Outcome {
    let growth = text.matches(old).count().saturating_mul(new.len().saturating_sub(old.len()));
    limits::check_bytes(text.len().saturating_add(growth))?;
    Ok(text.replace(old, new).into())
}

fn indent(call: &Call) -> Outcome {
    let spaces = call.count(0)?;
    limits::check_bytes(spaces)?;
    replace_text(call.str(1), "\n", &("\n".to_owned() + &" ".repeat(spaces)))
}

fn join(call: &Call) -> Outcome {
    let separator = call.str(0);
    let mut texts = Vec::new();
    let mut budget = Budget::default();
    for (index, list) in call.args.iter().enumerate().skip(1) {
        let separators = list.len().saturating_sub(usize::from(texts.is_empty())).saturating_mul(separator.len());
        budget.spend(list.len(), list.total_bytes().saturating_add(separators))?;
        texts.extend(strings_of(list, index)?);
    }
    Ok(texts.join(separator).into())
}

fn split(call: &Call) -> Outcome {
    let separator = call.str(0);
    let text = call.str(1);
    // An empty separator also matches at both ends, where there is nothing to keep.
    let parts = || text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty());
    if text.len() >= limits::MAX_ELEMENTS {
        limits::check_elements(parts().count())?;
    }
    Ok(string_list(parts()))
}

fn substr(call: &Call) -> Outcome {
    let text = call.str(0);
    let offset = call.int(1)?;
    let length = call.int(2)?;
    let start = if offset < 0 { offset + graphemes(text).count() as i64 } else { offset };
    // Counting from the end, Terraform reads a length of zero as it does a negative one: all the rest.
    let length = if length < 0 || (length == 0 && offset < 0) { usize::MAX } else { length as usize };
    Ok(Value::string(graphemes(text).skip(start.max(0) as usize).take(length).collect::<String>()))
}
