//! Random designs, and random edits of them.

use fastrand::Rng;

use super::design::{self, ALL_KEYS, Body, Fate, Id, Keys, Link, Origin, Place, Repetition, Resource, Unit};

const DEEPEST_STACK: usize = 2;

pub struct Editor {
    random: Rng,
    last_id: Id,
}

pub struct Edit {
    pub description: String,
    /// Whether it leaves every object as it is.
    pub is_harmless: bool,
}

fn edit(description: String) -> Edit {
    Edit { description, is_harmless: false }
}

fn harmless(description: String) -> Edit {
    Edit { description, is_harmless: true }
}

impl Editor {
    pub fn new(random: Rng) -> Self {
        Editor { random, last_id: 0 }
    }

    /// Either one component with several resources, or several units with few.
    pub fn design(&mut self) -> Vec<Unit> {
        if self.random.bool() {
            return self.stack(0);
        }
        let body = self.component(5);
        vec![Unit { keys: None, ..self.unit(&[], body) }]
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn next_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    fn keys(&mut self) -> Keys {
        ALL_KEYS.into_iter().filter(|_| self.random.bool()).collect()
    }

    fn stack(&mut self, depth: usize) -> Vec<Unit> {
        let mut stack = Vec::new();
        for _ in 0..if depth == 0 { self.random.u8(2..=3) } else { self.random.u8(1..=2) } {
            let body = self.body(depth);
            stack.push(self.unit(&stack, body));
        }
        stack
    }

    fn body(&mut self, depth: usize) -> Body {
        if depth < DEEPEST_STACK && self.one_in(4) { Body::Stack(self.stack(depth + 1)) } else { self.component(1) }
    }

    fn unit(&mut self, others: &[Unit], body: Body) -> Unit {
        Unit {
            id: self.next_id(),
            fate: Fate::Declared,
            keys: if self.one_in(3) { Some(self.keys()) } else { None },
            gated: self.random.bool(),
            uses: others.iter().map(|other| other.id).filter(|_| !self.one_in(3)).collect(),
            inherits: !self.one_in(3),
            body,
        }
    }

    fn component(&mut self, most_resources: u8) -> Body {
        let mut resources = Vec::new();
        for _ in 0..self.random.u8(most_resources / 2..=most_resources) {
            resources.push(self.resource(&resources));
        }
        Body::Component { anchor_value: 0, resources }
    }

    fn resource(&mut self, others: &[Resource]) -> Resource {
        let always_creates_first = self.one_in(5);
        let places = [Place::Root, Place::Root, Place::Root, Place::Root, Place::Module, Place::RepeatedModule];
        Resource {
            id: self.next_id(),
            fate: Fate::Declared,
            places: Vec::from_iter(self.random.choice(places)),
            repetition: self.repetition(),
            gated: self.one_in(4),
            links: others.iter().filter_map(|other| Some((other.id, self.link()?))).collect(),
            inherits: self.random.bool(),
            value: 0,
            zone: 0,
            creates_first: always_creates_first || self.one_in(6),
            always_creates_first,
            origin: None,
        }
    }

    fn repetition(&mut self) -> Repetition {
        match self.random.u8(..4) {
            0 => Repetition::Count(self.random.u8(..=2)),
            1 => Repetition::ForEach(self.keys()),
            _ => Repetition::Single,
        }
    }

    fn link(&mut self) -> Option<Link> {
        let links = [Link::All, Link::First, Link::Loose, Link::Loose, Link::DependsOn, Link::Keys];
        let link = self.random.choice(links)?;
        if self.one_in(3) { None } else { Some(link) }
    }

    fn next_fate(&mut self, fate: Fate) -> Fate {
        match fate {
            Fate::Declared if self.one_in(4) => Fate::Forgotten,
            Fate::Declared => Fate::Destroyed,
            _ => Fate::Declared,
        }
    }

    pub fn edit_stack(&mut self, stack: &mut Vec<Unit>, depth: usize) -> Edit {
        let at = self.random.usize(..stack.len());
        let other = self.random.usize(..stack.len());
        let id = stack[at].id;
        let other_id = stack[other].id;
        let is_alone = stack.len() == 1;
        let unit = &mut stack[at];
        match self.random.u8(..if is_alone { 60 } else { 14 }) {
            0 => {
                let body = self.body(depth);
                let unit = self.unit(stack, body);
                let description = format!("add u{} beside u{id}", unit.id);
                stack.push(unit);
                edit(description)
            }
            1..=3 => {
                unit.fate = self.next_fate(unit.fate);
                edit(format!("u{id} is {:?}", unit.fate))
            }
            4 | 5 if unit.keys.is_some() => {
                unit.keys = Some(self.keys());
                edit(format!("u{id} has the keys {:?}", unit.keys))
            }
            6 if at != other => {
                let starts = unit.uses.insert(other_id) || !unit.uses.remove(&other_id);
                edit(format!("u{id} {} u{other_id}", if starts { "uses" } else { "stops using" }))
            }
            7 if at != other => {
                stack[at].uses.insert(other_id);
                stack[other].uses.insert(id);
                stack.swap(at, other);
                edit(format!("u{id} and u{other_id} change places"))
            }
            _ => match &mut unit.body {
                Body::Stack(inner) => self.edit_stack(inner, depth + 1),
                Body::Component { anchor_value, .. } if self.one_in(if is_alone { 6 } else { 2 }) => {
                    *anchor_value += 1;
                    edit(format!("update the anchor of u{id}"))
                }
                Body::Component { resources, .. } if resources.is_empty() || self.one_in(12) => {
                    let resource = self.resource(resources);
                    let description = format!("add r{} to u{id}", resource.id);
                    resources.push(resource);
                    edit(description)
                }
                Body::Component { resources, .. } => {
                    let at = self.random.usize(..resources.len());
                    self.edit_module(resources, at)
                }
            },
        }
    }

    /// Edits one resource in any way, or takes back what has been done to it since `earlier`.
    pub fn edit_resource(&mut self, stack: &mut [Unit], earlier: &mut [Unit], id: Id) -> Option<Edit> {
        let mut homes = design::components(stack).into_iter();
        let (at, module) = homes.find_map(|it| Some((it.module.iter().position(|it| it.id == id)?, it.module)))?;
        let Some(old) = design::resources(earlier).find(|it| it.id == id).filter(|_| self.random.bool()) else {
            return Some(self.edit_module(module, at));
        };
        // A `moved` block cannot be taken back.
        module[at] = Resource { places: module[at].places.clone(), origin: module[at].origin.clone(), ..old.clone() };
        Some(edit(format!("r{id} is as it was before")))
    }

    /// Moves a resource to another component. `free_object` gives the id of the object with a name, if it can be handed
    /// over: the new component then imports it. Otherwise it is deleted and created anew.
    pub fn change_component(
        &mut self,
        stack: &mut [Unit],
        free_object: impl Fn(&str) -> Option<String>,
    ) -> Option<Edit> {
        let mut homes: Vec<_> = design::components(stack).into_iter().filter(|home| home.path.is_some()).collect();
        self.random.shuffle(&mut homes);
        let from = homes.iter().position(|home| home.module.iter().any(|it| it.fate == Fate::Declared))?;
        let from = homes.swap_remove(from);
        let to = homes.pop()?;
        let old = from.module.iter_mut().rfind(|it| it.fate == Fate::Declared)?;
        let name = old.origin.as_ref().map_or(format!("{}r{}", from.path?, old.id), |origin| origin.name.clone());
        let import = if self.one_in(4) { None } else { free_object(&format!("{name}:0")) };
        old.fate = if import.is_some() { Fate::Forgotten } else { Fate::Destroyed };
        let new = Resource {
            places: vec![Place::Root],
            repetition: Repetition::Single,
            zone: old.zone,
            origin: Some(Origin { resource: old.id, name, import: import.clone() }),
            ..self.resource(to.module)
        };
        let description = format!("r{} goes to {} as r{}, importing {import:?}", old.id, to.path?, new.id);
        to.module.push(new);
        Some(edit(description))
    }

    /// Replaces a resource that another is linked to.
    pub fn replace_a_dependency(&mut self, stack: &mut [Unit]) -> Option<Edit> {
        let linked: Vec<_> = design::resources(stack).flat_map(|it| it.links.keys().copied()).collect();
        let id = self.random.choice(linked)?;
        design::resources(stack).find(|it| it.id == id)?.zone += 1;
        Some(edit(format!("replace r{id}")))
    }

    fn edit_module(&mut self, module: &mut [Resource], at: usize) -> Edit {
        let other = self.random.usize(..module.len());
        let id = module[at].id;
        let other_id = module[other].id;
        let resource = &mut module[at];
        match self.random.u8(..14) {
            0 => {
                resource.value += 1;
                edit(format!("update r{id}"))
            }
            1 | 2 => {
                resource.fate = self.next_fate(resource.fate);
                edit(format!("r{id} is {:?}", resource.fate))
            }
            3 | 4 => {
                resource.repetition = self.repetition();
                edit(format!("r{id} is {:?}", resource.repetition))
            }
            5 if !resource.always_creates_first => {
                resource.creates_first ^= true;
                harmless(format!("r{id} has create_before_destroy = {}", resource.creates_first))
            }
            6 | 7 => {
                let place = match resource.places[0] {
                    Place::RepeatedModule => Place::RepeatedModule,
                    _ if self.random.bool() => Place::Module,
                    _ => Place::Root,
                };
                resource.places.push(place);
                harmless(format!("move r{id} to {place:?}"))
            }
            8 | 9 if at != other => {
                let link = self.link();
                resource.links.remove(&other_id);
                resource.links.extend(link.map(|link| (other_id, link)));
                edit(format!("r{id} has the link {link:?} to r{other_id}"))
            }
            10 if at != other => {
                let link = self.link();
                let later = module[at.max(other)].id;
                module[at.min(other)].links.extend(link.map(|link| (later, link)));
                module.swap(at, other);
                edit(format!("r{id} and r{other_id} change places, with the link {link:?}"))
            }
            _ => {
                resource.zone += 1;
                edit(format!("replace r{id}"))
            }
        }
    }
}
