//! Encryption at rest, and the steps of docs/backups.md for SQLite.

use std::fs;

use stackwire::proto::v1::run_status::Phase;
use stackwire_test_provider::{Effect, Fault, Operation};

use crate::common::*;
use crate::support::{Output, Process, Stack, wait_until};

const APPLY: &str = "apply --auto-approve --var value=made-up-secret";

fn command(stack: &Stack, variables: &[(&str, &str)], line: &str) -> std::process::Command {
    let mut command = stack.command(&line.split(' ').collect::<Vec<_>>());
    command.envs(variables.iter().copied());
    command
}

fn with_key(stack: &Stack, key: &str, line: &str) -> Output {
    Output::of(&mut command(stack, &[("STACKWIRE_KEY", key)], line))
}

fn is_in_clear(stack: &Stack) -> bool {
    !files_revealing(&stack.folder.join(".stackwire"), "made-up-secret").is_empty()
}

#[test]
async fn a_new_store_takes_its_key_from_any_source_and_then_needs_it() {
    let stack = Stack::new(ONE_OBJECT);
    stack.write("../store.key", &format!("\u{feff}{KEY}\r\n"));
    Output::of(&mut command(&stack, &[("STACKWIRE_KEY_FILE", "../store.key")], APPLY)).succeeds();
    let by_command = [("STACKWIRE_KEY_COMMAND", "cat ../store.key")];
    Output::of(&mut command(&stack, &by_command, "state show")).succeeds().says("made-up-secret");
    assert!(!is_in_clear(&stack));

    let before = fs::read(stack.folder.join(".stackwire/store.db")).unwrap();
    for (variables, complaint) in [
        (&[][..], "the store is encrypted; give its key"),
        (&[("STACKWIRE_KEY", OTHER_KEY)], "another key"),
        (&[("STACKWIRE_KEY", "")], "32 bytes in base64"),
        (&[("STACKWIRE_KEY_COMMAND", "exit 3")], "failed with exit status: 3"),
        (&[("STACKWIRE_KEY_FILE", KEY)], "cannot be read"),
        (&[("STACKWIRE_KEY", KEY), by_command[0]], "both"),
    ] {
        Output::of(&mut command(&stack, variables, "destroy --auto-approve")).fails().says(complaint).never_says(KEY);
    }
    assert_eq!(
        (stack.cloud.ids().len(), fs::read(stack.folder.join(".stackwire/store.db")).unwrap() == before),
        (1, true)
    );
}

#[test]
async fn rekey_encrypts_and_rotates() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&["--store", "../demo/.stackwire"]);
    server.run(&APPLY.split(' ').collect::<Vec<_>>()).succeeds();
    server.run(&["plan", "--var", "value=made-up-secret-2", "--out", "../next.plan"]).succeeds();
    server.token("ada", &["viewer:*"]);
    server.set(serde_json::json!({"localWorkers": ["made-up-secret"]})).succeeds();
    with_key(&stack, KEY, "plan").fails().says("store rekey");
    assert!(is_in_clear(&stack));

    with_key(&stack, KEY, "store rekey").succeeds().says("Encrypted");
    server.run(&["plan"]).fails().says("the store is encrypted");
    assert!(!is_in_clear(&stack));

    let rotation = [("STACKWIRE_KEY", KEY), ("STACKWIRE_NEW_KEY", OTHER_KEY)];
    for said in ["only with the new key", "has that key already"] {
        Output::of(&mut command(&stack, &rotation, "store rekey")).succeeds().says(said);
    }
    with_key(&stack, KEY, "state list").fails().says("another key");
    with_key(&stack, OTHER_KEY, "audit").succeeds().says("created token `ada`");
    with_key(&stack, OTHER_KEY, "tokens list").succeeds().says("viewer:*");
    with_key(&stack, OTHER_KEY, "store check").succeeds().says("1 object in 1 deployment");
    with_key(&stack, OTHER_KEY, "apply --plan ../next.plan").succeeds().says("made-up-secret-2");
}

