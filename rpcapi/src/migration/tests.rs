//! What needs Terraform or a provider is in `.ci/checks/migrate`.

use std::fs;

use serde_json::{Value, json};
use stackwire_sources::Bundle;

use super::*;

const STACK: &str = r#"
required_providers {
  terraform = { source = "terraform.io/builtin/terraform" }
}
provider "terraform" "this" {}
component "one" {
  source    = "./app"
  providers = { terraform = provider.terraform.this }
}
component "many" {
  for_each  = toset(["x", "y"])
  source    = "./app"
  providers = { terraform = provider.terraform.this }
}
"#;
const APP: &str = r#"
resource "terraform_data" "a" {}
resource "terraform_data" "b" {}
"#;

fn resource(module: &str, name: &str, instances: Value) -> Value {
    let provider = r#"provider["terraform.io/builtin/terraform"]"#;
    json!({ "module": module, "mode": "managed", "type": "terraform_data", "name": name, "provider": provider, "instances": instances })
}

fn plain(module: &str, name: &str) -> Value {
    resource(module, name, json!([{ "attributes": {} }]))
}

fn read(resources: &[Value]) -> Result<ClassicState, ClassicError> {
    ClassicState::read(json!({ "version": 4, "resources": resources }).to_string().as_bytes())
}

fn mapping(rules: &[(&str, &str)]) -> Mapping {
    let mut mapping = Mapping::default();
    rules.iter().for_each(|(from, to)| mapping.insert(from.parse().unwrap(), to).unwrap());
    mapping
}

fn migrate(resources: &[Value], rules: &[(&str, &str)]) -> Migration {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("app")).unwrap();
    fs::write(folder.path().join("main.tfcomponent.hcl"), STACK).unwrap();
    fs::write(folder.path().join("app/main.tf"), APP).unwrap();
    let bundle = Bundle::local(folder.path()).unwrap();
    let config = Config::load(&bundle, bundle.working_folder().unwrap()).0.unwrap();
    let mapping = mapping(rules);
    Migration::new(&read(resources).unwrap(), &config, |it| mapping.place(it).or_else(|| guess(&config, it)))
}

#[test]
fn the_most_specific_rule_places_an_instance() {
    let mapping = mapping(&[
        ("", "component.root"),
        ("t.all", "component.c.t.new"),
        ("t.all[1]", "component.c.t.single"),
        ("t.sunk", "component.c.module.m"),
        ("module.m", "c"),
        ("module.m[2]", r#"c["two"]"#),
        ("module.m.module.n", r#"stack.s["a.b"].component.c.module.o"#),
        ("module.m.t.kept", "component.c"),
    ]);
    for (from, to) in [
        ("module.other[0].t.r", "component.root.module.other[0].t.r"),
        ("t.all[0]", "component.c.t.new[0]"),
        ("t.all[1]", "component.c.t.single"),
        ("t.sunk[3]", "component.c.module.m.t.sunk[3]"),
        (r#"module.m["x"].module.p.t.r[0]"#, r#"component.c["x"].module.p.t.r[0]"#),
        ("module.m[2].t.r", r#"component.c["two"].t.r"#),
        ("module.m.module.n[4].data.t.r", r#"stack.s["a.b"].component.c.module.o[4].data.t.r"#),
        ("module.m.t.kept", "component.c.module.m.t.kept"),
    ] {
        let (component, instance) = mapping.place(&from.parse().unwrap()).unwrap();
        assert_eq!(format!("{component}.{instance}"), to);
    }
    for (from, to) in [("module.q", "component.c.t.r"), ("t.q", "component.c.u.q"), ("t.all", "c"), ("t.q", "c[")] {
        assert!(mapping.clone().insert(from.parse().unwrap(), to).is_err(), "{from} {to}");
    }
}

#[test]
fn dependencies_follow_their_blocks_within_a_component() {
    let needs = ["module.one.terraform_data.old", "terraform_data.apart"];
    let b = resource("module.one", "b", json!([{ "attributes": {}, "dependencies": needs }]));
    let rules = [(needs[0], "component.one.terraform_data.a"), (needs[1], r#"component.many["x"].terraform_data.a"#)];
    let migration = migrate(&[plain("module.one", "old"), plain("", "apart"), b], &rules);
    let b = migration.objects.iter().find(|placed| placed.addr.to_string() == "terraform_data.b").unwrap();
    assert_eq!(*b.object.meta.dependencies, ["terraform_data.a".parse().unwrap()]);
    assert_eq!((migration.objects.len(), migration.records.len(), migration.diagnostics.len()), (3, 2, 0));
}

#[test]
fn an_object_with_no_sure_place_is_named() {
    let resources = [plain("", "a"), plain("module.one", "a")];
    assert_eq!(migrate(&resources, &[]).unmapped, ["terraform_data.a".parse().unwrap()]);
    for (target, expected) in [
        ("one", "so is `terraform_data.a`"),
        ("many", "needs a key"),
        ("many[0]", "needs a key"),
        (r#"one["x"]"#, "takes no key"),
        ("ona", "Did you mean"),
        ("stack.s.component.one", "no `stack.s`"),
        ("component.one.terraform_data.c", "declares no `terraform_data.c`"),
        ("component.one.terraform_data.b[*]", "not the key"),
        ("component.one.terraform_data.b[0]", "a plan may destroy it"),
    ] {
        let migration = migrate(&resources, &[("terraform_data.a", target)]);
        let said = format!("{:?}", migration.diagnostics);
        assert!(said.contains(expected), "{target}: {said}");
        assert_eq!(migration.objects.len() + migration.diagnostics.error_count(), 2, "{target}");
    }
}

#[test]
fn an_object_keeps_its_exact_text_and_its_sensitive_paths() {
    let text = r#"{"version": 4, "resources": [{"mode": "managed", "type": "t_x", "name": "r", "provider": "provider.t",
      "instances": [{"attributes": {"n": 0.10000000000000000000001, "s": "a \" b\\" , "z": 1}, "sensitive_attributes": [
        [{"type": "get_attr", "value": "m"}, {"type": "index", "value": {"value": "k", "type": "string"}},
         {"type": "index", "value": {"value": 2, "type": "number"}}, {"type": "index", "value": {"value": {}}}]]}]}]}"#;
    let state = ClassicState::read(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()).unwrap();
    let object = state.objects.values().next().unwrap();
    assert_eq!(object.json, r#"{"n":0.10000000000000000000001,"s":"a \" b\\","z":1}"#);
    assert_eq!(object.sensitive_paths[0].to_string(), r#".m["k"][2]"#);
}

#[test]
fn a_damaged_state_is_refused_without_being_quoted() {
    for (text, expected) in [
        (&b" "[..], "empty"),
        (b"{\0}\0", "UTF-16"),
        (br#"{"version": 3, "modules": []}"#, "format 3"),
        (br#"{"encrypted_data": "hunter2"}"#, "encrypted"),
        (br#"{"version": 4, "resources": "hunter2"}"#, "line 1"),
        (br#"{"version": 4, "resources": ["#, "cut off"),
    ] {
        let problem = ClassicState::read(text).unwrap_err().to_string();
        assert!(problem.contains(expected) && !problem.contains("hunter2"), "{problem}");
    }
    let flat = resource("", "a", json!([{ "attributes_flat": { "id": "1" } }]));
    assert!(read(&[flat]).unwrap_err().to_string().contains("`terraform_data.a` has no `attributes`"));
    assert!(read(&[plain("", "a"), plain("", "a")]).unwrap_err().to_string().contains("twice"));
}
