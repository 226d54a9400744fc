//! Numbers what differs from one run to the next: the values that a plan did not know, and deposed keys.
//!
//! A value is numbered by its place, since two that are drawn at random may be equal by chance. Wherever one of its
//! strings turns up later, as in the next round's plan, it gets the same placeholder.

use std::collections::{BTreeMap, HashMap};

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::{Value as Json, json};

const VALUE: &str = "$value";
const PLACEHOLDER: &str = "(generated ";
/// A shorter string could turn up anywhere by chance.
const SHORTEST_TRACED: usize = 4;

pub(super) struct Placeholders {
    /// The value that the latest plan has for each subject, if that is not wholly known.
    planned: HashMap<String, Json>,
    /// The latest value of each such subject, and that value with its placeholders.
    applied: HashMap<String, (Json, Json)>,
    /// By the text that each stands for.
    texts: BTreeMap<String, String>,
    /// Every string and number of the plans so far.
    known: String,
    values: usize,
    deposed_keys: usize,
}

impl Placeholders {
    pub(super) fn new(run: &str, placeholder: &str) -> Self {
        let texts = [(run.to_owned(), placeholder.to_owned())].into_iter().filter(|(run, _)| !run.is_empty()).collect();
        Self {
            planned: HashMap::new(),
            applied: HashMap::new(),
            texts,
            known: String::new(),
            values: 0,
            deposed_keys: 0,
        }
    }

    /// Puts in the placeholders that earlier events have been given.
    pub(super) fn substitute(&self, events: &mut [Json]) {
        self.replace_texts(events);
        for (subject, value) in events.iter_mut().flat_map(values_in) {
            if let Some((actual, numbered)) = self.applied.get(&subject) {
                carry_over(value, actual, numbered);
            }
        }
    }

    /// Gives placeholders to what is new in these events.
    pub(super) fn assign(&mut self, events: &mut [Json]) {
        let mut found = Vec::new();
        let mut applied = HashMap::new();
        let mut numbers = HashMap::new();
        for event in events.iter_mut() {
            self.number_deposed_keys(event);
            let is_planned = event.get("plannedChange").is_some();
            if is_planned {
                each_string(event, &mut |text| self.known.extend([text, "\n"]));
            }
            for (subject, value) in values_in(event) {
                if is_planned {
                    // The new value comes last.
                    _ = if has_unknown(value) {
                        self.planned.insert(subject, value.clone())
                    } else {
                        self.planned.remove(&subject)
                    };
                } else if let Some(planned) = self.planned.get(&subject) {
                    let actual = value.clone();
                    // A subject can be stored several times in one apply.
                    let mut number = |path: &str| {
                        let next = self.values + numbers.len() + 1;
                        *numbers.entry(format!("{subject}{path}")).or_insert(next)
                    };
                    hide_unknown_parts(value, planned, "", &mut number, &mut found);
                    applied.insert(subject, (actual, value.clone()));
                }
            }
        }
        self.values += numbers.len();
        self.trace(found);
        self.replace_texts(events);
        // Later events are compared with these after their own texts have been replaced.
        let (subjects, mut actual): (Vec<_>, Vec<_>) =
            applied.iter().map(|(it, (actual, _))| (it.clone(), actual.clone())).unzip();
        self.replace_texts(&mut actual);
        for (subject, actual) in subjects.into_iter().zip(actual) {
            let numbered = applied.remove(&subject).unwrap_or_default().1;
            self.applied.insert(subject, (actual, numbered));
        }
    }

    fn number_deposed_keys(&mut self, json: &Json) {
        for (name, value) in json.as_object().into_iter().flatten().filter(|(name, _)| *name != VALUE) {
            match value.as_str() {
                Some(key) if name == "deposedKey" && !self.texts.contains_key(key) && !key.starts_with("00000") => {
                    self.deposed_keys += 1;
                    self.texts.insert(key.to_owned(), format!("{:08x}", self.deposed_keys));
                }
                _ => self.number_deposed_keys(value),
            }
        }
    }

    /// Follows from now on those of the strings that no plan has known. Others are only copies, as of an argument.
    fn trace(&mut self, mut found: Vec<(String, String)>) {
        let is_constant = |text: &str| text.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        found.retain(|(text, _)| text.len() >= SHORTEST_TRACED && !is_constant(text) && !text.contains(PLACEHOLDER));
        let Ok(finder) = AhoCorasick::new(found.iter().map(|(text, _)| text)) else { return };
        let mut is_known = vec![false; found.len()];
        finder.find_overlapping_iter(&self.known).for_each(|it| is_known[it.pattern()] = true);
        for ((text, placeholder), _) in found.into_iter().zip(is_known).filter(|(_, is_known)| !is_known) {
            self.texts.entry(text).or_insert(placeholder);
        }
    }

    fn replace_texts(&self, all: &mut [Json]) {
        let Ok(finder) = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(self.texts.keys()) else {
            return;
        };
        let placeholders: Vec<_> = self.texts.values().collect();
        all.iter_mut().for_each(|json| replace(json, false, &|text| finder.replace_all(text, &placeholders)));
    }
}

