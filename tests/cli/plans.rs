//! Saved plans.

use crate::snapshot::{Session, words};
use crate::stopping::APPLY;
use crate::support::Stack;

const DB: &str = "resource \"lab_item\" \"db\" {\nname = \"db\"\nvalue = sensitive(\"hunter2\")\n}";

#[test]
async fn a_saved_plan_is_applied_once() {
    let stack = Stack::of_module(DB);
    Session::new(&stack)
        .run("plan --out next.plan --detailed-exitcode")
        .run("apply --plan next.plan")
        .run("apply --plan next.plan")
        .matches("saved-plan");
    assert_eq!(stack.cloud.ids(), ["db-1"]);
    assert!(!stack.read("next.plan").contains("hunter2"));

    stack.run(&words("plan --destroy --out next.plan")).succeeds();
    stack.run(&words("apply --plan next.plan")).succeeds().says("Destroy complete");
    assert_eq!(stack.cloud.ids(), [""; 0]);
}

#[test]
async fn a_plan_that_no_longer_fits_is_refused() {
    let stack = Stack::of_module(DB);
    stack.run(&words("plan --out next.plan")).succeeds();
    let (plan, module) = (stack.read("next.plan"), stack.read("main/main.tf"));
    stack.write("cut.plan", &plan[..40]);
    stack.run(&words("state export -o state.json")).succeeds();
    stack.write("main/main.tf", &module.replace("\"db\"\n", "\"other\"\n"));
    Session::new(&stack)
        .run("apply --plan next.plan")
        .run("apply --plan cut.plan")
        .run("apply --plan state.json")
        .run("apply --plan next.plan staging")
        .run("apply --plan next.plan --store elsewhere")
        .run("plan --out missing/next.plan")
        .matches("refused-plans");
    assert_eq!(stack.cloud.ids(), [""; 0]);

    stack.run(APPLY).succeeds();
    stack.write("main/main.tf", &module);
    stack.run(&words("apply --plan next.plan")).fails().says("stale");
    assert_eq!(stack.cloud.ids(), ["other-1"]);
}

#[test]
async fn a_plan_file_of_format_1_opens() {
    let stack = Stack::of_module(DB);
    let run = &stack.run(&words("plan --out next.plan --json")).succeeds().json_lines()[0]["run"];
    let file =
        format!(r#"{{"format": "stackwire-plan", "version": 1, "stack": "demo", "runs": {{"default": {run}}}}}"#);
    stack.write("next.plan", &file);
    stack.run(&words("apply --plan next.plan")).succeeds();
    assert_eq!(stack.cloud.ids(), ["db-1"]);
}
