//! Starts another program: a plugin, a provisioner's command or a worker.
//!
//! Invariant: it leads a session of its own. So Ctrl-C does not reach it, and it has no terminal to prompt on.
//! Invariant: on Linux it never outlives this program, even after `kill -9`.

use std::io;
use std::sync::{LazyLock, mpsc};

use rustix::process::{getpid, getppid, setsid};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;

/// Dropping the child kills it.
#[expect(unsafe_code, reason = "a session and the parent-death signal can only be set between fork and exec")]
pub async fn spawn_child(mut command: Command) -> io::Result<Child> {
    let parent = getpid();
    let arrange = move || {
        setsid()?;
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        // The parent may have died before the signal was set.
        if getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: `arrange` only makes system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(arrange) };
    command.kill_on_drop(true);
    spawn_from_lasting_thread(command).await
}

/// The parent-death signal fires when the spawning thread ends, and a runtime's threads come and go.
async fn spawn_from_lasting_thread(mut command: Command) -> io::Result<Child> {
    type Job = Box<dyn FnOnce() + Send>;
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (jobs, queue) = mpsc::channel::<Job>();
        // If the thread cannot start, the receiver is dropped and every send fails.
        let work = move || queue.into_iter().for_each(|job| job());
        std::thread::Builder::new().name("spawner".into()).spawn(work).ok();
        jobs
    });

    let runtime = tokio::runtime::Handle::current();
    let (done, spawned) = oneshot::channel();
    let job = move || {
        let _entered = runtime.enter();
        // A child that nobody waits for any longer is killed by its drop.
        let spawned = command.spawn();
        // It holds the child's ends of any pipes.
        drop(command);
        done.send(spawned).ok();
    };
    let no_thread = || io::Error::other("the thread that starts programs is not running");
    JOBS.send(Box::new(job)).map_err(|_| no_thread())?;
    spawned.await.map_err(|_| no_thread())?
}
