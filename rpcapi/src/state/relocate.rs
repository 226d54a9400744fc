//! `state mv`: gives entries other addresses, in their own state or in another deployment's.

use bytes::Bytes;
use prost::Message;
use stackwire_addrs::Move;
use stackwire_engine::{State, StateChange, Taken, link_components};
use stackwire_proto::v1::{self, state_change::Action};

use super::selector::{Selector, subject_of};
use super::{Error, Patch, StoredOutputs, decode};
use crate::encoding::{RawState, raw_change};

type Entries = [(String, Bytes)];

/// The patch to `source`, which lists the moves, and the one to `target`. Without a target the entries stay in `source`.
pub fn relocate(source: &Entries, from: &str, to: &str, target: Option<&Entries>) -> Result<(Patch, Patch), Error> {
    let (from, to): (Selector, Selector) = (from.parse()?, to.parse()?);
    let invalid = |problem| Error::InvalidMove { from: from.pattern.to_string(), to: to.pattern.to_string(), problem };
    if from.deposed.is_some() || to.deposed.is_some() {
        return Err(invalid("a deposed object moves only with its instance"));
    }
    let pair = Move::new(from.pattern.clone(), to.pattern.clone()).map_err(invalid)?;
    let outputs = (StoredOutputs::read(source)?, target.map(StoredOutputs::read).transpose()?);
    let source = decode(source)?;
    let mut state = State::clone(&source.state);
    let mut taken = Taken::from(&mut state, |thing| pair.apply(thing))?;
    if taken.is_empty() {
        return Err(from.nothing_found());
    }
    let mut removals = std::mem::take(&mut taken.removals);
    let mut own = Patch::default();
    for change in &removals {
        let (key, _) = raw_change(change.clone()).map_err(Error::Encoding)?;
        let destination = Selector::address_of(&key).and_then(|(it, _)| pair.apply(&it).ok().flatten());
        let destination = destination.map(|it| it.to_string()).unwrap_or_default();
        own.changes.push(v1::StateChange { action: Action::Move.into(), subject: subject_of(&key), destination });
    }
    let target = target.map(decode).transpose()?;
    if let Some(target) = &target {
        state = State::clone(&target.state);
    } else if from.pattern == to.pattern {
        return Err(Error::AddressTaken(to.pattern.to_string()));
    }
    let (written, origins) =
        taken.put(&mut state).map_err(|collision| Error::AddressTaken(collision.to.to_string()))?;
    let mut other = Patch::default();
    match &target {
        Some(target) => write(&mut other, target, written)?,
        None => {
            removals.extend(written);
            link_components(&mut state, &origins, &mut removals);
        }
    }
    write(&mut own, &source, removals)?;
    // The secrets that no mark hides may be in what moves.
    if let Some(before) = outputs.1 {
        let mut after = before.clone();
        after.hidden.extend(outputs.0.hidden);
        other.writes.extend(after.changes_since(&before)?);
    }
    Ok((own, other))
}

fn write(patch: &mut Patch, state: &RawState, changes: Vec<StateChange>) -> Result<(), Error> {
    let raw = state.writer().write(changes).map_err(Error::Encoding)?.raw;
    patch.writes.extend(raw.into_iter().map(|it| (it.key, it.value.map(|value| value.encode_to_vec().into()))));
    Ok(())
}
