//! Gets the descriptions of a plan ready for the log, which holds some of them back until the plan has ended.

use std::collections::{BTreeSet, HashSet};

use stackwire_proto::terraform1::address::Kind;
use stackwire_proto::terraform1::stacks::planned_change::ChangeDescription;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::stack_change_progress::Event as Progress;
use stackwire_proto::terraform1::stacks::{ChangeType, ResourceInstanceObjectInStackAddr, StackChangeProgress, step};

use crate::masking::resource_of;

/// A provider's address, and the kind and the name of one of its types.
pub(super) type TypeName = (String, Kind, String);

#[derive(Default)]
pub(super) struct Descriptions {
    held: Vec<ChangeDescription>,
    types: BTreeSet<TypeName>,
    /// Most changes are of the same type as the one before.
    latest_type: Option<TypeName>,
    /// The objects whose delete only forgets them.
    shared: HashSet<ResourceInstanceObjectInStackAddr>,
}

impl Descriptions {
    /// The type of a change, if no earlier one has had it.
    pub(super) fn new_type(&mut self, change: &ChangeDescription) -> Option<TypeName> {
        let (provider, parts) = match change.description.as_ref()? {
            Description::ResourceInstancePlanned(it) => (&it.provider_addr, it.addr.as_ref()?.parts.as_ref()?),
            Description::ResourceInstanceDeferred(it) => {
                let resource = it.resource_instance.as_ref()?;
                (&resource.provider_addr, resource.addr.as_ref()?.parts.as_ref()?)
            }
            Description::ActionInvocationPlanned(it) => (&it.provider_addr, it.addr.as_ref()?.parts.as_ref()?),
            Description::ActionInvocationDeferred(it) => {
                let action = it.action_invocation.as_ref()?;
                (&action.provider_addr, action.addr.as_ref()?.parts.as_ref()?)
            }
            _ => return None,
        };
        if self.latest_type.as_ref().is_some_and(|it| (&it.0, it.1, &it.2) == (provider, parts.kind(), &parts.r#type)) {
            return None;
        }
        let name = self.latest_type.insert((provider.clone(), parts.kind(), parts.r#type.clone()));
        if self.types.insert(name.clone()) { Some(name.clone()) } else { None }
    }

    /// Keeps a change that shows an old value, since any later part of the plan may make that value a secret.
    pub(super) fn unless_held(&mut self, mut change: ChangeDescription) -> Option<ChangeDescription> {
        let is_quiet = |action| matches!(action, ChangeType::Create | ChangeType::Noop | ChangeType::Read);
        if resource_of(&mut change).is_some_and(|resource| resource.actions().all(is_quiet)) {
            return Some(change);
        }
        self.held.push(change);
        None
    }

    pub(super) fn note(&mut self, progress: &StackChangeProgress) {
        if let Some(Progress::SharedObject(shared)) = &progress.event {
            self.shared.extend(shared.addr.clone());
        }
    }

    /// The engine finds shared objects last, so their descriptions still say that they are deleted.
    pub(super) fn into_held(mut self) -> Vec<ChangeDescription> {
        for resource in self.held.iter_mut().filter(|_| !self.shared.is_empty()).filter_map(resource_of) {
            if resource.addr.as_ref().is_some_and(|addr| self.shared.contains(addr)) {
                replace(&mut resource.actions, ChangeType::Delete.into(), ChangeType::Forget.into());
                replace(&mut resource.steps, step::Kind::Delete.into(), step::Kind::Forget.into());
            }
        }
        self.held
    }
}

fn replace(all: &mut [i32], old: i32, new: i32) {
    all.iter_mut().filter(|each| **each == old).for_each(|each| *each = new);
}
