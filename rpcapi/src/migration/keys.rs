//! Carries the keys that the left side of a rule leaves open to its right side.

use stackwire_addrs::{InstanceKey, PartName, Pattern};
use stackwire_config::Repetition;
use stackwire_config::stack::Stack;

use super::stack_at;

/// `to` with the keys that `found` has where `from` leaves them open. The last `paired` parts of `from` and `to` stand
/// for each other. A key that finds no place is dropped, so its instances get one address, which is an error.
pub(super) fn carry_keys(from: &Pattern, found: &Pattern, to: Pattern, paired: usize, root: Option<&Stack>) -> Pattern {
    let repeats = |at: usize| to.0[at].key == InstanceKey::Wildcard || root.is_some_and(|it| is_repeated(it, &to, at));
    let pairs = (0..from.len()).rev().zip((0..to.len()).rev()).take(paired);
    let mut carrier = Carrier {
        keys: from.0.iter().zip(&found.0).map(|(part, found)| part.has_any_key().then_some(&found.key)).collect(),
        is_open: to.0.iter().map(|part| part.has_any_key()).collect(),
        placed: to.clone(),
    };

    let (left, right) = (wildcards(from), wildcards(&to));
    if left.len() == right.len() {
        carrier.carry(left.into_iter().zip(right));
    }
    carrier.carry(pairs.clone().filter(|(_, at)| repeats(*at)));
    let left: Vec<_> = (0..from.len()).filter(|at| carrier.key(*at).is_some()).collect();
    let right: Vec<_> = (0..to.len()).filter(|at| carrier.is_open[*at] && repeats(*at)).collect();
    carrier.carry(left.into_iter().zip(right));
    // Also where the block takes no key, so that the user is told.
    carrier.carry(pairs);
    carrier.placed
}

struct Carrier<'a> {
    /// For each part of the left side, its key if that is still to be carried.
    keys: Vec<Option<&'a InstanceKey>>,
    is_open: Vec<bool>,
    placed: Pattern,
}

impl<'a> Carrier<'a> {
    fn key(&self, at: usize) -> Option<&'a InstanceKey> {
        self.keys[at].filter(|key| **key != InstanceKey::None)
    }

    fn carry(&mut self, pairs: impl Iterator<Item = (usize, usize)>) {
        for (from, to) in pairs {
            if let Some(key) = self.key(from).filter(|_| self.is_open[to]) {
                self.placed.0[to].key = key.clone();
                (self.keys[from], self.is_open[to]) = (None, false);
            }
        }
    }
}

fn wildcards(pattern: &Pattern) -> Vec<usize> {
    (0..pattern.len()).filter(|at| pattern.0[*at].key == InstanceKey::Wildcard).collect()
}

/// Whether the block of one part of an address has `count` or `for_each`.
fn is_repeated(root: &Stack, address: &Pattern, at: usize) -> bool {
    let block = Pattern(address.0[..=at].to_vec());
    let component = || stack_at(root, &block.stack())?.components.get(&block.component()?.component.name);
    let repeats = |repetition: &Repetition| !matches!(repetition, Repetition::Single);
    let look = || match &address.0[at].name {
        PartName::Stack(name) => {
            Some(stack_at(root, &block.stack().truncated(at))?.calls.get(name)?.for_each.is_some())
        }
        PartName::Component(_) => Some(component()?.for_each.is_some()),
        PartName::Module(_) => {
            let (_, call) = component()?.module.tree.node(&block.module().path())?.parent.as_ref()?;
            Some(repeats(&call.repetition))
        }
        PartName::Resource(_) => {
            Some(repeats(&component()?.module.tree.resource(&block.instance()?.config())?.repetition))
        }
    };
    look().unwrap_or(false)
}
