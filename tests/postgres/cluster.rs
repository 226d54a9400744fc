//! A database of its own for each test, and servers on it.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use futures::TryStreamExt;
use stackwire::client::Client;
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::*;

use crate::support::{Output, Server, Stack};

/// Short, so that tests wait little, and long enough for a loaded machine to renew it.
pub const LEASE: Duration = Duration::from_secs(6);

fn setting(name: &str) -> String {
    env::var(name).expect("run these tests with .ci/checks/postgres")
}

/// Holds the database's socket, its certificates and its `pg_ctl`.
pub fn folder() -> PathBuf {
    setting("STACKWIRE_TEST_POSTGRES_FOLDER").into()
}

pub struct Database {
    pub name: String,
    pub password: String,
    pub port: String,
}

impl Database {
    pub fn create() -> Self {
        let server = setting("STACKWIRE_TEST_POSTGRES");
        let [_user, password, _host, port] = server.split([':', '@']).collect::<Vec<_>>()[..] else { panic!() };
        let (password, port) = (password.to_owned(), port.to_owned());
        let first = Self { name: "postgres".to_owned(), password, port };
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        first.sql(&format!("CREATE DATABASE {name}"));
        Self { name, ..first }
    }

    /// Without parameters.
    pub fn url_at(&self, host: &str) -> String {
        format!("postgres://tester:{}@{host}:{}/{}", self.password, self.port, self.name)
    }

    /// With TLS and all its checks.
    pub fn url(&self) -> String {
        let authority = folder().join("authority.pem");
        format!("{}?sslrootcert={}&lease={}", self.url_at("localhost"), authority.display(), LEASE.as_secs())
    }

    pub fn sql(&self, statement: &str) -> String {
        let arguments = [&self.url_at("127.0.0.1"), "-XAtc", statement];
        Output::of(Command::new("psql").args(arguments)).succeeds().stdout.trim().to_owned()
    }

    /// Whether any row holds this text, as text or as bytes.
    pub fn holds(&self, text: &str) -> bool {
        let dump = Output::of(Command::new("pg_dump").arg(self.url_at("127.0.0.1"))).succeeds();
        dump.contains(text) || dump.contains(&text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
    }

    /// Ends PostgreSQL as a crash would. It is started again when the result is dropped.
    pub fn crash(&self) -> Outage {
        pg_ctl(&["stop", "--mode", "immediate"]).succeeds();
        Outage
    }

    /// Starts servers all at once, each in a folder of its own.
    pub fn serve<const N: usize>(&self, stack: &Stack, args: &[&str]) -> [Server; N] {
        let start = || {
            let home = stack.beside(&format!("server-{}", uuid::Uuid::new_v4().simple()), "");
            let mut command = home.command(&["serve", "--json", "--listen", "127.0.0.1:0"]);
            Server::start(stack, command.args(args).env("STACKWIRE_STORE", self.url()))
        };
        std::thread::scope(|scope| [(); N].map(|()| scope.spawn(start)).map(|thread| thread.join().unwrap()))
    }
}

pub struct Outage;

impl Drop for Outage {
    fn drop(&mut self) {
        pg_ctl(&["start"]).succeeds();
    }
}

fn pg_ctl(args: &[&str]) -> Output {
    Output::of(Command::new(folder().join("pg_ctl")).args(args))
}

pub fn ended(server: &Server, phase: &str) -> f64 {
    server.metric(&format!("runs_ended_total{{phase=\"{phase}\"}}"))
}

/// Starts applies that are approved in advance, and wait in line. No name means every deployment.
pub async fn start_applies(server: &Server, deployments: &[String]) -> Vec<Run> {
    let client = server.operator().await;
    let request = StartRunsRequest {
        stack: "demo".to_owned(),
        configuration: Some(client.configuration(&server.stack.folder).await.unwrap()),
        deployments: deployments.to_vec(),
        auto_approve: true,
        queue: true,
        ..Default::default()
    };
    let response = client.start_runs(request).await.unwrap();
    assert_eq!(response.diagnostics, []);
    response.runs
}

pub async fn events_of(client: Client, run: String) -> Vec<Event> {
    client.watch(WatchRunRequest { run, ..Default::default() }).try_collect().await.unwrap()
}

pub fn phases(events: &[Event]) -> Vec<Phase> {
    events.iter().filter_map(|event| Some(event.status()?.phase())).collect()
}

/// Waits for the end of a run.
pub async fn outcome(server: &Server, run: &Run) -> Phase {
    phases(&events_of(server.viewer().await, run.id.clone()).await).pop().unwrap()
}

/// Waits until the list of runs satisfies a condition, and gives it.
pub async fn wait_for_runs(client: &Client, holds: impl Fn(&[Run]) -> bool) -> Vec<Run> {
    loop {
        let listed = client.list_runs(ListRunsRequest { page_size: 1000, ..Default::default() }).await;
        match listed {
            Ok(response) if holds(&response.runs) => return response.runs,
            Err(error) if error.code() != tonic::Code::Unavailable => panic!("{error}"),
            _ => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}

pub async fn state_of(client: &Client, deployment: &str) -> ReadStateResponse {
    let (stack, deployment) = ("demo".to_owned(), deployment.to_owned());
    client.read_state(ReadStateRequest { stack, deployment, include_values: true, ..Default::default() }).await.unwrap()
}

pub fn id_of(object: &StateObject) -> String {
    let attributes: serde_json::Value = serde_json::from_str(&object.value.as_ref().unwrap().json).unwrap();
    attributes["id"].as_str().unwrap().to_owned()
}
