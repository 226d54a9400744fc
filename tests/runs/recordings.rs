//! The public recording API, on the recordings in `tests/recordings/`.
//!
//! Those files are also the fixtures of their version of the format, so they never change. Each scenario is checked on
//! its file, and on a recording that today's program makes of it. A missing file is written from that one.

use std::fs;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use stackwire::proto::terraform1::stacks::planned_change::change_description::Description as Planned;
use stackwire::proto::terraform1::stacks::stack_change_progress::Event as Progress;
use stackwire::proto::terraform1::stacks::stacks_client::StacksClient;
use stackwire::proto::terraform1::stacks::{
    ChangeType, applied_change, apply_stack_changes, deferred, plan_stack_changes,
};
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::{Event, RunStatus, event};
use stackwire::recording::{Ending, ReadError, Recorder, Recording, Secrets};
use stackwire_rpcapi::terraform1::APPLICATION;
use stackwire_test_provider::{Effect, Fault, Operation};
use stackwire_transport::{LaunchOptions, Plugin};

use crate::common::{ONE_OBJECT, runs};
use crate::support::{Output, Process, Stack};

const SCENARIOS: [&str; 4] = ["empty-expansion", "deposed-object", "deferral", "failure"];

fn fixture(scenario: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/version-1/{scenario}.jsonl"))
}

/// Records the stack's latest run.
fn record(stack: &Stack) -> PathBuf {
    let run = runs(|args| stack.run(args))[0]["id"].as_str().unwrap().to_owned();
    stack.run(&["record", &run, "-o", "run.jsonl"]).succeeds();
    stack.folder.join("run.jsonl")
}

/// Applies the stack, and gives the kept recording of the scenario and the new one.
fn both(scenario: &str, stack: &Stack) -> [Recording; 2] {
    Process::start(stack.command(&["apply", "--auto-approve"]).env("USER", "ci")).wait();
    let (kept, fresh) = (fixture(scenario), record(stack));
    if !kept.exists() {
        fs::copy(&fresh, &kept).unwrap();
        panic!("{} was missing, and has been written", kept.display());
    }
    [kept, fresh].map(|path| Recording::open(path).unwrap())
}

fn bodies(recording: &Recording) -> impl Iterator<Item = &event::Event> {
    recording.events().iter().filter_map(|event| event.event.as_ref())
}

fn progress(recording: &Recording) -> impl Iterator<Item = &Progress> {
    bodies(recording).filter_map(|body| if let event::Event::Progress(it) = body { it.event.as_ref() } else { None })
}

fn statuses(recording: &Recording) -> impl Iterator<Item = &RunStatus> {
    recording.events().iter().filter_map(Event::status)
}

fn outcome(recording: &Recording) -> &RunStatus {
    assert_eq!(recording.ending(), Ending::Complete);
    recording.events().last().and_then(Event::status).unwrap()
}

/// The instances that each report on a component block names.
fn expansions<'a>(recording: &'a Recording, component: &str) -> Vec<&'a [String]> {
    let instances = |progress: &'a Progress| match progress {
        Progress::ComponentInstances(it) if it.component_addr == component => Some(&it.instance_addrs[..]),
        _ => None,
    };
    progress(recording).filter_map(instances).collect()
}

fn with_more(for_each: &str) -> Stack {
    let stack = Stack::new(ONE_OBJECT);
    let more = format!(
        r#"component "more" {{
  for_each  = {for_each}
  source    = "./main"
  inputs    = {{ name = "for-${{each.key}}", value = var.value }}
  providers = {{ lab = provider.lab.main }}
}}"#
    );
    stack.write("more.tfcomponent.hcl", &more);
    stack
}

#[test]
async fn empty_expansion() {
    for recording in both("empty-expansion", &with_more("toset([])")) {
        let reported = expansions(&recording, "component.more");
        assert!(!reported.is_empty() && reported.iter().all(|instances| instances.is_empty()));
        assert!(!progress(&recording).any(|progress| matches!(progress, Progress::ExpansionUnknown(_))));
        assert_eq!((outcome(&recording).phase(), outcome(&recording).round), (Phase::Succeeded, 1));
    }
}

