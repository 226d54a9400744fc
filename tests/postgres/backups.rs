//! Encryption, and the steps of docs/backups.md for PostgreSQL.

use crate::cluster::*;
use crate::support::{Output, Stack};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

#[test]
async fn a_database_is_encrypted_backed_up_and_restored_into_another() {
    let stack = Stack::of_module("resource \"lab_object\" \"a\" {\n  name = \"a\"\n  secret = \"made-up-secret\"\n}");
    let (database, restored) = (Database::create(), Database::create());
    let with_key = |args: &[&str]| Output::of(stack.command(args).env("STACKWIRE_KEY", KEY));
    stack.run(&["apply", "--auto-approve", "--store", &database.url()]).succeeds();
    assert!(database.holds("made-up-secret"));
    with_key(&["store", "rekey", "--store", &database.url()]).succeeds();
    assert!(!database.holds("made-up-secret") && database.holds("lab_object.a"));

    with_key(&["store", "backup", "../monday.db", "--store", &database.url()]).succeeds();
    with_key(&["store", "check", "../monday.db"]).succeeds().says("1 object");
    with_key(&["store", "backup", &database.url(), "--store", "../monday.db"]).fails().says("never replaces");
    with_key(&["store", "backup", &restored.url(), "--store", "../monday.db"]).succeeds();
    with_key(&["store", "check", "--store", &restored.url()]).succeeds().says("encrypted");
    with_key(&["plan", "--detailed-exitcode", "--store", &restored.url()]).succeeds();
    with_key(&["plan", "--stack", "another", "--store", &restored.url()]).succeeds();
}

#[test]
async fn the_stores_password_reaches_no_provisioner() {
    let module =
        "resource \"lab_object\" \"a\" {\n  name = \"a\"\n  provisioner \"local-exec\" { command = \"env\" }\n}";
    let (stack, database) = (Stack::of_module(module), Database::create());
    stack.write("stackwire.hcl", "allow_local_exec = true");
    let url = database.url();
    let (start, rest) = url.split_once('@').unwrap();
    let (user, password) = start.rsplit_once(':').unwrap();
    let mut apply = stack.command(&["apply", "--auto-approve"]);
    apply.env("STACKWIRE_STORE", format!("{user}@{rest}")).env("PGPASSWORD", password);
    Output::of(&mut apply).succeeds().says("HOME=").never_says("PGPASSWORD");
}
