//! Refuses a plan that has to delete an object before a removed component instance that was given it.
//!
//! Dependencies between components name no objects. So an object counts as given if a string that ends with it, such
//! as its id, is both in the stored outputs of its component and in the stored inputs of the removed instance.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;

use super::{HandedOut, Planning};
use crate::stack::removal_schedule::{Delay, Instance, Schedule, deleting_dependencies};
use crate::{ComponentRecord, PlannedObject, Values};

fn strings_in(values: &Values) -> HashSet<Arc<str>> {
    let mut strings = HashSet::new();
    for value in values.values() {
        value.walk(|_, part| {
            strings.extend(part.as_shared_str().filter(|text| !text.is_empty()).cloned());
            true
        });
    }
    strings
}

/// The strings in the component's stored outputs that these objects have, and their successors do not.
pub(super) fn handed_out(objects: &[PlannedObject], record: Option<&ComponentRecord>) -> HandedOut {
    let Some(record) = record.filter(|_| !objects.is_empty()) else { return Vec::new() };
    let outputs = strings_in(&record.outputs);
    let mut found = Vec::new();
    for object in objects {
        let Some(change) = &object.change else { continue };
        for (name, value) in change.before.entries() {
            let Some(text) = value.as_shared_str().filter(|text| outputs.contains(*text)) else { continue };
            if change.after.get(name).and_then(Value::as_str) != Some(text) {
                found.push((object.addr.clone(), text.clone()));
            }
        }
    }
    found
}

impl Planning {
    pub(super) fn check_removal_schedule(&self) {
        let (instances, handed_out) = (self.planned.lock(), self.handed_out.lock());
        if handed_out.is_empty() || !instances.iter().any(Instance::may_be_destroyed) {
            return;
        }
        let schedule = Schedule::new(&instances);
        let mut receivers = HashMap::new();
        for (&addr, &delay) in &schedule.late {
            let inputs = self.state_of(addr).record.iter().flat_map(|record| strings_in(&record.inputs));
            receivers.extend(inputs.map(|text| (text, (addr, delay))));
        }
        for giver in deleting_dependencies(&instances, |it| schedule.late.contains_key(&it.addr)) {
            let mut objects = handed_out.get(&giver.addr).into_iter().flatten();
            let Some((object, (removed, delay))) = objects.find_map(|(it, text)| Some((it, receivers.get(text)?)))
            else {
                continue;
            };
            let (giver, object) = (&giver.addr, format!("{}.{object}", giver.addr));
            let problem = match delay {
                Delay::User(user) => format!(
                    "Each of these steps has to wait for the next:\n\n  delete {object}\n  -> destroy {removed}\n  \
                     -> apply {user}\n  -> apply {giver}\n  -> delete {object}"
                ),
                Delay::Deferred => format!("But the destroy of {removed} is deferred, and this delete cannot wait."),
            };
            let detail = format!(
                "{removed} was given {object}, so it has to be destroyed before that is deleted. {problem}\n\nApply the \
                 removal first and the other edits after it, or set `create_before_destroy = true` on what is replaced."
            );
            self.run.report(Diagnostic::error("A removed component still needs an object", detail));
        }
    }
}