#[test]
async fn deferral() {
    for recording in both("deferral", &with_more("toset([component.main.id])")) {
        let plans: Vec<_> = statuses(&recording).filter(|status| status.phase() == Phase::Planned).collect();
        let waiting = plans[0].deferrals.iter().find(|deferral| deferral.address == "component.more");
        assert_eq!(waiting.unwrap().reason(), deferred::Reason::InstanceCountUnknown);
        assert!(plans[1].deferrals.is_empty());
        assert_eq!(expansions(&recording, "component.more").last().unwrap(), &[r#"component.more["a-1"]"#]);

        let end = outcome(&recording);
        assert_eq!((end.phase(), end.round, end.applied.unwrap().add), (Phase::Succeeded, 2, 2));
    }
}

#[test]
async fn deposed_object() {
    let module = |zone| {
        format!(
            "resource \"lab_object\" \"cert\" {{\n  name = \"cert\"\n  zone = \"{zone}\"\n  \
             lifecycle {{ create_before_destroy = true }}\n}}\n"
        )
    };
    let stack = Stack::of_module(&module("a"));
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.write("main/main.tf", &module("b"));
    stack.cloud.inject(Fault::new(Operation::Delete, Effect::Error).times(1));
    stack.run(&["apply", "--auto-approve"]).fails();

    for recording in both("deposed-object", &stack) {
        let planned = bodies(&recording).filter_map(|body| match body {
            event::Event::PlannedChange(change) => change.description.as_ref(),
            _ => None,
        });
        let deleted: Vec<_> = planned
            .filter_map(|it| if let Planned::ResourceInstancePlanned(resource) = it { Some(resource) } else { None })
            .filter(|resource| resource.actions().eq([ChangeType::Delete]))
            .map(|resource| resource.addr.as_ref().unwrap())
            .collect();
        assert!(matches!(deleted[..], [addr] if !addr.deposed_key.is_empty()), "{deleted:?}");
        assert_eq!((outcome(&recording).phase(), outcome(&recording).applied.unwrap().remove), (Phase::Succeeded, 1));
    }
}

#[test]
async fn failure() {
    let stack = Stack::of_module(
        r#"
resource "lab_object" "network" { name = "network" }
resource "lab_object" "database" {
  name   = "database"
  needs  = [lab_object.network.id]
  secret = upper("kept out")
}
resource "lab_object" "app" {
  name  = "app"
  needs = [lab_object.database.id]
}"#,
    );
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Error).named("database").saying("quota exceeded"));
    for recording in both("failure", &stack) {
        let (mut stored, mut errors) = (Vec::new(), Vec::new());
        for body in bodies(&recording) {
            match body {
                event::Event::AppliedChange(applied_change::ChangeDescription {
                    description: Some(applied_change::change_description::Description::ResourceInstance(object)),
                    ..
                }) => stored.push(&object.addr.as_ref().unwrap().resource_instance_addr),
                event::Event::Diagnostic(it) => errors.push(&it.diagnostic.as_ref().unwrap().summary),
                _ => {}
            }
        }
        assert_eq!(stored, ["lab_object.network"]);
        assert_eq!(errors, ["lab: quota exceeded"]);
        let end = outcome(&recording);
        assert_eq!((end.phase(), end.planned.unwrap().add, end.applied.unwrap().add), (Phase::Failed, 3, 1));
        assert!(!format!("{recording:?}").contains("KEPT OUT"));
    }
}

#[test]
async fn a_session_with_terraform_reads_as_a_run() {
    let recording = Recording::open(fixture("terraform-session")).unwrap();
    assert!(recording.run().is_none());
    let planned = statuses(&recording).find(|status| status.phase() == Phase::Planned).unwrap();
    assert!(planned.planned.unwrap().add > 0);
    assert_eq!(outcome(&recording).phase(), Phase::Succeeded);
}

#[test]
async fn a_recording_written_again_is_the_same() {
    for scenario in SCENARIOS {
        let recording = Recording::open(fixture(scenario)).unwrap();
        let mut recorder = Recorder::new(Vec::new(), recording.run().unwrap(), Secrets::LeftOut).unwrap();
        for event in recording.play(f64::INFINITY).collect::<Vec<_>>().await {
            recorder.record(&event).unwrap();
        }
        let again = Recording::read(&recorder.finish().unwrap()[..]).unwrap();
        assert_eq!((again.run(), again.events()), (recording.run(), recording.events()), "{scenario}");
    }
}

#[test]
async fn a_recording_is_read_up_to_any_cut() {
    let bytes = fs::read(fixture("failure")).unwrap();
    let whole = Recording::read(&bytes[..]).unwrap();
    let header = bytes.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    for length in (header..bytes.len() - 2).step_by(211) {
        let part = Recording::read(&bytes[..length]).unwrap();
        assert_eq!(part.ending(), Ending::CutOff { lines: part.events().len() + 1 });
        assert!(part.events().len() >= bytes[header..length].iter().filter(|byte| **byte == b'\n').count());
        assert!(whole.events().starts_with(part.events()));
    }

    let stack = Stack::new("");
    fs::write(stack.folder.join("cut.jsonl"), &bytes[..bytes.len() - 100]).unwrap();
    stack.run(&["replay", "cut.jsonl", "--speed", "max"]).fails().says("3 to add").says("is cut off after line");
}

