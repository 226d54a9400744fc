//! Whose state a command takes: names, origins, and what a checkout remembers.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::snapshot::{Session, applied, words};
use crate::stopping::APPLY;
use crate::support::{self, Output, Server, Stack};

const PLAN: &[&str] = &["plan", "--detailed-exitcode"];

fn item(name: &str) -> String {
    format!("resource \"lab_item\" \"{name}\" {{ name = \"{name}\" }}")
}

/// Another stack in the home, with one object.
fn stack_at(first: &Stack, path: &str, object: &str) -> Stack {
    let components = first.read("main.tfcomponent.hcl");
    first.beside(path, &format!("#- main.tfcomponent.hcl\n{components}\n#- main/main.tf\n{}", item(object)))
}

fn git(stack: &Stack, repository: &str, args: &[&str]) {
    let mut git = Command::new("git");
    git.current_dir(stack.home.path().join(repository)).env("HOME", stack.home.path()).args(args);
    Output::of(&mut git).succeeds();
}

/// The remote is never contacted.
fn in_repository(stack: Stack, repository: &str, remote: &str) -> Stack {
    git(&stack, repository, &["init", "--quiet"]);
    git(&stack, repository, &["remote", "add", "origin", remote]);
    stack
}

fn through(server: &Server, stack: &Stack, args: &[&str]) -> Output {
    Output::of(server.command(args).current_dir(&stack.folder))
}

fn moved(stack: &Stack, program: &[&str], name: &str) -> Stack {
    let folder = stack.home.path().join(name);
    Output::of(Command::new(program[0]).args(&program[1..]).arg(&stack.folder).arg(&folder)).succeeds();
    Stack { folder, ..stack.clone() }
}

#[test]
async fn a_stack_belongs_to_the_repository_that_first_applied_it() {
    let home = Stack::of_module("");
    let pay = in_repository(stack_at(&home, "pay/infra", "ledger"), "pay", "https://ci:hush@git.test/acme/pay.git");
    let search = in_repository(stack_at(&home, "search/infra", "index"), "search", "git@git.test:acme/search.git");
    let clone = in_repository(stack_at(&home, "clone/infra", "ledger"), "clone", "ssh://git@git.test:22/acme/pay");
    let sibling = stack_at(&home, "pay/other/infra", "cache");
    let server = home.serve(&[]);
    // A plan binds nothing.
    through(&server, &search, &["plan"]).succeeds();
    through(&server, &pay, APPLY).succeeds();

    let edit = words("state rm component.main --auto-approve --stack infra");
    for args in [APPLY, PLAN, &["state", "list"], &edit, &words("destroy --auto-approve --stack infra")] {
        let refusal = through(&server, &search, args).fails().never_says("hush");
        refusal.says("git.test/acme/pay//infra").says("git.test/acme/search//infra");
    }
    through(&server, &sibling, APPLY).fails().says("acme/pay//other/infra");
    through(&server, &clone, PLAN).succeeds();
    through(&server, &pay, &["stacks", "list"]).says("git.test/acme/pay//infra").never_says("hush");
    assert_eq!(home.cloud.ids(), ["ledger-1"]);

    // The name is remembered from here on.
    through(&server, &search, &words("apply --auto-approve --stack search")).succeeds();
    through(&server, &search, PLAN).succeeds().says("Stack search, deployment default");
    let store = home.home.path().join("server/.stackwire/store.db");
    assert!(!String::from_utf8_lossy(&fs::read(store).unwrap()).contains("hush"));
}

