//! The resource blocks that an object depends on, directly or not.
//!
//! A large set is made of other sets, as the module's graph is. So N blocks that each depend on N others take N entries
//! and not their square, in memory, in a plan and in a store.
//!
//! Invariant: nothing here recurses, so a long chain cannot overflow the stack.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};
use stackwire_addrs::ConfigResource;

/// Up to this many blocks are just listed.
const LONGEST_PLAIN_LIST: usize = 64;

/// Names a set by how it is made. Equal sets that are made in other ways have other digests.
pub type DependenciesDigest = [u8; 16];

/// Cloning is O(1).
#[derive(Clone, Default)]
pub struct Dependencies(Option<Arc<Node>>);

struct Node {
    /// Sorted.
    own: Arc<[ConfigResource]>,
    /// Sorted by digest. Each is large.
    parts: Vec<Dependencies>,
    digest: OnceLock<DependenciesDigest>,
    len: OnceLock<usize>,
}

impl Drop for Node {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.parts);
        while let Some(part) = pending.pop() {
            part.0.and_then(Arc::into_inner).iter_mut().for_each(|node| pending.append(&mut node.parts));
        }
    }
}

impl Dependencies {
    /// The blocks of `own`, and all that are in `parts`.
    pub fn union<'a>(own: impl IntoIterator<Item = ConfigResource>, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut own = Vec::from_iter(own);
        let mut parts: Vec<_> = parts.into_iter().filter(|it| !it.is_empty()).collect();
        parts.sort_by_key(|it| it.address());
        parts.dedup_by_key(|it| it.address());
        if let ([], [only]) = (&own[..], &parts[..]) {
            return (*only).clone();
        }
        own.extend(parts.extract_if(.., |it| !it.is_large()).flat_map(|it| it.own().iter().cloned()));
        own.sort();
        own.dedup();
        let parts = BTreeMap::from_iter(parts.into_iter().map(|it| (it.digest(), it)));
        let is_empty = own.is_empty() && parts.is_empty();
        let node = || Node {
            own: own.into(),
            parts: parts.into_values().cloned().collect(),
            digest: OnceLock::new(),
            len: OnceLock::new(),
        };
        Dependencies((!is_empty).then(node).map(Arc::new))
    }

    /// Itself, if the other is equal or has been merged into it before.
    pub(crate) fn merged(&self, other: &Self) -> Self {
        let has_other = match other.is_large() {
            true => self.parts().iter().any(|part| part.digest() == other.digest()),
            false => other.own().iter().all(|block| self.own().binary_search(block).is_ok()),
        };
        if has_other || self == other { self.clone() } else { Self::union([], [self, other]) }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it is worth storing once for all that have it.
    pub fn is_large(&self) -> bool {
        !self.parts().is_empty() || self.own().len() > LONGEST_PLAIN_LIST
    }

    pub fn own(&self) -> &[ConfigResource] {
        self.0.as_ref().map_or(&[], |node| &node.own)
    }

    pub fn parts(&self) -> &[Dependencies] {
        self.0.as_ref().map_or(&[], |node| &node.parts)
    }

    fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |node| *node.len.get_or_init(|| self.list().len()))
    }

    fn address(&self) -> usize {
        self.0.as_ref().map_or(0, |node| Arc::as_ptr(node).addr())
    }

    /// A stored format. Those of the parts are known already, since they were sorted by them.
    pub fn digest(&self) -> DependenciesDigest {
        let compute = || {
            let mut hash = Sha256::new();
            self.own().iter().for_each(|block| hash.update(format!("{block}\n")));
            self.parts().iter().for_each(|part| hash.update([&[0][..], &part.digest()].concat()));
            hash.finalize().first_chunk().copied().unwrap_or_default()
        };
        self.0.as_ref().map_or_else(Default::default, |node| *node.digest.get_or_init(compute))
    }

    /// These sets and their parts at any depth, each after its own parts. `is_new` is asked before one is entered.
    pub fn each_part<'a>(
        sets: impl IntoIterator<Item = &'a Self>,
        mut is_new: impl FnMut(&Self) -> bool,
    ) -> Vec<&'a Self> {
        let mut order = Vec::new();
        let mut pending: Vec<_> = sets.into_iter().map(|set| (set, false)).collect();
        while let Some((set, is_entered)) = pending.pop() {
            if is_entered {
                order.push(set);
            } else if is_new(set) {
                pending.push((set, true));
                pending.extend(set.parts().iter().map(|part| (part, false)));
            }
        }
        order
    }

    /// Combines a set's own blocks with the results for its parts. With the same `known`, each part is visited once.
    pub(crate) fn fold<T: Clone>(
        &self,
        known: &mut HashMap<DependenciesDigest, T>,
        mut combine: impl FnMut(&[ConfigResource], Vec<T>) -> T,
    ) -> T {
        let mut entered = HashSet::new();
        for set in Self::each_part([self], |set| !known.contains_key(&set.digest()) && entered.insert(set.digest())) {
            let of_parts = set.parts().iter().map(|part| known[&part.digest()].clone()).collect();
            known.insert(set.digest(), combine(set.own(), of_parts));
        }
        known[&self.digest()].clone()
    }

    /// With the new names of its blocks beside the old, unless it has none of those. `known` is as for [`Self::fold`].
    pub(crate) fn with_renamed(
        &self,
        renamed: &BTreeMap<ConfigResource, BTreeSet<ConfigResource>>,
        known: &mut HashMap<DependenciesDigest, Self>,
    ) -> Option<Self> {
        let new_names = |own: &[ConfigResource], parts: Vec<Self>| {
            Self::union(own.iter().filter_map(|old| renamed.get(old)).flatten().cloned(), &parts)
        };
        let added = self.fold(known, new_names);
        if added.is_empty() { None } else { Some(Self::union([], [self, &added])) }
    }

    /// Every block in any of these sets, some more than once.
    pub(crate) fn blocks_in<'a>(sets: impl IntoIterator<Item = &'a Self>) -> impl Iterator<Item = &'a ConfigResource> {
        let mut seen = HashSet::new();
        Self::each_part(sets, |set| seen.insert(set.address())).into_iter().flat_map(Self::own)
    }

    /// Sorted. For a large set this takes time in proportion to its size.
    pub fn list(&self) -> Arc<[ConfigResource]> {
        match &self.0 {
            Some(node) if node.parts.is_empty() => node.own.clone(),
            _ => {
                let mut blocks: Vec<_> = Self::blocks_in([self]).collect();
                blocks.sort();
                blocks.dedup();
                blocks.into_iter().cloned().collect()
            }
        }
    }
}

