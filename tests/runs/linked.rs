//! Stacks of one store that pass outputs on.

use futures::TryStreamExt;
use stackwire::client::{Client, Error, RemoteOptions};
use stackwire::proto::terraform1::stacks::PlanMode;
use stackwire::proto::v1::configuration::Source;
use stackwire::proto::v1::run_status::Phase;
use stackwire::proto::v1::{ApproveRunRequest, GetPlanRequest, RunStatus, StartRunsRequest, WatchRunRequest};
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{
    APPLY, DEPLOYMENTS, ONE_OBJECT, deployed, deployment, rejecting, request, reveals, run_in_phase, runs,
};
use crate::support::{Output, Stack};

const DOWNSTREAM: &str = r#"
upstream_input "base" {
  type   = "stack"
  source = "app.terraform.io/acme/web/demo"
}
deployment "app" { inputs = { name = "app", value = upstream_input.base.id } }
"#;

fn shared(stack: &Stack, args: &[&str]) -> Output {
    Output::of(stack.command(args).args(["--store", "../store"]))
}

fn pair(published: &str) -> (Stack, Stack) {
    let upstream = deployed(&format!("{}publish_output \"id\" {{ value = {published} }}\n", deployment("net", "")));
    let downstream = upstream.beside("app", ONE_OBJECT);
    downstream.write(DEPLOYMENTS, DOWNSTREAM);
    (upstream, downstream)
}

#[test]
async fn a_stack_reads_what_another_has_published() {
    let (upstream, downstream) = pair("deployment.net.id");
    let value = || upstream.cloud.world().objects["app-1"]["value"].clone();
    shared(&downstream, &["validate"]).succeeds();
    shared(&upstream, &["plan"]).succeeds();
    shared(&downstream, &["apply", "--auto-approve"]).fails().says("No stack named `demo` has published outputs");

    shared(&upstream, &["apply", "--auto-approve"]).succeeds();
    shared(&downstream, &["apply", "--auto-approve"]).succeeds();
    assert_eq!(value(), "net-1");

    shared(&upstream, &["apply", "--auto-approve", "--var", "name=wider"]).succeeds();
    shared(&downstream, &["apply", "--auto-approve"]).succeeds();
    assert_eq!(value(), "wider-1");

    // What is gone is no longer published, and that does not keep the other stack from going too.
    shared(&upstream, &["output", "--published"]).says("id = \"wider-1\"").says("used by app/app");
    shared(&upstream, &["destroy", "--auto-approve"]).fails().says("used-output").says("app/app");
    shared(&upstream, &["destroy", "--auto-approve", "--accept", "used-output"]).succeeds();
    shared(&downstream, &["plan"]).fails().says("has published outputs");
    shared(&downstream, &["destroy", "--auto-approve"]).succeeds();
    assert!(upstream.cloud.ids().is_empty());
}

#[test]
async fn a_value_that_is_not_published_is_an_error_that_try_catches() {
    let (upstream, downstream) = pair("deployment.net.id");
    shared(&upstream, APPLY).succeeds();
    let read = |value| downstream.write(DEPLOYMENTS, &DOWNSTREAM.replace("upstream_input.base.id", value));
    read("upstream_input.base.other");
    shared(&downstream, APPLY).fails().says("Stack `demo` does not publish `other`");
    read("try(upstream_input.base.other, \"fallback\")");
    shared(&downstream, APPLY).succeeds();
    assert_eq!(upstream.cloud.world().objects["app-1"]["value"], "fallback");
}

