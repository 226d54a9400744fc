//! Opens, renews and closes ephemeral resources.
//!
//! Invariant: whatever a provider has opened is on the walk's list before anything else can fail, and the walk
//! visits every `Close` node, also after an error or a stop.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use stackwire_addrs::InstanceKey;
use stackwire_addrs::ObjectAddr;
use stackwire_hcl::value::{Marks, PathError, Value};
use stackwire_hooks::{EphemeralStatus, Event, ProviderCall};
use stackwire_providers::object::{check_plan, planned_unread, sensitive_paths};
use stackwire_providers::{Deferrable, Lease, Opened};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::ResourceContext;
use crate::graph::{Flags, for_all};
use crate::module::{ModuleScope, Phase, Walk};
use crate::providers::Process;
use crate::run::Outcome;
use crate::trace;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a provider that always names a time in the past from being asked without pause.
const SHORTEST_RENEWAL: Duration = Duration::from_millis(50);

pub(crate) struct OpenLease {
    held: Arc<LeaseState>,
    renewing: JoinHandle<()>,
}

struct LeaseState {
    addr: ObjectAddr,
    /// Only the process that opened a lease knows it.
    process: Arc<Process>,
    latest: Mutex<Lease>,
    closing: CancellationToken,
    renewal_failed: CancellationToken,
}

impl ResourceContext<'_> {
    fn ephemeral_status(&self, status: EphemeralStatus) {
        let mut waited_for = None;
        match status {
            EphemeralStatus::Opening => waited_for = trace::waited_for(),
            EphemeralStatus::Open => trace::end_operation(),
            _ => {}
        }
        self.walk.run.hook(Event::Ephemeral { object: self.object_ref(), status, waited_for: waited_for.as_ref() });
    }

    fn end_ephemeral_status<T>(&self, success: EphemeralStatus, outcome: Outcome<T>) -> Outcome<T> {
        self.ephemeral_status(if outcome.is_ok() { success } else { EphemeralStatus::Errored });
        outcome
    }
}

pub(crate) async fn open(walk: &Arc<Walk>, id: usize, flags: Flags) -> Outcome<Flags> {
    let block = &walk.compiled.resources[id];
    let expansions =
        walk.expand_all(block.node, block.module, &block.config.repetition, &block.config.span, flags).await?;
    let mut values = Vec::new();
    let mut added = Flags::empty();
    for (scope, expansion) in walk.scopes(block.module, flags).zip(expansions) {
        let is_left_out = |key: &InstanceKey| {
            let instance = || block.addr.resource.instance(scope.module_addr().clone(), key.clone());
            let selection = walk.selection.as_ref().filter(|it| it.leaves_out(&walk.compiled, &instance()));
            selection.inspect(|it| it.note_lack(block.node, scope.module_addr())).is_some()
        };
        if !expansion.is_known() {
            added |= Flags::DEFERRED.when(!is_left_out(&InstanceKey::Wildcard));
            values.push(Value::DYNAMIC.with_marks(Marks::EPHEMERAL));
            continue;
        }
        let opened = for_all(expansion.len(), |position| {
            let scope = scope.with_each(expansion.each(position));
            let addr = block.addr.resource.instance(scope.module_addr().clone(), scope.each.key.clone()).current();
            let is_left_out = is_left_out(&scope.each.key);
            async move {
                if is_left_out {
                    return Ok((Value::DYNAMIC, Flags::empty()));
                }
                walk.run.end_instance(&walk.component, &addr, open_one(scope, id, addr.clone(), flags).await)
            }
        })
        .await;
        let opened = opened.into_iter().collect::<Outcome<Vec<_>>>()?;
        opened.iter().for_each(|(_, flags)| added |= *flags);
        values.push(expansion.gather(opened.into_iter().map(|(value, _)| value.with_marks(Marks::EPHEMERAL))));
    }
    walk.publish(block.node, values);
    Ok(added)
}

