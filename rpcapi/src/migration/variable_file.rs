//! Writes the stored inputs of a component instance as a variable file.
//!
//! Invariant: each input is in the file or is named in a warning. No warning quotes a value.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_config::{Config, Variable};
use stackwire_hcl::codec::json;
use stackwire_hcl::value::Value;
use stackwire_hcl::value::text::{AttributeName, Quoted};

use super::{Exported, StoredComponent, quoted_list, stack_at};

#[derive(Clone, Copy)]
pub enum Syntax {
    Hcl,
    Json,
}

const EPHEMERAL: &str = "Ephemeral inputs are not stored, so the variable file lacks these";
const NULL: &str =
    "The variable file lacks the inputs that were null or ephemeral, which the state does not tell apart";
const UNKNOWN: &str = "The variable file lacks the inputs that no apply has stored yet";
const INFINITE: &str = "The variable file lacks the inputs that hold an infinite number";
const SENSITIVE: &str = "A variable file cannot mark a value as sensitive, so Terraform shows these, and plans to \
                         update what uses them, unless their variables declare `sensitive = true`";
const UNTYPED: &str = "A variable file has no sets, lists or maps, so these need a full `type` to keep theirs";

impl StoredComponent {
    /// The state does not say how a variable is declared, so the warnings are more exact with the configuration.
    pub fn variable_file(&self, syntax: Syntax, config: Option<&Config>) -> Exported {
        let declared = config.and_then(|config| self.variables_in(config));
        let mut lines = Vec::new();
        let mut names_by_warning = BTreeMap::<_, Vec<_>>::new();
        for (name, stored) in self.state.record.iter().flat_map(|record| &record.inputs) {
            let mut warn = |warning| names_by_warning.entry(warning).or_default().push(name);
            let variable = declared.and_then(|variables| variables.get(name));
            let (value, marks) = stored.unmark_deep();
            match json::encode(&value, value.ty()) {
                _ if value.is_null() && variable.is_none() => warn(NULL),
                _ if variable.is_some_and(|variable| variable.ephemeral) => warn(EPHEMERAL),
                Err(_) => warn(if value.is_wholly_known() { INFINITE } else { UNKNOWN }),
                Ok(encoded) => {
                    if marks.is_sensitive() && !variable.is_some_and(|variable| variable.sensitive) {
                        warn(SENSITIVE);
                    }
                    if variable.is_some_and(|variable| !value.is_null() && !keeps_type(variable, &value, &encoded)) {
                        warn(UNTYPED);
                    }
                    lines.push(match syntax {
                        Syntax::Hcl => format!("{} = {}", AttributeName(name), expression(&value)),
                        Syntax::Json => {
                            format!("  {}: {}", serde_json::json!(**name), String::from_utf8_lossy(&encoded))
                        }
                    });
                }
            }
        }
        let mut warnings: Vec<_> = names_by_warning
            .into_iter()
            .map(|(warning, names)| format!("{warning}: {}.", quoted_list(names)))
            .collect();
        if self.state.record.is_none() {
            warnings.push("No apply has stored the component's inputs, so the variable file is empty.".to_owned());
        }
        let text = match syntax {
            Syntax::Hcl => lines.join("\n"),
            Syntax::Json => format!("{{\n{}\n}}", lines.join(",\n")),
        };
        Exported { text, warnings }
    }

    /// Nothing if they are not those that were applied, as with an old version or another stack's folder.
    fn variables_in<'a>(&self, config: &'a Config) -> Option<&'a BTreeMap<Arc<str>, Arc<Variable>>> {
        let component =
            stack_at(&config.root, &self.addr.component.stack)?.components.get(&self.addr.component.name)?;
        let variables = &component.module.tree.root().module.variables;
        variables.keys().eq(self.state.record.as_ref()?.inputs.keys()).then_some(variables)
    }
}

fn keeps_type(variable: &Variable, value: &Value, encoded: &[u8]) -> bool {
    let read = json::decode_implied(encoded).ok().and_then(|read| variable.constraint.convert(&read).ok());
    read.is_some_and(|read| read.ty() == value.ty())
}

/// Keys are always quoted, since an object that starts with a bare `for` is read as a loop.
fn expression(value: &Value) -> String {
    if !value.is_container() {
        value.to_string()
    } else if value.ty().is_mapping() {
        let entries = value.entries().map(|(key, value)| format!("{} = {}", Quoted(key), expression(value)));
        format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
    } else {
        format!("[{}]", value.elements().iter().map(expression).collect::<Vec<_>>().join(", "))
    }
}
