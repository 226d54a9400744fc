//! A plan is plain data: planning emits it item by item, and applying needs it and no other state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackwire_addrs::{
    ActionInstance, ComponentAddr, ComponentInstanceAddr, ObjectAddr, Pattern, ProviderAddr, ResourceInstance,
    ResourceMode, StackCallAddr,
};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, Value};
use stackwire_hooks::{Action, ActionTrigger, DeferredReason, Import, Step};

use super::{ComponentRecord, Object, PendingOperation, Values};

use crate::{StateChange, Targeting};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Normal,
    RefreshOnly,
    Destroy,
}

/// The header comes first. A component instance's own item follows those of its objects and actions.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every item is the largest kind, an object")]
pub enum PlanItem {
    Header(PlanHeader),
    Variable(PlannedVariable),
    Output(PlannedOutput),
    Component(PlannedComponent),
    Object(PlannedObject),
    Action(PlannedAction),
    /// This component's `for_each` was not known, so it stays unknown throughout the apply.
    UnknownComponent(ComponentAddr),
    /// The same for an embedded stack.
    UnknownStack(StackCallAddr),
    /// A component instance that owns no objects has left the configuration, so its record goes too.
    DroppedComponent(ComponentInstanceAddr),
    SharedObject(SharedObject),
    /// The plan leaves something out.
    Targeting(Targeting),
    /// One of the changes by which the `moved` blocks of `stackwire.hcl` give entries of the state other addresses.
    Relocation(StateChange),
}

#[derive(Clone, Debug, Default)]
pub struct PlanHeader {
    pub mode: Mode,
    /// What `plantimestamp()` returns: RFC 3339, in UTC.
    pub timestamp: Arc<str>,
}

/// A root variable. An ephemeral one's values are null.
#[derive(Clone, Debug)]
pub struct PlannedVariable {
    pub name: Arc<str>,
    pub action: Action,
    /// Absent if the state has none.
    pub before: Option<Value>,
    /// Absent if it is no longer declared.
    pub after: Option<Value>,
    pub required_on_apply: bool,
}

/// A root output.
#[derive(Clone, Debug)]
pub struct PlannedOutput {
    pub name: Arc<str>,
    pub action: Action,
    /// Absent if the state has none.
    pub before: Option<Value>,
    /// Absent if it is no longer declared.
    pub after: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct PlannedComponent {
    pub addr: ComponentInstanceAddr,
    /// Create, Update, Read (to refresh only), Delete, Forget, or NoOp if all of it is left out.
    pub action: Action,
    /// False if anything in it waits for a later round.
    pub complete: bool,
    /// Some of it is left out, so its record stays, and with it what it has depended on.
    pub is_partial: bool,
    pub outputs: Values,
    /// With null in place of whatever is ephemeral.
    pub inputs: Values,
    pub requires: BTreeSet<ComponentAddr>,
    pub prior: Option<ComponentRecord>,
    /// Pending operations that a refresh or an import has resolved, which the apply clears.
    pub resolved_operations: Vec<PendingOperation>,
}

/// Everything that a plan says of one object. Each stored object of a planned component has one.
#[derive(Clone, Debug)]
pub struct PlannedObject {
    pub component: ComponentInstanceAddr,
    pub addr: ObjectAddr,
    pub provider: ProviderAddr,
    /// The type that the schema implies, against which every value here is encoded.
    pub ty: Type,
    /// Whether the state holds the object: under `moved_from` if there is one, or else under `addr`.
    pub stored: bool,
    pub moved_from: Option<ResourceInstance>,
    /// Where it was before the plan's relocations, which come before `moved_from`.
    pub origin: Option<Box<Origin>>,
    /// It has no change, and `prior` is as the state has it.
    pub is_left_out: bool,
    /// The plan has only counted it: see [`crate::PlanRequest::counts_unchanged`].
    pub is_unchanged: bool,
    /// Whoever has kept the plan has found `prior` to be just what the state has, so the apply need not store it.
    pub is_as_stored: bool,
    /// The object as refreshed or imported, which the apply stores before it changes anything.
    pub prior: Option<Object>,
    /// The stored value, if the refresh found another or found the object gone. The apply does not need it.
    pub drifted_from: Option<Value>,
    /// It has drifted and the plan only refreshes, so storing it is a change of its own.
    pub stores_drift: bool,
    /// Absent where there is nothing to show: a data source already read, an object only refreshed or gone.
    pub change: Option<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub component: ComponentInstanceAddr,
    pub instance: ResourceInstance,
}

impl Origin {
    pub fn pattern(&self) -> Pattern {
        Pattern::of_instance(&self.component, &self.instance)
    }
}

impl PlannedObject {
    /// Where the state has it before the apply, if the plan moves it.
    pub fn previous_address(&self) -> Option<(&ComponentInstanceAddr, &ResourceInstance)> {
        let origin = self.origin.as_ref().map(|it| (&it.component, &it.instance));
        origin.or_else(|| Some((&self.component, self.moved_from.as_ref()?)))
    }

