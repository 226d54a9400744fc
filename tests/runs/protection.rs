//! What an admin can demand of a deployment's plans, and that no upload or flag gets round.

use serde_json::{Value as Json, json};
use stackwire::proto::v1::run_status::{EndReason, Phase, WaitReason};

use crate::common::{APPLY, DEPLOYMENTS, ONE_OBJECT, TWO_ROUNDS, deployed, deployment, due, run_in_phase};
use crate::support::{Server, Stack};

fn protect(server: &Server, mut protection: Json) {
    protection["deployments"] = json!("demo/*");
    server.set(json!({"localWorkers": ["*"], "protections": [protection]})).succeeds();
}

fn police(server: &Server, script: &str) {
    let policy =
        json!({"name": "rules", "deployments": "demo/*", "command": ["sh", "-c", script], "timeoutSeconds": 600});
    server.set(json!({"policies": [policy]})).succeeds();
}

fn waiting(server: &Server) -> String {
    run_in_phase(|args| server.run(args), "default", Phase::AwaitingApproval)
}

#[test]
async fn each_round_needs_enough_approvers_who_did_not_start_it() {
    let stack = Stack::of_module(TWO_ROUNDS);
    let server = stack.serve(&[]);
    protect(&server, json!({"approvers": 2}));
    let [ada, bob, cyd] = ["ada", "bob", "cyd"].map(|name| server.token(name, &["operator:demo"]));
    let mut apply = server.spawn_as(&ada, APPLY);
    apply.wait_for_text("the approval of 2 people who did not start it");
    let (run, client) = (waiting(&server), server.viewer().await);
    let approve =
        |token: &str, round: &str| server.run_as(token, &["runs", "approve", &run, "--round", round, "--all-rounds"]);

    approve(&ada, "1").fails().says("cannot approve it");
    for _ in 0..2 {
        approve(&bob, "1").succeeds().says("1 more must approve");
    }
    assert_eq!(due(&client, &run).await.wait_reason(), WaitReason::OtherApprovers);
    assert!(stack.cloud.ids().is_empty());
    approve(&cyd, "1").succeeds();
    apply.wait_for_text("Approved by bob and cyd.");
    assert_eq!(due(&client, &run).await.round, 2);
    approve(&bob, "2").succeeds();
    server.run_as(&cyd, &["runs", "reject", &run, "--round", "2"]).succeeds();
    apply.wait().fails().says("rejected by cyd");
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn neither_a_rule_nor_a_saved_plan_approves() {
    let stack = Stack::new(ONE_OBJECT);
    stack.write(
        DEPLOYMENTS,
        r#"deployment_auto_approve "all" {
             check {
               condition = true
               reason    = "never"
             }
           }
           deployment_group "g" { auto_approve_checks = [deployment_auto_approve.all] }
           deployment "default" { deployment_group = deployment_group.g }"#,
    );
    let server = stack.serve(&[]);
    protect(&server, json!({"requireApproval": true}));
    let [ada, bob] = ["ada", "bob"].map(|name| server.token(name, &["operator:demo"]));
    let mut apply = server.spawn_as(&ada, &["apply"]);
    server.run_as(&ada, &["runs", "approve", &waiting(&server)]).succeeds();
    apply.wait().succeeds().says("The deployment is protected");

    protect(&server, json!({"approvers": 1}));
    server.run_as(&ada, APPLY).succeeds().says("No changes");
    server.run_as(&ada, &["plan", "--var", "value=two", "--out", "next.plan"]).succeeds();
    let mut apply = server.spawn_as(&bob, &["apply", "--plan", "next.plan"]);
    let run = waiting(&server);
    for starter in [&ada, &bob] {
        server.run_as(starter, &["runs", "approve", &run]).fails().says("cannot approve it");
    }
    server.run(&["runs", "approve", &run]).succeeds();
    apply.wait().succeeds();
}

