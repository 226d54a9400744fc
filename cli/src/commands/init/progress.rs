//! Shows the progress of installation: a bar for each one under way, and a line for each one that is done.

use parking_lot::Mutex;
use serde_json::json;
use stackwire_install::{Event, Trust};

use crate::draw::words::{counted, duration};
use crate::terminal::Terminal;
use crate::terminal::text::{CYAN, DIM, GREEN, PLAIN, Text, YELLOW, columns};

const BAR_WIDTH: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Module,
    Provider,
}

struct Row {
    kind: Kind,
    name: String,
    version: Option<String>,
    /// The bytes so far, and in all if the server says.
    received: Option<(u64, Option<u64>)>,
    has_ended: bool,
}

#[derive(Default)]
pub struct InstallProgress {
    rows: Mutex<Vec<Row>>,
    /// The lines that have not been shown yet.
    unshown_lines: Mutex<Text>,
}

impl InstallProgress {
    /// Gives the number of a new row.
    pub fn add(&self, kind: Kind, name: String) -> usize {
        let mut rows = self.rows.lock();
        rows.push(Row { kind, name, version: None, received: None, has_ended: false });
        rows.len() - 1
    }

    pub fn mark_failed(&self, row: usize) {
        self.rows.lock()[row].has_ended = true;
    }

    pub fn report(&self, row: usize, event: Event) {
        let row = &mut self.rows.lock()[row];
        row.has_ended |= matches!(event, Event::AlreadyInstalled | Event::Installed(_));
        let (style, verb, remark) = match event {
            Event::Selected(version) => return row.version = Some(version.to_string()),
            Event::Fetching { .. } => return row.received = None,
            Event::Received { bytes, total } => return row.received = Some((bytes, total)),
            Event::Warning(text) => (YELLOW, "warning", text),
            Event::Retrying { problem, delay } => (YELLOW, "retrying", format!("in {}: {problem}", duration(delay))),
            Event::AlreadyInstalled => (PLAIN, "using", String::new()),
            Event::Installed(Trust::Signed { is_official: true, .. }) => {
                (GREEN, "installed", "signed by HashiCorp".into())
            }
            Event::Installed(Trust::Signed { key_id, .. }) => (GREEN, "installed", format!("signed by key {key_id}")),
            Event::Installed(Trust::Checksum) => (GREEN, "installed", "checksum verified, not signed".into()),
            Event::Installed(Trust::None) => (GREEN, "installed", String::new()),
        };
        let remark = if remark.is_empty() { remark } else { format!(" ({remark})") };
        self.unshown_lines.lock().cell(style, verb, 10).plain(row.label()).push(DIM, remark).end();
    }

    pub fn draw(&self, terminal: &mut Terminal) {
        terminal.err(&std::mem::take(&mut *self.unshown_lines.lock()));
        let rows = self.rows.lock();
        let busy = || rows.iter().filter(|row| !row.has_ended);
        let width = busy().map(|row| columns(&row.label())).max().unwrap_or(0);
        let width = width.min(terminal.live_size().map_or(0, |size| size.columns / 2));
        let mut frame = Text::new();
        for row in busy() {
            let (filled, amount) = match row.received {
                Some((bytes, Some(total @ 1..))) => {
                    (BAR_WIDTH as u64 * bytes.min(total) / total, format!("{} of {}", size(bytes), size(total)))
                }
                Some((bytes, _)) => (0, size(bytes)),
                None => (0, String::new()),
            };
            frame.spaces(2).cell(PLAIN, &row.label(), width).spaces(2).push(CYAN, "█".repeat(filled as usize));
            frame.push(DIM, "░".repeat(BAR_WIDTH - filled as usize)).plain(format!(" {amount}")).end();
        }
        terminal.draw(&frame);
    }

    /// Such as "1 module and 2 providers".
    pub fn totals(&self) -> String {
        let count = |kind| self.rows.lock().iter().filter(|row| row.kind == kind).count();
        format!("{} and {}", counted(count(Kind::Module), "module"), counted(count(Kind::Provider), "provider"))
    }

    pub fn to_json(&self) -> String {
        let rows = self.rows.lock();
        let list = |kind| {
            let of_kind = rows.iter().filter(|row| row.kind == kind);
            of_kind.map(|row| json!({ "source": row.name, "version": row.version })).collect::<Vec<_>>()
        };
        json!({ "modules": list(Kind::Module), "providers": list(Kind::Provider) }).to_string()
    }
}

impl Row {
    fn label(&self) -> String {
        let kind = if self.kind == Kind::Module { "module" } else { "provider" };
        let version = self.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        format!("{kind} {}{version}", self.name)
    }
}

fn size(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
