//! Stacks of one store that pass outputs on.

use crate::common::{DEPLOYMENTS, ONE_OBJECT, deployed, deployment};
use crate::support::{self, Output, Stack};

support::tests![a_stack_reads_what_another_has_published, a_published_value_stays_sensitive];

const DOWNSTREAM: &str = r#"
upstream_input "base" {
  type   = "stack"
  source = "app.terraform.io/acme/web/demo"
}
deployment "app" { inputs = { name = "app", value = upstream_input.base.id } }
"#;

fn shared(stack: &Stack, args: &[&str]) -> Output {
    Output::of(stack.command(args).args(["--store", "../store"]))
}

fn pair(published: &str) -> (Stack, Stack) {
    let upstream = deployed(&format!("{}publish_output \"id\" {{ value = {published} }}\n", deployment("net", "")));
    let downstream = upstream.beside("app", ONE_OBJECT);
    downstream.write(DEPLOYMENTS, DOWNSTREAM);
    (upstream, downstream)
}

async fn a_stack_reads_what_another_has_published() {
    let (upstream, downstream) = pair("deployment.net.id");
    let value = || upstream.cloud.world().objects["app-1"]["value"].clone();
    shared(&downstream, &["validate"]).succeeds();
    shared(&upstream, &["plan"]).succeeds();
    shared(&downstream, &["apply", "--auto-approve"]).fails().says("No stack named `demo` has published outputs");

    shared(&upstream, &["apply", "--auto-approve"]).succeeds();
    shared(&downstream, &["apply", "--auto-approve"]).succeeds();
    assert_eq!(value(), "net-1");

    shared(&upstream, &["apply", "--auto-approve", "--var", "name=wider"]).succeeds();
    shared(&downstream, &["apply", "--auto-approve"]).succeeds();
    assert_eq!(value(), "wider-1");

    // What is gone is no longer published, and that does not keep the other stack from going too.
    shared(&upstream, &["destroy", "--auto-approve"]).succeeds();
    shared(&downstream, &["plan"]).fails().says("has published outputs");
    shared(&downstream, &["destroy", "--auto-approve"]).succeeds();
    assert!(upstream.cloud.ids().is_empty());
}

async fn a_published_value_stays_sensitive() {
    let (upstream, downstream) = pair("deployment.net.key");
    upstream.write_files(
        r#"
#- key.tfcomponent.hcl
output "key" {
  type      = string
  value     = upper("published-secret")
  sensitive = true
}"#,
    );
    shared(&upstream, &["apply", "--auto-approve"]).succeeds();
    shared(&downstream, &["apply", "--auto-approve"]).succeeds().never_says("PUBLISHED-SECRET");
    shared(&downstream, &["state", "show"]).succeeds().never_says("PUBLISHED-SECRET");
    assert_eq!(upstream.cloud.world().objects["app-1"]["value"], "PUBLISHED-SECRET");
}
