use std::fs;

use insta::assert_snapshot;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::value::Marks;

use stackwire_hcl::functions::Files;

use super::*;

fn decode_in(folder: &std::path::Path, name: &str, text: &str) -> (Deployments, Diagnostics) {
    let mut diagnostics = Diagnostics::new();
    (Deployments::decode(Files::new(folder), &[SourceFile::new(name, text)], &mut diagnostics), diagnostics)
}

fn decode(text: &str) -> Deployments {
    let (files, diagnostics) = decode_in(".".as_ref(), "a.tfdeploy.hcl", text);
    assert!(diagnostics.is_empty(), "{diagnostics}");
    files
}

fn brief(diagnostics: &Diagnostics) -> String {
    let line = |d: &Diagnostic| format!("{}: {}: {}\n", d.subject.as_ref().unwrap().start().line, d.summary, d.detail);
    diagnostics.iter().map(line).collect()
}

fn around<T>(variables: &[(&str, &str)], upstream: &Named<Value>, body: impl FnOnce(&DeploymentEnv) -> T) -> T {
    let environment = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
    body(&DeploymentEnv { environment: &environment, upstream })
}

fn inputs(files: &Deployments, name: &str, variables: &[(&str, &str)]) -> Result<Vec<Value>, String> {
    let mut diagnostics = Diagnostics::new();
    let upstream = [("network".into(), Value::object([("id", Value::string("net-1"))]))].into();
    let inputs = around(variables, &upstream, |around| files.inputs(name, Some(around), &mut diagnostics));
    if diagnostics.is_empty() {
        Ok(inputs.into_iter().map(|input| input.value).collect())
    } else {
        Err(brief(&diagnostics))
    }
}

#[test]
fn a_stack_without_files_has_the_default_deployment() {
    let folder = tempfile::tempdir().unwrap();
    let names = || Deployments::load(folder.path(), &mut Diagnostics::new()).names().cloned().collect::<Vec<_>>();
    fs::write(folder.path().join("._a.tfdeploy.hcl"), [0, 5, 22, 7]).unwrap();
    assert_eq!(names(), [DEFAULT.into()]);
    fs::write(folder.path().join("a.tfdeploy.hcl"), "\u{feff}deployment \"one\" {}\r\n").unwrap();
    fs::write(folder.path().join("b.tfdeploy.json"), r#"{"deployment": {"two": {}}}"#).unwrap();
    assert_eq!(names(), ["one".into(), "two".into()]);
}

#[test]
fn json_says_the_same_as_native_syntax() {
    let text = r#"{
      "locals": {"size": 2},
      "deployment_auto_approve": {"all": {"check": {"condition": "${context.success}", "reason": "no"}}},
      "deployment_group": {"g": {"auto_approve_checks": ["deployment_auto_approve.all"], "failure_tolerance": 1}},
      "deployment": {"a": {"inputs": {"n": "${local.size}"}, "deployment_group": "${deployment_group.g}", "destroy": true}}
    }"#;
    let (files, diagnostics) = decode_in(".".as_ref(), "a.tfdeploy.json", text);
    assert!(diagnostics.is_empty(), "{diagnostics}");
    assert_eq!(inputs(&files, "a", &[]), Ok(vec![Value::int(2)]));
    assert!(files.get("a").unwrap().destroy);
    assert_eq!(files.group_of("a").unwrap().1.failure_tolerance, Some(1));
}

#[test]
fn secrets_come_from_the_environment_and_files_and_only_when_needed() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("jwt"), "from-file\r\n").unwrap();
    fs::write(folder.path().join("s.tfvars"), "key = \"from-tfvars\"").unwrap();
    let text = r#"
        identity_token "my-cloud" { audience = ["x"] }
        store "varset" "keys" {
          name     = "keys"
          category = "terraform"
        }
        store "tfvars" "file" { path = "s.tfvars" }
        upstream_input "net" {
          type   = "stack"
          source = "app.terraform.io/org/project/network"
        }
        locals { jwt = identity_token.my-cloud.jwt }
        deployment "secret" {
          inputs = { a = local.jwt, b = store.varset.keys.one, c = store.varset.keys.stable.two, d = store.tfvars.file.key }
        }
        deployment "plain" { inputs = { id = upstream_input.net.id } }"#;
    let (files, diagnostics) = decode_in(folder.path(), "a.tfdeploy.hcl", text);
    assert!(diagnostics.is_empty(), "{diagnostics}");
    assert_eq!(inputs(&files, "plain", &[]), Ok(vec![Value::string("net-1")]));

    let variables =
        [("STACKWIRE_IDENTITY_TOKEN_MY_CLOUD_FILE", "jwt"), ("STACKWIRE_STORE_KEYS_ONE", "1"), ("TF_VAR_two", "2")];
    let expected =
        [("from-file", Marks::SECRET), ("1", Marks::SECRET), ("2", Marks::STABLE), ("from-tfvars", Marks::SECRET)];
    assert_eq!(
        inputs(&files, "secret", &variables).unwrap(),
        expected.map(|(text, marks)| Value::string(text).with_marks(marks))
    );
    assert_snapshot!(inputs(&files, "secret", &variables[..2]).unwrap_err(), @r"14: No value for `store.varset.keys.stable.two`: Where the run takes place, set STACKWIRE_STORE_KEYS_TWO or TF_VAR_two to it, or STACKWIRE_STORE_KEYS_TWO_FILE to a file that holds it.");
}

