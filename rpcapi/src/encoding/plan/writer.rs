//! Encodes a plan's items as a stream of planned changes.
//!
//! Invariant: pieces are sent in the order in which they are digested, and after the shared pieces that they name.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use prost_types::Any;
use stackwire_engine::{
    Change, Dependencies, DependenciesDigest, Object, PlanItem, PlannedAction, PlannedComponent, PlannedObject, State,
    Targeting,
};
use stackwire_hcl::codec::json;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{PathError, Value};
use stackwire_hooks::{Action, Import};
use stackwire_proto::terraform1::stacks::PlannedChange;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::planned_change::{self as wire, ChangeDescription};

use super::{FORMAT_VERSION, Provenance, Sealer, descriptions};
use crate::encoding::RawState;
use crate::encoding::describe::{self, text};
use crate::encoding::long_texts::{LongTexts, shortened};
use crate::encoding::raw::plan_piece::Piece;
use crate::encoding::raw::{self, Numbered, Packed};
use crate::encoding::state::{store_record, to_stored};
use crate::encoding::values::{self, Encoded};

/// How much of the raw plan is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RawPlan {
    #[default]
    Whole,
    /// For [`super::PlanReader::read_beside`].
    BesideState,
    /// It will not be applied, so it lacks its objects.
    Unneeded,
}

pub struct PlanWriter {
    raw: RawPlan,
    prior: Arc<State>,
    is_extended: bool,
    long_texts: Option<Arc<LongTexts>>,
    sequence: Mutex<Sequence>,
}

#[derive(Default)]
struct Sequence {
    sealer: Sealer,
    /// Digested pieces that go out with the next change.
    waiting: Vec<Any>,
    /// By the name of a resource or action type, since hashing a large type is slow and comparing a shared one is not.
    types: HashMap<Arc<str>, Vec<(Type, u32)>>,
    type_count: u32,
    dependencies: HashMap<DependenciesDigest, u32>,
}

impl Sequence {
    fn append(&mut self, piece: Any) {
        self.sealer.add(&piece.value);
        self.waiting.push(piece);
    }

    fn change(&mut self, description: Option<Description>) -> PlannedChange {
        let descriptions = description.map(|description| ChangeDescription { description: Some(description) });
        PlannedChange { raw: mem::take(&mut self.waiting), descriptions: descriptions.into_iter().collect() }
    }
}

/// The values of one object that have been encoded.
#[derive(Default)]
struct Encodings<'a>(Vec<(Value, &'a Type, Encoded)>);

impl<'a> Encodings<'a> {
    fn of(&mut self, value: &Value, ty: &'a Type) -> Result<Encoded, PathError> {
        match self.0.iter().find(|(known, of, _)| known == value && *of == ty) {
            Some((_, _, encoded)) => Ok(encoded.clone()),
            None => Encoded::new(value, ty).inspect(|it| self.0.push((value.clone(), ty, it.clone()))),
        }
    }
}

fn pack(piece: Piece) -> Any {
    raw::PlanPiece { piece: Some(piece) }.pack()
}

impl PlanWriter {
    /// Terraform describes no drift, no move without a change, and neither steps nor the parts of addresses.
    pub fn new(provenance: Provenance, prior: &RawState, is_extended: bool, raw: RawPlan) -> Self {
        let mut sequence = Sequence::default();
        sequence.append(pack(Piece::Opening(raw::Opening {
            format_version: FORMAT_VERSION,
            config_digest: provenance.config_digest,
            providers: provenance.providers,
            discarded_keys: prior.discarded_keys.clone(),
            key_spellings: prior.key_spellings.clone(),
        })));
        PlanWriter { raw, prior: prior.state.clone(), is_extended, long_texts: None, sequence: Mutex::new(sequence) }
    }

    pub fn with_long_texts(self, long_texts: Option<Arc<LongTexts>>) -> Self {
        Self { long_texts, ..self }
    }

