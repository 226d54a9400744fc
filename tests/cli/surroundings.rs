//! Files as people save them, and what surrounds a stack: the environment, the CLI configuration and proxies.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use axum::Router;
use http::StatusCode;
use tokio::net::TcpListener;

use crate::support::{Output, Stack};

const APPLY: &[&str] = &["apply", "--auto-approve"];
const ONE_OBJECT: &str = "resource \"lab_object\" \"a\" { name = \"a\" }";
const ECHO: &str = r#"
#- MAIN.TFCOMPONENT.HCL
variable "text" { type = string }
output "text" {
  type  = string
  value = var.text
}
#- VALUES.JSON
{"text": "from JSON"}
#- broken.tfvars
text = "a" "b" {
more = [
"#;

#[test]
async fn extensions_match_in_any_case_and_a_syntax_error_is_one_error() {
    let stack = Stack::new(ECHO);
    stack.run(&["plan", "--var-file", "VALUES.JSON"]).succeeds().says("from JSON");
    let refused = stack.run(&["plan", "--var-file", "broken.tfvars"]).fails().says("broken.tfvars:1");
    assert_eq!(refused.stderr.matches("error:").count(), 1, "{}", refused.stderr);
}

#[test]
async fn a_variable_that_is_not_utf8_matters_only_if_it_is_used() {
    let stack = Stack::new(ECHO);
    let plan = |name, args: &[&str]| Output::of(stack.command(args).env(name, OsStr::from_bytes(b"caf\xe9")));
    plan("TF_VAR_other", &["plan", "--var", "text=a"]).succeeds();
    plan("TF_VAR_text", &["plan"]).fails().says("TF_VAR_text is not UTF-8");
}

#[test]
async fn a_typed_key_is_normalised() {
    let stack = Stack::of_module("resource \"lab_object\" \"a\" {\nfor_each = toset([\"\u{e9}\"])\nname = \"a\"\n}");
    stack.run(APPLY).succeeds();
    stack.run(&["state", "show", "component.main.lab_object.a[\"e\u{301}\"]"]).succeeds().says("a-1");
}

#[test]
async fn a_provider_in_development_needs_no_installation() {
    let stack = Stack::of_module(ONE_OBJECT);
    let version = fs::read_dir(stack.mirror.join("registry.terraform.io/example/lab/1.0.0")).unwrap();
    let folder = version.last().unwrap().unwrap().path();
    stack.write(
        "../.terraformrc",
        &format!("provider_installation {{ dev_overrides {{ \"example/lab\" = {folder:?} }} }}"),
    );
    for args in [&["init"], APPLY] {
        Output::of(stack.bare_command().args(args)).succeeds().says("is overridden");
    }
    assert_eq!(stack.cloud.ids(), ["a-1"]);
}

#[test]
async fn an_apply_hands_back_the_private_data_of_its_plan() {
    let stack = Stack::of_module("resource \"lab_object\" \"a\" {\nname = \"a\"\nvalue = \"one\"\n}");
    stack.run(APPLY).succeeds();
    stack.write("main/main.tf", &stack.read("main/main.tf").replace("one", "two"));
    let before = stack.cloud.with(|world| world.repeated_plans);
    stack.run(APPLY).succeeds();
    assert_eq!(stack.cloud.with(|world| world.repeated_plans), before + 1);
}

#[test]
async fn a_module_with_an_absolute_path_follows_edits_and_is_uploaded_without_its_secrets() {
    let stack = Stack::of_module("");
    let far =
        stack.beside("far", &format!("#- main.tf\n{ONE_OBJECT}\n#- .env.local\nA=1\n#- A.TFVARS\n#- notes.txt\n"));
    stack.write("main/main.tf", &format!("module \"far\" {{ source = {:?} }}", far.folder));
    stack.write("main/providers.tf", &far.read("providers.tf"));
    stack.run(&["init"]).succeeds();
    far.write("main.tf", &ONE_OBJECT.replace("= \"a\"", "= \"edited\""));
    stack.run(&["plan"]).succeeds().says("edited");

    let listed = stack.run(&["pack", "--list"]).succeeds().says("uploads leave out `.env.*`");
    listed.says("uploads leave out `*.tfvars`").says("notes.txt");
    stack.serve(&[]).run(APPLY).succeeds();
    assert_eq!(stack.cloud.ids(), ["edited-1"]);
}

#[test]
async fn a_proxys_own_answer_is_reported_as_that() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let proxy = Router::new().fallback(async || (StatusCode::PAYLOAD_TOO_LARGE, "<html>Too large</html>"));
    tokio::spawn(
        tonic::transport::Server::builder()
            .serve_with_incoming(proxy, tonic::transport::server::TcpIncoming::from(listener)),
    );
    let stack = Stack::new(ECHO);
    let list = |url: &str| {
        Output::of(stack.bare_command().args(["--server", url, "runs", "list"]).env("STACKWIRE_TOKEN", "a"))
    };
    list(&url).fails().says("HTTP 413");
    list(&url.replace("http", "https")).fails().says("does not speak TLS");
}
