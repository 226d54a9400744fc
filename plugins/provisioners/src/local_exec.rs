//! Runs a command on this machine, in a process group of its own so that a stop reaches all that it started.

use std::io::{self, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use stackwire_hcl::value::Value;
use stackwire_transport::spawn_child;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::arguments::{flag, given, text, texts};
use super::lines::Lines;
use super::{Context, STOPPED};

/// How long a stopped command has to clean up before it is killed.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(5);

/// A process that outlasts this one. It is told a command's group, and later that the command has ended. If its input ends
/// between the two, this process has died, so it kills the group. Otherwise it reads what the command has left in the
/// background, since a process that writes to a closed pipe is killed. It gets that pipe as its own output.
const MINDER: &str = r#"read group || exit; if read ended; then exec cat <&1 >/dev/null; else kill -9 "-$group"; fi"#;

pub(super) async fn run(config: &Value, context: Context<'_>) -> Result<(), String> {
    let mut words: Vec<&str> = texts(config, "interpreter").collect();
    if words.is_empty() {
        words = vec!["/bin/sh", "-c"];
    }
    words.extend(text(config, "command"));
    let folder = context.work_dir.join(text(config, "working_dir").unwrap_or("."));
    if !folder.is_dir() {
        return Err(format!("the working folder `{}` does not exist", folder.display()));
    }
    let environment = given(config, "environment").into_iter().flat_map(Value::entries);
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder);
    stackwire_common::environment::inherit_without_own(command.as_std_mut());
    command.envs(environment.filter_map(|(name, value)| Some((&**name, value.as_str()?))));

    let shown = if flag(config, "quiet") == Some(true) { "(hidden by `quiet`)".into() } else { format!("{words:?}") };
    (context.output)(&format!("Executing: {shown}"));
    let mut job = Job::start(command).await.map_err(|cause| format!("cannot start `{}`: {cause}", words[0]))?;
    let mut lines = Lines::new(context.output);
    match context.stop.run_until_cancelled(job.finish(&mut lines)).await {
        Some(Ok(status)) if status.success() => Ok(()),
        Some(Ok(status)) => Err(format!("the command failed with {status}")),
        Some(Err(cause)) => Err(format!("cannot read the command's output: {cause}")),
        None => {
            job.signal(Signal::TERM);
            // Whatever is left after this is killed with the job.
            let _ = tokio::time::timeout(STOP_GRACE_PERIOD, relay(&mut job.output, &mut lines)).await;
            Err(STOPPED.to_owned())
        }
    }
}

async fn relay(output: &mut pipe::Receiver, lines: &mut Lines<'_>) -> io::Result<()> {
    let mut buffer = vec![0; 8192];
    while let length @ 1.. = output.read(&mut buffer).await? {
        lines.push(&buffer[..length]);
    }
    Ok(())
}

/// A command and its descendants, which are killed if it is dropped unfinished.
struct Job {
    child: Child,
    /// Both of its output streams, in the order in which they were written.
    output: pipe::Receiver,
    /// The input of its [`MINDER`].
    minder: io::PipeWriter,
}

impl Job {
    async fn start(mut command: Command) -> io::Result<Job> {
        let (reader, writer) = io::pipe()?;
        let (told, mut minder) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", MINDER]).stdin(told).stdout(reader.try_clone()?).stderr(Stdio::null());
        shell.current_dir("/").env_clear().process_group(0).spawn()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let child = spawn_child(command).await?;
        child.id().map_or(Ok(()), |group| writeln!(minder, "{group}"))?;
        Ok(Job { child, output, minder })
    }

    /// Ends with the command itself. What that has left in the background goes on.
    async fn finish(&mut self, lines: &mut Lines<'_>) -> io::Result<ExitStatus> {
        let status = tokio::select! {
            relayed = relay(&mut self.output, lines) => relayed.and(self.child.wait().await)?,
            status = self.child.wait() => status?,
        };
        let mut rest = vec![0; rustix::io::ioctl_fionread(&self.output)? as usize];
        let length = if rest.is_empty() { 0 } else { rustix::io::read(&self.output, &mut rest)? };
        lines.push(&rest[..length]);
        rustix::io::ioctl_fionbio(&self.output, false)?;
        // The command may have killed its minder.
        _ = writeln!(self.minder);
        Ok(status)
    }

    /// Does nothing once the child is reaped, since another process may then take its group's id.
    fn signal(&self, signal: Signal) {
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            // This fails only if the group has already ended.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
