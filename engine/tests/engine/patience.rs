//! Slow and flaky clouds. The clock is paused, so days pass at once and every time is exact.

use std::time::Duration;

use stackwire_engine::Mode;
use stackwire_test_provider::{Effect, Fault, Operation};
use tokio::time::Instant;

use crate::rig::{Rig, object};

const DB: &str = r#"resource "lab_object" "db" { name = "db" }"#;

const LEASED: &str = r#"
ephemeral "lab_lease" "key" {
  name = "key"
  ttl  = 3600
}
resource "lab_object" "db" {
  name     = "db"
  password = ephemeral.lab_lease.key.token
}"#;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn rig(module: &str, operations: &str) -> Rig {
    let mut rig = Rig::new();
    rig.configure_module(&format!("{module}\n#- stackwire.hcl\noperations \"lab_*\" {{\n{operations}\n}}"));
    rig
}

fn slow(on: Operation, delay: Duration) -> Fault {
    Fault::new(on, Effect::Delay).after(delay)
}

fn times(rig: &Rig, words: &str) -> Vec<Duration> {
    rig.heard.timeline(words).into_iter().map(|(time, _)| time).collect()
}

fn lines(rig: &Rig, words: &str) -> Vec<String> {
    rig.heard.timeline(words).into_iter().map(|(_, line)| line).collect()
}

