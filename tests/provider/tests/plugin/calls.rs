//! Every call crosses the wire and comes back whole.

use std::time::Duration;

use futures::StreamExt;
use stackwire_hcl::codec::json;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, Step, Value};
use stackwire_providers::schema::Kind;
use stackwire_providers::{ActionEvent, DeferralReason, ImportTarget, MoveRequest, ProviderFactory, Stored};
use stackwire_test_provider::{Effect, Fault, Operation, SOURCE};

use crate::rig::{OBJECT, Rig, change, config, create, eventually, named, nothing, plan, returned};

fn path(name: &str) -> Path {
    Step::attribute(name).into()
}

#[test]
async fn an_object_lives_and_dies_under_both_protocols() {
    for speaks_protocol_5 in [true, false] {
        let rig = Rig::new();
        rig.cloud.with(|world| world.speaks_protocol_5 = speaks_protocol_5);
        // The second process is not the one that gave the schema.
        let _first = rig.configured().await;
        let provider = rig.configured().await;
        let provider = &*provider;
        let block = &provider.schema().get(Kind::Managed, OBJECT).unwrap().block;
        assert!(block.attribute("password").unwrap().write_only && block.attribute("secret").unwrap().sensitive);
        assert_eq!(block.attribute("spec").unwrap().nested.is_none(), speaks_protocol_5);

        let created = returned(create(provider, "db").await);
        assert_eq!(created.value.get("region"), Some(&"eu".into()));
        assert_eq!(created.private, "private of db-1");
        let identity = if speaks_protocol_5 { None } else { Some(Value::object([("id", "db-1".into())])) };
        assert_eq!(created.identity, identity);

        let json = &json::encode(&created.value, block.implied_type()).unwrap();
        assert_eq!(provider.upgrade_state(OBJECT, Stored { version: 0, json }).await.result.unwrap(), created.value);
        let read = provider.read(OBJECT, &created, None).await.result.unwrap().value;
        assert_eq!(read.value, created.value);
        assert_eq!(plan(provider, &read, &named(provider, "other")).await.value.requires_replace, [path("name")]);

        let with_password = named(provider, "db").with_attribute("password", "hunter2".into());
        let updated = returned(change(provider, &read, &with_password).await);
        assert_eq!(rig.cloud.world().passwords["db-1"], "hunter2");
        let lookup = config(provider, Kind::Data, "lab_lookup", &[("name", "db".into())]);
        assert_eq!(provider.validate(Kind::Data, "lab_lookup", &lookup).await, []);
        let found = provider.read_data("lab_lookup", &lookup, None).await.result.unwrap().value;
        assert_eq!(found.get("id"), Some(&"db-1".into()));

        assert!(returned(change(provider, &updated, &nothing(provider).value).await).value.is_null());
        assert!(provider.read(OBJECT, &updated, None).await.result.unwrap().value.value.is_null());
        assert_eq!(provider.stop().await, []);
        assert_eq!(rig.cloud.take_log(), ["create db-1", "update db-1", "delete db-1"]);
        assert_eq!(rig.cloud.world().misuse, [""; 0]);
    }
}

#[test]
async fn diagnostics_keep_their_severity_and_path() {
    let rig = Rig::new();
    let provider = rig.factory.start().await.unwrap();
    for (value, is_error) in [("invalid", true), ("dubious", false)] {
        let config = named(&*provider, "db").with_attribute("value", value.into());
        let found = provider.validate(Kind::Managed, OBJECT, &config).await;
        assert_eq!((found[0].is_error(), found[0].path.clone()), (is_error, Some(path("value"))));
    }
    let misspelt = provider.validate(Kind::Managed, "lab_objekt", &Value::NULL).await;
    assert!(misspelt[0].detail.contains("`lab_object`"), "{misspelt:?}");
}