#[test]
async fn a_published_value_stays_sensitive() {
    let (upstream, downstream) = pair("deployment.net.key");
    upstream.write_files(
        r#"
#- key.tfcomponent.hcl
output "key" {
  type      = string
  value     = upper("published-secret")
  sensitive = true
}"#,
    );
    shared(&upstream, &["apply", "--auto-approve"]).succeeds().never_says("PUBLISHED-SECRET");
    shared(&upstream, &["output", "--published"]).succeeds().never_says("PUBLISHED-SECRET");
    let run = runs(|args| shared(&upstream, args))[0]["id"].as_str().unwrap().to_owned();
    shared(&upstream, &["record", &run, "-o", "run.jsonl"]).succeeds();
    assert!(!reveals(upstream.read("run.jsonl").as_bytes(), "PUBLISHED-SECRET"));
    assert!(!reveals(shared(&upstream, &["watch", &run, "--json"]).stdout.as_bytes(), "PUBLISHED-SECRET"));
    shared(&downstream, &["apply", "--auto-approve"]).succeeds().never_says("PUBLISHED-SECRET");
    shared(&downstream, &["state", "show"]).succeeds().never_says("PUBLISHED-SECRET");
    assert_eq!(upstream.cloud.world().objects["app-1"]["value"], "PUBLISHED-SECRET");
}

#[test]
async fn an_output_that_a_failure_left_open_is_stale_or_unknown() {
    let stack = Stack::new(ONE_OBJECT);
    let fail_once = || stack.cloud.inject(Fault::new(Operation::Create, Effect::Error).times(1));
    let output = || stack.run(&["output", "--json"]).succeeds().json()["id"].clone();
    fail_once();
    stack.run(APPLY).fails();
    assert_eq!(output(), serde_json::json!({"sensitive": false, "unknown": true}));
    stack.run(&["output", "id", "--raw"]).fails().says("not known yet");

    stack.run(APPLY).succeeds();
    fail_once();
    stack.run(&["apply", "--auto-approve", "--var", "name=b"]).fails();
    assert_eq!((&output()["value"], &output()["stale"]), (&"a-1".into(), &true.into()));
    stack.run(&["apply", "--auto-approve", "--refresh-only"]).succeeds();
    assert_eq!(stack.run(&["output", "id", "--raw"]).succeeds().says("last known value").stdout, "a-1");

    stack.run(APPLY).succeeds();
    assert_eq!(output(), serde_json::json!({"sensitive": false, "type": "string", "value": "a-2"}));
    stack.cloud.inject(Fault::new(Operation::Delete, Effect::Error).times(1));
    stack.run(&["destroy", "--auto-approve"]).fails();
    assert_eq!((&output()["value"], &output()["stale"]), (&"a-2".into(), &true.into()));
    stack.run(&["destroy", "--auto-approve"]).succeeds();
    assert_eq!(stack.run(&["output", "--json"]).stdout, "{}\n");
}

#[test]
async fn a_refresh_does_not_publish_the_value_of_a_tainted_object() {
    let (stack, _) = pair("deployment.net.id");
    stack.run(APPLY).succeeds();
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Partial).times(1));
    stack.run(&["apply", "--auto-approve", "--var", "name=b"]).fails();
    stack.run(&["state", "show"]).says("b-1").says("tainted");

    stack.run(&["drift"]).succeeds();
    stack.run(&["apply", "--auto-approve", "--refresh-only"]).succeeds();
    stack.run(&["output", "--published"]).says("net-1").never_says("b-1");
    assert_eq!(stack.run(&["output", "id", "--raw"]).says("last known value").stdout, "net-1");
}

#[test]
async fn a_publish_output_is_checked_against_the_stack() {
    for mistake in ["deployment.net.idd", "try(deployment.net[\"idd\"], null)"] {
        let (upstream, _) = pair(mistake);
        for command in ["validate", "plan"] {
            shared(&upstream, &[command]).fails().says("no output `idd`").says("main.tfdeploy.hcl:5");
        }
    }
    let stack = deployed(&deployment("net", ""));
    stack.write("more.tfcomponent.hcl", "variable \"region\" { type = string }");
    stack.run(&["validate"]).succeeds().says("`net` gives no value to `region`");
}

