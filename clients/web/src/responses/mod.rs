//! What the page can ask about runs, and the JSON that it gets. `ui/types.d.ts` declares the same shapes.
//!
//! Invariant: an answer takes time linear in the round, apart from sorting, and lists at most a window of it.

mod diagnostics;
mod graph;
mod objects;
mod plan;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;

use std::ops::Add;
use std::time::Duration;

use prost_types::Timestamp;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::{ListRunsResponse, Run, RunStatus, Stack, Totals};

use self::objects::Selection;
use super::log::{Log, Moment};

const LARGEST_WINDOW: usize = 500;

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
    Diagnostics { window: Window },
}

/// A range of rows in a list.
#[derive(Clone, Copy, Deserialize)]
struct Window {
    first: usize,
    count: usize,
}

impl Window {
    /// The length of `all`, and this range of it. A list that has shrunk gives its last rows.
    fn show<T>(self, all: &[T], describe: impl FnMut(&T) -> Json) -> Json {
        let count = self.count.clamp(1, LARGEST_WINDOW);
        let first = if self.first < all.len() { self.first } else { all.len().saturating_sub(1) / count * count };
        let rows: Vec<_> = all[first..].iter().take(count).map(describe).collect();
        json!({"total": all.len(), "first": first, "rows": rows})
    }
}

impl ViewRequest {
    pub fn respond(&self, log: &mut Log) -> Json {
        let time = self.time.and_then(|time| Duration::try_from_secs_f64(time / 1000.0).ok());
        let at = time.map(|time| log.sequence_at(time)).or(self.moment.at);
        let extent = json!({"isLive": log.is_live(), "sequence": log.last_sequence(), "length": millis(log.length())});
        let mut snapshot = log.snapshot(Moment { at, ..self.moment });
        snapshot.now = snapshot.now.max(time.unwrap_or_default());
        let panel = match &self.panel {
            Panel::Overview => summary::overview(&snapshot),
            Panel::Resources { selection, window } => objects::list(&snapshot, selection, *window),
            Panel::Plan { selection, window } => plan::plan(&snapshot, selection, *window),
            Panel::Timeline(options) => timeline::timeline(&snapshot, options),
            Panel::Diagnostics { window } => window.show(&diagnostics::errors_first(&snapshot), diagnostics::describe),
        };
        let detail = self.resource.as_ref().and_then(|label| objects::detail(&snapshot, label));
        json!({"extent": extent, "summary": summary::summary(&snapshot), "panel": panel, "detail": detail})
    }
}

pub(super) fn catalog(stacks: &[Stack], runs: &ListRunsResponse) -> Json {
    let stack = |stack: &Stack| {
        let deployments = stack.deployments.iter().map(|deployment| {
            let latest = deployment.latest_run.as_ref().map(run);
            json!({"name": deployment.name, "stateVersion": deployment.state_version, "latestRun": latest})
        });
        json!({"name": stack.name, "deployments": Json::from_iter(deployments)})
    };
    json!({
        "stacks": Json::from_iter(stacks.iter().map(stack)),
        "runs": Json::from_iter(runs.runs.iter().map(run)),
        "nextPage": runs.next_page_token,
    })
}

pub(super) fn run(run: &Run) -> Json {
    let since_epoch = |time: Timestamp| time.seconds as f64 * 1e3 + f64::from(time.nanos) / 1e6;
    json!({
        "id": run.id,
        "stack": run.stack,
        "deployment": run.deployment,
        "mode": run.mode().as_str_name(),
        "planOnly": run.plan_only,
        "startedBy": run.started_by,
        "created": run.create_time.map(since_epoch),
        "ended": run.end_time.map(since_epoch),
        "status": status(run.status.as_ref().unwrap_or(&RunStatus::default())),
    })
}

fn status(status: &RunStatus) -> Json {
    json!({
        "phase": status.phase().as_str_name(),
        "round": status.round,
        "reasons": status.reasons,
        "planned": status.planned.map(totals),
        "applied": status.applied.map(totals),
    })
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
