//! What the page can ask about runs, and the JSON that it gets. `ui/types.d.ts` declares the same shapes.
//!
//! Invariant: an answer takes time linear in the round, apart from sorting, and lists at most a window of it.

mod diagnostics;
mod graph;
mod objects;
mod plan;
mod runs;
mod selection;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;
mod window;

use std::ops::Add;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::Totals;

pub(super) use self::runs::{run, since_epoch};
use self::selection::Selection;
pub(super) use self::window::{Search, Window};
use super::log::{Log, Moment};

/// All that one drawing of a run needs, so that its parts agree.
#[derive(Deserialize)]
pub(super) struct ViewRequest {
    #[serde(flatten)]
    moment: Moment,
    /// In place of `at`: after what had happened this many milliseconds into the run.
    time: Option<f64>,
    panel: Panel,
    /// The label of an object to describe in full.
    resource: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "name", rename_all = "camelCase")]
enum Panel {
    Overview,
    Resources { selection: Selection, window: Window },
    Plan { selection: Selection, window: Window },
    Timeline(timeline::Options),
    Diagnostics { search: Search, window: Window },
}

impl ViewRequest {
    pub fn respond(&self, log: &mut Log) -> Json {
        let time = self.time.and_then(|time| Duration::try_from_secs_f64(time / 1000.0).ok());
        let at = time.map(|time| log.sequence_at(time)).or(self.moment.at);
        let extent = json!({"isLive": log.is_live(), "sequence": log.last_sequence(), "length": millis(log.length())});
        let mut snapshot = log.snapshot(Moment { at, ..self.moment });
        snapshot.now = snapshot.now.max(time.unwrap_or_default());
        let open = self.resource.as_ref().and_then(|label| snapshot.round.object(label));
        let panel = match &self.panel {
            Panel::Overview => summary::overview(&snapshot),
            Panel::Resources { selection, window } => objects::list(&snapshot, selection, *window, open),
            Panel::Plan { selection, window } => plan::plan(&snapshot, selection, *window),
            Panel::Timeline(options) => timeline::timeline(&snapshot, options, open),
            Panel::Diagnostics { search, window } => diagnostics::list(&snapshot, search, *window),
        };
        let detail = open.map(|object| objects::detail(&snapshot, object));
        json!({"extent": extent, "summary": summary::summary(&snapshot), "panel": panel, "detail": detail})
    }
}

fn totals(totals: Totals) -> Json {
    let Totals { add, change, remove, import, r#move, forget, defer, action_invocation, drift } = totals;
    json!({
        "add": add, "change": change, "remove": remove, "import": import, "move": r#move, "forget": forget,
        "defer": defer, "invoke": action_invocation, "drift": drift,
    })
}

fn sum(all: impl Iterator<Item = Totals>) -> Option<Totals> {
    all.reduce(Totals::add)
}

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}
