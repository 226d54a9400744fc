//! What no blanket approval covers.

use stackwire::proto::v1::run_status::Phase;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::{DEPLOYMENTS, deployed, deployment, run_in_phase};
use crate::support::{Output, Stack};

fn run(stack: &Stack, line: &str) -> Output {
    stack.run(&line.split_whitespace().collect::<Vec<_>>())
}

fn interrupted(module: &str) -> Stack {
    let stack = Stack::of_module(module);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Crash));
    run(&stack, "apply --auto-approve").fails();
    stack.cloud.clear_faults();
    stack
}

fn db(name: &str, more: &str) -> String {
    format!("resource \"lab_object\" \"{name}\" {{\n  name = \"db\"\n  {more}\n}}\n")
}

#[test]
async fn an_interrupted_create_is_followed_through_moves_and_new_keys() {
    let stack = interrupted(&db("db", ""));
    let renamed = db("database", "") + "moved {\n  from = lab_object.db\n  to = lab_object.database\n}\n";
    for module in [db("db", "count = 1"), db("db", "for_each = toset([\"a\"])"), renamed] {
        stack.write("main/main.tf", &module);
        let refusal = run(&stack, "apply --auto-approve --accept used-output").fails();
        refusal.says("interrupted-create").says("again, as component.main.lab_object.d");
    }
    run(&stack, "state resolve component.main.lab_object.database --id db-1 --auto-approve").succeeds();
    run(&stack, "plan --detailed-exitcode").succeeds().never_says("interrupted");
    assert_eq!(stack.cloud.ids(), ["db-1"]);

    // Another resource is not held up, and a pipeline can accept the kind.
    let stack = interrupted(&db("db", ""));
    stack.write("main/main.tf", &db("other", ""));
    run(&stack, "apply --auto-approve").succeeds();
    stack.write("main/main.tf", &db("db", ""));
    run(&stack, "apply --accept interrupted-create").fails().says("needs approval");
    run(&stack, "apply --auto-approve --accept interrupted-create").succeeds();
}

#[test]
async fn notes_are_cleared_by_the_list_or_by_a_prefix() {
    let stack = Stack::of_module("");
    for count in 1..=4 {
        stack.write_files(&format!("#- main/main.tf\n{}", db(&format!("n{count}"), "")));
        stack.cloud.inject(Fault::new(Operation::Create, Effect::Crash).times(1));
        run(&stack, "apply --auto-approve").fails();
    }
    let open = || run(&stack, "state resolve").stdout.lines().count();
    let clear = |addresses: &str| run(&stack, &format!("state resolve {addresses} --clear --auto-approve"));
    clear("component.main.lab_object.n1 component.other").fails().says("no pending operation on `component.other`");
    assert_eq!(open(), 4);
    clear("component.main.lab_object.n1 component.main.lab_object.n3").succeeds();
    assert_eq!(open(), 2);
    clear("component.main").succeeds();
    assert_eq!(open(), 0);
}

const PROTECTED: &str = "lifecycle { prevent_destroy = true }";

#[test]
async fn protection_outlives_its_block_and_follows_its_object() {
    let stack = Stack::of_module(&db("db", PROTECTED));
    run(&stack, "apply --auto-approve").succeeds();
    run(&stack, "state mv component.main.lab_object.db component.main.lab_object.moved --auto-approve").succeeds();
    stack.write("main/main.tf", "");
    run(&stack, "apply --refresh-only --auto-approve").succeeds();
    let plan = run(&stack, "plan --out next.plan").succeeds();
    assert!(plan.stdout.starts_with("This plan has HAZARDS:\n\n  ! protected-object\n"), "{plan}");
    for line in ["apply --auto-approve", "destroy --auto-approve", "apply --plan next.plan"] {
        run(&stack, line).fails().says("lab_object.moved was last applied with `prevent_destroy`");
    }
    assert_eq!(stack.cloud.ids(), ["db-1"]);
    run(&stack, "apply --plan next.plan --accept protected-object").succeeds();
    assert!(stack.cloud.ids().is_empty());
}

