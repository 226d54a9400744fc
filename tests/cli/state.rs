//! Reading and repairing state.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::snapshot::{Session, applied, words};
use crate::support::Stack;

const MODULE: &str = r#"
resource "lab_object" "db" {
  name   = "db"
  secret = "hunter2"
}
resource "lab_item" "node" {
  count = 2
  name  = "node${count.index}"
}
"#;

#[test]
async fn edits_are_shown_and_can_be_undone() {
    let stack = applied(MODULE);
    Session::new(&stack)
        .run("state list")
        .run("state show component.main.lab_object.db")
        .run("state mv component.main.lab_object.db component.main.lab_object.database --dry-run")
        .run("state mv component.main.lab_object.db component.main.lab_object.database --auto-approve")
        .run("state rm component.main.lab_item.node")
        .run("state rm component.main.lab_item.node --auto-approve")
        .run("state list")
        .run("state history")
        .run("state export --version 1 -o before.json")
        .run("state import before.json --auto-approve")
        .run("plan --detailed-exitcode")
        .matches("state");
    assert_eq!(stack.cloud.ids(), ["db-1", "node0-1", "node1-1"]);
}

#[test]
async fn mistaken_edits_change_nothing() {
    let stack = applied(MODULE);
    stack.write_files(
        r#"#- classic.tfstate
{"version": 4, "terraform_version": "1.15.5", "resources": []}
#- later.json
{"format": "stackwire-state", "version": 2}
#- damaged.json
{"format": "stackwire-state", "version": 1, "raw": {"CMPTcomponent.main": {"typeUrl": "x", "value": "AAAA"}}}"#,
    );
    Session::new(&stack)
        .run("state show component.other")
        .run("state list lab_object.db")
        .run("state list --version 9")
        .run("state list --deployment other")
        .run("state rm component.main.lab_object.other --auto-approve")
        .run("state mv component.main.lab_item.node[0] component.main.lab_item.node[1] --auto-approve")
        .run("state mv component.main.lab_object.db component.main.lab_item.db --auto-approve")
        .run("state mv component.main component.other.lab_object.db --auto-approve")
        .run("state import classic.tfstate --auto-approve")
        .run("state import later.json --auto-approve")
        .run("state import damaged.json --auto-approve")
        .run("state export -o missing/state.json")
        .run("state history")
        .matches("state-mistakes");
}

#[test]
async fn an_export_moves_a_deployment() {
    let stack = applied(MODULE);
    stack.run(&words("state export -o state.json")).succeeds();
    assert_eq!(fs::metadata(stack.folder.join("state.json")).unwrap().permissions().mode() & 0o777, 0o600);
    let exported = stack.read("state.json");
    assert_eq!(stack.run(&words("state export")).succeeds().stdout, exported);

    // As PowerShell's `>` saves it.
    let utf16: Vec<_> = format!("\u{feff}{exported}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(stack.folder.join("state.json"), utf16).unwrap();
    stack.run(&words("--store elsewhere state import state.json --auto-approve")).succeeds();
    stack.run(&words("--store elsewhere plan --detailed-exitcode")).succeeds();
    stack.run(&words("--store elsewhere state show")).never_says("hunter2");
    stack.run(&words("--store elsewhere state show --show-sensitive")).says("hunter2");
}

#[test]
async fn an_export_of_format_1_opens() {
    let stack = Stack::of_module(MODULE);
    stack.write("state.json", include_str!("fixtures/state-1.json"));
    stack.run(&words("state import state.json --auto-approve")).succeeds();
    stack.run(&words("state show")).succeeds().says("\"node1-1\"").says("(sensitive value)");
}