    /// What the apply has to do for it, in order. A deferred change may still move it.
    pub fn steps(&self) -> impl Iterator<Item = Step> + use<> {
        let due = self.change.as_ref().filter(|change| change.deferred.is_none());
        let of_action: &[Step] = match due.map_or(Action::NoOp, |change| change.action) {
            Action::NoOp => &[],
            // A data source is no object, so dropping it destroys nothing.
            Action::Delete if self.addr.instance.resource.mode != ResourceMode::Managed => &[],
            Action::Read => &[Step::Read],
            Action::Create => &[Step::Create],
            Action::Update => &[Step::Update],
            Action::Delete => &[Step::Delete],
            Action::Forget => &[Step::Forget],
            Action::DeleteThenCreate => &[Step::Delete, Step::Create],
            Action::CreateThenDelete => &[Step::Create, Step::Delete],
            Action::CreateThenForget => &[Step::Create, Step::Forget],
        };
        let first = [
            (Step::Move, self.previous_address().is_some()),
            (Step::Import, due.is_some_and(|change| change.import.is_some())),
            (Step::Refresh, self.stores_drift),
        ];
        first.into_iter().filter(|(_, is_due)| *is_due).map(|(step, _)| step).chain(of_action.iter().copied())
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub action: Action,
    /// Null if there is no object. Both values carry their sensitive marks.
    pub before: Value,
    pub after: Value,
    pub reason: Option<ActionReason>,
    pub replace_paths: Vec<Path>,
    pub import: Option<Import>,
    /// A deferred change is a preview, and is not applied.
    pub deferred: Option<DeferredReason>,
    /// What the provider planned, which is handed back to it.
    pub private: bytes::Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionReason {
    ReplaceBecauseTainted,
    ReplaceByTriggers,
    ReplaceByRequest,
    ReplaceBecauseCannotUpdate,
    DeleteBecauseNoResourceConfig,
    DeleteBecauseWrongRepetition,
    DeleteBecauseCountIndex,
    DeleteBecauseEachKey,
    DeleteBecauseNoModule,
    DeleteBecauseNoMoveTarget,
    ReadBecauseConfigUnknown,
    ReadBecauseDependencyPending,
    ReadBecauseCheckNested,
}

/// An object that the plan deletes at one address while another address holds it. The apply only forgets it there.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedObject {
    pub component: ComponentInstanceAddr,
    pub addr: ObjectAddr,
    /// The other address, for messages.
    pub other_owner: Arc<str>,
}

/// One invocation of an action.
#[derive(Clone, Debug)]
pub struct PlannedAction {
    pub component: ComponentInstanceAddr,
    pub addr: ActionInstance,
    pub provider: ProviderAddr,
    pub trigger: ActionTrigger,
    /// The type that the action's schema implies, against which `config` is encoded.
    pub ty: Type,
    pub config: Value,
    pub deferred: Option<DeferredReason>,
}

/// A plan's items, gathered for applying.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub header: PlanHeader,
    pub variables: BTreeMap<Arc<str>, PlannedVariable>,
    pub outputs: BTreeMap<Arc<str>, PlannedOutput>,
    pub components: BTreeMap<ComponentInstanceAddr, ComponentPlan>,
    pub unknown_components: BTreeSet<ComponentAddr>,
    pub unknown_stacks: BTreeSet<StackCallAddr>,
    pub dropped_components: Vec<ComponentInstanceAddr>,
    pub shared_objects: Vec<SharedObject>,
    pub targeting: Targeting,
    pub relocations: Vec<StateChange>,
}

#[derive(Clone, Debug, Default)]
pub struct ComponentPlan {
    /// Absent only while the plan is still being gathered.
    pub summary: Option<PlannedComponent>,
    pub objects: Vec<PlannedObject>,
    pub actions: Vec<PlannedAction>,
}

impl Plan {
    pub fn add(&mut self, item: PlanItem) {
        match item {
            PlanItem::Header(header) => self.header = header,
            PlanItem::Variable(variable) => drop(self.variables.insert(variable.name.clone(), variable)),
            PlanItem::Output(output) => drop(self.outputs.insert(output.name.clone(), output)),
            PlanItem::Component(summary) => {
                let component = self.components.entry(summary.addr.clone()).or_default();
                component.summary = Some(summary);
            }
            PlanItem::Object(object) => {
                self.components.entry(object.component.clone()).or_default().objects.push(object)
            }
            PlanItem::Action(action) => {
                self.components.entry(action.component.clone()).or_default().actions.push(action)
            }
            PlanItem::UnknownComponent(component) => drop(self.unknown_components.insert(component)),
            PlanItem::UnknownStack(call) => drop(self.unknown_stacks.insert(call)),
            PlanItem::DroppedComponent(addr) => self.dropped_components.push(addr),
            PlanItem::SharedObject(object) => self.shared_objects.push(object),
            PlanItem::Targeting(targeting) => self.targeting = targeting,
            PlanItem::Relocation(change) => self.relocations.push(change),
        }
    }
}