    /// The changes must be sent in the order in which they are made.
    pub fn write(&self, item: &PlanItem) -> Result<PlannedChange, PathError> {
        let (piece, mut description) = self.encode(item)?;
        if self.is_extended {
            description.iter_mut().for_each(|description| descriptions::extend(description, item));
        }
        let piece = piece.map(pack);
        let mut sequence = self.sequence.lock();
        piece.into_iter().for_each(|piece| sequence.append(piece));
        Ok(sequence.change(description))
    }

    /// The last change of the plan.
    pub fn seal(&self, applyable: bool) -> PlannedChange {
        let mut sequence = self.sequence.lock();
        let digest = sequence.sealer.digest(applyable);
        sequence.waiting.push(pack(Piece::Seal(raw::Seal { digest, applyable })));
        sequence.change(Some(Description::PlanApplyable(applyable)))
    }

    fn encode(&self, item: &PlanItem) -> Result<(Option<Piece>, Option<Description>), PathError> {
        let (piece, description) = match item {
            PlanItem::Header(header) => {
                (Piece::Header(raw::Header { mode: header.mode.number(), timestamp: text(&header.timestamp) }), None)
            }
            PlanItem::Variable(variable) => {
                let before = variable.before.as_ref();
                let after = variable.after.as_ref();
                let stored = root_value(&variable.name, variable.action, before, after)?;
                let description = Description::InputVariablePlanned(wire::InputVariable {
                    name: text(&variable.name),
                    actions: describe::actions(variable.action),
                    values: descriptions::root_values(before, after)?,
                    required_during_apply: variable.required_on_apply,
                });
                let stored = raw::RootValue { required_on_apply: variable.required_on_apply, ..stored };
                (Piece::Variable(stored), Some(description))
            }
            PlanItem::Output(output) => {
                let before = output.before.as_ref();
                let after = output.after.as_ref();
                let description = Description::OutputValuePlanned(wire::OutputValue {
                    name: text(&output.name),
                    actions: describe::actions(output.action),
                    values: descriptions::root_values(before, after)?,
                });
                (Piece::Output(root_value(&output.name, output.action, before, after)?), Some(description))
            }
            PlanItem::Component(planned) => (component(planned)?, Some(descriptions::component(planned)?)),
            PlanItem::Object(object) => return self.object(object),
            PlanItem::Action(action) => self.action(action)?,
            PlanItem::UnknownComponent(addr) => (Piece::UnknownComponent(text(addr)), None),
            PlanItem::UnknownStack(call) => {
                (Piece::UnknownStack(raw::StackCall { parent: text(&call.stack), name: text(&call.name) }), None)
            }
            PlanItem::DroppedComponent(addr) => (Piece::DroppedComponent(text(addr)), None),
            PlanItem::Targeting(Targeting { targets, excludes }) => {
                let stored = raw::Targeting {
                    has_targets: targets.is_some(),
                    targets: targets.iter().flatten().map(text).collect(),
                    excludes: excludes.iter().map(text).collect(),
                };
                (Piece::Targeting(stored), None)
            }
            PlanItem::Relocation(change) => {
                let (key, value) = crate::encoding::state::raw_change(change.clone())?;
                let value = value.map(|value| prost::Message::encode_to_vec(&value).into());
                (Piece::Relocation(raw::Relocation { key: text(&key), value }), None)
            }
            PlanItem::SharedObject(object) => {
                let component = text(&object.component);
                let addr = text(&object.addr);
                (
                    Piece::SharedObject(raw::SharedObject { component, addr, other_owner: text(&object.other_owner) }),
                    None,
                )
            }
        };
        Ok((Some(piece), description))
    }

