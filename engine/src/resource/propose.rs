//! Asks a provider what a change would do, and decides which action that is.

use bytes::Bytes;
use stackwire_hcl::value::{Marks, Path, PathError, Value};
use stackwire_hooks::{Action, DeferredReason, ProviderCall};
use stackwire_providers::object::{
    check_plan, check_shape, check_write_only_is_null, ignore_all_changes, ignore_changes, proposed_new,
    replacing_paths,
};
use stackwire_providers::{self as providers, Deferrable, PlanRequest, Planned};

use super::{Configured, ResourceContext};
use crate::module::Ignored;
use crate::providers::{Call, deferred_reason};
use crate::run::Outcome;
use crate::{ActionReason, Object};

const INVALID_PLAN: &str = "Provider produced an invalid plan";

pub(crate) struct Proposal {
    pub action: Action,
    pub reason: Option<ActionReason>,
    /// As the provider planned it, to be handed back at apply.
    pub planned: providers::Object,
    /// The planned value with its marks.
    pub after: Value,
    /// The paths that the configuration makes sensitive.
    pub sensitive: Vec<Path>,
    pub replace_paths: Vec<Path>,
    pub deferred: Option<DeferredReason>,
}

impl ResourceContext<'_> {
    /// `forced` is the reason to force a replacement of `prior`. `planned_private` is that of the plan which this repeats, if any.
    pub async fn propose(
        &self,
        call: &Call,
        config: &Configured,
        prior: Option<&Object>,
        forced: Option<ActionReason>,
        planned_private: &[u8],
    ) -> Outcome<Proposal> {
        let usable = prior.filter(|prior| !prior.meta.tainted);
        let before = usable.map_or_else(|| providers::Object::new(self.schema_block().null_value()), Object::unmarked);
        let mut config_used = usable.and_then(|prior| self.apply_ignore_changes(config, prior));
        let Deferrable { value: mut planned, mut deferred } =
            self.ask_to_plan(call, config_used.as_ref().unwrap_or(config), &before, planned_private, false).await?;
        let mut replace_paths = Vec::new();
        if usable.is_some() {
            match replacing_paths(self.schema_block(), &before.value, &planned.object.value, &planned.requires_replace)
            {
                Ok(paths) => replace_paths = paths,
                Err(problem) => self.fail_on_protocol_violation(INVALID_PLAN, vec![problem])?,
            }
        }
        let reason = match prior {
            _ if forced == Some(ActionReason::ReplaceByTriggers) => forced,
            Some(_) if forced.is_some() => forced,
            Some(prior) if prior.meta.tainted => Some(ActionReason::ReplaceBecauseTainted),
            _ if !replace_paths.is_empty() => Some(ActionReason::ReplaceBecauseCannotUpdate),
            _ => None,
        };
        if reason.is_some() && usable.is_some() {
            let nothing = providers::Object {
                value: self.schema_block().null_value(),
                private: planned.object.private,
                identity: None,
            };
            let again = Box::pin(self.ask_to_plan(call, config, &nothing, planned_private, true)).await?;
            planned = again.value;
            deferred = deferred.or(again.deferred);
            config_used = None;
        }
        let config = config_used.as_ref().unwrap_or(config);
        let mut after = config.mark(self.schema_block(), &planned.object.value);
        let action = match prior {
            None => Action::Create,
            Some(_) if reason.is_some() && self.forgets() => Action::CreateThenForget,
            Some(_) if reason.is_some() && self.block.is_some_and(|it| it.create_before_destroy) => {
                Action::CreateThenDelete
            }
            Some(_) if reason.is_some() => Action::DeleteThenCreate,
            Some(prior) if planned.object.value == before.value && has_same_marks(&prior.value, &after) => {
                after = prior.value.clone();
                Action::NoOp
            }
            Some(_) => Action::Update,
        };
        Ok(Proposal {
            action,
            reason,
            sensitive: config.sensitive.clone(),
            planned: planned.object,
            after,
            replace_paths,
            deferred: deferred.map(deferred_reason),
        })
    }

    /// Whether its block says `destroy = false`.
    pub fn forgets(&self) -> bool {
        self.block.is_some_and(|block| block.config.lifecycle.forgets)
    }

    /// The configuration with the prior value, and its sensitivity, wherever changes are ignored.
    fn apply_ignore_changes(&self, config: &Configured, prior: &Object) -> Option<Configured> {
        let marked = || config.mark(self.schema_block(), &config.value);
        let kept = match &self.block?.ignored {
            Ignored::Paths(paths) if paths.is_empty() => return None,
            Ignored::Paths(paths) => ignore_changes(&prior.value, &marked(), paths),
            Ignored::All => ignore_all_changes(self.schema_block(), &prior.value, &marked()),
        };
        let (value, sensitive, _) = kept.unmark_with_paths();
        Some(Configured { value, sensitive })
    }

    /// `repeat` marks the second plan call of a replacement. Its warnings repeat the first call's, and are dropped.
    async fn ask_to_plan(
        &self,
        call: &Call,
        config: &Configured,
        prior: &providers::Object,
        planned_private: &[u8],
        repeat: bool,
    ) -> Outcome<Deferrable<Planned>> {
        let schema_block = self.schema_block();
        let ignored = if prior.value.is_null() { None } else { self.block.map(|block| &block.ignored) };
        let proposed = proposed_new(schema_block, &prior.value, &config.value);
        let request = PlanRequest {
            type_name: self.type_name(),
            prior,
            proposed: &proposed,
            config: &config.value,
            meta: self.provider_meta(),
            planned_private,
        };
        let mut reply = self.watch(ProviderCall::Plan, call.plan(request)).await;
        if repeat && reply.result.is_some() {
            reply.diagnostics.clear();
        }
        let mut answer = self.answer(reply)?;
        let planned = &mut answer.value.object.value;
        if planned.is_null() && answer.deferred.is_some() {
            *planned = proposed;
        }
        let mut problems: Vec<_> = check_shape(schema_block, planned).err().into_iter().collect();
        if planned.is_null() {
            problems.push(PathError::new("it planned no object"));
        }
        if answer.value.legacy_type_system {
            // The old SDK may change what it was told to leave alone.
            match ignored {
                None => {}
                Some(Ignored::All) => *planned = prior.value.clone(),
                Some(Ignored::Paths(paths)) => *planned = ignore_changes(&prior.value, planned, paths),
            }
        } else if answer.deferred.is_none() && problems.is_empty() {
            problems = check_plan(schema_block, &prior.value, &config.value, planned, &config.sensitive);
        }
        if answer.deferred.is_some() {
            *planned = providers::object::null_write_only(schema_block, planned);
        }
        problems.extend(check_write_only_is_null(schema_block, planned));
        self.fail_on_protocol_violation(INVALID_PLAN, problems).map(|()| answer)
    }

    /// The private data to delete the object with, and why the provider deferred the delete, if it did.
    pub async fn propose_delete(&self, call: &Call, object: &Object) -> Outcome<(Bytes, Option<DeferredReason>)> {
        let prior = object.unmarked();
        let null = self.schema_block().null_value();
        let request = PlanRequest {
            type_name: self.type_name(),
            prior: &prior,
            proposed: &null,
            config: &null,
            meta: self.provider_meta(),
            planned_private: &[],
        };
        let Deferrable { value: planned, deferred } =
            self.answer(self.watch(ProviderCall::Plan, call.plan(request)).await)?;
        if deferred.is_none() && !planned.object.value.is_null() {
            self.fail_on_protocol_violation(
                INVALID_PLAN,
                vec![PathError::new("it planned to keep an object that is to be deleted")],
            )?;
        }
        Ok((planned.object.private, deferred.map(deferred_reason)))
    }
}

fn has_same_marks(one: &Value, other: &Value) -> bool {
    one.marked_paths(Marks::SENSITIVE) == other.marked_paths(Marks::SENSITIVE)
}