#[test]
async fn objects_are_imported_and_moved() {
    let rig = Rig::new();
    let provider = rig.configured().await;
    let created = returned(create(&*provider, "db").await);
    let identity = created.identity.as_ref().unwrap();
    for target in [ImportTarget::Id("db-1"), ImportTarget::Identity(identity)] {
        let found = provider.import(OBJECT, target).await.result.unwrap().value;
        assert_eq!((found[0].1.value.get("name"), &found[0].1.private), (Some(&"db".into()), &created.private));
    }
    assert!(provider.import("lab_item", ImportTarget::Identity(identity)).await.result.is_none());
    let upgraded = provider.upgrade_identity(OBJECT, Stored { version: 0, json: br#"{"id":"db-1"}"# }).await;
    assert_eq!(upgraded.result.as_ref(), Some(identity));

    let request = MoveRequest {
        source_provider: SOURCE,
        source_type_name: "lab_item",
        state: Stored { version: 2, json: br#"{"id":"db-1","name":"db","value":"x"}"# },
        private: &created.private,
        identity: None,
        target_type_name: OBJECT,
    };
    assert_eq!(provider.move_state(request).await.result.unwrap().value.get("value"), Some(&"x".into()));
}

#[test]
async fn unknown_settings_defer() {
    let rig = Rig::new();
    let provider = &*rig.factory.start().await.unwrap();
    let settings = provider.schema().config.block.empty_value().with_attribute("region", Value::unknown(Type::String));
    assert_eq!(provider.configure(&settings).await, []);
    let planned = plan(provider, &nothing(provider), &named(provider, "db")).await;
    assert_eq!(planned.deferred, Some(DeferralReason::ProviderConfigUnknown));
}

#[test]
async fn leases_are_renewed_with_the_latest_private_data() {
    let rig = Rig::new();
    let provider = rig.configured().await;
    let config = config(&*provider, Kind::Ephemeral, "lab_lease", &[("name", "db".into()), ("ttl", Value::int(600))]);
    assert_eq!(provider.validate(Kind::Ephemeral, "lab_lease", &config).await, []);
    let opened = provider.open_ephemeral("lab_lease", &config).await.result.unwrap().value;
    assert_eq!(opened.value.get("token"), Some(&"lease-secret-db".into()));
    let renewed = provider.renew_ephemeral("lab_lease", &opened.lease.private).await.result.unwrap();
    assert!(renewed.renew_at.is_some() && opened.lease.renew_at.is_some());
    assert_eq!(provider.close_ephemeral("lab_lease", &renewed.private).await, []);
    assert!(rig.cloud.world().leases.is_empty());
}

#[test]
async fn actions_stream_their_progress() {
    let rig = Rig::new();
    let provider = rig.configured().await;
    let config = config(&*provider, Kind::Action, "lab_notify", &[("message", "hi".into())]);
    assert_eq!(provider.validate(Kind::Action, "lab_notify", &config).await, []);
    assert_eq!(provider.plan_action("lab_notify", &config).await.result, Some(None));
    let events: Vec<_> = provider.invoke_action("lab_notify", &config).collect().await;
    assert_eq!(events, [ActionEvent::Progress("sending hi".into()), ActionEvent::Completed(Vec::new())]);

    rig.cloud.inject(Fault::new(Operation::Invoke, Effect::Crash));
    let events: Vec<_> = provider.invoke_action("lab_notify", &config).collect().await;
    assert!(matches!(events.last(), Some(ActionEvent::Completed(found)) if found[0].is_error()), "{events:?}");
}

#[test]
async fn functions_blame_their_argument() {
    let rig = Rig::new();
    let provider = rig.factory.start().await.unwrap();
    assert_eq!(provider.call_function("shout", &["hi".into()]).await, Ok("HI".into()));
    assert_eq!(provider.call_function("shout", &["".into()]).await.unwrap_err().argument, Some(0));
}

#[test]
async fn messages_can_be_large() {
    let rig = Rig::new();
    let provider = rig.factory.start().await.unwrap();
    let arguments = [Value::string("x".repeat(5 << 20))];
    assert!(provider.call_function("echo", &arguments).await.unwrap() == arguments[0]);
}

#[test]
async fn a_stopped_change_still_returns_its_object() {
    let rig = Rig::new();
    let provider = rig.configured().await;
    rig.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let stop = async {
        eventually("the object exists", || !rig.cloud.ids().is_empty()).await;
        provider.stop().await
    };
    let (reply, _) = tokio::join!(create(&*provider, "db"), stop);
    assert!(reply.diagnostics[0].is_error());
    assert_eq!(returned(reply).value.get("id"), Some(&"db-1".into()));
}

#[test]
async fn nothing_cuts_off_a_call_that_lasts_for_days() {
    let rig = Rig::new();
    let provider = rig.configured().await;
    rig.cloud.inject(Fault::new(Operation::Create, Effect::Hang));
    let wait_then_stop = async {
        eventually("the object exists", || !rig.cloud.ids().is_empty()).await;
        tokio::time::pause();
        tokio::time::sleep(Duration::from_secs(30 * 24 * 3600)).await;
        tokio::time::resume();
        provider.stop().await
    };
    let (reply, _) = tokio::join!(create(&*provider, "db"), wait_then_stop);
    assert_eq!(returned(reply).value.get("id"), Some(&"db-1".into()));
}
