//! Finds the objects that are the same as a given one.
//!
//! Invariant: a search does not visit every object that has the id, since one type may give all of them one id.

use std::collections::HashMap;

use super::fingerprint::{Attribute, Fingerprint, TypeKey};

/// Two objects can only be the same if they have one of these in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Identity(TypeKey, (u64, u64)),
    Id(TypeKey, Option<u64>),
}

impl Fingerprint {
    pub fn names(&self) -> impl Iterator<Item = Name> + use<> {
        let identity = self.identity.map(|identity| Name::Identity(self.type_key, identity));
        identity.into_iter().chain([Name::Id(self.type_key, self.id)])
    }
}

pub(super) struct Index<T> {
    entries: Vec<(Fingerprint, T)>,
    by_name: HashMap<Name, Vec<usize>>,
    /// These two tell apart the entries with one id. They leave out its first entry, so a unique id costs nothing here.
    by_attribute: HashMap<(Name, Attribute), Vec<usize>>,
    count_by_path: HashMap<(Name, u64), usize>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Index {
            entries: Vec::new(),
            by_name: HashMap::new(),
            by_attribute: HashMap::new(),
            count_by_path: HashMap::new(),
        }
    }
}

impl<T> Index<T> {
    pub fn insert(&mut self, object: Fingerprint, value: T) {
        let position = self.entries.len();
        let id = Name::Id(object.type_key, object.id);
        if self.by_name.contains_key(&id) {
            for &attribute in object.attributes.iter() {
                self.by_attribute.entry((id, attribute)).or_default().push(position);
                *self.count_by_path.entry((id, attribute.0)).or_default() += 1;
            }
        }
        object.names().for_each(|name| self.by_name.entry(name).or_default().push(position));
        self.entries.push((object, value));
    }

    /// The values of the objects that are the same as this one. One may come twice.
    pub fn find<'a>(&'a self, object: &'a Fingerprint) -> impl Iterator<Item = &'a T> {
        let candidates = object.names().flat_map(move |name| self.candidates(name, object));
        candidates.map(|&position| &self.entries[position]).filter(|(it, _)| it.is_same(object)).map(|(_, value)| value)
    }

    fn candidates<'a>(&'a self, name: Name, object: &Fingerprint) -> impl Iterator<Item = &'a usize> + use<'a, T> {
        let all = self.by_name.get(&name).map_or(&[][..], Vec::as_slice);
        let (first, mut others) = all.split_at(all.len().min(1));
        let count = others.len();
        // An attribute that all of them have set has to agree.
        for &attribute in object.attributes.iter() {
            if others.len() > 1 && self.count_by_path.get(&(name, attribute.0)) == Some(&count) {
                let agreeing = self.by_attribute.get(&(name, attribute)).map_or(&[][..], Vec::as_slice);
                if agreeing.len() < others.len() {
                    others = agreeing;
                }
            }
        }
        first.iter().chain(others)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use stackwire_hcl::value::Value;

    use super::*;

    fn random_object(random: &mut fastrand::Rng) -> Fingerprint {
        let mut part = |one_in| if random.u8(..one_in) == 0 { Value::NULL } else { Value::int(random.i64(0..3)) };
        let value = Value::object([("id", part(8)), ("often", part(40)), ("seldom", part(2))]);
        Fingerprint::new(0, &value, Some((0, &Value::object([("name", part(2))]))))
    }

    #[test]
    fn a_search_finds_what_comparing_every_pair_finds() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let objects: Vec<_> = (0..30).map(|_| random_object(&mut random)).collect();
            let mut index = Index::default();
            objects.iter().enumerate().for_each(|(position, object)| index.insert(object.clone(), position));
            let wanted = random_object(&mut random);
            let expected: BTreeSet<_> = (0..objects.len()).filter(|&at| objects[at].is_same(&wanted)).collect();
            assert_eq!(index.find(&wanted).copied().collect::<BTreeSet<_>>(), expected, "seed {seed}");
        }
    }

    #[test]
    fn objects_with_one_id_are_told_apart_without_visiting_all() {
        let password = |result| {
            let value =
                Value::object([("id", "none".into()), ("length", Value::int(8)), ("result", Value::int(result))]);
            Fingerprint::new(0, &value, None)
        };
        let mut index = Index::default();
        (0..1000).for_each(|result| index.insert(password(result), result));
        let wanted = password(500);
        assert_eq!(wanted.names().flat_map(|name| index.candidates(name, &wanted)).count(), 2);
        assert_eq!(Vec::from_iter(index.find(&wanted)), [&500]);
    }
}
