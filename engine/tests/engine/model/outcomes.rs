//! What has to hold of a stream: each change has one outcome, and those say what happened in the cloud and the state.

use std::collections::BTreeMap;

use stackwire_engine::{Plan, PlannedObject, State};
use stackwire_hooks::{ChangeCounts, ChangeOutcome, Step};

use super::invariants::{Verdict, ensure};
use crate::stream::{Ending, Stream};

pub fn of_plan(stream: &Stream, has_succeeded: bool) -> Verdict {
    for addr in stream.announced.iter().filter_map(|addr| addr.parse().ok()) {
        ensure(stream.components.contains_key(&addr), || format!("{addr} is announced, and has no outcome"))?;
    }
    for (addr, outcomes) in &stream.components {
        // The unknown keys of a block that is left out are not announced.
        let is_left_out = outcomes[..] == [ChangeOutcome::LeftOut];
        ensure(is_left_out || stream.announced.contains(&addr.to_string()), || format!("{addr} is not announced"))?;
        let is_fine = is_left_out || matches!(outcomes[..], [ChangeOutcome::Planned | ChangeOutcome::Deferred(_)]);
        ensure(outcomes.len() == 1 && (is_fine || !has_succeeded), || {
            format!("the plan of {addr} ends as {outcomes:?}")
        })?;
    }
    Ok(())
}

/// An apply that has ended.
pub struct Applied<'a> {
    pub plan: &'a Plan,
    /// The sum of the plan's roll-ups.
    pub planned: ChangeCounts,
    pub stream: &'a Stream,
    pub before: &'a State,
    pub after: &'a State,
    /// Such as `create NAME-1`.
    pub cloud_log: &'a [String],
    pub has_succeeded: bool,
    pub was_stopped: bool,
}

pub fn planned_totals(stream: &Stream) -> ChangeCounts {
    let mut all = ChangeCounts::default();
    for it in stream.roll_ups.values() {
        all = ChangeCounts {
            add: all.add + it.add,
            change: all.change + it.change,
            import: all.import + it.import,
            remove: all.remove + it.remove,
            defer: all.defer + it.defer,
            moved: all.moved + it.moved,
            forget: all.forget + it.forget,
            drift: all.drift + it.drift,
            ..ChangeCounts::default()
        };
    }
    all
}

/// After a graceful stop, no object has been destroyed without being created again, and no call was interrupted.
pub fn nothing_was_cut_off(stream: &Stream) -> Verdict {
    let is_cut_off = |it: &Ending| {
        it.outcome == ChangeOutcome::Cancelled
            && (it.done.contains(&Step::Delete) || it.left_tainted && it.done.iter().any(|step| *step != Step::Move))
    };
    let cut_off = stream.changes.iter().find(|(_, endings)| endings.iter().any(is_cut_off));
    ensure(cut_off.is_none(), || format!("a graceful stop has cut off {cut_off:?}"))
}

