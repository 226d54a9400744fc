//! Limits how many changes with the same key run at once, across components and across runs.
//!
//! Invariant: every change of every run acquires its permits in one order, so no two can deadlock.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_config::operations::Limit;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::{self, Bindings, EmptyScope};
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Event, ObjectRef, WaitKind};

use super::Policy;
use crate::run::{Outcome, Run};
use crate::slots::{Permit, Slots};

/// The changes that count against one `limit` with one key. It is named alike in all runs, whatever else their files say.
pub struct Line<'a> {
    /// The label of the `operations` block.
    pub pattern: &'a str,
    /// Which of the limits with that label it is.
    pub position: usize,
    /// It may be a secret.
    pub key: &'a Value,
    pub max: usize,
}

/// Counts against a limit until it is dropped.
pub type Turn = Box<dyn Send + Sync>;

/// Shares limits with the stack's other runs.
#[async_trait]
pub trait Turns: Send + Sync {
    /// Calls `on_wait` if others come first. Dropping the future leaves the line.
    async fn take(&self, line: Line<'_>, on_wait: &(dyn Fn() + Sync)) -> Result<Turn, String>;
}

#[derive(Default)]
pub(crate) struct Limits {
    /// By `limit` block and key.
    queues: Mutex<HashMap<(Span, Value), Arc<Slots>>>,
}

pub(crate) struct LimitPermit {
    _turn: Option<Turn>,
    _permit: Permit,
}

impl Limits {
    /// Waits until the change of `value` may go ahead. It counts against the limits until the result is dropped.
    pub async fn acquire(
        &self,
        run: &Run,
        policy: &Policy,
        object: ObjectRef<'_>,
        value: &Value,
    ) -> Outcome<Vec<LimitPermit>> {
        let mut limits = Vec::new();
        for rule in &policy.rules {
            limits.extend(rule.limits.iter().map(|limit| (rule.glob.glob().glob(), limit)));
        }
        limits.sort_by_key(|&(pattern, _)| pattern);
        let mut permits = Vec::new();
        for (index, &(pattern, limit)) in limits.iter().enumerate() {
            let (key, marks) = limit_key(run, limit, value)?.unknown_as_null().unmark_deep();
            let shown = if marks.is_empty() && !key.is_null() {
                Some(key.as_str().map_or(key.to_string(), Into::into))
            } else {
                None
            };
            let say = || run.hook(Event::WaitingForLimit { object, pattern, key: shown.as_deref(), max: limit.max });
            let new_queue = || Slots::new(limit.max, WaitKind::Limit);
            let queue = self.queues.lock().entry((limit.span.clone(), key.clone())).or_insert_with(new_queue).clone();
            let waits_here = queue.is_full();
            if waits_here {
                say();
            }
            let _permit = run.unless_stopped(queue.acquire()).await?;
            let mut _turn = None;
            if let Some(turns) = &run.session.turns {
                let position = index - limits.partition_point(|&(other, _)| other < pattern);
                let line = Line { pattern, position, key: &key, max: limit.max };
                let taken = run.unless_stopped(turns.take(line, if waits_here { &|| {} } else { &say })).await?;
                let failure =
                    |why| Diagnostic::error("Cannot wait for a limit", format!("The change has not begun: {why}."));
                _turn = Some(taken.map_err(|why| run.fail(failure(why).at(&limit.span)))?);
            }
            permits.push(LimitPermit { _turn, _permit });
        }
        Ok(permits)
    }
}

pub(crate) fn limit_key(run: &Run, limit: &Limit, object: &Value) -> Outcome<Value> {
    let Some(key) = &limit.key else { return Ok(Value::NULL) };
    let mut diagnostics = Diagnostics::new();
    let scope = Bindings { parent: &EmptyScope(&run.environment), names: &[("self".into(), object.clone())] };
    let key = eval::evaluate(key, &scope, &mut diagnostics);
    run.check(diagnostics).map(|()| key)
}
