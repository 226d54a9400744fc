//! The types that describe a change, in plans and in progress events.

use std::sync::Arc;

use stackwire_addrs::{DeposedKey, ResourceInstance};

use crate::Step;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    NoOp,
    Read,
    Create,
    Update,
    Delete,
    /// The object leaves the state and stays in the cloud.
    Forget,
    DeleteThenCreate,
    CreateThenDelete,
    /// The new object takes the old one's place in the state, and the old one stays in the cloud.
    CreateThenForget,
}

impl Action {
    pub fn is_replace(self) -> bool {
        matches!(self, Action::DeleteThenCreate | Action::CreateThenDelete | Action::CreateThenForget)
    }

    pub fn deletes(self) -> bool {
        matches!(self, Action::Delete | Action::DeleteThenCreate | Action::CreateThenDelete)
    }

    pub fn forgets(self) -> bool {
        matches!(self, Action::Forget | Action::CreateThenForget)
    }
}

/// One call that changes the cloud. A replacement is two of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Create,
    Update,
    Delete,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Operation::Create => "create",
            Operation::Update => "update",
            Operation::Delete => "delete",
        }
    }
}

/// Why a change waits for a later round. Of several reasons, the least says most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DeferredReason {
    InstanceCountUnknown,
    ResourceConfigUnknown,
    ProviderConfigUnknown,
    AbsentPrerequisite,
    DeferredPrerequisite,
}

/// How an import names the object that it adopts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Import {
    Id(Arc<str>),
    Identity,
    /// The id or identity is not known yet.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TriggerEvent {
    BeforeCreate,
    AfterCreate,
    BeforeUpdate,
    AfterUpdate,
    BeforeDestroy,
    AfterDestroy,
}

impl TriggerEvent {
    pub fn is_before(self) -> bool {
        matches!(self, TriggerEvent::BeforeCreate | TriggerEvent::BeforeUpdate | TriggerEvent::BeforeDestroy)
    }

    pub fn is_of_delete(self) -> bool {
        matches!(self, TriggerEvent::BeforeDestroy | TriggerEvent::AfterDestroy)
    }
}

/// What causes one invocation of an action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActionTrigger {
    pub resource: ResourceInstance,
    /// Set if it is the delete of a deposed object.
    pub deposed: Option<DeposedKey>,
    pub event: TriggerEvent,
    /// Which of the resource's `action_trigger` blocks.
    pub block_index: usize,
    /// Which entry of that block's `actions`.
    pub list_index: usize,
}

/// A component instance's change counts. A replacement counts as one addition and one removal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChangeCounts {
    pub add: u32,
    pub change: u32,
    pub import: u32,
    pub remove: u32,
    pub defer: u32,
    pub moved: u32,
    pub forget: u32,
    pub action_invocation: u32,
    pub drift: u32,
    /// The objects that a plan has only counted.
    pub unchanged: u32,
    /// Those that it has not read.
    pub unread: u32,
}

impl ChangeCounts {
    pub fn count(&mut self, action: Action) {
        self.add += u32::from(action == Action::Create || action.is_replace());
        self.change += u32::from(action == Action::Update);
        self.remove += u32::from(action.deletes());
        self.forget += u32::from(action.forgets());
    }

    pub fn count_step(&mut self, step: Step) {
        match step {
            Step::Create => self.add += 1,
            Step::Update => self.change += 1,
            Step::Delete => self.remove += 1,
            Step::Forget => self.forget += 1,
            Step::Move => self.moved += 1,
            Step::Import => self.import += 1,
            Step::Refresh => self.drift += 1,
            Step::Read | Step::Depose | Step::Restore | Step::Provision => {}
        }
    }

    /// Without drift, which Terraform's total lacks.
    pub fn total(&self) -> u32 {
        let ChangeCounts { add, change, import, remove, defer, moved, forget, action_invocation, .. } = *self;
        add + change + import + remove + defer + moved + forget + action_invocation
    }
}
