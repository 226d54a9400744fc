//! Functions that take regular expressions, in the RE2 syntax.

mod translate;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use regex::{Captures, Regex, RegexBuilder};

use super::strings::replace_text;
use super::{Call, CallError, Function, Outcome, Param, define};
use crate::limits::{self, Budget};
use crate::types::Type;
use crate::value::Value;

const MAX_CACHED_PATTERNS: usize = 256;

pub(super) fn table() -> Vec<Function> {
    let search = || [Param::string("pattern"), Param::string("string")];
    vec![
        define("regex", search(), Type::Dynamic, regex).typed_by(match_type),
        define("regexall", search(), Type::Dynamic, regexall).typed_by(|args| match_type(args).map(Type::list)),
        define("replace", ["str", "substr", "replace"].map(Param::string), Type::String, replace),
    ]
}

struct Pattern {
    regex: Regex,
    /// The name, if any, of each group after the whole match.
    groups: Vec<Option<String>>,
}

/// A pattern is usually applied once for each instance, and compiling costs far more than matching.
fn cache() -> MutexGuard<'static, HashMap<String, Arc<Pattern>>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Pattern>>>> = LazyLock::new(Mutex::default);
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pattern {
    fn compile(source: &str, argument: usize) -> Outcome<Arc<Pattern>> {
        if let Some(pattern) = cache().get(source) {
            return Ok(pattern.clone());
        }
        let invalid = |problem: &str| CallError::at(argument, format!("invalid regular expression: {problem}"));
        let (translated, groups) = translate::translate(source).map_err(|problem| invalid(&problem))?;
        let regex = RegexBuilder::new(&translated).size_limit(limits::MAX_BYTES).build().map_err(|error| {
            // Only the last line is about the problem; the others quote the translated pattern.
            invalid(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))
        })?;
        let pattern = Arc::new(Pattern { regex, groups });
        let mut cache = cache();
        if cache.len() >= MAX_CACHED_PATTERNS {
            cache.clear();
        }
        cache.insert(source.to_owned(), pattern.clone());
        Ok(pattern)
    }

    /// A match as a string, a tuple or an object, as `ty` says.
    fn value_of(&self, captures: &Captures, ty: &Type) -> Value {
        let group = |number| captures.get(number).map_or(Value::null(Type::String), |found| found.as_str().into());
        match ty {
            Type::Tuple(_) => Value::assemble(ty, None, (1..captures.len()).map(group).collect()),
            Type::Object(_) => Value::object(self.groups.iter().flatten().map(String::as_str).zip((1..).map(group))),
            _ => group(0),
        }
    }

    /// Appends `template` with each `$1`, `$name` or `${name}` replaced by that group, and `$$` by a dollar sign.
    fn expand(&self, mut template: &str, captures: &Captures, out: &mut String) -> Outcome<()> {
        while let Some((literal, rest)) = template.split_once('$') {
            out.push_str(literal);
            template = match group_reference(rest) {
                Some((name, rest)) => {
                    out.push_str(self.group(name, captures).unwrap_or_default());
                    rest
                }
                None => {
                    out.push('$');
                    rest.strip_prefix('$').unwrap_or(rest)
                }
            };
            limits::check_bytes(out.len())?;
        }
        out.push_str(template);
        Ok(limits::check_bytes(out.len())?)
    }

    fn group<'a>(&self, name: &str, captures: &Captures<'a>) -> Option<&'a str> {
        let found = match name.parse() {
            Ok(number) if name == "0" || !name.starts_with('0') => captures.get(number),
            _ => {
                let named = self.groups.iter().zip(1..).filter(|(group, _)| group.as_deref() == Some(name));
                named.filter_map(|(_, number)| captures.get(number)).next()
            }
        };
        found.map(|found| found.as_str())
    }
}

/// Splits the name of a group, perhaps in braces, off the start of `text`.
fn group_reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    let rest = if braced.is_some() { rest.strip_prefix('}')? } else { rest };
    if name.is_empty() { None } else { Some((name, rest)) }
}

fn match_type(args: &[Value]) -> Outcome<Type> {
    let Some(source) = args[0].as_str() else { return Ok(Type::Dynamic) };
    let groups = &Pattern::compile(source, 0)?.groups;
    if groups.is_empty() {
        Ok(Type::String)
    } else if groups.iter().all(Option::is_none) {
        Ok(Type::tuple(vec![Type::String; groups.len()]))
    } else if groups.iter().all(Option::is_some) {
        Ok(Type::object(groups.iter().flatten().map(|name| (name.as_str(), Type::String))))
    } else {
        Err(CallError::at(0, "either every group must have a name, or none").safe_to_show())
    }
}

fn regex(call: &Call) -> Outcome {
    let pattern = Pattern::compile(call.str(0), 0)?;
    let no_match = || CallError::new("the pattern matches no part of the string").safe_to_show();
    Ok(pattern.value_of(&pattern.regex.captures(call.str(1)).ok_or_else(no_match)?, call.return_type))
}

fn regexall(call: &Call) -> Outcome {
    let pattern = Pattern::compile(call.str(0), 0)?;
    let ty = call.return_type.element_type().unwrap_or(&Type::String);
    let mut matches = Vec::new();
    let mut budget = Budget::default();
    for captures in pattern.regex.captures_iter(call.str(1)) {
        let found = pattern.value_of(&captures, ty);
        budget.add(&found)?;
        matches.push(found);
    }
    Ok(Value::assemble(call.return_type, None, matches))
}

fn replace(call: &Call) -> Outcome {
    let text = call.str(0);
    let old = call.str(1);
    let new = call.str(2);
    let Some(source) = old.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) else {
        return replace_text(text, old, new);
    };
    let pattern = Pattern::compile(source, 1)?;
    let mut out = String::new();
    let mut copied = 0;
    for captures in pattern.regex.captures_iter(text) {
        let whole = captures.get_match();
        out.push_str(&text[copied..whole.start()]);
        pattern.expand(new, &captures, &mut out)?;
        copied = whole.end();
    }
    out.push_str(&text[copied..]);
    Ok(out.into())
}
