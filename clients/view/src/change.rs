//! What a plan says about an object, an action or an output, in words and diffs that the terminal and the page both draw.
//!
//! An object's diff is worked out when it is asked for, so a large plan costs little until it is shown.

use serde::Serialize;
use stackwire_proto::data::Data;
use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::planned_change::action_invocation_instance::ActionTrigger;
use stackwire_proto::terraform1::stacks::planned_change::{ActionInvocationInstance, OutputValue, ResourceInstance};
use stackwire_proto::terraform1::stacks::{
    ActionInvocationInstanceInStackAddr, ChangeType, DynamicValue, DynamicValueChange,
};
use stackwire_proto::v1::{self, stored_change};

use super::diff::{Diff, Edit, Line, entry_lines};
use super::{ComponentId, Object, Schema};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Keep,
    Read,
    Create,
    Update,
    Destroy,
    Forget,
    DestroyThenCreate,
    CreateThenDestroy,
    CreateAndForget,
}

impl Action {
    pub(super) fn of(actions: &[i32]) -> Self {
        let position = |action: ChangeType| actions.iter().position(|&each| each == action as i32);
        let has = |action| position(action).is_some();
        match (position(ChangeType::Create), position(ChangeType::Delete)) {
            (Some(create), Some(delete)) if create < delete => Self::CreateThenDestroy,
            (Some(_), Some(_)) => Self::DestroyThenCreate,
            (None, Some(_)) => Self::Destroy,
            (Some(_), None) if has(ChangeType::Forget) => Self::CreateAndForget,
            (Some(_), None) => Self::Create,
            _ if has(ChangeType::Forget) => Self::Forget,
            _ if has(ChangeType::Update) => Self::Update,
            _ if has(ChangeType::Read) => Self::Read,
            _ => Self::Keep,
        }
    }

    pub fn destroys(self) -> bool {
        matches!(self, Self::Destroy | Self::DestroyThenCreate | Self::CreateThenDestroy)
    }

    /// The same, where the object is forgotten in place of its delete.
    pub(super) fn without_delete(self) -> Self {
        match self {
            Self::Destroy => Self::Forget,
            Self::DestroyThenCreate | Self::CreateThenDestroy => Self::CreateAndForget,
            other => other,
        }
    }

    /// How many provider calls apply it.
    pub(super) fn steps(self) -> usize {
        match self {
            Self::Keep | Self::Forget => 0,
            Self::Read | Self::Create | Self::Update | Self::Destroy | Self::CreateAndForget => 1,
            Self::DestroyThenCreate | Self::CreateThenDestroy => 2,
        }
    }
}

/// The planned change of one object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub action: Action,
    /// Completes "because …".
    pub reason: Option<&'static str>,
    /// Why it waits for a later round. Completes "because …".
    pub deferred: Option<&'static str>,
    pub moved_from: Option<String>,
    /// The id that it is imported by, which is empty if it has none or that is not known yet.
    pub import_id: Option<String>,
    pub lines: Vec<Line>,
}

/// How an object has changed outside Stackwire since the last run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    pub is_gone: bool,
    pub lines: Vec<Line>,
}

impl Object {
    /// One of its values, by its schema if the log has that.
    pub fn decode(&self, value: Option<&DynamicValue>) -> Data {
        Data::decode_typed(value, self.schema.as_ref().map(|schema| &schema.ty))
    }

    /// Whether it has a [`Self::change`].
    pub fn shows_change(&self) -> bool {
        self.is_planned() && self.action.is_some() && (self.has_change() || self.deferred.is_some())
    }