#[test]
async fn a_repository_that_has_moved_is_rebound_on_purpose() {
    let home = Stack::of_module("");
    let stack = in_repository(stack_at(&home, "pay/infra", "ledger"), "pay", "https://git.test/acme/pay");
    let behind = in_repository(stack_at(&home, "behind/infra", "ledger"), "behind", "https://git.test/acme/pay");
    let server = home.serve(&[]);
    through(&server, &stack, APPLY).succeeds();
    git(&home, "pay", &["remote", "set-url", "origin", "https://git.test/money/pay"]);

    through(&server, &stack, PLAN).fails().says("stackwire stacks rebind");
    through(&server, &stack, &words("stacks rebind --dry-run")).succeeds();
    through(&server, &stack, PLAN).fails();
    through(&server, &stack, &words("stacks rebind --stack typo")).fails().says("no state of a stack `typo`");
    through(&server, &stack, &words("stacks rebind")).succeeds();
    through(&server, &stack, PLAN).succeeds();
    through(&server, &behind, PLAN).fails().says("money/pay");

    // A fresh clone, in which the stack has another folder.
    let clone = in_repository(stack_at(&home, "clone/deploy", "ledger"), "clone", "https://git.test/money/pay");
    through(&server, &clone, APPLY).fails().says("stackwire --stack infra stacks rebind");
    through(&server, &clone, &words("--stack infra stacks rebind")).succeeds();
    through(&server, &clone, PLAN).succeeds();
}

#[test]
async fn a_clone_in_a_folder_of_another_name_finds_its_state() {
    let home = Stack::of_module("");
    let [first, second] =
        ["pay", "workspace"].map(|name| in_repository(stack_at(&home, name, "ledger"), name, "git@git.test:pay"));
    let server = home.serve(&[]);
    through(&server, &first, APPLY).succeeds();
    through(&server, &second, PLAN).succeeds().says("Stack pay,");
    // That plan was enough for it to know where its state is.
    second.run(APPLY).fails().says("STACKWIRE_SERVER is not set");
}

#[test]
async fn of_two_first_applies_the_later_is_refused() {
    let home = Stack::of_module("");
    let [one, two] = ["one", "two"].map(|name| {
        let stack = stack_at(&home, &format!("{name}/infra"), name);
        stack.write("main.tfdeploy.hcl", &format!("deployment \"{name}\" {{}}"));
        in_repository(stack, name, &format!("git@git.test:{name}"))
    });
    let server = home.serve(&[]);
    let mut waiting = support::Process::start(server.command(&["apply"]).current_dir(&one.folder));
    waiting.wait_for_text("runs approve");
    let run = server.run(&words("runs list --json")).json()["runs"][0]["id"].as_str().unwrap().to_owned();
    through(&server, &two, APPLY).succeeds();
    server.run(&["runs", "approve", &run]).succeeds();
    waiting.wait().fails().says("belongs to git.test/two//infra");
    assert_eq!(home.cloud.ids(), ["two-1"]);
}

#[test]
async fn outside_git_only_a_name_lets_another_folder_in() {
    let home = Stack::of_module("");
    let [first, second] = ["a/infra", "b/infra"].map(|path| stack_at(&home, path, "ledger"));
    let server = home.serve(&[]);
    through(&server, &first, APPLY).succeeds();
    through(&server, &second, APPLY).fails().says("a/infra").says("b/infra").says("--stack infra");
    through(&server, &second, &words("plan --detailed-exitcode --stack infra")).succeeds();
    second.write("stackwire.hcl", "stack = \"infra\"");
    through(&server, &second, PLAN).succeeds();
    second.write("stackwire.hcl", "stack = \"in fra\"");
    through(&server, &second, &["output"]).fails().says("stackwire.hcl:1").says("cannot name a stack");

    // Without its record, the first folder is still known, and under a new name too.
    fs::remove_dir_all(first.folder.join(".stackwire")).unwrap();
    through(&server, &moved(&first, &["mv"], "a/renamed"), PLAN).succeeds().says("Stack infra,");
}

#[test]
async fn a_new_name_in_the_file_does_not_start_from_nothing() {
    let stack = applied(&item("ledger"));
    stack.write("stackwire.hcl", "stack = \"payments\"");
    stack.run(APPLY).fails().says("under the name `demo`").says("`stackwire --stack payments --plugin-dir");
    Output::of(stack.command(APPLY).env("STACKWIRE_STACK", "left-over")).fails().says("STACKWIRE_STACK names");
    stack.write("stackwire.hcl", "stack = \"demo\"");
    stack.run(PLAN).succeeds();

    // A rename by export leaves the checkout with the name that holds the objects.
    stack.write("stackwire.hcl", "");
    stack.run(&words("state export -o state.json")).succeeds();
    stack.run(&words("state import state.json --stack payments --allow-other-source --auto-approve")).succeeds();
    stack.run(&words("state rm component.main --stack demo --auto-approve")).succeeds();
    stack.run(PLAN).succeeds().says("Stack payments,");
}