async fn open_one(scope: ModuleScope, id: usize, addr: ObjectAddr, flags: Flags) -> Outcome<(Value, Flags)> {
    let walk = &scope.walk;
    let block = &walk.compiled.resources[id];
    let resource = ResourceContext::declared(walk, block, addr)?;
    resource.preconditions(&scope).await?;
    let config = resource.configure(&scope).await?;
    let marked = |value: &Value| value.mark_paths(&config.sensitive, Marks::SENSITIVE);
    if !config.value.is_wholly_known() || flags.intersects(Flags::DEFERRED) || scope.tolerant {
        return Ok((marked(&planned_unread(resource.schema_block(), &config.value)), Flags::empty()));
    }
    let _permit = walk.permit().await?;
    let call = resource.connect().await?;
    resource.validate(&call, &config).await?;
    resource.ephemeral_status(EphemeralStatus::Opening);
    let reply = resource.watch(ProviderCall::Open, call.open_ephemeral(resource.type_name(), &config.value)).await;
    let opened = resource.answer(reply).and_then(|Deferrable { value: Opened { value, lease }, deferred }| {
        if deferred.is_some() {
            let detail = "The provider deferred opening it, although it had not done so when planning.";
            return if walk.phase == Phase::Apply {
                Err(resource.fail("Unexpected deferral", detail))
            } else {
                Ok(None)
            };
        }
        hold(walk, id, &resource, call.process(), lease);
        let problems = match value.is_null() {
            true => vec![PathError::new("the result is null, or does not fit the schema")],
            false if !value.is_wholly_known() => vec![PathError::new("the result is not wholly known")],
            // The empty path hides every value.
            false => check_plan(
                resource.schema_block(),
                &resource.schema_block().null_value(),
                &config.value,
                &value,
                &[Default::default()],
            ),
        };
        resource
            .fail_on_protocol_violation("Provider opened an invalid ephemeral resource", problems)
            .map(|()| Some(value))
    });
    let success = if matches!(opened, Ok(None)) { EphemeralStatus::Closed } else { EphemeralStatus::Open };
    let Some(value) = resource.end_ephemeral_status(success, opened)? else {
        return Ok((marked(&planned_unread(resource.schema_block(), &config.value)), Flags::DEFERRED));
    };
    // The rest, such as a region, counts as a secret only once an expression has used it.
    walk.run.noted(value.mark_paths(&sensitive_paths(resource.schema_block(), &value), Marks::EPHEMERAL));
    let value = marked(&value);
    resource.postconditions(&scope, &value.clone().with_marks(Marks::EPHEMERAL)).await?;
    Ok((value, Flags::empty()))
}

fn hold(walk: &Arc<Walk>, id: usize, resource: &ResourceContext<'_>, process: &Arc<Process>, lease: Lease) {
    let held = Arc::new(LeaseState {
        addr: resource.addr.clone(),
        process: process.clone(),
        latest: Mutex::new(lease),
        closing: CancellationToken::new(),
        renewal_failed: CancellationToken::new(),
    });
    // A task of its own and no permit, so that nothing the walk waits for can delay a renewal.
    let walk_of_task = walk.clone();
    let held_by_task = held.clone();
    let renewing = tokio::spawn(async move {
        if trace::about(None, keep_renewed(&walk_of_task, id, &held_by_task)).await.is_err() {
            held_by_task.renewal_failed.cancel();
        }
    });
    walk.leases.lock().entry(id).or_default().push(OpenLease { held, renewing });
}

async fn keep_renewed(walk: &Walk, id: usize, held: &LeaseState) -> Outcome {
    let resource = ResourceContext::declared(walk, &walk.compiled.resources[id], held.addr.clone())?;
    loop {
        let Lease { private, renew_at: Some(due) } = held.latest.lock().clone() else { return Ok(()) };
        let wait = due.duration_since(SystemTime::now()).unwrap_or_default().max(SHORTEST_RENEWAL);
        if held.closing.run_until_cancelled(sleep(wait)).await.is_none() {
            return Ok(());
        }
        resource.ephemeral_status(EphemeralStatus::Renewing);
        let reply = held.process.provider.renew_ephemeral(resource.type_name(), &private).await;
        *held.latest.lock() = resource.end_ephemeral_status(EphemeralStatus::Renewed, resource.answer(reply))?;
    }
}

/// Whether an instance of the block could not be renewed.
pub(crate) fn has_failed_renewal(walk: &Walk, id: usize) -> bool {
    walk.leases
        .lock()
        .get(&id)
        .is_some_and(|leases| leases.iter().any(|lease| lease.held.renewal_failed.is_cancelled()))
}

pub(crate) async fn close(walk: &Walk, id: usize) -> Outcome {
    let leases = walk.leases.lock().remove(&id).unwrap_or_default();
    let closing = leases.into_iter().map(|lease| trace::about(None, close_one(walk, id, lease)));
    futures::future::join_all(closing).await.into_iter().collect()
}

async fn close_one(walk: &Walk, id: usize, OpenLease { held, mut renewing }: OpenLease) -> Outcome {
    let resource = ResourceContext::declared(walk, &walk.compiled.resources[id], held.addr.clone())?;
    held.closing.cancel();
    // A renewal under way may change the private data, so it gets a chance to finish.
    if timeout(CLOSE_TIMEOUT, &mut renewing).await.is_err() {
        renewing.abort();
    }
    resource.ephemeral_status(EphemeralStatus::Closing);
    let private = held.latest.lock().private.clone();
    let closed =
        match timeout(CLOSE_TIMEOUT, held.process.provider.close_ephemeral(resource.type_name(), &private)).await {
            Ok(diagnostics) => resource.check(diagnostics),
            Err(_) => {
                let detail =
                    "The provider has not answered for 10 seconds and is no longer awaited, so it may still be open.";
                Err(resource.fail("Ephemeral resource was not closed in time", detail))
            }
        };
    resource.end_ephemeral_status(EphemeralStatus::Closed, closed)?;
    if held.renewal_failed.is_cancelled() { Err(crate::run::Failed) } else { Ok(()) }
}