    /// Nothing if the plan leaves the object as it is.
    pub fn change(&self) -> Option<Change> {
        let action = self.action.filter(|_| self.shows_change())?;
        let planned = self.planned()?;
        let previous = planned.moved.as_ref().and_then(|moved| moved.prev_addr.as_ref());
        let old = self.decode(planned.values.as_ref().and_then(|values| values.old.as_ref()));
        let new = self.decode(planned.values.as_ref().and_then(|values| values.new.as_ref()));
        let diff = match action {
            Action::Forget => Diff::whole_resource(&old),
            Action::Keep if planned.imported.is_some() => Diff::whole_resource(&new),
            _ => Diff::of_resource(&old, &new, &planned.replace_paths),
        };
        let mut lines = diff.cut_short().body_lines();
        if action == Action::Update && lines.iter().all(|line| line.edit == Edit::Keep) {
            lines.push(Line::comment("only the type or the sensitivity of a value that is not set changes"));
        }
        Some(Change {
            action,
            reason: self.reason_for(&planned),
            deferred: self.deferred.map(deferral_text),
            moved_from: previous
                .map(|addr| format!("{}.{}", addr.component_instance_addr, addr.resource_instance_addr)),
            import_id: planned.imported.as_ref().map(|imported| imported.import_id.clone()),
            lines,
        })
    }

    /// Why the plan does what it does to it. Completes "because …".
    pub fn reason(&self) -> Option<&'static str> {
        self.reason_for(&self.planned()?)
    }

    fn reason_for(&self, planned: &ResourceInstance) -> Option<&'static str> {
        if !self.deposed_key.is_empty() {
            return Some("it is left over from an unfinished replacement");
        }
        reason_text(&planned.action_reason)
    }

    pub fn drift(&self) -> Option<Drift> {
        let planned = self.has_drifted().then(|| self.planned())??;
        let found = planned.values.as_ref().and_then(|values| values.old.as_ref());
        let diff = Diff::of_resource(&self.decode(planned.previous_run_value.as_ref()), &self.decode(found), &[]);
        let is_gone = diff.edit == Edit::Remove;
        Some(Drift { is_gone, lines: if is_gone { Vec::new() } else { diff.cut_short().body_lines() } })
    }
}

/// A planned invocation of a provider's action.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Invocation {
    pub component: ComponentId,
    pub address: String,
    /// Such as "after create of aws_instance.web".
    pub trigger: Option<String>,
    pub deferred: Option<&'static str>,
    pub config: Vec<Line>,
    #[serde(skip)]
    pub planned: ActionInvocationInstance,
    #[serde(skip)]
    pub value: Data,
}

impl Invocation {
    pub(super) fn new(
        component: ComponentId,
        addr: &ActionInvocationInstanceInStackAddr,
        action: &ActionInvocationInstance,
        schema: Option<&Schema>,
        deferred: Option<Reason>,
    ) -> Self {
        let trigger = match &action.action_trigger {
            Some(ActionTrigger::ResourceActionTrigger(trigger)) => {
                let event = trigger.trigger_event().as_str_name().to_lowercase().replace('_', " ");
                let resource = trigger.triggering_resource_address.as_ref();
                let key = &trigger.deposed_key;
                let deposed = if key.is_empty() { String::new() } else { format!(" (deposed {key})") };
                resource.map(|resource| format!("{event} of {}{deposed}", resource.resource_instance_addr))
            }
            _ => None,
        };
        let config = Data::decode_typed(action.config_value.as_ref(), schema.map(|schema| &schema.ty));
        Self {
            component,
            address: format!("{}.{}", addr.component_instance_addr, addr.action_invocation_instance_addr),
            trigger,
            deferred: deferred.map(deferral_text),
            config: Diff::whole_resource(&config).cut_short().body_lines(),
            planned: action.clone(),
            value: config,
        }
    }
}

/// The planned change of one of the stack's outputs.
#[derive(Clone, Debug)]
pub struct OutputChange {
    pub action: Action,
    pub old: Data,
    pub new: Data,
}

impl OutputChange {
    pub(super) fn new(output: &OutputValue) -> Self {
        let (old, new) = sides(output.values.as_ref());
        let action = Action::of(&output.actions);
        // An output that is stored as unknown has had no value yet.
        if *old.untyped() == Data::Unknown && action == Action::Update {
            return Self { action: Action::Create, old: Data::default(), new };
        }
        Self { action, old, new }
    }

    /// Nothing if the output stays as it is. One that is null, or changes only its type, is still shown.
    pub fn diff(&self) -> Option<Diff> {
        let mut diff = Diff::of_value(&self.old, &self.new).cut_short();
        diff.edit = match self.action {
            Action::Keep => return None,
            _ if diff.edit != Edit::Keep => diff.edit,
            Action::Create => Edit::Add,
            Action::Destroy => Edit::Remove,
            _ => Edit::Update,
        };
        Some(diff)
    }

