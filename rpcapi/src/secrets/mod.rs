//! The secrets that a run or a state holds, and where they turn up in other text.
//!
//! Invariant: a secret stays known once it has been added.

mod forms;
mod schemas;
mod search;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

pub use self::schemas::{ResourceTypes, SensitiveAttributes};
use self::search::Search;

/// A shorter value would turn up by chance, so only its mark hides it.
pub const SHORTEST_SECRET: usize = 6;

/// Which secrets to look for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    /// Only those that may not even be stored.
    pub only_ephemeral: bool,
    /// Also each line of a secret that has several, for text that may have been cut at its line ends.
    pub lines: bool,
}

impl Wanted {
    pub const EPHEMERAL: Self = Self { only_ephemeral: true, lines: false };
}

#[derive(Default)]
pub struct Secrets(Mutex<Known>);

#[derive(Default)]
struct Known {
    ids: HashMap<Arc<str>, usize>,
    /// The keys of marked maps. Most are plain words, so they are found only as a whole key or value.
    keys: HashSet<Arc<str>>,
    secrets: Vec<Secret>,
    has_ephemeral: bool,
    /// It has the forms of this many secrets. The others get theirs at the next search, off the engine's threads.
    indexed: usize,
    search: Search,
}

struct Secret {
    text: Arc<str>,
    /// It has never been seen as a value that may be stored.
    is_ephemeral: bool,
}

impl Secrets {
    /// Adds each string and number in the marked parts of a value, and the keys of the maps among them.
    pub fn add(&self, value: &Value) {
        let is_long_enough = |text: &str| text.chars().nth(SHORTEST_SECRET - 1).is_some();
        let mut known = self.0.lock();
        each_marked(value, Marks::NONE, &mut |part, marks| {
            if let Type::Map(_) = part.ty() {
                known.keys.extend(part.keys().iter().filter(|key| is_long_enough(key)).cloned());
            } else if let Some(text) = text_of(part).filter(|text| is_long_enough(text)) {
                known.add(&text, marks.is_ephemeral());
            }
        });
    }

    /// Adds texts that no mark hides. One that is too short to search for is found where it is a whole value.
    pub fn add_texts<'a>(&self, texts: impl IntoIterator<Item = &'a String>) {
        let mut known = self.0.lock();
        texts.into_iter().filter(|text| !text.is_empty()).for_each(|text| known.add(text, false));
    }

    /// All but the ephemeral ones.
    pub fn storable(&self) -> Vec<String> {
        self.0.lock().secrets.iter().filter(|it| !it.is_ephemeral).map(|it| it.text.to_string()).collect()
    }

    pub fn has_any(&self, wanted: Wanted) -> bool {
        let known = self.0.lock();
        if wanted.only_ephemeral { known.has_ephemeral } else { !(known.secrets.is_empty() && known.keys.is_empty()) }
    }

    /// The places of secrets in a text, in order and apart.
    pub fn find(&self, text: &str, wanted: Wanted) -> Vec<Range<usize>> {
        let mut known = self.0.lock();
        if !wanted.only_ephemeral && known.keys.contains(text) {
            return Vec::from_iter(Some(0..text.len()));
        }
        let mut places: Vec<_> = known.find(text, wanted).into_iter().map(|(place, _)| place).collect();
        places.sort_by_key(|place| place.start);
        places.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            earlier.end = earlier.end.max(if overlaps { later.end } else { 0 });
            overlaps
        });
        places
    }

    /// The secrets that turn up in the unmarked parts of a value, but for ephemeral ones.
    pub fn found_in(&self, value: &Value) -> BTreeSet<String> {
        let mut known = self.0.lock();
        let mut ids = BTreeSet::new();
        value.walk(|_, part| {
            let is_shown = part.marks().is_empty();
            let texts = part.keys().iter().map(|key| Cow::from(&**key)).chain(text_of(part)).filter(|_| is_shown);
            texts.for_each(|text| ids.extend(known.find(&text, Wanted::default()).into_iter().map(|(_, id)| id)));
            is_shown
        });
        ids.into_iter()
            .map(|id| &known.secrets[id])
            .filter(|it| !it.is_ephemeral)
            .map(|it| it.text.to_string())
            .collect()
    }

    /// The secrets that turn up in some entries of a raw plan or state.
    pub fn found_in_raw<'a>(&self, entries: impl IntoIterator<Item = &'a [u8]>, wanted: Wanted) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        if self.has_any(wanted) {
            for entry in entries {
                let mut known = self.0.lock();
                let places = known.find(&String::from_utf8_lossy(entry), wanted);
                found.extend(places.into_iter().map(|(_, id)| known.secrets[id].text.to_string()));
            }
        }
        found
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Secrets").finish_non_exhaustive()
    }
}

impl Known {
    fn add(&mut self, text: &str, is_ephemeral: bool) {
        match self.ids.get(text) {
            Some(id) => self.secrets[*id].is_ephemeral &= is_ephemeral,
            None => {
                let text: Arc<str> = text.into();
                self.ids.insert(text.clone(), self.secrets.len());
                self.secrets.push(Secret { text, is_ephemeral });
                self.has_ephemeral |= is_ephemeral;
            }
        }
    }

    /// Each place with the id of its secret, in no order.
    fn find(&mut self, text: &str, wanted: Wanted) -> Vec<(Range<usize>, usize)> {
        let is_wanted = |secrets: &[Secret], id: usize| !wanted.only_ephemeral || secrets[id].is_ephemeral;
        if let Some(id) = self.ids.get(text).filter(|id| is_wanted(&self.secrets, **id)) {
            return vec![(0..text.len(), *id)];
        }
        if text.len() < SHORTEST_SECRET {
            return Vec::new();
        }
        for (id, secret) in self.secrets.iter().enumerate().skip(self.indexed) {
            forms::each(&secret.text, &mut |form, is_line| self.search.add(form, id, is_line));
        }
        self.indexed = self.secrets.len();
        let mut found = self.search.find(text, wanted.lines);
        found.retain(|(_, id)| is_wanted(&self.secrets, *id));
        found
    }
}

/// A string or a number as it is searched for.
pub fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    value.as_str().map(Cow::from).or_else(|| value.as_number().map(|number| number.to_string().into()))
}

/// Gives each part that is marked or inside a marked one, with the marks that cover it.
pub fn each_marked(value: &Value, outer: Marks, found: &mut dyn FnMut(&Value, Marks)) {
    let marks = outer | value.marks();
    if !marks.is_empty() {
        found(value, marks);
    }
    if !(marks | value.deep_marks()).is_empty() {
        value.elements().iter().for_each(|member| each_marked(member, marks, found));
    }
}
