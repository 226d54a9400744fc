//! The process that does one run's phase or one check for its parent.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::frames::{self, Answer, Receiver, Task, ToChild, ToParent};
use super::provider_calls;
use crate::protocol::{Fault, Reply, Request};
use crate::{Coordinator, Stops, check, execute};

const REPORT_INTERVAL: Duration = Duration::from_millis(200);

struct Parent {
    /// Absent once the answer is sent.
    sender: Mutex<Option<UnboundedSender<ToParent>>>,
    calls: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Result<Reply, Fault>>>>,
}

/// Tells the parent when nobody waits for a reply any longer.
struct Call<'a>(&'a Parent, u64);

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if self.0.waiting.lock().remove(&self.1).is_some() {
            self.0.send([ToParent::Forget(self.1)]);
        }
    }
}

impl Parent {
    /// What is new of providers' calls goes first, so that it is counted before the run is seen to end.
    fn send(&self, frames: impl IntoIterator<Item = ToParent>) {
        if let Some(sender) = &*self.sender.lock() {
            let report = provider_calls::take().map(ToParent::ProviderCalls);
            report.into_iter().chain(frames).for_each(|frame| _ = sender.send(frame));
        }
    }

    /// Ends when the parent has gone.
    async fn listen(&self, receiver: &mut Receiver, stops: &Stops) {
        let mut reports = tokio::time::interval(REPORT_INTERVAL);
        loop {
            let frame = tokio::select! {
                frame = receiver.next() => frame,
                _ = reports.tick() => { self.send([]); continue }
            };
            match frame {
                Some(ToChild::Reply(id, reply)) => _ = self.waiting.lock().remove(&id).map(|call| call.send(reply)),
                Some(ToChild::Interrupt) => stops.interrupt.cancel(),
                Some(ToChild::Shutdown) => stops.shutdown.cancel(),
                Some(ToChild::GiveUp) => stops.give_up.cancel(),
                Some(ToChild::Task(..)) | None => return,
            }
        }
    }
}

#[async_trait]
impl Coordinator for Parent {
    async fn call(&self, request: Request) -> Result<Reply, Fault> {
        let call = Call(self, self.calls.fetch_add(1, Ordering::Relaxed));
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().insert(call.1, sender);
        self.send([ToParent::Call(call.1, request)]);
        reply.await.unwrap_or(Err(Fault::Fenced))
    }
}

/// Does the task that comes on standard input. It stops in order once `shutdown` resolves.
pub async fn serve(shutdown: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    let no_parent = || io::Error::other("only a Stackwire server or worker can run this command");
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    // For `ps`, and so that a system that runs out of memory kills a run before it kills the server.
    _ = fs::write("/proc/self/comm", "stackwire-run");
    _ = fs::write("/proc/self/oom_score_adj", "500");
    provider_calls::observe();

    let (sender, mut receiver, written) = frames::open(socket.into()).map_err(|_| no_parent())?;
    let Some(ToChild::Task(task, machine)) = receiver.next().await else { return Err(no_parent()) };
    let parent =
        Arc::new(Parent { sender: Mutex::new(Some(sender)), calls: AtomicU64::new(0), waiting: Mutex::default() });
    let stops = Stops::default();
    let on_shutdown = stops.shutdown.clone().drop_guard();
    tokio::spawn(futures::FutureExt::map(shutdown, |()| drop(on_shutdown)));
    let work = async {
        match task {
            Task::Run(claim) => Answer::Run(execute(*claim, machine, parent.clone(), stops.clone(), None).await),
            Task::Check(it) => Answer::Check(check(it, machine, parent.clone(), &stops.interrupt).await),
        }
    };
    tokio::select! {
        answer = work => parent.send([ToParent::Answer(answer)]),
        () = parent.listen(&mut receiver, &stops) => return Err(io::Error::other("the process that started this one has gone")),
    }
    parent.sender.lock().take();
    Ok(written.await?)
}
