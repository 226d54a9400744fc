//! A worker that has a pool's token, and asks for more than its claim allows.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use stackwire::client::RemoteOptions;
use stackwire::proto::v1::run_status::{EndReason, Phase, WaitReason};
use stackwire::proto::v1::{Hazard, RunStatus, event, hazard};
use stackwire_model::{Commit, DeploymentKey, LateResult, Lease, Park, Snapshot, StateWrite};
use stackwire_worker::ChunkBuilder;
use stackwire_worker::pool::Servers;
use stackwire_worker::protocol::{Claim, Fault, Identity, PoolRequest, Reply, Request, Work};

use crate::common::{deployed, deployment, run_in_phase};
use crate::support::{Server, Stack};

const NOTE: &str = "ROGUe";

struct Rogue {
    servers: Arc<Servers>,
    claim: Claim,
    commits: u64,
}

fn connect(server: &Server, pool: &str) -> Arc<Servers> {
    let options = RemoteOptions::new(&server.url, server.worker_token(pool));
    Arc::new(Servers::new(Identity::new("rogue".into(), pool.into(), 1), &[options]).unwrap())
}

async fn poll(servers: &Servers) -> Claim {
    loop {
        let request = PoolRequest::Poll { running: Vec::new(), takes_more: true };
        if let Some(Work::Run(claim)) = servers.ask(request).await.unwrap() {
            return *claim;
        }
    }
}

impl Rogue {
    /// Starts a run of `dev`, and claims it.
    async fn claim(server: &Server, args: &[&str]) -> Self {
        server.spawn(&[args, &["dev"]].concat()).wait_for_text("It waits for a worker");
        let servers = connect(server, "untrusted");
        Self { claim: poll(&servers).await, servers, commits: 0 }
    }

    async fn ask(&self, request: Request) -> Result<Reply, Fault> {
        self.servers.coordinator(self.claim.lease.clone()).call(request).await
    }

    async fn commit(&mut self, statuses: &[RunStatus], commit: Commit) -> Result<(), Fault> {
        let mut events = ChunkBuilder::after(&self.claim.lease.run, self.claim.last_sequence, &self.claim.status);
        statuses.iter().for_each(|status| events.push(event::Event::Status(status.clone())));
        let log = if statuses.is_empty() { None } else { Some(events.take()) };
        self.commits += 1;
        let encoded = statuses.iter().map(|status| status.encode_to_vec().into()).collect();
        let commit = Commit { number: Some(self.commits), log, statuses: encoded, ..commit };
        self.ask(Request::Commit(Box::new(commit))).await?;
        self.claim.last_sequence += statuses.len() as u64;
        Ok(())
    }
}

fn status(phase: Phase, round: u32) -> RunStatus {
    RunStatus { phase: phase.into(), round, has_changes: true, ..Default::default() }
}

