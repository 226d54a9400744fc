//! Something that providers work on within one round: a resource's object, an ephemeral resource or an action.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::step::Kind as Step;

use super::planned::Planned;
use super::{Action, ComponentId, Outcome, Schema, Stage};

/// How many lines of an object's provisioner output the view holds on to.
const KEPT_OUTPUT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct ObjectId(pub(super) usize);

/// A round can have a million, so what few of them have is boxed.
#[derive(Debug)]
pub struct Object {
    pub component: ComponentId,
    /// In full, such as `component.db.aws_db_instance.main[0]`.
    pub address: String,
    /// Empty for the current object.
    pub deposed_key: String,
    pub provider: Arc<str>,
    /// What the plan does to it, or would do if it were not deferred.
    pub action: Option<Action>,
    pub deferred: Option<Reason>,
    pub outcome: Option<Box<Outcome>>,
    /// Its `count` or `for_each` is not known yet, so a later round may destroy it.
    pub is_undecided: bool,
    /// The other address that holds it, so that it is only forgotten at this one.
    pub shared_with: Option<String>,
    /// In order. Only the last can be unfinished.
    pub operations: Vec<Operation>,
    /// Why its operation is waiting.
    pub wait_reason: Option<Box<WaitReason>>,
    /// The end of what its provisioners, or the action itself, printed.
    pub output: VecDeque<String>,
    /// How many lines came before those.
    pub earlier_output: usize,
    pub schema: Option<Arc<Schema>>,
    pub(super) planned: Option<Planned>,
    pub(super) counted_as_planned: bool,
    /// The key under which its `create_before_destroy` replacement has put the old object.
    pub(super) deposed_as: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Operation {
    pub verb: Verb,
    pub began: Duration,
    pub ended: Option<Duration>,
    pub failed: bool,
    pub stage: Stage,
    /// The operation whose end let it begin, by its object and its index there.
    pub waited_for: Option<(ObjectId, usize)>,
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
    /// It was not found, and is looked for again for this long.
    Settle(Duration),
}

impl Verb {
    pub(super) fn of(step: Step) -> Option<Self> {
        match step {
            Step::Read => Some(Self::Read),
            Step::Create => Some(Self::Create),
            Step::Update => Some(Self::Update),
            Step::Delete => Some(Self::Destroy),
            _ => None,
        }
    }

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
            provider: Arc::default(),
            action: None,
            deferred: None,
            outcome: None,
            is_undecided: false,
            shared_with: None,
            operations: Vec::new(),
            wait_reason: None,
            output: VecDeque::new(),
            earlier_output: 0,
            planned: None,
            schema: None,
            counted_as_planned: false,
            deposed_as: None,
        }
    }

    pub fn label(&self) -> String {
        object_label(&self.address, &self.deposed_key)
    }

    pub fn running(&self) -> Option<&Operation> {
        self.operations.last().filter(|operation| operation.ended.is_none())
    }

    /// Whether the plan does something to it, or would if that were not deferred.
    pub fn has_change(&self) -> bool {
        self.action.is_some_and(|action| action != Action::Keep) || self.is_moved() || self.is_imported()
    }

    pub fn will_be_destroyed(&self) -> bool {
        self.deferred.is_none() && self.action.is_some_and(Action::destroys)
    }

    /// As its outcome has left it, or else as the plan has found it.
    pub fn is_tainted(&self) -> bool {
        let was_tainted = || self.planned.as_ref().is_some_and(|planned| planned.was_tainted);
        self.outcome.as_ref().map_or_else(was_tainted, |outcome| outcome.left_tainted)
    }

    pub(super) fn print(&mut self, line: &str) {
        if self.output.len() == KEPT_OUTPUT {
            self.output.pop_front();
            self.earlier_output += 1;
        }
        self.output.push_back(line.to_owned());
    }
}

/// An object's address, with its deposed key if it has one.
pub fn object_label(address: &str, deposed_key: &str) -> String {
    if deposed_key.is_empty() { address.to_owned() } else { format!("{address} (deposed {deposed_key})") }
}