#[test]
async fn a_copied_folder_stops_and_a_renamed_one_goes_on() {
    let original = applied(&item("ledger"));
    let [copy, successor] = ["copy", "successor"].map(|name| moved(&original, &["cp", "-a"], name));
    let original = moved(&original, &["mv"], "renamed");
    original.run(&words("plan --stack scratch")).succeeds();
    original.run(PLAN).succeeds().says("Stack demo,");

    copy.write("main/main.tf", &item("parcel"));
    Session::new(&copy).run("apply --auto-approve").run("destroy --auto-approve --stack demo").matches("copied");
    copy.run(&words("plan --stack shipping")).succeeds();
    copy.run(&["state", "list"]).fails().says("is a copy");
    copy.run(&words("apply --auto-approve --stack shipping")).succeeds();
    copy.run(&words("destroy --auto-approve")).succeeds();
    copy.run(APPLY).succeeds().says("Stack shipping,");
    assert_eq!(original.cloud.ids(), ["ledger-1", "parcel-2"]);

    successor.run(&words("plan --detailed-exitcode --stack demo --store .stackwire")).succeeds();
    successor.run(PLAN).fails();
    successor.run(&words("stacks rebind")).succeeds();
    successor.run(PLAN).succeeds();
}

#[test]
async fn a_variable_alone_does_not_change_the_store() {
    let stack = applied(&item("ledger"));
    let mut server = stack.serve(&[]);
    // As after an earlier release, which kept no record.
    fs::remove_file(stack.folder.join(".stackwire/checkout.json")).unwrap();
    server
        .run(APPLY)
        .fails()
        .says("STACKWIRE_SERVER names")
        .says("`stackwire --store .stackwire apply --auto-approve`");
    Output::of(stack.command(PLAN).env("STACKWIRE_STORE", "../other")).fails().says("STACKWIRE_STORE names");
    Output::of(stack.command(PLAN).args(["--store", ".stackwire"]).env("STACKWIRE_SERVER", &server.url)).succeeds();

    // Once nothing is left here, the stack can start afresh there.
    stack.run(&words("destroy --auto-approve")).succeeds();
    server.run(APPLY).succeeds();
    let refusal = Output::of(stack.bare_command().args(["destroy", "default", "--var", "key=hush", "--stack=demo"]));
    let command = format!("`stackwire --server {} destroy default --var 'key=VALUE' --stack demo`", server.url);
    refusal.fails().says(&command).never_says("hush");
    stack.run(&words("apply --auto-approve --store ../scratch")).succeeds();
    server.run(PLAN).succeeds();

    // It is the store that counts, and not the way to it.
    server.stop();
    Output::of(stack.command(PLAN).env("STACKWIRE_STORE", "../server/.stackwire")).succeeds();
    stack.serve(&[]).run(PLAN).succeeds();
}

#[test]
async fn state_moves_to_a_server_by_an_export() {
    let stack = applied(&item("ledger"));
    let server = stack.serve(&[]);
    stack.run(&words("state export -o state.json")).succeeds();
    server.run(&["--server", &server.url, "state", "import", "state.json", "--auto-approve"]).succeeds();
    server.run(PLAN).succeeds();
    stack.run(APPLY).fails().says("STACKWIRE_SERVER is not set");
}

#[test]
async fn a_store_that_was_replaced_is_noticed() {
    let stack = Stack::of_module(&item("ledger"));
    let shared = |args: &[&str]| Output::of(stack.command(args).env("STACKWIRE_STORE", "../store"));
    shared(APPLY).succeeds();
    let (store, elsewhere) = (stack.home.path().join("store"), stack.home.path().join("elsewhere"));
    fs::rename(&store, &elsewhere).unwrap();
    shared(APPLY).fails().says("is gone");
    stack.run(&words("apply --auto-approve --store ../store")).fails().says("is gone");
    assert!(!store.exists());
    Output::of(stack.command(PLAN).env("STACKWIRE_STORE", &elsewhere)).succeeds();

    shared(APPLY).fails().says("elsewhere");
    shared(&words("stacks rebind")).succeeds().says("has no state");
    shared(PLAN).exits(2);
    assert_eq!(stack.cloud.ids(), ["ledger-1"]);
}

