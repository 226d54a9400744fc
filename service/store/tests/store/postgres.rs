//! The suite on PostgreSQL, and what happens when a process loses touch with it.
//!
//! `.ci/checks/postgres` starts the server, and names it in STACKWIRE_TEST_POSTGRES as `USER:PASSWORD@HOST:PORT`.

mod relay;
mod suite;
mod support;

use std::path::Path;
use std::time::Duration;

use stackwire_store::*;
use tokio_postgres::{Client, NoTls};

use crate::relay::{Flow, Relay};
use crate::support::*;

run_suite!(place().await);

fn server() -> String {
    std::env::var("STACKWIRE_TEST_POSTGRES").expect("run these tests with .ci/checks/postgres")
}

async fn connect(database: &str) -> Client {
    let (client, connection) =
        tokio_postgres::connect(&format!("postgres://{}/{database}", server()), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// A new, empty database.
struct Database(String);

impl Database {
    async fn with(options: &str) -> Self {
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        connect("postgres").await.batch_execute(&format!("CREATE DATABASE {name} {options}")).await.unwrap();
        Self(name)
    }

    fn at(&self, server: &str, parameters: &str) -> Place {
        let url = format!("postgres://{server}/{}?{parameters}", self.0);
        Place { location: Location::parse(&url, Path::new("/")).unwrap() }
    }

    /// A store with a short lease, whose connections all pass through a relay.
    async fn through_a_relay(&self) -> (Store, Relay) {
        let server = server();
        let (credentials, address) = server.split_once('@').unwrap();
        let relay = Relay::to(address).await;
        (self.at(&format!("{credentials}@{}", relay.address), "lease=2&sslmode=disable").open().await, relay)
    }
}

async fn place() -> (Place, Database) {
    let database = Database::with("").await;
    (database.at(&server(), ""), database)
}

async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let looking = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(120), looking).await.unwrap()
}

#[tokio::test]
async fn a_store_of_version_1_opens() {
    let (place, database) = place().await;
    connect(&database.0).await.batch_execute(include_str!("../fixtures/1.postgres.sql")).await.unwrap();
    suite::the_fixture_of_version_1_is_whole(&place).await;
}

#[tokio::test]
async fn a_newer_store_is_refused() {
    let (place, database) = place().await;
    place.open().await.close().await;
    connect(&database.0).await.batch_execute("INSERT INTO migrations VALUES (99)").await.unwrap();
    let opened = Store::open(&place.location, None).await;
    assert!(matches!(opened, Err(Error::NewerSchema { found: 99, .. })));
}

#[tokio::test]
async fn a_database_that_cannot_hold_all_text_is_refused() {
    let place = Database::with("TEMPLATE template0 ENCODING LATIN1").await.at(&server(), "");
    let error = Store::open(&place.location, None).await.err().unwrap();
    assert!(error.to_string().contains("needs UTF8"), "{error}");
}

#[tokio::test]
async fn a_claim_skips_a_run_that_another_process_has_locked() {
    let (place, database) = place().await;
    let (store, other) = (place.open().await, connect(&database.0).await);
    enqueue(&store, new_run("locked", "dev")).await;
    enqueue(&store, new_run("free", "prod")).await;
    other.batch_execute("BEGIN; SELECT 1 FROM runs WHERE id = 'locked' FOR UPDATE").await.unwrap();
    assert_eq!(store.claim(ClaimFilter::Any).await.unwrap().unwrap().run.id, "free");
}

#[tokio::test]
async fn a_holder_that_is_cut_off_in_a_transaction_is_fenced() {
    let (place, database) = place().await;
    let (heir, (cut_off, relay)) = (place.open().await, database.through_a_relay().await);
    let lease = start(&cut_off, "run", "prod").await;
    relay.set(Flow::StallsAt("INSERT INTO state_entries"));
    assert!(matches!(cut_off.commit(&lease, changing(0, "a=1")).await, Err(Error::Unavailable(_))));

    let claim = eventually(async || heir.claim_abandoned().await.unwrap().pop()).await;
    end(&heir, &claim.lease).await;
    end(&heir, &start(&heir, "next", "prod").await).await;

    relay.set(Flow::Open);
    let commit = async || cut_off.commit(&lease, changing(0, "a=1")).await.err();
    let refusal = eventually(async || commit().await.filter(|error| !matches!(error, Error::Unavailable(_)))).await;
    assert!(matches!(refusal, Error::Fenced), "{refusal}");
    assert_eq!(state(&heir, "prod", None).await, "v0");

    // It is a holder like any other again.
    enqueue(&heir, new_run("later", "prod")).await;
    eventually(async || cut_off.claim(ClaimFilter::Any).await.ok().flatten()).await;
}

#[tokio::test]
async fn a_claim_whose_answer_was_lost_is_handed_out_again() {
    let (place, database) = place().await;
    let (other, (store, relay)) = (place.open().await, database.through_a_relay().await);
    enqueue(&other, new_run("run", "prod")).await;
    relay.set(Flow::LosesTheCommitAfter("SKIP LOCKED"));
    assert!(matches!(store.claim(ClaimFilter::Any).await, Err(Error::Unavailable(_))));
    assert_eq!(other.backlog().await.unwrap().claimed, 1);
    assert!(store.claimed().await.unwrap().is_empty());

    assert_eq!(store.claim(ClaimFilter::Any).await.unwrap().unwrap().run.id, "run");
    assert!(store.claim(ClaimFilter::Any).await.unwrap().is_none());
}

#[tokio::test]
async fn what_changed_during_an_outage_wakes_subscribers_after_it() {
    let (place, database) = place().await;
    let (other, (store, relay)) = (place.open().await, database.through_a_relay().await);
    let lease = start(&other, "run", "prod").await;
    relay.set(Flow::StallsAt(""));
    assert!(matches!(store.run("run").await, Err(Error::Unavailable(_))));
    let mut log = store.subscribe(Topic::Log("run".to_owned()));
    end(&other, &lease).await;
    relay.set(Flow::Open);
    tokio::time::timeout(Duration::from_secs(120), log.changed()).await.unwrap();
}
