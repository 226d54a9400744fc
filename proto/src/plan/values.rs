//! Wire values as the JSON of `stackwire.v1.Value`.

use crate::data::{Data, SENSITIVE, is_placeholder};
use crate::terraform1::stacks::AttributePath;
use crate::terraform1::stacks::attribute_path::Step;
use crate::terraform1::stacks::attribute_path::step::Selector;
use crate::v1::Value;

/// Gives the paths of its unknown parts too.
pub fn describe(mut data: Data, show_sensitive: bool) -> (Value, Vec<AttributePath>) {
    let mut walk = Walk { show_sensitive, path: Vec::new(), value: Value::default(), unknown: Vec::new() };
    walk.visit(&mut data);
    (Value { json: serde_json::to_string(&data).unwrap_or_default(), ..walk.value }, walk.unknown)
}

struct Walk {
    show_sensitive: bool,
    path: Vec<Step>,
    value: Value,
    unknown: Vec<AttributePath>,
}

impl Walk {
    /// Leaves no mark in `data`.
    fn visit(&mut self, data: &mut Data) {
        let here = || AttributePath { steps: self.path.clone() };
        match data {
            Data::Sensitive(inner) => {
                self.value.sensitive.push(here());
                let is_shown = self.show_sensitive || *inner.unmarked() == Data::Unknown;
                *data = if is_shown { std::mem::take(inner).revealed() } else { Data::Null };
                self.visit(data);
            }
            Data::Typed(_, inner) => self.visit(inner),
            Data::Unknown => self.unknown.push(here()),
            Data::String(text) => self.value.masked |= is_placeholder(text) || text.contains(SENSITIVE),
            Data::List(items) => {
                items.iter_mut().zip(0..).for_each(|(item, index)| self.descend(Selector::ElementKeyInt(index), item));
            }
            Data::Map(entries) => {
                entries.iter_mut().for_each(|(key, item)| self.descend(Selector::AttributeName(key.clone()), item));
            }
            Data::Null | Data::Bool(_) | Data::Number(_) => {}
        }
    }

    fn descend(&mut self, selector: Selector, data: &mut Data) {
        self.path.push(Step { selector: Some(selector) });
        self.visit(data);
        self.path.pop();
    }
}
