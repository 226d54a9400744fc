//! Slow and flaky clouds. The clock is paused, so days pass at once and every time is exact.

use std::time::Duration;

use stackwire_engine::Mode;
use stackwire_test_provider::{Effect, Fault, Operation};
use tokio::time::Instant;

use crate::fixture::{Fixture, object};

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

fn fixture(module: &str, operations: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.configure_module(&format!("{module}\n#- stackwire.hcl\noperations \"lab_*\" {{\n{operations}\n}}"));
    fixture
}

fn slow(on: Operation, delay: Duration) -> Fault {
    Fault::new(on, Effect::Delay).after(delay)
}

fn times(fixture: &Fixture, words: &str) -> Vec<Duration> {
    fixture.events.timeline(words).into_iter().map(|(time, _)| time).collect()
}

fn lines(fixture: &Fixture, words: &str) -> Vec<String> {
    fixture.events.timeline(words).into_iter().map(|(_, line)| line).collect()
}

#[tokio::test(start_paused = true)]
async fn a_create_that_takes_days_ends_well_and_says_so_every_ten_seconds() {
    let mut fixture = fixture(DB, "");
    let days = 3 * 86_400;
    fixture.cloud.inject(slow(Operation::Create, seconds(days + 5)));
    assert_eq!(fixture.changes().await, ["create db-1"]);
    assert_eq!(fixture.stored_ids(), ["db-1"]);
    let expected = (1..=days / 10).map(|n| (seconds(10 * n), format!("working create lab_object.db {}s", 10 * n)));
    assert!(fixture.events.timeline("").into_iter().eq(expected));
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_slow_call_says_that_it_is_working() {
    let mut fixture = fixture(LEASED, "");
    fixture.changes().await;
    fixture.configure_module(&LEASED.replace("name     = \"db\"", "name = \"db\"\nvalue = \"new\""));
    for on in [Operation::Open, Operation::Read, Operation::Plan, Operation::Update, Operation::Delete] {
        // The read begins while the lease is opened.
        fixture.cloud.inject(slow(on, seconds(if on == Operation::Read { 30 } else { 15 })).times(1));
    }
    fixture.changes().await;
    let expected = ["open ephemeral.lab_lease.key", "read lab_object.db", "plan lab_object.db", "update lab_object.db"];
    assert_eq!(lines(&fixture, "working"), expected.map(|call| format!("working {call} 10s")));
    assert!(fixture.round(Mode::Destroy).await);
    assert_eq!(lines(&fixture, "working"), ["working delete lab_object.db 10s"]);
}

const RETRY: &str = "retry {\non = [\"Throttl\"]\nattempts = 5\nbackoff = \"1m\"\n}";

#[tokio::test(start_paused = true)]
async fn retries_back_off_by_doubling_with_jitter() {
    let mut fixture = fixture(DB, RETRY);
    fixture.cloud.inject(Fault::new(Operation::Create, Effect::Error).saying("Throttled").times(4));
    let began = Instant::now();
    assert_eq!(fixture.changes().await, ["create db-1"]);
    assert_eq!(lines(&fixture, ""), [1, 2, 3, 4].map(|n| format!("retrying lab_object.db {n}/5 lab: Throttled")));
    let attempts = [times(&fixture, "retrying"), vec![began.elapsed()]].concat();
    for (pair, least) in attempts.windows(2).zip([60, 120, 240, 480]) {
        assert!((seconds(least)..=seconds(least + least / 4 + 1)).contains(&(pair[1] - pair[0])), "{attempts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_end_with_the_last_attempt_and_skip_other_errors() {
    for (message, retries) in [("Throttled", 4), ("Forbidden", 0)] {
        let mut fixture = fixture(DB, RETRY);
        fixture.cloud.inject(Fault::new(Operation::Create, Effect::Error).saying(message));
        assert!(!fixture.round(Mode::Normal).await);
        assert_eq!(times(&fixture, "retrying").len(), retries);
        assert_eq!(lines(&fixture, "error"), [format!("error lab: {message}")]);
        assert!(
            fixture
                .store
                .state
                .lock()
                .components
                .values()
                .all(|it| it.pending_operations.is_empty() && it.objects.is_empty())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_create_that_left_an_object_is_not_sent_again() {
    let mut fixture = fixture(DB, RETRY);
    fixture.cloud.inject(Fault::new(Operation::Create, Effect::Partial).saying("Throttled").times(1));
    assert!(!fixture.round(Mode::Normal).await);
    assert_eq!((fixture.cloud.ids(), fixture.stored_ids()), (vec!["db-1".into()], vec!["db-1".into()]));
    assert_eq!(fixture.changes().await, ["delete db-1", "create db-2"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_cuts_a_backoff_short() {
    let mut fixture = fixture(DB, RETRY);
    fixture.cloud.inject(Fault::new(Operation::Create, Effect::Error).saying("Throttled").times(1));
    let began = Instant::now();
    let stop = fixture.stop.clone();
    let (succeeded, ()) = tokio::join!(fixture.round(Mode::Normal), async {
        tokio::time::sleep(seconds(5)).await;
        stop.cancel();
    });
    assert_eq!((succeeded, began.elapsed(), fixture.cloud.ids()), (false, seconds(5), vec![]));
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
    let mut fixture = Fixture::new();
    fixture.configure_module(module);
    fixture.cloud.inject(Fault::new(Operation::Create, Effect::Hang).named("db"));
    for (name, minutes) in [("first", 40), ("neighbour", 60), ("later", 50)] {
        fixture.cloud.inject(slow(Operation::Create, seconds(60 * minutes)).named(name));
    }
    assert!(!fixture.round(Mode::Normal).await);
    // The stop waits for the neighbour in the same process, but not for what began after the timeout.
    let expected = [(30, "error Operation timed out"), (60, "error lab: interrupted while waiting")];
    assert_eq!(fixture.events.timeline("error"), expected.map(|(minutes, line)| (seconds(60 * minutes), line.into())));
    assert_eq!(fixture.stored_ids(), ["db-1", "first-1", "later-1", "neighbour-1"]);
}

/// The late call is not stopped, since its neighbour in the process is still working.
async fn outlast_timeout(fixture: &mut Fixture, operation: Operation, mode: Mode) {
    fixture.cloud.inject(slow(operation, seconds(120)).named("db").times(1));
    fixture.cloud.inject(slow(operation, seconds(180)).named("neighbour").times(1));
    assert!(!fixture.round(mode).await);
    assert_eq!(fixture.events.timeline("error"), [(seconds(60), "error Operation timed out".into())]);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_succeeds_late_is_recorded_as_done_unless_provisioners_are_owed() {
    let provisioner = "provisioner \"local-exec\" { command = \"true\" }";
    for (arguments, is_tainted) in [("", false), (provisioner, true)] {
        let mut fixture = Fixture::new();
        fixture.configure_module(&format!(
            "{}resource \"lab_item\" \"neighbour\" {{ name = \"neighbour\" }}\n#- stackwire.hcl\n\
             allow_local_exec = true\noperations \"lab_object\" {{ timeout = \"1m\" }}",
            object("db", arguments)
        ));
        outlast_timeout(&mut fixture, Operation::Create, Mode::Normal).await;
        let plan = fixture.plan(Mode::Normal).await.unwrap();
        let mut changes = plan.components.values().flat_map(|it| &it.objects).flat_map(|it| &it.change);
        assert_eq!(changes.any(|change| change.action.is_replace()), is_tainted);
        outlast_timeout(&mut fixture, Operation::Delete, Mode::Destroy).await;
        assert_eq!(fixture.stored_ids(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_counts_as_gone_only_once_it_has_had_time_to_settle() {
    let mut fixture = fixture(DB, "settle = \"2m\"");
    fixture.changes().await;
    fixture.cloud.inject(Fault::new(Operation::Read, Effect::Invisible).times(10));
    let began = Instant::now();
    assert_eq!(fixture.changes().await, [""; 0]);
    assert!((seconds(1)..seconds(120)).contains(&began.elapsed()));

    fixture.cloud.with(|world| world.delete("db-1")).unwrap();
    let began = Instant::now();
    assert_eq!(fixture.changes().await, ["create db-2"]);
    assert_eq!(began.elapsed(), seconds(120));
}

#[tokio::test(start_paused = true)]
async fn changes_with_one_key_take_turns_across_components_in_the_order_that_they_came() {
    let mut fixture = Fixture::new();
    fixture.configure(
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
    let plan = fixture.plan(Mode::Normal).await.unwrap();
    for (name, arrival) in [("b1", 1), ("a0", 2), ("b0", 3), ("a1", 4), ("c1", 5), ("c0", 6)] {
        fixture.cloud.inject(slow(Operation::Plan, seconds(arrival)).named(name));
    }
    fixture.cloud.inject(slow(Operation::Create, seconds(60)));
    assert!(fixture.apply(plan).await, "{:?}", fixture.events.diagnostics());
    assert_eq!(fixture.cloud.take_log(), ["b1", "c1", "a0", "c0", "b0", "a1"].map(|name| format!("create {name}-1")));
    let waiting = [("a", 0, "shared"), ("b", 0, "shared"), ("a", 1, "shared"), ("c", 0, "own")];
    let line = |(team, n, key)| format!("waiting component.team[\"{team}\"].lab_object.step[{n}] for {key}");
    assert_eq!(lines(&fixture, "waiting"), waiting.map(line));
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_renewed_for_as_long_as_its_user_takes() {
    let mut fixture = fixture(LEASED, "");
    fixture.cloud.inject(slow(Operation::Create, seconds(86_400 + 600)));
    // The cloud refuses the password if the lease has expired, and stale private data is misuse.
    assert_eq!(fixture.changes().await, ["create db-1"]);
    assert_eq!(times(&fixture, "lease Renewed").len(), 48);
    assert_eq!(lines(&fixture, "lease").last().unwrap(), "lease Closed");
    assert!(fixture.cloud.world().leases.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_cannot_be_renewed_fails_the_apply_and_is_still_closed() {
    let mut fixture = fixture(LEASED, "");
    fixture.cloud.inject(slow(Operation::Create, seconds(2000)));
    fixture.cloud.inject(Fault::new(Operation::Renew, Effect::Error));
    assert!(!fixture.round(Mode::Normal).await);
    assert_eq!(lines(&fixture, "error"), ["error lab: renew of key failed"]);
    assert_eq!(fixture.stored_ids(), ["db-1"]);
    assert!(fixture.cloud.world().leases.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_close_is_awaited_for_ten_seconds_and_no_longer() {
    let mut fixture = fixture(LEASED, "");
    fixture.cloud.inject(slow(Operation::Close, seconds(9)).times(1));
    let plan = fixture.plan(Mode::Normal).await.unwrap();
    fixture.cloud.inject(slow(Operation::Close, seconds(3600)));
    let began = Instant::now();
    assert!(!fixture.apply(plan).await);
    assert_eq!(began.elapsed(), seconds(10));
    assert_eq!(lines(&fixture, "error"), ["error Ephemeral resource was not closed in time"]);
    assert_eq!(lines(&fixture, "lease").last().unwrap(), "lease Errored");
    assert_eq!(fixture.stored_ids(), ["db-1"]);
}
