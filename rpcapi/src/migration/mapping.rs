//! Says where in a stack each address of a classic root module goes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use stackwire_addrs::{InstanceKey, ModuleInstance, ParseError, PartName, Pattern, ResourceInstance};
use stackwire_config::Config;
use stackwire_config::stack::Stack;

use super::keys::carry_keys;
use super::{Place, guess, guess_in, stack_at};

/// A module or a resource. Wherever it has `[*]` or no key, it stands for all instances.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Module(ModuleInstance),
    Resource(ResourceInstance),
}

impl FromStr for Part {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse().map(Part::Module).or_else(|_| text.parse().map(Part::Resource))
    }
}

impl Part {
    pub fn pattern(&self) -> Pattern {
        match self {
            Part::Module(module) => module.into(),
            Part::Resource(resource) => resource.into(),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pattern().fmt(f)
    }
}

/// Reads an address in a stack. Also takes a component's bare name.
pub fn stack_address(text: &str) -> Result<Pattern, ParseError> {
    let bare = || format!("component.{text}").parse().ok().filter(|pattern: &Pattern| pattern.len() == 1);
    text.parse().or_else(|problem| bare().ok_or(problem))
}

#[derive(Clone, Debug)]
struct Rule {
    from: Pattern,
    to: Pattern,
}

/// Of the rules that cover an instance, the most specific one counts.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    /// By their left side, with `[*]` for every key that it leaves out.
    rules: BTreeMap<Pattern, Rule>,
}

impl Mapping {
    pub fn insert(&mut self, from: Part, to: &str) -> Result<(), String> {
        let to = stack_address(to).map_err(|problem| problem.to_string())?;
        match (&from, to.instance()) {
            (Part::Module(_), Some(_)) => return Err("a module cannot become a resource".to_owned()),
            (Part::Resource(old), Some(new))
                if (old.resource.mode, &old.resource.type_name) != (new.resource.mode, &new.resource.type_name) =>
            {
                return Err("a resource keeps its type".to_owned());
            }
            (Part::Resource(_), None) if to.component().is_none() => {
                return Err("a resource needs a component, not only a stack".to_owned());
            }
            _ => {}
        }
        let from = from.pattern();
        let covered = from.0.iter().map(|part| if part.has_any_key() { part.name.clone().any() } else { part.clone() });
        let earlier = self.rules.insert(Pattern(covered.collect()), Rule { from, to });
        earlier.map_or(Ok(()), |_| Err("that address is mapped twice".to_owned()))
    }

    /// Goes by the text of the rules alone.
    pub fn place(&self, instance: &ResourceInstance) -> Option<Place> {
        let found = instance.into();
        self.rule_for(&found)?.place(&found, None)
    }

    /// The configuration settles what the rules leave open.
    pub fn place_or_guess(&self, config: &Config, instance: &ResourceInstance) -> Option<Place> {
        let found = instance.into();
        match self.rule_for(&found) {
            Some(rule) => rule.place(&found, Some(&config.root)),
            None => guess(config, instance),
        }
    }

    fn rule_for(&self, found: &Pattern) -> Option<&Rule> {
        let keys_from_last = |rule: &Rule| rule.from.0.iter().rev().map(|it| !it.has_any_key()).collect::<Vec<_>>();
        let covering = self.rules.values().filter(|rule| rule.from.covers(found));
        covering.max_by_key(|rule| (rule.from.len(), keys_from_last(rule)))
    }
}

impl Rule {
    fn place(&self, found: &Pattern, root: Option<&Stack>) -> Option<Place> {
        let kept = self.kept_parts(root);
        let mut to = self.to.clone();
        for mut part in self.from.after(self.from.len() - kept).0 {
            if part.has_any_key() {
                part.key = InstanceKey::None;
            }
            to.0.push(part);
        }
        let placed = carry_keys(&self.from, found, to, kept.max(1), root).join(found.after(self.from.len()));
        let (stack, instance) = (placed.stack(), placed.instance()?);
        match placed.component() {
            Some(component) => Some((component, instance)),
            None => guess_in(stack_at(root?, &stack)?, &stack, &instance),
        }
    }

    /// How many of the left side's last parts follow the right side. A resource that is sent to a component stays in
    /// as many of its modules as the component has.
    fn kept_parts(&self, root: Option<&Stack>) -> usize {
        match (self.from.instance(), self.to.0.last().map(|part| &part.name)) {
            (Some(_), Some(PartName::Module(_))) => 1,
            (Some(_), Some(PartName::Component(name))) => {
                let component = root.and_then(|root| stack_at(root, &self.to.stack())?.components.get(name));
                let is_declared = |dropped: &usize| {
                    let block = self.from.after(*dropped).instance().map(|instance| instance.config());
                    component.zip(block).is_some_and(|(it, block)| it.module.tree.resource(&block).is_some())
                };
                self.from.len() - (0..self.from.len()).find(is_declared).unwrap_or(0)
            }
            _ => 0,
        }
    }
}
