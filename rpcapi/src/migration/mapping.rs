//! Says where in a stack each address of a classic root module goes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use stackwire_addrs::{ComponentInstanceAddr, InstanceKey, ModuleInstance, ParseError, ResourceInstance, Step};

/// A module or a resource. Without a key at its end, it stands for all of its instances.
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
    /// Everything that holds an instance, from the instance itself to the root module.
    pub fn around(instance: &ResourceInstance) -> impl Iterator<Item = Part> {
        let resources = [instance.clone(), ResourceInstance { key: InstanceKey::None, ..instance.clone() }];
        let modules = (0..=instance.module.steps().len()).rev().flat_map(|depth| {
            let module = instance.module.truncated(depth);
            [module.clone(), with_last_key(&module, InstanceKey::None)]
        });
        resources.into_iter().map(Part::Resource).chain(modules.map(Part::Module))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Part::Module(module) => module.fmt(f),
            Part::Resource(resource) => resource.fmt(f),
        }
    }
}

/// A component instance, or something in one.
#[derive(Clone, Debug)]
struct Target {
    component: ComponentInstanceAddr,
    part: Part,
}

/// Also takes a component's bare name.
impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut splits = text.match_indices('.').map(|(at, _)| (&text[..at], &text[at + 1..]));
        if let Some((component, rest)) = splits.find_map(|(component, rest)| Some((component.parse().ok()?, rest))) {
            return Ok(Target { component, part: rest.parse()? });
        }
        let component = text.parse().or_else(|problem| format!("component.{text}").parse().map_err(|_| problem))?;
        Ok(Target { component, part: Part::Module(ModuleInstance::root()) })
    }
}

/// Of the rules that cover an instance, the most specific one counts.
#[derive(Clone, Debug, Default)]
pub struct Mapping(BTreeMap<Part, Target>);

impl Mapping {
    pub fn insert(&mut self, from: Part, to: &str) -> Result<(), String> {
        let to: Target = to.parse().map_err(|problem: ParseError| problem.to_string())?;
        match (&from, &to.part) {
            (Part::Module(_), Part::Resource(_)) => Err("a module cannot become a resource".to_owned()),
            (Part::Resource(old), Part::Resource(new))
                if (old.resource.mode, &old.resource.type_name) != (new.resource.mode, &new.resource.type_name) =>
            {
                Err("a resource keeps its type".to_owned())
            }
            _ => self.0.insert(from, to).map_or(Ok(()), |_| Err("that address is mapped twice".to_owned())),
        }
    }

    pub fn place(&self, instance: &ResourceInstance) -> Option<(ComponentInstanceAddr, ResourceInstance)> {
        let (from, to) = Part::around(instance).find_map(|part| self.0.get_key_value(&part))?;
        let mut component = to.component.clone();
        let mut placed = instance.clone();
        // A key that a rule leaves out on both sides is carried over.
        let key_for = |from: &InstanceKey, found: &InstanceKey, to: &InstanceKey| match (from, to) {
            (InstanceKey::None, InstanceKey::None) => found.clone(),
            _ => to.clone(),
        };
        match (from, &to.part) {
            (Part::Resource(from), Part::Resource(to)) => {
                placed = ResourceInstance { key: key_for(&from.key, &instance.key, &to.key), ..to.clone() };
            }
            (Part::Resource(_), Part::Module(to)) if to.is_root() => {}
            (Part::Resource(_), Part::Module(to)) => placed.module = to.clone(),
            (Part::Module(from), Part::Module(to)) => {
                let depth = from.steps().len();
                let written = last_key(from);
                let found = last_key(&instance.module.truncated(depth));
                if to.is_root() {
                    component.key = key_for(&written, &found, &component.key);
                }
                let top = with_last_key(to, key_for(&written, &found, &last_key(to)));
                placed.module = top.steps().iter().chain(&instance.module.steps()[depth..]).cloned().collect();
            }
            (Part::Module(_), Part::Resource(_)) => return None,
        }
        Some((component, placed))
    }
}

fn last_key(module: &ModuleInstance) -> InstanceKey {
    module.steps().last().map(|step| step.key.clone()).unwrap_or_default()
}

fn with_last_key(module: &ModuleInstance, key: InstanceKey) -> ModuleInstance {
    match module.steps() {
        [above @ .., last] => above.iter().cloned().chain([Step { name: last.name.clone(), key }]).collect(),
        [] => module.clone(),
    }
}