#[test]
async fn nothing_is_destroyed_where_that_is_forbidden() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    server.run(APPLY).succeeds();
    // It was planned before the protection was there.
    let mut destroy = server.spawn(&["destroy"]);
    let run = waiting(&server);
    protect(&server, json!({"forbidDestroy": true}));
    server.run(&["runs", "approve", &run]).succeeds();
    destroy.wait().fails().says("have changed since this plan was made");

    server.run(&["destroy", "--auto-approve"]).fails().says("cannot be destroyed");
    server
        .run(&[APPLY, &["--replace", "component.main.lab_object.this"]].concat())
        .fails()
        .says("`protection` REFUSES");
    let ada = server.token("ada", &["operator:*"]);
    for args in [
        &["state", "rm", "component.main"][..],
        &["state", "mv", "component.main", "component.main", "--to-stack", "other"],
        &["deployments", "rename", "default", "free"],
    ] {
        server.run_as(&ada, &[args, &["--auto-approve"]].concat()).fails().says("only an admin can edit");
    }
    let forgetting = "variable \"name\" {}\nvariable \"value\" {}\noutput \"id\" { value = \"\" }\n\
                      removed {\nfrom = lab_object.this\nlifecycle { destroy = false }\n}";
    stack.write_files(&format!("#- main/main.tf\n{forgetting}"));
    server.run_as(&ada, APPLY).fails().says("the plan forgets 1");
    stack.write(DEPLOYMENTS, "deployment \"default\" { destroy = true }");
    server.run_as(&ada, APPLY).fails().says("cannot be destroyed");
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn a_policy_passes_holds_or_refuses_what_it_reads() {
    let stack =
        Stack::of_module("resource \"lab_object\" \"a\" {\nname = \"a\"\nvalue = sensitive(\"not-for-policies\")\n}");
    let server = stack.serve(&[]);
    police(&server, "cat >seen.json; echo \"fine in $STACKWIRE_DEPLOYMENT\"");
    server.run(&["plan"]).succeeds().says("Policy `rules` passes the plan.\n    fine in default");
    let seen: Json = serde_json::from_str(&stack.read("../server/seen.json")).unwrap();
    assert_eq!(seen["resource_changes"][0]["change"]["actions"], json!(["create"]));
    assert!(!seen.to_string().contains("not-for-policies"));

    police(&server, "echo 'no objects today'; exit 2");
    server.run(&["plan", "--format", "markdown"]).fails().says("no objects today");
    server.run(APPLY).fails().says("REFUSES").says("Refused by `rules`.");
    assert!(stack.cloud.ids().is_empty());

    police(&server, "true");
    let mut apply = server.spawn(&["apply"]);
    let run = waiting(&server);
    police(&server, "echo 'ask first'; exit 1");
    server.run(&["runs", "approve", &run]).succeeds();
    apply.wait().fails().says("policies have changed");
    let mut apply = server.spawn(APPLY);
    server.run(&["runs", "approve", &waiting(&server)]).succeeds();
    apply.wait().succeeds().says("HOLDS").says("ask first");

    // It sees the objects that a plan has only counted.
    police(&server, "cat >seen.json");
    server.run(&["plan"]).succeeds();
    let seen: Json = serde_json::from_str(&stack.read("../server/seen.json")).unwrap();
    let change = &seen["resource_changes"][0]["change"];
    assert_eq!([&change["actions"][0], &change["after"]["value"]], ["no-op", "(sensitive value)"]);
    assert_eq!(change["after_unknown"], json!({}));
}

#[test]
async fn a_policy_that_fails_to_run_holds_the_plan() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    let client = server.viewer().await;
    for (command, problem) in [
        (json!(["./missing"]), "did not start"),
        (json!(["sh", "-c", "echo crashed >&2; exit 1"]), "no verdict"),
        (json!(["sh", "-c", "echo half; kill -9 $$"]), "no verdict"),
        (json!(["sleep", "600"]), "longer than 2 s"),
    ] {
        let seconds = if problem.contains("longer") { 2 } else { 600 };
        server
            .set(
                json!({"policies": [{"name": "p", "deployments": "*", "command": command, "timeoutSeconds": seconds}]}),
            )
            .succeeds();
        let mut apply = server.spawn(APPLY);
        let run = waiting(&server);
        assert_eq!(due(&client, &run).await.wait_reason(), WaitReason::Policy);
        server.run(&["runs", "reject", &run, "--round", "1"]).succeeds();
        apply.wait().fails().says("has FAILED").says(problem);
        assert_eq!(due(&client, &run).await.end_reason(), EndReason::Rejected);
    }
    assert!(stack.cloud.ids().is_empty());
}

#[test]
async fn no_other_deployment_shows_or_takes_over_what_one_publishes() {
    let publishing = |value: &str| {
        format!("{}{}publish_output \"id\" {{ value = {value} }}", deployment("dev", ""), deployment("prod", ""))
    };
    let stack = deployed(&publishing("deployment.prod.id"));
    let server = stack.serve(&[]);
    server.run(APPLY).succeeds();
    server.set(json!({"localWorkers": ["*"], "protections": [{"deployments": "*/prod", "approvers": 1}]})).succeeds();
    let [dev, all] =
        [("dev", "operator:demo/dev"), ("all", "operator:demo")].map(|(name, it)| server.token(name, &[it]));
    server.run_as(&dev, &["apply", "--auto-approve", "dev"]).succeeds();
    for value in ["\"other\"", "deployment.dev.id", "[deployment.prod.id, deployment.dev.id][1]"] {
        stack.write(DEPLOYMENTS, &publishing(value));
        server.run_as(&dev, &["plan", "dev"]).fails().says("comes from `demo/prod`").never_says("prod-1");
        server.run_as(&all, &["plan", "dev"]).succeeds();
        server.run_as(&all, &["apply", "--auto-approve", "dev"]).fails().says("needs the role admin");
    }
    server.run(&["output", "--published"]).succeeds().says("prod-1");
}
