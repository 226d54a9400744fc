//! A plan is applied only with the files that it was made from.

use std::fs;

use stackwire::proto::v1::run_status::Phase;

use crate::common::*;
use crate::support::{Output, Stack};

const READER: &str = r#"
resource "lab_object" "a" {
  name  = "a"
  value = join(",", [
    templatefile("${path.module}/outer.tpl", { inner = "${path.module}/inner.txt" }),
    fileexists("${path.module}/flag"),
    try(file("${path.module}/optional.txt"), "none"),
    join("+", fileset(path.module, "parts/*.txt")),
  ])
}
#- main/outer.tpl
${file(inner)}
#- main/inner.txt
one
#- main/parts/a.txt
#- main.tfdeploy.hcl
deployment "only" {}
"#;

fn refuses_each_change(stack: &Stack, stackwire: impl Fn(&[&str]) -> Output) {
    stackwire(&["plan", "--out", "../next.plan"]).succeeds();
    for (file, complaint) in [
        ("main/outer.tpl", "`main/outer.tpl` has changed"),
        ("main/inner.txt", "`main/inner.txt` has changed"),
        ("main/flag", "`main/flag` has been added"),
        ("main/optional.txt", "`main/optional.txt` has been added"),
        ("main/parts/b.txt", "other files now match"),
        ("main/more.tf", "`main/more.tf` has been added"),
        ("main.tfdeploy.hcl", "`main.tfdeploy.hcl` has changed"),
    ] {
        let before = fs::read_to_string(stack.folder.join(file)).ok();
        stack.write(file, &format!("{}\n", before.as_deref().unwrap_or_default()));
        stackwire(&["apply", "--plan", "../next.plan"]).fails().says(complaint);
        match before {
            Some(text) => stack.write(file, &text),
            None => fs::remove_file(stack.folder.join(file)).unwrap(),
        }
    }
    assert_eq!(stack.cloud.ids(), [""; 0]);

    stack.write("main/parts/unread.md", "");
    stack.write("main/parts/a.txt", "only its name was read");
    stackwire(&["apply", "--plan", "../next.plan"]).succeeds();
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn a_saved_plan_names_what_has_changed() {
    let stack = Stack::of_module(READER);
    refuses_each_change(&stack, |args| stack.run(args));
}

#[test]
async fn it_does_so_on_a_server_too() {
    let stack = Stack::of_module(READER);
    let server = stack.serve(&[]);
    refuses_each_change(&stack, |args| server.run(args));
}

#[test]
async fn the_same_files_in_another_folder_are_accepted() {
    let stack = Stack::of_module(READER);
    let shared = ["--stack", "demo", "--store", "../store"];
    stack.run(&[&["plan", "--out", "../next.plan"], &shared[..]].concat()).succeeds();
    let moved = stack.beside("moved", "");
    fs::remove_dir(&moved.folder).and_then(|()| fs::rename(&stack.folder, &moved.folder)).unwrap();
    moved.run(&[&["apply", "--plan", "../next.plan"], &shared[..]].concat()).succeeds();
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn a_file_that_is_edited_while_a_local_plan_waits_stops_it() {
    let stack = Stack::of_module(READER);
    let mut apply = stack.spawn(&["apply", "--ui"]);
    let run = run_in_phase(|args| stack.run(args), "only", Phase::AwaitingApproval);
    stack.write("main/inner.txt", "two");
    stack.run(&["runs", "approve", &run]).succeeds();
    apply.wait_for_text("`main/inner.txt` has changed");
    assert_eq!(stack.cloud.ids(), [""; 0]);
}
