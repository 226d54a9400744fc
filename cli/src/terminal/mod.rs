//! The process's stdout and stderr: data on one, messages on the other, and a live area below both.
//!
//! Invariant: a failed write never ends the process, because a run may be under way. It is remembered instead.

pub mod prompt;
pub mod text;

use std::env;
use std::io::{self, IsTerminal, Write};

use self::text::Text;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stream {
    Out,
    Err,
}

/// Output past this many bytes is written without waiting for the next frame.
const MAX_QUEUED: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Size {
    pub rows: usize,
    pub columns: usize,
}

pub struct Terminal {
    out_colour: bool,
    err_colour: bool,
    live: bool,
    /// Not written yet, in order.
    pending: Vec<(Stream, String)>,
    /// The width of each line of the live area as it stands on the screen.
    drawn: Vec<usize>,
    out_error: Option<io::Error>,
}

impl Terminal {
    pub fn new() -> Self {
        let set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let capable = env::var_os("TERM").is_none_or(|term| term != "dumb");
        let out = capable && io::stdout().is_terminal();
        let err = capable && io::stderr().is_terminal();
        // Not `AutoStream::choice`: it takes `CLICOLOR_FORCE=0` as a yes, and colours a dumb terminal if `CI` is set.
        let forced = set("CLICOLOR_FORCE") && env::var_os("CLICOLOR_FORCE").is_some_and(|value| value != "0");
        let colour = |terminal| !set("NO_COLOR") && (terminal || forced);
        Self {
            out_colour: colour(out),
            err_colour: colour(err),
            // Logs, or a pipe that ends on the same screen, would write through the live area.
            live: out && err && !set("RUST_LOG"),
            pending: Vec::new(),
            drawn: Vec::new(),
            out_error: None,
        }
    }

    /// Queues data for stdout.
    pub fn out(&mut self, text: &Text) {
        self.out_exactly(&text.render(self.out_colour));
    }

    /// Queues data for a program to read, exactly as it is.
    pub fn out_exactly(&mut self, data: &str) {
        self.queue(Stream::Out, data);
        if self.pending.last().is_some_and(|(_, queued)| queued.len() > MAX_QUEUED) {
            self.flush();
        }
    }

    pub fn out_line(&mut self, data: &str) {
        self.out_exactly(data);
        self.out_exactly("\n");
    }

    /// Queues a message for stderr.
    pub fn err(&mut self, text: &Text) {
        self.queue(Stream::Err, &text.render(self.err_colour));
    }

    /// Queues a message ahead of everything else, which ends the line of an unanswered question.
    pub fn err_first(&mut self, text: &Text) {
        self.pending.insert(0, (Stream::Err, text.render(self.err_colour).into_owned()));
    }

    /// The size of the live area, if there can be one. It is measured each time, since windows get resized.
    pub fn live_size(&self) -> Option<Size> {
        if !self.live {
            return None;
        }
        let (rows, columns) = console::Term::stderr().size();
        Some(Size { rows: rows.into(), columns: columns.into() })
    }

    /// Writes what is queued, and leaves no live area.
    pub fn flush(&mut self) {
        self.draw(&Text::new());
    }

    /// Writes what is queued, then `frame` in place of the live area.
    pub fn draw(&mut self, frame: &Text) {
        if let Some(size) = self.live_size() {
            // A window that has become narrower wraps the lines that were drawn for its old width.
            let rows: usize = self.drawn.drain(..).map(|width| width.div_ceil(size.columns.max(1)).max(1)).sum();
            let queued = std::mem::take(&mut self.pending);
            if rows > 0 {
                self.queue(Stream::Err, &format!("\r\x1b[{rows}A\x1b[J"));
            }
            queued.iter().for_each(|(stream, text)| self.queue(*stream, text));
            for line in frame.render(self.err_colour).replace('\t', " ").lines().take(size.rows.saturating_sub(1)) {
                let line = console::truncate_str(line, size.columns.saturating_sub(1).max(1), "…");
                self.drawn.push(console::measure_text_width(&line));
                self.queue(Stream::Err, &format!("{line}\n"));
            }
        }
        for (stream, text) in self.pending.drain(..) {
            match stream {
                Stream::Out if self.out_error.is_none() => {
                    let mut out = io::stdout().lock();
                    self.out_error = out.write_all(text.as_bytes()).and_then(|()| out.flush()).err();
                }
                Stream::Out => {}
                // There is nowhere left to report that this failed.
                Stream::Err => drop(io::stderr().write_all(text.as_bytes())),
            }
        }
    }

    /// Whether stdout has stopped taking data.
    pub fn is_closed(&self) -> bool {
        self.out_error.is_some()
    }

    /// Why data was lost, unless its reader simply left.
    pub fn take_error(&mut self) -> Option<io::Error> {
        self.out_error.take_if(|error| error.kind() != io::ErrorKind::BrokenPipe)
    }

    fn queue(&mut self, stream: Stream, text: &str) {
        match self.pending.last_mut() {
            Some((last, queued)) if *last == stream => queued.push_str(text),
            _ => self.pending.push((stream, text.to_owned())),
        }
    }
}
