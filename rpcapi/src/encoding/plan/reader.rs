//! Decodes a raw plan piece by piece, and hands it over only when its seal has been checked.

use std::str::FromStr;

use crate::encoding::names::Names;
use crate::encoding::{Entry, Key};
use prost_types::Any;
use stackwire_addrs::{ComponentInstanceAddr, ConfigResource, DeposedKey, ObjectAddr, ParseError, StackCallAddr};
use stackwire_engine::{
    Change, Dependencies, Identity, Object, ObjectMeta, Origin, PendingOperation, Plan, PlanHeader, PlanItem,
    PlannedAction, PlannedComponent, PlannedObject, PlannedOutput, PlannedVariable, SharedObject, StateChange,
    Targeting,
};
use stackwire_hcl::codec::json;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Marks;
use stackwire_hooks::Operation;
use stackwire_hooks::{ActionTrigger, Import};

use super::{FORMAT_VERSION, PlanError, Provenance, SavedPlan, Sealer};
use crate::encoding::raw::plan_piece::Piece;
use crate::encoding::raw::{self, Numbered, Packed};
use crate::encoding::state::read_record;
use crate::encoding::{Malformed, RawState, StateWriter, values};

#[derive(Default)]
pub struct PlanReader {
    sealer: Sealer,
    opening: Option<raw::Opening>,
    /// Set by the seal.
    is_applyable: Option<bool>,
    types: Vec<Type>,
    dependencies: Vec<Dependencies>,
    names: Names,
    /// The state that the plan was made from, if it is kept in a store.
    state: Option<RawState>,
    plan: Plan,
}

impl PlanReader {
    pub fn read_all(pieces: impl IntoIterator<Item = Any>) -> Result<SavedPlan, PlanError> {
        Self::default().read(pieces)
    }

    /// For a plan that is applied to a store.
    pub fn read_beside(pieces: impl IntoIterator<Item = Any>, state: RawState) -> Result<SavedPlan, PlanError> {
        Self { state: Some(state), ..Self::default() }.read(pieces)
    }

    fn read(mut self, pieces: impl IntoIterator<Item = Any>) -> Result<SavedPlan, PlanError> {
        pieces.into_iter().try_for_each(|piece| self.add(piece))?;
        self.finish()
    }

    /// Takes the pieces in the order in which they were streamed.
    pub fn add(&mut self, piece: Any) -> Result<(), PlanError> {
        if raw::type_name(&piece.type_url).starts_with("tfstackdata1.") {
            return Err(PlanError::FromTerraform);
        }
        if self.is_applyable.is_some() {
            return Err(Malformed::new("it goes on after its end").into());
        }
        let before = Sealer(self.sealer.0.clone());
        self.sealer.add(&piece.value);
        match (required(raw::PlanPiece::unpack(piece)?.piece)?, &self.opening) {
            (Piece::Opening(opening), None) if opening.format_version != FORMAT_VERSION => {
                return Err(PlanError::Version(opening.format_version));
            }
            (Piece::Opening(opening), None) => self.opening = Some(opening),
            (_, None) => return Err(Malformed::new("its beginning is missing").into()),
            (Piece::Seal(seal), _) if seal.digest == before.digest(seal.applyable) => {
                self.is_applyable = Some(seal.applyable);
            }
            (piece, _) => self.add_content(piece)?,
        }
        Ok(())
    }

    pub fn finish(self) -> Result<SavedPlan, PlanError> {
        let (Some(opening), Some(is_applyable)) = (self.opening, self.is_applyable) else {
            return Err(PlanError::Incomplete);
        };
        Ok(SavedPlan {
            plan: self.plan,
            provenance: Provenance { config_digest: opening.config_digest, providers: opening.providers },
            is_applyable,
            state: StateWriter {
                discarded_keys: opening.discarded_keys,
                key_spellings: opening.key_spellings,
                sets: self.state.map(|state| state.sets.into()),
                long_texts: None,
            },
        })
    }

