//! Deployment files: approval, groups, and deployments that come and go.

use stackwire::proto::v1::run_status::Phase;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{DEPLOYMENTS, deployed, deployment, run_in_phase, runs};
use crate::support::wait_until;

const ADDITIVE: &str = r#"
deployment_auto_approve "additive" {
  check {
    condition = context.plan.changes.remove == 0
    reason    = "${context.plan.changes.remove} deletion needs a reviewer."
  }
}
deployment_group "early" { auto_approve_checks = [deployment_auto_approve.additive] }
"#;
const EARLY: &str = "deployment_group = deployment_group.early";

#[test]
async fn of_three_deployments_a_rule_approves_one_and_people_the_others() {
    let stack = deployed(&[ADDITIVE, &deployment("qa", EARLY), &deployment("eu", ""), &deployment("us", "")].concat());
    let server = stack.serve(&[]);
    let remote = |args: &[&str]| server.run(args);
    let mut apply = server.spawn(&["apply"]);

    run_in_phase(remote, "qa", Phase::Succeeded);
    let [eu, us] = ["eu", "us"].map(|name| run_in_phase(remote, name, Phase::AwaitingApproval));
    assert_eq!(stack.cloud.ids(), ["qa-1"]);
    server.run(&["runs", "show", &eu]).succeeds().says("awaiting approval").says("lab_object.this will be created");

    server.run(&["runs", "approve", &eu, "--round", "2"]).fails().says("round 1, not of round 2");
    server.run(&["runs", "approve", &eu]).succeeds();
    run_in_phase(remote, "eu", Phase::Succeeded);
    assert_eq!(stack.cloud.ids(), ["eu-1", "qa-1"]);
    server.run(&["runs", "reject", &eu, "--round", "1"]).fails().says("does not await approval");

    server.run(&["runs", "approve", &us]).succeeds();
    apply.wait().succeeds().says("Approved by the auto-approve checks").says(&format!("runs approve {us}"));
    for name in ["qa", "eu", "us"] {
        assert_eq!(server.run(&["output", "id", "--raw", "-d", name]).succeeds().stdout, format!("{name}-1"));
    }
    server.run(&["output"]).fails().says("it has eu, qa, us");
}

#[test]
async fn a_rule_that_objects_gives_its_reason_and_waits() {
    let stack = deployed(&[ADDITIVE, &deployment("qa", EARLY)].concat());
    let server = stack.serve(&[]);
    server.run(&["apply"]).succeeds();

    let mut replace = server.spawn(&["apply", "--var", "name=other"]);
    let run = run_in_phase(|args| server.run(args), "qa", Phase::AwaitingApproval);
    server.run(&["runs", "cancel", &run]).succeeds();
    replace.wait().fails().says("Rule `additive`: 1 deletion needs a reviewer.").says("Cancelled");
    assert_eq!(stack.cloud.take_log(), ["create qa-1"]);
}

#[test]
async fn deployments_apply_side_by_side() {
    let stack = deployed(&["a", "b", "c"].map(|name| deployment(name, "")).concat());
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let mut apply = stack.spawn(&["apply", "--auto-approve"]);
    wait_until("all three creates to be in flight", || stack.cloud.ids().len() == 3);

    for run in runs(|args| stack.run(args)) {
        stack.run(&["runs", "cancel", run["id"].as_str().unwrap()]).succeeds();
    }
    apply.wait().fails();
    stack.run(&["state", "show", "-d", "b"]).succeeds().says("b-1").never_says("a-1");
}

fn group(tolerance: u32) -> String {
    let members = ["a", "b", "c", "d"].map(|name| deployment(name, EARLY)).concat();
    format!("deployment_group \"early\" {{ failure_tolerance = {tolerance} }}\n{members}{}", deployment("apart", ""))
}

#[test]
async fn a_group_stops_once_more_fail_than_it_tolerates() {
    for apply in [["apply", "--auto-approve"].as_slice(), &["apply", "--plan", "all.plan"]] {
        let stack = deployed(&group(1));
        for name in ["a", "b", "c", "d"] {
            stack.cloud.inject(Fault::new(Operation::Create, Effect::Partial).named(name));
        }
        stack.run(&["plan", "--out", "all.plan"]).succeeds();
        stack.run(apply).fails().says("than its failure tolerance of 1");

        let runs = runs(|args| stack.run(args));
        let count = |phase| runs[..5].iter().filter(|run| run["status"]["phase"] == phase).count();
        assert_eq!(["FAILED", "CANCELLED", "SUCCEEDED"].map(count), [2, 2, 1]);
        assert_eq!(stack.cloud.ids().len(), 3);
    }
}