#[test]
async fn a_saved_plan_goes_stale_with_what_it_reads_or_publishes() {
    let (upstream, downstream) = pair("deployment.net.id");
    shared(&upstream, &["plan", "--out", "next.plan"]).succeeds().says("publish_output.id will be published");
    let file = upstream.read(DEPLOYMENTS);
    upstream.write(DEPLOYMENTS, &file.replace("deployment.net.id", "upper(deployment.net.id)"));
    shared(&upstream, &["apply", "--plan", "next.plan"]).fails().says("`main.tfdeploy.hcl` has changed");
    upstream.write(DEPLOYMENTS, &file);
    shared(&upstream, &["apply", "--plan", "next.plan"]).succeeds();

    shared(&downstream, &["plan", "--out", "next.plan"]).succeeds();
    shared(&upstream, &["apply", "--auto-approve", "--var", "name=wider"]).succeeds();
    shared(&downstream, &["apply", "--plan", "next.plan"]).fails().says("its upstream stack `demo` has changed `id`");
    assert_eq!(upstream.cloud.ids(), ["wider-1"]);
}

#[test]
async fn a_value_of_several_deployments_is_computed_at_the_last_commit() {
    let names = ["a", "b", "c", "d"];
    let ids = names.map(|name| format!("deployment.{name}.id")).join(", ");
    let blocks = names.map(|name| deployment(name, "")).concat();
    let stack = deployed(&format!("{blocks}publish_output \"ids\" {{ value = join(\" \", [{ids}]) }}"));
    let published = || stack.run(&["output", "--published", "ids", "--raw"]).succeeds().stdout;
    stack.run(APPLY).succeeds().says("+ ids = (known after apply)");
    assert_eq!(published(), "a-1 b-1 c-1 d-1");
    stack.run(&["plan", "--detailed-exitcode"]).succeeds();

    stack.run(&["state", "export", "-d", "b", "-o", "b.json"]).succeeds();
    stack.run(&["apply", "b", "c", "--auto-approve", "--var", "value=two"]).succeeds().never_says("publish_output");
    stack.run(&["apply", "b", "--auto-approve", "--var", "name=x"]).succeeds();
    stack.run(&["apply", "c", "--auto-approve", "--var", "name=y"]).succeeds();
    stack.run(&["state", "import", "b.json", "--auto-approve"]).succeeds().says("replace publish_output.ids");
    assert_eq!(published(), "a-1 b-1 y-1 d-1");
}

#[test]
async fn a_state_publishes_in_the_store_that_it_moves_to() {
    let (upstream, downstream) = pair("deployment.net.id");
    upstream.run(APPLY).succeeds();
    upstream.run(&["state", "export", "-o", "state.json"]).succeeds();
    // An edit that no plan has shown is not what the state holds.
    upstream.write(DEPLOYMENTS, &upstream.read(DEPLOYMENTS).replace("deployment.net.id", "upper(deployment.net.id)"));
    shared(&upstream, &["state", "import", "state.json", "--auto-approve"]).succeeds();
    shared(&downstream, APPLY).succeeds();
    assert_eq!(upstream.cloud.world().objects["app-1"]["value"], "net-1");

    shared(&upstream, &["state", "rm", "component.main", "--auto-approve"]).succeeds();
    shared(&upstream, &["deployments", "rm", "net"]).fails().says("still publishes `id`");
}

#[test]
async fn a_change_that_touches_no_object_is_shown_and_needs_approval() {
    let stack = Stack::new(ONE_OBJECT);
    stack.write("region.tfcomponent.hcl", "variable \"region\" {\n  type = string\n  default = \"eu\"\n}");
    stack.write("empty/main.tf", "");
    stack.run(APPLY).succeeds();
    let empty = "component \"empty\" { source = \"./empty\" }";
    let null = "output \"nothing\" {\n  type = string\n  value = null\n}";
    for (more, var, shown) in [
        ("", "region=us", "\"eu\" -> \"us\""),
        (empty, "region=us", "component.empty will be added to the state"),
        ("", "region=us", "component.empty will be removed from the state"),
        (null, "region=us", "+ nothing = null"),
        ("", "region=us", "- nothing = null"),
    ] {
        stack.write("more.tfcomponent.hcl", more);
        stack.run(&["plan", "--detailed-exitcode", "--var", var]).exits(2).says(shown).never_says("No changes");
        stack.run(&["apply", "--var", var]).fails().says("needs approval");
        stack.run(&["apply", "--auto-approve", "--var", var]).succeeds();
        stack.run(&["apply", "--var", var]).succeeds().says("No changes");
    }
}

