//! A plugin's operating-system process.
//!
//! Invariant: the process has a process group of its own, so that Ctrl-C in a terminal does not reach it.
//! Invariant: it never outlives its [`Process`], nor (on Linux) this program, even after `kill -9`; and it is reaped.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::BufReader;
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::timeout;

use super::output::Output;

/// How long to go on reading standard error after the exit. A child of the plugin may hold the pipe open for ever.
const STDERR_DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Process {
    kill: Arc<Notify>,
    /// How the process ended, once it has and its standard error has been read.
    ending: watch::Receiver<Option<String>>,
}

impl Process {
    /// Starts `command`. Its standard error goes to `output`, and its standard output to the caller.
    pub async fn spawn(command: std::process::Command, output: Arc<Output>) -> io::Result<(Self, ChildStdout)> {
        let mut command = Command::from(command);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        #[cfg(target_os = "linux")]
        die_with_parent(&mut command);
        let mut child = spawn_from_lasting_thread(command).await?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.ok_or_else(|| io::Error::other("its output was not captured"))?;

        let kill = Arc::new(Notify::new());
        let (ended, ending) = watch::channel(None);
        let mut draining = tokio::spawn(async move { output.drain(BufReader::new(stderr)).await });
        let killed = kill.clone();
        tokio::spawn(async move {
            let status = supervise(child, &killed).await;
            if timeout(STDERR_DRAIN_TIMEOUT, &mut draining).await.is_err() {
                draining.abort();
            }
            ended.send_replace(Some(status.map_or_else(|error| error.to_string(), |status| status.to_string())));
        });
        Ok((Self { kill, ending }, stdout))
    }

    pub fn has_ended(&self) -> bool {
        self.ending.borrow().is_some()
    }

    /// Waits for the process to end, and says how it did.
    pub async fn ended(&self) -> String {
        let mut ending = self.ending.clone();
        let how = ending.wait_for(Option::is_some).await.ok().and_then(|how| how.clone());
        how.unwrap_or_else(|| "killed".to_owned())
    }

    pub fn kill(&self) {
        self.kill.notify_one();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Only the task that reaps the child signals it, so a signal cannot reach a process that has taken over its id.
async fn supervise(mut child: Child, kill: &Notify) -> io::Result<ExitStatus> {
    tokio::select! {
        status = child.wait() => return status,
        () = kill.notified() => {}
    }
    if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        // Killing the group also kills a provider behind a wrapper script. The group is gone if the plugin has left it.
        kill_process_group(group, Signal::KILL).ok();
    }
    child.start_kill()?;
    child.wait().await
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the parent-death signal can only be set between fork and exec")]
fn die_with_parent(command: &mut Command) {
    use rustix::process::{getpid, getppid, set_parent_process_death_signal};

    let parent = getpid();
    let arrange = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the signal was set.
        if getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: `arrange` makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(arrange) };
}

/// The parent-death signal fires when the spawning thread ends, and a runtime's threads come and go.
async fn spawn_from_lasting_thread(mut command: Command) -> io::Result<Child> {
    type Job = Box<dyn FnOnce() + Send>;
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (jobs, queue) = mpsc::channel::<Job>();
        // If the thread cannot start, the receiver is dropped and every send fails.
        let work = move || queue.into_iter().for_each(|job| job());
        std::thread::Builder::new().name("plugin-spawner".into()).spawn(work).ok();
        jobs
    });

    let runtime = tokio::runtime::Handle::current();
    let (done, spawned) = oneshot::channel();
    let job = move || {
        let _entered = runtime.enter();
        // A child that nobody waits for any longer is killed by its drop.
        done.send(command.spawn()).ok();
    };
    let no_thread = || io::Error::other("the thread that starts plugins is not running");
    JOBS.send(Box::new(job)).map_err(|_| no_thread())?;
    spawned.await.map_err(|_| no_thread())?
}
