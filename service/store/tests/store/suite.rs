//! What every backend must do. Each `Store` that a test opens stands for a process.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use stackwire_store::*;
use tokio::task::JoinSet;

use crate::support::*;

async fn next_id(store: &Store, filter: ClaimFilter) -> Option<String> {
    store.claim(filter).await.unwrap().map(|claim| claim.run.id)
}

async fn run_ids(store: &Store, filter: RunFilter) -> Vec<String> {
    store.runs(filter).await.unwrap().into_iter().map(|run| run.id).collect()
}

pub async fn a_second_run_is_told_who_holds_the_deployment(place: &Place) {
    let (one, other) = (place.open().await, place.open().await);
    let lease = start(&one, "first", "prod").await;

    let both = NewRuns { runs: vec![new_run("free", "dev"), new_run("second", "prod")], ..NewRuns::default() };
    assert!(matches!(other.create_runs(both.clone(), None).await, Err(Error::Held(run)) if run.id == "first"));
    assert!(matches!(other.run("free").await, Err(Error::NoSuchRun(_))));
    assert!(matches!(other.edit_state(&key("prod"), write(0, "a=1")).await, Err(Error::Held(_))));
    assert!(matches!(other.read_idle_state(&key("prod"), None).await, Err(Error::Held(_))));

    end(&one, &lease).await;
    other.create_runs(both, None).await.unwrap();
}

pub async fn runs_of_a_deployment_take_turns(place: &Place) {
    let store = place.open().await;
    let lease = start(&store, "first", "prod").await;
    for (id, deployment) in [("second", "prod"), ("third", "prod"), ("beside", "dev")] {
        enqueue(&store, new_run(id, deployment)).await;
    }
    assert_eq!(next_id(&store, ClaimFilter::Any).await.as_deref(), Some("beside"));
    assert_eq!(next_id(&store, ClaimFilter::Any).await, None);
    end(&store, &lease).await;
    assert_eq!(next_id(&store, ClaimFilter::Any).await.as_deref(), Some("second"));
    assert_eq!(next_id(&store, ClaimFilter::Any).await, None);
    assert_eq!(store.claimed().await.unwrap().len(), 2);
}

pub async fn each_run_is_claimed_once(place: &Place) {
    let store = place.open().await;
    let runs = (0..30).map(|index| new_run(&format!("run{index}"), &format!("d{index}"))).collect();
    store.create_runs(NewRuns { runs, ..NewRuns::default() }, None).await.unwrap();

    let mut servers = JoinSet::new();
    for _ in 0..3 {
        let server = place.open().await;
        servers.spawn(async move {
            let mut ids = Vec::new();
            while let Some(id) = next_id(&server, ClaimFilter::Any).await {
                ids.push(id);
            }
            ids
        });
    }
    let ids = servers.join_all().await.concat();
    assert_eq!((ids.len(), ids.iter().collect::<BTreeSet<_>>().len()), (30, 30));
}

pub async fn a_pinned_run_is_only_for_its_process(place: &Place) {
    let (one, other) = (place.open().await, place.open().await);
    enqueue(&one, new_run("shared", "dev")).await;
    enqueue(&one, NewRun { pinned: true, ..new_run("pinned", "prod") }).await;
    assert_eq!(next_id(&other, ClaimFilter::Pinned).await, None);
    assert_eq!(next_id(&one, ClaimFilter::Cancelled).await, None);
    assert_eq!(next_id(&other, ClaimFilter::Any).await.as_deref(), Some("shared"));
    assert_eq!(next_id(&other, ClaimFilter::Any).await, None);
    assert_eq!(next_id(&one, ClaimFilter::Pinned).await.as_deref(), Some("pinned"));
}

pub async fn a_cancelled_run_is_handed_out_ahead_of_its_turn(place: &Place) {
    let store = place.open().await;
    start(&store, "first", "prod").await;
    enqueue(&store, new_run("second", "prod")).await;
    assert!(cancel(&store, "second").await.unwrap().cancel_requested);
    assert_eq!(next_id(&store, ClaimFilter::Cancelled).await.as_deref(), Some("second"));
}

