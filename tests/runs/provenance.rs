//! What a run records of where it came from, and how versions of state compare.

use std::process::Command;

use serde_json::json;

use crate::common::*;
use crate::support::{Output, Stack};

fn git(stack: &Stack, line: &str) -> String {
    let mut git = Command::new("git");
    git.current_dir(&stack.folder).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    Output::of(git.args(line.split(' '))).succeeds().stdout.trim().to_owned()
}

#[test]
async fn a_run_says_what_it_was_made_from() {
    let stack = Stack::new(ONE_OBJECT);
    for line in ["init --initial-branch trunk", "add .", "commit --no-gpg-sign -m first"] {
        git(&stack, line);
    }
    let commit = git(&stack, "rev-parse HEAD");
    let server = stack.serve(&[]);
    server.run(&["plan", "--out", "../next.plan", "-m", "Add the object", "--label", "ticket=7"]).succeeds();
    server.run(&["runs", "show", "../next.plan"]).succeeds().says(&format!("{commit} (trunk)")).says("1 to add");
    server.run(&["apply", "--plan", "../next.plan", "--label", "by=ci"]).succeeds();
    stack.write("main/more.tf", "");
    server.run(&["plan"]).succeeds();

    let [edited, apply, plan] = <[_; 3]>::try_from(runs(|args| server.run(args))).unwrap();
    assert_eq!(apply["revision"], json!({"commit": commit, "branch": "trunk"}));
    assert_eq!(edited["revision"]["dirty"], true);
    assert_eq!((&apply["message"], &apply["labels"]), (&json!("Add the object"), &json!({"ticket": "7", "by": "ci"})));
    assert_eq!((&apply["stateVersionBefore"], &apply["stateVersionAfter"]), (&json!("0"), &json!("1")));
    assert_eq!(apply["configurationDigest"], plan["configurationDigest"]);
    assert_ne!(apply["configurationDigest"], edited["configurationDigest"]);
    server.run(&["runs", "list"]).says("0 -> 1").says("(trunk, dirty)").says("Add the object by=ci ticket=7");
    server.run(&["plan", "-m", &"x".repeat(20_000)]).fails().says("at most 16 KiB");
}

#[test]
async fn two_versions_are_compared_without_showing_secrets() {
    let module = |more: &str| format!("resource \"lab_object\" \"a\" {{\n  name = \"a\"\n{more}\n}}\n");
    let stack = Stack::of_module(&module("value = \"one\"\nsecret = \"old-secret\""));
    stack.run(&["apply", "--auto-approve"]).succeeds();
    let second = module("value = \"two\"\nsecret = \"new-secret\"") + r#"resource "lab_object" "b" { name = "b" }"#;
    stack.write("main/main.tf", &second);
    stack.run(&["apply", "--auto-approve"]).succeeds();

    let diff = stack.run(&["state", "diff", "1", "2"]).succeeds().never_says("-secret");
    diff.says("\"one\" -> \"two\"").says("~ secret").says("+ component.main.lab_object.b");
    stack.run(&["state", "diff", "1", "2", "--show-sensitive"]).says("\"old-secret\" -> \"new-secret\"");
    let changes = stack.run(&["state", "diff", "1", "0", "--json"]).succeeds().json();
    let [change] = &changes["changes"].as_array().unwrap()[..] else { panic!("{changes}") };
    assert_eq!((&change["change"], &change["before"]["secret"]), (&json!("remove"), &json!("(sensitive value)")));
    stack.run(&["state", "diff", "1", "3"]).fails().says("version 3");
}

#[test]
async fn the_stores_owner_sets_what_is_kept() {
    let stack = Stack::new(ONE_OBJECT);
    assert_eq!(stack.run(&["runs", "retention", "--plans", "1", "--json"]).succeeds().json()["applies"], "100");
    stack.run(&["apply", "--auto-approve"]).succeeds();
    stack.run(&["plan", "--var", "value=two", "--out", "../next.plan"]).succeeds();
    for _ in 0..3 {
        stack.run(&["plan"]).succeeds();
    }
    assert_eq!(runs(|args| stack.run(args)).len(), 3);
    stack.run(&["apply", "--plan", "../next.plan"]).succeeds();
}

#[test]
async fn an_upload_follows_the_rules_that_only_git_can_find() {
    let stack = Stack::new(ONE_OBJECT);
    stack.write("../my rules", "*.key\n");
    for line in ["init", "add .", "commit --no-gpg-sign -m first", "worktree add ../second"] {
        git(&stack, line);
    }
    stack.write(".git/info/exclude", "*.pem\n");
    stack.write(".git/config", &format!("{}[core]\nexcludesFile = \"~/my rules\"\n", stack.read(".git/config")));
    let worktree = stack.beside("second", "#- a.pem\n#- b.key\n#- c.txt");
    let listed = worktree.run(&["pack", "--list"]).succeeds().stdout;
    assert_eq!(["a.pem", "b.key", "c.txt"].map(|name| listed.contains(name)), [false, false, true]);
}
