//! `--format`, for a new plan and for a stored one. `.ci/checks/formats` compares `terraform-json` with Terraform's.

use serde_json::json;

use crate::snapshot::applied;
use crate::support::Stack;

const BEFORE: &str = r#"
resource "lab_object" "gone" { name = "gone" }
resource "lab_object" "web" {
  name   = "web"
  value  = "plain"
  secret = "hunter1"
}
"#;
const AFTER: &str = r#"
resource "lab_object" "web" {
  name   = "web"
  value  = "```\n</details><img src=x> @all"
  secret = "hunter2"
}
"#;

fn edited() -> Stack {
    let stack = applied(BEFORE);
    stack.write_files(&format!("#- main/main.tf\n{AFTER}"));
    stack
}

#[test]
async fn a_stored_run_prints_what_its_plan_printed() {
    let stack = edited();
    for format in ["text", "summary", "markdown", "terraform-json"] {
        let fresh = stack.run(&["plan", "--format", format, "--out", "saved.plan"]).succeeds().never_says("hunter");
        let stored = stack.run(&["runs", "show", "saved.plan", "--plan", "--format", format]).succeeds();
        assert!(fresh.stdout.contains("component.main.lab_object.gone"), "{format}: {}", fresh.stdout);
        assert_eq!(fresh.stdout, stored.stdout, "{format}");
    }
    stack.run(&["plan", "--format", "summary"]).succeeds().says("lab_object.web").never_says("plain");
}

#[test]
async fn sensitive_values_are_shown_only_on_request() {
    let plan = edited().run(&["plan", "--format", "terraform-json", "--show-sensitive"]).succeeds().json();
    let change = &plan["resource_changes"][1]["change"];
    assert_eq!([&change["before"]["secret"], &change["after"]["secret"]], ["hunter1", "hunter2"]);
    assert_eq!(change["after_sensitive"]["secret"], json!(true));
}

#[test]
async fn a_failed_plan_prints_nothing_that_a_policy_could_pass() {
    let stack = Stack::of_module(r#"resource "lab_object" "web" { name = tonumber("web") }"#);
    assert_eq!(stack.run(&["plan", "--format", "terraform-json"]).fails().stdout, "");
}

#[test]
async fn a_value_cannot_leave_its_code_block() {
    let comment = edited().run(&["plan", "--format", "markdown"]).succeeds().stdout;
    let (_, inside) = comment.split_once("````diff\n").unwrap();
    let (block, after) = inside.split_once("\n````\n").unwrap();
    assert!(block.contains("<img src=x>") && !after.contains("<img"), "{comment}");
}

#[test]
async fn a_long_comment_fits_and_keeps_its_destroys() {
    let stack = applied(BEFORE);
    stack.write_files(
        r#"#- main/main.tf
resource "lab_object" "many" {
  count = 1000
  name  = "many"
  value = "value ${count.index}"
}
"#,
    );
    let comment = stack.run(&["plan", "--format", "markdown"]).succeeds().says("too long for a comment").stdout;
    assert!(comment.len() <= 65_000);
    assert!(comment[..1000].contains("DESTROYS 2 objects") && comment[..1000].contains("lab_object.gone"));
}
