//! The order of a set's elements, which shows wherever a set becomes a list or is encoded.
//!
//! Invariant: known elements come first, then unknown ones, then null. Primitives are in their natural order, and
//! containers in the bytewise order of a fixed rendering, as in Terraform.
//! Invariant: elements carry no marks, and only wholly known ones can be duplicates.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::{Kind, Marks, Value, text};
use crate::number::Notation;

/// Turns items into the elements of a set, and the marks that the set takes over from them.
pub(super) fn arrange(mut items: Vec<Value>) -> (Vec<Value>, Marks) {
    let mut marks = Marks::NONE;
    for item in items.iter_mut().filter(|item| !item.deep_marks().is_empty()) {
        marks |= item.deep_marks();
        *item = item.unmark_deep().0;
    }
    if items.len() < 2 {
        return (items, marks);
    }
    if items.iter().any(Value::is_container) {
        let mut seen = HashSet::with_capacity(items.len());
        items.retain(|item| !item.is_wholly_known() || seen.insert(item.clone()));
        items.sort_by_cached_key(sort_key);
    } else {
        items.sort_by(compare_primitives);
        items.dedup_by(|a, b| a.is_known() && a == b);
    }
    (items, marks)
}

fn rank(value: &Value) -> u8 {
    match value.kind() {
        Kind::Null => 2,
        Kind::Unknown => 1,
        _ => 0,
    }
}

fn compare_primitives(a: &Value, b: &Value) -> Ordering {
    match (a.kind(), b.kind()) {
        (Kind::String(a), Kind::String(b)) => a.cmp(b),
        (Kind::Number(a), Kind::Number(b)) => a.compare(b),
        (Kind::Bool(a), Kind::Bool(b)) => a.cmp(&b),
        _ => (rank(a), a.ty().keyword()).cmp(&(rank(b), b.ty().keyword())),
    }
}

fn sort_key(value: &Value) -> (u8, String) {
    let mut rendering = String::new();
    render(value, &mut rendering);
    (rank(value), rendering)
}

fn render(value: &Value, out: &mut String) {
    let (open, close) = match value.kind() {
        Kind::Unknown => return out.push('?'),
        Kind::Null => return out.push('~'),
        Kind::Bool(value) => return out.push(if value { 'T' } else { 'F' }),
        Kind::Number(number) => return out.push_str(&number.format(Notation::Compact, Some(10))),
        Kind::String(string) => return text::push_go_quoted(string, out),
        Kind::List(_) | Kind::Set(_) => ('[', ']'),
        Kind::Tuple(_) | Kind::Object(_) => ('<', '>'),
        Kind::Map(_) => ('{', '}'),
    };
    out.push(open);
    for (position, element) in value.elements().iter().enumerate() {
        if open == '{' {
            text::push_go_quoted(&value.keys()[position], out);
            out.push(':');
        }
        render(element, out);
        out.push(';');
    }
    out.push(close);
}
