//! What release 3ab0156 stored still opens. That release wrote `fixtures/released`: it applied the stack, exported
//! the state, and saved a plan with `size = 3`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::snapshot::words;
use crate::support::{Output, Stack};

fn released() -> Stack {
    let stack = Stack::new("").beside("shop", "");
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/released/.");
    Output::of(Command::new("cp").arg("-R").arg(fixture).arg(&stack.folder)).succeeds();
    stack
}

#[test]
async fn its_store_and_saved_plan_open() {
    let stack = released();
    fs::create_dir(stack.folder.join(".stackwire")).unwrap();
    fs::rename(stack.folder.join("store.db"), stack.folder.join(".stackwire/store.db")).unwrap();
    let runs = stack.run(&words("runs list --json")).succeeds().json();
    stack.run(&["watch", runs["runs"][1]["id"].as_str().unwrap()]).succeeds().says("2 added");
    stack.run(&words("plan --detailed-exitcode")).succeeds();

    stack.run(&words("apply --plan next.plan")).succeeds().says("1 added");
    stack.run(&words("plan --detailed-exitcode --var size=3")).succeeds();
    assert_eq!(stack.run(&words("output --raw size")).stdout, "3");
}

#[test]
async fn its_export_opens() {
    let stack = released();
    stack.run(&words("state import export.json --auto-approve")).succeeds();
    stack.run(&words("state list")).says("terraform_data.node[1]");
    assert_eq!(stack.run(&words("output --raw size")).stdout, "2");
}
