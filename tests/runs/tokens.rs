//! Named tokens: what their runs can reach, how they end, and what the audit log says of them.

use futures::StreamExt;
use serde_json::json;
use stackwire::client::{Client, RemoteOptions};
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::{StartRunsRequest, WatchRunsRequest};
use tonic::Code;

use crate::common::{
    APPLY, DEPLOYMENTS, ONE_OBJECT, deployed, deployment, files_revealing, request, run_in_phase, runs, start,
};
use crate::support::{Output, Server, Stack, wait_until};

/// Each as `WHO ACTION`, oldest first.
fn audit(server: &Server, filters: &[&str]) -> Vec<String> {
    let listed = server.run(&[&["audit", "--json"], filters].concat()).succeeds().json();
    let entries = listed["entries"].as_array().into_iter().flatten().rev();
    entries.map(|it| format!("{} {}", it["who"].as_str().unwrap_or("?"), it["action"].as_str().unwrap())).collect()
}

#[test]
async fn a_token_is_shown_once_and_ends_with_its_streams() {
    let server = Stack::new(ONE_OBJECT).serve(&[]);
    let token = server.token("ada", &["viewer:demo", "approver:blog/prod-*"]);
    assert!(files_revealing(&server.stack.home.path().join("server"), &token).is_empty());
    server.run(&["tokens", "list"]).succeeds().says("viewer:demo approver:blog/prod-*").never_says(&token);
    server.run(&["tokens", "create", "ada", "--grant", "viewer:*"]).fails().says("already");
    server.run(&["tokens", "create", "bob", "--grant", "owner:*"]).fails().says("the roles are");
    server.run(&["tokens", "create", "operator.token", "--grant", "viewer:*"]).fails();

    let _apply = server.spawn(&["apply"]);
    let run = run_in_phase(|args| server.run(args), "default", Phase::AwaitingApproval);
    let mut watcher = server.spawn_as(&token, &["watch", &run]);
    watcher.wait_for_text("1 to add");
    server.run(&["tokens", "revoke", "ada"]).succeeds();
    watcher.wait().fails().says("revoked");
    server.run(&["tokens", "revoke", "ada"]).fails().says("no such token");

    let brief = server.run(&["tokens", "create", "brief", "--grant", "viewer:*", "--expires", "1s"]).succeeds().stdout;
    server.run_as(&brief, &["watch", &run]).fails().says("has expired");
}

#[test]
async fn lists_and_streams_show_only_what_the_caller_may_see() {
    let stack = deployed(&[deployment("dev", ""), deployment("prod", "")].concat());
    let server = stack.serve(&[]);
    let token = server.token("dev", &["viewer:demo/dev"]);
    let client = Client::connect(RemoteOptions::new(&server.url, &token)).await.unwrap();
    let mut statuses = client.watch_runs(WatchRunsRequest::default());
    statuses.next().await.unwrap().unwrap();
    for name in ["prod", "dev"] {
        server.run(&["apply", "--auto-approve", name]).succeeds();
    }
    assert_eq!(statuses.next().await.unwrap().unwrap().status.unwrap().deployment, "dev");
    for args in [&["runs", "list"][..], &["status"], &["deployments", "list"], &["state", "list"]] {
        server.run_as(&token, args).succeeds().never_says("prod");
    }
    server.run_as(&token, &["output", "-d", "misspelt"]).fails().never_says("prod");
}