pub async fn a_dead_holders_runs_are_taken_over(place: &Place) {
    let (doomed, heir) = (place.open().await, place.open().await);
    let old = start(&doomed, "running", "prod").await;
    doomed.commit(&old, changing(0, "a=1")).await.unwrap();
    enqueue(&doomed, NewRun { pinned: true, ..new_run("pinned", "dev") }).await;
    enqueue(&doomed, new_run("shared", "qa")).await;
    assert!(heir.claim_abandoned().await.unwrap().is_empty());

    doomed.close().await;
    let claims = heir.claim_abandoned().await.unwrap();
    assert_eq!(claims.iter().map(|claim| claim.run.id.as_str()).collect::<BTreeSet<_>>(), ["pinned", "running"].into());
    assert!(heir.claim_abandoned().await.unwrap().is_empty());
    assert!(matches!(heir.commit(&old, changing(0, "a=2")).await, Err(Error::Fenced)));
    assert_eq!(state(&heir, "prod", None).await, "v1 a=1");
    assert_eq!(next_id(&heir, ClaimFilter::Any).await.as_deref(), Some("shared"));
    assert_eq!(next_id(&heir, ClaimFilter::Any).await, None);
}

pub async fn a_log_has_no_gap_or_repeat(place: &Place) {
    let store = place.open().await;
    let lease = start(&store, "run", "prod").await;
    let secret = LogChunk { private: Some(bytes("secret")), ..chunk(2, 4) };
    let commit = |chunk: &LogChunk, ends| Commit { log: Some(chunk.clone()), ends, ..Commit::default() };

    for _attempt in 0..2 {
        store.commit(&lease, commit(&secret, false)).await.unwrap();
    }
    for wrong in [chunk(6, 7), chunk(4, 5)] {
        assert!(matches!(store.commit(&lease, commit(&wrong, false)).await, Err(Error::LogGap { stored: 4, .. })));
    }
    for _attempt in 0..2 {
        store.commit(&lease, commit(&chunk(5, 5), true)).await.unwrap();
    }
    assert!(matches!(store.commit(&lease, commit(&chunk(6, 6), false)).await, Err(Error::Fenced)));

    let page = store.read_log("run", 3, true).await.unwrap();
    assert_eq!((page.chunks, page.last_sequence, page.ended), (vec![secret, chunk(5, 5)], 5, true));
    assert!(store.read_log("run", u64::MAX, true).await.unwrap().chunks.is_empty());
}

pub async fn a_failed_commit_leaves_nothing_and_spoils_no_other(place: &Place) {
    let store = place.open().await;
    let (good, bad) = (start(&store, "good", "dev").await, start(&store, "bad", "prod").await);
    let commit = |base| Commit { log: Some(chunk(2, 2)), statuses: vec![bytes("applying")], ..changing(base, "a=1") };
    let (failed, stored) = tokio::join!(store.commit(&bad, commit(7)), store.commit(&good, commit(0)));
    assert!(failed.is_err() && stored.is_ok());
    assert_eq!(store.read_log("bad", 1, true).await.unwrap().chunks, [chunk(1, 1)]);
    assert_eq!(store.run("bad").await.unwrap().status, "queued");
    assert_eq!(store.run("good").await.unwrap().status, "applying");
    assert_eq!(state(&store, "dev", None).await, "v1 a=1");
}

pub async fn every_version_of_state_can_be_read(place: &Place) {
    let store = place.open().await;
    assert_eq!(state(&store, "prod", None).await, "v0");
    let lease = start(&store, "run", "prod").await;
    for (base, changes) in [(0, "a=1 B=1 note=x"), (0, "note c=1"), (1, "a=2 B"), (1, "c"), (1, "c=2")] {
        store.commit(&lease, changing(base, changes)).await.unwrap();
    }
    end(&store, &lease).await;
    assert_eq!(store.edit_state(&key("prod"), write(2, "B=3 a")).await.unwrap(), 3);

    assert_eq!(state(&store, "prod", Some(1)).await, "v1 B=1 a=1 c=1");
    assert_eq!(state(&store, "prod", Some(2)).await, "v2 a=2 c=2");
    assert_eq!(state(&store, "prod", None).await, "v3 B=3 c=2");
    assert!(matches!(store.read_state(&key("prod"), Some(4)).await, Err(Error::NoSuchVersion(4))));
    let versions = store.state_versions(&key("prod")).await.unwrap();
    let authors: Vec<_> = versions.iter().map(|record| (record.version, record.run.as_deref())).collect();
    assert_eq!(authors, [(3, None), (2, Some("run")), (1, Some("run"))]);
}