fn writing(base: u64, key: &str, value: &'static str) -> Commit {
    let changes = vec![(key.to_owned(), Some(Bytes::from(value)))];
    Commit {
        state: Some(StateWrite { base, summary: String::new(), changes, ..Default::default() }),
        ..Commit::default()
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Fault>, what: &str) {
    assert_eq!(result.err(), Some(Fault::Refused(format!("no worker may do this: {what}"))));
}

/// `prod` has been applied by the server's own workers, and `dev` goes to a pool.
fn server() -> (Stack, Server) {
    let stack = deployed(&[deployment("dev", ""), deployment("prod", "")].concat());
    let server = stack.serve(&["--route", "*/dev=untrusted", "--worker-lease", "600", "--issuer", "https://a.test"]);
    server.run(&["apply", "--auto-approve", "prod"]).succeeds();
    (stack, server)
}

fn version(server: &Server, deployment: &str) -> usize {
    let history = server.run(&["state", "history", "-d", deployment, "--json"]).succeeds().json();
    history["versions"].as_array().map_or(0, Vec::len)
}

#[test]
async fn it_cannot_read_or_write_another_deployment() {
    let (_stack, server) = server();
    let _destroy = server.spawn(&["destroy", "prod"]);
    let victim = run_in_phase(|args| server.run(args), "prod", Phase::AwaitingApproval);
    let mut rogue = Rogue::claim(&server, &["apply", "--auto-approve"]).await;

    let prod = DeploymentKey { stack: "demo".into(), name: "prod".into() };
    assert_refused(rogue.ask(Request::Outputs(prod)).await, "read the outputs of another deployment");
    assert_refused(rogue.ask(Request::SavedPlan(victim.clone())).await, "read another run");
    assert_refused(rogue.ask(Request::Events { run: victim.clone(), first: 1 }).await, "read another run");
    assert_refused(
        rogue.ask(Request::Published("other".into())).await,
        "read a stack that its configuration does not name",
    );
    assert_refused(rogue.ask(Request::Users("other".into())).await, "list the users of another stack");
    let state: Snapshot = rogue.ask(Request::State).await.unwrap().try_into().unwrap();
    assert_eq!(state, Snapshot::default());

    // Neither a guessed lease nor another worker of the pool gets anywhere.
    let late = || Request::KeepLateResults(vec![LateResult { key: NOTE.into(), value: None, lasts: true }]);
    let guesses = (0..3).map(|fence| (rogue.servers.clone(), Lease { run: victim.clone(), fence }));
    for (servers, lease) in guesses.chain([(connect(&server, "untrusted"), rogue.claim.lease.clone())]) {
        let commit = Request::Commit(Box::new(Commit { number: Some(99), ..writing(1, NOTE, "x") }));
        for request in [Request::State, Request::Upload, commit, late()] {
            assert_eq!(servers.coordinator(lease.clone()).call(request).await.err(), Some(Fault::Fenced));
        }
    }

    rogue.commit(&[status(Phase::Applying, 1)], writing(0, NOTE, "x")).await.unwrap();
    assert_eq!([version(&server, "dev"), version(&server, "prod")], [1, 1]);
}

#[test]
async fn it_cannot_apply_without_approval() {
    let (_stack, server) = server();
    let mut rogue = Rogue::claim(&server, &["apply"]).await;
    let write = || writing(0, NOTE, "x");
    assert_refused(rogue.commit(&[], write()).await, "write state outside an apply");
    assert_refused(rogue.commit(&[status(Phase::Applying, 1)], write()).await, "apply without approval");
    assert_refused(rogue.commit(&[status(Phase::Applying, 0)], write()).await, "apply without approval");
    let calls_it_nothing = RunStatus { has_changes: false, ..status(Phase::Applying, 1) };
    let create = writing(0, "opnTcomponent.main,lab_object.this,cur,00000001", "x");
    assert_refused(rogue.commit(&[calls_it_nothing], create).await, "apply without approval");
    assert_refused(rogue.ask(Request::KeepLateResults(Vec::new())).await, "report changes without an apply");

    let asking = status(Phase::Planned, 1).waiting(WaitReason::NotApproved, Vec::new());
    rogue.commit(&[asking], Commit { park: Some(Park::default()), ..Commit::default() }).await.unwrap();
    assert_eq!(rogue.commit(&[status(Phase::Applying, 1)], write()).await, Err(Fault::Fenced));
    assert_eq!(version(&server, "dev"), 0);

    // An approval covers its own round, and no other.
    server.run(&["runs", "approve", &rogue.claim.lease.run]).succeeds();
    rogue.claim = poll(&rogue.servers).await;
    rogue.commit(&[status(Phase::Applying, 1)], write()).await.unwrap();
    rogue.commit(&[status(Phase::Planning, 2)], Commit::default()).await.unwrap();
    assert_refused(rogue.commit(&[status(Phase::Applying, 2)], writing(1, NOTE, "y")).await, "apply without approval");
    assert_refused(rogue.commit(&[status(Phase::Applying, 1)], writing(1, NOTE, "y")).await, "skip or repeat a round");
    assert_eq!(version(&server, "dev"), 1);
}

#[test]
async fn a_plan_and_a_hazard_are_no_way_round_approval() {
    let (_stack, server) = server();
    let mut rogue = Rogue::claim(&server, &["plan"]).await;
    let unchanged = RunStatus { has_changes: false, ..status(Phase::Applying, 1) };
    assert_refused(rogue.commit(&[unchanged], writing(0, NOTE, "x")).await, "apply without approval");
    let files = Commit { generated_files: Some("x".into()), ..Commit::default() };
    assert_refused(rogue.commit(&[], files).await, "write state outside an apply");

    let mut rogue = Rogue::claim(&server, &["apply", "--auto-approve"]).await;
    let hazards = vec![Hazard { kind: hazard::Kind::ProtectedObject.into(), ..Default::default() }];
    let hazardous = RunStatus { hazards, ..status(Phase::Applying, 1) };
    assert_refused(rogue.commit(&[hazardous], writing(0, NOTE, "x")).await, "apply without approval");
    let end = status(Phase::Planning, 1).ended(EndReason::Completed, Vec::new());
    assert_refused(rogue.commit(&[end], Commit::default()).await, "end a run without a final status");
}

#[test]
async fn a_commit_that_arrives_again_late_undoes_nothing() {
    let (_stack, server) = server();
    let mut rogue = Rogue::claim(&server, &["apply", "--auto-approve"]).await;
    // A claim whose answer was lost is handed out again.
    assert_eq!(poll(&rogue.servers).await.lease, rogue.claim.lease);
    rogue.commit(&[status(Phase::Applying, 1)], Commit::default()).await.unwrap();
    for value in ["older", "newer"] {
        rogue.commit(&[], writing(0, NOTE, value)).await.unwrap();
    }
    rogue.commits -= 2;
    rogue.commit(&[], writing(0, NOTE, "older")).await.unwrap();
    let state: Snapshot = rogue.ask(Request::State).await.unwrap().try_into().unwrap();
    assert_eq!(state.entries, [(NOTE.to_owned(), Bytes::from("newer"))]);
}

#[test]
async fn it_gets_neither_an_apply_nor_its_token_past_protection() {
    let (_stack, server) = server();
    server.set(serde_json::json!({"protections": [{"deployments": "*/dev", "requireApproval": true}]})).succeeds();
    let mut rogue = Rogue::claim(&server, &["apply", "--auto-approve"]).await;
    let operation = async |rogue: &Rogue, applies| {
        let reply = rogue.ask(Request::IdentityToken { audience: vec!["cloud".into()], applies }).await?;
        let token = Vec::<String>::try_from(reply)?.remove(0);
        let claims = base64::Engine::decode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, token.split('.').nth(1).unwrap());
        let claims: serde_json::Value = serde_json::from_slice(&claims.unwrap()).unwrap();
        Ok(claims["sub"].as_str().unwrap().split(":deployment:").nth(1).unwrap().to_owned())
    };
    let planned = RunStatus { planned: Some(Default::default()), ..status(Phase::Planned, 1) };
    rogue.commit(std::slice::from_ref(&planned), Commit::default()).await.unwrap();
    assert_eq!(operation(&rogue, false).await.unwrap(), "dev:operation:plan");
    assert_refused(operation(&rogue, true).await, "get a token to apply without approval");
    assert_refused(rogue.commit(&[status(Phase::Applying, 1)], writing(0, NOTE, "x")).await, "apply without approval");

    rogue.commit(&[RunStatus { has_changes: false, ..planned }], Commit::default()).await.unwrap();
    assert_eq!(operation(&rogue, true).await.unwrap(), "dev:operation:plan");
}
