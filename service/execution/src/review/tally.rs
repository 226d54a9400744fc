//! Sums up a plan from its events: what it does, and what it leaves for later.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use stackwire_config::deployment::{Counts, PlanFacts};
use stackwire_engine::State;
use stackwire_proto::terraform1::diagnostic::Severity;
use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::planned_change::{ComponentInstance, ResourceInstance};
use stackwire_proto::terraform1::stacks::{ChangeType, Deferred, PlanMode, stack_change_progress};
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::{Deferral, Totals, stored_change};

const MAX_LISTED: usize = 100;
/// How many addresses a sentence names.
const MAX_NAMED: usize = 3;

#[derive(Default)]
pub(crate) struct Tally {
    mode: PlanMode,
    components_in_state: HashSet<String>,
    /// By the address of each component instance.
    totals: BTreeMap<String, Totals>,
    deferrals: BTreeMap<String, Reason>,
    incomplete_components: BTreeSet<String>,
    has_other_changes: bool,
    published_changes: u32,
    is_applyable: bool,
    warnings: Vec<(String, String)>,
    /// The sum of a hash of each change, which is the same in any order.
    changes_hash: u64,
    left_out: BTreeSet<String>,
    pub(crate) unchanged: u32,
    pub(crate) unread: u32,
    pub(crate) lists_created: bool,
    created: Vec<String>,
}

impl Tally {
    pub(crate) fn new(state: &State, mode: PlanMode) -> Self {
        let components_in_state = state.components.keys().map(ToString::to_string).collect();
        Self { mode, components_in_state, ..Self::default() }
    }

    pub(crate) fn add(&mut self, event: &Event) {
        match event {
            Event::PlannedChange(change) => {
                change.description.iter().for_each(|description| self.add_change(description))
            }
            Event::Progress(progress) => progress.event.iter().for_each(|event| self.add_progress(event)),
            Event::Diagnostic(diagnostic) => {
                let warning = diagnostic.diagnostic.iter().filter(|it| it.severity() == Severity::Warning);
                self.warnings.extend(warning.map(|it| (it.summary.clone(), it.detail.clone())));
            }
            Event::StoredChange(change) => {
                self.has_other_changes = true;
                self.published_changes += u32::from(change.kind() == stored_change::Kind::PublishedOutput);
            }
            Event::Status(_) | Event::AppliedChange(_) | Event::Graph(_) | Event::Schema(_) | Event::Decision(_) => {}
        }
    }

    fn add_progress(&mut self, event: &stack_change_progress::Event) {
        use stack_change_progress::{Event, Outcome, outcome};
        let is_left_out = |it: &Option<Outcome>| it.as_ref().is_some_and(|it| it.kind() == outcome::Kind::LeftOut);
        match event {
            Event::ExpansionUnknown(it) => _ = self.deferrals.insert(it.addr.clone(), Reason::InstanceCountUnknown),
            Event::ComponentInstanceChanges(it) => {
                self.unchanged += it.unchanged.unsigned_abs();
                self.unread += it.unread.unsigned_abs();
            }
            Event::ComponentOutcome(it) if is_left_out(&it.outcome) => {
                self.left_out.extend(it.addr.iter().map(|addr| addr.component_instance_addr.clone()));
            }
            Event::ResourceOutcome(it) if is_left_out(&it.outcome) => {
                let addresses =
                    it.addr.iter().map(|it| format!("{}.{}", it.component_instance_addr, it.resource_instance_addr));
                self.left_out.extend(addresses);
            }
            _ => {}
        }
    }

    fn add_change(&mut self, description: &Description) {
        match description {
            Description::ResourceInstancePlanned(resource) => self.add_resource(resource),
            Description::ResourceInstanceDeferred(change) => {
                if let Some(ResourceInstance { addr: Some(addr), moved, .. }) = &change.resource_instance {
                    let totals =
                        self.defer(&addr.component_instance_addr, &addr.resource_instance_addr, change.deferred);
                    totals.defer += 1;
                    // An object moves even if its change waits.
                    totals.r#move += u32::from(moved.is_some());
                }
            }
            Description::ActionInvocationPlanned(action) => {
                if let Some(addr) = &action.addr {
                    self.totals_of(&addr.component_instance_addr).action_invocation += 1;
                }
            }
            Description::ActionInvocationDeferred(change) => {
                if let Some(addr) = change.action_invocation.as_ref().and_then(|action| action.addr.as_ref()) {
                    self.defer(&addr.component_instance_addr, &addr.action_invocation_instance_addr, change.deferred);
                }
            }
            Description::ComponentInstancePlanned(component) => self.add_component(component),
            Description::OutputValuePlanned(output) => {
                self.has_other_changes |= output.actions().any(|action| action != ChangeType::Noop);
            }
            Description::PlanApplyable(applyable) => self.is_applyable = *applyable,
            Description::InputVariablePlanned(_) => {}
        }
    }

    fn add_component(&mut self, component: &ComponentInstance) {
        let Some(addr) = component.addr.as_ref().map(|addr| &addr.component_instance_addr) else { return };
        self.totals_of(addr);
        if !component.plan_complete {
            self.incomplete_components.insert(addr.clone());
        } else if self.mode != PlanMode::RefreshOnly {
            let is_leaving =
                component.actions().any(|action| matches!(action, ChangeType::Delete | ChangeType::Forget));
            self.has_other_changes |= is_leaving && self.components_in_state.contains(addr);
        }
    }