pub async fn a_write_from_older_state_is_refused(place: &Place) {
    let store = place.open().await;
    store.edit_state(&key("prod"), write(0, "a=1")).await.unwrap();
    let refused = store.edit_state(&key("prod"), write(0, "a=2")).await;
    assert!(matches!(refused, Err(Error::Stale { expected: 0, current: 1 })));
    let lease = start(&store, "run", "prod").await;
    assert!(matches!(store.commit(&lease, changing(0, "a=3")).await, Err(Error::Stale { .. })));
    assert_eq!(state(&store, "prod", None).await, "v1 a=1");
}

pub async fn old_runs_and_versions_are_dropped(place: &Place) {
    let store = place.open().await;
    store.update_retention(Retention { applies: 2, state_versions: 1, ..Retention::default() }, None).await.unwrap();
    let all = || RunFilter { limit: 10, ..RunFilter::default() };
    for (base, changes) in (0..).zip(["old=1 a=1 gone=1", "a=2 gone", "a=3", "a=4", "new=5"]) {
        let configuration = Some(StoredConfiguration { digest: format!("c{}", base / 2), content: bytes("files") });
        let runs = vec![new_run(&format!("run{base}"), "prod")];
        store.create_runs(NewRuns { runs, configuration, queue: false }, None).await.unwrap();
        let lease = store.claim(ClaimFilter::Any).await.unwrap().unwrap().lease;
        store.commit(&lease, Commit { ends: true, ..changing(base, changes) }).await.unwrap();
    }
    assert_eq!(run_ids(&store, all()).await, ["run4", "run3"]);
    assert_eq!(store.configuration("run3").await.unwrap(), Some(bytes("files")));
    assert_eq!(state(&store, "prod", Some(4)).await, "v4 a=4 old=1");
    assert_eq!(state(&store, "prod", None).await, "v5 a=4 new=5 old=1");
    assert!(matches!(store.read_state(&key("prod"), Some(3)).await, Err(Error::NoSuchVersion(3))));
}

pub async fn no_kind_of_run_pushes_out_another(place: &Place) {
    let store = place.open().await;
    let bounds = Retention { applies: 1, saved_plans: 2, plans: 1, bytes: 1000, state_versions: 5 };
    assert_eq!(place.open().await.update_retention(bounds, None).await.unwrap(), bounds);
    assert_eq!(store.update_retention(Retention::default(), None).await.unwrap(), bounds);
    let kept = async || run_ids(&store, RunFilter { limit: 10, ..RunFilter::default() }).await.join(" ");
    let plan = async |id: &str, version, saved: Option<&str>| {
        let commit = Commit { planned_from: Some(version), plan: saved.map(bytes), ends: true, ..Commit::default() };
        store.commit(&start_plan(&store, id).await, commit).await.unwrap();
    };
    store.commit(&start(&store, "author", "prod").await, Commit { ends: true, ..changing(0, "a=1") }).await.unwrap();
    for id in ["idle1", "idle2"] {
        end(&store, &start(&store, id, "prod").await).await;
    }
    plan("saved1", 1, Some("plan")).await;
    plan("saved2", 1, Some("plan")).await;
    plan("stale", 0, Some("plan")).await;
    plan("plan", 1, None).await;
    assert_eq!(kept().await, "plan saved2 saved1 idle2 author");

    plan("large", 1, Some(&"x".repeat(2000))).await;
    assert_eq!(kept().await, "large plan idle2 author");
}