#[test]
fn a_plan_is_approved_only_if_every_check_passes() {
    let files = decode(
        r#"
        deployment_auto_approve "additive" {
          check {
            condition = context.plan.changes.remove == 0
            reason    = "${context.plan.changes.remove} deletions need a reviewer."
          }
          check {
            condition = context.plan.component_changes["component.db"].total == 0 && context.plan.deployment == deployment.qa
            reason    = "The database changes."
          }
        }
        deployment_group "early" { auto_approve_checks = [deployment_auto_approve.additive] }
        deployment_group "bare" { auto_approve_checks = [] }
        deployment "qa" { deployment_group = deployment_group.early }
        deployment "prod" { deployment_group = deployment_group.bare }"#,
    );
    let failed_check_reasons = |name, facts: &PlanFacts| {
        around(&[], &Named::new(), |around| files.failed_check_reasons(name, facts, around, &mut Diagnostics::new()))
    };
    let mut facts = PlanFacts::default();
    assert_eq!(failed_check_reasons("prod", &facts), None);
    assert_eq!(failed_check_reasons("qa", &facts).unwrap(), ["Rule `additive`: The database changes."]);
    facts.component_changes.insert("component.db".to_owned(), Counts::default());
    assert_eq!(failed_check_reasons("qa", &facts), Some(Vec::new()));
    facts.changes.remove = 2;
    assert_eq!(failed_check_reasons("qa", &facts).unwrap(), ["Rule `additive`: 2 deletions need a reviewer."]);
}

#[test]
fn an_output_is_published_once_its_deployment_has_outputs() {
    let files = decode(
        r#"
        deployment "a" {}
        deployment "b" {}
        publish_output "a_url" { value = deployment.a.url }
        publish_output "b_url" { value = deployment.b.url }"#,
    );
    let outputs = [("a".into(), Value::object([("url", Value::string("here"))]))].into();
    let value = |publication| {
        around(&[], &Named::new(), |around| {
            files.published_value(publication, &outputs, around, &mut Diagnostics::new())
        })
    };
    assert_eq!(Vec::from_iter(files.publications().values().map(value)), [Value::string("here"), Value::DYNAMIC]);
}

#[test]
fn a_deployment_reads_upstream_values_through_locals_and_published_outputs() {
    let files = decode(
        r#"
        upstream_input "net" {
          type   = "stack"
          source = "acme/network"
        }
        locals { vpc = upstream_input.net["vpc"] }
        deployment "a" { inputs = { vpc = local.vpc } }
        deployment "b" { inputs = upstream_input.net }
        publish_output "zone" { value = "${deployment.a.name}.${upstream_input.net.zone}" }"#,
    );
    let reads = |deployment| files.upstream_reads(deployment).remove("network");
    assert_eq!(reads("a"), Some(Reads::Names(["vpc".into(), "zone".into()].into())));
    assert_eq!((reads("b"), reads("c")), (Some(Reads::All), None));
}

#[test]
fn a_long_chain_of_local_values_needs_no_stack() {
    let chain: String = (0..20_000).map(|index| format!("l{index} = local.l{}\n", index + 1)).collect();
    let files =
        decode(&format!("locals {{\n{chain}l20000 = 7\n}}\ndeployment \"a\" {{ inputs = {{ n = local.l0 }} }}"));
    assert_eq!(inputs(&files, "a", &[]), Ok(vec![Value::int(7)]));
}

#[test]
fn mistakes_are_reported_at_their_place() {
    let text = r#"locals {
          a = local.b
          b = local.a
        }
        deployment "one" { inputs = { x = var.x, y = [for v in [] : local.aa] } }
        deployment "one" {}
        deployment "../two" {}
        deployment "three" { deployment_group = deployment_group.erly }
        deployment "four" { inputs = ["x"] }
        deployment "five" { destroy = identity_token.t.jwt == "" }
        deployment_group "early" { failure_tolerance = -1 }
        deployment_auto_approve "empty" {}
        deployment_auto_approve "typo" {
          check {
            condition = context.plan.changes.removed == 0
            reason    = []
          }
        }
        identity_token "t" { audience = ["x"] }
        publish_output "leak" { value = identity_token.t.jwt }
        store "vault" "v" {}
        orchestrate "auto_approve" "old" {}"#;
    assert_snapshot!(brief(&decode_in(".".as_ref(), "a.tfdeploy.hcl", text).1), @r#"
    6: Duplicate declaration: `deployment.one` is already declared at a.tfdeploy.hcl:5:9.
    7: Invalid name: A name holds only letters, digits, `_` and `-`.
    12: Missing check: A rule needs at least one `check` block.
    21: Unknown type of store: A store is a "varset" or a "tfvars".
    22: `orchestrate` blocks have been replaced: Put the `check` blocks of an `auto_approve` rule into a `deployment_auto_approve` block, list that in the `auto_approve_checks` of a `deployment_group`, and set the `deployment_group` of each deployment. A `replan` rule needs no replacement: a run plans again by itself until nothing is deferred.
    11: Invalid argument: `failure_tolerance` must be a whole number, 0 or more.
    8: Invalid reference: No deployment file declares `deployment_group.erly`. Did you mean `early`?
    10: Invalid argument: `destroy` must be known before a run, so it can use only constants and local values.
    3: Cycle in local values: These local values refer to each other in a cycle: local.b -> local.a -> local.b.
    15: Unsupported attribute: This object has no attribute `removed`. Did you mean `remove`?
    16: Invalid reason: A check's reason must be a string.
    20: Ephemeral value not allowed: A published output is stored, so it cannot come from a `store` or an `identity_token`.
    9: Invalid deployment inputs: `inputs` must be an object with an attribute for each variable.
    5: Invalid reference: There is nothing named `var` here. A deployment file sets the stack's variables, and cannot read them.
    5: Invalid reference: No deployment file declares `local.aa`. Did you mean `a`?
    "#);
}
