//! Wakes the tasks of this process that wait for something in the store to change.
//!
//! Invariant: a change made after `subscribe` returns is never missed, so subscribe first and read second.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// A run may have become claimable.
    Queue,
    /// Some run has a new status.
    Statuses,
    /// This one has.
    Status(String),
    /// This run's log has grown.
    Log(String),
    /// This run has been approved or cancelled, or taken from its holder.
    Control(String),
    /// A ticket has left some line.
    Tickets,
    /// A token has been revoked, or the settings have changed.
    Access,
}

#[derive(Default)]
pub(crate) struct Signals {
    topics: Mutex<HashMap<Topic, watch::Sender<()>>>,
}

impl Signals {
    pub(crate) fn subscribe(self: &Arc<Self>, topic: Topic) -> Subscription {
        let receiver = self.topics.lock().entry(topic.clone()).or_default().subscribe();
        Subscription { signals: self.clone(), topic, receiver }
    }

    pub(crate) fn notify(&self, topic: &Topic) {
        if let Some(sender) = self.topics.lock().get(topic) {
            sender.send_replace(());
        }
    }

    /// For a change whose topic is not known.
    pub(crate) fn notify_all(&self) {
        for sender in self.topics.lock().values() {
            sender.send_replace(());
        }
    }
}

pub struct Subscription {
    signals: Arc<Signals>,
    topic: Topic,
    receiver: watch::Receiver<()>,
}

impl Subscription {
    /// Waits for a change since the last call. Safe to cancel.
    pub async fn changed(&mut self) {
        // The sender stays in the map while any receiver lives, so this cannot fail.
        let _ = self.receiver.changed().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.signals.topics.lock();
        // Let go of the receiver under the lock, so that the last one to leave sees a count of zero.
        self.receiver = watch::channel(()).1;
        if topics.get(&self.topic).is_some_and(|sender| sender.receiver_count() == 0) {
            topics.remove(&self.topic);
        }
    }
}
