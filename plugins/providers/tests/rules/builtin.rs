//! The built-in provider. The expected texts are those of Terraform 1.15.5.

use std::sync::Arc;

use bytes::Bytes;
use futures::executor::block_on;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};
use stackwire_providers::object::{coerce, proposed_new};
use stackwire_providers::schema::{Block, Kind, ProviderFunction};
use stackwire_providers::{
    ApplyOutcome, ApplyRequest, BuiltinFactory, MoveRequest, Object, PlanRequest, Planned, Provider, ProviderFactory,
    Stored,
};

use crate::fixture::{environment, value};

const DATA: &str = "terraform_data";
const REMOTE_STATE: &str = "terraform_remote_state";

fn provider() -> Arc<dyn Provider> {
    block_on(BuiltinFactory::default().start()).unwrap()
}

fn block(kind: Kind, type_name: &str) -> Arc<Block> {
    provider().schema().get(kind, type_name).unwrap().block.clone()
}

fn data(attributes: &str) -> Value {
    coerce(&block(Kind::Managed, DATA), &value(attributes)).unwrap()
}

fn plan(prior: &Value, config: &str) -> Planned {
    let prior = &Object::new(prior.clone());
    let config = &data(config);
    let proposed = &proposed_new(&block(Kind::Managed, DATA), &prior.value, config);
    let request = PlanRequest { type_name: DATA, prior, proposed, config, meta: None, planned_private: &[] };
    block_on(provider().plan(request)).result.unwrap().value
}

#[test]
fn data_hands_on_its_input_and_is_replaced_by_its_triggers() {
    let nothing = &data("null");
    let planned = &plan(&data("null"), "{ input = 1 }").object;
    assert_eq!(planned.value.get("output"), Some(&Value::unknown(Type::Number)));
    let request = ApplyRequest { type_name: DATA, prior: nothing, planned, config: &data("{ input = 1 }"), meta: None };
    let ApplyOutcome::Returned { object: Object { value: created, .. }, .. } =
        block_on(provider().apply(request)).outcome
    else {
        panic!("the object is created");
    };
    assert_eq!(created.get("output"), Some(&Value::int(1)));
    assert_eq!(created.get("id").and_then(Value::as_str).map(str::len), Some(36));

    assert_eq!(plan(&created, "{ input = 1 }").object.value, created);
    let updated = plan(&created, "{ input = true }");
    assert!(updated.requires_replace.is_empty() && updated.object.value.get("id") == created.get("id"));
    assert_eq!(updated.object.value.get("output"), Some(&Value::unknown(Type::Bool)));
    assert_eq!(plan(&created, "{ input = 1, triggers_replace = 1 }").requires_replace.len(), 1);
    assert_eq!(block_on(provider().validate(Kind::Managed, DATA, &data("{ id = 1, output = 1 }"))).len(), 2);
}