#[test]
async fn what_is_no_recording_is_refused_with_its_cause() {
    let text = fs::read_to_string(fixture("failure")).unwrap();
    let read = |text: &str| Recording::read(text.as_bytes());
    assert!(matches!(read(""), Err(ReadError::NotARecording)));
    assert!(matches!(read(&text.replacen(r#""version":1"#, r#""version":2"#, 1)), Err(ReadError::NewerVersion(2))));
    assert!(matches!(read(&text.replacen("{\"at\"", "{at", 1)), Err(ReadError::Damaged { line: 2, .. })));

    let as_saved_on_windows = read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let with_later_fields = read(&text.replace(r#""event":{"#, r#""later":1,"event":{"later":1,"#)).unwrap();
    for variant in [as_saved_on_windows, with_later_fields] {
        assert_eq!(variant.events(), read(&text).unwrap().events());
    }
}

#[test]
async fn replay_draws_what_the_live_run_drew() {
    let stack = with_more("toset([component.main.id])");
    let live = stack.run(&["apply", "--auto-approve"]).succeeds();
    record(&stack);
    // A recording does not know its store.
    let progress = live.stderr.strip_prefix("Stack demo, deployment default; store .stackwire\n").unwrap();
    for speed in ["max", "20"] {
        let replayed = Output::of(stack.bare_command().args(["replay", "run.jsonl", "--speed", speed])).succeeds();
        assert_eq!((&replayed.stdout, &*replayed.stderr), (&live.stdout, progress));
    }
}

#[test]
async fn a_recorded_run_is_served_to_an_agent_round_by_round() {
    let stack = Stack::new("");
    let mut command = stack.bare_command();
    command.arg("replay").arg(fixture("deferral")).args(["--rpcapi", "--speed", "max"]);
    let options = LaunchOptions {
        cookie: APPLICATION.cookie,
        protocol_versions: &[APPLICATION.protocol_version],
        mutual_tls: true,
        log: None,
    };
    let server = Plugin::launch(command, options).await.unwrap();
    let mut stacks = StacksClient::new(server.channel());

    let (mut planned, mut applied) = (Vec::new(), Vec::new());
    for _round in 1..=2 {
        let mut plan = stacks.plan_stack_changes(plan_stack_changes::Request::default()).await.unwrap().into_inner();
        while let Some(reply) = plan.message().await.unwrap() {
            if let Some(plan_stack_changes::event::Event::PlannedChange(change)) = reply.event {
                planned.extend(change.descriptions.into_iter().map(event::Event::PlannedChange));
            }
        }
        let mut apply = stacks.apply_stack_changes(apply_stack_changes::Request::default()).await.unwrap().into_inner();
        while let Some(reply) = apply.message().await.unwrap() {
            if let Some(apply_stack_changes::event::Event::AppliedChange(change)) = reply.event {
                applied.extend(change.descriptions.into_iter().map(event::Event::AppliedChange));
            }
        }
    }
    let recording = Recording::open(fixture("deferral")).unwrap();
    assert!(bodies(&recording).filter(|body| matches!(body, event::Event::PlannedChange(_))).eq(&planned));
    assert!(bodies(&recording).filter(|body| matches!(body, event::Event::AppliedChange(_))).eq(&applied));
    let one_too_many = stacks.plan_stack_changes(plan_stack_changes::Request::default()).await;
    let refusal = async { one_too_many?.into_inner().message().await }.await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::FailedPrecondition);
    server.close().await;
}

#[test]
async fn comparing_ignores_times_and_concurrency_but_no_value() {
    let recorded = |slow: &str, value: &str| {
        let stack = with_more(r#"toset(["x", "y", "z"])"#);
        let delay = std::time::Duration::from_millis(200);
        stack.cloud.inject(Fault::new(Operation::Create, Effect::Delay).named(slow).after(delay));
        stack.run(&["apply", "--auto-approve", "--var", value]).succeeds();
        (record(&stack).display().to_string(), stack)
    };
    let [(first, stack), (second, _second), (third, _third)] =
        [recorded("for-x", "value=one"), recorded("for-z", "value=one"), recorded("for-x", "value=two")];
    stack.run(&["replay", &first, "--compare", &second]).succeeds().says("agree");
    stack.run(&["replay", &first, "--compare", &third]).exits(2).says(r#"- "one""#).says(r#"+ "two""#);

    let differences = Recording::open(first).unwrap().compare(&Recording::open(third).unwrap());
    let is_the_value = |side: &Option<String>, value| side.as_ref().is_some_and(|json| json.contains(value));
    assert!(differences.iter().all(|it| is_the_value(&it.left, "one") && is_the_value(&it.right, "two")));
}
