//! Each fixture is one encoded `AppliedChange` that holds a whole state.

use std::collections::BTreeMap;

use prost::Message;
use prost_types::Any;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_engine::{Identity, Object, ObjectMeta, PendingOperation, StateChange};
use stackwire_hcl::value::{Marks, Value};
use stackwire_hooks::Operation;
use stackwire_proto::terraform1::stacks::AppliedChange;

use super::{Entry, RawState, StateError, StateReader, StateWriter};
use crate::encoding::raw::Packed;
use crate::encoding::raw::tfstackdata1::StateComponentInstanceV1;

fn entries(fixture: &[u8]) -> BTreeMap<String, Any> {
    AppliedChange::decode(fixture).unwrap().raw.into_iter().map(|raw| (raw.key, raw.value.unwrap())).collect()
}

fn terraforms() -> BTreeMap<String, Any> {
    entries(include_bytes!("terraform-1.15.state"))
}

fn writer_for(state: RawState) -> StateWriter {
    StateWriter {
        discarded_keys: state.discarded_keys,
        key_spellings: state.key_spellings,
        sets: None,
        long_texts: None,
    }
}

fn component() -> ComponentInstanceAddr {
    "component.c".parse().unwrap()
}

/// What only Stackwire stores: a pending operation, and a deposed object with its identity.
fn additions() -> Vec<StateChange> {
    let value = Value::object([("id", Value::string("one")), ("key", Value::string("k").with_marks(Marks::EPHEMERAL))]);
    let object = Object {
        ty: value.ty().clone(),
        value,
        identity: Some(Identity { value: Value::object([("id", Value::string("one"))]), version: 3 }),
        meta: ObjectMeta {
            provider: r#"provider["example.com/x/lab"]"#.parse().unwrap(),
            schema_version: 1,
            tainted: true,
            create_before_destroy: true,
            prevent_destroy: false,
            dependencies: Default::default(),
            private: Default::default(),
        },
    };
    let addr = "lab_object.a (deposed 0000002a)".parse().unwrap();
    let pending = PendingOperation { object: "lab_object.a".parse().unwrap(), id: 7, operation: Operation::Update };
    vec![
        StateChange::Object { component: component(), addr, object: Some(object) },
        StateChange::OperationStarted { component: component(), pending },
    ]
}

#[test]
fn a_state_of_terraform_is_read() {
    let state = StateReader::read_all(terraforms()).unwrap().state;
    let component = &state.components[&r#"stack.in["a,b"].component.c["x,\"y"]"#.parse().unwrap()];
    let object = &component.objects[&r#"lab_object.r["p,q"]"#.parse::<ObjectAddr>().unwrap()];
    let mut sensitive: Vec<_> = object.sensitive_paths.iter().map(ToString::to_string).collect();
    sensitive.sort();
    assert_eq!(sensitive, [".rule[0].port", ".secret", r#".tags["t"]"#]);
    assert_eq!(object.meta.dependencies.list()[0].to_string(), "module.k.lab_object.z");
    assert_eq!(component.record.as_ref().unwrap().outputs["s"], Value::string("sec").with_marks(Marks::SENSITIVE));
    assert!(!state.variables["ks"].is_known() && state.outputs["nul"].is_null());
}

#[test]
fn entries_are_written_as_terraform_wrote_them() {
    for (key, theirs) in terraforms() {
        let ours = Entry::read(&key.parse().unwrap(), theirs.clone()).unwrap().into_raw().unwrap();
        if StateComponentInstanceV1::is_in(&theirs.clone().into()) {
            // The order of a map's entries is free.
            assert_eq!(StateComponentInstanceV1::unpack(ours), StateComponentInstanceV1::unpack(theirs));
        } else {
            assert_eq!(ours, theirs, "{key}");
        }
    }
}

#[test]
fn the_additions_of_format_1_are_written_and_read() {
    let fixture = entries(include_bytes!("stackwire-1.state"));
    assert_eq!(entries(&StateWriter::default().write(additions()).unwrap().encode_to_vec()), fixture);

    let state = StateReader::read_all(fixture).unwrap().state;
    let stored = &state.components[&component()];
    assert_eq!(
        stored.pending_operations,
        [PendingOperation { object: "lab_object.a".parse().unwrap(), id: 7, operation: Operation::Update }]
    );
    let object = &stored.objects[&"lab_object.a (deposed 0000002a)".parse::<ObjectAddr>().unwrap()];
    assert_eq!(object.json, r#"{"id":"one","key":null}"#);
    let identity = object.identity.as_ref().unwrap();
    assert_eq!((&identity.json[..], identity.version, object.meta.tainted), (&br#"{"id":"one"}"#[..], 3, true));
}

#[test]
fn only_unknown_keys_that_ask_for_it_are_deleted() {
    let state = StateReader::read_all(["newTa", "newtb"].map(|key| (key.to_owned(), Any::default()))).unwrap();
    let known = ["newTa", "newtc", "NEWTd", "OTPToutput.e"].map(String::from);
    let patch = writer_for(state).discard(known.into()).unwrap();
    assert_eq!(patch.raw.iter().map(|raw| (&*raw.key, &raw.value)).collect::<Vec<_>>(), [("newtb", &None)]);
    assert_eq!(patch.descriptions.iter().map(|description| &description.key).collect::<Vec<_>>(), ["newtc"]);
}

#[test]
fn a_key_in_another_spelling_is_replaced_and_never_doubled() {
    let (theirs, ours) = (r#"CMPTcomponent.c["\u0061"]"#, r#"CMPTcomponent.c["a"]"#);
    let entry = |key: &str| (key.to_owned(), StateComponentInstanceV1::default().pack());
    assert_eq!(StateReader::read_all([entry(theirs), entry(ours)]).unwrap_err(), StateError::Duplicate(ours.into()));

    let change = StateChange::Component { addr: ours[4..].parse().unwrap(), record: Some(Default::default()) };
    let patch = writer_for(StateReader::read_all([entry(theirs)]).unwrap()).write(vec![change]).unwrap();
    let written: Vec<_> = patch.raw.iter().map(|raw| (&*raw.key, raw.value.is_some())).collect();
    assert_eq!(written, [(theirs, false), (ours, true)]);
}

#[test]
fn a_damaged_entry_is_refused_by_its_key() {
    for (key, whole) in terraforms() {
        for damaged in [Any { value: vec![0xff; 9], ..whole.clone() }, Any { type_url: "x/y".into(), ..whole }] {
            let problem = StateReader::read_all([(key.clone(), damaged)]).unwrap_err();
            assert!(matches!(&problem, StateError::Damaged { key: named, .. } if *named == key), "{problem}");
        }
    }
}
