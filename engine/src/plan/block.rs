//! Plans all instances of one managed or data block, and publishes its value.

use stackwire_addrs::{InstanceKey, Pattern, ResourceMode};
use stackwire_hcl::value::Value;

use super::{Planner, StoredEntry, all_flags};
use crate::Mode;
use crate::graph::{Flags, for_all};
use crate::module::{ModuleScope, Walk};
use crate::resource::{ResourceContext, gather_existing};
use crate::run::Outcome;

/// What the rest of the module sees of one instance.
pub(super) struct PlannedValue {
    /// Absent if a refresh finds no object.
    pub value: Option<Value>,
    pub flags: Flags,
}

impl Planner {
    pub(super) async fn plan_block(&self, id: usize, flags: Flags) -> Outcome<Flags> {
        let walk = &self.walk;
        let block = &walk.compiled.resources[id];
        let expansions =
            walk.expand_all(block.node, block.module, &block.config.repetition, &block.config.span, flags).await?;
        let stored = self.stored.lock().remove(&block.addr).unwrap_or_default();
        // Removing each from the tree would move its neighbours.
        let mut stored: Vec<_> = stored.into_iter().map(|(addr, entry)| (addr, Some(entry))).collect();
        let places = expansions.iter().enumerate().flat_map(|(module, it)| (0..it.len()).map(move |at| (module, at)));
        let places: Vec<_> = places.collect();
        // The values of a large block take as much memory as its state. A console can ask for any.
        let is_read = walk.compiled.is_read(block.node) || walk.selection.is_some();
        let evaluated = for_all(places.len(), |index| {
            let (module, position) = places[index];
            let scope =
                ModuleScope { each: expansions[module].each(position), ..walk.scope(block.module, module, flags) };
            let addr = block.addr.resource.instance(scope.module_addr().clone(), scope.each.key.clone()).current();
            let entry = stored.binary_search_by(|(it, _)| it.cmp(&addr)).ok().and_then(|at| stored[at].1.take());
            // It is large, and would be copied on each step into the queue.
            Box::pin(async move {
                let is_left_out = self.is_left_out(&addr.instance);
                self.choices.note_instance(&walk.component, &addr.instance, is_left_out);
                if is_left_out {
                    return Box::pin(self.leave_out(Some(block.node), &addr, entry.as_ref())).await;
                }
                let planned = match ResourceContext::declared(walk, block, addr.clone()) {
                    Ok(resource) => {
                        let planned = self.plan_instance(id, &resource, &scope, entry, flags).await;
                        planned.inspect_err(|_| resource.release_statuses())
                    }
                    Err(failed) => Err(failed),
                };
                let PlannedValue { value, flags } = walk.run.end_instance(&walk.component, &addr, planned)?;
                Ok(PlannedValue { value: if is_read { value } else { value.map(|_| Value::DYNAMIC) }, flags })
            })
        })
        .await;
        let evaluated = evaluated.into_iter().collect::<Outcome<Vec<_>>>()?;
        let mut added = evaluated.iter().fold(Flags::empty(), |all, evaluated| {
            let is_planned = walk.selection.is_some() && !evaluated.flags.intersects(Flags::LEFT_OUT);
            all | evaluated.flags
                | Flags::MISSING_OBJECT.when(evaluated.value.is_none())
                | Flags::PLANNED.when(is_planned)
        });

        let orphans: Vec<_> = stored.into_iter().filter_map(|(addr, entry)| Some((addr, entry?))).collect();
        let planned = for_all(orphans.len(), |index| {
            let (addr, entry) = &orphans[index];
            let module = walk.find_instance(block.module, &addr.instance.module);
            // The successor of a deposed object has to exist before that is deleted.
            let flags = if addr.deposed.is_some() { flags | added } else { flags };
            Box::pin(self.plan_orphan(addr, entry, module.map(|module| &expansions[module]), flags))
        })
        .await;
        added |= all_flags(planned)?;

        let absent = Value::unknown(block.schema.block.implied_type().clone());
        let mut evaluated = evaluated.into_iter().map(|evaluated| evaluated.value);
        let values = expansions.iter().map(|expansion| {
            let values: Vec<_> = evaluated.by_ref().take(expansion.len()).collect();
            match &block.config.repetition {
                repetition if !expansion.is_known() => {
                    if repetition.expr().is_some() {
                        Value::DYNAMIC
                    } else {
                        absent.clone()
                    }
                }
                _ if self.mode != Mode::RefreshOnly => expansion.gather(values.into_iter().flatten()),
                repetition => {
                    let existing = expansion.iter().zip(values).filter_map(|(each, value)| Some((each.key, value?)));
                    gather_existing(repetition, existing.collect(), &absent)
                }
            }
        });
        walk.publish(block.node, values.collect());
        Ok(added)
    }

    async fn plan_instance(
        &self,
        id: usize,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
        entry: Option<StoredEntry>,
        flags: Flags,
    ) -> Outcome<PlannedValue> {
        resource.check_provider_meta()?;
        let instance = &resource.addr.instance;
        if instance.key == InstanceKey::Wildcard {
            self.postpone_imports(resource);
            return match self.mode {
                Mode::Normal => Box::pin(self.plan_placeholder(resource, scope)).await,
                Mode::Destroy => Ok(PlannedValue { value: None, flags: Flags::DEFERRED }),
                Mode::RefreshOnly => Ok(PlannedValue { value: None, flags: Flags::empty() }),
            };
        }
        if instance.resource.mode == ResourceMode::Data {
            return Box::pin(self.plan_data(resource, scope, entry.is_some(), flags)).await;
        }
        if entry.is_some() {
            self.expect_no_change(resource);
        }
        match self.mode {
            Mode::RefreshOnly => return Box::pin(self.refresh_managed(resource, scope, entry)).await,
            Mode::Normal => {
                let Walk { run, compiled, component, .. } = &*self.walk;
                run.check(compiled.tree.moves.check_declared(instance))?;
                if !self.has_unknown_keys {
                    run.check(
                        run.session
                            .config
                            .operations
                            .moves
                            .check_declared(|| Pattern::of_instance(component, instance)),
                    )?;
                }
            }
            Mode::Destroy => {}
        }
        self.plan_managed(id, resource, scope, entry, flags).await
    }
}
