//! Wrong flags, missing files, empty folders and readers that leave.

use std::fs::{self, File};
use std::io;
use std::process::{Command, Stdio};

use crate::snapshot::Session;
use crate::stopping::APPLY;
use crate::support::{Output, Stack};

const DB: &str = r#"resource "lab_item" "db" { name = "db" }"#;

#[test]
async fn mistakes_say_what_to_do() {
    let stack = Stack::of_module(DB);
    let mut session = Session::new(&stack);
    session
        .run("aply")
        .run("apply -auto-approve")
        .run("plan --destroy --refresh-only")
        .run("plan --parallelism 0")
        .run("plan staging")
        .run("-C missing plan")
        .run("-C main plan")
        .run("--plugin-dir missing plan")
        .run("watch nothing")
        .run("runs approve nothing")
        .run("replay missing.jsonl")
        .run("replay main/main.tf");
    stack.write("stackwire.hcl", "operations \"lab_*\" {\n  timeout = 30\n}\n");
    session.run("validate");
    stack.write("stackwire.hcl", "operations \"lab_iten\" {}\n");
    session.run("validate").matches("mistakes");
}

#[test]
async fn a_folder_without_a_stack_stays_empty() {
    let stack = Stack::new("");
    let mut session = Session::new(&stack);
    for line in ["validate", "plan", "destroy --auto-approve", "output", "state list", "state history", "runs list"] {
        session.run(line);
        assert_eq!(fs::read_dir(&stack.folder).unwrap().count(), 0, "{line}");
    }
    session.matches("empty-folder");
}

#[test]
async fn an_apply_outlives_its_reader() {
    let stack = Stack::of_module(DB);
    for args in [APPLY, &["state", "show"], &["plan", "--json"], &["completions", "bash"], &["--help"]] {
        let (_, closed) = io::pipe().unwrap();
        let mut command = stack.command(args);
        let status = command.stdin(Stdio::null()).stdout(closed.try_clone().unwrap()).stderr(closed).status();
        assert_eq!(status.unwrap().code(), Some(0), "{args:?}");
    }
    assert_eq!(stack.run(&["state", "list"]).stdout, "component.main.lab_item.db\n");
}

#[test]
async fn lost_output_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = Stack::of_module(DB).command(&["state", "export"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to stdout"));
}

#[test]
async fn completions_know_the_commands() {
    let stack = Stack::new("");
    for shell in ["elvish", "fish", "powershell", "zsh"] {
        stack.run(&["completions", shell]).succeeds().says("auto-approve");
    }
    let script = stack.run(&["completions", "bash"]).succeeds().stdout;
    stack.write(
        "complete.sh",
        &(script + "COMP_WORDS=(stackwire state res); COMP_CWORD=2; _stackwire stackwire res state; echo $COMPREPLY"),
    );
    assert_eq!(Output::of(Command::new("bash").arg(stack.folder.join("complete.sh"))).succeeds().stdout, "resolve\n");
}
