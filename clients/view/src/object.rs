//! Something that providers work on within one round: a resource's object, an ephemeral resource or an action.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;
use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::planned_change::ResourceInstance;

use super::{Action, ComponentId, Stage};

/// How many lines of an object's provisioner output the view holds on to.
const KEPT_OUTPUT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct ObjectId(pub(super) usize);

#[derive(Debug)]
pub struct Object {
    pub component: ComponentId,
    /// In full, such as `component.db.aws_db_instance.main[0]`.
    pub address: String,
    /// Empty for the current object.
    pub deposed_key: String,
    pub provider: String,
    /// What the plan does to it, or would do if it were not deferred.
    pub action: Option<Action>,
    pub deferred: Option<Reason>,
    /// In order. Only the last can be unfinished.
    pub operations: Vec<Operation>,
    /// Why its operation is waiting.
    pub wait_reason: Option<WaitReason>,
    /// The end of what its provisioners, or the action itself, printed.
    pub output: VecDeque<String>,
    /// Its planned change with values, unless there is nothing to say about it.
    pub(super) planned: Option<Box<ResourceInstance>>,
    pub(super) counted_as_planned: bool,
    /// The old object that its `create_before_destroy` replacement deposed.
    pub(super) deposed_object: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Operation {
    pub verb: Verb,
    pub began: Duration,
    pub ended: Option<Duration>,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Refresh,
    Plan,
    /// It waits for a free slot under a `limit`.
    Wait,
    Read,
    Create,
    Update,
    Destroy,
    /// A change whose plan the log does not hold.
    Apply,
    Invoke,
    Open,
    Renew,
    Close,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitReason {
    /// The `limit` of the `operations` block with this label.
    Limit(String),
    Retry {
        attempt: u32,
        attempts: u32,
        delay: Duration,
        error: String,
    },
    /// A provisioner of this type is running.
    Provisioner(String),
}

impl Verb {
    /// Whether this is a step of an apply, as opposed to its preparation.
    pub fn is_step(self) -> bool {
        matches!(self, Self::Read | Self::Create | Self::Update | Self::Destroy | Self::Apply | Self::Invoke)
    }

    /// How to say that it is going on, and that it is done.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Refresh => ("refreshing", "refreshed"),
            Self::Plan => ("planning", "planned"),
            Self::Wait => ("waiting", "waited"),
            Self::Read => ("reading", "read"),
            Self::Create => ("creating", "created"),
            Self::Update => ("updating", "updated"),
            Self::Destroy => ("destroying", "destroyed"),
            Self::Apply => ("applying", "applied"),
            Self::Invoke => ("invoking", "invoked"),
            Self::Open => ("opening", "opened"),
            Self::Renew => ("renewing", "renewed"),
            Self::Close => ("closing", "closed"),
        }
    }
}

impl Object {
    pub(super) fn new(component: ComponentId, address: String, deposed_key: String) -> Self {
        Self {
            component,
            address,
            deposed_key,
            provider: String::new(),
            action: None,
            deferred: None,
            operations: Vec::new(),
            wait_reason: None,
            output: VecDeque::new(),
            planned: None,
            counted_as_planned: false,
            deposed_object: None,
        }
    }

    pub fn label(&self) -> String {
        object_label(&self.address, &self.deposed_key)
    }

    pub fn running(&self) -> Option<&Operation> {
        self.operations.last().filter(|operation| operation.ended.is_none())
    }

    pub fn is_tainted(&self) -> bool {
        self.planned.as_ref().is_some_and(|planned| planned.action_reason.ends_with("BecauseTainted"))
    }

    /// What the wire's APPLYING means for this object now.
    pub(super) fn applying_verb(&self, stage: Stage) -> Verb {
        let did = |verb| self.operations.iter().any(|operation| operation.verb == verb);
        match self.action {
            _ if stage == Stage::Plan => Verb::Read,
            _ if !self.deposed_key.is_empty() => Verb::Destroy,
            Some(Action::Read) => Verb::Read,
            Some(Action::Create) => Verb::Create,
            Some(Action::Update) => Verb::Update,
            Some(Action::Destroy) => Verb::Destroy,
            Some(Action::DestroyThenCreate) if !did(Verb::Destroy) => Verb::Destroy,
            Some(Action::CreateThenDestroy) if did(Verb::Create) => Verb::Destroy,
            Some(Action::DestroyThenCreate | Action::CreateThenDestroy | Action::CreateAndForget) => Verb::Create,
            Some(Action::Keep | Action::Forget) | None => Verb::Apply,
        }
    }

    pub(super) fn print(&mut self, line: &str) {
        if self.output.len() == KEPT_OUTPUT {
            self.output.pop_front();
        }
        self.output.push_back(line.to_owned());
    }
}

/// An object's address, with its deposed key if it has one.
pub fn object_label(address: &str, deposed_key: &str) -> String {
    if deposed_key.is_empty() { address.to_owned() } else { format!("{address} (deposed {deposed_key})") }
}