#[test]
async fn a_request_without_a_stack_is_refused() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    let client = server.operator().await;
    let mut request = request(&client, &stack).await;
    let Some(Source::Upload(upload)) = &mut request.configuration.as_mut().unwrap().source else { panic!() };
    upload.files.truncate(1);
    upload.files[0].path = "notes.txt".to_owned();
    let response = client.start_runs(request).await.unwrap();
    let said = format!("{:?}", response.diagnostics);
    assert!(response.runs.is_empty() && said.contains("no `*.tfcomponent.hcl` files"), "{response:?}");
}

#[test]
async fn a_restored_state_withdraws_and_uses_values() {
    let (upstream, downstream) = pair("deployment.net.id");
    let (publishing, silent) = (upstream.read(DEPLOYMENTS), deployment("net", ""));
    upstream.write(DEPLOYMENTS, &silent);
    shared(&upstream, APPLY).succeeds();
    shared(&upstream, &["state", "export", "-o", "silent.json"]).succeeds();
    upstream.write(DEPLOYMENTS, &publishing);
    shared(&upstream, &["apply", "--auto-approve", "--var", "name=wider"]).succeeds();

    shared(&downstream, APPLY).succeeds();
    shared(&downstream, &["state", "export", "-o", "app.json"]).succeeds();
    shared(&downstream, &["destroy", "--auto-approve"]).succeeds();
    shared(&downstream, &["state", "import", "app.json", "--auto-approve"]).succeeds();
    shared(&upstream, &["output", "--published"]).says("used by app/app");

    upstream.write(DEPLOYMENTS, &silent);
    shared(&upstream, &["state", "import", "silent.json", "--auto-approve"]).succeeds().says("publish_output.id");
    shared(&upstream, &["output", "--published"]).says("publishes no outputs");

    // A state whose value was withdrawn holds none, even once the block is back.
    upstream.write(DEPLOYMENTS, &publishing);
    shared(&upstream, APPLY).succeeds();
    upstream.write(DEPLOYMENTS, &silent);
    shared(&upstream, &["apply", "--auto-approve", "--accept", "used-output"]).succeeds();
    shared(&upstream, &["state", "export", "-o", "withdrawn.json"]).succeeds();
    upstream.write(DEPLOYMENTS, &publishing);
    shared(&upstream, APPLY).succeeds();
    shared(&upstream, &["state", "import", "withdrawn.json", "--auto-approve"]).succeeds();
    shared(&upstream, &["output", "--published"]).says("publishes no outputs");

    upstream.write(DEPLOYMENTS, &publishing.replace("deployment.net.id", "timestamp()"));
    shared(&upstream, &["plan"]).fails().says("never known");
}