    fn object(&self, object: &PlannedObject) -> Result<(Option<Piece>, Option<Description>), PathError> {
        // Most objects of most plans are unchanged, and then at most one encoding serves three values.
        let mut encodings = Encodings::default();
        let mut describe = |value, ty| encodings.of(&shortened(value, self.long_texts.as_deref()), ty);
        let (prior, ty) = (object.prior.as_ref(), &object.ty);
        let drifted_from = object.drifted_from.as_ref().filter(|_| self.is_extended);
        let drifted_from = drifted_from.map(|value| describe(value, ty)).transpose()?;
        let description = match &object.change {
            _ if object.is_unchanged => None,
            Some(change) => {
                let before = describe(&change.before, ty)?;
                Some(descriptions::object(object, &before, &describe(&change.after, ty)?, drifted_from)?)
            }
            None if drifted_from.is_some() || (self.is_extended && object.previous_address().is_some()) => {
                let now = prior.map_or_else(|| Encoded::dynamic(&Value::NULL), |it| describe(&it.value, &it.ty))?;
                Some(descriptions::object(object, &now, &now, drifted_from)?)
            }
            None => None,
        };
        let mut encode = |value, ty| encodings.of(value, ty);
        if self.raw == RawPlan::Unneeded {
            return Ok((None, description));
        }
        let type_name = &object.addr.instance.resource.type_name;
        let as_stored = self.as_stored(object);
        let mut stored = raw::Object {
            component: text(&object.component),
            addr: text(&object.addr),
            provider: object.provider.as_str().to_owned(),
            r#type: self.type_number(type_name, ty),
            stored: object.stored,
            stores_drift: object.stores_drift,
            moved_from: object.moved_from.as_ref().map(text),
            origin: object.origin.as_ref().map(|origin| origin.pattern().to_string()),
            left_out: object.is_left_out,
            as_stored,
            prior: None,
            change: None,
        };
        if let Some(prior) = prior.filter(|_| as_stored.is_none()) {
            stored.prior = Some(self.prior(type_name, prior, &encode(&prior.value, &prior.ty)?)?);
        }
        if let Some(change) = &object.change {
            let is_prior = prior.is_some_and(|prior| prior.ty == *ty && prior.value == change.before);
            stored.change = Some(raw::object::Change {
                before: if is_prior { None } else { Some(encode(&change.before, ty)?.typed()) },
                after: if change.after == change.before { None } else { Some(encode(&change.after, ty)?.typed()) },
                ..change_without_values(change)
            });
        }
        Ok((Some(Piece::Object(stored)), description))
    }

    /// Present if storing the prior object would change nothing.
    fn as_stored(&self, object: &PlannedObject) -> Option<raw::object::AsStored> {
        let is_in_place = self.raw == RawPlan::BesideState && object.previous_address().is_none();
        let prior = object.prior.as_ref().filter(|_| is_in_place)?;
        let stored = self.prior.components.get(&object.component)?.objects.get(&object.addr)?;
        let number = |ty| self.type_number(&object.addr.instance.resource.type_name, ty);
        (to_stored(prior).ok()? == *stored).then(|| raw::object::AsStored {
            r#type: number(&prior.ty),
            identity_type: prior.identity.as_ref().map(|it| number(it.value.ty())),
        })
    }

    fn prior(&self, type_name: &Arc<str>, prior: &Object, value: &Encoded) -> Result<raw::object::Prior, PathError> {
        let identity = prior.identity.as_ref().map(|identity| {
            let value = Encoded::dynamic(&identity.value)?.stored();
            Ok::<_, PathError>(raw::object::Identity { value: Some(value), version: identity.version })
        });
        Ok(raw::object::Prior {
            value: Some(value.typed()),
            r#type: self.type_number(type_name, &prior.ty),
            identity: identity.transpose()?,
            provider_config: text(&prior.meta.provider),
            schema_version: prior.meta.schema_version,
            tainted: prior.meta.tainted,
            prevent_destroy: prior.meta.prevent_destroy,
            create_before_destroy: prior.meta.create_before_destroy,
            dependencies: self.dependencies_number(&prior.meta.dependencies),
            private: prior.meta.private.clone(),
        })
    }