    fn add_content(&mut self, piece: Piece) -> Result<(), Malformed> {
        let read_value = |value: &Option<_>| value.as_ref().map(values::read_stored).transpose();
        let item = match piece {
            Piece::Opening(_) | Piece::Seal(_) => {
                return Err(Malformed::new("pieces of it are missing, repeated, out of order or altered"));
            }
            Piece::Type(json) => {
                self.types.push(json::decode_type(&json)?);
                return Ok(());
            }
            Piece::Dependencies(list) => {
                let parts: Vec<_> =
                    list.parts.iter().map(|it| shared(&self.dependencies, *it)).collect::<Result<_, _>>()?;
                let own: Vec<ConfigResource> = parse_all(&list.resources)?;
                self.dependencies.push(Dependencies::union(own, &parts));
                return Ok(());
            }
            Piece::Header(header) => PlanItem::Header(PlanHeader {
                mode: Numbered::from_number(header.mode)?,
                timestamp: header.timestamp.into(),
            }),
            Piece::Variable(variable) => PlanItem::Variable(PlannedVariable {
                action: Numbered::from_number(variable.action)?,
                before: read_value(&variable.before)?,
                after: read_value(&variable.after)?,
                required_on_apply: variable.required_on_apply,
                name: variable.name.into(),
            }),
            Piece::Output(output) => PlanItem::Output(PlannedOutput {
                action: Numbered::from_number(output.action)?,
                before: read_value(&output.before)?,
                after: read_value(&output.after)?,
                name: output.name.into(),
            }),
            Piece::Component(stored) => PlanItem::Component(component(stored)?),
            Piece::Object(stored) => {
                let mut object = self.object(stored)?;
                self.names.share(&mut object.addr, &mut object.provider);
                PlanItem::Object(object)
            }
            Piece::Invocation(stored) => PlanItem::Action(self.action(stored)?),
            Piece::UnknownComponent(addr) => PlanItem::UnknownComponent(addr.parse()?),
            Piece::UnknownStack(stack) => {
                PlanItem::UnknownStack(StackCallAddr { stack: stack.parent.parse()?, name: stack.name.into() })
            }
            Piece::DroppedComponent(addr) => PlanItem::DroppedComponent(addr.parse()?),
            Piece::Targeting(stored) => PlanItem::Targeting(Targeting {
                targets: if stored.has_targets { Some(parse_all(&stored.targets)?) } else { None },
                excludes: parse_all(&stored.excludes)?,
            }),
            Piece::Relocation(stored) => PlanItem::Relocation(relocation(stored)?),
            Piece::SharedObject(object) => PlanItem::SharedObject(SharedObject {
                component: object.component.parse()?,
                addr: object.addr.parse()?,
                other_owner: object.other_owner.into(),
            }),
        };
        self.plan.add(item);
        Ok(())
    }

