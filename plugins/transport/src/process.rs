//! A plugin's operating-system process.
//!
//! Invariant: it never outlives its [`Process`], and it is reaped.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::BufReader;
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::output::Output;
use super::spawn_child;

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
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = spawn_child(command).await?;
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