#[test]
async fn rekey_can_be_killed_at_any_moment() {
    let stack = Stack::of_module("resource \"terraform_data\" \"a\" {\n  count = 300\n  input = \"made-up-secret\"\n}");
    let builtin = "required_providers {\n  terraform = { source = \"terraform.io/builtin/terraform\" }\n}\n\
                   provider \"terraform\" \"main\" {}\n\
                   component \"main\" {\n  source = \"./main\"\n  providers = { terraform = provider.terraform.main }\n}";
    stack.write("main.tfcomponent.hcl", builtin);
    fs::remove_file(stack.folder.join("providers.tfcomponent.hcl")).unwrap();
    stack.run(&["apply", "--auto-approve"]).succeeds();
    let export = stack.run(&["state", "export"]).succeeds().stdout;
    // Each attempt is killed a little later than the one before, until one gets to its end.
    for microseconds in (0..).map(|attempt: u64| attempt * attempt * 500) {
        let mut rekey = Process::start(&mut command(&stack, &[("STACKWIRE_KEY", KEY)], "store rekey"));
        std::thread::sleep(std::time::Duration::from_micros(microseconds));
        let has_finished = rekey.kill().code == Some(0);
        assert_eq!(with_key(&stack, KEY, "state export").succeeds().stdout, export);
        if has_finished {
            break;
        }
    }
    assert!(!is_in_clear(&stack));
    with_key(&stack, KEY, "store check").succeeds();
}

#[test]
async fn an_export_is_encrypted_on_request() {
    let stack = Stack::new(ONE_OBJECT);
    with_key(&stack, KEY, APPLY).succeeds();
    with_key(&stack, KEY, "state export --encrypt -o ../state.json").succeeds();
    assert!(!reveals(stack.read("../state.json").as_bytes(), "component.main"));
    let import = "state import ../state.json --auto-approve --store ../other";
    Output::of(&mut command(&stack, &[], import)).fails().says("it is encrypted");
    with_key(&stack, KEY, &import.replace("other", "third")).succeeds();
    with_key(&stack, OTHER_KEY, &import.replace("other", "fourth")).fails().says("another key");
    with_key(&stack, KEY, "state show --store ../third").says("made-up-secret");
}

#[test]
async fn a_backup_is_taken_while_a_run_goes_on_and_is_restored() {
    let stack = deployed(&[deployment("a", ""), deployment("b", "")].concat());
    with_key(&stack, KEY, "apply a --auto-approve").succeeds();
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let mut apply = Process::start(&mut command(&stack, &[("STACKWIRE_KEY", KEY)], "apply b --auto-approve"));
    wait_until("the create", || stack.cloud.ids().len() == 2);

    with_key(&stack, KEY, "store backup ../backups/monday.db").succeeds();
    with_key(&stack, KEY, "store backup ../backups/monday.db").fails().says("never replaces");
    with_key(&stack, KEY, "store check ../backups/monday.db").succeeds().says("1 object in 2 deployments");
    with_key(&stack, KEY, "store check ../backups/tuesday.db").fails().says("there is no store");
    assert_eq!(walk(&stack.home.path().join("backups")).len(), 2);
    apply.kill();

    for file in walk(&stack.folder.join(".stackwire")).iter().filter(|path| path.is_file()) {
        if file.file_name().unwrap().to_string_lossy().starts_with("store.db") {
            fs::remove_file(file).unwrap();
        }
    }
    with_key(&stack, KEY, "store backup .stackwire --store ../backups/monday.db").succeeds();
    with_key(&stack, KEY, "plan a --detailed-exitcode").succeeds();
    run_in_phase(|args| with_key(&stack, KEY, &args.join(" ")), "b", Phase::Interrupted);
    with_key(&stack, KEY, "state resolve -d b").says("lab_object.this");
}

#[test]
async fn a_store_is_not_encrypted_under_a_running_apply() {
    let stack = Stack::new(ONE_OBJECT);
    stack.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let mut apply = stack.spawn(&["apply", "--auto-approve"]);
    wait_until("the create", || stack.cloud.ids().len() == 1);
    with_key(&stack, KEY, "store rekey").fails().says("is going on");
    apply.kill();
    with_key(&stack, KEY, "store rekey").succeeds();
}
