//! Drains what a plugin prints, and remembers enough of it to explain a crash.
//!
//! Invariant: memory is bounded, however much the plugin prints.
//! Invariant: log records, which can hold secrets, go only to a sink that the user asked for.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// Receives each line that a plugin prints.
pub type LogSink = Arc<dyn Fn(&str) + Send + Sync>;

const KEPT_LINES: usize = 40;
const KEPT_LINE_LENGTH: usize = 500;
const LONGEST_LINE: u64 = 1 << 20;

/// Reads one line, without its end. What exceeds [`LONGEST_LINE`] is dropped.
pub(super) async fn read_line(reader: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut line = Vec::new();
    if (&mut *reader).take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()? == 0 {
        return None;
    }
    let mut ended = line.ends_with(b"\n");
    while !ended {
        let mut excess = Vec::new();
        let read = (&mut *reader).take(LONGEST_LINE).read_until(b'\n', &mut excess).await;
        ended = !matches!(read, Ok(1..)) || excess.ends_with(b"\n");
    }
    Some(String::from_utf8_lossy(line.trim_ascii_end()).into_owned())
}

#[derive(Default)]
pub(super) struct Output {
    sink: Option<LogSink>,
    tail: Mutex<Tail>,
}

#[derive(Default)]
struct Tail {
    lines: VecDeque<String>,
    /// A Go crash says its cause first and then lists every goroutine, so its start is kept rather than its end.
    crashed: bool,
}

impl Output {
    pub fn new(sink: Option<LogSink>) -> Self {
        Self { sink, tail: Mutex::default() }
    }

    pub async fn drain(&self, mut reader: impl AsyncBufRead + Unpin) {
        while let Some(line) = read_line(&mut reader).await {
            self.record(&line);
        }
    }

    pub fn log(&self, line: &str) {
        if let Some(sink) = &self.sink {
            sink(line);
        }
    }

    fn record(&self, line: &str) {
        self.log(line);
        if is_log_record(line) {
            return;
        }
        let mut tail = self.tail.lock();
        if !tail.crashed && (line.starts_with("panic: ") || line.starts_with("fatal error: ")) {
            *tail = Tail { lines: VecDeque::new(), crashed: true };
        }
        if tail.lines.len() == KEPT_LINES {
            if tail.crashed {
                return;
            }
            tail.lines.pop_front();
        }
        tail.lines.push_back(line.chars().take(KEPT_LINE_LENGTH).collect());
    }

    pub fn tail(&self) -> String {
        self.tail.lock().lines.make_contiguous().join("\n").trim().to_owned()
    }
}

fn is_log_record(line: &str) -> bool {
    line.starts_with("{\"@") || ["[TRACE]", "[DEBUG]", "[INFO]"].iter().any(|level| line.contains(level))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn tail_of(text: String) -> String {
        let output = Output::default();
        output.drain(text.as_bytes()).await;
        output.tail()
    }

    #[tokio::test]
    async fn the_end_is_kept_without_log_records() {
        let text = format!("first\n{}[DEBUG] password\n{{\"@level\":\"trace\"}}\nlast", "noise\n".repeat(100));
        assert_eq!(tail_of(text).await, format!("{}last", "noise\n".repeat(KEPT_LINES - 1)));
    }

    #[tokio::test]
    async fn the_start_of_a_go_panic_is_kept() {
        let tail = tail_of(format!("earlier\npanic: nil map\n{}", "goroutine\n".repeat(1000))).await;
        assert!(tail.starts_with("panic: nil map\ngoroutine"), "{tail}");
    }

    #[tokio::test]
    async fn the_rest_of_an_overlong_log_record_is_not_kept() {
        assert_eq!(tail_of(format!("[DEBUG] {}\nend\n", "x".repeat(3 << 20))).await, "end");
    }
}