    fn add_resource(&mut self, resource: &ResourceInstance) {
        let Some(addr) = &resource.addr else { return };
        if self.lists_created && resource.actions().any(|action| action == ChangeType::Create) {
            self.created.push(format!("{}.{}", addr.component_instance_addr, addr.resource_instance_addr));
        }
        // Accepting drift is all that a refresh does.
        let stores_drift = self.mode == PlanMode::RefreshOnly && resource.previous_run_value.is_some();
        self.has_other_changes |= stores_drift;
        let totals = self.totals_of(&addr.component_instance_addr);
        totals.drift += u32::from(stores_drift);
        let before = *totals;
        totals.import += u32::from(resource.imported.is_some());
        totals.r#move += u32::from(resource.moved.is_some());
        for action in resource.actions() {
            match action {
                ChangeType::Create => totals.add += 1,
                ChangeType::Update => totals.change += 1,
                ChangeType::Delete => totals.remove += 1,
                ChangeType::Forget => totals.forget += 1,
                ChangeType::Noop | ChangeType::Read => {}
            }
        }
        if *totals != before {
            self.changes_hash = self.changes_hash.wrapping_add(hash_of((addr, &resource.actions)));
        }
    }

    fn defer(&mut self, component: &str, within: &str, deferred: Option<Deferred>) -> &mut Totals {
        self.deferrals.insert(format!("{component}.{within}"), deferred.unwrap_or_default().reason());
        self.totals_of(component)
    }

    fn totals_of(&mut self, component: &str) -> &mut Totals {
        self.totals.entry(component.to_owned()).or_default()
    }

    /// Empty unless it [`Self::lists_created`].
    pub(crate) fn created(&self) -> &[String] {
        &self.created
    }

    /// The first addresses, and how many there are.
    pub(crate) fn left_out(&self) -> (Vec<String>, u32) {
        (self.left_out.iter().take(MAX_LISTED).cloned().collect(), self.left_out.len() as u32)
    }

    pub(crate) fn is_applyable(&self) -> bool {
        self.is_applyable
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.deferrals.is_empty() && self.incomplete_components.is_empty()
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.has_other_changes || counts(&self.totals()).total > 0
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals.values().copied().sum()
    }

    /// A digest that is equal for plans that change and defer the same objects.
    pub(crate) fn digest(&self) -> u64 {
        hash_of((self.changes_hash, &self.deferrals, &self.incomplete_components))
    }

    /// Each deferral, and each component that waits as a whole without one of its own.
    fn waiting(&self) -> impl Iterator<Item = (&String, Reason)> {
        let is_explained = |addr: &String| {
            let inside = format!("{addr}.");
            addr.contains("[*]")
                || self.deferrals.range(inside.clone()..).next().is_some_and(|(first, _)| first.starts_with(&inside))
        };
        let components = self.incomplete_components.iter().filter(move |addr| !is_explained(addr));
        self.deferrals
            .iter()
            .map(|(addr, reason)| (addr, *reason))
            .chain(components.map(|addr| (addr, Reason::DeferredPrereq)))
    }

    pub(crate) fn deferrals(&self) -> Vec<Deferral> {
        let deferral =
            |(address, reason): (&String, Reason)| Deferral { address: address.clone(), reason: reason.into() };
        self.waiting().take(MAX_LISTED).map(deferral).collect()
    }

    /// A sentence for each reason.
    pub(crate) fn explain_deferrals(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<Reason, Vec<&str>>::new();
        self.waiting().for_each(|(address, reason)| by_reason.entry(reason).or_default().push(address));
        let sentence = |(reason, addresses): (Reason, Vec<&str>)| {
            let (named, others) = addresses.split_at(addresses.len().min(MAX_NAMED));
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            format!("Deferred because {}: {}{others}.", in_words(reason), named.join(", "))
        };
        by_reason.into_iter().map(sentence).collect()
    }

    pub(crate) fn facts(&self, replans: u32) -> PlanFacts {
        let mode = match self.mode {
            PlanMode::Normal => "normal",
            PlanMode::RefreshOnly => "refresh-only",
            PlanMode::Destroy => "destroy",
        };
        let component_changes = self.totals.iter().map(|(addr, totals)| (addr.clone(), counts(totals))).collect();
        let mut changes = counts(&self.totals());
        changes.total += self.published_changes;
        PlanFacts { mode, changes, component_changes, replans, warnings: self.warnings.clone() }
    }
}

fn counts(totals: &Totals) -> Counts {
    let Totals { add, change, remove, import, r#move, forget, action_invocation, defer: _, drift: _ } = *totals;
    Counts { add, change, import, remove, total: add + change + remove + import + r#move + forget + action_invocation }
}

fn in_words(reason: Reason) -> &'static str {
    match reason {
        Reason::InstanceCountUnknown => "a count or for_each is not known yet",
        Reason::ResourceConfigUnknown => "the provider needs arguments that are not known yet",
        Reason::ProviderConfigUnknown => "the provider's configuration is not known yet",
        Reason::AbsentPrereq => "the provider needs something that does not exist yet",
        Reason::DeferredPrereq | Reason::Invalid => "a dependency is deferred",
    }
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
