//! A stack as plain data, and the objects that it asks for, worked out without the engine.
//!
//! An object's name is its way through the stack, such as `u1:0/u4/r7:2`: instance 0 of the embedded stack u1, its
//! component u4, instance 2 of the resource r7. Moves never change it, and a resource that goes to another
//! component takes its name along.
//!
//! Invariant: every design can be reached from every other without deleting what is needed. So whatever needs an
//! object is replaced along with it, unless that object is always created first, and other components need only a
//! component's anchor, which is never replaced.

use std::collections::{BTreeMap, BTreeSet};

pub type Id = u32;
pub type Keys = BTreeSet<u8>;
pub const ALL_KEYS: [u8; 3] = [0, 1, 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Declared,
    Destroyed,
    Forgotten,
}

/// A component or an embedded stack.
#[derive(Clone, Debug)]
pub struct Unit {
    pub id: Id,
    pub fate: Fate,
    /// Its `for_each`. A `removed` block destroys the instances with other keys.
    pub keys: Option<Keys>,
    /// Whether the keys are unknown while an anchor that it needs is changing.
    pub gated: bool,
    /// It needs the anchors of those that are declared before it.
    pub uses: BTreeSet<Id>,
    /// Whether it needs what its stack needs too.
    pub inherits: bool,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    Component { anchor_value: u32, resources: Vec<Resource> },
    Stack(Vec<Unit>),
}

#[derive(Clone, Debug)]
pub struct Resource {
    pub id: Id,
    pub fate: Fate,
    /// Where it has been, ending with where it is. `moved` blocks lead from each to the next.
    pub places: Vec<Place>,
    pub repetition: Repetition,
    /// Whether its instances are unknown while its component's anchor is changing.
    pub gated: bool,
    /// Only links to those that are declared before it count.
    pub links: BTreeMap<Id, Link>,
    /// Whether it needs what its component needs too.
    pub inherits: bool,
    pub value: u32,
    pub zone: u32,
    pub creates_first: bool,
    pub always_creates_first: bool,
    /// Set if it has come from another component.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub resource: Id,
    /// What the names of its objects start with, such as `u1/r5`.
    pub name: String,
    /// The id of the object that it has yet to import.
    pub import: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Root,
    Module,
    /// The module call has the `count` or `for_each`.
    RepeatedModule,
}

#[derive(Clone, Debug)]
pub enum Repetition {
    Single,
    Count(u8),
    ForEach(Keys),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// Needs all instances, and is replaced when they change.
    All,
    /// The same for the first instance alone.
    First,
    /// Needs all instances, and is only updated when they change, if they are always created first.
    Loose,
    DependsOn,
    /// As `All`, and its own keys are unknown until the ids of those instances are known.
    Keys,
}

impl Resource {
    pub fn keys(&self) -> Keys {
        match &self.repetition {
            Repetition::Single => Keys::from([0]),
            Repetition::Count(count) => (0..*count).collect(),
            Repetition::ForEach(keys) => keys.clone(),
        }
    }

    pub fn links<'a>(&self, module: &'a [Resource]) -> Vec<(&'a Resource, Link)> {
        let earlier = module.iter().take_while(|other| other.id != self.id).filter(|it| it.fate == Fate::Declared);
        let link = |other: &'a Resource| match *self.links.get(&other.id)? {
            Link::Loose if !other.always_creates_first => Some((other, Link::All)),
            Link::First if other.keys().is_empty() => None,
            link => Some((other, link)),
        };
        earlier.filter_map(link).collect()
    }
}

impl Unit {
    pub fn uses<'a>(&self, stack: &'a [Unit]) -> impl Iterator<Item = &'a Unit> {
        let earlier = stack.iter().take_while(|other| other.id != self.id);
        earlier.filter(|other| other.fate == Fate::Declared && self.uses.contains(&other.id))
    }
}

/// Makes the keys of the units in a stack that is to be forgotten known. Says whether any were gated.
pub fn ungate_forgotten(stack: &mut [Unit], is_forgotten: bool) -> bool {
    let mut any = false;
    for unit in stack {
        if let Body::Stack(inner) = &mut unit.body {
            any |= ungate_forgotten(inner, is_forgotten || unit.fate == Fate::Forgotten);
        }
        any |= is_forgotten && std::mem::take(&mut unit.gated);
    }
    any
}

/// Where a resource is declared, or was.
pub struct Home<'a> {
    /// Its way through the stack, such as `u1/u4/`, if the component is declared and has exactly one instance.
    pub path: Option<String>,
    pub module: &'a mut Vec<Resource>,
}

pub fn components(stack: &mut [Unit]) -> Vec<Home<'_>> {
    let mut all = Vec::new();
    for unit in stack {
        let own =
            if unit.fate == Fate::Declared && unit.keys.is_none() { Some(format!("u{}/", unit.id)) } else { None };
        match &mut unit.body {
            Body::Component { resources, .. } => all.push(Home { path: own, module: resources }),
            Body::Stack(inner) => all.extend(components(inner).into_iter().map(|Home { path, module }| Home {
                path: own.clone().zip(path).map(|(own, rest)| own + &rest),
                module,
            })),
        }
    }
    all
}