pub async fn every_kind_of_record_survives_encryption_and_a_copy(place: &Place) {
    let (store, prod) = (place.open().await, key("prod"));
    let configuration = Some(StoredConfiguration { digest: "digest".to_owned(), content: bytes("files") });
    store.create_runs(NewRuns { runs: vec![new_run("run", "prod")], configuration, queue: false }, None).await.unwrap();
    let published = PublishedValue { value: bytes("published"), sources: ["prod".to_owned()].into() };
    let publish = Some(PublishWrite { expected_version: None, changes: [("out".to_owned(), Some(published))].into() });
    let many: Vec<_> = (0..1200).map(|index| format!("{}{index}=x", "k".repeat(index))).collect();
    let long = Bytes::from_iter((0..5 << 19).map(|at| (at % 251) as u8));
    let commit = Commit {
        log: Some(LogChunk {
            private: Some(bytes("private")),
            long_texts: vec![("long".to_owned(), long.clone())],
            ..chunk(2, 2)
        }),
        state: Some(StateWrite { publish, ..write(0, &many.join(" ")) }),
        plan: Some(bytes("plan")),
        generated_files: Some(bytes("generated")),
        uses: Some(UsesWrite::Add(vec![Use {
            stack: "shop".to_owned(),
            name: "out".to_owned(),
            digest: bytes("used"),
        }])),
        park: Some(Park::default()),
        ..Commit::default()
    };
    store.commit(&store.claim(ClaimFilter::Any).await.unwrap().unwrap().lease, commit).await.unwrap();
    let late = LateResult { key: "late".to_owned(), value: Some(bytes("late")), lasts: true };
    store.keep_late_results(&prod, vec![late]).await.unwrap();
    let everything = async |store: &Store| {
        assert!(store.log_text("run", "long".to_owned()).await.unwrap() == Some(long.clone()));
        assert_eq!(store.log_text("run", "other".to_owned()).await.unwrap(), None);
        let of_run = (store.run("run").await, store.read_log("run", 1, true).await, store.plan("run").await);
        let of_deployment = (store.late_results(&prod).await, store.generated_files(&prod).await);
        let of_stack = (store.configuration("run").await, store.published("shop").await, store.users("shop").await);
        format!("{} {of_run:?} {of_deployment:?} {of_stack:?} {}", store.id(), state(store, "prod", None).await)
    };
    let before = everything(&store).await;
    assert!(!before.contains("Err("));

    let owner = Key::parse(b"AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=").unwrap();
    assert_eq!(Store::rekey(&place.location, None, owner.clone()).await.unwrap(), Rekeyed::Encrypted);
    assert!(matches!(store.plan("run").await, Err(Error::NeedsKey)));
    assert!(matches!(store.edit_state(&key("dev"), write(0, "a=clear")).await, Err(Error::NeedsKey)));
    let sealed = Store::open(&place.location, Some(&owner)).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    sealed.copy_to(&Location::folder(folder.path())).await.unwrap();
    for store in [sealed, Store::open(&Location::folder(folder.path()), Some(&owner)).await.unwrap()] {
        assert_eq!(everything(&store).await, before);
        assert!(store.check().await.unwrap().is_encrypted);
    }
}

async fn start_plan(store: &Store, id: &str) -> Lease {
    let runs = vec![NewRun { plan_only: true, ..new_run(id, "prod") }];
    store.create_runs(NewRuns { runs, ..NewRuns::default() }, None).await.unwrap();
    store.claim(ClaimFilter::Any).await.unwrap().unwrap().lease
}

pub async fn a_plan_holds_nothing_and_reads_only_a_finished_version(place: &Place) {
    let (store, prod) = (place.open().await, key("prod"));
    let settled = async || store.read_settled_state(&prod).await.unwrap().version;
    let early = start_plan(&store, "early").await;
    store.edit_state(&prod, write(0, "a=1")).await.unwrap();
    assert!(matches!(store.commit(&early, changing(1, "a=2")).await, Err(Error::Fenced)));
    assert!(matches!(store.rename_deployment(&prod, "other", None).await, Err(Error::Held(_))));

    let apply = start(&store, "apply", "prod").await;
    store.commit(&apply, Commit { planned_from: Some(1), ..changing(1, "a=2") }).await.unwrap();
    start_plan(&store, "beside").await;
    assert_eq!(settled().await, 1);
    assert_eq!(store.deployments(None).await.unwrap()[0].latest_run.as_ref().unwrap().id, "apply");
    store.commit(&apply, Commit { planned_from: Some(2), ..Commit::default() }).await.unwrap();
    assert_eq!(settled().await, 2);
    store.commit(&apply, changing(2, "a=3")).await.unwrap();
    assert_eq!(settled().await, 2);

    enqueue(&store, NewRun { plan_only: true, ..new_run("in line", "prod") }).await;
    assert!(store.claim(ClaimFilter::Any).await.unwrap().is_none());
    end(&store, &apply).await;
    assert_eq!(settled().await, 3);
    assert_eq!(store.claim(ClaimFilter::Any).await.unwrap().unwrap().run.id, "in line");
    let run = store.run("apply").await.unwrap();
    assert_eq!((run.version_before, run.version_after), (Some(1), Some(3)));
}

