//! Knows, for whichever piece of work is running, what it is about, what it waited for and what has blocked it.
//!
//! A trace follows the structure of the work, as a `tracing` span does. Each node of a walk, item of a `for_all` and
//! spawned task runs in a branch of its parent's trace, and hands what it has learnt to whatever waits for it.
//!
//! Invariant: a trace only informs. Nothing in it decides what is planned or applied.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::FutureExt;
use stackwire_addrs::Address;
use stackwire_hooks::{Wait, WaitKind};

tokio::task_local! {
    static CURRENT: RefCell<Trace>;
}

/// Numbers the ends of operations, which says which of two came later.
static ENDED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Default)]
pub(crate) struct Trace {
    subject: Option<Arc<Address>>,
    /// The subject, once a status has said that an operation of it begins.
    begun: Option<Arc<Address>>,
    /// Of all the operations that this work came after, the one that ended last.
    latest: Option<(u64, Wait)>,
    blocker: Option<Arc<Address>>,
    has_error: bool,
}

fn with<T: Default>(visit: impl FnOnce(&mut Trace) -> T) -> T {
    CURRENT.try_with(|current| visit(&mut current.borrow_mut())).unwrap_or_default()
}

impl Trace {
    /// For work that starts from the current work.
    pub fn branch() -> Trace {
        with(|current| Trace { subject: current.subject.clone(), latest: current.latest.clone(), ..Trace::default() })
    }

    /// Gives the trace back as the work has left it.
    pub fn run<F: Future>(self, work: F) -> impl Future<Output = (F::Output, Trace)> {
        CURRENT.scope(RefCell::new(self), work.map(|output| (output, with(std::mem::take))))
    }

    /// Makes this work come after `earlier`, and be blocked by the same thing if that `has_failed`.
    pub fn follow(&mut self, earlier: &Trace, has_failed: bool) {
        let order = |trace: &Trace| trace.latest.as_ref().map(|(order, _)| *order);
        if order(earlier) > order(self) {
            self.latest.clone_from(&earlier.latest);
        }
        if has_failed {
            self.blocker = first_blocker(self.blocker.take(), earlier.blocker.clone());
        }
    }

    /// Hands what a branch has learnt back to the current work.
    pub fn join(&self, has_failed: bool) {
        with(|current| {
            current.follow(self, has_failed);
            current.has_error |= self.has_error;
        });
    }
}

/// The least of two addresses, so that the order in which they failed does not matter.
pub(crate) fn first_blocker(one: Option<Arc<Address>>, other: Option<Arc<Address>>) -> Option<Arc<Address>> {
    one.into_iter().chain(other).min()
}

/// Runs a part of the current work that is about something else.
pub(crate) fn about<F: Future>(subject: Option<Arc<Address>>, work: F) -> impl Future<Output = F::Output> {
    Trace { subject, ..Trace::branch() }.run(work).map(|(output, trace)| {
        trace.join(true);
        output
    })
}

/// The same for work that does not wait.
pub(crate) fn about_nothing(work: impl FnOnce()) {
    let subject = with(|current| current.subject.take());
    work();
    with(|current| current.subject = subject);
}

pub(crate) fn subject() -> Option<Arc<Address>> {
    with(|current| current.subject.clone())
}

/// The subject of the latest operation that this work has begun. Only such a one can be named as waited for.
pub(crate) fn begun() -> Option<Arc<Address>> {
    with(|current| current.begun.clone())
}

pub(crate) fn set_subject(subject: Address) {
    with(|current| current.subject = Some(Arc::new(subject)));
}

/// What an operation that begins now has waited for, unless that is its subject's own previous operation.
pub(crate) fn waited_for() -> Option<Wait> {
    with(|current| {
        current.begun.clone_from(&current.subject);
        let (_, wait) = current.latest.as_ref()?;
        if current.subject.as_ref() == Some(&wait.addr) { None } else { Some(wait.clone()) }
    })
}

/// Says that the current work could go on only after an operation of `addr`.
pub(crate) fn waited(addr: Option<Arc<Address>>, kind: WaitKind) {
    if let Some(addr) = addr {
        with(|current| current.latest = Some((ENDED.fetch_add(1, Ordering::Relaxed), Wait { addr, kind })));
    }
}

pub(crate) fn end_operation() {
    waited(subject(), WaitKind::Dependency);
}

/// What has failed, in this work or in what it waits for.
pub(crate) fn blocker() -> Option<Arc<Address>> {
    with(|current| current.blocker.clone())
}

pub(crate) fn set_blocker(blocker: Option<Arc<Address>>) {
    with(|current| current.blocker = blocker);
}

/// Whether this work has reported an error.
pub(crate) fn has_error() -> bool {
    with(|current| current.has_error)
}

pub(crate) fn set_error() {
    with(|current| current.has_error = true);
}