#[test]
fn data_takes_over_only_from_a_null_resource() {
    let moved = |source_type_name| {
        let request = MoveRequest {
            source_provider: "registry.terraform.io/hashicorp/null",
            source_type_name,
            state: Stored { version: 0, json: br#"{"id":"1","triggers":{"a":"b"}}"# },
            private: &Bytes::new(),
            identity: None,
            target_type_name: DATA,
        };
        block_on(provider().move_state(request)).result.map(|object| object.value)
    };
    assert_eq!(moved("null_resource"), Some(data(r#"{ id = "1", triggers_replace = { a = "b" } }"#)));
    assert_eq!(moved("null_other"), None);
}

async fn remote_outputs(config: Value) -> Result<Value, String> {
    let config = coerce(&block(Kind::Data, REMOTE_STATE), &config).unwrap();
    let reply = provider().read_data(REMOTE_STATE, &config, None).await;
    reply
        .result
        .map(|read| read.value.get("outputs").unwrap().clone())
        .ok_or_else(|| reply.diagnostics[0].detail.clone())
}

#[tokio::test]
async fn remote_state_reads_local_files() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("w/terraform.tfstate");
    let config = |setting, path: &std::path::Path| {
        let settings = Value::object([(setting, path.to_str().unwrap().into())]);
        value(r#"{ backend = "local", defaults = { a = 0, b = 0 } }"#).with_attribute("config", settings)
    };
    assert!(remote_outputs(config("path", &file)).await.unwrap_err().contains("does not exist"));

    std::fs::create_dir(folder.path().join("w")).unwrap();
    std::fs::write(&file, "\u{feff}{\"version\":4,\r\n\"outputs\":{\"a\":{\"value\":1.5,\"type\":\"number\"}}}")
        .unwrap();
    assert_eq!(remote_outputs(config("path", &file)).await, Ok(value("{ a = 1.5, b = 0 }")));
    let in_workspace = config("workspace_dir", folder.path()).with_attribute("workspace", "w".into());
    assert_eq!(remote_outputs(in_workspace).await, Ok(value("{ a = 1.5, b = 0 }")));

    std::fs::write(&file, r#"{"version":"hunter2"}"#).unwrap();
    assert!(!remote_outputs(config("path", &file)).await.unwrap_err().contains("hunter2"));
    assert!(remote_outputs(value(r#"{ backend = "s3" }"#)).await.unwrap_err().contains(r#""s3""#));
}

fn call(name: &'static str, argument: &str) -> Option<Value> {
    let ask = move |arguments: &[Value]| block_on(provider().call_function(name, arguments));
    let function = ProviderFunction::new(name, &provider().schema().functions[name], ask);
    function.call(vec![value(argument)], &environment()).ok()
}

#[test]
fn values_are_laid_out_as_terraform_formats_them() {
    let variables = r#"{ e = [], long_name = [1, true, null], name = "a\n$${b}\u00a0",
        m = { "1" = null, a-b = -2, in = [{ a = 1, bcd = 2 }, { b = { c = -1 } }], "x y" = 0.5, "éé" = {} } }"#;
    let expected = r#"e         = []
long_name = [1, true, null]
m = {
  "1" = null
  a-b = -2
  in = [{
    a   = 1
    bcd = 2
    }, {
    b = {
      c = -1
    }
  }]
  "x y" = 0.5
  éé    = {}
}
name = "a\n$${b}\u00a0"
"#;
    assert_eq!(call("encode_tfvars", variables), Some(expected.into()));
    assert_eq!(call("encode_tfvars", "{}"), Some("".into()));
    assert_eq!(call("encode_expr", "{ a = 1e21 }"), Some("{\n  a = 1000000000000000000000\n}".into()));
}

#[test]
fn functions_refuse_bad_input_and_pass_on_unknowns_and_marks() {
    assert_eq!(call("decode_tfvars", r#""a = 1 + 1""#), Some(value("{ a = 2 }")));
    assert_eq!(call("decode_tfvars", r#""a = var.b""#), None);
    assert_eq!(call("encode_tfvars", r#"{ "not a name" = 1 }"#), None);
    assert_eq!(call("encode_expr", "null"), None);
    assert_eq!(call("encode_expr", "[unknown]"), Some(Value::unknown(Type::String)));
    assert_eq!(call("encode_expr", "[secret]"), Some(Value::string("[[22]]").with_marks(Marks::SENSITIVE)));
}

#[test]
fn data_that_a_newer_terraform_stored_is_read_unless_it_has_a_store() {
    let upgraded = |store: &str| {
        let json = format!(r#"{{"id":"a","input":null,"output":null,"triggers_replace":null,"store":{store}}}"#);
        block_on(provider().upgrade_state(DATA, Stored { version: 0, json: json.as_bytes() }))
    };
    assert_eq!(upgraded("null").result, Some(data("{ id = \"a\" }")));
    assert!(upgraded(r#"{"output":1}"#).diagnostics[0].summary.contains("`store`"));
}
