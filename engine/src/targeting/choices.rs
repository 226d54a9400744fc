//! The addresses that a request names: which instances they replace, and whether each matches anything.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr, PartName, Pattern, ResourceInstance, ResourceMode};
use stackwire_config::stack::Stack;
use stackwire_hcl::diagnostic::{Diagnostic, did_you_mean};

use crate::run::Run;
use crate::{Origins, PlanRequest, State};

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Target,
    Exclude,
    Replace,
}

pub(crate) struct Choices {
    replace: Vec<Pattern>,
    created: HashSet<Pattern>,
    unmatched: Mutex<Vec<(Purpose, Pattern)>>,
    is_empty: bool,
}

impl Choices {
    /// Reports the addresses whose names neither the configuration nor the state has, once all has moved.
    pub fn new(run: &Run, request: &PlanRequest, origins: &Origins) -> Self {
        let targeting = &request.targeting;
        let targets = targeting.targets.iter().flatten().map(|it| (Purpose::Target, it));
        let excludes = targeting.excludes.iter().map(|it| (Purpose::Exclude, it));
        let all = targets.chain(excludes).chain(request.replace.iter().map(|it| (Purpose::Replace, it)));
        let root = &run.session.config.root;
        let stored = LazyCell::new(|| Addresses::new(root, &request.state, origins));
        let mut unmatched = Vec::new();
        // An earlier round may have deleted what they named.
        for (purpose, pattern) in all.filter(|_| request.created.is_none()) {
            let is_stored = stored.has(pattern);
            let hint = undeclared(root, pattern);
            let mut leaving = stored.moves().filter(|(old, new)| pattern.covers(old) && !pattern.covers(new));
            let missed = match purpose {
                Purpose::Exclude => leaving.find(|(_, new)| !targeting.excludes(new)),
                _ => leaving.next().filter(|_| !is_stored && hint.is_some()),
            };
            let is_ephemeral = pattern.instance().is_some_and(|it| it.resource.mode == ResourceMode::Ephemeral);
            match (missed, hint) {
                (Some((old, new)), _) => run.report(names_old_address(purpose, pattern, &old, &new)),
                // Where the objects arrive they are excluded too.
                _ if purpose == Purpose::Exclude && stored.moves().any(|(old, _)| pattern.covers(&old)) => {}
                (_, Some(hint)) if !is_stored => run.report(matches_nothing(purpose, pattern, &hint)),
                _ if (is_stored || is_ephemeral) && purpose != Purpose::Replace => {}
                _ => unmatched.push((purpose, pattern.clone())),
            }
        }
        Choices {
            replace: request.replace.clone(),
            created: request.created.iter().flatten().cloned().collect(),
            is_empty: unmatched.is_empty() && request.replace.is_empty(),
            unmatched: Mutex::new(unmatched),
        }
    }

    /// Takes note of a declared component instance. The keys inside one that is left out stay unknown.
    pub fn note_component(&self, addr: &ComponentInstanceAddr, is_left_out: bool) {
        if !self.is_empty {
            let thing = Pattern::from(addr);
            let is_found = |it: &Pattern| it.meets(&thing) && (is_left_out || it.len() <= thing.len());
            self.unmatched.lock().retain(|(purpose, it)| *purpose == Purpose::Replace || !is_found(it));
        }
    }

    /// Takes note of a declared resource instance.
    pub fn note_instance(&self, component: &ComponentInstanceAddr, instance: &ResourceInstance, is_left_out: bool) {
        if !self.is_empty {
            let thing = Pattern::of_instance(component, instance);
            let can_be_replaced = !is_left_out && instance.resource.mode == ResourceMode::Managed;
            let is_found = |purpose, it: &Pattern| it.meets(&thing) && (can_be_replaced || purpose != Purpose::Replace);
            self.unmatched.lock().retain(|(purpose, it)| !is_found(*purpose, it));
        }
    }

    /// An object that the run has made itself is new enough.
    pub fn replaces(&self, component: &ComponentInstanceAddr, instance: &ResourceInstance) -> bool {
        if self.replace.is_empty() {
            return false;
        }
        let thing = Pattern::of_instance(component, instance);
        self.replace.iter().any(|it| it.covers(&thing)) && !self.created.contains(&thing)
    }

    pub fn report_unmatched(&self, run: &Run) {
        self.unmatched.lock().iter().for_each(|(purpose, pattern)| run.report(matches_nothing(*purpose, pattern, "")));
    }
}