    fn action(&self, action: &PlannedAction) -> Result<(Piece, Option<Description>), PathError> {
        let config = Encoded::new(&action.config, &action.ty)?;
        let stored = raw::Invocation {
            component: text(&action.component),
            addr: text(&action.addr),
            provider: text(&action.provider),
            trigger_resource: text(&action.trigger.resource),
            trigger_deposed: action.trigger.deposed.map(|key| key.0),
            trigger_event: action.trigger.event.number(),
            trigger_block_index: action.trigger.block_index as u64,
            trigger_list_index: action.trigger.list_index as u64,
            r#type: self.type_number(&action.addr.action.type_name, &action.ty),
            config: Some(config.typed()),
            deferred: action.deferred.map(Numbered::number),
        };
        Ok((Piece::Invocation(stored), Some(descriptions::action(action, &config))))
    }

    fn type_number(&self, name: &Arc<str>, ty: &Type) -> u32 {
        let mut sequence = self.sequence.lock();
        if let Some((_, number)) = sequence.types.get(name).into_iter().flatten().find(|(known, _)| known == ty) {
            return *number;
        }
        let number = sequence.type_count;
        sequence.type_count += 1;
        sequence.types.entry(name.clone()).or_default().push((ty.clone(), number));
        sequence.append(pack(Piece::Type(json::encode_type(ty).into())));
        number
    }

    fn dependencies_number(&self, dependencies: &Dependencies) -> u32 {
        let mut sequence = self.sequence.lock();
        let mut seen = std::collections::HashSet::new();
        let is_new =
            |set: &Dependencies| !sequence.dependencies.contains_key(&set.digest()) && seen.insert(set.digest());
        for set in Dependencies::each_part([dependencies], is_new) {
            let parts = set.parts().iter().map(|part| sequence.dependencies[&part.digest()]).collect();
            let number = sequence.dependencies.len() as u32;
            sequence.dependencies.insert(set.digest(), number);
            let resources = set.own().iter().map(text).collect();
            sequence.append(pack(Piece::Dependencies(raw::Dependencies { resources, parts })));
        }
        sequence.dependencies[&dependencies.digest()]
    }
}

fn change_without_values(change: &Change) -> raw::object::Change {
    use raw::object::change::Import as Stored;

    raw::object::Change {
        action: change.action.number(),
        before: None,
        after: None,
        reason: change.reason.map(Numbered::number),
        replace_paths: values::store_paths(&change.replace_paths),
        import: change.import.as_ref().map(|import| match import {
            Import::Id(id) => Stored::Id(text(id)),
            Import::Identity => Stored::Identity(true),
            Import::Unknown => Stored::Unknown(true),
        }),
        deferred: change.deferred.map(Numbered::number),
        private: change.private.clone(),
    }
}

fn root_value(
    name: &str,
    action: Action,
    before: Option<&Value>,
    after: Option<&Value>,
) -> Result<raw::RootValue, PathError> {
    let store = |value: Option<&Value>| value.map(|value| Encoded::dynamic(value).map(|it| it.stored())).transpose();
    Ok(raw::RootValue {
        name: name.to_owned(),
        action: action.number(),
        before: store(before)?,
        after: store(after)?,
        required_on_apply: false,
    })
}

fn component(component: &PlannedComponent) -> Result<Piece, PathError> {
    let settled_notes = component.resolved_operations.iter().map(|pending| raw::component::SettledNote {
        object: text(&pending.object),
        id: pending.id,
        operation: pending.operation.number(),
    });
    Ok(Piece::Component(raw::Component {
        addr: text(&component.addr),
        action: component.action.number(),
        complete: component.complete,
        partial: component.is_partial,
        outputs: values::encode_all(&component.outputs, Encoded::stored)?,
        inputs: values::encode_all(&component.inputs, Encoded::stored)?,
        requires: component.requires.iter().map(text).collect(),
        prior: component.prior.as_ref().map(store_record).transpose()?,
        settled_notes: settled_notes.collect(),
    }))
}
