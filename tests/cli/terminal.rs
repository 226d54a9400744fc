//! The binary in a terminal: the live display, colour and questions.

use crate::pty::{CTRL_C, Pty};
use crate::snapshot::applied;
use crate::stopping::{APPLY, await_fault, stack_with_endless_create};
use crate::support::{self, Stack, wait_until};

const DB: &str = r#"resource "lab_object" "db" { name = "db" }"#;
const QUESTION: &[&str] = &["Apply this plan to default (1 to add)?"];

#[test]
async fn the_live_display_follows_the_width() {
    let stack = stack_with_endless_create();
    let terminal = Pty::start(&stack, APPLY, &[]);
    await_fault(&stack);
    terminal.shows(&["main", "░░░░", "0/2", "applying"]);
    terminal.shows(&["creating", "main.lab_object.db"]);
    terminal.resize(36);
    let screen = terminal.shows(&["creating", "…", "object.db"]);
    assert!(screen.lines().rev().take(3).all(|line| line.chars().count() < 36), "{screen}");
}

#[test]
async fn only_yes_applies() {
    let stack = Stack::of_module(DB);
    for keys in ["y\n", "\n", "\x04", CTRL_C] {
        let mut terminal = Pty::start(&stack, &["apply"], &[]);
        terminal.shows(QUESTION);
        terminal.types(keys);
        assert!(terminal.exits(1).contains("\nCancelled after"), "{keys:?}: {}", terminal.screen());
    }
    assert_eq!(stack.cloud.ids(), [""; 0]);

    let mut terminal = Pty::start(&stack, &["apply"], &[]);
    terminal.shows(QUESTION);
    terminal.types("yes\n");
    let screen = terminal.exits(0);
    assert!(screen.contains("lab_object.db: created in") && screen.ends_with(": 1 added.\n"), "{screen}");
    assert!(!screen.contains(['░', '█']), "the live area is left behind:\n{screen}");
}

#[test]
async fn each_question_stands_under_its_own_plan() {
    let stack = Stack::of_module(DB);
    stack.write("main.tfdeploy.hcl", "deployment \"test\" {}\ndeployment \"live\" {}\n");
    let mut terminal = Pty::start(&stack, &["apply"], &[]);
    for number in 1..=2 {
        wait_until("the next question", || terminal.screen().matches("Only `yes` goes ahead").count() == number);
        let screen = terminal.screen();
        let (above, question) = screen.rsplit_once("Apply this plan to ").unwrap();
        let name = &question[..4];
        assert!(above.rsplit_once(" Plan: ").unwrap().0.ends_with(&format!("[{name}]")), "{screen}");
        terminal.types(if name == "test" { "yes\n" } else { "no\n" });
    }
    terminal.exits(1);
    assert_eq!(stack.run(&["state", "list", "-d", "test"]).stdout, "component.main.lab_object.db\n");
    assert_eq!(stack.cloud.ids(), ["db-1"]);
}

#[test]
async fn a_question_can_be_answered_from_elsewhere() {
    let stack = Stack::of_module(DB);
    let mut terminal = Pty::start(&stack, &["apply"], &[]);
    terminal.shows(QUESTION);
    let runs = stack.run(&["runs", "list", "--json"]).json();
    stack.run(&["runs", "approve", runs["runs"][0]["id"].as_str().unwrap()]).succeeds();
    wait_until("the create", || stack.cloud.ids() == ["db-1"]);
    assert!(terminal.exits(0).contains("(settled elsewhere)"));
}

#[test]
async fn colour_follows_the_environment() {
    let stack = Stack::of_module(DB);
    let in_terminal = |variables| {
        let mut terminal = Pty::start(&stack, &["plan"], variables);
        terminal.exits(0);
        terminal.raw()
    };
    let (green, reset) = ("\x1b[32m", "\x1b[0m");
    assert!(in_terminal(&[]).contains(green));
    assert!(!in_terminal(&[("NO_COLOR", "1")]).contains(reset));
    assert!(!in_terminal(&[("TERM", "dumb")]).contains('\x1b'));

    let piped = |variables: &[_]| support::Output::of(stack.command(&["plan"]).envs(variables.iter().copied()));
    piped(&[]).never_says("\x1b");
    piped(&[("CLICOLOR_FORCE", "1")]).says(green);
    piped(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).never_says("\x1b");
}

#[test]
async fn an_edit_of_state_asks_first() {
    let stack = applied(DB);
    for (keys, code, left) in [("no\n", 1, 1), ("yes\n", 0, 0)] {
        let mut terminal = Pty::start(&stack, &["state", "rm", "component.main.lab_object.db"], &[]);
        terminal.shows(&["Make 1 change to the state?"]);
        terminal.types(keys);
        terminal.exits(code);
        assert_eq!(stack.run(&["state", "list"]).stdout.lines().count(), left);
    }
}
