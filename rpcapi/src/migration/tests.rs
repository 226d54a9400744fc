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
const REGIONS: &str = r#"
stack "region" {
  for_each = toset(["eu", "us"])
  source   = "./region"
}
"#;
const APP: &str = r#"
resource "terraform_data" "a" {}
resource "terraform_data" "b" {}
resource "terraform_data" "each" { for_each = toset(["k"]) }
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
    fs::create_dir(folder.path().join("region")).unwrap();
    fs::write(folder.path().join("main.tfcomponent.hcl"), format!("{STACK}{REGIONS}")).unwrap();
    fs::write(folder.path().join("region/main.tfcomponent.hcl"), STACK.replace("./app", "../app")).unwrap();
    fs::write(folder.path().join("app/main.tf"), APP).unwrap();
    let bundle = Bundle::local(folder.path()).unwrap();
    let config = Config::load(&bundle, bundle.working_folder().unwrap()).0.unwrap();
    let mapping = mapping(rules);
    Migration::new(&read(resources).unwrap(), &config, |it| mapping.place_or_guess(&config, it))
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
fn keys_go_to_the_blocks_that_repeat() {
    let (eu, eu_x) = (r#"module.r["eu"]"#, r#"module.r["eu"].module.m["x"]"#);
    let (one, many) = (r#"stack.region["eu"].component.one"#, r#"stack.region["eu"].component.many["x"]"#);
    for (module, rule, expected) in [
        (eu, "module.r=stack.region.component.one", one),
        (eu, "module.r[*]=stack.region[*].component.one", one),
        (eu, "module.r=stack.region[*].component.one", one),
        (eu, r#"module.r[*]=stack.region.component.many["x"]"#, many),
        (eu, r#"module.r=stack.region["us"].component.many"#, r#"stack.region["us"].component.many["eu"]"#),
        (eu, "module.r[*].terraform_data.each=stack.region[*].component.one", one),
        (eu, r#"module.r["eu"].terraform_data.each=stack.region["eu"].component.one"#, one),
        (eu, "module.r[*].terraform_data.each[*]=stack.region.component.one.terraform_data.each[*]", one),
        (eu_x, "module.r.module.m=stack.region.component.many", many),
        (eu_x, "module.r[*].module.m[*]=stack.region[*].component.many[*]", many),
        (eu_x, "module.r.module.m.terraform_data.each=stack.region.component.many", many),
        (r#"module.r["eu"].module.one"#, "module.r[*]=stack.region[*]", one),
        (r#"module.region["eu"].module.many["x"]"#, "module.unused=one", many),
    ] {
        let each = resource(module, "each", json!([{ "index_key": "k", "attributes": {} }]));
        let migration = migrate(&[each], &[rule.split_once('=').unwrap()]);
        let placed: Vec<_> = migration.objects.iter().map(|it| format!("{}.{}", it.component, it.addr)).collect();
        assert_eq!(placed, [format!(r#"{expected}.terraform_data.each["k"]"#)], "{rule}: {:?}", migration.diagnostics);
        assert!(migration.diagnostics.is_empty(), "{rule}");
    }

    let mut mapping = mapping(&[("module.r[*].t.a", "any"), (r#"module.r["eu"].t.a"#, "one")]);
    let component = |from: &str| mapping.place(&from.parse().unwrap()).unwrap().0.to_string();
    assert_eq!([r#"module.r["eu"].t.a"#, r#"module.r["us"].t.a"#].map(component), ["component.one", "component.any"]);
    assert!(mapping.insert("module.r.t.a".parse().unwrap(), "c").unwrap_err().contains("twice"));
    assert!(mapping.insert("t.a".parse().unwrap(), "stack.s").unwrap_err().contains("needs a component"));
}

#[test]
fn problems_that_are_alike_are_grouped() {
    let many = |count| (0..count).map(|index| json!({ "index_key": index, "attributes": {} })).collect::<Value>();
    let resources =
        [resource("", "a", many(20)), resource("", "x", many(200)), plain("", "y"), plain("module.many", "a")];
    let migration = migrate(&resources, &[("", "one"), ("module.many", "many")]);
    assert_eq!(migration.diagnostics.len(), 222);
    let grouped = migration.grouped_diagnostics();
    let summaries: Vec<_> = grouped.iter().map(|it| &it.summary).collect();
    assert_eq!(
        summaries,
        ["Doubtful mapping of 20 instances", "Cannot migrate 201 instances", "Cannot migrate an object"]
    );
    assert!(
        grouped[1].detail.contains("declares no `terraform_data.y`") && grouped[1].detail.ends_with("and 198 more")
    );
}

#[test]
fn dependencies_follow_their_blocks_within_a_component() {
    let needs = ["module.one.terraform_data.old", "terraform_data.apart"];
    let b = resource("module.one", "b", json!([{ "attributes": {}, "dependencies": needs }]));
    let rules = [(needs[0], "component.one.terraform_data.a"), (needs[1], r#"component.many["x"].terraform_data.a"#)];
    let migration = migrate(&[plain("module.one", "old"), plain("", "apart"), b], &rules);
    let b = migration.objects.iter().find(|placed| placed.addr.to_string() == "terraform_data.b").unwrap();
    assert_eq!(*b.object.meta.dependencies.list(), ["terraform_data.a".parse().unwrap()]);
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
fn an_export_gives_back_every_part_of_an_object() {
    let whole = json!({
        "index_key": "k", "status": "tainted", "schema_version": 3, "attributes": { "m": { "k": ["hunter2"] } },
        "sensitive_attributes": [[
            { "type": "get_attr", "value": "m" },
            { "type": "index", "value": { "value": "k", "type": "string" } },
            { "type": "index", "value": { "value": 0, "type": "number" } },
        ]],
        "identity_schema_version": 2, "identity": { "id": "1" }, "private": "AP8=",
        "dependencies": ["module.n.data.t.d"], "create_before_destroy": true,
    });
    let mut deposed = whole.clone();
    deposed["deposed"] = "00c0ffee".into();
    let resources = ["module.m[0]", "module.m[1]"].map(|module| resource(module, "a", json!([whole, deposed])));
    let state = stackwire_engine::ComponentState { objects: read(&resources).unwrap().objects, ..Default::default() };
    let mut component = StoredComponent { addr: "component.one".parse().unwrap(), state };
    let exported = component.classic_state("lineage", 1).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&exported.text).unwrap()["resources"], json!(resources));
    assert!(exported.warnings.is_empty());

    component.state.objects.last_entry().unwrap().get_mut().meta.provider.alias = Some("old".into());
    assert!(component.classic_state("lineage", 1).unwrap().warnings[0].contains("(deposed 00c0ffee)` gets"));
    component.state.objects.last_entry().unwrap().get_mut().json = r#""hunter2""#.into();
    let problem = component.classic_state("lineage", 1).err().unwrap().to_string();
    assert!(problem.contains("not a JSON object") && !problem.contains("hunter2"), "{problem}");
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