    pub fn lines(&self, name: &str) -> Vec<Line> {
        entry_lines(self.diff().map(|diff| (name.to_owned(), diff)).as_slice())
    }
}

/// A change to what is stored that touches no real object and no output.
#[derive(Debug)]
pub struct StoredChange {
    pub kind: stored_change::Kind,
    pub name: String,
    /// Only a published output and a variable have values.
    pub values: OutputChange,
    /// Who uses a published output, as `STACK/DEPLOYMENT, …`.
    pub users: String,
}

impl StoredChange {
    pub(super) fn new(change: &v1::StoredChange) -> Self {
        let (old, new) = sides(change.values.as_ref());
        let values = OutputChange { action: Action::of(&[change.change]), old, new };
        Self { kind: change.kind(), name: change.name.clone(), values, users: v1::OutputUser::list(&change.users) }
    }

    pub fn label(&self) -> String {
        match self.kind {
            stored_change::Kind::PublishedOutput => format!("publish_output.{}", self.name),
            stored_change::Kind::Variable => format!("var.{}", self.name),
            _ => self.name.clone(),
        }
    }

    /// Completes a sentence that starts with the label.
    pub fn words(&self) -> &'static str {
        use stored_change::Kind::*;
        match (self.kind, self.values.action) {
            (PublishedOutput, Action::Create) => "will be published",
            (PublishedOutput, Action::Destroy) => "will be WITHDRAWN",
            (Protection, Action::Create) => "will be protected by prevent_destroy",
            (Protection, _) => "will NO LONGER be protected by prevent_destroy",
            (_, Action::Create) => "will be added to the state",
            (_, Action::Destroy) => "will be removed from the state",
            _ => "will change",
        }
    }

    pub fn lines(&self) -> Vec<Line> {
        match self.kind {
            stored_change::Kind::PublishedOutput | stored_change::Kind::Variable => self.values.lines(&self.name),
            _ => Vec::new(),
        }
    }
}

fn sides(values: Option<&DynamicValueChange>) -> (Data, Data) {
    let decode = |value: &Option<DynamicValue>| Data::decode_typed(value.as_ref(), None);
    values.map(|values| (decode(&values.old), decode(&values.new))).unwrap_or_default()
}

/// Completes "deferred because …".
pub fn deferral_text(reason: Reason) -> &'static str {
    match reason {
        Reason::InstanceCountUnknown => "its count or for_each is not known yet",
        Reason::ResourceConfigUnknown => "its provider needs arguments that are not known yet",
        Reason::ProviderConfigUnknown => "its provider's configuration is not known yet",
        Reason::AbsentPrereq => "something that its provider needs does not exist yet",
        Reason::DeferredPrereq => "something that it depends on is deferred",
        Reason::Invalid => "it cannot be planned yet",
    }
}

/// `reason` is the wire's `action_reason`, which holds Terraform's name for it.
fn reason_text(reason: &str) -> Option<&'static str> {
    Some(match reason.strip_prefix("ResourceInstance")? {
        "ReplaceBecauseTainted" => "it is tainted: its creation did not finish",
        "ReplaceBecauseCannotUpdate" => "the provider cannot make this change in place",
        "ReplaceByRequest" => "its replacement was asked for",
        "ReplaceByTriggers" => "something in its replace_triggered_by changes",
        "DeleteBecauseNoResourceConfig" => "it is no longer in the configuration",
        "DeleteBecauseNoModule" => "its module instance is no longer in the configuration",
        "DeleteBecauseWrongRepetition" => "its key does not fit how the resource now uses count or for_each",
        "DeleteBecauseCountIndex" => "its index is beyond the resource's count",
        "DeleteBecauseEachKey" => "its key is no longer in the resource's for_each",
        "DeleteBecauseNoMoveTarget" => "it moved to an address that is not in the configuration",
        "ReadBecauseConfigUnknown" => "its arguments are not known yet",
        "ReadBecauseDependencyPending" => "something that it depends on has a change pending",
        "ReadBecauseCheckNested" => "it belongs to a check block",
        _ => return None,
    })
}