pub fn resources(stack: &mut [Unit]) -> impl Iterator<Item = &mut Resource> {
    components(stack).into_iter().flat_map(|home| home.module)
}

/// For each resource that has come from another component, such as `r9`, what its objects' names start with.
pub fn kept_names(stack: &mut [Unit]) -> BTreeMap<String, String> {
    resources(stack).filter_map(|it| Some((format!("r{}", it.id), it.origin.as_ref()?.name.clone()))).collect()
}

/// An object, with the names of those that it needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    pub name: String,
    pub value: String,
    pub needs: BTreeSet<String>,
}

pub fn wanted(stack: &[Unit]) -> Vec<Wanted> {
    let mut all = Vec::new();
    want_stack(stack, "", &BTreeSet::new(), &mut all);
    all.sort();
    all
}

/// Returns the stack's anchors.
fn want_stack(stack: &[Unit], path: &str, outside: &BTreeSet<String>, all: &mut Vec<Wanted>) -> BTreeSet<String> {
    let mut anchors: BTreeMap<Id, BTreeSet<String>> = BTreeMap::new();
    for unit in stack.iter().filter(|unit| unit.fate == Fate::Declared) {
        let mut needs = if unit.inherits { outside.clone() } else { BTreeSet::new() };
        needs.extend(unit.uses(stack).flat_map(|used| anchors[&used.id].clone()));
        let paths = match &unit.keys {
            None => vec![format!("{path}u{}/", unit.id)],
            Some(keys) => keys.iter().map(|key| format!("{path}u{}:{key}/", unit.id)).collect(),
        };
        let own = paths.iter().flat_map(|path| match &unit.body {
            Body::Stack(inner) => want_stack(inner, path, &needs, all),
            Body::Component { anchor_value, resources } => {
                let name = format!("{path}anchor");
                all.push(Wanted { name: name.clone(), value: anchor_value.to_string(), needs: needs.clone() });
                want_resources(resources, path, &needs, all);
                BTreeSet::from([name])
            }
        });
        anchors.insert(unit.id, own.collect());
    }
    anchors.into_values().flatten().collect()
}

fn want_resources(module: &[Resource], path: &str, outside: &BTreeSet<String>, all: &mut Vec<Wanted>) {
    let names = |it: &Resource| {
        let start = it.origin.as_ref().map_or_else(|| format!("{path}r{}", it.id), |origin| origin.name.clone());
        Vec::from_iter(it.keys().iter().map(|key| format!("{start}:{key}")))
    };
    for resource in module.iter().filter(|resource| resource.fate == Fate::Declared) {
        let mut needs = if resource.inherits { outside.clone() } else { BTreeSet::new() };
        for (other, link) in resource.links(module) {
            let count = match link {
                Link::All | Link::Loose | Link::Keys => ALL_KEYS.len(),
                Link::First => 1,
                Link::DependsOn => 0,
            };
            needs.extend(names(other).into_iter().take(count));
        }
        let want = |name| Wanted { name, value: resource.value.to_string(), needs: needs.clone() };
        all.extend(names(resource).into_iter().map(want));
    }
}

/// Whether the `removed` block that covers the address with this name says `destroy = false`.
pub fn is_to_be_forgotten(mut stack: &[Unit], name: &str) -> bool {
    let mut steps = name.split('/').map(|step| step.split_once(':').unwrap_or((step, "")));
    let mut fate = Fate::Declared;
    loop {
        let (label, key) = steps.next().unwrap();
        let unit = stack.iter().find(|unit| format!("u{}", unit.id) == label).unwrap();
        if unit.fate != Fate::Declared {
            fate = unit.fate;
        } else if unit.keys.as_ref().is_some_and(|keys| !keys.contains(&key.parse().unwrap())) {
            fate = Fate::Destroyed;
        }
        match &unit.body {
            Body::Stack(inner) => stack = inner,
            Body::Component { resources, .. } => {
                let (label, _) = steps.next().unwrap();
                let is_meant = |it: &Resource| format!("r{}", it.id) == label && it.fate == Fate::Forgotten;
                return fate == Fate::Forgotten || resources.iter().any(is_meant);
            }
        }
    }
}

/// A line for each unit and resource.
pub fn outline(stack: &[Unit], depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let mut text = String::new();
    let flag = |holds: bool, word: &'static str| if holds { word } else { "" };
    for Unit { id, keys, gated, uses, inherits, body, .. } in stack {
        let flags = [flag(*gated, ", gated"), flag(*inherits, ", inherits")].concat();
        text += &format!("\n{indent}u{id}: keys {keys:?}, uses {uses:?}{flags}");
        match body {
            Body::Stack(inner) => text += &outline(inner, depth + 1),
            Body::Component { resources, .. } => {
                for it @ Resource { id, places, repetition, links, .. } in resources {
                    let flags = [
                        flag(it.gated, ", gated"),
                        flag(it.inherits, ", inherits"),
                        flag(it.creates_first, ", creates first"),
                        flag(it.always_creates_first, " always"),
                    ];
                    text +=
                        &format!("\n{indent}  r{id}: {places:?}, {repetition:?}, links {links:?}{}", flags.concat());
                }
            }
        }
    }
    text
}
