//! Applies that are stopped, abandoned, held up or killed.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use stackwire::proto::terraform1::setup::setup_client::SetupClient;
use stackwire::proto::terraform1::setup::stop;
use stackwire::proto::terraform1::stacks::apply_stack_changes;
use stackwire::proto::terraform1::stacks::stacks_client::StacksClient;
use stackwire_test_provider::{Effect, Fault, Operation};
use tonic::Streaming;

use crate::agent::{Agent, connect, pieces, until};
use crate::transcript::{of_apply, of_plan};

const CHAIN: &str = r#"
#- main/main.tf
ephemeral "lab_lease" "key" { name = "key" }
resource "lab_object" "first" {
  name     = "first"
  password = ephemeral.lab_lease.key.token
}
resource "lab_object" "second" {
  name  = "second"
  needs = [lab_object.first.id]
}
"#;

/// An apply whose first create has made its object and waits to be stopped.
async fn hanging_apply() -> (Agent, Streaming<apply_stack_changes::Event>) {
    let mut agent = Agent::new(CHAIN).await;
    agent.cloud.inject(Fault::new(Operation::Create, Effect::Hang).times(1));
    let plan = agent.plan().await;
    let stream = agent.start_apply(pieces(&plan)).await.unwrap();
    until(|| agent.cloud.ids() == ["first-1"]).await;
    (agent, stream)
}

fn signal(agent: &Agent, signal: Signal) {
    kill_process(Pid::from_raw(agent.server.process.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
}

async fn assert_stopped_and_recorded(agent: &mut Agent, stream: Streaming<apply_stack_changes::Event>) {
    let said = of_apply(&agent.follow(stream).await);
    assert!(said.contains("ERROR"), "{said}");
    assert_eq!((agent.keys("RSRC"), agent.keys("opnT")), (vec!["component.main,lab_object.first,cur"], vec![]));
    assert_eq!((agent.cloud.ids(), agent.cloud.world().leases.len()), (vec!["first-1".into()], 0));
}

#[test]
async fn stop_records_what_was_in_flight_and_leaves_the_server_usable() {
    let (mut agent, stream) = hanging_apply().await;
    SetupClient::new(agent.server.channel.clone()).stop(stop::Request {}).await.unwrap();
    assert_stopped_and_recorded(&mut agent, stream).await;
    agent.plan_and_apply().await;
    assert_eq!(agent.cloud.ids(), ["first-2", "second-1"]);
}

#[test]
async fn a_signal_records_what_was_in_flight_and_ends_the_server() {
    for sent in [Signal::TERM, Signal::INT] {
        let (mut agent, stream) = hanging_apply().await;
        signal(&agent, sent);
        assert_stopped_and_recorded(&mut agent, stream).await;
        assert!(agent.server.process.wait().await.unwrap().success());
    }
}

#[test]
async fn a_second_interrupt_ends_the_server_at_once() {
    let mut agent = Agent::new(CHAIN).await;
    let plan = agent.plan().await;
    agent.cloud.inject(Fault::new(Operation::Create, Effect::Delay).after(Duration::from_secs(3600)).times(1));
    let _stream = agent.start_apply(pieces(&plan)).await.unwrap();
    until(|| agent.cloud.world().faults[0].times == Some(0)).await;
    // Two signals in quick succession can arrive as one.
    let exit = loop {
        signal(&agent, Signal::INT);
        if let Ok(exit) = tokio::time::timeout(Duration::from_millis(100), agent.server.process.wait()).await {
            break exit.unwrap();
        }
    };
    assert_eq!(exit.code(), Some(130));
}

#[test]
async fn a_client_that_leaves_stops_its_apply() {
    let (agent, stream) = hanging_apply().await;
    drop(stream);
    until(|| agent.cloud.with(|world| world.leases.is_empty() && world.closed == world.started)).await;
    assert_eq!(agent.cloud.ids(), ["first-1"]);
}

#[test]
async fn nothing_is_changed_while_the_client_does_not_read() {
    let mut agent = Agent::new(CHAIN).await;
    let plan = agent.plan().await;
    agent.stacks = StacksClient::new(connect(&agent.server.socket, Some(64)));
    // The window applies once the server has the client's settings, which a first call makes sure of.
    agent.open_state().await.unwrap();
    let stream = agent.start_apply(pieces(&plan)).await.unwrap();
    // The same stack on another server starts later and is read, so it ends after this one would have made a change.
    let mut reading = Agent::new(CHAIN).await;
    reading.plan_and_apply().await;
    assert_eq!(reading.cloud.ids().len(), 2);
    assert_eq!(agent.cloud.ids(), [""; 0]);

    agent.follow(stream).await;
    assert_eq!((agent.cloud.ids().len(), agent.keys("RSRC").len()), (2, 2));
}

#[test]
async fn after_a_kill_the_client_holds_a_note_of_the_create() {
    let (mut agent, stream) = hanging_apply().await;
    signal(&agent, Signal::KILL);
    agent.follow(stream).await;
    assert_eq!((agent.keys("RSRC").len(), agent.keys("opnTcomponent.main,lab_object.first,cur,").len()), (0, 1));

    let mut agent = agent.restarted().await;
    let warns = |plan: &str| plan.lines().any(|line| line.starts_with("WARNING") && line.contains("lab_object.first"));
    assert!(warns(&of_plan(&agent.plan().await)));
    agent.state.retain(|key, _| !key.starts_with("opnT"));
    assert!(!warns(&of_plan(&agent.plan().await)));
}
