//! Reads a stream that has no steps and no outcomes: Terraform's, or one in a log or a recording of format 1.
//!
//! This is the only place where a view guesses. It goes by the plan and by the statuses, and makes up no reasons.

use stackwire_proto::terraform1::stacks::stack_change_progress::component_instance_status::Status;

use super::{Action, ComponentId, Expansion, Object, ObjectId, Outcome, OutcomeKind, Round, Stage, Verb};

/// The address of a component or a stack, without its instance keys.
pub(super) fn block_of(address: &str) -> String {
    let mut block = String::new();
    let mut chars = address.chars();
    let mut is_in_key = false;
    let mut is_in_quotes = false;
    while let Some(c) = chars.next() {
        match c {
            '\\' if is_in_quotes => _ = chars.next(),
            '"' => is_in_quotes = !is_in_quotes,
            '[' | ']' if !is_in_quotes => is_in_key = c == '[',
            _ if !is_in_key => block.push(c),
            _ => {}
        }
    }
    block
}

fn outcome(kind: OutcomeKind) -> Option<Outcome> {
    Some(Outcome { kind, ..Outcome::default() })
}

impl Object {
    /// What an APPLYING without a step means.
    pub(super) fn guess_verb(&self, stage: Stage) -> Verb {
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
}

impl Round {
    /// Terraform ends the delete of a deposed object under the address of the current one.
    pub(super) fn guess_ended_object(&self, id: ObjectId) -> ObjectId {
        if self[id].running().is_some() {
            return id;
        }
        let mut running = self.running.iter().map(|&(_, other)| other);
        running.find(|&other| self[other].address == self[id].address).unwrap_or(id)
    }

    /// After the end of one of its operations.
    pub(super) fn guess_change_outcome(&mut self, id: ObjectId) {
        let object = &mut self.objects[id.0];
        let Some(last) = object.operations.last() else { return };
        let is_half_done = object.action == Some(Action::DestroyThenCreate) && last.verb == Verb::Destroy;
        if last.failed {
            object.outcome = outcome(OutcomeKind::Failed).map(Box::new);
        } else if self.stage == Stage::Apply && last.verb.is_step() && !is_half_done {
            object.outcome = outcome(OutcomeKind::Applied).map(Box::new);
        }
    }

    pub(super) fn guess_component_outcome(&mut self, id: ComponentId, status: Status) -> Option<Outcome> {
        // Terraform's only sign of an unknown `for_each` is this placeholder.
        if let Some(address) = self[id].address.strip_suffix("[*]").map(str::to_owned) {
            self.expand(&address, &block_of(&address), Expansion::Unknown(Vec::new()));
        }
        if status == Status::Applied {
            for &object in &self.components[id.0].objects {
                let object = &mut self.objects[object.0];
                if object.has_change() && object.deferred.is_none() && object.outcome.is_none() {
                    object.outcome = outcome(OutcomeKind::Applied).map(Box::new);
                }
            }
        }
        match status {
            Status::Planned => outcome(OutcomeKind::Planned),
            Status::Applied => outcome(OutcomeKind::Applied),
            Status::Errored => outcome(OutcomeKind::Failed),
            Status::Deferred => outcome(OutcomeKind::Deferred),
            Status::Invalid | Status::Pending | Status::Planning | Status::Applying => None,
        }
    }
}