#[test]
async fn the_plans_of_one_file_keep_their_modes_and_start_together_or_not_at_all() {
    let stack = deployed(&[deployment("kept", ""), deployment("old", "")].concat());
    let server = stack.serve(&[]);
    server.run(&["apply", "--auto-approve"]).succeeds();
    stack.write(DEPLOYMENTS, &[deployment("kept", ""), deployment("old", "destroy = true")].concat());
    server.run(&["plan", "--out", "both.plan", "--var", "value=two"]).succeeds();
    server.run(&["apply", "kept", "--auto-approve", "--var", "value=three"]).succeeds();
    server.run(&["apply", "--plan", "both.plan"]).fails().says("is stale");
    assert_eq!(stack.cloud.ids(), ["kept-1", "old-1"]);

    server.run(&["plan", "--out", "both.plan", "--var", "value=two"]).succeeds();
    server
        .run(&["apply", "--plan", "both.plan"])
        .succeeds()
        .says("[old] Destroy complete")
        .says("[kept] Apply complete");
    assert_eq!(stack.cloud.ids(), ["kept-1"]);
    assert_eq!(stack.cloud.world().objects["kept-1"]["value"], "two");
}

#[test]
async fn a_group_goes_on_within_its_tolerance() {
    let stack = deployed(&group(1));
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Error).named("b"));
    stack.run(&["apply", "--auto-approve"]).fails().never_says("failure tolerance");
    assert_eq!(stack.cloud.ids(), ["a-1", "apart-1", "c-1", "d-1"]);
}

#[test]
async fn a_group_takes_turns_as_named_or_else_as_declared() {
    let members = ["z", "m", "a"].map(|name| deployment(name, EARLY)).concat();
    let stack = deployed(&format!("deployment_group \"early\" {{ failure_tolerance = 0 }}\n{members}"));
    stack.run(&["apply", "--auto-approve"]).succeeds();
    assert_eq!(stack.cloud.take_log(), ["create z-1", "create m-1", "create a-1"]);
    stack.run(&["plan", "m", "z", "a", "--var", "value=two", "--out", "next.plan"]).succeeds();
    stack.run(&["apply", "--plan", "next.plan"]).succeeds();
    assert_eq!(stack.cloud.take_log(), ["update m-1", "update z-1", "update a-1"]);

    // An approved run waits for the one ahead of it, and does not go on once that has been turned down.
    let server = stack.serve(&["--store", "../demo/.stackwire"]);
    let mut apply = server.spawn(&["apply", "a", "z"]);
    let [first, second] = ["a", "z"].map(|name| run_in_phase(|args| server.run(args), name, Phase::AwaitingApproval));
    server.run(&["runs", "approve", &second]).succeeds();
    server.run(&["runs", "cancel", &first]).succeeds();
    apply.wait().fails().says("failure tolerance of 0");
    assert!(stack.cloud.take_log().is_empty());
}

#[test]
async fn a_deployment_that_leaves_the_file_is_reported_and_destroyed_only_by_name() {
    let stack = deployed(&[deployment("kept", ""), deployment("old", "")].concat());
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.write(DEPLOYMENTS, &deployment("kept", ""));

    stack.run(&["apply", "--auto-approve"]).succeeds().says("stackwire destroy old");
    stack.run(&["apply", "old", "--auto-approve"]).fails().says("no deployment `old`");
    stack.run(&["destroy", "--auto-approve"]).succeeds().says("stackwire destroy old");
    assert_eq!(stack.cloud.ids(), ["old-1"]);

    stack.run(&["destroy", "old", "--auto-approve"]).succeeds();
    assert!(stack.cloud.ids().is_empty());
    stack.run(&["plan"]).succeeds().never_says("no longer");
}

#[test]
async fn destroy_in_the_file_destroys_that_deployment_alone() {
    let stack = deployed(&[deployment("kept", ""), deployment("old", "")].concat());
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.write(DEPLOYMENTS, &[deployment("kept", ""), deployment("old", "destroy = true")].concat());

    stack.run(&["apply"]).fails().says("needs approval");
    assert_eq!(stack.cloud.ids(), ["kept-1", "old-1"]);
    stack.run(&["apply", "--auto-approve"]).succeeds();
    assert_eq!(stack.cloud.ids(), ["kept-1"]);

    stack.run(&["plan", "--detailed-exitcode"]).succeeds();
    stack.write(DEPLOYMENTS, &deployment("kept", ""));
    stack.run(&["plan", "--detailed-exitcode"]).succeeds().never_says("no longer");
}

#[test]
async fn an_orchestrate_block_is_told_what_replaces_it() {
    let stack = deployed(&format!("{}orchestrate \"auto_approve\" \"safe\" {{}}\n", deployment("a", "")));
    for command in ["validate", "apply"] {
        stack.run(&[command]).fails().says("main.tfdeploy.hcl:5").says("`deployment_auto_approve`");
    }
    assert!(stack.cloud.ids().is_empty());
}
