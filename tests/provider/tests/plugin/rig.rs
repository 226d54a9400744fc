//! An installed lab provider, and short ways to call it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use stackwire_hcl::value::Value;
use stackwire_providers::object::{coerce, proposed_new};
use stackwire_providers::schema::Kind;
use stackwire_providers::{
    ApplyOutcome, ApplyReply, ApplyRequest, Deferrable, Object, PlanRequest, Planned, PluginFactory, PluginPackage,
    Provider, ProviderFactory,
};
use stackwire_test_provider::{Cloud, Installed, VERSION, address, install};
use tempfile::TempDir;

pub const OBJECT: &str = "lab_object";

pub struct Rig {
    pub installed: Installed,
    pub cloud: Cloud,
    pub factory: PluginFactory,
    pub folder: TempDir,
}

pub fn package(path: &Path) -> PluginPackage {
    let verify = Box::new(|| Ok("h1:lab".to_owned()));
    PluginPackage { address: address(), version: VERSION.to_owned(), path: path.to_owned(), verify }
}

impl Rig {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let installed = install(folder.path());
        let factory = PluginFactory::with_cache(package(&installed.package), Some(folder.path().join("cache")));
        Self { cloud: installed.cloud.clone(), installed, factory, folder }
    }

    pub async fn configured(&self) -> Arc<dyn Provider> {
        let provider = self.factory.start().await.unwrap();
        let settings = provider.schema().config.block.empty_value().with_attribute("region", "eu".into());
        assert_eq!(provider.validate_provider(&settings).await, []);
        assert_eq!(provider.configure(&settings).await, []);
        provider
    }

    pub fn processes(&self) -> Vec<u32> {
        self.cloud.world().processes
    }
}

pub fn config(provider: &dyn Provider, kind: Kind, type_name: &str, arguments: &[(&str, Value)]) -> Value {
    coerce(&provider.schema().get(kind, type_name).unwrap().block, &Value::object(arguments.iter().cloned())).unwrap()
}

pub fn named(provider: &dyn Provider, name: &str) -> Value {
    config(provider, Kind::Managed, OBJECT, &[("name", name.into())])
}

pub fn nothing(provider: &dyn Provider) -> Object {
    Object::new(provider.schema().get(Kind::Managed, OBJECT).unwrap().block.null_value())
}

pub async fn plan(provider: &dyn Provider, prior: &Object, config: &Value) -> Deferrable<Planned> {
    let proposed = &proposed_new(&provider.schema().get(Kind::Managed, OBJECT).unwrap().block, &prior.value, config);
    let reply = provider
        .plan(PlanRequest { type_name: OBJECT, prior, proposed, config, meta: None, planned_private: &[] })
        .await;
    assert_eq!(reply.diagnostics, []);
    reply.result.unwrap()
}

pub async fn change(provider: &dyn Provider, prior: &Object, config: &Value) -> ApplyReply {
    let planned = &plan(provider, prior, config).await.value.object;
    provider.apply(ApplyRequest { type_name: OBJECT, prior: &prior.value, planned, config, meta: None }).await
}

pub async fn create(provider: &dyn Provider, name: &str) -> ApplyReply {
    change(provider, &nothing(provider), &named(provider, name)).await
}

pub fn returned(reply: ApplyReply) -> Object {
    match reply.outcome {
        ApplyOutcome::Returned { object, .. } => object,
        other => panic!("{other:?}: {:?}", reply.diagnostics),
    }
}

pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened that {what}");
}