fn matches_nothing(purpose: Purpose, pattern: &Pattern, hint: &str) -> Diagnostic {
    let (verb, what) = match purpose {
        Purpose::Target => ("target", "no instance in the configuration or in the state"),
        Purpose::Exclude => ("exclude", "no instance in the configuration or in the state"),
        Purpose::Replace => ("replace", "no instance of a managed resource that this run plans"),
    };
    Diagnostic::error(format!("Nothing to {verb}"), format!("`{pattern}` matches {what}.{hint}"))
}

fn names_old_address(purpose: Purpose, pattern: &Pattern, old: &Pattern, new: &Pattern) -> Diagnostic {
    let advice = match purpose {
        Purpose::Exclude => "It would not be left out there. Exclude the new address.",
        _ => "Name the new address.",
    };
    let detail = format!("`{pattern}` matches {old}, which this run moves to {new}. {advice}");
    Diagnostic::error("The address is an old one", detail)
}

/// Where the stored objects are after the moves of `stackwire.hcl`, which `state` shows, and after those of the modules.
struct Addresses<'a> {
    state: &'a State,
    origins: &'a Origins,
    in_modules: BTreeMap<&'a ComponentInstanceAddr, BTreeMap<ResourceInstance, ResourceInstance>>,
}

impl<'a> Addresses<'a> {
    fn new(root: &Stack, state: &'a State, origins: &'a Origins) -> Self {
        let in_modules = state.components.iter().filter_map(|(addr, stored)| {
            let managed = stored.objects.keys().map(|it| &it.instance);
            let managed = managed.filter(|it| it.resource.mode == ResourceMode::Managed);
            Some((addr, root.component_at(&addr.component)?.module.tree.apply_moves(managed).moved))
        });
        Addresses { state, origins, in_modules: in_modules.collect() }
    }

    fn last<'i>(&'i self, component: &ComponentInstanceAddr, instance: &'i ResourceInstance) -> &'i ResourceInstance {
        self.in_modules.get(component).and_then(|moved| moved.get(instance)).unwrap_or(instance)
    }

    fn has(&self, pattern: &Pattern) -> bool {
        self.state.components.iter().any(|(addr, stored)| {
            let component = Pattern::from(addr);
            let rest = pattern.after(component.len());
            let is_named = |it: &ObjectAddr| rest.covers(&Pattern::from(self.last(addr, &it.instance)));
            pattern.meets(&component) && (rest.is_empty() || stored.objects.keys().any(is_named))
        })
    }

    /// The old and the new address of each resource instance that moves.
    fn moves(&self) -> impl Iterator<Item = (Pattern, Pattern)> {
        let between = self.origins.iter().flat_map(move |(addr, objects)| {
            objects
                .iter()
                .map(move |(it, old)| (old.pattern(), Pattern::of_instance(addr, self.last(addr, &it.instance))))
        });
        let within = self.in_modules.iter().flat_map(|(addr, moved)| {
            moved.iter().map(|(old, new)| (Pattern::of_instance(addr, old), Pattern::of_instance(addr, new)))
        });
        between.chain(within)
    }
}

/// Gives a hint, which may be empty, if the configuration has no block with one of the pattern's names.
pub(crate) fn undeclared(root: &Stack, pattern: &Pattern) -> Option<String> {
    let (mut stack, mut place) = (root, None);
    for part in &pattern.0 {
        let others: Vec<_> = match (&part.name, place) {
            (PartName::Stack(name), _) if stack.calls.contains_key(name) => {
                stack = &stack.calls[name].stack;
                continue;
            }
            (PartName::Component(name), _) if stack.components.contains_key(name) => {
                place = Some((&stack.components[name].module.tree, 0));
                continue;
            }
            (_, None) => {
                let components = stack.components.keys().cloned().map(PartName::Component);
                components.chain(stack.calls.keys().cloned().map(PartName::Stack)).collect()
            }
            // Its own errors say more.
            (_, Some((tree, _))) if tree.is_broken() => return None,
            (PartName::Module(name), Some((tree, node))) if tree.nodes[node].children.contains_key(name) => {
                place = Some((tree, tree.nodes[node].children[name]));
                continue;
            }
            (PartName::Resource(it), Some((tree, node))) if tree.nodes[node].module.resources.contains_key(it) => {
                continue;
            }
            (_, Some((tree, node))) => {
                let resources = tree.nodes[node].module.resources.keys().cloned().map(PartName::Resource);
                resources.chain(tree.nodes[node].children.keys().cloned().map(PartName::Module)).collect()
            }
        };
        return Some(did_you_mean(&part.name.to_string(), others.iter().map(ToString::to_string)));
    }
    None
}
