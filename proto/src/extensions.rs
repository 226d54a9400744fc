//! Takes Stackwire's additions out of `terraform1` messages, which leaves what Terraform could have sent.

use crate::terraform1::Diagnostic;
use crate::terraform1::stacks::planned_change::change_description::Description;
use crate::terraform1::stacks::planned_change::{ActionInvocationInstance, ChangeDescription, ResourceInstance};
use crate::terraform1::stacks::stack_change_progress::Event;

impl Event {
    /// Nothing is left of a kind of event that only Stackwire has.
    pub fn without_extensions(mut self) -> Option<Self> {
        match &mut self {
            Self::ResourceInstanceStatus(status) => (status.step, status.waited_for) = (0, None),
            Self::ActionInvocationStatus(status) => status.waited_for = None,
            Self::ComponentInstanceChanges(changes) => changes.drift = 0,
            Self::ComponentInstances(expansion) => expansion.block_addr.clear(),
            Self::ComponentInstanceStatus(_)
            | Self::ResourceInstancePlannedChange(_)
            | Self::DeferredResourceInstancePlannedChange(_)
            | Self::ProvisionerStatus(_)
            | Self::ProvisionerOutput(_)
            | Self::ActionInvocationPlanned(_)
            | Self::ActionInvocationProgress(_) => {}
            _ => return None,
        }
        Some(self)
    }
}

impl ChangeDescription {
    pub fn without_extensions(mut self) -> Self {
        let of_resource = |resource: &mut ResourceInstance| {
            resource.steps.clear();
            resource.addr.iter_mut().for_each(|addr| addr.parts = None);
        };
        let of_action =
            |action: &mut ActionInvocationInstance| action.addr.iter_mut().for_each(|addr| addr.parts = None);
        match &mut self.description {
            Some(Description::ComponentInstancePlanned(it)) => it.addr.iter_mut().for_each(|addr| addr.parts = None),
            Some(Description::ResourceInstancePlanned(it)) => of_resource(it),
            Some(Description::ResourceInstanceDeferred(it)) => it.resource_instance.iter_mut().for_each(of_resource),
            Some(Description::ActionInvocationPlanned(it)) => of_action(it),
            Some(Description::ActionInvocationDeferred(it)) => it.action_invocation.iter_mut().for_each(of_action),
            _ => {}
        }
        self
    }
}

impl Diagnostic {
    pub fn without_extensions(self) -> Self {
        Self { address: None, attribute_path: Vec::new(), ..self }
    }
}