#[test]
async fn lifting_the_protection_needs_approval() {
    let stack = Stack::of_module(&db("db", ""));
    run(&stack, "apply --auto-approve").succeeds();
    for (more, news) in [(PROTECTED, "will be protected"), ("", "will NO LONGER be protected")] {
        stack.write("main/main.tf", &db("db", more));
        run(&stack, "apply").fails().says(news).says("needs approval");
        run(&stack, "apply --auto-approve").succeeds();
        run(&stack, "plan --detailed-exitcode").succeeds();
    }
    stack.write("main/main.tf", "");
    run(&stack, "apply --auto-approve").succeeds();
}

#[test]
async fn a_new_label_is_offered_a_rename() {
    let stack = Stack::new(crate::common::ONE_OBJECT);
    run(&stack, "apply --auto-approve").succeeds();
    stack.write(DEPLOYMENTS, "deployment \"prod\" {}");
    let refusal = run(&stack, "apply --auto-approve").fails().says("renamed-deployment");
    assert!(refusal.stderr.find("deployments rename default") < refusal.stderr.find("stackwire destroy default"));
    run(&stack, "deployments rename default prod").succeeds();
    run(&stack, "plan --detailed-exitcode").succeeds();
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn only_the_round_that_was_seen_is_approved() {
    // The protected object's delete waits for a second round, behind the keys of the resource that used it.
    let user = |keys: &str, value: &str| {
        format!("resource \"lab_item\" \"user\" {{\n  for_each = {keys}\n  name = \"user\"\n  value = {value}\n}}\n")
    };
    let stack = Stack::of_module(&(db("db", PROTECTED) + &user("toset([\"a\"])", "lab_object.db.id")));
    let server = stack.serve(&[]);
    server.run(&["apply", "--auto-approve"]).succeeds();
    let first = "resource \"lab_item\" \"first\" { name = \"first\" }\n".to_owned();
    stack.write("main/main.tf", &(first + &user("toset([lab_item.first.id])", "null")));

    let mut apply = server.spawn(&["apply"]);
    let id = run_in_phase(|args| server.run(args), "default", Phase::AwaitingApproval);
    apply.wait_for_text(&format!("stackwire runs approve {id} --round 1"));
    let approve = ["runs", "approve", &id, "--round", "1", "--all-rounds"];
    server.run(&approve).succeeds();
    apply.wait_for_text("--round 2").says("protected-object");
    // A repeat is no error, and leaves the next round waiting.
    server.run(&approve).succeeds();
    let hazards = &server.run(&["runs", "show", &id, "--json"]).json()["status"]["hazards"];
    assert_eq!(
        (&hazards[0]["kind"], &hazards[0]["subject"]),
        (&"PROTECTED_OBJECT".into(), &"component.main.lab_object.db".into())
    );
    assert!(stack.cloud.ids().contains(&"db-1".to_owned()));
    server.run(&["runs", "approve", &id, "--round", "2"]).succeeds();
    apply.wait().succeeds();
}

#[test]
async fn destroying_several_deployments_unasked_needs_their_names() {
    let stack = deployed(&["a", "b", "c"].map(|name| deployment(name, "")).concat());
    run(&stack, "apply --auto-approve").succeeds();
    run(&stack, "destroy --auto-approve").fails().says("a, b, c").says("--all");
    stack.run(&["destroy", "", "--auto-approve"]).fails();
    run(&stack, "destroy a --auto-approve").succeeds();
    assert_eq!(stack.cloud.ids(), ["b-1", "c-1"]);
    run(&stack, "destroy --all --auto-approve").succeeds();
    assert!(stack.cloud.ids().is_empty());
}

#[test]
async fn an_object_that_a_failed_delete_has_removed_is_missed_by_no_refresh() {
    let stack = Stack::of_module(r#"resource "lab_object" "a" { name = "a" }"#);
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.cloud.inject(Fault::new(Operation::Delete, Effect::Partial));
    stack.run(&["destroy", "--auto-approve"]).fails();
    assert!(stack.cloud.ids().is_empty());

    stack.run(&["apply", "--auto-approve", "--refresh", "changed"]).succeeds();
    assert_eq!(stack.cloud.ids().len(), 1);
    let plan = stack.run(&["plan", "--refresh", "changed", "--json"]).succeeds().json_lines();
    assert_eq!(plan.last().unwrap()["status"]["unreadCount"].to_string().trim_matches('"'), "1");
}