pub async fn a_parked_run_outlives_its_process_and_holds_its_deployment(place: &Place) {
    let (doomed, heir) = (place.open().await, place.open().await);
    enqueue(&doomed, NewRun { pinned: true, ..new_run("run", "prod") }).await;
    let lease = doomed.claim(ClaimFilter::Any).await.unwrap().unwrap().lease;
    let park = Commit { number: Some(1), park: Some(Park::default()), plan: Some(bytes("plan")), ..Commit::default() };
    for _ in 0..2 {
        doomed.commit(&lease, park.clone()).await.unwrap();
    }
    assert!(matches!(doomed.commit(&lease, changing(0, "a=1")).await, Err(Error::Fenced)));
    assert!(matches!(heir.edit_state(&key("prod"), write(0, "a=1")).await, Err(Error::Held(_))));
    assert!(doomed.claim(ClaimFilter::Any).await.unwrap().is_none() && doomed.claimed().await.unwrap().is_empty());
    approve(&heir, "run", 1).await.unwrap();
    assert!(heir.claim(ClaimFilter::Any).await.unwrap().is_none());

    doomed.close().await;
    assert!(heir.claim_abandoned().await.unwrap().is_empty());
    assert_eq!(heir.backlog().await.unwrap().parked, 1);
    let resumed = heir.claim(ClaimFilter::Any).await.unwrap().unwrap().lease;
    assert_eq!(heir.plan("run").await.unwrap(), Some(bytes("plan")));
    let again = Park { withdraws_approval: true };
    heir.commit(&resumed, Commit { park: Some(again), ..Commit::default() }).await.unwrap();
    assert_eq!(heir.run("run").await.unwrap().approved_round, 0);
    assert!(heir.claim(ClaimFilter::Any).await.unwrap().is_none());

    cancel(&heir, "run").await.unwrap();
    end(&heir, &heir.claim(ClaimFilter::Cancelled).await.unwrap().unwrap().lease).await;
    assert_eq!(heir.plan("run").await.unwrap(), None);
}

pub async fn other_processes_are_woken(place: &Place) {
    let (one, other) = (place.open().await, place.open().await);
    let queue = other.subscribe(Topic::Queue);
    let lease = start(&one, "run", "prod").await;
    woken(queue).await;

    let log = other.subscribe(Topic::Log("run".to_owned()));
    one.commit(&lease, Commit { log: Some(chunk(2, 2)), ..Commit::default() }).await.unwrap();
    woken(log).await;

    let control = one.subscribe(Topic::Control("run".to_owned()));
    approve(&other, "run", 1).await.unwrap();
    woken(control).await;
}

async fn woken(mut subscription: Subscription) {
    tokio::time::timeout(Duration::from_secs(60), subscription.changed()).await.unwrap();
}

async fn approve(store: &Store, run: &str, round: u32) -> Result<RunRecord> {
    let approval = Some(Approval { round, ..Approval::default() });
    store.decide(run, None, move |_| Ok(Some(Decided { approval, ..Decided::default() }))).await
}

async fn cancel(store: &Store, run: &str) -> Result<RunRecord> {
    store.decide(run, None, |_| Ok(Some(Decided { stops: true, ..Decided::default() }))).await
}

pub async fn of_two_writes_with_one_receipt_one_is_made(place: &Place) {
    let (one, other) = (place.open().await, place.open().await);
    let create = async |store: &Store, id: &'static str| {
        let receipt = Receipt {
            audit: Vec::new(),
            id: "request".to_owned(),
            answer: Box::new(move |_: &Vec<RunRecord>| bytes(id)),
        };
        store.create_runs(NewRuns { runs: vec![new_run(id, id)], ..NewRuns::default() }, Some(receipt)).await
    };
    let made = match tokio::join!(create(&one, "first"), create(&other, "second")) {
        (Ok(_), Err(Error::Repeated)) => "first",
        (Err(Error::Repeated), Ok(_)) => "second",
        other => panic!("{other:?}"),
    };
    assert_eq!(other.answer("request").await.unwrap(), Some(bytes(made)));
    let statuses = other.statuses_after(0).await.unwrap();
    assert_eq!(Vec::from_iter(statuses.iter().map(|status| (status.number, &*status.run))), [(1, made)]);
}

pub async fn late_results_last_until_they_are_settled_or_overtaken(place: &Place) {
    let (store, prod) = (place.open().await, key("prod"));
    let late = |key: &str, lasts| LateResult { key: key.to_owned(), value: Some(bytes("made")), lasts };
    store.edit_state(&prod, write(0, "create=x update=x")).await.unwrap();
    store.keep_late_results(&prod, vec![late("update", false), late("create", true)]).await.unwrap();
    assert_eq!(state(&store, "prod", None).await, "v1 create=x update=x");
    assert_eq!(store.late_results(&prod).await.unwrap(), [late("create", true), late("update", false)]);

    store.edit_state(&prod, write(1, "create update")).await.unwrap();
    assert_eq!(store.late_results(&prod).await.unwrap(), [late("create", true)]);
    store.edit_and_resolve(&prod, write(2, "a=made"), vec!["create".to_owned()], Vec::new(), None).await.unwrap();
    assert_eq!(store.late_results(&prod).await.unwrap(), []);
}

