//! Where the page's runs come from: the `Runs` service, or one recording.
//!
//! Invariant: a run is folded once, however many pages show it, and forgotten soon after the last has left.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use stackwire_client::{self as client, Client};
use stackwire_proto::v1::{GetRunRequest, Run, WatchRunRequest};
use stackwire_recording::{Ending, Recording};
use stackwire_server::Caller;
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use super::call::{self, ApiError};
use super::log::Log;

/// A run that nobody has asked about for this long is forgotten.
const IDLE: Duration = Duration::from_secs(60);
/// Events that are ready are folded together, up to this many.
const BATCH: usize = 1024;

/// A run's id and its caller's grants, since a run names other deployments only to those who may read them.
type FollowKey = (String, Vec<String>);

pub struct Source(Kind);

enum Kind {
    Runs {
        client_of: Box<dyn Fn(Arc<Caller>) -> Client + Send + Sync>,
        followed: parking_lot::Mutex<HashMap<FollowKey, Weak<FollowedRun>>>,
    },
    Recording {
        followed: Arc<FollowedRun>,
        about: Replay,
    },
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replay {
    is_cut_off: bool,
    /// How fast to play it at first. JSON has `null` for infinity.
    speed: f64,
}

/// A run's log as far as it has come.
pub(super) struct FollowedRun {
    pub log: Arc<Mutex<Log>>,
    pub progress: watch::Receiver<Progress>,
    is_wanted: AtomicBool,
    _follower: Option<AbortOnDropHandle<()>>,
}

#[derive(Clone, Default)]
pub(super) struct Progress {
    pub sequence: u64,
    /// Set once no more events will come, with the reason if that is before the run's end.
    pub ending: Option<Result<(), client::Error>>,
}

impl Source {
    /// What a server holds, through a client for each caller. The service itself checks what that may do.
    pub fn clients(client_of: impl Fn(Arc<Caller>) -> Client + Send + Sync + 'static) -> Self {
        Self(Kind::Runs { client_of: Box::new(client_of), followed: Default::default() })
    }

    /// What `client` can reach, with its rights, for a page that has only one token.
    pub fn client(client: Client) -> Self {
        Self::clients(move |_| client.clone())
    }

    pub fn recording(recording: &Recording, speed: f64) -> Self {
        let mut log = Log::new(recording.run().cloned().unwrap_or_default());
        recording.events().iter().for_each(|event| log.push(event));
        log.close();
        let (_, progress) = watch::channel(Progress { sequence: log.last_sequence(), ending: Some(Ok(())) });
        let followed = FollowedRun { log: Arc::new(log.into()), progress, is_wanted: true.into(), _follower: None };
        let about = Replay { is_cut_off: recording.ending() != Ending::Complete, speed };
        Self(Kind::Recording { followed: Arc::new(followed), about })
    }

    pub(super) fn replay(&self) -> Option<Replay> {
        match self.0 {
            Kind::Recording { about, .. } => Some(about),
            Kind::Runs { .. } => None,
        }
    }

    pub(super) fn client_for(&self, caller: Arc<Caller>) -> Option<Client> {
        match &self.0 {
            Kind::Runs { client_of, .. } => Some(client_of(caller)),
            Kind::Recording { .. } => None,
        }
    }

    /// The run's log, with at least the events that it had when it was first asked for.
    pub(super) async fn follow(&self, caller: &call::Caller, id: &str) -> Result<Arc<FollowedRun>, ApiError> {
        let all = match &self.0 {
            Kind::Recording { followed, .. } => return Ok(followed.clone()),
            Kind::Runs { followed, .. } => followed,
        };
        // This fails unless the caller may see the run, which another's page may have had folded already.
        let client = caller.client()?;
        let run = client.get_run(GetRunRequest { run: id.to_owned() }).await?;
        let key = (id.to_owned(), caller.1.caller.grants());
        let find = |all: &HashMap<_, Weak<FollowedRun>>| all.get(&key)?.upgrade().filter(|found| !found.is_broken());
        let known = find(&all.lock());
        let followed = match known {
            Some(followed) => followed,
            None => {
                let mut all = all.lock();
                all.retain(|_, followed| followed.strong_count() > 0);
                let followed = find(&all).unwrap_or_else(|| FollowedRun::start(client, run));
                all.insert(key.clone(), Arc::downgrade(&followed));
                followed
            }
        };
        followed.is_wanted.store(true, Ordering::Relaxed);
        followed.catch_up().await?;
        Ok(followed)
    }
}

impl FollowedRun {
    fn start(client: &Client, run: Run) -> Arc<Self> {
        let events = client.watch(WatchRunRequest { run: run.id.clone(), shorten_texts: true, ..Default::default() });
        let log = Arc::new(Mutex::new(Log::new(run)));
        let (sender, progress) = watch::channel(Progress::default());
        let folded = log.clone();
        let follower = tokio::spawn(async move {
            let mut batches = events.ready_chunks(BATCH);
            let mut ending = Ok(());
            while let Some(batch) = batches.next().await {
                let mut log = folded.lock().await;
                ending = batch.into_iter().try_for_each(|event| event.map(|event| log.push(&event)));
                sender.send_modify(|progress| progress.sequence = log.last_sequence());
            }
            sender.send_modify(|progress| progress.ending = Some(ending));
        });
        let _follower = Some(AbortOnDropHandle::new(follower));
        let followed = Arc::new(Self { log, progress, is_wanted: true.into(), _follower });
        tokio::spawn(followed.clone().keep_while_wanted());
        followed
    }

    async fn keep_while_wanted(self: Arc<Self>) {
        while self.is_wanted.swap(false, Ordering::Relaxed) {
            tokio::time::sleep(IDLE).await;
        }
    }

    fn is_broken(&self) -> bool {
        matches!(self.progress.borrow().ending, Some(Err(_)))
    }

    async fn catch_up(&self) -> Result<(), client::Error> {
        let goal = self.log.lock().await.run.last_sequence;
        let mut progress = self.progress.clone();
        let reached = progress.wait_for(|progress| progress.sequence >= goal || progress.ending.is_some()).await;
        reached.ok().and_then(|progress| progress.ending.clone()).unwrap_or(Ok(()))
    }
}
