//! What follows a create that a kill has interrupted.

use serde_json::json;

use crate::pty::Pty;
use crate::snapshot::Session;
use crate::stopping::{APPLY, await_db, await_fault, await_providers_end, hanging, stack_with_endless_create};
use crate::support::{self, Stack};

const DB: &str = "component.main.lab_object.db";
const BASE: &str = "component.main.lab_object.base";
const WARNING: &str = "An interrupted create may have left an object";

fn killed(stack: Stack, moment: fn(&Stack)) -> Stack {
    let mut apply = stack.spawn(APPLY);
    moment(&stack);
    apply.kill();
    await_providers_end(&stack);
    stack
}

#[test]
async fn only_a_person_approves_creating_it_again() {
    let stack = killed(hanging(), await_db);
    stack.run(&["plan", "--out", "next.plan"]).succeeds().says(WARNING).says(DB);
    for args in [APPLY, &["apply", "--plan", "next.plan"]] {
        let refusal = stack.run(args).fails().says(&format!("An earlier create of {DB} was interrupted"));
        refusal.never_says("pass `--auto-approve`");
    }
    assert_eq!(stack.cloud.ids(), ["db-1"]);

    let mut terminal = Pty::start(&stack, APPLY, &[]);
    terminal.shows(&["Only `yes` goes ahead"]);
    terminal.types("yes\n");
    terminal.exits(0);
    // The first object is still in no state.
    assert_eq!(stack.cloud.ids(), ["app-1", "db-1", "db-2"]);
    stack.run(&["plan"]).succeeds().says(WARNING);
    stack.run(&["state", "resolve", DB, "--id", "db-1", "--auto-approve"]).fails();
    stack.run(&["state", "show", DB]).says("db-2");
}

#[test]
async fn the_log_and_the_totals_say_what_was_done() {
    let stack = hanging();
    stack.write("main/base.tf", r#"resource "lab_object" "base" { name = "base" }"#);
    let stack = killed(stack, |stack| {
        support::wait_until("both creates", || stack.cloud.ids().len() == 2);
        support::wait_until("the result of base", || stack.run(&["state", "show", BASE]).contains("base-1"));
    });
    let run = stack.run(&["runs", "list", "--json"]).json()["runs"][0].take();
    assert_eq!(run["status"]["applied"], json!({"add": 1}));
    let events = stack.run(&["watch", run["id"].as_str().unwrap(), "--json"]).json_lines();
    let mut outcomes: Vec<_> = (events.iter().map(|event| &event["progress"]["resourceOutcome"]))
        .filter_map(|it| Some([it["addr"]["parts"]["resource"]["name"].as_str()?, it["outcome"]["kind"].as_str()?]))
        .collect();
    outcomes.sort();
    assert_eq!(outcomes, [["app", "CANCELLED"], ["base", "APPLIED"], ["db", "UNKNOWN"]]);
    assert_eq!(events.last().unwrap()["status"]["applied"], run["status"]["applied"]);
}

#[test]
async fn the_object_is_adopted_by_its_id() {
    let stack = killed(hanging(), await_db);
    stack.run(&["state", "resolve", DB, "--id", "db-9", "--auto-approve"]).fails();
    stack.run(&["state", "resolve", DB, "--id", "db-1"]).fails().says("--auto-approve");
    stack.run(&["state", "resolve", DB, "--id", "db-1", "--dry-run"]).succeeds().says("1 to import");
    stack.run(&["state", "resolve"]).says(DB);
    stack.run(&["state", "resolve", DB, "--id", "db-1", "--auto-approve"]).succeeds().says("1 imported");
    stack.run(APPLY).succeeds().never_says(WARNING);
    assert_eq!(stack.cloud.take_log(), ["create db-1", "create app-1"]);
}

#[test]
async fn the_note_is_cleared() {
    let stack = killed(stack_with_endless_create(), await_fault);
    Session::new(&stack)
        .run("state list")
        .run("state resolve")
        .run("state resolve component.main.lab_object.app --clear --auto-approve")
        .run(&format!("state resolve {DB} --clear --dry-run"))
        .run(&format!("state resolve {DB} --clear --auto-approve"))
        .run("state resolve")
        .matches("resolve");
    stack.run(APPLY).succeeds().never_says(WARNING);
    assert_eq!(stack.cloud.ids(), ["app-1", "db-1"]);
}

#[test]
async fn an_import_block_resolves_it() {
    let stack = killed(hanging(), await_db);
    stack.write("main/import.tf", "import {\n  to = lab_object.db\n  id = \"db-1\"\n}\n");
    stack.run(APPLY).succeeds();
    stack.run(&["state", "resolve"]).says("nothing to resolve");
    assert_eq!(stack.cloud.ids(), ["app-1", "db-1"]);
}

#[test]
async fn a_first_apply_can_be_destroyed() {
    let stack = hanging();
    stack.write("main/base.tf", r#"resource "lab_object" "base" { name = "base" }"#);
    let mut apply = stack.spawn(APPLY);
    apply.wait_for_text("lab_object.base: created");
    support::wait_until("both creates", || stack.cloud.ids().len() == 2);
    apply.kill();
    await_providers_end(&stack);
    stack.run(&["destroy", "--auto-approve"]).succeeds().says(WARNING);
    assert_eq!(stack.cloud.ids(), ["db-1"]);
    stack.run(&["state", "resolve"]).says(DB);
}