pub async fn any_text_and_bytes_are_kept_as_they_are(place: &Place) {
    let store = place.open().await;
    let mut keys = ["\0", "\x010", "\x01\0\x011", "$1'; --\\", "名前🙂", ""].map(str::to_owned).to_vec();
    keys.extend((0..1000).map(|index| format!("key{index}")));
    // Random, since PostgreSQL would compress anything else to a size that it can index.
    let long: String = (0..300).map(|_| format!("名{}", uuid::Uuid::new_v4())).collect();
    keys.extend([format!("{long}a"), format!("{long}b")]);
    keys.sort();
    let entries: Vec<_> = keys.into_iter().map(|key| (key, Bytes::from_static(b"\0\xff"))).collect();
    let changes = entries.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
    store
        .edit_state(&key("prod"), StateWrite { base: 0, summary: "\0".to_owned(), changes, ..Default::default() })
        .await
        .unwrap();
    assert_eq!(store.read_state(&key("prod"), None).await.unwrap().entries, entries);

    let late = LateResult { key: format!("{long}a"), value: None, lasts: false };
    store.keep_late_results(&key("prod"), vec![late.clone()]).await.unwrap();
    assert_eq!(store.late_results(&key("prod")).await.unwrap(), std::slice::from_ref(&late));
    store.edit_and_resolve(&key("prod"), write(1, "other"), vec![late.key], Vec::new(), None).await.unwrap();
    assert_eq!(store.late_results(&key("prod")).await.unwrap(), []);
    assert!(matches!(cancel(&store, &"\0".repeat(10_000)).await, Err(Error::NoSuchRun(_))));
}

pub async fn the_backlog_is_counted(place: &Place) {
    let store = place.open().await;
    assert_eq!(store.backlog().await.unwrap().queued_since, None);
    end(&store, &start(&store, "ended", "prod").await).await;
    start(&store, "claimed", "prod").await;
    for id in ["first", "second"] {
        enqueue(&store, new_run(id, "prod")).await;
    }
    let Backlog { queued, claimed, queued_since, .. } = store.backlog().await.unwrap();
    assert_eq!((queued, claimed, queued_since), (2, 1, Some(store.run("first").await.unwrap().created)));
}

/// For a place that the backend's fixture has been loaded into.
pub async fn the_fixture_of_version_1_is_whole(place: &Place) {
    let store = place.open().await;
    assert_eq!(state(&store, "prod", Some(1)).await, "v1 a=1 b=1");
    assert_eq!(state(&store, "prod", None).await, "v2 a=2");
    assert_eq!(store.read_log("old", 1, true).await.unwrap().chunks, [chunk(1, 1)]);
    assert_eq!(store.plan("old").await.unwrap(), Some(bytes("plan")));
    store.commit(&start(&store, "new", "prod").await, changing(2, "c=3")).await.unwrap();
}

pub async fn deployments_are_renamed_and_deleted(place: &Place) {
    let store = place.open().await;
    let holding = async || Vec::from_iter(store.deployments_holding(None, &["ob"]).await.unwrap());
    let lease = start(&store, "apply", "old").await;
    store.commit(&lease, changing(0, "object=1 output=1")).await.unwrap();
    assert!(matches!(store.rename_deployment(&key("old"), "new", None).await, Err(Error::Held(_))));
    end(&store, &lease).await;
    end(&store, &start(&store, "plan", "new").await).await;
    store.edit_state(&key("taken"), write(0, "output=2")).await.unwrap();

    assert!(matches!(store.rename_deployment(&key("old"), "taken", None).await, Err(Error::DeploymentExists(_))));
    assert!(matches!(store.rename_deployment(&key("none"), "x", None).await, Err(Error::NoSuchDeployment(_))));
    store.rename_deployment(&key("old"), "new", None).await.unwrap();
    assert_eq!(state(&store, "new", None).await, "v1 object=1 output=1");
    assert_eq!(store.run("apply").await.unwrap().deployment, key("new"));
    assert_eq!(holding().await, [key("new")]);

    store.edit_state(&key("new"), write(1, "object")).await.unwrap();
    assert_eq!(holding().await, []);
    assert!(store.bind("shop", None, bytes("here"), None).await.unwrap());
    assert!(matches!(store.delete_deployment(&key("new"), 1, None).await, Err(Error::Stale { .. })));
    store.delete_deployment(&key("new"), 2, None).await.unwrap();
    assert_eq!(store.origins(None).await.unwrap().len(), 1);
    store.delete_deployment(&key("taken"), 1, None).await.unwrap();
    assert!(store.deployments(None).await.unwrap().is_empty() && store.origins(None).await.unwrap().is_empty());
}