#[test]
async fn a_planner_gets_nothing_of_the_server_into_a_plan() {
    let stack = Stack::new(ONE_OBJECT);
    stack.write("../shared/notes", "only-for-local-workers");
    let allowed = stack.home.path().join("shared");
    let server = stack.serve(&["--allow-read", allowed.to_str().unwrap()]);
    let planner = server.token("reviews", &["planner:demo"]);
    for args in [&["plan"][..], &["validate"]] {
        server.run_as(&planner, args).fails().says("only an admin's runs use the server's own workers");
    }
    server.run_as(&planner, APPLY).fails().says("needs the role operator");

    // While the pool has no worker, its runs wait, and no provider runs on the server.
    let mut worker = server.worker_command("default", "remote");
    let mut plan = server.spawn_as(&planner, &["plan"]);
    plan.wait_for_text("It waits for a worker of pool `default`");
    let _worker = crate::support::Process::start(&mut worker);
    plan.wait().succeeds().says("1 to add");
    server.run_as(&planner, &["validate"]).succeeds();
    assert_eq!(runs(|args| server.run(args))[0]["worker"], "remote");

    let token_file = stack.home.path().join("server/.stackwire/operator.token");
    stack.write("../server/module/main.tf", "only-on-the-server = {");
    let module = format!("module \"m\" {{ source = {:?} }}", stack.home.path().join("server/module"));
    let reading =
        |path: &std::path::Path| format!("deployment \"default\" {{ inputs = {{ value = file({path:?}) }} }}");
    for (file, text) in
        [(DEPLOYMENTS, reading(&token_file)), (DEPLOYMENTS, reading(&allowed.join("notes"))), ("main/more.tf", module)]
    {
        stack.write(file, &text);
        let refused = server.run_as(&planner, &["plan"]).fails();
        refused.never_says(&server.operator_token).never_says("only-for-local").never_says("only-on-the-server");
        std::fs::remove_file(stack.folder.join(file)).unwrap();
    }
}

#[test]
async fn a_planner_stays_in_the_pool_for_plans() {
    let server = Stack::new(ONE_OBJECT).serve(&["--route", "*=production", "--route-plans", "*=reviews"]);
    let planner = server.token("reviews", &["planner:demo"]);
    server.run_as(&planner, &["plan", "--out", "next.plan"]).fails().says("only an operator can save one");
    let mut plan = server.spawn_as(&planner, &["plan"]);
    plan.wait_for_text("pool `reviews`");
    let run = run_in_phase(|args| server.run(args), "default", Phase::Queued);
    server.run_as(&server.token("other", &["planner:demo"]), &["runs", "cancel", &run]).fails().says("approver");
    server.run_as(&planner, &["runs", "cancel", &run]).succeeds();
    plan.wait().fails();
}

#[test]
async fn what_another_stack_or_a_set_holds_needs_a_grant() {
    let upstream =
        deployed(&format!("{}publish_output \"id\" {{ value = deployment.net.id }}\n", deployment("net", "")));
    let server = Server::start(&upstream, upstream.serve_command(&[]).env("STACKWIRE_STORE_KEYS_NAME", "from-set"));
    server.run(APPLY).succeeds();
    let downstream = upstream.beside("app", ONE_OBJECT);
    downstream.write(
        DEPLOYMENTS,
        r#"upstream_input "base" {
             type   = "stack"
             source = "app.terraform.io/acme/web/demo"
           }
           store "varset" "it" {
             name     = "keys"
             category = "terraform"
           }
           deployment "app" { inputs = { name = store.varset.it.stable.name, value = upstream_input.base.id } }"#,
    );
    let plan = |token: &str| {
        Output::of(server.command(&["plan"]).env("STACKWIRE_TOKEN", token).current_dir(&downstream.folder))
    };
    plan(&server.operator_token).succeeds().says("net-1");

    let (token, mut settings) =
        (server.token("ada", &["operator:app", "viewer:*"]), json!({"localWorkers": ["app/*"]}));
    for (field, name, refusal) in
        [("upstreamInputs", "demo", "what stack `demo` publishes"), ("variableSets", "keys", "set `keys`")]
    {
        settings[field] = json!([{"name": name, "stacks": ["other"]}]);
        server.set(settings.clone()).succeeds();
        plan(&token).fails().says(refusal);
        settings[field] = json!([{"name": name, "stacks": ["other", "a*"]}]);
    }
    server.set(settings).succeeds();
    plan(&token).succeeds().says("net-1");
}

#[test]
async fn a_request_id_gives_no_caller_the_answer_of_another() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    let admin = server.operator().await;
    let request = StartRunsRequest { request_id: "one".to_owned(), plan_only: true, ..request(&admin, &stack).await };
    start(&admin, request.clone()).await;
    let other =
        Client::connect(RemoteOptions::new(&server.url, server.token("other", &["operator:other"]))).await.unwrap();
    assert_eq!(other.start_runs(request).await.unwrap_err().code(), Code::PermissionDenied);
}