impl FromIterator<ConfigResource> for Dependencies {
    fn from_iter<I: IntoIterator<Item = ConfigResource>>(blocks: I) -> Self {
        Self::union(blocks, [])
    }
}

/// Two sets that both have parts are equal only if they are made alike, since listing each of N would take N² steps.
/// An object whose set is equal but made otherwise is only stored again.
impl PartialEq for Dependencies {
    fn eq(&self, other: &Self) -> bool {
        match (self.parts().is_empty(), other.parts().is_empty()) {
            _ if self.address() == other.address() => true,
            _ if self.is_large() != other.is_large() => false,
            (true, true) if !self.is_large() => self.own() == other.own(),
            (true, true) | (false, false) => self.digest() == other.digest(),
            _ => self.len() == other.len() && self.list() == other.list(),
        }
    }
}

impl fmt::Debug for Dependencies {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.list().fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_chain_is_shared_and_equals_its_plain_list() {
        let blocks: Vec<ConfigResource> = (0..50_000).map(|it| format!("t.r{it:05}").parse().unwrap()).collect();
        let chain = blocks.iter().fold(Dependencies::default(), |all, it| Dependencies::union([it.clone()], [&all]));
        assert_eq!((chain.own().len(), chain.parts().len()), (1, 1));
        assert_eq!(*chain.list(), blocks);
        assert_eq!(chain, blocks.iter().cloned().collect());
        assert_ne!(chain, chain.parts()[0]);

        for other in [&chain.parts()[0], &Dependencies::from_iter([blocks[0].clone()])] {
            let merged = Dependencies::union(["t.other".parse().unwrap()], [&chain]).merged(other);
            assert_eq!(merged.merged(other).digest(), merged.digest());
        }
    }

    #[test]
    fn new_names_reach_each_set_that_has_the_old() {
        let block = |name: &str| name.parse::<ConfigResource>().unwrap();
        let renamed = BTreeMap::from([(block("t.r100"), BTreeSet::from([block("t.new")]))]);
        let (mut chain, mut known) = (Dependencies::default(), HashMap::new());
        for index in 0..200 {
            chain = Dependencies::union([block(&format!("t.r{index:03}"))], [&chain]);
            let expected = Dependencies::from_iter(chain.list().iter().cloned().chain([block("t.new")]));
            assert_eq!(chain.with_renamed(&renamed, &mut known), Some(expected).filter(|_| index >= 100));
        }
    }
}
