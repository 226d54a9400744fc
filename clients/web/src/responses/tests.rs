use serde_json::{Value as Json, json};
use stackwire_recording::Recording;

use super::ViewRequest;
use crate::log::Log;

/// The log of events in protobuf's JSON form, each at a number of seconds.
fn log_of(events: &[(u32, Json)]) -> Log {
    let mut text = json!({"format": "stackwire-recording", "version": 1, "run": {}}).to_string();
    for (at, event) in events {
        text += &format!("\n{}", json!({"at": at, "event": event}));
    }
    let mut log = Log::new(Default::default());
    Recording::read(text.as_bytes()).unwrap().events().iter().for_each(|event| log.push(event));
    log.close();
    log
}

fn ask(log: &mut Log, view_request: Json) -> Json {
    serde_json::from_value::<ViewRequest>(view_request).unwrap().respond(log)
}

fn phase(phase: &str) -> Json {
    json!({"status": {"phase": phase, "round": 1}})
}

/// `name` is such as `app/x.a`.
fn addr(name: &str) -> Json {
    let (component, resource) = name.split_once('/').unwrap();
    json!({"componentInstanceAddr": format!("component.{component}"), "resourceInstanceAddr": resource})
}

fn planned(name: &str, action: &str) -> Json {
    json!({"plannedChange": {"resourceInstancePlanned": {"addr": addr(name), "actions": [action]}}})
}

fn status(name: &str, status: &str) -> Json {
    json!({"progress": {"resourceInstanceStatus": {"addr": addr(name), "status": status}}})
}

fn begun_after(name: &str, awaited: &str) -> Json {
    let mut event = status(name, "APPLYING");
    event["progress"]["resourceInstanceStatus"]["waitedFor"] =
        json!({"addr": {"text": format!("component.{awaited}")}});
    event
}

fn outcome(name: &str, kind: &str) -> Json {
    json!({"progress": {"resourceOutcome": {"addr": addr(name), "outcome": {"kind": kind}}}})
}

fn column(respond: &Json, field: &str) -> Vec<String> {
    let rows = respond["panel"]["rows"].as_array().unwrap();
    rows.iter().filter_map(|row| row[field].as_str()).map(|text| text.replace("component.", "")).collect()
}

/// `app` needs `net`, and `logs` needs nothing. `x.a[10]` fails, and `x.a[2]` never starts.
fn failed_apply() -> Log {
    let graph = json!([{"address": "component.app", "requires": ["component.net"]}, {"address": "component.logs"}]);
    log_of(&[
        (0, phase("PLANNING")),
        (0, json!({"graph": {"components": graph}})),
        (0, planned("app/x.a[10]", "CREATE")),
        (0, planned("app/x.a[2]", "CREATE")),
        (0, planned("logs/x.old", "DELETE")),
        (0, planned("net/x.vpc", "UPDATE")),
        (1, phase("APPLYING")),
        (1, status("net/x.vpc", "APPLYING")),
        (1, status("logs/x.old", "APPLYING")),
        (4, status("net/x.vpc", "APPLIED")),
        (5, status("logs/x.old", "APPLIED")),
        (5, begun_after("app/x.a[10]", "net.x.vpc")),
        (9, status("app/x.a[10]", "ERRORED")),
        (9, outcome("app/x.a[2]", "SKIPPED")),
        (9, phase("FAILED")),
    ])
}

fn panel(name: &str, selection: Json) -> Json {
    json!({"name": name, "selection": selection, "window": {"first": 0, "count": 50}})
}

#[test]
fn scrubbing_back_and_forth_gives_the_states_of_each_moment() {
    let mut log = failed_apply();
    let mut states =
        |at: Json| column(&ask(&mut log, json!({"at": at, "panel": panel("resources", json!({}))})), "state");
    assert_eq!(states(Json::Null), ["skipped", "failed", "done", "done"]);
    assert_eq!(states(json!(10)), ["pending", "pending", "running", "done"]);
    assert_eq!(states(json!(6)), ["planned"; 4]);
    assert_eq!(states(json!(12)), ["pending", "running", "done", "done"]);
    assert!(states(json!(0)).is_empty());
    assert_eq!(states(json!(u64::MAX)), states(Json::Null));
}

