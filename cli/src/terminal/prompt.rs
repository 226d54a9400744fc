//! Asks the person at the terminal for a yes.
//!
//! Invariant: only what is typed after a question appears can answer it.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::thread;

use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::{Mutex, mpsc};

use super::Terminal;
use super::text::{BOLD, Text};

/// A thread of its own reads stdin, because a read cannot be cancelled when its question is settled elsewhere.
static LINES: LazyLock<Mutex<mpsc::UnboundedReceiver<String>>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::unbounded_channel();
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    Mutex::new(receiver)
});

pub fn can_ask() -> bool {
    io::stdin().is_terminal()
}

pub async fn ask(terminal: &mut Terminal, question: &str) {
    // If this fails, what was typed ahead merely stays, as at any other prompt.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    let mut lines = LINES.lock().await;
    while lines.try_recv().is_ok() {}
    terminal.err(Text::new().push(BOLD, question).plain(" Only `yes` goes ahead: "));
    terminal.flush();
}

/// Nothing at the end of input.
pub async fn line() -> Option<String> {
    LINES.lock().await.recv().await
}

/// Whether the next line is `yes`. The end of input is a no.
pub async fn answer() -> bool {
    let line = line().await;
    if line.is_none() {
        // Unlike Enter, Ctrl-D leaves the cursor on the question's line.
        _ = io::stderr().write_all(b"\n");
    }
    line.is_some_and(|line| line.trim() == "yes")
}
