//! An address that a person gives to pick parts of state.

use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use stackwire_addrs::{ComponentInstanceAddr, DeposedKey, Part, Pattern};

use super::Error;
use super::outputs::subject_of_addition;
use crate::encoding::Key;

#[derive(Clone, Debug)]
pub(super) struct Selector {
    pub(super) pattern: Pattern,
    pub(super) deposed: Option<DeposedKey>,
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.ends_with(')') {
            let (component, object) = ComponentInstanceAddr::parse_with_object(text)?;
            return Ok(Self { pattern: Pattern::of_instance(&component, &object.instance), deposed: object.deposed });
        }
        Ok(Self { pattern: text.parse()?, deposed: None })
    }
}

impl Selector {
    /// The component instance or resource instance that an entry is about.
    pub(super) fn address_of(key: &Key) -> Option<(Pattern, Option<DeposedKey>)> {
        match key {
            Key::Component(component) => Some((component.into(), None)),
            Key::Object { component, addr } | Key::PendingOperation { component, addr, .. } => {
                Some((Pattern::of_instance(component, &addr.instance), addr.deposed))
            }
            Key::Output(_) | Key::Variable(_) | Key::Kept(_) | Key::Discarded(_) => None,
        }
    }

    pub(super) fn matches(&self, key: &Key) -> bool {
        Self::address_of(key).is_some_and(|(address, deposed)| {
            self.pattern.covers(&address) && (self.deposed.is_none() || self.deposed == deposed)
        })
    }

    pub(super) fn nothing_found(&self) -> Error {
        Error::NothingAt(self.pattern.to_string())
    }
}

/// Any number of selectors, among which an entry is looked up in the time that one takes.
#[derive(Default)]
pub struct Selectors {
    all: Vec<Selector>,
    tree: Branch,
}

/// The selectors that begin with the same parts, each by its position.
#[derive(Default)]
struct Branch {
    ending: Vec<usize>,
    /// A part for any key has `[*]`.
    next: HashMap<Part, Branch>,
}

impl Selectors {
    pub fn parse(addresses: &[String]) -> Result<Self, Error> {
        let all = addresses.iter().map(|text| text.parse()).collect::<Result<Vec<Selector>, _>>()?;
        let mut tree = Branch::default();
        for (position, selector) in all.iter().enumerate() {
            let parts =
                selector.pattern.0.iter().map(|it| if it.has_any_key() { it.name.clone().any() } else { it.clone() });
            parts.fold(&mut tree, |branch, part| branch.next.entry(part).or_default()).ending.push(position);
        }
        Ok(Selectors { all, tree })
    }

    /// The positions of those that match.
    pub(super) fn matching(&self, key: &Key) -> Vec<usize> {
        let Some((address, deposed)) = Selector::address_of(key) else { return Vec::new() };
        let (mut found, mut branches) = (Vec::new(), vec![&self.tree]);
        for part in address.0 {
            let any = part.name.clone().any();
            branches = branches.into_iter().flat_map(|it| [it.next.get(&part), it.next.get(&any)]).flatten().collect();
            found.extend(branches.iter().flat_map(|it| &it.ending));
        }
        found.retain(|&at: &usize| self.all[at].deposed.is_none_or(|it| Some(it) == deposed));
        found
    }

    /// With no selector, it picks every entry. So it does one whose key is damaged, which reading then reports.
    pub fn picks(&self, raw_key: &str) -> bool {
        self.all.is_empty() || raw_key.parse().map_or(true, |key| !self.matching(&key).is_empty())
    }

    /// Fails for the first selector that is not among these.
    pub(super) fn require_all(&self, matched: &HashSet<usize>) -> Result<(), Error> {
        (0..self.all.len()).find(|it| !matched.contains(it)).map_or(Ok(()), |at| Err(self.all[at].nothing_found()))
    }
}

/// [`Selector::address_of`] as text.
pub(super) fn address_of(key: &Key) -> Option<(String, Option<DeposedKey>)> {
    Selector::address_of(key).map(|(address, deposed)| (address.to_string(), deposed))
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
        let matches = |text: &str| Selectors::parse(&[text.to_owned()]).unwrap().picks(&key.to_string());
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
