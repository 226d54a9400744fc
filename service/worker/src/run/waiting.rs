//! Waits for approval, for the group's turn and for room, in a process that executes only its own runs.

use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_execution::{Host, HostError, Project, Stop};
use stackwire_proto::v1::RunStatus;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::run_status::{EndReason, WaitReason};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::ClaimedRun;
use crate::protocol::{GroupTurn, Request};

/// What a run has from the process that started it, if that executes it too.
pub struct InProcess {
    /// A configuration in a folder of this machine.
    pub project: Option<Arc<Project>>,
    /// A run holds one of these while it plans or applies, and not while it waits for others.
    pub slots: Arc<Semaphore>,
    pub slot: Mutex<Option<OwnedSemaphorePermit>>,
    /// Once this is cancelled, no run waits for a person.
    pub draining: CancellationToken,
}

impl InProcess {
    pub(super) fn give_up_slot(&self) {
        *self.slot.lock() = None;
    }
}

/// What an approved run has to wait for.
#[derive(Clone, Default)]
pub enum Wait {
    #[default]
    Nothing,
    Turn,
    Room,
    Pool(String),
}

impl Wait {
    pub fn status_after(&self, status: &RunStatus) -> RunStatus {
        let (reason, what) = match self {
            Self::Nothing => return status.waiting(WaitReason::Room, Vec::new()),
            Self::Turn => {
                (WaitReason::GroupTurn, "its turn: other deployments of the same command go first".to_owned())
            }
            Self::Room => (WaitReason::Room, "room: other runs take all that there is".to_owned()),
            Self::Pool(pool) => (WaitReason::Worker, format!("a worker of pool `{pool}`")),
        };
        status.waiting(reason, vec![format!("The plan is approved, and waits for {what}.")])
    }
}

impl ClaimedRun {
    /// Whether the run may apply now. Fails if its rollout has stopped.
    pub(super) async fn turn_in_group(&self, waits: bool) -> Result<bool, Stop> {
        match self.link.ask_until(&self.cancel, Request::GroupTurn { waits }).await.map_err(HostError::from)? {
            GroupTurn::Never(reason) => Err(Stop::Ended(EndReason::GroupFailed, vec![reason])),
            turn => Ok(turn == GroupTurn::Now),
        }
    }

    /// Waits until `round` is approved and the run has its turn. Another run has its slot meanwhile.
    pub(super) async fn wait_until_ready(&self, round: u32) -> Result<(), Stop> {
        let Some(in_process) = &self.in_process else {
            return Err(Stop::Failed(vec!["The run cannot wait.".to_owned()]));
        };
        in_process.give_up_slot();
        let say = |wait: Wait| {
            let before = self.log.status();
            let status = wait.status_after(&before);
            if status != before {
                self.log.push(Event::Status(status));
            }
        };
        let ready = async {
            let mut control = self.control.subscribe();
            loop {
                let has_turn = self.turn_in_group(false).await?;
                let is_approved = control.borrow_and_update().approved_round >= round;
                match is_approved {
                    true if has_turn => break,
                    true => say(Wait::Turn),
                    false => {}
                }
                tokio::select! {
                    turn = self.turn_in_group(true), if !has_turn => { turn?; }
                    _ = control.changed() => {}
                }
            }
            if in_process.slots.available_permits() == 0 {
                say(Wait::Room);
            }
            let slot = in_process.slots.clone().acquire_owned().await.ok();
            *in_process.slot.lock() = slot;
            Ok(())
        };
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(self.cancellation()),
            () = in_process.draining.cancelled() => Err(self.cancellation()),
            ready = ready => ready,
        }
    }
}
