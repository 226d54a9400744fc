//! Reads a component instance's stored objects before their turn in the plan comes.
//!
//! A read needs only the stored object and a configured provider, so it need not wait for what the object depends on.
//!
//! Invariant: nothing is reported here. An answer counts when the plan takes it, as if the call had been made then.
//! Invariant: the plan never waits for a read that has not begun.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr, ResourceMode};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::State;
use crate::module::{Compiled, Providers};
use crate::resource::{EarlyRead, upgrade};
use crate::run::Run;

/// How many bytes of stored objects a plan reads ahead of their turn. Each object counts as at least the second.
const MAX_BYTES_AHEAD: usize = 64 << 20;
const LEAST_BYTES: usize = 8 << 10;

/// What the component instances of a plan share.
#[derive(Clone)]
pub(crate) struct Reader {
    run: Arc<Run>,
    state: Arc<State>,
    memory: Arc<Semaphore>,
}

/// Dropping it abandons the reads that the plan has not taken.
pub(crate) struct ReadAhead {
    reads: Arc<Reads>,
    _task: AbortOnDropHandle<()>,
}

struct Reads {
    component: ComponentInstanceAddr,
    compiled: Arc<Compiled>,
    providers: Providers,
    /// Each with its block, the next one last.
    queue: Mutex<Vec<(ObjectAddr, usize)>>,
    /// Those that the plan has not come to, with their answers once they have begun.
    untaken: Mutex<HashMap<ObjectAddr, Option<EarlyRead>>>,
}

impl Reader {
    pub fn new(run: &Arc<Run>, state: &Arc<State>) -> Self {
        Reader { run: run.clone(), state: state.clone(), memory: Arc::new(Semaphore::new(MAX_BYTES_AHEAD)) }
    }

    /// Nothing if the instance has no object that it would take a plugin to read.
    pub fn start(
        &self,
        component: &ComponentInstanceAddr,
        compiled: &Arc<Compiled>,
        providers: &Providers,
    ) -> Option<ReadAhead> {
        let stored = self.state.components.get(component).filter(|_| providers.values().any(|it| it.is_plugin()))?;
        let mut by_block = vec![Vec::new(); compiled.resources.len()];
        for (addr, object) in stored.objects.iter().filter(|(it, _)| it.instance.resource.mode == ResourceMode::Managed)
        {
            let Some(&id) = compiled.by_addr.get(&addr.instance.config()) else { continue };
            let block = &compiled.resources[id];
            // An object that is only forgotten is not read.
            if block.slot.provider == object.meta.provider.provider
                && providers.get(&block.slot).is_some_and(|it| it.is_plugin())
                && !block.config.lifecycle.forgets
            {
                by_block[id].push((addr.clone(), id));
            }
        }
        let queue: Vec<_> =
            compiled.first_to_last.iter().flat_map(|&id| std::mem::take(&mut by_block[id])).rev().collect();
        let workers = Some(queue.len().min(self.run.session.parallelism.get())).filter(|count| *count > 0)?;
        let reads = Arc::new(Reads {
            component: component.clone(),
            compiled: compiled.clone(),
            providers: providers.clone(),
            untaken: Mutex::new(queue.iter().map(|(addr, _)| (addr.clone(), None)).collect()),
            queue: Mutex::new(queue),
        });
        let (this, shared) = (self.clone(), reads.clone());
        let work = async move { _ = join_all((0..workers).map(|_| this.work(&shared))).await };
        Some(ReadAhead { reads, _task: AbortOnDropHandle::new(tokio::spawn(work.in_current_span())) })
    }

    /// Ends early if the run stops or a provider cannot be configured. The plan then finds that out for itself.
    async fn work(&self, reads: &Reads) -> Option<()> {
        let permits = self.run.permits_of(&reads.component);
        loop {
            let (addr, id) = reads.queue.lock().pop()?;
            if !reads.untaken.lock().contains_key(&addr) {
                continue;
            }
            let (block, stored) =
                (&reads.compiled.resources[id], &self.state.components[&reads.component].objects[&addr]);
            let bytes = stored.json.len().clamp(LEAST_BYTES, MAX_BYTES_AHEAD);
            let _memory = self.memory.clone().acquire_many_owned(bytes as u32).await.ok()?;
            let _permit = permits.acquire().await;
            self.run.proceed().ok()?;
            let ((send_upgraded, upgraded), (send_read, read)) = (oneshot::channel(), oneshot::channel());
            match reads.untaken.lock().get_mut(&addr) {
                Some(answers) => *answers = Some(EarlyRead { upgraded, read, _memory }),
                None => continue,
            }
            let call = reads.providers[&block.slot].connect_quietly(&self.run).await.ok()?;
            let type_name = &addr.instance.resource.type_name;
            let reply = upgrade(&call, type_name, &block.schema, stored).await;
            let current = reply.result.clone().filter(|it| it.value.is_wholly_known() && !it.value.is_null());
            if send_upgraded.send(reply).is_ok()
                && let Some(current) = current.filter(|_| self.run.proceed().is_ok())
            {
                let _ = send_read.send(call.read(type_name, &current, block.meta.as_ref()).await);
            }
        }
    }
}

impl ReadAhead {
    /// Whether it has asked the same providers in the same way as the plan would.
    pub fn fits(&self, compiled: &Arc<Compiled>, providers: &Providers) -> bool {
        let is_same = |(slot, own)| providers.get(slot).is_some_and(|other| Arc::ptr_eq(own, other));
        Arc::ptr_eq(&self.reads.compiled, compiled) && self.reads.providers.iter().all(is_same)
    }

    /// Nothing if the read has not begun. It then never will.
    pub fn take(&self, addr: &ObjectAddr) -> Option<EarlyRead> {
        self.reads.untaken.lock().remove(addr)?
    }
}
