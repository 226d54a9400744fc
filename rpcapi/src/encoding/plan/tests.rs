use std::collections::BTreeSet;

use bytes::Buf;
use prost::Message;
use prost_types::Any;
use stackwire_addrs::{ComponentInstanceAddr, StackCallAddr};
use stackwire_engine::{
    ActionReason, Change, ComponentRecord, Identity, Mode, Object, ObjectMeta, PendingOperation, Plan, PlanHeader,
    PlanItem, PlannedAction, PlannedComponent, PlannedObject, PlannedOutput, PlannedVariable, Values,
};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Path, Step, Value};
use stackwire_hooks::{Action, ActionTrigger, DeferredReason, Import, Operation, TriggerEvent};
use stackwire_sources::{Lock, Locks};

use super::{PlanError, PlanReader, PlanWriter, Provenance};
use crate::encoding::RawState;

fn provenance(config: u8, version: &str) -> Provenance {
    let lock = Lock { version: version.parse().unwrap(), constraints: Default::default(), hashes: vec!["h1:a".into()] };
    let mut locks = Locks::default();
    locks.insert("example/lab".parse().unwrap(), lock).unwrap();
    Provenance::new(&[config; 32], &locks)
}

fn component() -> ComponentInstanceAddr {
    r#"stack.s["a"].component.c["b"]"#.parse().unwrap()
}

fn object(addr: &str, action: Action, id: Value) -> PlannedObject {
    let tags = Value::map(Type::String, [("k", Value::string("v").with_marks(Marks::SENSITIVE))]);
    let value = |id| Value::object([("id", id), ("tags", tags.clone())]);
    let before = value(Value::string("one"));
    let prior = Object {
        value: before.clone(),
        ty: before.ty().clone(),
        identity: Some(Identity { value: Value::object([("id", Value::string("one"))]), version: 1 }),
        meta: ObjectMeta {
            provider: r#"provider["example.com/x/lab"].west"#.parse().unwrap(),
            schema_version: 2,
            tainted: true,
            create_before_destroy: true,
            prevent_destroy: false,
            dependencies: ["module.m.lab_object.z".parse().unwrap()].into_iter().collect(),
            private: "private".into(),
        },
    };
    PlannedObject {
        component: component(),
        addr: addr.parse().unwrap(),
        provider: "example.com/x/lab".parse().unwrap(),
        ty: before.ty().clone(),
        stored: true,
        origin: None,
        is_left_out: false,
        is_unchanged: false,
        is_as_stored: false,
        moved_from: Some("lab_object.old".parse().unwrap()),
        prior: Some(prior),
        drifted_from: None,
        stores_drift: false,
        change: Some(Change {
            action,
            before,
            after: value(id),
            reason: Some(ActionReason::ReplaceByTriggers),
            replace_paths: vec![Path::from(vec![Step::attribute("tags"), Step::key("k"), Step::Index(300)])],
            import: Some(Import::Id("one".into())),
            deferred: Some(DeferredReason::InstanceCountUnknown),
            private: "planned".into(),
        }),
    }
}

/// One of each kind. The fixtures hold these, so add to them only with a new fixture.
fn items() -> Vec<PlanItem> {
    let values = Values::from([("v".into(), Value::int(1).with_marks(Marks::SENSITIVE))]);
    let requires = BTreeSet::from(["component.d".parse().unwrap()]);
    let call = StackCallAddr { stack: Default::default(), name: "s".into() };
    vec![
        PlanItem::Header(PlanHeader { mode: Mode::Destroy, timestamp: "2026-01-02T03:04:05Z".into() }),
        PlanItem::Variable(PlannedVariable {
            name: "v".into(),
            action: Action::Create,
            before: None,
            after: Some(Value::null(Type::String)),
            required_on_apply: true,
        }),
        PlanItem::Output(PlannedOutput {
            name: "o".into(),
            action: Action::Delete,
            before: Some(Value::NULL),
            after: None,
        }),
        PlanItem::UnknownStack(call),
        PlanItem::Object(object("lab_object.a[0]", Action::CreateThenDelete, Value::unknown(Type::String))),
        PlanItem::Object(object("lab_object.a[1] (deposed 0000002a)", Action::NoOp, Value::string("one"))),
        PlanItem::Object(PlannedObject {
            prior: None,
            ..object("lab_object.b[*]", Action::Update, Value::string("two"))
        }),
        PlanItem::Object(PlannedObject {
            change: None,
            ..object("data.lab_object.c", Action::Read, Value::string(""))
        }),
        PlanItem::Action(PlannedAction {
            component: component(),
            addr: "action.lab_notify.n".parse().unwrap(),
            provider: "example.com/x/lab".parse().unwrap(),
            trigger: ActionTrigger {
                deposed: None,
                resource: "lab_object.a[0]".parse().unwrap(),
                event: TriggerEvent::AfterUpdate,
                block_index: 1,
                list_index: 2,
            },
            ty: Type::empty_object(),
            config: Value::empty_object(),
            deferred: None,
        }),
        PlanItem::Component(PlannedComponent {
            addr: component(),
            action: Action::Update,
            complete: true,
            is_partial: false,
            outputs: values.clone(),
            inputs: Values::new(),
            requires: requires.clone(),
            prior: Some(ComponentRecord { inputs: values, dependents: requires, ..Default::default() }),
            resolved_operations: vec![PendingOperation {
                object: "lab_object.a[0]".parse().unwrap(),
                id: 7,
                operation: Operation::Delete,
            }],
        }),
        PlanItem::UnknownComponent("component.u".parse().unwrap()),
        PlanItem::DroppedComponent("component.gone".parse().unwrap()),
    ]
}

