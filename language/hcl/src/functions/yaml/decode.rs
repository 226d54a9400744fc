//! Reads one YAML document: sequences become tuples, and mappings objects.
//!
//! Invariant: an alias shares its anchor's value, and counts in full toward the limits each time it is used.

use std::collections::HashMap;
use std::panic;
use std::sync::Arc;

use libyaml_safer::{EventData as Event, Mark, Parser};
use stackwire_common::strip_bom;

use super::{flow_tags, scalars};
use crate::convert::convert;
use crate::functions::{CallError, Outcome};
use crate::limits::{self, Budget};
use crate::types::Type;
use crate::value::Value;

/// The parser needs the last line to end. This line break stays recognisable in a block scalar, unlike a newline.
const ADDED_BREAK: &str = "\u{2028}";

pub(super) fn decode(source: &str) -> Outcome {
    // `read_document` stops before the parser's one known panic. This guards against unknown ones.
    panic::catch_unwind(|| read_document(strip_bom(source))).unwrap_or_else(|_| Err(malformed()))
}

fn malformed() -> CallError {
    CallError::new("the YAML is malformed").safe_to_show()
}

fn read_document(source: &str) -> Outcome {
    let ending = if source.ends_with(super::is_break) { "" } else { ADDED_BREAK };
    let text = [source, ending].concat();
    let safe_events = flow_tags::events_before_panic(&text);
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    let mut builder = Builder::default();
    for event in parser.take(safe_events.unwrap_or(usize::MAX)) {
        let mut event =
            event.map_err(|error| located(CallError::new(error.problem()).safe_to_show(), error.problem_mark()))?;
        if let Event::Scalar { value, .. } = &mut event.data
            && event.end_mark.index > source.len() as u64
        {
            value.truncate(value.strip_suffix(ending).unwrap_or(value).len());
        }
        builder.accept(event.data).map_err(|error| located(error, Some(event.start_mark)))?;
    }
    if safe_events.is_some() {
        return Err(malformed());
    }
    builder.document.ok_or_else(|| CallError::new("there is no YAML document in the string").safe_to_show())
}

fn located(mut error: CallError, place: Option<Mark>) -> CallError {
    let place = place.map(|place| format!(" at line {}, column {}", place.line + 1, place.column + 1));
    error.message = format!("invalid YAML{}: {error}", place.unwrap_or_default());
    error
}

/// A sequence or a mapping whose end has not come yet. A mapping's items are keys and values in turn.
struct Open {
    anchor: Option<String>,
    items: Vec<Value>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<String, Value>,
    document: Option<Value>,
    budget: Budget,
}

impl Builder {
    fn accept(&mut self, event: Event) -> Outcome<()> {
        match event {
            Event::DocumentStart { .. } if self.document.is_some() => {
                return Err(CallError::new("there must be only one document").safe_to_show());
            }
            Event::Scalar { value: text, style, anchor, tag, .. } => {
                let value = scalars::resolve(&text, style, tag.as_deref().map(core_tag).transpose()?)?;
                self.budget.add(&value)?;
                self.complete(value, anchor);
            }
            Event::Alias { anchor } => {
                let undefined = || CallError::new(format!("no complete value before this has the anchor {anchor:?}"));
                let value = self.anchors.get(&anchor).ok_or_else(undefined)?.clone();
                self.budget.add(&value)?;
                limits::check_depth(self.open.len() + value.ty().depth())?;
                self.complete(value, None);
            }
            Event::SequenceStart { anchor, tag, .. } => self.begin(anchor, tag.as_deref(), "seq")?,
            Event::MappingStart { anchor, tag, .. } => self.begin(anchor, tag.as_deref(), "map")?,
            Event::SequenceEnd => self.end(|items| Ok(Value::tuple(items)))?,
            Event::MappingEnd => self.end(object)?,
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, anchor: Option<String>, tag: Option<&str>, only_tag: &str) -> Outcome<()> {
        if let Some(tag) = tag.map(core_tag).transpose()?.filter(|tag| *tag != only_tag) {
            return Err(CallError::new(format!("the tag !!{tag} is not supported here")));
        }
        self.open.push(Open { anchor, items: Vec::new() });
        self.budget.spend(1, 0)?;
        Ok(limits::check_depth(self.open.len())?)
    }

    fn end(&mut self, build: fn(Vec<Value>) -> Outcome) -> Outcome<()> {
        if let Some(Open { anchor, items }) = self.open.pop() {
            self.complete(build(items)?, anchor);
        }
        Ok(())
    }

    fn complete(&mut self, value: Value, anchor: Option<String>) {
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, value.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.items.push(value),
            None => self.document = Some(value),
        }
    }
}

fn core_tag(tag: &str) -> Outcome<&str> {
    tag.strip_prefix("tag:yaml.org,2002:").ok_or_else(|| CallError::new(format!("the tag {tag:?} is not supported")))
}

/// Later entries win, whether they are written out or merged in with `<<`.
fn object(items: Vec<Value>) -> Outcome {
    let mut entries: Vec<(Arc<str>, Value)> = Vec::with_capacity(items.len() / 2);
    for [key, value] in items.as_chunks().0 {
        match convert(key, &Type::String).ok().as_ref().and_then(Value::as_shared_str) {
            None => return Err(CallError::new("the keys of a mapping must be strings").safe_to_show()),
            Some(key) if &**key != "<<" => entries.push((key.clone(), value.clone())),
            Some(_) if value.ty().is_mapping() => entries.extend(value.entries().map(|(k, v)| (k.clone(), v.clone()))),
            Some(_) => return Err(CallError::new("`<<` can merge only a single mapping").safe_to_show()),
        }
    }
    Ok(Value::object(entries))
}
