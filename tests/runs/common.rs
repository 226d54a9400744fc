//! Stacks and steps that several of these tests use.

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use futures::TryStreamExt;
use rustix::process::Pid;
use serde_json::Value as Json;
use stackwire::client::Client;
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::{
    ApproveRunRequest, Event, RejectRunRequest, Run, RunStatus, StartRunsRequest, WaitRunRequest, WatchRunRequest,
    decision, event,
};
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::support::{Output, Process, Server, Stack, wait_for, wait_until};

/// One object, whose `name` and `value` are the stack's variables and whose `id` is its output.
pub const ONE_OBJECT: &str = r#"
#- main.tfcomponent.hcl
variable "name" {
  type    = string
  default = "a"
}
variable "value" {
  type    = string
  default = "one"
}
provider "lab" "main" {}
component "main" {
  source    = "./main"
  inputs    = { name = var.name, value = var.value }
  providers = { lab = provider.lab.main }
}
output "id" {
  type  = string
  value = component.main.id
}
#- main/main.tf
variable "name" {}
variable "value" {}
resource "lab_object" "this" {
  name  = var.name
  value = var.value
}
output "id" { value = lab_object.this.id }
"#;

pub const APPLY: &[&str] = &["apply", "--auto-approve"];
pub const DEPLOYMENTS: &str = "main.tfdeploy.hcl";

/// [`ONE_OBJECT`] with this deployment file.
pub fn deployed(deployments: &str) -> Stack {
    let stack = Stack::new(ONE_OBJECT);
    stack.write(DEPLOYMENTS, deployments);
    stack
}

/// A `deployment` block whose object has the deployment's name.
pub fn deployment(name: &str, more: &str) -> String {
    format!("deployment \"{name}\" {{\n  inputs = {{ name = \"{name}\" }}\n  {more}\n}}\n")
}

/// The runs that `stackwire` lists, newest first.
pub fn runs(stackwire: impl Fn(&[&str]) -> Output) -> Vec<Json> {
    stackwire(&["runs", "list", "--json"]).succeeds().json()["runs"].as_array().cloned().unwrap_or_default()
}

/// Blocks until the latest run of a deployment is in a phase, and gives its id.
pub fn run_in_phase(stackwire: impl Fn(&[&str]) -> Output, deployment: &str, phase: Phase) -> String {
    wait_for(&format!("{deployment} to be {phase:?}"), || {
        let run = runs(&stackwire).into_iter().find(|run| run["deployment"] == deployment)?;
        (run["status"]["phase"] == phase.as_str_name()).then(|| run["id"].as_str().unwrap().to_owned())
    })
}

/// A request for the stack's files, as they are now.
pub async fn request(client: &Client, stack: &Stack) -> StartRunsRequest {
    let configuration = Some(client.configuration(&stack.folder).await.unwrap());
    StartRunsRequest { stack: "demo".to_owned(), configuration, ..Default::default() }
}

/// Starts the one run of a request.
pub async fn start(client: &Client, request: StartRunsRequest) -> Run {
    let response = client.start_runs(request).await.unwrap();
    assert_eq!(response.runs.len(), 1, "{:#?}", response.diagnostics);
    response.runs[0].clone()
}

pub fn watching(run: &str, from_sequence: u64) -> WatchRunRequest {
    WatchRunRequest { run: run.to_owned(), from_sequence, ..Default::default() }
}

/// Follows a run to its end.
pub async fn events(client: &Client, run: &str) -> Vec<Event> {
    client.watch(watching(run, 0)).try_collect().await.unwrap()
}

/// Follows a run until a round is in a phase.
pub async fn wait_for_phase(client: &Client, run: &str, round: u32, phase: Phase) {
    let (mut events, mut latest) = (client.watch(watching(run, 0)), None);
    while let Some(event) = events.try_next().await.unwrap() {
        if event.status().is_some_and(|status| (status.round, status.phase()) == (round, phase)) {
            return;
        }
        latest = Some(event);
    }
    panic!("{run} ended without being {phase:?} in round {round}: {latest:#?}");
}

/// Whether some bytes hold a text, as it is or anywhere within base64.
pub fn reveals(bytes: &[u8], text: &str) -> bool {
    let encoded = |skipped: usize| {
        let rest = &text.as_bytes()[skipped..];
        BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3])
    };
    let haystack = String::from_utf8_lossy(bytes);
    haystack.contains(text) || (0..3).any(|skipped| haystack.contains(&encoded(skipped)))
}

/// Every file and folder at or below a path.
pub fn walk(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).ok().filter(|_| !path.is_symlink());
    let inside = entries.into_iter().flatten().flat_map(|entry| walk(&entry.unwrap().path()));
    [path.to_owned()].into_iter().chain(inside).collect()
}

