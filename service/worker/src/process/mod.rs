//! Gives a run or a check a process of its own, and answers its requests.
//!
//! Invariant: however that process ends, its run ends too, after every write that it had sent.

mod child;
mod frames;
mod memory;
mod provider_calls;

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use rustix::process::Signal;
use stackwire_common::environment::inherit_without_credentials;
use stackwire_execution::{Check, Checked, Machine};
use stackwire_transport::spawn_child;
use stackwire_workspace::clear_unused_folders;
use tokio::process::{Child, Command};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

pub use self::child::serve;
use self::frames::{Answer, Receiver, Task, ToChild, ToParent};
pub use self::memory::{Size, default_limit};
use self::provider_calls::InFlight;
pub use self::provider_calls::{CallObserver, ProviderCalls};
use crate::link::Link;
use crate::protocol::{Abandonment, Cause, Claim, Ending, Failure};
use crate::run::{REFUSAL_DELAY, abandon};
use crate::{Coordinator, Stops};

/// The argument with which this program must call [`serve`].
pub const COMMAND: &str = "run-process";
/// How long a check that nobody waits for may take to clean up.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a process that has answered may take to send its last spans.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts copies of this program.
#[derive(Clone)]
pub struct Launcher {
    pub machine: Machine,
    /// The most memory that each may use, without its providers.
    pub memory: Size,
    pub observer: CallObserver,
}

impl Launcher {
    pub async fn execute(&self, claim: Claim, coordinator: Arc<dyn Coordinator>, stops: Stops) -> Ending {
        let run = claim.lease.run.clone();
        match self.launch(Task::Run(Box::new(claim)), &coordinator, &stops).await {
            Ok(Answer::Run(ending)) => ending,
            failed => {
                let cause = failed.err().unwrap_or_default();
                tracing::error!(run, cause, "a run's process has failed");
                let why = Abandonment::WorkerFailed(format!("The run's process {cause}."));
                let link = Link::new(coordinator, stops.give_up);
                loop {
                    let ending = abandon(&link, why.clone()).await;
                    if ending != Ending::NotStored || stops.shutdown.is_cancelled() {
                        return ending;
                    }
                    sleep(REFUSAL_DELAY).await;
                }
            }
        }
    }

    /// Dropping the future stops the check.
    pub async fn check(&self, check: Check, coordinator: Arc<dyn Coordinator>) -> Result<Checked, Failure> {
        let (launcher, stops) = (self.clone(), Stops::default());
        let _stop_on_drop = stops.interrupt.clone().drop_guard();
        let answered = tokio::spawn(async move {
            let too_late = async {
                stops.interrupt.cancelled().await;
                sleep(STOP_TIMEOUT).await;
            };
            tokio::select! {
                answer = launcher.launch(Task::Check(check), &coordinator, &stops) => answer,
                () = too_late => Err(String::new()),
            }
        });
        match answered.await.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(Answer::Check(checked)) => checked,
            failed => {
                let message = format!("the process that checked the request {}", failed.err().unwrap_or_default());
                Err(Failure { cause: Cause::WorkerFailed, message })
            }
        }
    }

    /// The error says what became of the process, such as "was killed".
    async fn launch(&self, task: Task, coordinator: &Arc<dyn Coordinator>, stops: &Stops) -> Result<Answer, String> {
        let (mut child, sender, mut receiver) = start().await.map_err(|error| format!("could not start: {error}"))?;
        let is_run = matches!(task, Task::Run(_));
        _ = sender.send(ToChild::Task(task, self.machine.clone()));
        let mut calls = JoinSet::new();
        let over_limit = memory::exceeds(child.id(), self.memory);
        let answer = tokio::select! {
            answer = self.relay(&mut receiver, &sender, coordinator, stops, &mut calls) => Ok(answer),
            () = over_limit => Err(format!("needed more memory than its limit of {}, which `--run-memory` sets", self.memory)),
        };
        let cause = match answer {
            Ok(Some(answer)) => {
                let exited = tokio::spawn(async move {
                    _ = timeout(EXIT_TIMEOUT, child.wait()).await;
                    drop((sender, receiver));
                });
                if is_run {
                    _ = exited.await;
                }
                return Ok(answer);
            }
            Ok(None) => match timeout(STOP_TIMEOUT, child.wait()).await {
                Ok(Ok(status)) => describe_exit(status),
                _ => "stopped answering".to_owned(),
            },
            Err(cause) => cause,
        };
        _ = child.kill().await;
        drop((sender, receiver));
        while calls.join_next().await.is_some() {}
        let home = self.machine.home.clone();
        _ = spawn_blocking(move || clear_unused_folders(&home)).await;
        Err(cause)
    }

    /// Gives nothing if the process has gone without an answer.
    async fn relay(
        &self,
        receiver: &mut Receiver,
        sender: &UnboundedSender<ToChild>,
        coordinator: &Arc<dyn Coordinator>,
        stops: &Stops,
        writes: &mut JoinSet<()>,
    ) -> Option<Answer> {
        // A shutdown also interrupts, and the child has to hear of the shutdown first.
        let signals = [(&stops.interrupt, false), (&stops.shutdown, true)].map(|(token, is_shutdown)| {
            stream::once(Box::pin(async move {
                token.cancelled().await;
                if is_shutdown || stops.shutdown.is_cancelled() { ToChild::Shutdown } else { ToChild::Interrupt }
            }))
        });
        let give_up = stream::once(Box::pin(stops.give_up.cancelled())).map(|()| ToChild::GiveUp);
        let mut signals = stream::select(stream::select_all(signals), give_up);
        let (mut reads, mut forgettable) = (JoinSet::new(), HashMap::new());
        let mut in_flight = InFlight::new(self.observer);
        loop {
            let frame = tokio::select! {
                frame = receiver.next() => frame?,
                Some(signal) = signals.next() => { _ = sender.send(signal); continue }
                Some(read) = reads.join_next() => { read.iter().for_each(|id| _ = forgettable.remove(id)); continue }
                Some(_) = writes.join_next() => continue,
            };
            match frame {
                ToParent::Call(id, request) => {
                    let (coordinator, sender, is_write) = (coordinator.clone(), sender.clone(), request.writes());
                    let call = async move { _ = sender.send(ToChild::Reply(id, coordinator.call(request).await)) };
                    if is_write {
                        writes.spawn(call);
                    } else {
                        forgettable.insert(id, reads.spawn(futures::FutureExt::map(call, move |()| id)));
                    }
                }
                ToParent::Forget(id) => forgettable.remove(&id).iter().for_each(|read| read.abort()),
                ToParent::ProviderCalls(calls) => in_flight.add(calls),
                ToParent::Answer(answer) => return Some(answer),
            }
        }
    }
}

async fn start() -> io::Result<(Child, UnboundedSender<ToChild>, Receiver)> {
    // This very file, even if an upgrade has put another in its place.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(program);
    command.arg0("stackwire").arg(COMMAND).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
    inherit_without_credentials(command.as_std_mut());
    let (sender, receiver, _) = frames::open(ours)?;
    Ok((spawn_child(command).await?, sender, receiver))
}

fn describe_exit(status: ExitStatus) -> String {
    match status.signal().and_then(Signal::from_named_raw) {
        Some(Signal::KILL) => "was killed, by someone or by a system that had run out of memory".to_owned(),
        Some(Signal::ABORT) => "aborted, as it does when the system refuses it more memory".to_owned(),
        _ => format!("ended early, with {status}"),
    }
}
