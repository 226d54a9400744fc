//! Refuses a plan that has to delete an object before a removed component instance that was given it.
//!
//! Dependencies between components name no objects. So an object counts as given if a string that its successor lacks,
//! such as its id, is both in the stored outputs of its component and in the stored inputs of the removed instance.

use std::collections::HashMap;

use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;

use super::{ExportedStrings, Planning};
use crate::model::strings_in;
use crate::stack::removal_schedule::{Delay, Instance, Schedule, deleting_dependencies};
use crate::{ComponentRecord, PlannedObject};

/// The strings in the component's stored outputs that these objects have, and their successors do not.
pub(super) fn exported_strings(objects: &[PlannedObject], record: Option<&ComponentRecord>) -> ExportedStrings {
    if objects.is_empty() {
        return Vec::new();
    }
    let Some(record) = record else { return Vec::new() };
    let outputs = strings_in(record.outputs.values());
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
        let instances = self.planned.lock();
        let exported_strings = self.exported_strings.lock();
        if exported_strings.is_empty() || !instances.iter().any(Instance::may_be_destroyed) {
            return;
        }
        let schedule = Schedule::new(&instances);
        let mut receivers = HashMap::new();
        for (&addr, &delay) in &schedule.late {
            let inputs = self.state_of(addr).record.iter().flat_map(|record| strings_in(record.inputs.values()));
            receivers.extend(inputs.map(|text| (text, (addr, delay))));
        }
        for exporter in deleting_dependencies(&instances, |it| schedule.late.contains_key(&it.addr)) {
            let mut objects = exported_strings.get(&exporter.addr).into_iter().flatten();
            let Some((object, (removed, delay))) = objects.find_map(|(it, text)| Some((it, receivers.get(text)?)))
            else {
                continue;
            };
            let (exporter, object) = (&exporter.addr, format!("{}.{object}", exporter.addr));
            let problem = match delay {
                Delay::User(user) => format!(
                    "Each of these steps has to wait for the next:\n\n  delete {object}\n  -> destroy {removed}\n  \
                     -> apply {user}\n  -> apply {exporter}\n  -> delete {object}"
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