fn declare(stack: &Stack, names: &[&str]) {
    stack.write(
        "main.tfdeploy.hcl",
        &names.iter().map(|name| format!("deployment \"{name}\" {{}}\n")).collect::<String>(),
    );
}

#[test]
async fn deployments_are_listed_renamed_and_removed() {
    let stack = Stack::of_module(&item("db"));
    declare(&stack, &["typo"]);
    stack.run(&["plan"]).succeeds();
    stack.run(&["apply"]).fails().says("needs approval");
    declare(&stack, &["staging", "preview"]);
    stack.run(APPLY).succeeds();
    declare(&stack, &["stg", "new"]);
    stack.run(&words("plan stg")).succeeds();
    stack.run(&words("destroy preview --auto-approve")).succeeds();
    Session::new(&stack)
        .run("deployments list")
        .run("deployments rm staging")
        .run("deployments rename staging preview")
        .run("deployments rename missing other")
        .run("deployments rename staging stg --dry-run")
        .run("deployments rename staging stg")
        .run("deployments rm preview")
        .run("deployments list")
        .run("stacks list")
        .matches("deployments");
    stack.run(&words("plan stg --detailed-exitcode")).succeeds();
    stack.run(&words("state history")).succeeds().says("apply");
}

#[test]
async fn an_export_goes_only_to_its_own_deployment() {
    let stack = Stack::of_module(&item("db"));
    declare(&stack, &["dev", "prod"]);
    stack.run(APPLY).succeeds();
    stack.run(&words("state export -d dev -o dev.json")).succeeds();
    let import = |line: &str| stack.run(&words(&format!("state import dev.json --auto-approve {line}")));
    import("-d prod").fails().says("deployment `dev`, not of `prod`");
    import("-d dev --stack other").fails().says("stack `demo`, not of `other`");
    import("-d dve --allow-other-source").fails().says("declares no deployment `dve`");
    stack.run(PLAN).succeeds();

    stack.run(&words("state rm -d dev component.main --auto-approve")).succeeds();
    import("").succeeds();
    stack.run(PLAN).succeeds();
    import("-d spare --allow-other-source --allow-undeclared").succeeds();
    stack.run(&words("state list -d spare")).says("lab_item.db");
}

#[test]
async fn a_classic_object_is_migrated_once() {
    let stack = Stack::of_module(&item("db"));
    declare(&stack, &["dev", "prod"]);
    let classic = |path: &str, lineage: &str, id: &str, value: &str| {
        let instances = serde_json::json!([{"attributes": {"id": id, "name": "db", "value": value}}]);
        let provider = "provider[\"registry.terraform.io/example/lab\"]";
        let resource = serde_json::json!({"mode": "managed", "type": "lab_item", "name": "db", "provider": provider, "instances": instances});
        let state = serde_json::json!({"version": 4, "lineage": lineage, "resources": [resource]});
        stack.write(Path::new(path), &state.to_string());
    };
    let migrate = |line: &str| stack.run(&words(&format!("migrate {line} --auto-approve")));
    classic("prod.tfstate", "one", "db-7", "old");
    classic("changed.tfstate", "one", "db-7", "new");
    classic("copied.tfstate", "two", "db-7", "old");
    classic("dev.tfstate", "three", "db-8", "old");
    migrate("prod.tfstate -d prod").succeeds();
    for line in
        ["prod.tfstate -d dev", "changed.tfstate -d dev", "copied.tfstate -d dev", "prod.tfstate -d prod --stack other"]
    {
        migrate(line).fails().says("deployment `prod` of stack `demo` already holds `lab_item.db`");
    }
    migrate("dev.tfstate -d dev").succeeds();
}