#[tokio::test(start_paused = true)]
async fn a_create_that_takes_days_ends_well_and_says_so_every_ten_seconds() {
    let (mut rig, days) = (rig(DB, ""), 3 * 86_400);
    rig.cloud.inject(slow(Operation::Create, seconds(days + 5)));
    assert_eq!(rig.changes().await, ["create db-1"]);
    assert_eq!(rig.stored_ids(), ["db-1"]);
    let expected = (1..=days / 10).map(|n| (seconds(10 * n), format!("working create lab_object.db {}s", 10 * n)));
    assert!(rig.heard.timeline("").into_iter().eq(expected));
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_slow_call_says_that_it_is_working() {
    let mut rig = rig(LEASED, "");
    rig.changes().await;
    rig.configure_module(&LEASED.replace("name     = \"db\"", "name = \"db\"\nvalue = \"new\""));
    for on in [Operation::Open, Operation::Read, Operation::Plan, Operation::Update, Operation::Delete] {
        rig.cloud.inject(slow(on, seconds(15)).times(1));
    }
    rig.changes().await;
    let expected = ["open ephemeral.lab_lease.key", "read lab_object.db", "plan lab_object.db", "update lab_object.db"];
    assert_eq!(lines(&rig, "working"), expected.map(|call| format!("working {call} 10s")));
    assert!(rig.round(Mode::Destroy).await);
    assert_eq!(lines(&rig, "working"), ["working delete lab_object.db 10s"]);
}

const RETRY: &str = "retry {\non = [\"Throttl\"]\nattempts = 5\nbackoff = \"1m\"\n}";

#[tokio::test(start_paused = true)]
async fn retries_back_off_by_doubling_with_jitter() {
    let mut rig = rig(DB, RETRY);
    rig.cloud.inject(Fault::new(Operation::Create, Effect::Error).saying("Throttled").times(4));
    let began = Instant::now();
    assert_eq!(rig.changes().await, ["create db-1"]);
    assert_eq!(lines(&rig, ""), [1, 2, 3, 4].map(|n| format!("retrying lab_object.db {n}/5 lab: Throttled")));
    let attempts = [times(&rig, "retrying"), vec![began.elapsed()]].concat();
    for (pair, least) in attempts.windows(2).zip([60, 120, 240, 480]) {
        assert!((seconds(least)..=seconds(least + least / 4 + 1)).contains(&(pair[1] - pair[0])), "{attempts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_end_with_the_last_attempt_and_skip_other_errors() {
    for (message, retries) in [("Throttled", 4), ("Forbidden", 0)] {
        let mut rig = rig(DB, RETRY);
        rig.cloud.inject(Fault::new(Operation::Create, Effect::Error).saying(message));
        assert!(!rig.round(Mode::Normal).await);
        assert_eq!(times(&rig, "retrying").len(), retries);
        assert_eq!(lines(&rig, "error"), [format!("error lab: {message}")]);
        assert!(rig.store.state.lock().components.values().all(|it| it.notes.is_empty() && it.objects.is_empty()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_create_that_left_an_object_is_not_sent_again() {
    let mut rig = rig(DB, RETRY);
    rig.cloud.inject(Fault::new(Operation::Create, Effect::Partial).saying("Throttled").times(1));
    assert!(!rig.round(Mode::Normal).await);
    assert_eq!((rig.cloud.ids(), rig.stored_ids()), (vec!["db-1".into()], vec!["db-1".into()]));
    assert_eq!(rig.changes().await, ["delete db-1", "create db-2"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_cuts_a_backoff_short() {
    let mut rig = rig(DB, RETRY);
    rig.cloud.inject(Fault::new(Operation::Create, Effect::Error).saying("Throttled").times(1));
    let (began, stop) = (Instant::now(), rig.stop.clone());
    let (succeeded, ()) = tokio::join!(rig.round(Mode::Normal), async {
        tokio::time::sleep(seconds(5)).await;
        stop.cancel();
    });
    assert_eq!((succeeded, began.elapsed(), rig.cloud.ids()), (false, seconds(5), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_reported_at_once_spares_its_neighbour_and_keeps_the_object() {
    let module = r#"
resource "lab_object" "db" { name = "db" }
resource "lab_item" "first" { name = "first" }
resource "lab_item" "neighbour" { name = "neighbour" }
resource "lab_item" "later" {
  name       = "later"
  depends_on = [lab_item.first]
}
#- stackwire.hcl
operations "lab_object" { timeout = "30m" }"#;
    let mut rig = Rig::new();
    rig.configure_module(module);
    rig.cloud.inject(Fault::new(Operation::Create, Effect::Hang).named("db"));
    for (name, minutes) in [("first", 40), ("neighbour", 60), ("later", 50)] {
        rig.cloud.inject(slow(Operation::Create, seconds(60 * minutes)).named(name));
    }
    assert!(!rig.round(Mode::Normal).await);
    // The stop waits for the neighbour in the same process, but not for what began after the timeout.
    let expected = [(30, "error Operation timed out"), (60, "error lab: interrupted while waiting")];
    assert_eq!(rig.heard.timeline("error"), expected.map(|(minutes, line)| (seconds(60 * minutes), line.into())));
    assert_eq!(rig.stored_ids(), ["db-1", "first-1", "later-1", "neighbour-1"]);
}

/// The late call is not stopped, since its neighbour in the process is still working.
async fn outlast_timeout(rig: &mut Rig, operation: Operation, mode: Mode) {
    rig.cloud.inject(slow(operation, seconds(120)).named("db").times(1));
    rig.cloud.inject(slow(operation, seconds(180)).named("neighbour").times(1));
    assert!(!rig.round(mode).await);
    assert_eq!(rig.heard.timeline("error"), [(seconds(60), "error Operation timed out".into())]);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_succeeds_late_is_recorded_as_done_unless_provisioners_are_owed() {
    let provisioner = "provisioner \"local-exec\" { command = \"true\" }";
    for (arguments, is_tainted) in [("", false), (provisioner, true)] {
        let mut rig = Rig::new();
        rig.configure_module(&format!(
            "{}resource \"lab_item\" \"neighbour\" {{ name = \"neighbour\" }}\n#- stackwire.hcl\n\
             allow_local_exec = true\noperations \"lab_object\" {{ timeout = \"1m\" }}",
            object("db", arguments)
        ));
        outlast_timeout(&mut rig, Operation::Create, Mode::Normal).await;
        let plan = rig.plan(Mode::Normal).await.unwrap();
        let mut changes = plan.components.values().flat_map(|it| &it.objects).flat_map(|it| &it.change);
        assert_eq!(changes.any(|change| change.action.is_replace()), is_tainted);
        outlast_timeout(&mut rig, Operation::Delete, Mode::Destroy).await;
        assert_eq!(rig.stored_ids(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_counts_as_gone_only_once_it_has_had_time_to_settle() {
    let mut rig = rig(DB, "settle = \"2m\"");
    rig.changes().await;
    rig.cloud.inject(Fault::new(Operation::Read, Effect::Invisible).times(10));
    let began = Instant::now();
    assert_eq!(rig.changes().await, [""; 0]);
    assert!((seconds(1)..seconds(120)).contains(&began.elapsed()));

    rig.cloud.with(|world| world.delete("db-1")).unwrap();
    let began = Instant::now();
    assert_eq!(rig.changes().await, ["create db-2"]);
    assert_eq!(began.elapsed(), seconds(120));
}

#[tokio::test(start_paused = true)]
async fn changes_with_one_key_take_turns_across_components_in_the_order_that_they_came() {
    let mut rig = Rig::new();
    rig.configure(
        r#"
#- main.tfcomponent.hcl
@lab
provider "lab" "main" {}
component "team" {
  for_each  = { a = "shared", b = "shared", c = "own" }
  source    = "./team"
  inputs    = { name = each.key, api = each.value }
  providers = { lab = provider.lab.main }
}
#- team/main.tf
@lab
variable "name" { type = string }
variable "api" { type = string }
resource "lab_object" "step" {
  count = 2
  name  = "${var.name}${count.index}"
  api   = var.api
}
#- stackwire.hcl
operations "lab_object" {
  limit {
    key = self.api
    max = 1
  }
}"#,
    );
    let plan = rig.plan(Mode::Normal).await.unwrap();
    for (name, arrival) in [("b1", 1), ("a0", 2), ("b0", 3), ("a1", 4), ("c1", 5), ("c0", 6)] {
        rig.cloud.inject(slow(Operation::Plan, seconds(arrival)).named(name));
    }
    rig.cloud.inject(slow(Operation::Create, seconds(60)));
    assert!(rig.apply(plan).await, "{:?}", rig.heard.diagnostics());
    assert_eq!(rig.cloud.take_log(), ["b1", "c1", "a0", "c0", "b0", "a1"].map(|name| format!("create {name}-1")));
    let waiting = [("a", 0, "shared"), ("b", 0, "shared"), ("a", 1, "shared"), ("c", 0, "own")];
    let line = |(team, n, key)| format!("waiting component.team[\"{team}\"].lab_object.step[{n}] for {key}");
    assert_eq!(lines(&rig, "waiting"), waiting.map(line));
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_renewed_for_as_long_as_its_user_takes() {
    let mut rig = rig(LEASED, "");
    rig.cloud.inject(slow(Operation::Create, seconds(86_400 + 600)));
    // The cloud refuses the password if the lease has expired, and stale private data is misuse.
    assert_eq!(rig.changes().await, ["create db-1"]);
    assert_eq!(times(&rig, "lease Renewed").len(), 48);
    assert_eq!(lines(&rig, "lease").last().unwrap(), "lease Closed");
    assert!(rig.cloud.world().leases.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_cannot_be_renewed_fails_the_apply_and_is_still_closed() {
    let mut rig = rig(LEASED, "");
    rig.cloud.inject(slow(Operation::Create, seconds(2000)));
    rig.cloud.inject(Fault::new(Operation::Renew, Effect::Error));
    assert!(!rig.round(Mode::Normal).await);
    assert_eq!(lines(&rig, "error"), ["error lab: renew of key failed"]);
    assert_eq!(rig.stored_ids(), ["db-1"]);
    assert!(rig.cloud.world().leases.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_close_is_awaited_for_ten_seconds_and_no_longer() {
    let mut rig = rig(LEASED, "");
    rig.cloud.inject(slow(Operation::Close, seconds(9)).times(1));
    let plan = rig.plan(Mode::Normal).await.unwrap();
    rig.cloud.inject(slow(Operation::Close, seconds(3600)));
    let began = Instant::now();
    assert!(!rig.apply(plan).await);
    assert_eq!(began.elapsed(), seconds(10));
    assert_eq!(lines(&rig, "error"), ["error Ephemeral resource was not closed in time"]);
    assert_eq!(lines(&rig, "lease").last().unwrap(), "lease Errored");
    assert_eq!(rig.stored_ids(), ["db-1"]);
}