#[test]
async fn a_run_names_a_user_only_to_those_who_may_read_it() {
    let (upstream, downstream) = pair("deployment.net.id");
    let server = upstream.serve(&[]);
    server.run(APPLY).succeeds();
    Output::of(server.command(APPLY).current_dir(&downstream.folder)).succeeds();
    let admin = server.operator().await;
    let destroy = StartRunsRequest { mode: PlanMode::Destroy.into(), ..request(&admin, &upstream).await };
    admin.start_runs(destroy).await.unwrap();
    let run = run_in_phase(|args| server.run(args), "net", Phase::AwaitingApproval);

    let (own, both) = (server.token("own", &["approver:demo"]), server.token("both", &["viewer:demo", "viewer:app"]));
    let commands: [&[&str]; 5] = [
        &["stacks", "list", "--json"],
        &["runs", "show", &run],
        &["runs", "show", &run, "--json"],
        &["runs", "list", "--json"],
        &["watch", &run, "--json"],
    ];
    let client = Client::connect(RemoteOptions::new(&server.url, &own)).await.unwrap();
    let plan = client.get_plan(GetPlanRequest { run: run.clone(), ..Default::default() }).await.unwrap();
    let rejected = client.reject_run(rejecting(&run, 1)).await.unwrap();
    let replies = format!("{plan:?} {rejected:?}");
    assert!(replies.contains("a deployment that you may not read") && !replies.contains("\"app\""), "{replies}");
    next_stop(&client, &run, Phase::Cancelled).await;
    let page =
        |token| server.http("POST", &format!("/ui/api/runs/{run}/view"), token, r#"{"panel": {"name": "overview"}}"#);
    assert!(page(&both).contains("app/app") && !page(&own).contains("app/app"), "{}", page(&both));
    for command in commands {
        server.run_as(&both, command).says("app/app");
        server
            .run_as(&own, command)
            .says("a deployment that you may not read")
            .never_says("app/app")
            .never_says("\"app\"");
    }
}

#[test]
async fn a_plan_that_waited_is_checked_against_other_stacks() {
    let (upstream, downstream) = pair("deployment.net.id");
    let server = upstream.serve(&[]);
    let client = server.operator().await;
    let start = async |stack: &Stack, name: &str, mode: PlanMode, auto_approve: bool| {
        let mut request = request(&client, stack).await;
        (request.stack, request.mode, request.auto_approve) = (name.to_owned(), mode.into(), auto_approve);
        let run = client.start_runs(request).await.unwrap().runs.remove(0).id;
        (next_stop(&client, &run, Phase::AwaitingApproval).await, run)
    };
    let approve = async |run: String, round, all_rounds| {
        client
            .approve_run(ApproveRunRequest {
                run: run.clone(),
                round,
                all_rounds,
                inputs: Vec::new(),
                ..Default::default()
            })
            .await?;
        Ok::<_, Error>(next_stop(&client, &run, Phase::Succeeded).await)
    };
    start(&upstream, "demo", PlanMode::Normal, true).await;
    let (waiting, destroy) = start(&upstream, "demo", PlanMode::Destroy, false).await;
    assert!(waiting.hazards.is_empty());
    start(&downstream, "app", PlanMode::Normal, true).await;
    let refused = approve(destroy, 1, false).await.unwrap();
    assert!(refused.reasons[0].contains("another deployment started to use `id`"), "{refused:?}");
    assert_eq!(upstream.cloud.ids().len(), 2);

    downstream.write(DEPLOYMENTS, &DOWNSTREAM.replace("name = \"app\"", "name = \"other\""));
    let (_, apply) = start(&downstream, "app", PlanMode::Normal, false).await;
    let (_, destroy) = start(&upstream, "demo", PlanMode::Destroy, false).await;
    assert!(approve(destroy.clone(), 0, true).await.unwrap_err().to_string().contains("has a hazard"));
    assert_eq!(approve(destroy, 1, false).await.unwrap().phase(), Phase::Succeeded);
    assert!(approve(apply, 1, false).await.unwrap().reasons[0].contains("has withdrawn `id`"));
}

/// The run's status once it has ended, or is in `phase`.
async fn next_stop(client: &Client, run: &str, phase: Phase) -> RunStatus {
    let mut events = client.watch(WatchRunRequest { run: run.to_owned(), ..Default::default() });
    loop {
        let event = events.try_next().await.unwrap().unwrap();
        if let Some(status) = event.status().filter(|status| status.phase().is_final() || status.phase() == phase) {
            return status.clone();
        }
    }
}