#[test]
async fn the_audit_log_has_verified_names_and_outlives_its_runs() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    server.set(json!({"localWorkers": ["*"]})).succeeds();
    let [ada, bob] =
        [("ada", "operator:demo"), ("bob", "approver:demo")].map(|(name, grant)| server.token(name, &[grant]));
    let mut apply = server.spawn_as(&ada, &["apply"]);
    let run = run_in_phase(|args| server.run(args), "default", Phase::AwaitingApproval);
    server.run_as(&bob, &["runs", "approve", &run]).succeeds();
    apply.wait().succeeds().says("Approved by bob.");
    server.run_as(&bob, &["runs", "approve", &run]).succeeds();
    assert_eq!(runs(|args| server.run(args))[0]["startedBy"], "ada");

    server.run_as(&bob, &["state", "export"]).fails();
    server.run_as("sw_unknown", &["output"]).fails();
    for args in [
        &["output", "--show-sensitive"][..],
        &["state", "export"],
        &["state", "rm", "component.main", "--auto-approve"],
    ] {
        server.run_as(&ada, args).succeeds();
    }
    let history = server.run(&["state", "history", "--json"]).succeeds().json();
    assert_eq!([&history["versions"][0]["author"], &history["versions"][1]["author"]], ["ada", "ada"]);
    server.run(&["deployments", "rm", "default", "--auto-approve"]).succeeds();
    wait_until("the runs to go", || runs(|args| server.run(args)).is_empty());

    let by_admin = "operator.token CHANGE_ACCESS";
    let edits = ["ada READ_SECRETS", "ada EXPORT_STATE", "ada EDIT_STATE", "operator.token EDIT_STATE"];
    assert_eq!(
        audit(&server, &[]),
        [&[by_admin; 3][..], &["ada START", "bob APPROVE", "bob REFUSED", "? REFUSED"], &edits].concat()
    );
    assert_eq!(audit(&server, &["--run", &run]), ["ada START", "bob APPROVE"]);
    assert_eq!(audit(&server, &["--who", "bob", "--action", "refused", "--since", "1h"]), ["bob REFUSED"]);
    assert_eq!(audit(&server, &["--stack", "demo", "--limit", "2"]), edits[2..]);
    assert_eq!(audit(&server, &["--until", "2020-01-01"]), [""; 0]);
}

#[test]
async fn settings_with_a_mistake_are_refused_with_its_place() {
    let server = Stack::new(ONE_OBJECT).serve(&[]);
    let pipeline = |claims| json!({"url": "https://a.test", "pipelines": [{"issuer": "https://ci.test", "claims": claims, "deployments": ["a"]}]});
    for (settings, place) in [
        (json!({"protection": []}), "protection"),
        (json!({"protections": [{"deployments": "a/b/c", "approvers": 1}]}), "protections[0]: deployments"),
        (json!({"protections": [{"deployments": "a/b"}]}), "protections[0]: it needs"),
        (json!({"protections": [{"deployments": "prod", "approvers": 1}]}), "`*/prod` for a deployment"),
        (json!({"policies": [{"name": "p", "deployments": "*"}]}), "policies[0]: `command`"),
        (json!({"url": "https://a.test", "signIn": {"issuer": "http://a.test", "clientId": "c"}}), "signIn: issuer"),
        (json!({"identity": {"subject": "{stak}"}}), "identity: `subject`"),
        (pipeline(json!({"ref": "main"})), "pipelines[0]: `claims` needs"),
        (pipeline(json!({"repository": "acme/*"})), "no globs"),
        (json!({"version": 7}), "have changed"),
    ] {
        server.set(settings).fails().says(place);
    }
    server.stack.write("twice.json", r#"{"localWorkers": ["a"], "localWorkers": []}"#);
    server.run(&["settings", "set", "twice.json"]).fails().says("same key twice");
    server.set(json!({"localWorkers": ["a"]})).succeeds();
    let shown = server.run(&["settings", "show"]).succeeds().json();
    assert_eq!(shown, json!({"version": "1", "localWorkers": ["a"]}));
    server.set(shown.clone()).succeeds();
    server.set(shown).fails().says("have changed");
}