fn pieces(is_applyable: bool) -> Vec<Any> {
    let writer = PlanWriter::new(provenance(1, "1.0.0"), &RawState::default(), false, super::RawPlan::Whole);
    let mut pieces: Vec<_> = items().iter().flat_map(|item| writer.write(item).unwrap().raw).collect();
    pieces.extend(writer.seal(is_applyable).raw);
    pieces
}

fn assert_holds_the_items(pieces: Vec<Any>) {
    let mut expected = Plan::default();
    items().into_iter().for_each(|item| expected.add(item));
    let (plan, _) = PlanReader::read_all(pieces).unwrap().into_parts(&provenance(1, "1.0.0")).unwrap();
    assert_eq!(format!("{plan:#?}"), format!("{expected:#?}"));
}

#[test]
fn every_item_reads_back_as_it_was_written() {
    assert_holds_the_items(pieces(true));
}

#[test]
fn a_shared_object_reads_back_as_it_was_written() {
    let shared = stackwire_engine::SharedObject {
        component: "component.a".parse().unwrap(),
        addr: "lab_object.db".parse().unwrap(),
        other_owner: "component.b.lab_object.db".into(),
    };
    let writer = PlanWriter::new(provenance(1, "1.0.0"), &RawState::default(), false, super::RawPlan::Whole);
    let items = items().into_iter().chain([PlanItem::SharedObject(shared.clone())]);
    let mut pieces: Vec<_> = items.flat_map(|item| writer.write(&item).unwrap().raw).collect();
    pieces.extend(writer.seal(true).raw);
    let (plan, _) = PlanReader::read_all(pieces).unwrap().into_parts(&provenance(1, "1.0.0")).unwrap();
    assert_eq!(plan.shared_objects, [shared]);
}

#[test]
fn a_plan_of_format_1_is_read() {
    let mut fixture = &include_bytes!("format-1.plan")[..];
    let next = || fixture.has_remaining().then(|| Any::decode_length_delimited(&mut fixture).unwrap());
    assert_holds_the_items(std::iter::from_fn(next).collect());
}

#[test]
fn a_plan_with_a_piece_missing_repeated_or_moved_is_refused() {
    let whole = pieces(true);
    for at in 0..whole.len() {
        let mut edits = [(); 4].map(|()| whole.clone());
        edits[0].remove(at);
        edits[1].truncate(at);
        edits[2].insert(at, whole[at].clone());
        edits[3].swap(at, (at + 1) % whole.len());
        for edited in edits {
            assert!(PlanReader::read_all(edited).is_err(), "at piece {at}");
        }
    }
}

#[test]
fn a_plan_with_any_byte_changed_is_refused() {
    let whole = pieces(true);
    let mut random = fastrand::Rng::with_seed(1);
    for (at, piece) in whole.iter().enumerate() {
        for byte in 0..piece.value.len() {
            let mut edited = whole.clone();
            edited[at].value[byte] ^= 1 << random.u8(..8);
            let saved = PlanReader::read_all(edited);
            // Only the seal's flag has spare bits: any number but zero is true.
            assert!(saved.is_err() || (at, byte) == (whole.len() - 1, piece.value.len() - 1), "at {at}, {byte}");
        }
    }
}

#[test]
fn a_plan_is_only_for_what_it_was_made_from() {
    let saved = PlanReader::read_all(pieces(true)).unwrap();
    assert_eq!(saved.check(&provenance(2, "1.0.0")), Err(PlanError::ConfigChanged));
    let changed = Err(PlanError::ProviderChanged("registry.terraform.io/example/lab".into()));
    assert_eq!(saved.check(&provenance(1, "1.0.1")), changed);
    assert_eq!(saved.check(&Provenance::new(&[1; 32], &Locks::default())), changed);

    let failed = PlanReader::read_all(pieces(false)).unwrap();
    assert_eq!(failed.check(&provenance(1, "1.0.0")), Err(PlanError::NotApplyable));
}

#[test]
fn other_formats_are_refused_by_name() {
    let theirs = Any { type_url: "type.googleapis.com/tfstackdata1.PlanHeader".into(), value: Vec::new() };
    assert_eq!(PlanReader::default().add(theirs), Err(PlanError::FromTerraform));
    let newer = Any { value: b"\x0a\x02\x08\x63".to_vec(), ..pieces(true).remove(0) };
    assert_eq!(PlanReader::default().add(newer), Err(PlanError::Version(99)));
}
