//! Random targets, exclusions, replacements and renames, and what has to hold after them.

use std::collections::BTreeMap;

use fastrand::Rng;
use stackwire_addrs::{InstanceKey, Pattern};
use stackwire_engine::{Mode, Plan, State, Targeting};
use stackwire_hooks::Action;
use stackwire_test_provider::World;

use super::design::{Body, Id, Unit};
use super::invariants::{Verdict, ensure};
use crate::store;

/// How often each unit has been renamed by a `moved` block of `stackwire.hcl`.
#[derive(Default)]
pub struct Renames(BTreeMap<Id, u32>);

fn label(id: Id, version: u32) -> String {
    if version == 0 { format!("u{id}") } else { format!("u{id}{}", "-".repeat(version as usize)) }
}

fn ids(stack: &[Unit]) -> Vec<Id> {
    let inner = |unit: &Unit| if let Body::Stack(inner) = &unit.body { ids(inner) } else { Vec::new() };
    stack.iter().flat_map(|unit| inner(unit).into_iter().chain([unit.id])).collect()
}

impl Renames {
    pub fn rename_one(&mut self, design: &[Unit], random: &mut Rng) -> Option<Id> {
        random.choice(ids(design)).inspect(|id| *self.0.entry(*id).or_default() += 1)
    }

    pub fn apply_to(&self, mut files: String, design: &[Unit]) -> String {
        for (&id, &version) in &self.0 {
            for (before, after) in [("\"", "\" {"), (".", "."), (".", " "), (".", "["), (".", "\n")] {
                files =
                    files.replace(&format!("{before}u{id}{after}"), &format!("{before}{}{after}", label(id, version)));
            }
        }
        format!("{files}\n#- stackwire.hcl\n{}", self.blocks(design, ""))
    }

    fn blocks(&self, stack: &[Unit], outer: &str) -> String {
        let mut text = String::new();
        for unit in stack {
            let kind = if matches!(unit.body, Body::Stack(_)) { "stack" } else { "component" };
            let address = |version| format!("{outer}{kind}.{}", label(unit.id, version));
            let latest = self.0.get(&unit.id).copied().unwrap_or(0);
            for version in 0..latest {
                text += &format!("moved {{\n  from = {}\n  to = {}\n}}\n", address(version), address(version + 1));
            }
            if let Body::Stack(inner) = &unit.body {
                text += &self.blocks(inner, &format!("{}[*].", address(latest)));
            }
        }
        text
    }
}

/// The start of the address of something that a plan of everything has, with some keys taken off.
fn some_address(plan: &Plan, random: &mut Rng) -> Option<Pattern> {
    let objects: Vec<_> = plan.components.values().flat_map(|it| &it.objects).collect();
    let object = random.choice(objects)?;
    let mut pattern = Pattern::of_instance(&object.component, &object.addr.instance);
    pattern.0.truncate(random.usize(1..=pattern.len() + 1));
    for part in &mut pattern.0 {
        if random.u8(..4) == 0 {
            part.key = if random.bool() { InstanceKey::None } else { InstanceKey::Wildcard };
        }
    }
    Some(pattern)
}

pub fn some_targeting(plan: &Plan, random: &mut Rng) -> Targeting {
    let (targets, excludes) = random.choice([(1, 0), (2, 0), (0, 1), (0, 2), (1, 1)]).unwrap();
    let mut draw = |count| Vec::from_iter((0..count).filter_map(|_| some_address(plan, random)));
    Targeting { targets: Some(draw(targets)).filter(|it| !it.is_empty()), excludes: draw(excludes) }
}

/// An unchanged object that nothing needs, with its id.
pub fn some_replacement(plan: &Plan, world: &World, random: &mut Rng) -> Option<(Pattern, String)> {
    let is_free = |id: &str| !id.contains("anchor") && world.clone().delete(id).is_ok();
    let unchanged = super::invariants::planned(plan).filter(|(id, it)| {
        is_free(id) && super::invariants::due(it) == Some(Action::NoOp) && it.stored && it.addr.deposed.is_none()
    });
    let (id, object) = random.choice(Vec::from_iter(unchanged))?;
    Some((Pattern::of_instance(&object.component, &object.addr.instance), id.to_owned()))
}

/// `whole` is a plan of everything, which says where each object is once all has moved.
pub fn left_out_is_unchanged(
    (whole, plan, targeting): (&Plan, &Plan, &Targeting),
    (before, after): (&World, &World),
    state: &State,
) -> Verdict {
    let is_called_left_out = |component, addr: &stackwire_addrs::ObjectAddr| {
        let Some(planned) = plan.components.get(component) else { return false };
        planned.summary.as_ref().is_some_and(|it| it.action == Action::NoOp)
            || planned.objects.iter().any(|it| it.addr == *addr && it.is_left_out)
    };
    // Where no component needs another, a target brings none.
    let is_unrelated = |addr: &Pattern| {
        let related = |target: &Pattern| target.0[0].name == addr.0[0].name;
        let needs_none =
            |it: &stackwire_engine::ComponentPlan| it.summary.as_ref().is_none_or(|it| it.requires.is_empty());
        let stands_alone = whole.header.mode == Mode::Normal && whole.components.values().all(needs_none);
        stands_alone && targeting.targets.as_ref().is_some_and(|targets| !targets.iter().any(related))
    };
    for (id, object) in super::invariants::planned(whole).filter(|(_, it)| it.stored) {
        let addr = Pattern::of_instance(&object.component, &object.addr.instance);
        if targeting.excludes.iter().any(|it| it.covers(&addr))
            || is_unrelated(&addr)
            || is_called_left_out(&object.component, &object.addr)
        {
            ensure(before.objects.get(id) == after.objects.get(id), || format!("{id} is left out, and has changed"))?;
            ensure(store::objects(state).any(|(it, ..)| it == id), || {
                format!("{id} is left out, and has left the state")
            })?;
        }
    }
    Ok(())
}
