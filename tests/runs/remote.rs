//! The command line as a client of a server.

use crate::support::{self, Stack};

support::tests![commands_are_the_same_with_and_without_a_server];

async fn commands_are_the_same_with_and_without_a_server() {
    let stack = Stack::of_module(r#"resource "lab_object" "a" { name = "a" }"#);
    let mut server = stack.serve(&[]);
    assert_eq!(server.run(&["plan"]).succeeds().stdout, stack.run(&["plan"]).succeeds().stdout);
    server.run(&["apply", "--auto-approve"]).succeeds();
    assert_eq!(stack.cloud.ids(), ["a-1"]);
    server.stop().succeeds();
}
