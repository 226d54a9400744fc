//! Turns Ctrl-C, SIGTERM and a lost terminal into a request to stop.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// What a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

static WAS_CTRL_C: AtomicBool = AtomicBool::new(false);

/// Whether it was Ctrl-C that asked for the stop.
pub fn was_ctrl_c() -> bool {
    WAS_CTRL_C.load(Ordering::SeqCst)
}

/// From now on the first signal cancels the token, and a Ctrl-C after that exits at once. A repeated SIGTERM does
/// not, since supervisors often send one to the process and another to its group.
pub fn stop_on_signal() -> io::Result<CancellationToken> {
    listen(!is_hang_up_ignored())
}

/// As it is under `nohup`.
#[expect(unsafe_code, reason = "only `sigaction` says what a signal's action is")]
fn is_hang_up_ignored() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only fills that in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The same for work that is done elsewhere. A lost terminal ends this process, and the work goes on.
pub fn stop_on_request() -> io::Result<CancellationToken> {
    listen(false)
}

fn listen(for_hang_up: bool) -> io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = if for_hang_up { Some(signal(SignalKind::hangup())?) } else { None };
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => WAS_CTRL_C.store(true, Ordering::SeqCst),
            _ = terminate.recv() => {}
            Some(()) = async { hang_up.as_mut()?.recv().await } => {}
        }
        stop.cancel();
        interrupt.recv().await;
        std::process::exit(INTERRUPTED);
    });
    Ok(token)
}
