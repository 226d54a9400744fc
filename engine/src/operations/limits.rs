//! Limits how many changes with the same key run at once, across components.
//!
//! Invariant: every change acquires its permits in the order of the file, so no two can deadlock.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_config::operations::Limit;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::{self, Bindings, EmptyScope};
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Event, ObjectRef, WaitKind};

use super::Policy;
use crate::run::{Outcome, Run};
use crate::slots::{Permit, Slots};

#[derive(Default)]
pub(crate) struct Limits {
    /// By `limit` block and key.
    queues: Mutex<HashMap<(Span, Value), Arc<Slots>>>,
}

impl Limits {
    /// Waits until the change of `value` may go ahead. It counts against the limits until the result is dropped.
    pub async fn acquire(
        &self,
        run: &Run,
        policy: &Policy,
        object: ObjectRef<'_>,
        value: &Value,
    ) -> Outcome<Vec<Permit>> {
        let mut permits = Vec::new();
        let limits = policy.rules.iter().flat_map(|rule| rule.limits.iter().map(move |limit| (rule, limit)));
        for (rule, limit) in Vec::from_iter(limits) {
            let (key, marks) = limit_key(run, limit, value)?.unknown_as_null().unmark_deep();
            let shown = if marks.is_empty() && !key.is_null() {
                Some(key.as_str().map_or(key.to_string(), Into::into))
            } else {
                None
            };
            let new_queue = || Slots::new(limit.max, WaitKind::Limit);
            let queue = self.queues.lock().entry((limit.span.clone(), key)).or_insert_with(new_queue).clone();
            if queue.is_full() {
                let pattern = rule.glob.glob().glob();
                run.hook(Event::WaitingForLimit { object, pattern, key: shown.as_deref(), max: limit.max });
            }
            permits.push(run.unless_stopped(queue.acquire()).await?);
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