pub async fn a_stack_is_bound_once(place: &Place) {
    let (store, other) = (place.open().await, place.open().await);
    assert_eq!(store.id(), other.id());
    assert!(store.bind("shop", None, bytes("first"), None).await.unwrap());
    assert!(!other.bind("shop", None, bytes("second"), None).await.unwrap());
    assert!(!other.bind("shop", Some(bytes("third")), bytes("second"), None).await.unwrap());
    assert!(other.bind("shop", Some(bytes("first")), bytes("moved"), None).await.unwrap());
    assert_eq!(store.origins(Some("shop".to_owned())).await.unwrap(), [("shop".to_owned(), bytes("moved"))]);
}

pub async fn outputs_are_published_and_withdrawn(place: &Place) {
    let store = place.open().await;
    let value = |text| PublishedValue { value: bytes(text), sources: ["prod".to_owned()].into() };
    let publishing = |base, expected_version, changes: &[(&str, Option<&'static str>)]| {
        let changes = changes.iter().map(|(name, text)| (name.to_string(), text.map(value))).collect();
        StateWrite { publish: Some(PublishWrite { expected_version, changes }), ..write(base, &format!("a={base}")) }
    };
    let prod = key("prod");
    store.edit_state(&prod, publishing(0, Some(0), &[("a", Some("1")), ("b", Some("1"))])).await.unwrap();
    let late = store.edit_state(&prod, publishing(1, Some(0), &[("a", None)])).await;
    assert!(matches!(late, Err(Error::PublishedMeanwhile)));
    assert_eq!(state(&store, "prod", None).await, "v1 a=0");
    store.edit_state(&prod, publishing(1, None, &[("a", Some("2")), ("b", None)])).await.unwrap();
    let published = store.published("shop").await.unwrap();
    assert_eq!((published.version, published.values), (2, [("a".to_owned(), value("2"))].into()));
    assert!(store.published("other").await.unwrap().values.is_empty());

    let lease = start(&store, "run", "app").await;
    let used = |name: &str, digest| Use { stack: "net".to_owned(), name: name.to_owned(), digest: bytes(digest) };
    let record = async |uses| store.commit(&lease, Commit { uses: Some(uses), ..Commit::default() }).await.unwrap();
    record(UsesWrite::Add(vec![used("a", "old")])).await;
    record(UsesWrite::Add(vec![used("a", "new")])).await;
    assert_eq!(store.users("net").await.unwrap(), [(key("app"), used("a", "old"))]);
    record(UsesWrite::Replace(vec![used("b", "new")])).await;
    assert_eq!(store.users("net").await.unwrap(), [(key("app"), used("b", "new"))]);
}

pub async fn runs_are_listed_newest_first(place: &Place) {
    let store = place.open().await;
    end(&store, &start(&store, "a", "prod").await).await;
    enqueue(&store, new_run("b", "dev")).await;
    enqueue(&store, new_run("c", "prod")).await;
    let all = RunFilter { limit: 10, ..RunFilter::default() };
    let before = Some(store.run("c").await.unwrap().number);
    assert_eq!(run_ids(&store, RunFilter { deployment: Some("prod".to_owned()), ..all.clone() }).await, ["c", "a"]);
    assert_eq!(run_ids(&store, RunFilter { before, limit: 1, ..all.clone() }).await, ["b"]);
    assert_eq!(run_ids(&store, RunFilter { unfinished_only: true, ..all.clone() }).await, ["c", "b"]);
    assert!(run_ids(&store, RunFilter { stack: Some("other".to_owned()), ..all }).await.is_empty());

    let deployments = store.deployments(None).await.unwrap();
    let latest: Vec<_> = deployments.iter().map(|record| record.latest_run.as_ref().unwrap().id.as_str()).collect();
    assert_eq!(latest, ["b", "c"]);
}

pub async fn many_can_open_a_new_store_at_once(place: &Place) {
    let mut servers = JoinSet::new();
    for index in 0..6 {
        let location = place.location.clone();
        servers.spawn(async move {
            let store = Store::open(&location, None).await.unwrap();
            store.edit_state(&key(&format!("d{index}")), write(0, "a=1")).await.unwrap();
        });
    }
    servers.join_all().await;
    assert_eq!(place.open().await.deployments(None).await.unwrap().len(), 6);
}

fn audited<T>(who: &str) -> Option<Receipt<T>> {
    let audit = vec![NewAuditRecord { who: who.to_owned(), stack: "shop".to_owned(), content: bytes(who) }];
    Some(Receipt { id: String::new(), audit, answer: Box::new(|_| Bytes::new()) })
}

pub async fn settings_change_one_at_a_time_with_their_audit_entries(place: &Place) {
    let (one, other) = (place.open().await, place.open().await);
    let changes = other.subscribe(Topic::Access);
    for base in 0..2 {
        let (ada, bob) = tokio::join!(
            one.write_settings(base, bytes("ada"), audited("ada")),
            other.write_settings(base, bytes("bob"), audited("bob"))
        );
        assert!(matches!((ada, bob), (Ok(()), Err(Error::SettingsChanged)) | (Err(Error::SettingsChanged), Ok(()))));
    }
    woken(changes).await;
    assert!(matches!(one.write_settings(0, bytes("late"), None).await, Err(Error::SettingsChanged)));

    let all = AuditFilter { limit: 10, ..AuditFilter::default() };
    let entries = other.audit(all.clone()).await.unwrap();
    assert_eq!(Vec::from_iter(entries.iter().map(|it| it.number)), [2, 1]);
    assert_eq!(one.settings().await.unwrap(), Some(entries[0].content.clone()));
    let who = Some(String::from_utf8_lossy(&entries[1].content).into_owned());
    let narrow = AuditFilter { who, stack: Some("shop".to_owned()), before: Some(2), ..all };
    assert_eq!(one.audit(narrow).await.unwrap().len(), 1);
}

pub async fn tokens_and_keys_are_shared(place: &Place) {
    let (one, other) = (place.open().await, place.open().await);
    let add = async |digest: &str, is_sign_in, expires| {
        let (name, content) = ("ada".to_owned(), bytes(digest));
        one.add_token(NewToken { digest: digest.to_owned(), name, is_sign_in, expires, content }, None).await
    };
    add("expired", false, Some(std::time::UNIX_EPOCH)).await.unwrap();
    add("named", false, None).await.unwrap();
    assert!(matches!(add("again", false, None).await, Err(Error::TokenExists(_))));
    add("signed in", true, None).await.unwrap();
    assert_eq!(other.token("named".to_owned()).await.unwrap(), Some(bytes("named")));
    assert_eq!(other.tokens().await.unwrap().len(), 2);
    assert_eq!(other.revoke_tokens(Revoked::Named("ada".to_owned()), None).await.unwrap(), 2);
    assert!(matches!(one.revoke_tokens(Revoked::WithDigest("named".to_owned()), None).await, Err(Error::NoSuchToken)));

    let key = |id: &str| SigningKey { id: id.to_owned(), begins: std::time::SystemTime::now(), content: bytes(id) };
    one.add_signing_key(key("old"), Vec::new(), None).await.unwrap();
    one.add_signing_key(key("new"), vec!["old".to_owned()], None).await.unwrap();
    assert_eq!(Vec::from_iter(other.signing_keys().await.unwrap().into_iter().map(|it| it.content)), [bytes("new")]);
}

pub async fn a_remote_run_waits_for_a_worker(place: &Place) {
    let store = place.open().await;
    let runs = vec![NewRun { remote_only: true, ..new_run("remote", "prod") }];
    store.create_runs(NewRuns { runs, ..NewRuns::default() }, None).await.unwrap();
    assert_eq!(next_id(&store, ClaimFilter::Any).await, None);
    let worker = Worker { id: "w".to_owned(), pool: DEFAULT_POOL.to_owned(), ..Worker::default() };
    let lease = store.claim_for(&worker).await.unwrap().unwrap().lease;
    store.keep_review(lease.clone(), bytes("passed")).await.unwrap();
    store.keep_review(Lease { fence: 0, ..lease }, bytes("stale")).await.unwrap();
    assert_eq!(store.run("remote").await.unwrap().review, bytes("passed"));
}