#[test]
fn a_plan_lists_destroys_first_and_can_be_searched() {
    let mut log = failed_apply();
    let mut labels = |selection| column(&ask(&mut log, json!({"panel": panel("plan", selection)})), "label");
    assert_eq!(labels(json!({})), ["logs.x.old", "app.x.a[2]", "app.x.a[10]", "net.x.vpc"]);
    assert_eq!(labels(json!({"search": "10 APP"})), ["app.x.a[10]"]);
    assert_eq!(labels(json!({"filter": "update"})), ["net.x.vpc"]);
    assert_eq!(labels(json!({"component": "component.logs"})), ["logs.x.old"]);
}

#[test]
fn the_critical_path_skips_work_that_nothing_waited_for() {
    let panel = json!({"name": "timeline", "ofPlan": false, "onlyCritical": true, "window": {"first": 0, "count": 9}});
    assert_eq!(column(&ask(&mut failed_apply(), json!({"panel": panel})), "label"), ["net.x.vpc", "app.x.a[10]"]);
}

#[test]
fn a_block_says_why_it_has_no_instances() {
    let graph = json!([{"address": "stack.zone.component.a"}, {"address": "component.b"}, {"address": "component.c"}]);
    let mut log = log_of(&[
        (0, phase("PLANNING")),
        (0, json!({"graph": {"components": graph}})),
        (0, json!({"progress": {"expansionUnknown": {"addr": "stack.zone"}}})),
        (0, json!({"progress": {"componentInstances": {"componentAddr": "component.b"}}})),
    ]);
    let respond = ask(&mut log, json!({"panel": {"name": "overview"}}));
    let gaps: Vec<_> =
        respond["panel"]["graph"].as_array().unwrap().iter().map(|block| block["gap"].as_str()).collect();
    assert_eq!(gaps, [Some("empty"), None, Some("unknown")]);
}

#[test]
fn the_critical_path_ends_with_what_ended_last_though_others_share_its_time() {
    let mut log = log_of(&[
        (0, phase("APPLYING")),
        (0, status("a/x.first", "APPLYING")),
        (1, status("a/x.first", "APPLIED")),
        (1, begun_after("a/x.second", "a.x.first")),
        (2, status("b/x.unrelated", "APPLYING")),
        (3, status("b/x.unrelated", "APPLIED")),
        (3, status("a/x.second", "APPLIED")),
    ]);
    let panel = json!({"name": "timeline", "ofPlan": false, "onlyCritical": true, "window": {"first": 0, "count": 9}});
    assert_eq!(column(&ask(&mut log, json!({"panel": panel})), "label"), ["a.x.first", "a.x.second"]);
}

#[test]
fn diagnostics_follow_the_round_and_the_search() {
    let error = |summary: &str| json!({"diagnostic": {"diagnostic": {"severity": "ERROR", "summary": summary}}});
    let mut log = log_of(&[
        (0, error("before")),
        (0, phase("PLANNING")),
        (0, error("first")),
        (1, json!({"status": {"phase": "PLANNING", "round": 2}})),
        (1, error("second")),
    ]);
    let mut found = |round: u32, search: &str| {
        let panel = json!({"name": "diagnostics", "search": search, "window": {"first": 0, "count": 9}});
        column(&ask(&mut log, json!({"round": round, "panel": panel})), "summary")
    };
    assert_eq!(found(1, ""), ["before", "first"]);
    assert_eq!(found(1, "FIR"), ["first"]);
    assert_eq!(found(2, ""), ["second"]);
}

#[test]
fn a_component_s_plan_has_no_output_and_no_other_component_s_action() {
    let action = |component: &str| {
        let addr = json!({"componentInstanceAddr": component, "actionInvocationInstanceAddr": "action.x.ping"});
        json!({"plannedChange": {"actionInvocationPlanned": {"addr": addr}}})
    };
    let mut log = log_of(&[
        (0, phase("PLANNING")),
        (0, action("component.a")),
        (0, action("component.b")),
        (0, json!({"plannedChange": {"outputValuePlanned": {"name": "url", "actions": ["CREATE"]}}})),
    ]);
    let mut labels = |selection| column(&ask(&mut log, json!({"panel": panel("plan", selection)})), "label");
    assert_eq!(labels(json!({})), ["a.action.x.ping", "b.action.x.ping", "output.url"]);
    assert_eq!(labels(json!({"component": "component.a"})), ["a.action.x.ping"]);
}