/// The files below a folder that hold a text, also in a store's compressed records.
pub fn files_revealing(folder: &Path, text: &str) -> Vec<PathBuf> {
    assert!(folder.is_dir(), "{}", folder.display());
    let holds_it = |path: &PathBuf| {
        let bytes = fs::read(path).unwrap_or_default();
        let records = if bytes.starts_with(b"SQLite format 3") { records_of(path) } else { Vec::new() };
        let mut parts = records.iter().chain([&bytes]);
        parts.any(|part| reveals(part, text) || decompressed(part).any(|content| reveals(&content, text)))
    };
    walk(folder).into_iter().filter(holds_it).collect()
}

/// A long record is not in one piece in the file. They are read from a copy, which leaves the store alone.
fn records_of(database: &Path) -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy");
    fs::copy(database, &copy).unwrap();
    _ = fs::copy(format!("{}-wal", database.display()), folder.path().join("copy-wal"));
    let copy = rusqlite::Connection::open(copy).unwrap();
    let mut tables = copy.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    let mut records = Vec::new();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap() {
        let mut all = copy.prepare(&format!("SELECT * FROM {}", table.unwrap())).unwrap();
        let columns = all.column_count();
        let blobs = all.query_map([], |row| Ok(Vec::from_iter((0..columns).filter_map(|at| row.get(at).ok()))));
        records.extend(blobs.unwrap().flat_map::<Vec<Vec<u8>>, _>(Result::unwrap));
    }
    records
}

/// What each whole Zstandard frame among some bytes holds.
fn decompressed(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let starts = bytes.windows(4).enumerate().filter(|(_, it)| *it == zstd::zstd_safe::MAGICNUMBER.to_le_bytes());
    starts.filter_map(|(at, _)| {
        let length = zstd::zstd_safe::find_frame_compressed_size(&bytes[at..]).ok()?;
        zstd::decode_all(&bytes[at..at + length]).ok()
    })
}

/// Two keys for a store.
pub const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
pub const OTHER_KEY: &str = "Hx4dHBsaGRgXFhUUExIREA8ODQwLCgkIBwYFBAMCAQA=";

/// A module that takes two rounds.
pub const TWO_ROUNDS: &str = r#"
resource "lab_object" "a" { name = "a" }
resource "lab_object" "b" {
  for_each = toset([lab_object.a.id])
  name     = "b"
  value    = each.key
}
"#;

/// Waits until the run needs an answer or has ended.
pub async fn due(client: &Client, run: &str) -> RunStatus {
    let run = client.wait_run(WaitRunRequest { run: run.to_owned(), timeout: None }).await.unwrap();
    run.status.unwrap()
}

pub fn approving(run: &str, round: u32) -> ApproveRunRequest {
    ApproveRunRequest { run: run.to_owned(), round, ..Default::default() }
}

pub fn rejecting(run: &str, round: u32) -> RejectRunRequest {
    RejectRunRequest { run: run.to_owned(), round, reason: "not today".to_owned(), ..Default::default() }
}

pub fn decisions(events: &[Event]) -> Vec<(decision::Kind, u32)> {
    let decided = |event: &Event| match &event.event {
        Some(event::Event::Decision(decision)) => Some((decision.kind(), decision.round)),
        _ => None,
    };
    events.iter().filter_map(decided).collect()
}

/// A module whose `app` is created after its `db`.
pub const CHAIN: &str = r#"
resource "lab_object" "db" { name = "db" }
resource "lab_object" "app" {
  name  = "app"
  needs = [lab_object.db.id]
}
"#;

/// Starts an apply of [`CHAIN`], and blocks until the create of `app` is held. Gives the command and its run.
pub fn held_apply(server: &Server) -> (Process, String) {
    let cloud = &server.stack.cloud;
    cloud.inject(Fault::new(Operation::Create, Effect::Hold).named("app"));
    let apply = server.spawn(&["apply", "--auto-approve"]);
    wait_until("the create of app", || cloud.held() == ["app"]);
    (apply, run_in_phase(|args| server.run(args), "default", Phase::Applying))
}

/// A module whose one expression takes many minutes.
pub const ENDLESS: &str = r#"
locals {
  all = range(1000)
  few = [for a in local.all : [for b in local.all : [for c in local.all : c if a + b + c < 0]]]
}
resource "lab_object" "a" { name = length(local.few) }
"#;

/// Blocks until a process has used half a second of CPU time.
pub fn wait_until_busy(process: impl Fn() -> Vec<Pid>) {
    let ticks = |id: Pid| {
        let stat = fs::read_to_string(format!("/proc/{}/stat", id.as_raw_pid())).ok()?;
        stat.rsplit(") ").next()?.split(' ').nth(11)?.parse::<u32>().ok()
    };
    wait_until("the evaluation to be under way", || process().into_iter().any(|id| ticks(id) > Some(50)));
}

/// One component of a module that has only the built-in provider, and may run commands.
pub fn running_commands(module: &str) -> Stack {
    const FILES: &str = r#"
#- stackwire.hcl
allow_local_exec = true
#- main.tfcomponent.hcl
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "this" {}
component "main" {
  source    = "./main"
  providers = { terraform = provider.terraform.this }
}
#- main/main.tf
"#;
    Stack::new(&format!("{FILES}{module}"))
}