    fn object(&self, stored: raw::Object) -> Result<PlannedObject, Malformed> {
        let ty = shared(&self.types, stored.r#type)?;
        let (component, addr) = (stored.component.parse()?, stored.addr.parse()?);
        let prior = match stored.as_stored {
            Some(types) => Some(self.stored_prior(&component, &addr, types)?),
            None => stored.prior.map(|prior| self.prior(prior)).transpose()?,
        };
        Ok(PlannedObject {
            component,
            addr,
            is_unchanged: false,
            is_as_stored: stored.as_stored.is_some(),
            provider: stored.provider.parse()?,
            stored: stored.stored,
            moved_from: stored.moved_from.map(|addr| addr.parse()).transpose()?,
            origin: stored.origin.as_deref().map(origin).transpose()?,
            is_left_out: stored.left_out,
            change: stored.change.map(|stored| change(stored, &ty, prior.as_ref())).transpose()?,
            drifted_from: None,
            stores_drift: stored.stores_drift,
            prior,
            ty,
        })
    }

    fn stored_prior(
        &self,
        component: &ComponentInstanceAddr,
        addr: &ObjectAddr,
        types: raw::object::AsStored,
    ) -> Result<Object, Malformed> {
        let stored = self.state.as_ref().and_then(|it| it.state.components.get(component)?.objects.get(addr));
        let stored = stored.ok_or_else(|| Malformed::new(format!("it needs {component}.{addr} from the state")))?;
        let ty = shared(&self.types, types.r#type)?;
        let identity = stored.identity.as_ref().zip(types.identity_type).map(|(it, ty)| {
            Ok::<_, Malformed>(Identity {
                value: json::decode(&it.json, &shared(&self.types, ty)?)?,
                version: it.version,
            })
        });
        let value = json::decode(&stored.json, &ty)?.mark_paths(&stored.sensitive_paths, Marks::SENSITIVE);
        Ok(Object { value, ty, identity: identity.transpose()?, meta: stored.meta.clone() })
    }

    fn prior(&self, stored: raw::object::Prior) -> Result<Object, Malformed> {
        let ty = shared(&self.types, stored.r#type)?;
        let identity = stored.identity.map(|identity| {
            Ok::<_, Malformed>(Identity {
                value: values::read_stored(&required(identity.value)?)?,
                version: identity.version,
            })
        });
        Ok(Object {
            value: values::read_typed(&required(stored.value)?, &ty)?,
            ty,
            identity: identity.transpose()?,
            meta: ObjectMeta {
                provider: stored.provider_config.parse()?,
                schema_version: stored.schema_version,
                tainted: stored.tainted,
                prevent_destroy: stored.prevent_destroy,
                create_before_destroy: stored.create_before_destroy,
                dependencies: shared(&self.dependencies, stored.dependencies)?,
                private: stored.private,
            },
        })
    }

    fn action(&self, stored: raw::Invocation) -> Result<PlannedAction, Malformed> {
        let ty = shared(&self.types, stored.r#type)?;
        Ok(PlannedAction {
            component: stored.component.parse()?,
            addr: stored.addr.parse()?,
            provider: stored.provider.parse()?,
            trigger: ActionTrigger {
                resource: stored.trigger_resource.parse()?,
                deposed: stored.trigger_deposed.map(DeposedKey),
                event: Numbered::from_number(stored.trigger_event)?,
                block_index: stored.trigger_block_index as usize,
                list_index: stored.trigger_list_index as usize,
            },
            config: values::read_typed(&required(stored.config)?, &ty)?,
            deferred: stored.deferred.map(Numbered::from_number).transpose()?,
            ty,
        })
    }
}

fn change(stored: raw::object::Change, ty: &Type, prior: Option<&Object>) -> Result<Change, Malformed> {
    use raw::object::change::Import as Stored;

    let before = match &stored.before {
        Some(value) => values::read_typed(value, ty)?,
        None => required(prior)?.value.clone(),
    };
    Ok(Change {
        action: Numbered::from_number(stored.action)?,
        after: stored.after.map_or_else(|| Ok(before.clone()), |value| values::read_typed(&value, ty))?,
        before,
        reason: stored.reason.map(Numbered::from_number).transpose()?,
        replace_paths: values::read_paths(&stored.replace_paths),
        import: stored.import.map(|import| match import {
            Stored::Id(id) => Import::Id(id.into()),
            Stored::Identity(_) => Import::Identity,
            Stored::Unknown(_) => Import::Unknown,
        }),
        deferred: stored.deferred.map(Numbered::from_number).transpose()?,
        private: stored.private,
    })
}

fn component(stored: raw::Component) -> Result<PlannedComponent, Malformed> {
    let settled_notes = stored.settled_notes.iter().map(|pending| {
        Ok(PendingOperation {
            object: pending.object.parse()?,
            id: pending.id,
            operation: Numbered::from_number(pending.operation)?,
        })
    });
    Ok(PlannedComponent {
        addr: stored.addr.parse()?,
        action: Numbered::from_number(stored.action)?,
        complete: stored.complete,
        is_partial: stored.partial,
        outputs: values::read_all(&stored.outputs)?,
        inputs: values::read_all(&stored.inputs)?,
        requires: parse_all(&stored.requires)?,
        prior: stored.prior.as_ref().map(read_record).transpose()?,
        resolved_operations: settled_notes.collect::<Result<_, Malformed>>()?,
    })
}

fn origin(address: &str) -> Result<Box<Origin>, Malformed> {
    let (component, object) = ComponentInstanceAddr::parse_with_object(address)?;
    Ok(Box::new(Origin { component, instance: object.instance }))
}

fn relocation(stored: raw::Relocation) -> Result<StateChange, Malformed> {
    let damaged = || Malformed::new("a move in it is damaged");
    let key: Key = stored.key.parse().map_err(|_| damaged())?;
    let read = |bytes| Entry::read(&key, <Any as prost::Message>::decode(bytes).ok()?).ok();
    let entry = stored.value.map(|bytes| read(bytes).ok_or_else(damaged)).transpose()?;
    Ok(match (key, entry) {
        (Key::Object { component, addr }, Some(Entry::Object(object))) => {
            StateChange::Stored { component, addr, object }
        }
        (Key::Object { component, addr }, None) => StateChange::MovedAway { component, addr },
        (Key::Component(addr), Some(Entry::Component(record))) => StateChange::Component { addr, record: Some(record) },
        (Key::Component(addr), None) => StateChange::Component { addr, record: None },
        (Key::PendingOperation { component, addr: object, id }, Some(Entry::PendingOperation(operation))) => {
            StateChange::OperationStarted { component, pending: PendingOperation { object, id, operation } }
        }
        // Its key alone tells it apart.
        (Key::PendingOperation { component, addr: object, id }, None) => StateChange::OperationCleared {
            component,
            pending: PendingOperation { object, id, operation: Operation::Create },
        },
        _ => return Err(damaged()),
    })
}

fn parse_all<A: FromStr<Err = ParseError>, C: FromIterator<A>>(addrs: &[String]) -> Result<C, ParseError> {
    addrs.iter().map(|addr| addr.parse()).collect()
}

fn required<T>(part: Option<T>) -> Result<T, Malformed> {
    part.ok_or_else(|| Malformed::new("a part of a piece is missing"))
}

fn shared<T: Clone>(table: &[T], number: u32) -> Result<T, Malformed> {
    table.get(number as usize).cloned().ok_or_else(|| Malformed::new("a piece that others refer to is missing"))
}
