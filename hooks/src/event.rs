//! The events that hooks receive. They borrow from the engine, so reporting one allocates nothing.

use std::time::Duration;

use stackwire_addrs::{
    ActionInstance, Address, ComponentAddr, ComponentInstanceAddr, DeposedKey, ObjectAddr, ProviderAddr,
    ResourceInstance, StackCallAddr, StackInstance,
};

use crate::{Action, ActionTrigger, ChangeCounts, ChangeOutcome, DeferredReason, Import, Step, Wait};

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The instances of a component. Terraform reports a `for_each` that is not known yet as having none.
    ComponentInstances {
        component: &'a ComponentAddr,
        instances: &'a [ComponentInstanceAddr],
    },
    /// The instances of an embedded stack whose `for_each`, if it has one, is known.
    StackInstances {
        call: &'a StackCallAddr,
        instances: &'a [StackInstance],
    },
    /// A `for_each` is not known yet.
    ExpansionUnknown {
        block: Block<'a>,
        /// The instances that are planned meanwhile: those in the state, or else a placeholder.
        instances: &'a [Address],
    },
    /// An instance of a component or a stack that is in the state, and that no expansion has.
    RemovedInstance {
        addr: &'a Address,
    },
    ComponentStatus {
        component: &'a ComponentInstanceAddr,
        status: ComponentStatus,
    },
    /// Sent just before a component instance's last status.
    ComponentChanges {
        component: &'a ComponentInstanceAddr,
        counts: ChangeCounts,
    },
    ResourceStatus {
        object: ObjectRef<'a>,
        status: ResourceStatus,
        /// With `Applying`.
        step: Option<Step>,
        waited_for: Option<&'a Wait>,
    },
    /// Comes with the record of the step's result.
    StepDone {
        component: &'a ComponentInstanceAddr,
        /// As the plan has it.
        object: &'a ObjectAddr,
        step: Step,
        /// With `Depose`.
        deposed_as: Option<DeposedKey>,
        /// With `Create`: the object is stored as tainted.
        is_unfinished: bool,
    },
    ResourceOutcome {
        component: &'a ComponentInstanceAddr,
        object: &'a ObjectAddr,
        outcome: &'a ChangeOutcome,
        done: &'a [Step],
        left_tainted: bool,
        left_deposed: Option<DeposedKey>,
    },
    ActionOutcome {
        action: ActionRef<'a>,
        outcome: &'a ChangeOutcome,
    },
    ComponentOutcome {
        component: &'a ComponentInstanceAddr,
        outcome: &'a ChangeOutcome,
    },
    /// A stored object whose `count` or `for_each` is not known yet.
    UndecidedObject {
        component: &'a ComponentInstanceAddr,
        object: &'a ObjectAddr,
    },
    /// How many objects the plan of a component instance has only counted so far.
    UnchangedObjects {
        component: &'a ComponentInstanceAddr,
        count: u32,
    },
    /// The planned delete of this object only forgets it, because `other_owner` holds it too.
    SharedObject {
        component: &'a ComponentInstanceAddr,
        object: &'a ObjectAddr,
        other_owner: &'a str,
    },
    ResourcePlanned {
        object: ObjectRef<'a>,
        action: Action,
        moved_from: Option<&'a ResourceInstance>,
        import: Option<&'a Import>,
        deferred: Option<DeferredReason>,
    },
    ProvisionerStatus {
        object: ObjectRef<'a>,
        name: &'a str,
        status: ProvisionerStatus,
    },
    /// One line, without its line break.
    ProvisionerOutput {
        object: ObjectRef<'a>,
        name: &'a str,
        line: &'a str,
    },
    ActionPlanned {
        action: ActionRef<'a>,
    },
    ActionStatus {
        action: ActionRef<'a>,
        status: ActionStatus,
        waited_for: Option<&'a Wait>,
    },
    ActionProgress {
        action: ActionRef<'a>,
        message: &'a str,
    },
    /// A provider call has not returned yet. Repeated every ten seconds.
    StillWorking {
        object: ObjectRef<'a>,
        call: ProviderCall,
        elapsed: Duration,
    },
    /// Attempt number `attempt` of `attempts` failed, and the next starts after `delay`.
    Retrying {
        object: ObjectRef<'a>,
        attempt: u32,
        attempts: u32,
        delay: Duration,
        error: &'a str,
    },
    /// A change waits for the `limit` of the `operations` block labelled `pattern`. `key` is absent for
    /// a shared limit and for a sensitive key.
    WaitingForLimit {
        object: ObjectRef<'a>,
        pattern: &'a str,
        key: Option<&'a str>,
        max: usize,
    },
    /// A read has not found the object, and is repeated for this long.
    Settling {
        object: ObjectRef<'a>,
        settle: Duration,
    },
    Ephemeral {
        object: ObjectRef<'a>,
        status: EphemeralStatus,
        waited_for: Option<&'a Wait>,
    },
}

impl Event<'_> {
    /// Whether Terraform has this kind of event.
    pub fn is_terraforms(&self) -> bool {
        matches!(
            self,
            Event::ComponentInstances { .. }
                | Event::ComponentStatus { .. }
                | Event::ComponentChanges { .. }
                | Event::ResourceStatus { .. }
                | Event::ResourcePlanned { .. }
                | Event::ProvisionerStatus { .. }
                | Event::ProvisionerOutput { .. }
                | Event::ActionPlanned { .. }
                | Event::ActionStatus { .. }
                | Event::ActionProgress { .. }
        )
    }
}

/// The object that an event is about.
#[derive(Clone, Copy, Debug)]
pub struct ObjectRef<'a> {
    pub component: &'a ComponentInstanceAddr,
    pub instance: &'a ResourceInstance,
    pub deposed: Option<DeposedKey>,
    pub provider: &'a ProviderAddr,
}

/// The invocation that an event is about.
#[derive(Clone, Copy, Debug)]
pub struct ActionRef<'a> {
    pub component: &'a ComponentInstanceAddr,
    pub instance: &'a ActionInstance,
    pub trigger: &'a ActionTrigger,
    pub provider: &'a ProviderAddr,
}

/// A block of a stack that expands into instances.
#[derive(Clone, Copy, Debug)]
pub enum Block<'a> {
    Component(&'a ComponentAddr),
    Stack(&'a StackCallAddr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComponentStatus {
    Pending,
    Planning,
    Planned,
    Applying,
    Applied,
    Errored,
    Deferred,
}

/// As in Terraform, reading a data source counts as applying, even in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceStatus {
    Refreshing,
    Refreshed,
    Planning,
    Planned,
    Applying,
    Applied,
    Errored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProvisionerStatus {
    Provisioning,
    Provisioned,
    Errored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionStatus {
    Pending,
    Running,
    Completed,
    /// It failed, or an earlier failure kept it from running.
    Errored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EphemeralStatus {
    Opening,
    Open,
    Renewing,
    Renewed,
    Closing,
    Closed,
    /// The open, renewal or close that had begun failed.
    Errored,
}

/// What a provider has been asked to do with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderCall {
    Read,
    Import,
    Plan,
    Create,
    Update,
    Delete,
    Open,
}

impl ProviderCall {
    pub fn as_str(self) -> &'static str {
        match self {
            ProviderCall::Read => "read",
            ProviderCall::Import => "import",
            ProviderCall::Plan => "plan",
            ProviderCall::Create => "create",
            ProviderCall::Update => "update",
            ProviderCall::Delete => "delete",
            ProviderCall::Open => "open",
        }
    }
}
