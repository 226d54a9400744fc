//! The events that hooks receive. They borrow from the engine, so reporting one allocates nothing.

use std::time::Duration;

use stackwire_addrs::{
    ActionInstance, ComponentAddr, ComponentInstanceAddr, DeposedKey, ProviderAddr, ResourceInstance, StackCallAddr,
    StackInstance,
};

use crate::{Action, ActionTrigger, ChangeCounts, DeferredReason, Import};

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The instances of a component. A `for_each` that is not known yet has none.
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
    Ephemeral {
        object: ObjectRef<'a>,
        status: EphemeralStatus,
    },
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
