//! The form in which topics travel between processes, through `NOTIFY`.

use crate::Topic;
use crate::signals::Signals;

pub(super) const CHANNEL: &str = "stackwire";

/// The channel on which a process checks that notifications reach it.
pub(super) fn own_channel(holder: &str) -> String {
    format!("{CHANNEL}_{holder}")
}

pub(super) fn payload(sender: &str, topic: &Topic) -> String {
    match topic {
        Topic::Queue => format!("{sender} queue"),
        Topic::Access => format!("{sender} access"),
        Topic::Tickets => format!("{sender} tickets"),
        Topic::Statuses => format!("{sender} statuses"),
        Topic::Status(run) => format!("{sender} status {run}"),
        Topic::Log(run) => format!("{sender} log {run}"),
        Topic::Control(run) => format!("{sender} control {run}"),
    }
}

/// Wakes the subscribers of a payload's topic. The sender has woken its own already.
pub(super) fn deliver(payload: &str, receiver: &str, signals: &Signals) {
    match payload.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [sender, ..] if sender == receiver => {}
        [_, "queue"] => signals.notify(&Topic::Queue),
        [_, "access"] => signals.notify(&Topic::Access),
        [_, "tickets"] => signals.notify(&Topic::Tickets),
        [_, "statuses"] => signals.notify(&Topic::Statuses),
        [_, "status", run] => signals.notify(&Topic::Status(run.to_owned())),
        [_, "log", run] => signals.notify(&Topic::Log(run.to_owned())),
        [_, "control", run] => signals.notify(&Topic::Control(run.to_owned())),
        // Another release may have topics that this one does not know.
        _ => signals.notify_all(),
    }
}
