//! How counts, times and statuses are put into words.

use std::time::{Duration, SystemTime};

use prost_types::Timestamp;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::policy_result::Verdict;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{PolicyResult, Run, RunStatus, Totals};
use stackwire_view::WaitReason;
pub use stackwire_view::counted;

pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{}.{}s", duration.as_secs(), duration.subsec_millis() / 100),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn time(time: Option<Timestamp>) -> String {
    time.map(|time| Timestamp { nanos: 0, ..time }.to_string()).unwrap_or_default()
}

/// Such as "2 to add, 1 to destroy".
pub fn planned(totals: &Totals) -> String {
    tally(
        totals,
        ["to add", "to change", "to destroy", "to import", "to move", "to forget", "to invoke", "drifted", "deferred"],
    )
}

/// Such as "2 added, 1 destroyed".
pub fn applied(totals: &Totals) -> String {
    let done = Totals { defer: 0, ..*totals };
    tally(
        &done,
        ["added", "changed", "destroyed", "imported", "moved", "forgotten", "invoked", "refreshed", "deferred"],
    )
}

fn tally(totals: &Totals, words: [&str; 9]) -> String {
    let Totals { add, change, remove, import, r#move, forget, action_invocation, drift, defer } = *totals;
    let counts = [add, change, remove, import, r#move, forget, action_invocation, drift, defer];
    let parts: Vec<_> = counts.iter().zip(words).filter(|(n, _)| **n > 0).map(|(n, w)| format!("{n} {w}")).collect();
    if parts.is_empty() { "no resource changes".to_owned() } else { parts.join(", ") }
}

pub fn verdict(result: &PolicyResult) -> String {
    let verdict = match result.verdict() {
        Verdict::Pass => "passes the plan",
        Verdict::Refuse => "REFUSES the plan",
        Verdict::Hold => "HOLDS the plan for a person",
        Verdict::Error | Verdict::Unspecified => "has FAILED, which holds the plan for a person",
    };
    format!("Policy `{}` {verdict}.", result.name)
}

pub fn wait_reason(wait_reason: &WaitReason) -> String {
    match wait_reason {
        WaitReason::Limit(pattern) => format!("held back by the limit on \"{pattern}\""),
        WaitReason::Provisioner(name) => format!("running {name}"),
        WaitReason::Settle(settle) => format!("not found, looking for it for up to {}", duration(*settle)),
        WaitReason::Retry { attempt, attempts, delay, error } => {
            let error = error.lines().next().unwrap_or_default();
            format!("attempt {attempt} of {attempts} failed, retrying after {}: {error}", duration(*delay))
        }
    }
}

/// What a run has done or, until it does something, what it plans.
pub fn changes(status: &RunStatus) -> String {
    match (status.applied.filter(|totals| *totals != Totals::default()), &status.planned) {
        (Some(done), Some(next)) if status.phase() == Phase::AwaitingApproval => {
            format!("{}; {}", applied(&done), planned(next))
        }
        (Some(totals), _) => applied(&totals),
        (None, Some(totals)) => planned(totals),
        (None, None) => String::new(),
    }
}

/// What a run is for, in the words of the command that starts one.
pub fn kind(run: &Run) -> String {
    let kind = match (run.plan_only, run.mode()) {
        (true, PlanMode::Normal) => "plan",
        (true, PlanMode::Destroy) => "plan to destroy",
        (true, PlanMode::RefreshOnly) => "plan to refresh",
        (false, PlanMode::Normal) => "apply",
        (false, PlanMode::Destroy) => "destroy",
        (false, PlanMode::RefreshOnly) => "refresh",
    };
    kind.to_owned()
}

/// A sentence for each way in which a plan has not looked at everything.
pub fn limits(status: &RunStatus) -> Vec<String> {
    let mut sentences = Vec::new();
    if status.left_out_count > 0 {
        sentences.push(format!(
            "This plan is partial: it leaves out {}.",
            counted(status.left_out_count as usize, "instance")
        ));
    }
    if status.unread_count > 0 {
        let age = status.last_read_time.and_then(|time| SystemTime::try_from(time).ok()?.elapsed().ok());
        let last = age.map_or("When they were last read is not known".to_owned(), |age| {
            format!("Their last read is at most {} old ({})", duration(age), time(status.last_read_time))
        });
        sentences.push(format!(
            "This plan has not read {}, so it shows no drift there. {last}.",
            counted(status.unread_count as usize, "object")
        ));
    }
    sentences
}
