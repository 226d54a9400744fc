//! An address that a person gives to pick parts of state: a stack, a component, a module or a resource, each with or
//! without an instance key. Without one, it stands for every instance.

use std::str::FromStr;

use stackwire_addrs::{ComponentInstanceAddr, DeposedKey, ModuleInstance, Resource, StackInstance};

use super::Error;
use super::outputs::subject_of_addition;
use crate::encoding::Key;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Stack,
    Component,
    Module,
    Resource(Resource),
}

#[derive(Clone, Debug)]
pub(super) struct Selector {
    pub(super) kind: Kind,
    /// As addresses print.
    pub(super) text: String,
    pub(super) deposed: Option<DeposedKey>,
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let selector = |kind, text| Ok(Self { kind, text, deposed: None });
        if let Some(stack) = text.parse::<StackInstance>().ok().filter(|stack| !stack.is_root()) {
            return selector(Kind::Stack, stack.to_string());
        }
        if let Ok(component) = text.parse::<ComponentInstanceAddr>() {
            return selector(Kind::Component, component.to_string());
        }
        // A module's address is that of a resource in it, less the resource.
        if let Ok((component, object)) = ComponentInstanceAddr::parse_with_object(&format!("{text}.any.any"))
            && object.instance.module != ModuleInstance::root()
            && format!("{}.any.any", object.instance.module) == object.instance.to_string()
        {
            return selector(Kind::Module, format!("{component}.{}", object.instance.module));
        }
        let (component, object) = ComponentInstanceAddr::parse_with_object(text)?;
        let text = format!("{component}.{}", object.instance);
        Ok(Self { kind: Kind::Resource(object.instance.resource), text, deposed: object.deposed })
    }
}

impl Selector {
    /// What follows this address in that of an entry that it matches.
    pub(super) fn rest_of(&self, key: &Key) -> Option<String> {
        let (address, deposed) = address_of(key)?;
        let rest = address.strip_prefix(&self.text)?;
        let may_go_on = !matches!(self.kind, Kind::Resource(_));
        let is_boundary = rest.is_empty() || rest.starts_with('[') || (may_go_on && rest.starts_with('.'));
        let matches_deposed = self.deposed.is_none() || self.deposed == deposed;
        if is_boundary && matches_deposed { Some(rest.to_owned()) } else { None }
    }

    pub(super) fn matches(&self, key: &Key) -> bool {
        self.rest_of(key).is_some()
    }

    pub(super) fn nothing_found(&self) -> Error {
        Error::NothingAt(self.text.clone())
    }
}

/// The full address of the component instance or resource instance that an entry is about.
pub(super) fn address_of(key: &Key) -> Option<(String, Option<DeposedKey>)> {
    match key {
        Key::Component(component) => Some((component.to_string(), None)),
        Key::Object { component, addr } | Key::PendingOperation { component, addr, .. } => {
            Some((format!("{component}.{}", addr.instance), addr.deposed))
        }
        Key::Output(_) | Key::Variable(_) | Key::Kept(_) | Key::Discarded(_) => None,
    }
}

/// Names an entry for a person.
pub(super) fn subject_of(key: &Key) -> String {
    let (address, deposed) = address_of(key).unwrap_or_default();
    let deposed = deposed.map(|deposed| format!(" (deposed {deposed})")).unwrap_or_default();
    match key {
        Key::Component(_) | Key::Object { .. } => format!("{address}{deposed}"),
        Key::PendingOperation { .. } => format!("{address}{deposed} (pending operation)"),
        Key::Output(name) => format!("output.{name}"),
        Key::Variable(name) => format!("var.{name}"),
        Key::Kept(key) | Key::Discarded(key) => subject_of_addition(key).unwrap_or_else(|| key.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_picks_what_is_at_it_or_inside_it() {
        let key: Key = r#"RSRCstack.s["a"].component.c["x"],module.m[0].data.t.n[10],cur"#.parse().unwrap();
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&key);
        let module = r#"stack.s["a"].component.c["x"].module.m"#;
        for text in ["stack.s", r#"stack.s["\u0061"]"#, r#"stack.s["a"].component.c"#, module] {
            assert!(matches(text), "{text}");
        }
        for (end, expected) in [("[0].data.t.n", true), ("[0].data.t.n[10]", true), ("[0].data.t.n[1]", false)] {
            assert_eq!(matches(&format!("{module}{end}")), expected, "{end}");
        }
        for end in ["[1]", "m", "[0].data.t", "[0].t.n", "[0].data.t.n[10] (deposed 00000001)"] {
            assert!(!matches(&format!("{module}{end}")), "{end}");
        }
        assert!(!matches("component.c"));
        for text in ["", "t.n", "component.c.t", "component.c.module.m.data"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
