//! `stackwire.hcl`.

use std::time::Duration;

use insta::assert_snapshot;

use crate::fixture::{check_module, load, module};

#[test]
fn every_matching_rule_applies() {
    let config = load(&module(
        r#"
resource "lab_item" "a" {
  provisioner "local-exec" { command = "true" }
}
#- stackwire.hcl
allow_local_exec = true
operations "lab_*" {
  timeout = "1h30m"
  limit {
    key = lower(self.api)
    max = 2
  }
}
operations "lab_item" {
  settle = "2m"
  retry { on = ["being alt.red"] }
}"#,
    ));
    let rules: Vec<_> = config.operations.rules_for("lab_item").collect();
    let retry = &rules[1].retries[0];
    assert_eq!((rules[0].timeout, rules[0].limits[0].max), (Some(Duration::from_secs(5_400)), 2));
    assert_eq!(rules[1].settle, Some(Duration::from_secs(120)));
    assert_eq!((retry.attempts, retry.backoff), (5, Duration::from_secs(1)));
    assert!(retry.matches("it is being altered") && !retry.matches("denied"));
    assert_eq!(config.operations.rules_for("lab_object").count(), 1);
}

#[test]
fn the_file_is_checked_against_the_modules() {
    assert_snapshot!(check_module(r#"
resource "lab_item" "a" {
  provisioner "local-exec" { command = "true" }
}
#- stackwire.hcl
operations "lab_itme" {}"#), @r"
    validate m/main.tf:2:3: The local-exec provisioner is not allowed: It runs commands on the machine that applies the stack. To allow that, put `allow_local_exec = true` in `stackwire.hcl`, beside the root stack's files.
    validate (warning) stackwire.hcl:1:1: Operations block matches nothing: No resource in this stack has a type like `lab_itme`. Did you mean `lab_item`?
    ");
}

#[test]
fn mistakes_have_their_place() {
    assert_snapshot!(check_module(r#"
#- stackwire.hcl
allow_localexec = true
operations "lab_[" {
  timeout = "0s"
  settle  = 30
  limit {
    key = var.api
    max = 0
  }
  retry {
    on       = ["(busy"]
    attempts = 1.5
  }
  retry { on = [] }
}"#), @r#"
    open stackwire.hcl:1:1: Unsupported argument: There is no argument named `allow_localexec` here. Did you mean `allow_local_exec`?
    open stackwire.hcl:2:12: Invalid glob: Unclosed character class; missing ']'.
    open stackwire.hcl:3:13: Invalid duration: A timeout must be longer than zero. For none, leave it out.
    open stackwire.hcl:4:13: Invalid duration: `settle` must be a length of time up to a year, such as "90s" or "1h30m". The units are `ms`, `s`, `m`, `h` and `d`.
    open stackwire.hcl:6:11: Invalid reference: A limit's key can refer only to `self`, the object that is changing.
    open stackwire.hcl:7:11: Unsuitable value: `max` must be a whole number from 1 to 4294967295.
    open stackwire.hcl:10:17: Invalid regular expression: Unclosed group.
    open stackwire.hcl:11:16: Unsuitable value: `attempts` must be a whole number from 1 to 4294967295.
    open stackwire.hcl:13:16: Nothing to retry on: List a regular expression for each error to retry.
    "#);
}
