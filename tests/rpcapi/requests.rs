//! Queries, and requests that have to be refused.

use std::fs;

use stackwire::proto::terraform1::dependencies::{
    close_dependency_locks, create_dependency_locks, get_provider_schema,
};
use stackwire::proto::terraform1::stacks::*;
use stackwire::proto::terraform1::{ProviderPackage, SourcePos, SourceRange};
use stackwire_hcl::value::Value;
use stackwire_test_provider::{SOURCE, VERSION};
use tonic::Code;

use crate::agent::{Agent, pieces};
use crate::transcript::{self, of_apply, of_plan};

const ONE_OBJECT: &str = r#"
#- main/main.tf
resource "lab_object" "it" { name = "it" }
output "id" { value = lab_object.it.id }
"#;

#[test]
async fn a_handle_of_another_kind_or_a_closed_one_is_refused() {
    let mut agent = Agent::new(ONE_OBJECT).await;
    let config = std::mem::replace(&mut agent.config, agent.cache);
    assert_eq!(agent.try_plan(PlanMode::Normal).await.unwrap_err().code(), Code::InvalidArgument);
    agent.config = config;
    assert!(of_plan(&agent.plan().await).contains("plan applyable: true"));

    let request = close_dependency_locks::Request { dependency_locks_handle: agent.locks };
    agent.dependencies.close_dependency_locks(request).await.unwrap();
    assert_eq!(agent.try_plan(PlanMode::Normal).await.unwrap_err().code(), Code::InvalidArgument);
}

#[test]
async fn a_damaged_plan_or_state_is_refused() {
    let mut agent = Agent::new(ONE_OBJECT).await;
    let plan = agent.plan().await;
    for missing in 0..pieces(&plan).len() {
        let mut damaged = pieces(&plan);
        damaged.remove(missing);
        assert_eq!(agent.start_apply(damaged).await.unwrap_err().code(), Code::InvalidArgument);
    }
    assert_eq!(agent.cloud.ids(), [""; 0]);

    agent.apply(&plan).await;
    agent.state.get_mut("RSRCcomponent.main,lab_object.it,cur").unwrap().value.pop();
    let refusal = agent.open_state().await.unwrap_err();
    assert!(refusal.code() == Code::InvalidArgument && refusal.message().contains("lab_object.it"), "{refusal}");
}

#[test]
async fn a_plan_is_refused_after_the_configuration_or_the_providers_change() {
    let mut agent = Agent::new(ONE_OBJECT).await;
    let plan = agent.plan().await;
    agent.edit(&ONE_OBJECT.replace("name = \"it\"", "name = \"other\"")).await;
    assert!(of_apply(&agent.apply(&plan).await).contains("the configuration has changed"));

    agent.edit(ONE_OBJECT).await;
    let unchecked = ProviderPackage { source_addr: SOURCE.into(), version: VERSION.into(), hashes: Vec::new() };
    let request = create_dependency_locks::Request { provider_selections: vec![unchecked] };
    let other_locks = agent.dependencies.create_dependency_locks(request).await.unwrap().into_inner();
    let locks = std::mem::replace(&mut agent.locks, other_locks.dependency_locks_handle);
    assert!(of_apply(&agent.apply(&plan).await).contains("selection of provider"));
    assert_eq!(agent.cloud.ids(), [""; 0]);

    agent.locks = locks;
    agent.apply(&plan).await;
    assert_eq!(agent.cloud.ids(), ["it-1"]);
}

#[test]
async fn an_altered_provider_is_never_run() {
    let mut agent = Agent::new(ONE_OBJECT).await;
    fs::write(agent.lab.package.join("extra"), "added after locking").unwrap();
    let plan = of_plan(&agent.plan().await);
    assert!(plan.contains("not among the locked ones") && plan.contains("plan applyable: false"), "{plan}");
    assert_eq!(agent.cloud.world().processes, [0; 0]);
}

#[test]
async fn a_bad_input_is_reported_where_the_client_says_it_is() {
    let mut agent = Agent::new("#- main.tfcomponent.hcl\nvariable \"size\" { type = number }").await;
    let start = Some(SourcePos { byte: 70, line: 7, column: 1 });
    let place = SourceRange { source_addr: "prod.tfdeploy.hcl".into(), start, end: start };
    agent.set_input("size", Value::from("large")).source_range = Some(place);
    let plan = of_plan(&agent.plan().await);
    assert!(plan.contains("ERROR at prod.tfdeploy.hcl:7"), "{plan}");

    agent.inputs.get_mut("size").unwrap().value = Some(DynamicValue { msgpack: b"\xc1"[..].into(), sensitive: vec![] });
    assert_eq!(agent.try_plan(PlanMode::Normal).await.unwrap_err().code(), Code::InvalidArgument);
}

#[test]
async fn identities_and_outputs_are_read_from_the_state() {
    let mut agent = Agent::new(ONE_OBJECT).await;
    agent.plan_and_apply().await;
    let request =
        list_resource_identities::Request { state_handle: agent.open_state().await.unwrap(), ..Default::default() };
    let [listed] = &agent.stacks.list_resource_identities(request).await.unwrap().into_inner().resource[..] else {
        panic!("there is not exactly one identity");
    };
    assert_eq!(
        (&*listed.component_instance_addr, &*listed.resource_instance_addr),
        ("component.main", "lab_object.it")
    );
    assert_eq!(listed.resource_identity.as_ref().unwrap().msgpack, b"\x81\xa2id\xa4it-1"[..]);

    let request = open_stack_inspector::Request {
        stack_config_handle: agent.config,
        dependency_locks_handle: agent.locks,
        provider_cache_handle: agent.cache,
        state: agent.state.clone(),
        ..Default::default()
    };
    let stack_inspector_handle =
        agent.stacks.open_stack_inspector(request).await.unwrap().into_inner().stack_inspector_handle;
    let mut inspect = async |source: &'static str| {
        let request = inspect_expression_result::Request {
            stack_inspector_handle,
            expression_src: source.into(),
            stack_addr: "".into(),
        };
        agent.stacks.inspect_expression_result(request).await.unwrap().into_inner()
    };
    assert_eq!(transcript::value(&inspect("upper(component.main.id)").await.result), r#""IT-1""#);
    let failed = inspect("component.absent").await;
    assert_eq!((failed.result, failed.diagnostics.len()), (None, 1));
}

#[test]
async fn a_schema_and_an_outline_are_given() {
    let mut agent = Agent::new(ONE_OBJECT).await;
    let request = get_provider_schema::Request {
        provider_addr: SOURCE.into(),
        provider_version: VERSION.into(),
        provider_cache_handle: agent.cache,
    };
    let schema = agent.dependencies.get_provider_schema(request).await.unwrap().into_inner().schema.unwrap();
    let block = schema.managed_resource_types["lab_object"].block.as_ref().unwrap();
    let needs = block.attributes.iter().find(|attribute| attribute.name == "needs").unwrap();
    assert_eq!(needs.r#type, r#"["list","string"]"#);
    assert_eq!(block.block_types.iter().map(|nested| &nested.type_name).collect::<Vec<_>>(), ["label", "rule"]);

    let request = find_stack_configuration_components::Request { stack_config_handle: agent.config };
    let outline = agent.stacks.find_stack_configuration_components(request).await.unwrap().into_inner().config.unwrap();
    assert_eq!(outline.components["main"].source_addr, "git::https://example.com/stack.git//main");
}