impl Applied<'_> {
    pub fn check(&self) -> Verdict {
        for addr in self.plan.components.keys().chain(&self.plan.dropped_components) {
            let outcomes = self.stream.components.get(addr).map_or(&[][..], Vec::as_slice);
            ensure(outcomes.len() == 1, || format!("{addr} has the outcomes {outcomes:?}"))?;
            self.check_reason(&outcomes[0]).map_err(|problem| format!("{addr} {problem}"))?;
        }
        let mut expected = 0;
        for object in self.plan.components.values().flat_map(|component| &component.objects) {
            let endings = self.stream.changes.get(&(object.component.clone(), object.addr.clone()));
            let is_planned = object.steps().next().is_some() || object.change.iter().any(|it| it.deferred.is_some());
            let verdict = match (endings.map_or(&[][..], Vec::as_slice), is_planned) {
                ([], false) => continue,
                ([ending], true) => self.check_change(object, ending),
                (endings, _) => Err(format!("has the outcomes {endings:?}")),
            };
            verdict.map_err(|problem| format!("{}.{} {problem}: {endings:?}", object.component, object.addr))?;
            expected += 1;
        }
        ensure(self.stream.changes.len() == expected, || "something that was not planned has an outcome".into())?;
        self.check_totals()
    }

    fn check_reason(&self, outcome: &ChangeOutcome) -> Verdict {
        match outcome {
            ChangeOutcome::Applied | ChangeOutcome::Deferred(_) => Ok(()),
            ChangeOutcome::LeftOut => ensure(!self.plan.targeting.is_everything(), || "is left out".into()),
            _ if self.has_succeeded => Err(format!("ends as {outcome:?} in an apply that succeeded")),
            ChangeOutcome::Cancelled => ensure(self.was_stopped, || "is cancelled, and nothing was stopped".into()),
            ChangeOutcome::Skipped(blocker) => {
                let is_bad = |it: &ChangeOutcome| *it != ChangeOutcome::Applied;
                let is_true = match &**blocker {
                    stackwire_addrs::Address::Component(addr) => self.stream.components[addr].iter().all(is_bad),
                    stackwire_addrs::Address::Object(component, object) => {
                        let endings = &self.stream.changes[&(component.clone(), object.clone())];
                        endings.iter().all(|it| matches!(it.outcome, ChangeOutcome::Failed | ChangeOutcome::Unknown))
                    }
                    _ => true,
                };
                ensure(is_true, || format!("is blocked by {blocker}, which has not failed"))
            }
            _ => Ok(()),
        }
    }

    fn check_change(&self, object: &PlannedObject, ending: &Ending) -> Verdict {
        self.check_reason(&ending.outcome)?;
        let steps =
            self.stream.steps.get(&(object.component.clone(), object.addr.clone())).cloned().unwrap_or_default();
        ensure(steps == ending.done, || format!("has had the steps {steps:?}"))?;
        let did = |step| steps.contains(&step) || (step == Step::Delete && steps.contains(&Step::Forget));
        if ending.outcome == ChangeOutcome::Applied {
            ensure(object.steps().all(did), || "is applied with a step missing".into())?;
        }
        // Where the store is gone, it lacks even what the plan has found.
        let is_found_gone = object.stored && object.prior.is_none() && self.was_stopped && !did(Step::Create);
        if is_found_gone
            || object.steps().any(|step| matches!(step, Step::Move | Step::Import | Step::Refresh) && !did(step))
        {
            return Ok(());
        }
        let stored = |addr| self.after.components.get(&object.component).and_then(|it| it.objects.get(addr));
        let deposed = ending.left_deposed.map(|key| object.addr.instance.deposed(key));
        ensure(deposed.as_ref().is_none_or(|addr| stored(addr).is_some()), || "is not left deposed".into())?;
        let now = stored(&object.addr);
        ensure(ending.left_tainted == now.is_some_and(|it| it.meta.tainted && object.addr.deposed.is_none()), || {
            "is otherwise tainted than it says".into()
        })?;
        if did(Step::Create) {
            ensure(now.is_some(), || "is created, and not in the state".into())
        } else if did(Step::Delete) {
            ensure(now.is_none(), || "is deleted, and still in the state".into())
        } else {
            let is_replaced = did(Step::Depose) && !did(Step::Restore);
            ensure(object.prior.is_none() || now.is_some() != is_replaced, || {
                "has left the state without a step".into()
            })
        }
    }

    fn check_totals(&self) -> Verdict {
        let totals = self.stream.totals();
        let endings = || self.stream.changes.values().flatten();
        let count = |kind: &ChangeOutcome| endings().filter(|it| it.outcome == *kind).count() as u32;
        let mut made = BTreeMap::<_, u32>::new();
        self.cloud_log
            .iter()
            .for_each(|line| *made.entry(line.split(' ').next().unwrap_or_default()).or_default() += 1);
        // A call that failed, or whose answer was lost, may have changed the cloud all the same.
        let in_doubt = count(&ChangeOutcome::Unknown) + count(&ChangeOutcome::Failed);
        for (verb, counted, slack) in
            [("create", totals.add, count(&ChangeOutcome::Unknown)), ("delete", totals.remove, in_doubt)]
        {
            let made = made.get(verb).copied().unwrap_or_default();
            ensure((counted..=counted + slack).contains(&made), || {
                format!("{counted} are counted for {made} times {verb}")
            })?;
        }
        // An update that turns out to change nothing still counts.
        let updates = made.get("update").copied().unwrap_or_default();
        ensure(updates <= totals.change + in_doubt, || format!("{} are counted for {updates} updates", totals.change))?;

        let stored = |state: &State| crate::store::objects(state).count() as u32;
        let all = || self.plan.components.values().flat_map(|component| &component.objects);
        if !all().any(|object| object.stored && object.prior.is_none()) {
            let expected = stored(self.before) + totals.add + totals.import - totals.remove - totals.forget;
            ensure(stored(self.after) == expected, || {
                format!("{totals:?} do not lead to {} objects", stored(self.after))
            })?;
        }
        let is_whole =
            self.has_succeeded && self.stream.components.values().all(|it| it[..] == [ChangeOutcome::Applied]);
        ensure(!is_whole || totals == self.planned, || format!("{totals:?} are applied of {:?}", self.planned))
    }
}