/// The values of an event, each with what it is a value of. Of one subject, the newest comes last.
fn values_in(event: &mut Json) -> Vec<(String, &mut Json)> {
    let mut found = Vec::new();
    let changes = event.as_object_mut().into_iter().flatten().filter(|(name, _)| name.ends_with("edChange"));
    for (kind, body) in changes.filter_map(|(_, change)| change.as_object_mut()).flatten() {
        let body = if kind == "resourceInstanceDeferred" { &mut body["resourceInstance"] } else { body };
        let holder = body.get("addr").unwrap_or(body);
        let names =
            ["componentInstanceAddr", "resourceInstanceAddr", "name"].map(|name| holder[name].as_str().unwrap_or(""));
        let subject = format!("{} {}", &kind[..kind.len().min(5)], names.join(" "));
        let mut wrapped = Vec::new();
        for (field, value) in body.as_object_mut().into_iter().flatten() {
            match field.as_str() {
                "newValue" | "previousRunValue" => wrapped.push((subject.clone(), value)),
                // The keys are sorted, so `old` is last.
                "values" => wrapped.extend(
                    value
                        .as_object_mut()
                        .into_iter()
                        .flat_map(|it| it.values_mut().rev())
                        .map(|it| (subject.clone(), it)),
                ),
                "outputValues" => wrapped.extend(
                    value.as_object_mut().into_iter().flatten().map(|(name, it)| (format!("{subject} {name}"), it)),
                ),
                _ => {}
            }
        }
        found.extend(wrapped.into_iter().filter_map(|(subject, value)| Some((subject, value.get_mut(VALUE)?))));
    }
    found
}

fn has_unknown(value: &Json) -> bool {
    match value {
        Json::Object(entries) => entries.contains_key("$unknown") || entries.values().any(has_unknown),
        Json::Array(items) => items.iter().any(has_unknown),
        _ => false,
    }
}

/// `found` gets each string that is hidden, with its placeholder.
fn hide_unknown_parts(
    value: &mut Json,
    planned: &Json,
    path: &str,
    number: &mut dyn FnMut(&str) -> usize,
    found: &mut Vec<(String, String)>,
) {
    if value.is_null() || !has_unknown(planned) || has_unknown(value) {
        return;
    }
    let is_unknown = |planned: &Json| planned.get("$unknown").is_some();
    match (&mut *value, planned) {
        (Json::Object(entries), Json::Object(_)) if !is_unknown(planned) && !is_unknown(&planned["$is"]) => {
            for (key, member) in entries {
                hide_unknown_parts(member, &planned[key], &format!("{path}.{key}"), number, found);
            }
        }
        // The members of a set are ordered by their values, so only the plan's order is the same each time.
        (Json::Array(items), Json::Array(planned)) if items.len() == planned.len() => {
            let mut rest = std::mem::take(items);
            for (index, planned) in planned.iter().enumerate() {
                let mut item = rest.remove(rest.iter().position(|item| conforms(item, planned)).unwrap_or(0));
                hide_unknown_parts(&mut item, planned, &format!("{path}[{index}]"), number, found);
                items.push(item);
            }
        }
        _ => {
            let placeholder = format!("{PLACEHOLDER}{})", number(path));
            each_string(value, &mut |text| found.push((text.to_owned(), placeholder.clone())));
            let is_typed = value.get("$type").is_some();
            *value = if is_typed { json!({"$type": "\"string\"", "$is": placeholder}) } else { json!(placeholder) };
        }
    }
}

fn conforms(value: &Json, planned: &Json) -> bool {
    match planned {
        _ if !has_unknown(planned) => value == planned,
        Json::Object(entries) if !entries.contains_key("$unknown") => {
            entries.iter().all(|(key, it)| conforms(&value[key], it))
        }
        _ => true,
    }
}

/// Gives the parts of `value` that are as they were the placeholders that they had.
fn carry_over(value: &mut Json, actual: &Json, numbered: &Json) {
    if value == actual {
        value.clone_from(numbered);
    } else if let Json::Object(entries) = value {
        let kept = entries.iter_mut().filter_map(|(key, member)| Some((member, actual.get(key)?, numbered.get(key)?)));
        kept.for_each(|(member, actual, numbered)| carry_over(member, actual, numbered));
    }
}

fn each_string(json: &Json, visit: &mut dyn FnMut(&str)) {
    match json {
        Json::String(text) => visit(text),
        Json::Number(number) => visit(&number.to_string()),
        Json::Array(items) => items.iter().for_each(|item| each_string(item, visit)),
        Json::Object(entries) => {
            entries.iter().filter(|(key, _)| *key != "$type").for_each(|(_, member)| each_string(member, visit));
        }
        _ => {}
    }
}

fn replace(json: &mut Json, is_value: bool, replaced: &dyn Fn(&str) -> String) {
    match json {
        Json::String(text) => *text = replaced(text),
        Json::Number(number) if is_value => {
            let text = replaced(&number.to_string());
            if text.starts_with(PLACEHOLDER) && text.ends_with(')') {
                *json = text.into();
            }
        }
        Json::Array(items) => {
            let before = items.first().cloned().filter(Json::is_string);
            items.iter_mut().for_each(|item| replace(item, is_value, replaced));
            // It may be a set, which was in the order of the values that have just gone.
            let is_placeholder = |item: &Json| item.as_str().is_some_and(|text| text.contains(PLACEHOLDER));
            if before.as_ref() != items.first() && items.iter().all(is_placeholder) {
                items.sort_by_key(Json::to_string);
            }
        }
        Json::Object(entries) => {
            for (key, mut member) in std::mem::take(entries) {
                // Base64 may hold anything by chance.
                if key != "msgpack" && key != "$unknown" {
                    replace(&mut member, is_value || key == VALUE, replaced);
                }
                entries.insert(if is_value { replaced(&key) } else { key }, member);
            }
        }
        _ => {}
    }
}
